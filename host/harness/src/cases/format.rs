//! The format of a case file. Users keep these files, so a key may be added, but never renamed or changed.
//!
//! The doc comments on these types are the descriptions in schemas/case.json.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use wasmcontroller_core::{hook::response::EventType, json::JsonMap, rule::Period};

use crate::answers::{AnswerMap, ExpectedRequest};

/// A test case: one file in a controller's tests folder.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Case")]
pub struct CaseDocument {
    /// Where the clock starts. Defaults to 2026-01-01T00:00:00Z.
    pub now: Option<String>,
    /// Merged over the rule's `config`.
    #[serde(default)]
    pub config: JsonMap,
    pub steps: Vec<StepDocument>,
}

/// Does its `apply`, `patch`, `delete` and `advance` in that order, syncs until nothing changes, then checks the rest.
/// An object is named `KIND/NAME` or `KIND/NAMESPACE/NAME`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
#[schemars(rename = "Step")]
pub struct StepDocument {
    /// What the endpoints say from now on, each under a name such as `GET dns/records/www`.
    #[schemars(with = "AnswerMap")]
    #[serde(rename = "answers")]
    _answers: Value,
    /// Who makes the step's writes and gets its served objects, as `validate`, `mutate` and `query` are told.
    #[schemars(with = "Option<NameOrUser>")]
    #[serde(rename = "user")]
    _user: Value,
    /// Objects, or files of them, relative to the case.
    #[schemars(with = "OneOrMany<ObjectOrFile>")]
    pub apply: Value,
    /// A merge patch for each named object. It may set `status`. With `conversion`, its `apiVersion` is its version.
    pub patch: BTreeMap<String, JsonMap>,
    /// Objects to delete.
    #[schemars(with = "OneOrMany<String>")]
    pub delete: Value,
    /// Moves the clock on.
    pub advance: Option<Period>,
    /// Fields that each named object must have. A null is a field that it must not have. With `conversion`, their
    /// `apiVersion` chooses the version.
    #[schemars(with = "BTreeMap<String, JsonMap>")]
    pub expect: BTreeMap<String, Value>,
    /// Objects that must not exist.
    #[schemars(with = "OneOrMany<String>")]
    pub absent: Value,
    /// Events that the step must cause. `[]` means none.
    pub events: Option<Vec<ExpectedEvent>>,
    /// All the requests that the step must send to endpoints, in order. `[]` means none.
    #[schemars(with = "Option<Vec<ExpectedRequest>>")]
    pub requests: Option<Vec<Value>>,
    /// Part of each warning that `validate` or `mutate` must give. `[]` means none.
    #[schemars(with = "OneOrMany<String>")]
    pub warnings: Value,
    /// Part of the message of each failure that the step must end with.
    #[schemars(with = "OneOrMany<String>")]
    pub error: Value,
    /// Compares all that the rule has written with snapshots/CASE.NAME.yaml.
    pub snapshot: Option<String>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExpectedEvent {
    pub r#type: Option<EventType>,
    pub reason: String,
    /// Part of the message.
    #[serde(default)]
    pub message: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "User")]
pub struct UserDocument {
    pub username: String,
    /// Defaults to `system:authenticated` alone.
    pub groups: Option<Vec<String>>,
    #[serde(default)]
    pub uid: String,
    #[serde(default)]
    pub extra: BTreeMap<String, Vec<String>>,
}

// The types below only describe keys in the schema. Those keys are parsed as `Value`, and load.rs reads their
// items one by one so that each error has its line.
#[derive(JsonSchema)]
#[schemars(untagged, inline)]
#[expect(dead_code, reason = "only its schema is used")]
pub enum OneOrMany<T> {
    One(T),
    Many(Vec<T>),
}

#[derive(JsonSchema)]
#[schemars(untagged)]
#[expect(dead_code, reason = "only its schema is used")]
enum ObjectOrFile {
    File(String),
    Object(JsonMap),
}

#[derive(JsonSchema)]
#[schemars(untagged)]
#[expect(dead_code, reason = "only its schema is used")]
enum NameOrUser {
    Name(String),
    User(UserDocument),
}
