//! The two halves of a server-side apply: merge what is applied, then prune what is no longer applied.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{
    fields::{Fields, Segment},
    list_types::{ListTypes, MergeKey},
};
use crate::json::{self, Comparison, JsonMap};

/// Merges an applied value into a stored one.
#[derive(Clone, Copy)]
pub struct Merger {
    /// The server stores `1000m` as `1`, so applying `1000m` over `1` changes nothing.
    pub normalises_quantities: bool,
}

impl Merger {
    /// Gives the fields that the applier owns afterwards.
    pub fn merge(self, stored: &mut Value, applied: &Value, types: &ListTypes) -> Fields {
        match (applied, &types.merge_key) {
            (Value::Object(applied), _) => self.merge_map(stored, applied, types),
            (Value::Array(applied), Some(key)) => self.merge_list(stored, applied, key, types),
            _ => {
                if !(self.normalises_quantities && is_same_quantity(applied, stored)) {
                    *stored = applied.clone();
                }
                Fields::OWNED
            }
        }
    }

    fn merge_map(self, stored: &mut Value, applied: &JsonMap, types: &ListTypes) -> Fields {
        let mut map = json::into_map(stored.take());
        let mut fields = Fields { is_owned: applied.is_empty(), ..Fields::default() };
        for (key, value) in applied {
            if value.is_null() {
                map.remove(key);
                continue;
            }
            let inner = self.merge(map.entry(key).or_insert(Value::Null), value, types.below(key));
            fields.insert(Segment::Key(key.clone()), inner);
        }
        *stored = Value::Object(map);
        fields
    }

    fn merge_list(self, stored: &mut Value, applied: &[Value], key: &MergeKey, types: &ListTypes) -> Fields {
        let mut unmatched: Vec<Option<Value>> = json::items(stored).iter().cloned().map(Some).collect();
        let matches = take_matches(&mut unmatched, applied, key);

        let (mut merged, mut fields) = (Vec::new(), Fields::default());
        for (applied, stored) in applied.iter().zip(matches) {
            let mut item = stored.unwrap_or_default();
            let inner = self.merge(&mut item, applied, types);
            fields.insert(key.segment_of(&item), Fields { is_owned: true, ..inner });
            merged.push(item);
        }
        merged.extend(unmatched.into_iter().flatten());
        *stored = Value::Array(merged);
        fields
    }
}

/// For each applied item, takes the stored item that has its key.
fn take_matches(stored: &mut [Option<Value>], applied: &[Value], key: &MergeKey) -> Vec<Option<Value>> {
    let positions: BTreeMap<Segment, usize> =
        stored.iter().flatten().enumerate().map(|(position, item)| (key.segment_of(item), position)).collect();
    let mut matches: Vec<Option<Value>> =
        applied.iter().map(|item| stored[*positions.get(&key.segment_of(item))?].take()).collect();

    // Whole keys go first, so that a port with no protocol does not take the place of the same port for UDP.
    for (item, found) in applied.iter().zip(&mut matches) {
        if found.is_none() && key.is_incomplete_in(item) {
            *found = stored.iter_mut().find_map(|candidate| candidate.take_if(|stored| key.may_match(item, stored)));
        }
    }
    matches
}

/// Two plain numbers, such as the versions `1.1` and `1.10`, are not taken for quantities.
fn is_same_quantity(applied: &Value, stored: &Value) -> bool {
    let is_plain_number = |value: &Value| value.as_str().is_some_and(|text| text.parse::<f64>().is_ok());
    let comparison = Comparison { normalised: true, allow_extra: false };
    stored.is_string()
        && !(is_plain_number(applied) && is_plain_number(stored))
        && comparison.difference(applied, stored).is_none()
}

/// Removes what the applier owned `before`, unless some manager, itself included, has it `still_owned`.
pub fn prune(stored: &mut Value, before: &Fields, still_owned: &Fields) {
    match (stored, before.merge_key()) {
        (Value::Object(map), _) => map.retain(|key, value| {
            let segment = Segment::Key(key.clone());
            let Some(before) = before.below.get(&segment) else { return true };
            let still_owned = still_owned.below.get(&segment);
            prune(value, before, still_owned.unwrap_or(&Fields::default()));
            let has_other_content = !before.below.is_empty() && !is_empty_collection(value);
            still_owned.is_some() || has_other_content
        }),
        (Value::Array(items), Some(key)) => items.retain_mut(|item| {
            let segment = key.segment_of(item);
            let Some(before) = before.below.get(&segment) else { return true };
            let still_owned = still_owned.below.get(&segment);
            // An item goes whole, with the fields that others have set in it, unless they own the item too.
            if before.is_owned && !still_owned.is_some_and(|item| item.is_owned) {
                return false;
            }
            prune(item, before, still_owned.unwrap_or(&Fields::default()));
            true
        }),
        _ => {}
    }
}

fn is_empty_collection(value: &Value) -> bool {
    value.as_object().is_some_and(JsonMap::is_empty) || value.as_array().is_some_and(Vec::is_empty)
}
