//! Defaults and validates a custom resource against its CRD's schema, as the API server does.

use std::{
    collections::BTreeSet,
    sync::{Arc, OnceLock},
};

use jsonschema::Draft;
use kube_cel::ErrorKind;
use serde_json::{Value, json};
use wasmcontroller_core::{
    json::{self, JsonMap},
    k8s::{object::Part, schema},
    text,
};

use crate::changes;

/// The values of `format` that mean the same in JSON Schema and in Kubernetes. Other formats are not checked.
const CHECKED_FORMATS: [&str; 4] = ["date", "date-time", "ipv4", "ipv6"];

/// The schema of one version of a CRD.
pub struct Schema {
    open_api: Value,
    /// The same, as core reads it.
    pub structural: Arc<schema::Schema>,
    /// Whether the version has a status subresource.
    pub has_status: bool,
    /// Compiled when it is first used.
    validator: OnceLock<Result<jsonschema::Validator, String>>,
}

/// The result of validating one object.
#[derive(Debug, Default)]
pub struct Validation {
    /// The JSON pointer of each invalid value, and what is wrong with it.
    pub faults: Vec<(String, String)>,
    /// A message for each check that could not be made.
    pub warnings: Vec<String>,
}

impl Validation {
    /// A status write is not refused for what is wrong with the rest of the object.
    pub fn keep_faults_of(&mut self, part: Part) {
        if part == Part::Status {
            self.faults.retain(|(pointer, _)| pointer.is_empty() || pointer.starts_with("/status"));
        }
    }

    /// The one-line message with which the object is refused, or `None` if it is valid.
    pub fn refusal(&self) -> Option<String> {
        let mut messages = Vec::new();
        for (pointer, cause) in &self.faults {
            messages.push(if pointer.is_empty() {
                cause.clone()
            } else {
                format!("{}: {cause}", changes::field_at(pointer))
            });
        }
        let line = text::first_few(&messages, "; ");
        if line.is_empty() { None } else { Some(line) }
    }
}

impl Schema {
    /// `version` is an item of a CRD's `spec.versions`.
    pub fn new(version: &Value) -> Self {
        let open_api = version["schema"]["openAPIV3Schema"].clone();
        Self {
            structural: Arc::new(schema::Schema::of_custom_kind(&open_api)),
            open_api,
            has_status: version["subresources"]["status"].is_object(),
            validator: OnceLock::new(),
        }
    }

    /// What the API server does before it asks any webhook: prunes nulls, refuses unknown fields, fills in defaults.
    pub fn decode(&self, object: &mut Value) -> Validation {
        let mut validation = Validation::default();
        if self.open_api.is_object() {
            check_structure(&self.open_api, object, "", &mut validation.faults);
            self.structural.apply_defaults(object);
        }
        validation
    }

    /// Removes the fields that the schema does not declare, and returns their names.
    pub fn prune(&self, object: &mut Value) -> Vec<String> {
        let mut faults = Vec::new();
        check_structure(&self.open_api, object, "", &mut faults);
        let mut pruned = Vec::new();
        for (pointer, _) in faults {
            // A fault of a list's item is a duplicate key, which is for validation to refuse.
            if let Some((parent, key)) = pointer.rsplit_once('/')
                && let Some(Value::Object(fields)) = object.pointer_mut(parent)
            {
                fields.remove(&key.replace("~1", "/").replace("~0", "~"));
                pruned.push(changes::field_at(&pointer));
            }
        }
        pruned
    }

    /// Decodes the object, then validates the result. For an update, `old` is the stored object.
    pub fn admit(&self, object: &mut Value, old: Option<&Value>) -> Validation {
        let mut validation = self.decode(object);
        if !self.open_api.is_object() {
            return validation;
        }
        self.check_json_schema(object, &mut validation);
        // As on the API server, CEL rules are skipped for an invalid object, so they never see a value of a wrong type.
        if validation.faults.is_empty() {
            self.check_cel_rules(object, old, &mut validation);
        }
        validation
    }

    fn check_json_schema(&self, object: &Value, validation: &mut Validation) {
        match self.validator.get_or_init(|| compile(self.open_api.clone())) {
            Ok(validator) => {
                for error in validator.iter_errors(object) {
                    validation.faults.push((error.instance_path().to_string(), text::clip(&error.to_string(), 300)));
                }
            }
            Err(cause) => validation.warnings.push(format!("its CRD's schema is not checked: {cause}")),
        }
    }

    fn check_cel_rules(&self, object: &Value, old: Option<&Value>, validation: &mut Validation) {
        let Err(errors) = kube_cel::validate(&self.open_api, object, old) else { return };
        for error in errors.into_vec() {
            if error.kind == ErrorKind::ValidationFailure {
                let keys = error.field_path.split(['.', '[', ']']).filter(|key| !key.is_empty());
                let pointer = keys.map(|key| format!("/{key}")).collect();
                validation.faults.push((pointer, error.message));
            } else {
                let cause = text::clip(&error.message, 200);
                validation.warnings.push(format!("the CEL rule `{}` is not checked: {cause}", error.rule));
            }
        }
    }
}

/// Does what JSON Schema cannot express: prunes nulls, and reports unknown fields and duplicate keys in lists.
fn check_structure(schema: &Value, value: &mut Value, pointer: &str, faults: &mut Vec<(String, String)>) {
    match value {
        Value::Object(fields) if schema["type"] == "object" => check_fields(schema, fields, pointer, faults),
        Value::Array(items) => check_items(schema, items, pointer, faults),
        _ => {}
    }
}

fn check_fields(schema: &Value, fields: &mut JsonMap, pointer: &str, faults: &mut Vec<(String, String)>) {
    let is_resource = pointer.is_empty() || schema["x-kubernetes-embedded-resource"] == true;
    let allows_unknown =
        schema["x-kubernetes-preserve-unknown-fields"] == true || schema["additionalProperties"] == true;
    let additional_properties = schema.get("additionalProperties").filter(|schema| schema.is_object());
    let mut pruned = BTreeSet::new();
    for (key, value) in fields.iter_mut() {
        // Every resource has these fields, whatever its schema says.
        if is_resource && ["apiVersion", "kind", "metadata"].contains(&key.as_str()) {
            continue;
        }
        let pointer = format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"));
        let Some(field_schema) = schema["properties"].get(key).or(additional_properties) else {
            if !allows_unknown {
                faults.push((pointer, unknown_field_message(schema, key)));
            }
            continue;
        };
        if value.is_null() && field_schema["nullable"] != true {
            pruned.insert(key.clone());
        }
        check_structure(field_schema, value, &pointer, faults);
    }
    fields.retain(|key, _| !pruned.contains(key));
}

fn check_items(schema: &Value, items: &mut [Value], pointer: &str, faults: &mut Vec<(String, String)>) {
    let key_fields = json::items(&schema["x-kubernetes-list-map-keys"]);
    let mut seen_keys = BTreeSet::new();
    for (index, item) in items.iter_mut().enumerate() {
        let pointer = format!("{pointer}/{index}");
        check_structure(&schema["items"], item, &pointer, faults);
        if key_fields.is_empty() {
            continue;
        }
        let key: Value = key_fields.iter().filter_map(|field| item.get(field.as_str()?)).cloned().collect();
        if !seen_keys.insert(key.to_string()) {
            faults.push((pointer, format!("an earlier item also has the key {key}")));
        }
    }
}

fn unknown_field_message(schema: &Value, key: &str) -> String {
    let declared = schema["properties"].as_object().into_iter().flat_map(|properties| properties.keys());
    match text::nearest(key, declared.map(String::as_str)) {
        Some(nearest) => format!("the CRD has no such field; did you mean `{nearest}`?"),
        None => "the CRD has no such field".into(),
    }
}

fn compile(mut schema: Value) -> Result<jsonschema::Validator, String> {
    convert_to_json_schema(&mut schema);
    let options = jsonschema::options().with_draft(Draft::Draft4).should_validate_formats(true);
    options.build(&schema).map_err(|error| text::clip(&error.to_string(), 200))
}

/// Rewrites a CRD's OpenAPI schema, with its Kubernetes extensions, as JSON Schema draft 4.
fn convert_to_json_schema(schema: &mut Value) {
    let is_nullable = schema["nullable"] == true;
    let is_set = schema["x-kubernetes-list-type"] == "set";
    let is_int_or_string = schema["x-kubernetes-int-or-string"] == true;
    let Value::Object(keywords) = schema else { return };

    if is_int_or_string {
        keywords.entry("anyOf").or_insert(json!([{"type": "integer"}, {"type": "string"}]));
    }
    if is_set {
        keywords.insert("uniqueItems".into(), json!(true));
    }
    if is_nullable && let Some(type_name) = keywords.get_mut("type") {
        *type_name = json!([type_name.take(), "null"]);
    }
    keywords.retain(|keyword, value| match keyword.as_str() {
        "format" => CHECKED_FORMATS.iter().any(|format| value == format),
        // Kubernetes ignores these lists if they are empty, and draft 4 refuses them.
        "required" | "enum" => !json::items(value).is_empty(),
        _ => true,
    });
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            ("properties", Value::Object(fields)) => fields.values_mut().for_each(convert_to_json_schema),
            ("allOf" | "anyOf" | "oneOf", Value::Array(choices)) => choices.iter_mut().for_each(convert_to_json_schema),
            ("items" | "additionalProperties" | "not", inner) => convert_to_json_schema(inner),
            _ => {}
        }
    }
}
