//! What the API server does to an object because of its schema: dropping fields, defaulting, and a little validation.

use serde_json::Value;

use super::{Schema, Structure};
use crate::json::JsonMap;

impl Schema {
    /// Like [`Self::prune`], for a whole object of any kind.
    ///
    /// It passes over a map where the schema has something else. In a custom kind that is a mistake for the API server
    /// to refuse, and a built-in kind publishes no type for a field that takes any JSON.
    pub fn drop_unknown_fields(&self, fields: &mut JsonMap, path: &str, dropped: &mut Vec<String>) {
        if !matches!(self.structure, Structure::GranularMap | Structure::AtomicMap) {
            return;
        }
        fields.retain(|key, value| {
            let field_path = || if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
            match self.declared_field(key) {
                Some(field) if value.is_object() || value.is_array() => {
                    field.drop_within(value, &field_path(), dropped)
                }
                Some(_) => {}
                None => {
                    dropped.push(field_path());
                    return false;
                }
            }
            true
        });
    }

    fn drop_within(&self, value: &mut Value, path: &str, dropped: &mut Vec<String>) {
        match value {
            Value::Object(fields) => self.drop_unknown_fields(fields, path, dropped),
            Value::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.items().drop_within(item, &format!("{path}[{index}]"), dropped);
                }
            }
            _ => {}
        }
    }

    /// Fills in the schema's defaults.
    pub fn apply_defaults(&self, value: &mut Value) {
        match value {
            Value::Object(map) => {
                for (key, field) in &self.properties {
                    if let Some(default) = &field.default {
                        map.entry(key).or_insert_with(|| default.clone());
                    }
                }
                for (key, inner) in map {
                    self.field(key).apply_defaults(inner);
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.items().apply_defaults(item)),
            _ => {}
        }
    }

    /// Fills in the defaults inside atomic lists and maps only.
    ///
    /// Whoever applies such a value owns all of it, including those defaults. Without them, the value that was applied
    /// would always differ from the `stored` one.
    pub fn apply_defaults_in_atomic_values(&self, value: &mut Value, stored: &Value) {
        if self.is_atomic(value) {
            self.apply_defaults_beside(value, stored);
            return;
        }
        match value {
            Value::Object(map) => {
                for (key, inner) in map.iter_mut().filter(|(_, inner)| inner.is_object() || inner.is_array()) {
                    self.field(key).apply_defaults_in_atomic_values(inner, &stored[key]);
                }
            }
            Value::Array(items) => {
                let stored_items = self.items_by_key(stored);
                for item in items {
                    let stored_item = self.key_of(item).and_then(|key| stored_items.get(&key).copied());
                    self.items().apply_defaults_in_atomic_values(item, stored_item.unwrap_or(&Value::Null));
                }
            }
            _ => {}
        }
    }

    /// A default must not look like a wish to overwrite a key that somebody else has set in the `stored` map.
    fn apply_defaults_beside(&self, value: &mut Value, stored: &Value) {
        let Value::Object(map) = value else { return self.apply_defaults(value) };
        for (key, field) in &self.properties {
            if let Some(default) = field.default.as_ref().filter(|it| stored[key].is_null() || stored[key] == **it) {
                map.entry(key).or_insert_with(|| default.clone());
            }
        }
        for (key, inner) in map {
            self.field(key).apply_defaults_beside(inner, &stored[key]);
        }
    }

    /// Whether this map may have `key` with `value`.
    ///
    /// Only `type`, `enum` and `required` are checked. That is enough for what the host adds to a status.
    pub fn accepts_field(&self, key: &str, value: &Value) -> bool {
        self.declared_field(key).is_some_and(|field| field.accepts(value))
    }

    fn accepts(&self, value: &Value) -> bool {
        match (&self.structure, value) {
            (Structure::Unknown | Structure::Any, _) => true,
            (Structure::GranularMap | Structure::AtomicMap, Value::Object(map)) => self.accepts_map(map),
            (Structure::AtomicList | Structure::Set | Structure::KeyedList(_), Value::Array(items)) => {
                items.iter().all(|item| self.items().accepts(item))
            }
            (Structure::Scalar(name), Value::String(_) | Value::Number(_)) => {
                let names: &[&str] = if value.is_string() { &["", "string"] } else { &["", "integer", "number"] };
                names.contains(&name.as_str())
                    && (self.allowed_values.is_empty() || self.allowed_values.contains(value))
            }
            _ => false,
        }
    }

    fn accepts_map(&self, map: &JsonMap) -> bool {
        if !self.required.iter().all(|key| map.contains_key(key)) {
            return false;
        }
        map.iter().all(|(key, value)| match self.declared_field(key) {
            Some(field) => field.accepts(value),
            // An undeclared key is pruned. That is harmless, unless it leaves a condition without its type or status.
            None => key != "type" && key != "status",
        })
    }
}
