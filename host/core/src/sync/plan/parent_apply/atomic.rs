//! Shares a parent's atomic lists and maps, such as tolerations and a nodeSelector, with their other writers.
//!
//! An apply replaces all of such a value, and removes all of it once it is no longer sent. So the host sends the rule's
//! entries together with everybody else's. It records which are the rule's, because managedFields cannot. When the hook
//! stops setting the value, a patch takes those out and leaves the rest.

use serde_json::Value;

use super::{
    Context, ParentApply,
    entries::{Entries, Others, Split, null_if_empty, shape, without_repeats_where_shared},
    record::OwnEntries,
};
use crate::{
    digest,
    k8s::{field_path::FieldPath, schema::Schema},
    sync::{
        action::Change,
        adjustments::{Adjustments, Edit},
    },
};

/// A value that is all the rule's and larger than this is not copied into the record, as annotations are limited.
const MAX_RECORDED_BYTES: usize = 16 << 10;

/// What all the atomic values of one part need.
#[derive(Default)]
pub(super) struct AtomicValues {
    pub adjustments: Adjustments,
    /// The first value that is not as the hook wants.
    pub change: Option<Change>,
    /// The record to have before a write. It covers the entries from before and after, whether or not the write lands.
    pub entries_during_write: Vec<OwnEntries>,
    /// The record to have when no write is needed.
    pub entries_at_rest: Vec<OwnEntries>,
}

/// One atomic value. Null stands for one that is absent.
struct AtomicValue<'a> {
    path: FieldPath,
    wanted: &'a Value,
    stored: &'a Value,
    /// The rule was the last to change it. An apply that leaves it out would remove it.
    is_owned: bool,
    record: Option<&'a OwnEntries>,
}

impl AtomicValues {
    pub fn compare(context: &Context<'_>, apply: &ParentApply<'_>, records: &[OwnEntries]) -> Self {
        let mut paths = Vec::new();
        find_atomic_paths(
            apply.desired,
            context.rule.schema_of(&context.rule.parent),
            &FieldPath::default(),
            &mut paths,
        );
        let no_longer_wanted: Vec<FieldPath> =
            records.iter().map(|it| it.path.clone()).filter(|path| !paths.contains(path)).collect();
        paths.extend(no_longer_wanted);
        // Conditions are shared by their type, in `status.rs`.
        paths.retain(|path| !path.keys().eq(["status", "conditions"]));

        let entries = Entries { normalised: context.rule.parent.is_built_in() };
        let mut result = Self::default();
        for path in paths {
            let value = AtomicValue {
                wanted: path.get(apply.desired),
                stored: path.get(apply.stored),
                is_owned: !path.get(&apply.owned).is_null(),
                record: records.iter().find(|record| record.path == path),
                path,
            };
            if value.is_command_line() {
                result.add_command_line(&value);
            } else {
                result.add_collection(&value, entries, apply.was_just_applied(context));
            }
        }
        result
    }

    fn add_collection(&mut self, value: &AtomicValue<'_>, entries: Entries, was_just_applied: bool) {
        let added_before = value.added_before();
        let Split { ours, theirs } = entries.split(value.stored, &added_before, value.others());
        let ours = null_if_empty(ours);
        let wanted = without_repeats_where_shared(value.wanted, &theirs);
        let added = null_if_empty(entries.missing(&wanted, &theirs));
        if added.is_null() {
            // What a default or a webhook has put straight back is no longer the rule's.
            let is_put_back = was_just_applied && !ours.is_null();
            let (ours, theirs) = if is_put_back { (Value::Null, value.stored.clone()) } else { (ours, theirs) };
            self.withdraw_from(value, &ours, theirs);
            return;
        }

        let hash = digest::hash_annotation(added.clone());
        let is_known_to_be_mutated = value.record.is_some_and(|record| record.changed_from.as_ref() == Some(&hash));
        let wants_the_same = is_known_to_be_mutated || added == added_before;
        // A field that the stored items have besides is a default, unless the hook may have just dropped it.
        let is_stored_as_sent = entries.match_up(&added, &ours, was_just_applied || wants_the_same);
        let was_just_written = was_just_applied && value.is_owned && !ours.is_null();
        let is_stored_mutated = was_just_written || (is_known_to_be_mutated && ours == added_before);

        let mut record = value.new_record(entries, added.clone(), &theirs);
        if is_stored_as_sent || is_stored_mutated {
            if !is_stored_as_sent {
                record = OwnEntries { changed_from: Some(hash), ..value.new_record(entries, ours, &theirs) };
            }
            // The shape is that of the rule's last write, so others' later changes cause no write to the record.
            if let Some(earlier) = value.record.filter(|_| !value.is_owned) {
                record.others_shape = earlier.others_shape.clone();
            }
            self.send(value, if value.is_owned { value.stored.clone() } else { Value::Null });
            self.entries_during_write.push(record.clone());
        } else {
            self.note_change(value, !value.is_owned && wants_the_same && !value.stored.is_null());
            self.send(value, entries.union(&theirs, &wanted));
            self.entries_during_write.push(value.new_record(entries, entries.union(&added_before, &added), &theirs));
        }
        // If the rule owns all of the value and has no record, none is written: an upgrade must not touch the parent.
        if value.record.is_some() || !theirs.is_null() {
            self.entries_at_rest.push(record);
        }
    }

    /// The hook wants nothing in the value that others have not put there.
    fn withdraw_from(&mut self, value: &AtomicValue<'_>, ours: &Value, theirs: Value) {
        if theirs.is_null() {
            // An apply removes or empties a value that it owns. One that another manager wrote last needs the patch.
            if !ours.is_null() {
                self.note_change(value, false);
                self.entries_during_write.extend(value.record.cloned());
                if !value.is_owned {
                    self.adjustments.to_stored.push(Edit { path: value.path.clone(), value: value.wanted.clone() });
                }
            }
        } else if !ours.is_null() {
            self.note_change(value, false);
            self.entries_during_write.extend(value.record.cloned());
            self.adjustments.to_stored.push(Edit { path: value.path.clone(), value: theirs });
            self.send(value, Value::Null);
        } else if value.is_owned {
            // No patch would change it, so it cannot be handed over. It is sent as it is until somebody else writes it.
            let record = OwnEntries {
                path: value.path.clone(),
                added: Value::Array(Vec::new()),
                others_shape: shape(&theirs),
                ..OwnEntries::default()
            };
            self.entries_during_write.push(record.clone());
            self.entries_at_rest.push(record);
            self.send(value, value.stored.clone());
        } else {
            self.send(value, Value::Null);
        }
    }

    /// The words of a command line mean nothing apart. So the rule's replaces the owner's, which is put back afterwards.
    fn add_command_line(&mut self, value: &AtomicValue<'_>) {
        let replaced =
            if value.is_owned { value.record.map_or(&Value::Null, |record| &record.others) } else { value.stored };
        if replaced.is_null() {
            return;
        }
        let record = OwnEntries { path: value.path.clone(), others: replaced.clone(), ..OwnEntries::default() };
        if !value.wanted.is_null() && value.wanted != replaced {
            self.entries_during_write.push(record.clone());
            self.entries_at_rest.push(record);
            return;
        }
        self.send(value, Value::Null);
        if value.is_owned {
            self.note_change(value, false);
            self.entries_during_write.push(record);
            self.adjustments.to_stored.push(Edit { path: value.path.clone(), value: replaced.clone() });
        }
    }

    /// Has the apply carry `sent` in place of what the hook returned. Null leaves the value out.
    fn send(&mut self, value: &AtomicValue<'_>, sent: Value) {
        if sent != *value.wanted {
            self.adjustments.to_body.push(Edit { path: value.path.clone(), value: sent });
        }
    }

    fn note_change(&mut self, value: &AtomicValue<'_>, drift: bool) {
        self.change.get_or_insert_with(|| Change::at(Some(value.path.to_string()), drift));
    }
}

impl AtomicValue<'_> {
    fn is_command_line(&self) -> bool {
        let has_the_name = matches!(self.path.keys().last(), Some("command" | "args"));
        has_the_name && (self.wanted.is_array() || self.stored.is_array())
    }

    fn new_record(&self, entries: Entries, added: Value, theirs: &Value) -> OwnEntries {
        let is_too_large = theirs.is_null() && added.to_string().len() > MAX_RECORDED_BYTES;
        OwnEntries {
            path: self.path.clone(),
            changed_from: None,
            others: entries.lookalikes(theirs, &added),
            others_shape: shape(theirs),
            added: if is_too_large { Value::Null } else { added },
        }
    }

    fn others(&self) -> Others<'_> {
        let Some(record) = self.record else { return Others::UNKNOWN };
        Others { lookalikes: &record.others, shape: &record.others_shape, shape_is_current: self.is_owned }
    }

    /// The entries that the rule has put there, as far as that can be told.
    fn added_before(&self) -> Value {
        match self.record {
            Some(record) if !record.added.is_null() => record.added.clone(),
            Some(_) if self.is_owned => self.stored.clone(),
            Some(_) => self.wanted.clone(),
            None if !self.is_owned => Value::Null,
            // An earlier release applied the hook's value whole, and kept no record.
            None => self.stored.clone(),
        }
    }
}

/// Adds the path of each atomic list and map in `value`. An atomic item of a keyed list has its own owner already.
fn find_atomic_paths(value: &Value, schema: &Schema, path: &FieldPath, paths: &mut Vec<FieldPath>) {
    match value {
        _ if schema.is_atomic(value) => paths.push(path.clone()),
        Value::Object(map) => {
            for (key, inner) in map.iter().filter(|(_, inner)| inner.is_object() || inner.is_array()) {
                find_atomic_paths(inner, schema.field(key), &path.with_key(key), paths);
            }
        }
        Value::Array(items) => {
            for item in items.iter().filter(|item| !schema.items().is_atomic(item)) {
                if let Some(key) = schema.key_of(item) {
                    find_atomic_paths(item, schema.items(), &path.with_item(key), paths);
                }
            }
        }
        _ => {}
    }
}
