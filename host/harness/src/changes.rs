//! Names the fields in which two forms of an object differ, for messages.

use serde_json::Value;
use wasmcontroller_core::text;

/// Such as `spec.size`.
pub fn fields(before: &Value, after: &Value) -> Vec<String> {
    pointers(before, after).iter().map(|pointer| field_at(pointer)).collect()
}

/// Such as `spec.size was 3, and becomes absent`.
pub fn first(before: &Value, after: &Value) -> Option<String> {
    let pointer = pointers(before, after).into_iter().next()?;
    let show = |object: &Value| object.pointer(&pointer).map_or("absent".into(), |it| text::clip(&it.to_string(), 200));
    Some(format!("{} was {}, and becomes {}", field_at(&pointer), show(before), show(after)))
}

fn pointers(before: &Value, after: &Value) -> Vec<String> {
    let patch = json_patch::diff(before, after);
    let pointers = patch.iter().map(|operation| operation.path().to_string());
    pointers.filter(|pointer| !means_the_same(pointer, before.pointer(pointer), after.pointer(pointer))).collect()
}

/// The API server does not tell 1.0 from 1, or empty labels or annotations from none.
fn means_the_same(pointer: &str, before: Option<&Value>, after: Option<&Value>) -> bool {
    if let (Some(Value::Number(before)), Some(Value::Number(after))) = (before, after) {
        return before.is_f64() != after.is_f64() && before.as_f64() == after.as_f64();
    }
    let is_empty = |value: Option<&Value>| value.is_none_or(|value| value.as_object().is_some_and(|it| it.is_empty()));
    ["/metadata/labels", "/metadata/annotations"].contains(&pointer) && is_empty(before) && is_empty(after)
}

/// `/spec/size` gives `spec.size`.
pub fn field_at(pointer: &str) -> String {
    pointer.strip_prefix('/').unwrap_or(pointer).replace('/', ".").replace("~1", "/").replace("~0", "~")
}

/// `spec.ports[0].name` gives `/spec/ports/0/name`. A key in brackets may have dots and slashes.
pub fn pointer_to(field: &str) -> String {
    let mut keys = Vec::new();
    for piece in field.split(']') {
        let (dotted, bracketed) = piece.split_once('[').unwrap_or((piece, ""));
        keys.extend(dotted.split('.').chain([bracketed]).filter(|key| !key.is_empty()));
    }
    keys.iter().map(|key| format!("/{}", key.replace('~', "~0").replace('/', "~1"))).collect()
}
