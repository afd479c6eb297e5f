//! Reads the Kubernetes objects in a manifest file.

use serde_json::Value;

use super::{Document, SourceError, read};

/// Every object in a file, with each `List` replaced by its items. Each object has an `apiVersion` and a `kind`.
pub fn objects(file: &str, bytes: &[u8]) -> Result<Vec<Document>, SourceError> {
    let mut objects = Vec::new();
    for document in read(file, bytes)? {
        collect_objects(document, &mut objects)?;
    }
    Ok(objects)
}

/// Adds the document to `objects`, or its items if it is a `List`.
fn collect_objects(mut document: Document, objects: &mut Vec<Document>) -> Result<(), SourceError> {
    if document.value.is_array() {
        return Err(document.error_at("", "expected an object, found a list; put `---` between objects"));
    }
    if !document.value.is_object() {
        return Err(document.error_at("", "expected a Kubernetes object, with `apiVersion` and `kind`"));
    }
    let kind = required_string(&document, "kind")?;
    let api_version = required_string(&document, "apiVersion")?;

    // A custom kind's name may end in "List" too, as AllowList does, so a typed list must also have `items`.
    let is_list = kind == "List" || (kind.ends_with("List") && document.value.get("items").is_some());
    if !is_list {
        objects.push(document);
        return Ok(());
    }
    let items = match document.value["items"].take() {
        Value::Array(items) => items,
        Value::Null => Vec::new(),
        _ => return Err(document.error_at("/items", "`items` must be a list")),
    };
    let item_kind = kind.strip_suffix("List").filter(|item_kind| !item_kind.is_empty());
    let mut item_lines = document.lines.nested.remove("items").unwrap_or_default().nested;
    for (index, mut value) in items.into_iter().enumerate() {
        // The API server leaves these two out of the items of a typed list, such as a PodList.
        if let (Some(item_kind), Value::Object(item)) = (item_kind, &mut value) {
            item.entry("kind").or_insert(item_kind.into());
            item.entry("apiVersion").or_insert(api_version.as_str().into());
        }
        let lines = item_lines.remove(&index.to_string()).unwrap_or_default();
        collect_objects(Document { file: document.file.clone(), value, lines }, objects)?;
    }
    Ok(())
}

fn required_string(document: &Document, key: &str) -> Result<String, SourceError> {
    match &document.value[key] {
        Value::String(text) if !text.is_empty() => Ok(text.clone()),
        Value::Null => Err(document.error_at("", format!("this object has no `{key}`"))),
        other => Err(document.error_at(&format!("/{key}"), format!("{other} is no `{key}`"))),
    }
}
