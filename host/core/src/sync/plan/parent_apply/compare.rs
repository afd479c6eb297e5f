//! Compares what the rule wants on a parent with the fields that it owns there.
//!
//! A child is compared by its hash annotation. A parent has none, so here the values are compared.

use serde_json::{Value, json};

use super::{Context, ParentApply};
use crate::{
    json::{self, Comparison},
    k8s::{field_path::FieldPath, object::Part, schema::Schema},
    sync::{action::Change, adjustments::Adjustments},
};

impl ParentApply<'_> {
    /// How `content` differs from what the rule owns, if it does. `adjustments` are those of the hook's own content.
    pub(super) fn find_change(
        &self,
        context: &Context<'_>,
        content: &Value,
        adjustments: &Adjustments,
    ) -> Option<Change> {
        let normalised = context.rule.parent.is_built_in();
        if !normalised && *content == self.owned {
            return None;
        }
        let mut owned = self.owned.clone();
        count_empty_lists_as_owned(content, self.stored, &mut owned, context.rule.schema_of(&context.rule.parent));
        // The host sends these fields besides the hook's, so it is no difference that the rule owns them.
        for edit in &adjustments.to_body {
            if edit.path.get(content).is_null() && edit.value != "" {
                edit.path.remove(&mut owned);
            }
        }

        // A normalised comparison takes an absent value for a zero one, so it would miss a new label whose value is empty.
        let differs_from_owned = Comparison { normalised, allow_extra: false }.difference(content, &owned);
        let differs_from_owned =
            differs_from_owned.or_else(|| normalised.then(|| self.first_unowned(context, content))?)?;
        // The comparison with the stored object gives a more exact path, down to the value that is wrong. It finds nothing
        // if only ownership differs, or if a field is to be removed.
        let differs_from_stored = Comparison { normalised, allow_extra: true }.difference(content, self.stored);
        let field = differs_from_stored.unwrap_or(differs_from_owned);
        Some(Change::at(Some(field), has_drifted(content, &owned, self.stored)))
    }

    /// The path of the first field in `content` that the rule's managedFields entry lacks.
    pub(super) fn first_unowned(&self, context: &Context<'_>, content: &Value) -> Option<String> {
        let schema = context.rule.schema_of(&context.rule.parent);
        let mut content = content.clone();
        // An atomic list of conditions is not written just to take it from its last writer.
        let conditions_are_stored = content["status"]["conditions"] == self.stored["status"]["conditions"];
        if self.part == Part::Status && conditions_are_stored {
            FieldPath::of_keys(["status", "conditions"]).remove(&mut content);
        }
        self.fields.first_drifted(&json::into_map(content), self.stored, schema)
    }
}

/// Adds to `owned` each desired empty keyed list or set for which a list is stored.
///
/// managedFields never records an empty keyed list. Without this, it would be applied again in every sync.
fn count_empty_lists_as_owned(desired: &Value, stored: &Value, owned: &mut Value, schema: &Schema) {
    match desired {
        Value::Array(items)
            if items.is_empty() && owned.is_null() && stored.is_array() && !schema.is_atomic(desired) =>
        {
            *owned = json!([]);
        }
        Value::Array(items) => {
            let stored_items = schema.items_by_key(stored);
            for (item, owned_item) in items.iter().zip(owned.as_array_mut().into_iter().flatten()) {
                let Some(key) = schema.key_of(item) else { return };
                let stored_item = stored_items.get(&key).copied();
                count_empty_lists_as_owned(item, stored_item.unwrap_or(&Value::Null), owned_item, schema.items());
            }
        }
        Value::Object(map) if !schema.is_atomic(desired) && (owned.is_null() || owned.is_object()) => {
            for (key, value) in map.iter().filter(|(_, value)| value.is_object() || value.is_array()) {
                let mut owned_value = owned.get_mut(key).map(Value::take).unwrap_or_default();
                count_empty_lists_as_owned(value, &stored[key], &mut owned_value, schema.field(key));
                if !owned_value.is_null() {
                    owned[key] = owned_value;
                }
            }
        }
        _ => {}
    }
}

/// Whether another field manager has set a desired field to a different value.
fn has_drifted(desired: &Value, owned: &Value, stored: &Value) -> bool {
    match desired {
        Value::Object(map) => map.iter().any(|(key, value)| has_drifted(value, &owned[key], &stored[key])),
        _ => owned.is_null() && !stored.is_null() && desired != stored,
    }
}
