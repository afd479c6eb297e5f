//! From one of Metacontroller's controllers to rules.

use std::time::Duration;

use serde_json::{Value, json};

use super::{Original, original::Endpoint};
use crate::{
    digest,
    json::{self, items},
    k8s::kind::group_of,
    rule::{Period, Rule},
    text,
    yaml::{self, Document, SourceError},
};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

/// What one controller becomes.
pub struct Imported {
    pub name: String,
    /// The name and the rule.yaml of each rule.
    pub rules: Vec<(String, String)>,
    /// What does not carry over, and what is left to do.
    pub notes: Vec<String>,
}

pub fn is_controller(object: &Value) -> bool {
    object["apiVersion"].as_str().map(group_of) == Some("metacontroller.k8s.io")
        && (object["kind"] == "CompositeController" || object["kind"] == "DecoratorController")
}

/// `module` is the name of the hook's file, and `reads` has an API version and a kind for each grant.
pub fn import(document: &Document, module: &str, reads: &[(String, String)]) -> Result<Imported, SourceError> {
    let block = without_server_fields(&document.value);
    let original = Original::try_from(block.clone()).map_err(|cause| document.error_at("", cause))?;
    let mut reader = Reader { document, notes: Vec::new() };
    let (parents, children, known): (_, _, &[&str]) = match original.decorates {
        true => (reader.entries("/spec/resources")?, "/spec/attachments", &["resources", "attachments"]),
        false => (
            document.value["spec"].get("parentResource").map(|_| "/spec/parentResource".into()).into_iter().collect(),
            "/spec/childResources",
            &["parentResource", "childResources", "generateSelector"],
        ),
    };
    if parents.is_empty() {
        return Err(document.error_at("/spec", format!("spec.{} is missing or empty", known[0])));
    }
    let spec = reader.read("/spec", &[known, &["hooks", "resyncPeriodSeconds"]].concat());
    let children: Vec<Value> = reader.entries(children)?.iter().map(|child| reader.child(child)).collect();
    let resync = Some(&spec["resyncPeriodSeconds"]).filter(|seconds| !seconds.is_null() && **seconds != 0);
    let timeout = reader.timeout()?;
    let reads = reader.reads(&original, reads);
    let mut paths: Vec<String> = original.hooks.all().map(Endpoint::path).collect();
    paths.dedup();
    if paths.len() > 1 && module.ends_with("js") {
        reader.notes.push(format!(
            "{module} gets the calls to {}. If each had its own file, export one handler for each from {module}",
            paths.join(", ")
        ));
    }

    let mut rules: Vec<(String, String)> = Vec::new();
    for pointer in &parents {
        let (parent, revision_fields) = reader.parent(pointer, original.decorates);
        let mut wanted = original.name.clone();
        if parents.len() > 1 {
            wanted = format!("{wanted}-{}", parent["resource"].as_str().unwrap_or_default());
        }
        if rules.iter().any(|(name, _)| *name == rule_name(&wanted)) {
            wanted = format!("{wanted}-{}", rules.len() + 1);
        }
        let name = rule_name(&wanted);
        if name != wanted {
            reader.notes.push(format!("a rule's name is a DNS label, so {wanted} becomes {name}"));
        }
        let keys = [
            ("name", json!(name)),
            ("parent", parent),
            ("children", json!(children)),
            ("reads", json!(reads)),
            ("module", json!(module)),
            ("resync", json!(resync.map(|seconds| format!("{seconds}s")))),
            ("revisionFields", revision_fields),
            ("limits", json!({"timeout": timeout.to_string()})),
        ];
        let mut text = String::new();
        for (key, value) in keys.into_iter().filter(|(_, value)| !value.is_null() && *value != json!([])) {
            let mut entry = json::into_map(json!({key: value}));
            json::drop_nulls(&mut entry);
            text.push_str(&yaml::write(&entry.into()));
        }
        text.push_str("# The hook's environment variables.\nconfig: {}\n");
        text.push_str(
            "# The original, which the hook is sent. Only its kind, name, hooks and generateSelector still count.\n",
        );
        text.push_str(&yaml::write(&json!({"metacontroller": block})));
        let invalid =
            |error: SourceError| document.error_at("", format!("this makes no valid rule: {}", error.message));
        Rule::parse("rule.yaml", text.as_bytes()).map_err(invalid)?;
        rules.push((name, text));
    }
    Ok(Imported { name: original.name, rules, notes: reader.notes })
}

fn without_server_fields(object: &Value) -> Value {
    let mut metadata = json::into_map(object["metadata"].clone());
    metadata.retain(|key, _| ["name", "labels", "annotations"].contains(&key.as_str()));
    if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
        annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
    }
    json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "metadata": metadata, "spec": object["spec"]})
}

fn rule_name(wanted: &str) -> String {
    let name = wanted.to_ascii_lowercase().replace(|character: char| !character.is_ascii_alphanumeric(), "-");
    if text::is_dns_label(&name) {
        return name;
    }
    let stem: String = name.trim_start_matches('-').chars().take(54).collect();
    format!("{stem}-{}", &digest::sha256(wanted)[..8]).trim_start_matches('-').to_owned()
}

/// Reads a controller's parts, and notes every key that it has no use for.
struct Reader<'a> {
    document: &'a Document,
    notes: Vec<String>,
}

impl<'a> Reader<'a> {
    fn at(&self, pointer: &str) -> &'a Value {
        self.document.value.pointer(pointer).unwrap_or(&Value::Null)
    }

    fn note(&mut self, pointer: &str, text: &str) {
        let (line, place) = (self.document.line_of(pointer), pointer[1..].replace('/', "."));
        self.notes.push(format!("{place} (line {line}) {text}"));
    }

    fn read(&mut self, pointer: &str, known: &[&str]) -> &'a Value {
        let value = self.at(pointer);
        for key in value.as_object().into_iter().flat_map(|map| map.keys()) {
            if !known.contains(&key.as_str()) {
                self.note(&format!("{pointer}/{key}"), "does not carry over");
            }
        }
        value
    }

    /// Pointers to the items of a list.
    fn entries(&self, pointer: &str) -> Result<Vec<String>, SourceError> {
        match self.at(pointer) {
            list @ (Value::Array(_) | Value::Null) => {
                Ok((0..items(list).len()).map(|index| format!("{pointer}/{index}")).collect())
            }
            _ => Err(self.document.error_at(pointer, format!("{} must be a list", pointer[1..].replace('/', ".")))),
        }
    }

    /// The rule's `parent` and `revisionFields`.
    fn parent(&mut self, pointer: &str, decorates: bool) -> (Value, Value) {
        let copied = ["apiVersion", "resource", "labelSelector", "annotationSelector", "ignoreStatusChanges"];
        let source = self.read(pointer, &[&copied[..], &["revisionHistory"]].concat());
        let mut parent: Value = copied.into_iter().map(|key| (key, source[key].clone())).collect();
        parent["decorate"] = json!(decorates.then_some(true));
        (parent, self.read(&format!("{pointer}/revisionHistory"), &["fieldPaths"])["fieldPaths"].clone())
    }

    fn child(&mut self, pointer: &str) -> Value {
        let source = self.read(pointer, &["apiVersion", "resource", "updateStrategy"]);
        let strategy = self.read(&format!("{pointer}/updateStrategy"), &["method", "statusChecks"]);
        let method = Some(&strategy["method"]).filter(|method| !method.is_null() && *method != "");
        let mut child = json!({"apiVersion": source["apiVersion"], "resource": source["resource"]});
        child["update"] = method.cloned().unwrap_or("OnDelete".into());

        let checks = format!("{pointer}/updateStrategy/statusChecks");
        let conditions = &self.read(&checks, &["conditions"])["conditions"];
        let rolls = child["update"].as_str().is_some_and(|method| method.starts_with("Rolling"));
        if rolls || !conditions.is_null() {
            // With no checks, Metacontroller waits for nothing.
            child["readyWhen"] = if conditions.is_null() { json!([]) } else { conditions.clone() };
        }
        for (index, _) in items(conditions).iter().enumerate().filter(|(_, check)| check["status"].is_null()) {
            self.note(&format!("{checks}/conditions/{index}"), "has no status, which now means \"True\"");
        }
        if source["resource"] == "namespaces" || source["resource"] == "customresourcedefinitions" {
            child["deletion"] = "WithParent".into();
        }
        child
    }

    /// The longest of the webhooks'.
    fn timeout(&mut self) -> Result<Period, SourceError> {
        const HOOKS: [&str; 3] = ["sync", "finalize", "customize"];
        let hooks = self.read("/spec/hooks", &HOOKS);
        let mut timeouts = Vec::new();
        for hook in HOOKS.into_iter().filter(|hook| !hooks[hook].is_null()) {
            self.read(&format!("/spec/hooks/{hook}"), &["version", "webhook"]);
            let pointer = format!("/spec/hooks/{hook}/webhook");
            let webhook = self.read(&pointer, &["url", "service", "path", "timeout", "responseUnMarshallMode"]);
            timeouts.push(match &webhook["timeout"] {
                Value::Null => Period(DEFAULT_TIMEOUT),
                given => Period::try_from(given.clone())
                    .map_err(|cause| self.document.error_at(&format!("{pointer}/timeout"), cause))?,
            });
        }
        let longest = timeouts.iter().copied().max().unwrap_or(Period(DEFAULT_TIMEOUT));
        if timeouts.iter().any(|timeout| *timeout != longest) {
            self.notes.push(format!("a rule has one timeout, so every hook gets the longest, {longest}"));
        }
        Ok(longest)
    }

    fn reads(&mut self, original: &Original, granted: &[(String, String)]) -> Vec<Value> {
        let Some(customize) = &original.hooks.customize else {
            if !granted.is_empty() {
                self.notes.push("it has no customize hook, so it is granted no reads".into());
            }
            return Vec::new();
        };
        if granted.is_empty() {
            self.notes.push(
                "its customize hook may read nothing yet: pass --reads APIVERSION/KIND, or add `reads` to the rule"
                    .into(),
            );
        }
        let anywhere = customize.is_v2().then_some(true);
        let grant = |(version, kind): &(String, String)| {
            // Controllers name kinds by their plurals, so people will too.
            let key = if kind.starts_with(char::is_uppercase) { "kind" } else { "resource" };
            json!({"apiVersion": version, key: kind, "anyNamespace": anywhere})
        };
        granted.iter().map(grant).collect()
    }
}
