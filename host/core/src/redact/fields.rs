//! Where a Secret keeps its values: in `data`, in `stringData`, and in annotations that copy the whole object.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use super::Encoding;

/// The annotation in which client-side `kubectl apply` keeps a copy of the object that it sent.
pub const KUBECTL_LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

const ANNOTATIONS: &str = "/metadata/annotations";
/// The JSON pointers of a Secret's maps of values, and how each map encodes them.
const VALUE_MAPS: [(&str, Encoding); 2] = [("/data", Encoding::Base64), ("/stringData", Encoding::Text)];

/// An entry of a map, whose whole value must be hidden.
pub struct Field {
    /// The JSON pointer of the map.
    map: &'static str,
    key: String,
    /// Decoded, if the field is in base64.
    pub value: Vec<u8>,
    pub encoding: Encoding,
}

impl Field {
    fn new(map: &'static str, key: &str, stored: &Value, encoding: Encoding) -> Self {
        let text = stored.as_str().unwrap_or_default();
        let value = match encoding {
            // Text that is not base64 was probably meant for `stringData`, and is just as secret.
            Encoding::Base64 => BASE64_STANDARD.decode(text).unwrap_or_else(|_| text.into()),
            Encoding::Text => text.into(),
        };
        Self { map, key: key.to_owned(), value, encoding }
    }

    pub fn set(&self, object: &mut Value, value: Value) {
        if let Some(map) = object.pointer_mut(self.map) {
            map[&self.key] = value;
        }
    }
}

pub fn is_secret(object: &Value) -> bool {
    object["apiVersion"] == "v1" && object["kind"] == "Secret"
}

/// The decoded values in a Secret's `data` and `stringData`.
pub fn data_values(secret: &Value) -> Vec<Vec<u8>> {
    data_fields(secret).into_iter().map(|field| field.value).collect()
}

/// Everything in a Secret whose copies must be hidden.
pub fn all_values(secret: &Value) -> Vec<Vec<u8>> {
    let mut values = data_values(secret);
    for annotation in copying_annotations(secret, true) {
        // The copy may have values that the Secret itself no longer has.
        if let Ok(copy) = serde_json::from_slice(&annotation.value) {
            values.extend(data_values(&copy));
        }
        values.push(annotation.value);
    }
    values
}

/// The fields of an object of any kind that must be hidden whole.
pub fn sensitive_fields(object: &Value) -> Vec<Field> {
    let mut fields = copying_annotations(object, is_secret(object));
    if is_secret(object) {
        fields.extend(data_fields(object));
    }
    fields
}

fn data_fields(secret: &Value) -> Vec<Field> {
    let mut fields = Vec::new();
    for (map, encoding) in VALUE_MAPS {
        fields.extend(entries(secret, map).map(|(key, stored)| Field::new(map, key, stored, encoding)));
    }
    fields
}

/// The annotations that may contain a copy of a Secret.
///
/// kubectl's counts on every kind, because a hook may copy a Secret's annotations to another object. Other tools use
/// keys of their own, so on a Secret their annotations are recognised by content.
fn copying_annotations(object: &Value, is_secret: bool) -> Vec<Field> {
    let mut fields = Vec::new();
    for (key, stored) in entries(object, ANNOTATIONS) {
        let text = stored.as_str().unwrap_or_default();
        let has_values = text.contains("\"data\"") || text.contains("\"stringData\"");
        if key == KUBECTL_LAST_APPLIED || (is_secret && has_values) {
            fields.push(Field::new(ANNOTATIONS, key, stored, Encoding::Text));
        }
    }
    fields
}

fn entries<'a>(object: &'a Value, map: &str) -> impl Iterator<Item = (&'a String, &'a Value)> + use<'a> {
    object.pointer(map).and_then(Value::as_object).into_iter().flatten()
}
