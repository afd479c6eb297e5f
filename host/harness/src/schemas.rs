//! Tests that the JSON Schemas in schemas/ match the Rust types. With `UPDATE_SCHEMAS=1`, it rewrites them.

use std::{env, fs, path::PathBuf};

use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::{Value, json};
use wasmcontroller_core::{
    hook::{request::RequestDocument, response::ResponseDocument},
    rule::Rule,
    webhook::{
        admission::{AdmissionRequest, MutateResponse, ValidateResponse},
        api::{QueryRequest, QueryResponse},
        conversion::{ConvertRequest, ConvertResponse},
    },
    yaml,
};

use crate::{cases::CaseDocument, input};

fn repository() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn schema_of<T: JsonSchema>(settings: SchemaSettings) -> Value {
    settings.into_generator().into_root_schema_for::<T>().into()
}

fn accepts<T: JsonSchema>(value: &Value) -> bool {
    jsonschema::is_valid(&schema_of::<T>(SchemaSettings::draft07()), value)
}

#[test]
fn the_checked_in_schemas_are_current() {
    // Draft 7 is the newest that every editor supports.
    let draft7 = SchemaSettings::draft07;
    for (name, schema) in [
        ("rule", schema_of::<Rule>(draft7())),
        ("request", schema_of::<RequestDocument<'_>>(draft7().for_serialize())),
        ("response", schema_of::<ResponseDocument>(draft7())),
        ("admission-request", schema_of::<AdmissionRequest<'_>>(draft7().for_serialize())),
        ("validate-response", schema_of::<ValidateResponse>(draft7())),
        ("mutate-response", schema_of::<MutateResponse>(draft7())),
        ("convert-request", schema_of::<ConvertRequest<'_>>(draft7().for_serialize())),
        ("convert-response", schema_of::<ConvertResponse>(draft7())),
        ("query-request", schema_of::<QueryRequest<'_>>(draft7().for_serialize())),
        ("query-response", schema_of::<QueryResponse>(draft7())),
        ("case", schema_of::<CaseDocument>(draft7())),
    ] {
        let path = repository().join(format!("schemas/{name}.json"));
        if env::var_os("UPDATE_SCHEMAS").is_some() {
            fs::write(&path, format!("{schema:#}\n")).unwrap();
        }
        let stored: Option<Value> = fs::read(&path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        assert!(
            stored == Some(schema),
            "schemas/{name}.json is stale: run `UPDATE_SCHEMAS=1 cargo test --workspace --lib schemas`"
        );
    }
}

#[test]
fn the_schemas_accept_real_rules_and_cases() {
    let read = |path: &PathBuf| yaml::read("", &fs::read(path).unwrap()).unwrap().remove(0).value;
    for folder in [
        "examples/website",
        "examples/cache",
        "examples/required-labels",
        "examples/usage",
        "guests/templates/common",
        "tests/controllers/bench",
        "tests/controllers/labeller",
    ] {
        let folder = repository().join(folder);
        assert!(accepts::<Rule>(&read(&folder.join("rule.yaml"))), "{}", folder.display());
        for case in input::data_files(&folder.join("tests")).unwrap() {
            assert!(accepts::<CaseDocument>(&read(&case)), "{}", case.display());
        }
    }
}

#[test]
fn the_schemas_refuse_what_the_host_refuses() {
    assert!(!accepts::<Rule>(&json!({"parent": {"apiVersion": "v1", "kind": "Pod"}, "module": "a.js", "childs": []})));
    assert!(!accepts::<ResponseDocument>(&json!({"children": null})));
    assert!(!accepts::<CaseDocument>(&json!({"steps": [{"expect": {"Pod/a": null}}]})));
}
