//! Defaulting and validating a custom object against its CRD.

use std::{collections::BTreeSet, sync::OnceLock};

use jsonschema::Draft;
use kube_cel::ErrorKind;
use serde_json::{Value, json};
use wasmcontroller_core::{json, k8s::status_schema::apply_defaults, text};

/// The formats on which JSON Schema and Kubernetes agree.
const FORMATS: [&str; 4] = ["date", "date-time", "ipv4", "ipv6"];

/// One version of a CRD.
pub struct Schema {
    pub open_api: Value,
    pub has_status: bool,
    validator: OnceLock<Result<jsonschema::Validator, String>>,
}

#[derive(Debug, Default)]
pub struct Verdict {
    /// Each with the JSON pointer of the value at fault.
    pub faults: Vec<(String, String)>,
    /// The checks that could not be made.
    pub warnings: Vec<String>,
}

impl Verdict {
    /// The faults as one line, if there are any.
    pub fn refusal(&self) -> Option<String> {
        let faults = self.faults.iter().map(|(pointer, cause)| match pointer.strip_prefix('/') {
            Some(path) => format!("{}: {cause}", path.replace('/', ".").replace("~1", "/").replace("~0", "~")),
            None => cause.clone(),
        });
        Some(text::first_few(&faults.collect::<Vec<_>>(), "; ")).filter(|line| !line.is_empty())
    }
}

impl Schema {
    pub fn new(version: &Value) -> Self {
        Self {
            open_api: version["schema"]["openAPIV3Schema"].clone(),
            has_status: version["subresources"]["status"].is_object(),
            validator: OnceLock::new(),
        }
    }

    /// Drops nulls and fills in defaults, then checks the result. `old` is what it replaces.
    pub fn admit(&self, object: &mut Value, old: Option<&Value>) -> Verdict {
        let mut verdict = Verdict::default();
        if !self.open_api.is_object() {
            return verdict;
        }
        check_structure(&self.open_api, object, "", &mut verdict.faults);
        apply_defaults(&self.open_api, object);
        match self.validator.get_or_init(|| compile(self.open_api.clone())) {
            Ok(validator) => verdict.faults.extend(
                validator
                    .iter_errors(object)
                    .map(|error| (error.instance_path().to_string(), text::clip(&error.to_string(), 300))),
            ),
            Err(cause) => verdict.warnings.push(format!("its CRD's schema is not checked: {cause}")),
        }
        // Like the API server, this spares CEL rules a value of the wrong type.
        if verdict.faults.is_empty() {
            self.check_rules(object, old, &mut verdict);
        }
        verdict
    }

    fn check_rules(&self, object: &Value, old: Option<&Value>, verdict: &mut Verdict) {
        let Err(errors) = kube_cel::validate(&self.open_api, object, old) else { return };
        for error in errors.into_vec() {
            if error.kind == ErrorKind::ValidationFailure {
                let keys = error.field_path.split(['.', '[', ']']).filter(|key| !key.is_empty());
                verdict.faults.push((keys.map(|key| format!("/{key}")).collect(), error.message));
            } else {
                let cause = text::clip(&error.message, 200);
                verdict.warnings.push(format!("the CEL rule `{}` is not checked: {cause}", error.rule));
            }
        }
    }
}

/// What JSON Schema cannot say: unknown fields, nulls that the server drops, and the keys of lists.
fn check_structure(schema: &Value, value: &mut Value, pointer: &str, faults: &mut Vec<(String, String)>) {
    match value {
        Value::Object(map) if schema["type"] == "object" => {
            let is_resource = pointer.is_empty() || schema["x-kubernetes-embedded-resource"] == true;
            let open = schema["x-kubernetes-preserve-unknown-fields"] == true || schema["additionalProperties"] == true;
            map.retain(|key, value| {
                let pointer = format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"));
                match schema["properties"].get(key).or(schema.get("additionalProperties").filter(|it| it.is_object())) {
                    _ if is_resource && ["apiVersion", "kind", "metadata"].contains(&key.as_str()) => {}
                    Some(field) if value.is_null() => return field["nullable"] == true,
                    Some(field) => check_structure(field, value, &pointer, faults),
                    None if open => {}
                    None => faults.push((pointer, unknown_field(schema, key))),
                }
                true
            });
        }
        Value::Array(items) => {
            let keys = json::items(&schema["x-kubernetes-list-map-keys"]);
            let mut seen = BTreeSet::new();
            for (index, item) in items.iter_mut().enumerate() {
                let pointer = format!("{pointer}/{index}");
                check_structure(&schema["items"], item, &pointer, faults);
                let identity: Value = keys.iter().filter_map(|key| item.get(key.as_str()?)).cloned().collect();
                if !keys.is_empty() && !seen.insert(identity.to_string()) {
                    faults.push((pointer, format!("an earlier item also has the key {identity}")));
                }
            }
        }
        _ => {}
    }
}

fn unknown_field(schema: &Value, key: &str) -> String {
    let declared = schema["properties"].as_object().into_iter().flat_map(|properties| properties.keys());
    match text::nearest(key, declared.map(String::as_str)) {
        Some(nearest) => format!("the CRD has no such field; did you mean `{nearest}`?"),
        None => "the CRD has no such field".into(),
    }
}

fn compile(mut schema: Value) -> Result<jsonschema::Validator, String> {
    to_json_schema(&mut schema);
    let options = jsonschema::options().with_draft(Draft::Draft4).should_validate_formats(true);
    options.build(&schema).map_err(|error| text::clip(&error.to_string(), 200))
}

fn to_json_schema(schema: &mut Value) {
    let Value::Object(map) = schema else { return };
    let is = |key: &str, value: Value| map.get(key) == Some(&value);
    let (nullable, is_set) = (is("nullable", json!(true)), is("x-kubernetes-list-type", json!("set")));
    if is("x-kubernetes-int-or-string", json!(true)) {
        map.entry("anyOf").or_insert(json!([{"type": "integer"}, {"type": "string"}]));
    }
    if is_set {
        map.insert("uniqueItems".into(), json!(true));
    }
    map.retain(|key, value| match key.as_str() {
        "format" => FORMATS.iter().any(|format| value == format),
        "required" | "enum" => !json::items(value).is_empty(),
        _ => true,
    });
    for (key, value) in map {
        match (key.as_str(), value) {
            ("properties", Value::Object(fields)) => fields.values_mut().for_each(to_json_schema),
            ("allOf" | "anyOf" | "oneOf", Value::Array(choices)) => choices.iter_mut().for_each(to_json_schema),
            ("items" | "additionalProperties" | "not", inner) => to_json_schema(inner),
            _ => {}
        }
    }
    if nullable && let Some(name) = schema.get_mut("type") {
        *name = json!([name.take(), "null"]);
    }
}
