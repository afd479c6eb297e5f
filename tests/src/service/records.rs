//! What the test service keeps: records under `/v2/records`, each a JSON object.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Call;

#[derive(Default)]
pub(super) struct Records {
    pub by_id: BTreeMap<String, Value>,
    id_by_idempotency_key: BTreeMap<String, String>,
    ids_given: usize,
}

impl Records {
    /// Returns the answer's status and body.
    pub fn handle(&mut self, call: &Call) -> (u16, Value) {
        let found = |record: Option<Value>| record.map_or((404, Value::Null), |record| (200, record));
        match (call.method.as_str(), call.path.strip_prefix("/v2/records/")) {
            ("GET", None) => (200, self.search(&call.query)),
            ("POST", None) => (201, self.create(call)),
            ("GET", Some(id)) => found(self.by_id.get(id).cloned()),
            ("PUT", Some(id)) => (200, self.put(id.to_owned(), call)),
            ("DELETE", Some(id)) => found(self.by_id.remove(id)),
            _ => (405, Value::Null),
        }
    }

    /// `query` is one `FIELD=VALUE`.
    fn search(&self, query: &str) -> Value {
        let (field, value) = query.split_once('=').unwrap_or_default();
        self.by_id.values().filter(|record| record[field] == value).cloned().collect()
    }

    fn create(&mut self, call: &Call) -> Value {
        let key = call.headers.get("idempotency-key");
        if let Some(id) = key.and_then(|key| self.id_by_idempotency_key.get(key)) {
            return json!({"id": id});
        }
        self.ids_given += 1;
        let id = self.ids_given.to_string();
        self.id_by_idempotency_key.extend(key.map(|key| (key.clone(), id.clone())));
        self.put(id, call)
    }

    fn put(&mut self, id: String, call: &Call) -> Value {
        let mut record: Value = serde_json::from_str(&call.body).unwrap_or(json!({}));
        record["id"] = id.as_str().into();
        self.by_id.insert(id, record.clone());
        record
    }
}
