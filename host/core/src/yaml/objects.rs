//! The Kubernetes objects of a file.

use serde_json::Value;

use super::{Document, SourceError, read};

/// Every object of a file, with `List`s flattened. Each has an `apiVersion` and a `kind`, and knows its lines.
pub fn objects(file: &str, bytes: &[u8]) -> Result<Vec<Document>, SourceError> {
    let mut objects = Vec::new();
    read(file, bytes)?.into_iter().try_for_each(|document| flatten(document, &mut objects))?;
    Ok(objects)
}

fn flatten(mut document: Document, objects: &mut Vec<Document>) -> Result<(), SourceError> {
    match document.value {
        Value::Object(_) => {}
        Value::Array(_) => {
            return Err(document.error_at("", "expected an object, found a list; put `---` between objects"));
        }
        _ => return Err(document.error_at("", "expected a Kubernetes object, with `apiVersion` and `kind`")),
    }
    let kind = name_at(&document, "kind")?;
    let api_version = name_at(&document, "apiVersion")?;
    let item_kind = kind.strip_suffix("List").filter(|kind| kind.is_empty() || document.value.get("items").is_some());
    let Some(item_kind) = item_kind else {
        objects.push(document);
        return Ok(());
    };
    let items = match document.value["items"].take() {
        Value::Array(items) => items,
        Value::Null => Vec::new(),
        _ => return Err(document.error_at("/items", "`items` must be a list")),
    };
    let mut item_lines = document.lines.inner.remove("items").unwrap_or_default().inner;
    for (index, mut value) in items.into_iter().enumerate() {
        // The API server leaves these out of the items of a typed list, such as a PodList.
        if let Some(item) = value.as_object_mut().filter(|_| !item_kind.is_empty()) {
            item.entry("kind").or_insert(item_kind.into());
            item.entry("apiVersion").or_insert(api_version.as_str().into());
        }
        let lines = item_lines.remove(&index.to_string()).unwrap_or_default();
        flatten(Document { file: document.file.clone(), value, lines }, objects)?;
    }
    Ok(())
}

fn name_at(document: &Document, key: &str) -> Result<String, SourceError> {
    match &document.value[key] {
        Value::String(name) if !name.is_empty() => Ok(name.clone()),
        Value::Null => Err(document.error_at("", format!("this object has no `{key}`"))),
        other => Err(document.error_at(&format!("/{key}"), format!("{other} is no `{key}`"))),
    }
}
