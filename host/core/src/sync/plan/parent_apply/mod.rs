//! Decides whether the hook's `patch` or status must be applied to the parent, and what must happen before that.
//!
//! A parent is somebody else's object, so the rule must leave what others have put there. Server-side apply sees to
//! that, except in atomic lists and maps. `atomic.rs` does it for those, and keeps its records in an annotation.

mod atomic;
mod compare;
mod entries;
mod record;
#[cfg(test)]
mod tests;

use serde_json::{Value, json};

use self::{atomic::AtomicValues, record::Record};
use super::{Context, parent};
use crate::{
    digest,
    k8s::{managed_fields::FieldSet, object::Part},
    marks,
    sync::{
        action::{Action, Change, Step},
        adjustments::Adjustments,
    },
};

/// What the rule wants in one part of the parent, beside what is there. Each value starts at the top of the object.
pub(super) struct ParentApply<'a> {
    pub part: Part,
    pub desired: &'a Value,
    pub stored: &'a Value,
    /// The rule's managedFields entry for this part.
    pub fields: &'a FieldSet,
    /// The values of those fields in `stored`.
    pub owned: Value,
}

pub(super) enum Next {
    Nothing,
    /// The annotation must be brought up to date first.
    Annotate(Vec<Action>),
    Apply(Write),
}

pub(super) struct Write {
    pub change: Change,
    pub adjustments: Adjustments,
    /// The write was worked out from stored values, so it needs the parent's resourceVersion as a precondition.
    pub depends_on_stored: bool,
}

impl ParentApply<'_> {
    pub fn next(&self, context: &Context<'_>) -> Next {
        let rule = context.rule;
        let schema = rule.schema_of(&rule.parent);
        let mut adjustments = Adjustments::new(&rule.parent, schema, self.desired, self.stored, self.fields);

        // The status of a rule's own kind is the rule's, apart from other managers' conditions.
        if self.part == Part::Status && !rule.decorates() {
            let change =
                self.find_change(context, self.desired, &adjustments).or_else(|| self.unfinished_repair(context));
            return change
                .map_or(Next::Nothing, |change| Next::Apply(Write { change, adjustments, depends_on_stored: true }));
        }

        let record = self.read_record(context);
        let atomic = AtomicValues::compare(context, self, &record.entries);
        let content = atomic.adjustments.edited_body(self.desired);
        let mut change = atomic.change.or_else(|| self.find_change(context, &content, &adjustments));

        // If applying this is known to give what is stored, applying it again would change nothing.
        let mut stored_as = None;
        if change.is_some()
            && atomic.adjustments.to_stored.is_empty()
            && let Some(hash) = self.hash_of_outcome(context, &content)
            && (self.was_just_applied(context) || record.stored_as.as_ref() == Some(&hash))
        {
            (change, stored_as) = (None, Some(hash));
        }

        let Some(change) = change.or_else(|| self.unfinished_repair(context)) else {
            return self.annotate(context, &record, &Record { entries: atomic.entries_at_rest, stored_as });
        };
        let during_write = Record { entries: atomic.entries_during_write, stored_as: record.stored_as.clone() };
        if during_write != record {
            return self.annotate(context, &record, &during_write);
        }
        adjustments.to_body.extend(atomic.adjustments.to_body);
        adjustments.to_stored = atomic.adjustments.to_stored;
        let depends_on_stored = !record.entries.is_empty() || adjustments != Adjustments::default();
        Next::Apply(Write { change, adjustments, depends_on_stored })
    }

    /// A hash of what is desired and of what that has become. It is `None` if it would not show drift.
    fn hash_of_outcome(&self, context: &Context<'_>, content: &Value) -> Option<String> {
        let outcome = match self.first_unowned(context, content) {
            None => &self.owned,
            // managedFields never lists some fields of a status, such as a CertificateSigningRequest's conditions.
            Some(_) if self.part == Part::Status => self.stored,
            Some(_) => return None,
        };
        Some(digest::hash_annotation(json!([self.desired, outcome])))
    }

    fn was_just_applied(&self, context: &Context<'_>) -> bool {
        let step = if self.part == Part::Main { Step::Patch } else { Step::Status };
        context.observed.succeeded(&context.parent().address, step)
    }

    /// The writer removes this manager's entry after the apply, so one that remains shows an interrupted write.
    fn unfinished_repair(&self, context: &Context<'_>) -> Option<Change> {
        let repair_manager = marks::repair_manager(&context.rule.name);
        context.parent().has_manager_of(&repair_manager, self.part).then(|| Change::at(None, false))
    }

    fn read_record(&self, context: &Context<'_>) -> Record {
        let annotation = context.parent().annotation(&marks::entries_annotation(&context.rule.name, self.part));
        let mut record: Record = annotation.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
        // Whoever can edit the annotation must not reach another part of the object through it.
        record.entries.retain(|entries| match entries.path.keys().next() {
            Some("status") => self.part == Part::Status,
            Some("metadata") | None => false,
            Some(_) => self.part == Part::Main,
        });
        record
    }

    fn annotate(&self, context: &Context<'_>, stored: &Record, wanted: &Record) -> Next {
        let (first, second) = (Step::AnnotateEntries(self.part), Step::AnnotateEntriesAgain(self.part));
        if stored == wanted || context.parent_refused(first) {
            return Next::Nothing;
        }
        let step = if context.observed.attempted(&context.parent().address, first) { second } else { first };
        let value = if *wanted == Record::default() { Value::Null } else { json!(wanted).to_string().into() };
        let key = marks::entries_annotation(&context.rule.name, self.part);
        Next::Annotate(parent::patch_metadata(context, step, json!({"annotations": {key: value}})))
    }
}
