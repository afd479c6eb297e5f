//! Turns a recording's reads of endpoints into a case's `answers`.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use wasmcontroller_core::{
    endpoint::Answer,
    json::{self, JsonMap},
};

use super::format::{LookupAnswer, LookupRequest, RecordedLookup};

/// They say nothing about the answer, and a cookie is a credential.
const OMITTED_HEADERS: [&str; 7] =
    ["connection", "content-length", "date", "keep-alive", "server", "set-cookie", "transfer-encoding"];

pub fn answers_to(lookups: &[RecordedLookup]) -> serde_json::Result<JsonMap> {
    let mut by_name: BTreeMap<String, Vec<(JsonMap, Value)>> = BTreeMap::new();
    for RecordedLookup { request, answer } in lookups {
        let LookupRequest::Read { endpoint, path, options } = request else { continue };
        let answer = match answer {
            LookupAnswer::Found(text) => as_in_case(serde_json::from_str(text)?),
            LookupAnswer::Unavailable(cause) => {
                json!({"error": cause.trim_start_matches(&format!("endpoint {endpoint}: "))})
            }
            _ => continue,
        };
        let mut fields = json::into_map(serde_json::from_str(options).unwrap_or_default());
        fields.retain(|_, value| !value.is_null());
        let method = fields.remove("method").unwrap_or("GET".into());
        let name = format!("{} {endpoint}/{path}", method.as_str().unwrap_or_default());
        by_name.entry(name).or_default().push((fields, answer));
    }
    Ok(by_name.into_iter().map(|(name, reads)| (name, told_apart(reads))).collect())
}

/// Reads of one name, such as the pages of a list, get a `when` each.
fn told_apart(mut reads: Vec<(JsonMap, Value)>) -> Value {
    if reads.iter().all(|(fields, _)| *fields == reads[0].0) {
        return reads.swap_remove(0).1;
    }
    // The first that fits is given, and a read with fewer fields also fits one that has more.
    reads.sort_by_cached_key(|(fields, _)| std::cmp::Reverse(json!(fields).to_string().len()));
    for (fields, answer) in &mut reads {
        answer["when"] = json!(fields);
    }
    reads.into_iter().map(|(_, answer)| answer).collect()
}

fn as_in_case(Answer { status, mut headers, body, .. }: Answer) -> Value {
    let mut answer = json!({"status": status});
    headers.retain(|name, _| !OMITTED_HEADERS.contains(&name.as_str()));
    if !headers.is_empty() {
        answer["headers"] = json!(headers);
    }
    match serde_json::from_str(&body) {
        Ok(value @ (Value::Object(_) | Value::Array(_))) => answer["json"] = value,
        _ if body.is_empty() => {}
        _ => answer["body"] = body.into(),
    }
    answer
}
