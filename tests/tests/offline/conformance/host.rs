//! The calls that the suite makes, and the answers that it gives to lookups and to reads of endpoints.

use std::sync::Arc;

use async_trait::async_trait;
use wasmcontroller_core::hook::call::{Call, Hook, HookName, Lookup, LookupError, Outcome};
use wasmcontroller_tests::{Value, json};

use super::forms::RUNTIME;

pub const NOW: u64 = 1_900_000_000_123;
pub const LARGE_ITEMS: usize = 100;
pub const LARGE_ITEM_BYTES: usize = 20_000;
/// The first integer that a double cannot hold.
pub const LARGE_INTEGER: u64 = (1 << 53) + 1;

pub fn deployment() -> Value {
    let conditions = json!([{"type": "Progressing", "status": "False"}, available()]);
    json!({"metadata": {"name": "blog"}, "status": {"conditions": conditions}})
}

pub fn available() -> Value {
    json!({"type": "Available", "status": "True", "reason": "Up"})
}

pub fn not_found() -> Value {
    json!({"status": 404, "headers": {"content-type": "text/plain", "x-trace": "7"}, "body": "aucun élément 🦀\n"})
}

pub fn request(probe: &str, spec: Value) -> Value {
    json!({
        "parent": {"metadata": {"name": "blog", "namespace": "team"}, "spec": spec},
        "children": {"Deployment.a.example.com/v1": {}, "Deployment.apps/v1": {"blog": deployment()}},
        "config": {"probe": probe},
        "finalizing": false,
        "addedByALaterHost": {"a": [1]},
    })
}

pub fn call(module: &Arc<dyn Hook>, hook: HookName, request: &Value, seed: u8) -> Outcome {
    let call = Call { hook, request: request.to_string(), now: NOW, seed: [seed; 32], memory: Default::default() };
    RUNTIME.block_on(module.call(&call, Arc::new(Mirror)))
}

/// Answers a lookup or a read with its own arguments. Some kinds, names and endpoints stand for the other answers.
struct Mirror;

fn refuse(kind: &str) -> Result<(), LookupError> {
    match kind {
        "Undeclared" => Err(LookupError::Undeclared("not under reads".into())),
        "Invalid" => Err(LookupError::Invalid("malformed".into())),
        "Unavailable" => Err(LookupError::Unavailable("the API server is down".into())),
        _ => Ok(()),
    }
}

#[async_trait]
impl Lookup for Mirror {
    async fn get(&self, api: &str, kind: &str, name: &str, ns: Option<&str>) -> Result<Option<String>, LookupError> {
        refuse(kind)?;
        Ok((name != "absent").then(|| json!({"asked": [api, kind, name, ns]}).to_string()))
    }

    async fn list(&self, api: &str, kind: &str, options: &str) -> Result<String, LookupError> {
        refuse(kind)?;
        if kind == "Large" {
            let item = format!(r#"{{"data":"{}"}}"#, "x".repeat(LARGE_ITEM_BYTES));
            return Ok(format!("[{}]", vec![item; LARGE_ITEMS].join(",")));
        }
        Ok(json!([{"asked": [api, kind, serde_json::from_str::<Value>(options).unwrap()]}]).to_string())
    }

    async fn read_endpoint(&self, endpoint: &str, path: &str, options: &str) -> Result<String, LookupError> {
        let ok = |body: Value| json!({"status": 200, "headers": {}, "body": body.to_string(), "addedLater": 1});
        let answer = match endpoint {
            "mirror" => ok(json!({"path": path, "options": serde_json::from_str::<Value>(options).unwrap()})),
            "number" => ok(LARGE_INTEGER.into()),
            "missing" => not_found(),
            "invalid" => return Err(LookupError::Invalid("malformed".into())),
            "unavailable" => return Err(LookupError::Unavailable("no answer within 10s".into())),
            _ => return Err(LookupError::Undeclared("not under endpoints".into())),
        };
        Ok(answer.to_string())
    }
}
