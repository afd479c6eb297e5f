//! The Table that `kubectl get` asks for.

use jsonpath_rust::JsonPath;
use serde_json::{Value, json};

use crate::rule::api::{Column, ColumnType};

/// `include_object` is the query parameter of that name.
pub fn table_of(columns: &[Column], items: Vec<Value>, include_object: &str) -> Value {
    let name = json!({"name": "Name", "type": "string", "format": "name", "description": "", "priority": 0});
    let define = |Column { name, r#type, description, priority, .. }: &Column| json!({"name": name, "type": r#type, "format": "", "description": description, "priority": priority});
    let definitions: Vec<Value> = [name].into_iter().chain(columns.iter().map(define)).collect();

    let row = |item: Value| {
        let name = item["metadata"]["name"].clone();
        let cells: Vec<Value> = [name].into_iter().chain(columns.iter().map(|column| cell(column, &item))).collect();
        let object = match include_object {
            "None" => Value::Null,
            "Object" => item,
            _ => json!({"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata", "metadata": item["metadata"]}),
        };
        json!({"cells": cells, "object": object})
    };
    let rows: Vec<Value> = items.into_iter().map(row).collect();
    json!({"apiVersion": "meta.k8s.io/v1", "kind": "Table", "metadata": {}, "columnDefinitions": definitions, "rows": rows})
}

/// As for a CRD's column, it is the first value that the path finds.
fn cell(column: &Column, item: &Value) -> Value {
    match item.query(&column.query()).unwrap_or_default().first() {
        None | Some(Value::Null) => Value::Null,
        Some(found) if column.r#type == ColumnType::String && !found.is_string() => found.to_string().into(),
        Some(found) => (*found).clone(),
    }
}
