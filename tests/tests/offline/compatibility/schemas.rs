//! Every key, type and enumerated value of the released JSON Schemas is still in today's.

use std::{collections::BTreeSet, fs};

use wasmcontroller_tests::*;

/// Who writes a document, which decides the change of `required` that would break users.
#[derive(Clone, Copy)]
enum Writer {
    /// An optional key must not become required.
    User,
    /// A required key must not become optional.
    Host,
}

const SCHEMAS: [(&str, &str, Writer); 12] = [
    ("admission-request", "schemas/admission-request.json", Writer::Host),
    ("validate-response", "schemas/validate-response.json", Writer::User),
    ("mutate-response", "schemas/mutate-response.json", Writer::User),
    ("convert-request", "schemas/convert-request.json", Writer::Host),
    ("convert-response", "schemas/convert-response.json", Writer::User),
    ("query-request", "schemas/query-request.json", Writer::Host),
    ("query-response", "schemas/query-response.json", Writer::User),
    ("case", "schemas/case.json", Writer::User),
    ("request", "schemas/request.json", Writer::Host),
    ("response", "schemas/response.json", Writer::User),
    ("rule", "schemas/rule.json", Writer::User),
    ("values", "deploy/chart/values.schema.json", Writer::User),
];

/// Turns a schema into lines such as `rule.children[].update can be "Recreate"`.
struct Describer<'a> {
    root: &'a Value,
    writer: Writer,
    lines: &'a mut BTreeSet<String>,
    /// The references that lead here. A definition may contain itself, as an answer's `then` does.
    followed: Vec<String>,
}

impl Describer<'_> {
    fn describe(&mut self, path: &str, schema: &Value) {
        if let Some(reference) = schema["$ref"].as_str()
            && !self.followed.iter().any(|followed| followed == reference)
        {
            self.followed.push(reference.to_owned());
            self.describe(path, self.root.pointer(reference.trim_start_matches('#')).unwrap());
            self.followed.pop();
        }
        for combinator in ["allOf", "anyOf", "oneOf"] {
            for part in one_or_many(&schema[combinator]) {
                self.describe(path, part);
            }
        }
        for name in one_or_many(&schema["type"]) {
            self.lines.insert(format!("{path} can be of type {}", name.as_str().unwrap()));
        }
        for value in one_or_many(&schema["enum"]).iter().chain(schema.get("const")) {
            self.lines.insert(format!("{path} can be {value}"));
        }
        if schema["items"].is_object() {
            self.describe(&format!("{path}[]"), &schema["items"]);
        }
        if schema["additionalProperties"].is_object() {
            self.describe(&format!("{path}.*"), &schema["additionalProperties"]);
        }
        for (key, property) in schema["properties"].as_object().into_iter().flatten() {
            let path = format!("{path}.{key}");
            let is_required = one_or_many(&schema["required"]).contains(&json!(key));
            match (self.writer, is_required) {
                (Writer::User, false) => self.lines.insert(format!("{path} can be left out")),
                (Writer::Host, true) => self.lines.insert(format!("{path} is always there")),
                _ => false,
            };
            self.describe(&path, property);
            self.lines.insert(path);
        }
    }
}

fn one_or_many(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(items) => items,
        one => std::slice::from_ref(one),
    }
}

#[test]
fn no_released_key_of_a_schema_is_gone() {
    let mut lines = BTreeSet::new();
    for (name, file, writer) in SCHEMAS {
        let root: Value = serde_json::from_slice(&fs::read(repository().join(file)).unwrap()).unwrap();
        Describer { root: &root, writer, lines: &mut lines, followed: Vec::new() }.describe(name, &root);
    }
    Release::assert_list_is_kept("schemas", &lines);
}
