//! Asks `convert` for one object in another version, and decides when a CRD can do without it.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Answered, Invocation, numbers, without_managed_fields};
use crate::{
    hook::call::HookName,
    json::{self, JsonMap},
    k8s::kind::{Kind, group_of},
    rule::Rule,
};

/// What `convert` is given.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ConvertRequest<'a> {
    /// It always has `apiVersion`, `kind` and `metadata`. Any other field may be missing, even a required one.
    object: &'a Value,
    /// The version that is wanted.
    api_version: &'a str,
    /// The rule's `config`.
    config: &'a JsonMap,
}

/// What `convert` returns.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ConvertResponse {
    /// The host sets its `apiVersion` and `kind`, and all of its metadata but the labels and annotations.
    object: JsonMap,
}

impl Invocation<'_> {
    pub async fn convert(&self, object: &Value, api_version: &str) -> Answered<Value> {
        if object["apiVersion"] == api_version {
            return Answered { result: Ok(object.clone()), logs: Vec::new() };
        }
        // Server-side apply converts the fields that one manager owns, which need not include any metadata.
        let mut original = json::into_map(object.clone());
        let metadata = json::into_map(original.remove("metadata").unwrap_or_default());
        original.insert("metadata".into(), metadata.into());
        let original = Value::Object(original);

        let shown = without_managed_fields(original.clone());
        let request = ConvertRequest { object: &shown, api_version, config: &self.rule.config };
        let request = serde_json::to_string(&request).expect("a request has only text keys");
        self.call(HookName::Convert, request, |response| completed(&original, api_version, response)).await
    }
}

fn completed(original: &Value, api_version: &str, response: ConvertResponse) -> Result<Value, String> {
    let mut converted = Value::Object(response.object);
    numbers::restore(original, &mut converted)?;
    let mut metadata = json::into_map(original["metadata"].clone());
    // A hook that builds a new object, and leaves out the metadata, does not mean to remove the labels.
    if let Value::Object(returned) = &mut converted["metadata"] {
        for key in ["labels", "annotations"] {
            match returned.remove(key).filter(|entries| !entries.is_null()) {
                Some(entries) => metadata.insert(key.into(), entries),
                None => metadata.remove(key),
            };
        }
    }
    converted["metadata"] = metadata.into();
    converted["apiVersion"] = api_version.into();
    converted["kind"] = original["kind"].clone();
    Ok(converted)
}

/// The CRD among `crds` that defines the rule's parent kind.
pub fn parents_crd<'a>(rule: &Rule, crds: &'a [Value]) -> Option<&'a Value> {
    let (parent, text) = (rule.parent.kind_ref(), |value: &'a Value| value.as_str().unwrap_or_default());
    crds.iter().find(|crd| {
        let names = &crd["spec"]["names"];
        let kind = Kind::new(parent.api_version, text(&names["kind"]), text(&names["plural"]), false);
        crd["spec"]["group"] == group_of(parent.api_version) && kind.is_named_by(parent)
    })
}

/// The versions in which a CRD's objects are stored, or may be asked for.
#[derive(Debug)]
pub struct Versions {
    pub crd: String,
    pub storage: String,
    /// Those besides `storage` that are served, each with its index in the CRD.
    pub also_served: Vec<(usize, String)>,
    /// Those besides `storage` in which objects may still be stored.
    pub also_stored: Vec<String>,
}

impl Versions {
    pub fn of(stored: &Value) -> Self {
        Self::once_applied(stored, stored)
    }

    /// As they would be if `desired` were applied over the `stored` CRD.
    pub fn once_applied(desired: &Value, stored: &Value) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let versions = json::items(&desired["spec"]["versions"]);
        let storage = versions.iter().find(|it| it["storage"] == true).map(|it| text(&it["name"])).unwrap_or_default();
        let served = versions.iter().enumerate().filter(|(_, version)| version["served"] == true);
        Self {
            crd: text(&stored["metadata"]["name"]),
            also_served: served
                .map(|(index, it)| (index, text(&it["name"])))
                .filter(|(_, name)| *name != storage)
                .collect(),
            also_stored: json::items(&stored["status"]["storedVersions"])
                .iter()
                .map(text)
                .filter(|it| *it != storage)
                .collect(),
            storage,
        }
    }

    /// Without a webhook the API server would only relabel an object, and the next write would prune its fields.
    pub fn need_conversion(&self) -> bool {
        !self.also_served.is_empty() || !self.also_stored.is_empty()
    }

    /// Why the CRD still needs its rule.
    pub fn reason(&self) -> String {
        let served: Vec<&str> = self.also_served.iter().map(|(_, name)| name.as_str()).collect();
        let stored = (!self.also_stored.is_empty())
            .then(|| format!("may have objects stored in {}", self.also_stored.join(", ")));
        let served = (!served.is_empty()).then(|| format!("serves {}", served.join(", ")));
        let causes: Vec<String> = stored.into_iter().chain(served).collect();
        format!("{} needs `convert`, because besides {} it {}", self.crd, self.storage, causes.join(" and "))
    }

    /// For a rule's status, which is one line.
    pub fn reason_and_steps(&self, rule: &str, host_namespace: &str) -> String {
        let steps: Vec<String> = self.steps(rule, host_namespace).iter().map(|step| format!("`{step}`")).collect();
        format!("{}. To do without it, run {}", self.reason(), steps.join(", then "))
    }

    /// The CRD's kind in a version that can be written. The storage version needs the least conversion.
    pub fn kind_to_write(&self, crd: &Value) -> Arc<Kind> {
        let (spec, text) = (&crd["spec"], |value: &Value| value.as_str().unwrap_or_default().to_owned());
        let is_storage_served =
            json::items(&spec["versions"]).iter().any(|it| it["storage"] == true && it["served"] == true);
        let version = self.also_served.first().filter(|_| !is_storage_served).map_or(&self.storage, |(_, name)| name);
        let api_version = format!("{}/{version}", text(&spec["group"]));
        Kind::new(
            &api_version,
            &text(&spec["names"]["kind"]),
            &text(&spec["names"]["plural"]),
            spec["scope"] == "Namespaced",
        )
    }

    /// The commands after which it needs none, in order. `migrate` is last, as it tidies up after unserved versions.
    pub fn steps(&self, rule: &str, host_namespace: &str) -> Vec<String> {
        let mut steps = Vec::new();
        for (index, name) in &self.also_served {
            let path = format!("/spec/versions/{index}");
            let test = json!({"op": "test", "path": format!("{path}/name"), "value": name});
            let patch = json!([test, {"op": "replace", "path": format!("{path}/served"), "value": false}]);
            steps.push(format!("kubectl patch crd {} --type=json --patch='{patch}'", self.crd));
        }
        steps.push(format!("wasmcontroller migrate {rule} --namespace {host_namespace}"));
        steps
    }
}
