//! Which fields the API server prunes from a custom object.
//!
//! It goes by the shape of the value, which a stored object keeps when its CRD gives the field another type. A list's
//! schema declares no keys, so a map there loses them all. A map's schema declares no items, so every map in a list
//! there is emptied.

use std::{collections::BTreeSet, sync::LazyLock};

use serde_json::Value;

use super::{Schema, Structure};

static NO_FIELDS: LazyLock<Schema> = LazyLock::new(Schema::of_map_without_fields);

impl Schema {
    /// Removes the fields that the schema does not declare, and adds their paths to `pruned`. `path` is that of `value`.
    pub fn prune(&self, value: &mut Value, path: &str, pruned: &mut Vec<String>) {
        Pruner::new(self).prune(value, path, pruned);
    }

    /// Adds to `missing` the paths that this schema keeps and `new` would prune. `*` stands for any key of a map.
    pub fn find_fields_missing_from(&self, new: &Self, path: &str, missing: &mut Vec<String>) {
        Pruner::new(self).find_fields_missing_from(Pruner::new(new), path, missing);
    }
}

#[derive(Clone, Copy)]
struct Pruner<'a> {
    schema: &'a Schema,
    /// A list passes its `x-kubernetes-preserve-unknown-fields` on to its items.
    preserves_unknown_fields: bool,
}

impl<'a> Pruner<'a> {
    fn new(schema: &'a Schema) -> Self {
        Self { schema, preserves_unknown_fields: schema.preserves_unknown_fields }
    }

    fn is_for_list(self) -> bool {
        matches!(self.schema.structure, Structure::AtomicList | Structure::Set | Structure::KeyedList(_))
    }

    /// For one key of a map, or `None` if that key is pruned.
    fn field(self, key: &str) -> Option<Self> {
        self.schema.properties.get(key).map(|field| Self::new(field)).or_else(|| self.other_fields())
    }

    /// The same, for the keys that are not among the schema's `properties`.
    fn other_fields(self) -> Option<Self> {
        match &self.schema.element {
            Some(values) if !self.is_for_list() => Some(Self::new(values)),
            _ => self.preserves_unknown_fields.then(|| Self { schema: &NO_FIELDS, preserves_unknown_fields: true }),
        }
    }

    fn items(self) -> Self {
        let schema = if self.is_for_list() { self.schema.items() } else { &*NO_FIELDS };
        Self { schema, preserves_unknown_fields: self.preserves_unknown_fields || schema.preserves_unknown_fields }
    }

    fn keeps_everything(self) -> bool {
        if self.schema.structure == Structure::Unknown {
            return true;
        }
        if !self.preserves_unknown_fields || !self.schema.properties.is_empty() {
            return false;
        }
        match &self.schema.element {
            Some(_) if self.is_for_list() => self.items().keeps_everything(),
            Some(values) => Self::new(values).keeps_everything(),
            None => true,
        }
    }

    fn prune(self, value: &mut Value, path: &str, pruned: &mut Vec<String>) {
        if self.keeps_everything() {
            return;
        }
        match value {
            Value::Object(map) => map.retain(|key, inner| {
                let field_path = || format!("{path}.{key}");
                let Some(field) = self.field(key) else {
                    pruned.push(field_path());
                    return false;
                };
                if inner.is_object() || inner.is_array() {
                    field.prune(inner, &field_path(), pruned);
                }
                true
            }),
            Value::Array(items) => {
                for item in items {
                    self.items().prune(item, &format!("{path}[]"), pruned);
                }
            }
            _ => {}
        }
    }

    fn find_fields_missing_from(self, new: Self, path: &str, missing: &mut Vec<String>) {
        if new.keeps_everything() {
            return;
        }
        if self.keeps_everything() {
            return missing.push(format!("{path}.*"));
        }
        if self.is_for_list() {
            return self.items().find_fields_missing_from(new.items(), &format!("{path}[]"), missing);
        }
        let mut compare = |key: &str, old: Option<Self>, new: Option<Self>| match (old, new) {
            (Some(old), Some(new)) => old.find_fields_missing_from(new, &format!("{path}.{key}"), missing),
            (Some(_), None) => missing.push(format!("{path}.{key}")),
            (None, _) => {}
        };
        for key in BTreeSet::from_iter(self.schema.properties.keys().chain(new.schema.properties.keys())) {
            compare(key, self.field(key), new.field(key));
        }
        compare("*", self.other_fields(), new.other_fields());
    }
}
