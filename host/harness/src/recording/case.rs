//! Turns a recording into a test case, with its Secret values replaced so that the case can be committed.

use std::collections::{BTreeSet, HashMap};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use wasmcontroller_core::{
    hook::call::HookName,
    json::{self, JsonMap},
    marks,
    redact::{self, Encoding, Placeholders, Redactor},
    text, yaml,
};

use super::{
    answers::answers_to,
    format::{LookupAnswer, LookupRequest, Recording},
    webhooks::WebhookRequest,
};
use crate::{input, timestamp};

/// For an object that the API server had yet to name, or of which `convert` was shown only a part.
const MADE_UP_NAME: &str = "recorded";

impl Recording {
    /// The YAML of a case that applies the recorded objects, and passes if the calls that follow succeed.
    pub fn to_case(&self) -> serde_json::Result<String> {
        let webhook_request = self.hook.is_webhook().then(|| serde_json::from_str(&self.request)).transpose()?;
        let subjects = webhook_request.as_ref().map(subjects_of).unwrap_or_default();
        let mut objects = self.objects(&subjects)?;
        let secrets: Vec<&Value> = objects.iter().filter(|object| redact::is_secret(object)).collect();
        let redactor = Redactor::new(secrets.iter().copied());
        let mut stand_ins = StandIns::new(&secrets);

        let mut step = json!({});
        // A case cannot apply a deletionTimestamp, so it deletes each object that was terminating.
        let terminating = objects.iter().filter(|object| object["metadata"]["deletionTimestamp"].is_string());
        let terminating: Vec<String> = terminating.map(name_in_case).collect();
        if !terminating.is_empty() {
            step["delete"] = json!(terminating);
            redactor.redact_strings(&mut step["delete"], &mut stand_ins);
        }

        let uids: Vec<Value> = objects.iter().map(|object| object["metadata"]["uid"].clone()).collect();
        for object in &mut objects {
            clean_metadata(object, &uids);
            redactor.redact_object(object, &mut stand_ins);
        }
        let mut heading = "# From a recorded call, with other Secret values and another seed.\n".to_owned();
        let mut call_step = None;
        if let Some(request) = &webhook_request {
            call_step = self.step_that_calls(request, &mut objects);
            heading += &redactor.redact_text(&self.advice_on(request), &mut stand_ins);
        }
        if let Some(user) = call_step.as_mut().and_then(|step| step.get_mut("user")) {
            redactor.redact_strings(user, &mut stand_ins);
        }
        step["apply"] = objects.into();

        let answers = answers_to(&self.lookups)?;
        if !answers.is_empty() {
            heading +=
                "# The answers are the service's own. Look for anything confidential in them before you commit this.\n";
            step["answers"] = answers.into();
            redactor.redact_strings(&mut step["answers"], &mut stand_ins);
        }

        let mut case =
            json!({"now": timestamp(self.now), "steps": Vec::from_iter([step].into_iter().chain(call_step))});
        let request: Value = serde_json::from_str(&self.request)?;
        for (name, reply) in request["replies"].as_object().into_iter().flatten() {
            let outcome = reply.get("status").map_or("an error".to_owned(), |status| format!("status {status}"));
            let name = text::one_line(&redactor.redact_text(name, &mut stand_ins));
            heading += &format!("# The request {name} had been answered with {outcome}. Add that under `answers`.\n");
        }
        if request["config"].as_object().is_some_and(|config| !config.is_empty()) {
            case["config"] = request["config"].clone();
            redactor.redact_strings(&mut case["config"], &mut stand_ins);
        }
        Ok(heading + &yaml::write(&case))
    }

    /// The step that repeats the request. It takes the request's object from the end of `objects`.
    fn step_that_calls(&self, request: &WebhookRequest, objects: &mut Vec<Value>) -> Option<Value> {
        // A user's `extra` may identify a credential.
        let user = json!({"username": request.user.username, "groups": request.user.groups});
        Some(match self.hook {
            HookName::Query => json!({"user": user}),
            HookName::Convert => {
                let object = objects.pop().filter(Value::is_object)?;
                json!({"expect": {name_in_case(&object): {"apiVersion": request.api_version}}, "apply": object})
            }
            _ if request.object.is_object() => json!({"user": user, "apply": objects.pop()?}),
            _ => json!({"user": user, "delete": name_in_case(objects.last()?)}),
        })
    }

    /// A comment on what the case cannot repeat by itself.
    fn advice_on(&self, request: &WebhookRequest) -> String {
        let place: Vec<&str> = request.namespace.as_deref().into_iter().chain(request.subject()).collect();
        match self.hook {
            HookName::Query if !place.is_empty() => format!(
                "# The call was for {}. The case lists the whole kind: name an object under `expect` to get it.\n",
                text::one_line(&place.join("/"))
            ),
            HookName::Convert if request.subject().is_none() => {
                "# The call was for part of an object. Add the fields that the CRD requires.\n".to_owned()
            }
            _ => String::new(),
        }
    }

    /// The parent, its children and the objects that lookups returned, each once, and then `subjects`.
    fn objects(&self, subjects: &[Value]) -> serde_json::Result<Vec<Value>> {
        let (parent, children) = self.parent_and_children()?;
        let mut objects = vec![parent];
        objects.extend(children);
        for lookup in self.lookups.iter().filter(|lookup| !matches!(lookup.request, LookupRequest::Read { .. })) {
            if let LookupAnswer::Found(text) = &lookup.answer {
                match serde_json::from_str(text)? {
                    Value::Array(listed) => objects.extend(listed),
                    object => objects.push(object),
                }
            }
        }
        objects.retain(Value::is_object);
        let identity = |object: &Value| (object["apiVersion"].to_string(), name_in_case(object));
        let mut seen: BTreeSet<_> = subjects.iter().map(identity).collect();
        objects.retain(|object| seen.insert(identity(object)));
        objects.extend_from_slice(subjects);
        Ok(objects)
    }
}

/// The request's old object and then its new one, as far as it has them, each with a name.
fn subjects_of(request: &WebhookRequest) -> Vec<Value> {
    let mut subjects = vec![request.old_object.clone(), request.object.clone()];
    subjects.retain(Value::is_object);
    for object in &mut subjects {
        if object["metadata"]["name"].as_str().is_none_or(str::is_empty) {
            let prefix = object["metadata"]["generateName"].as_str().unwrap_or_default();
            let name = json!({"metadata": {"name": format!("{prefix}{MADE_UP_NAME}")}});
            json::merge(object, &name);
        }
    }
    subjects
}

/// `KIND/NAMESPACE/NAME`, or `KIND/NAME` for a cluster-scoped object.
fn name_in_case(object: &Value) -> String {
    let parts = [&object["kind"], &object["metadata"]["namespace"], &object["metadata"]["name"]];
    parts.into_iter().filter_map(Value::as_str).collect::<Vec<_>>().join("/")
}

/// Removes the metadata that a case cannot or must not apply. `uids` are those of all the objects in the case.
fn clean_metadata(object: &mut Value, uids: &[Value]) {
    input::drop_server_metadata(object);
    // Both annotations are derived from the object's content, Secret values included.
    let derived = json!({redact::KUBECTL_LAST_APPLIED: null, marks::HASH_ANNOTATION: null});
    json::merge(&mut object["metadata"], &json!({"annotations": derived}));
    // A case may be edited to run in another namespace.
    json::merge(&mut object["metadata"], &json!({"annotations": {marks::ORIGIN_ANNOTATION: null}}));
    if let Value::Object(metadata) = &mut object["metadata"] {
        // The garbage collector would delete an object whose owner is not in the case.
        if let Some(Value::Array(owners)) = metadata.get_mut("ownerReferences") {
            owners.retain(|owner| uids.contains(&owner["uid"]));
        }
        metadata.retain(|_, value| *value != json!({}) && *value != json!([]));
    }
}

/// The text `replaced-N` for each Secret value. Equal values get the same one, so a hook still finds them equal.
struct StandIns(HashMap<Vec<u8>, String>);

impl StandIns {
    /// Numbers the values in the order of their Secrets, wherever a copy of one may come first.
    fn new(secrets: &[&Value]) -> Self {
        let mut stand_ins = Self(HashMap::new());
        for value in secrets.iter().flat_map(|secret| redact::data_values(secret)) {
            stand_ins.get_or_assign(&value);
        }
        stand_ins
    }

    /// An empty value stays empty.
    fn get_or_assign(&mut self, value: &[u8]) -> &str {
        let next = if value.is_empty() { String::new() } else { format!("replaced-{}", self.0.len() + 1) };
        self.0.entry(value.to_vec()).or_insert(next)
    }
}

impl Placeholders for StandIns {
    fn placeholder(&mut self, value: &[u8], encoding: Encoding) -> String {
        let stand_in = self.get_or_assign(value);
        match encoding {
            Encoding::Text => stand_in.to_owned(),
            Encoding::Base64 => BASE64_STANDARD.encode(stand_in),
        }
    }

    /// The case could not run if the type of an object, or of a reference to one, were changed.
    fn is_exempt(&self, map: &JsonMap, key: &str) -> bool {
        let has_type = map.contains_key("kind") && (map.contains_key("apiVersion") || map.contains_key("name"));
        has_type && (key == "apiVersion" || key == "kind")
    }
}
