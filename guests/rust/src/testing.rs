//! A host for unit tests, which run natively.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    rc::Rc,
    time::SystemTime,
};

use serde::Serialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{Answer, Context, Level, LookupError, context::Host};

/// Answers lookups and reads of endpoints from what it is given, and keeps what is logged.
///
/// It grants every kind, and selects by equal labels only. `wasmcontroller test` runs the real thing.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct FakeHost {
    objects: Vec<Value>,
    answers: BTreeMap<String, Answer>,
    namespace: Option<String>,
    now: u64,
    seed: u64,
    bytes_drawn: Cell<u64>,
    logs: Rc<RefCell<Vec<(Level, String)>>>,
}

impl FakeHost {
    /// An empty cluster, at the Unix epoch, for a parent in `default`.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an object for lookups to find.
    pub fn object(mut self, object: impl Serialize) -> Self {
        self.objects.push(json!(object));
        self.objects.sort_by_key(|object| ["namespace", "name"].map(|key| text(&object["metadata"][key]).to_owned()));
        self
    }

    /// Sets the answer to the read named `METHOD ENDPOINT/PATH`. A read that has none panics.
    pub fn answer(mut self, read: impl Into<String>, answer: Answer) -> Self {
        self.answers.insert(read.into(), answer);
        self
    }

    /// Sets the parent's namespace.
    pub fn namespace(self, namespace: impl Into<String>) -> Self {
        Self { namespace: Some(namespace.into()), ..self }
    }

    /// Sets the clock.
    pub fn now(self, now: SystemTime) -> Self {
        Self { now: now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis() as u64, ..self }
    }

    /// Picks the random bytes: equal seeds give equal bytes.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// The context for one call.
    pub fn context(&self) -> Context {
        Context::new(Rc::new(self.clone()))
    }

    /// What has been logged through this host's contexts.
    pub fn logs(&self) -> Vec<(Level, String)> {
        self.logs.borrow().clone()
    }

    fn visible(&self, version: &str, kind: &str, namespace: Option<&str>) -> Vec<&Value> {
        let wanted = namespace.or(self.namespace.as_deref()).unwrap_or("default");
        let is_visible = |object: &&Value| {
            let in_scope = wanted == "*" || object["metadata"]["namespace"].as_str().is_none_or(|own| own == wanted);
            in_scope && object["apiVersion"] == version && object["kind"] == kind
        };
        self.objects.iter().filter(is_visible).collect()
    }
}

impl Host for FakeHost {
    fn log(&self, level: Level, message: &str) {
        self.logs.borrow_mut().push((level, message.to_owned()));
    }

    fn now(&self) -> u64 {
        self.now
    }

    fn random_bytes(&self, length: u32) -> Vec<u8> {
        let start = self.bytes_drawn.replace(self.bytes_drawn.get() + u64::from(length));
        (start..self.bytes_drawn.get()).map(|index| Sha256::digest(format!("{} {index}", self.seed))[0]).collect()
    }

    fn get(&self, version: &str, kind: &str, name: &str, ns: Option<&str>) -> Result<Option<String>, LookupError> {
        Ok(self
            .visible(version, kind, ns)
            .into_iter()
            .find(|object| object["metadata"]["name"] == name)
            .map(Value::to_string))
    }

    fn list(&self, version: &str, kind: &str, options: &str) -> Result<String, LookupError> {
        let options: Value = serde_json::from_str(options).expect("the SDK wrote the options");
        let selector = &options["labelSelector"];
        let labels = equal_labels(selector)
            .unwrap_or_else(|| panic!("FakeHost selects by equal labels only, not by {selector}"));
        let selected = |object: &&Value| labels.iter().all(|(key, value)| object["metadata"]["labels"][key] == *value);
        let found: Vec<_> =
            self.visible(version, kind, options["namespace"].as_str()).into_iter().filter(selected).collect();
        Ok(json!(found).to_string())
    }

    fn read(&self, endpoint: &str, path: &str, options: &str) -> Result<String, LookupError> {
        let options: Value = serde_json::from_str(options).expect("the SDK wrote the options");
        let name = format!("{} {endpoint}/{path}", options["method"].as_str().unwrap_or("GET"));
        let answer = self.answers.get(&name).unwrap_or_else(|| panic!("FakeHost has no answer for {name:?}"));
        Ok(json!(answer).to_string())
    }
}

fn equal_labels(selector: &Value) -> Option<Vec<(&str, &str)>> {
    if let Some(terms) = selector.as_str() {
        let pairs = terms.split(',').filter(|term| !term.is_empty()).map(|term| {
            let (key, value) = term.split_once('=').filter(|(key, _)| !key.ends_with('!'))?;
            Some((key.trim(), value.trim_start_matches('=').trim()))
        });
        return pairs.collect();
    }
    let labels = selector["matchLabels"].as_object().into_iter().flatten();
    let only_labels = selector["matchExpressions"].as_array().is_none_or(Vec::is_empty);
    only_labels.then(|| labels.map(|(key, value)| (key.as_str(), text(value))).collect())
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
