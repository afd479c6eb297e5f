//! Decides what the parent's status should be, from the hook's fields and the host's, and whether it must be written.
//!
//! If the CRD makes `conditions` a list keyed by `type`, each field manager owns its own entries. Otherwise the list is
//! atomic: an apply replaces all of it, so other managers' conditions must be sent along with ours. The host then owns
//! the whole list, and records which types belong to others in an annotation on the parent.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{
    Context, Plan, conditions,
    health::Health,
    parent,
    parent_apply::{Next, ParentApply},
};
use crate::{
    hook::response::Event,
    json::{self, JsonMap},
    k8s::{managed_fields::FieldSet, object::Part, schema::Schema, status_schema::StatusSchema},
    marks,
    sync::action::{Action, Precondition, Step, Verb},
    text,
};

/// The write that brings the status up to date, if it needs one. Warnings about fields left out are added to `plan`.
pub(super) fn write(context: &Context<'_>, health: &Health, plan: &mut Plan) -> Vec<Action> {
    let rule = context.rule;
    let hook_status = context.response().and_then(|response| response.status.as_ref());
    if rule.status == StatusSchema::Missing {
        if hook_status.is_some_and(|status| !status.is_empty()) {
            let message =
                format!("the hook's status is not written, because {} has no status subresource", rule.parent);
            plan.warnings.push(Event::warning("NoStatusSubresource", message));
        }
        return Vec::new();
    }

    // The host adds nothing to a parent that the rule only decorates, and need not update one that is about to go.
    let host_has_nothing_to_write = rule.decorates() || (health.releasing && context.parent_is_deleted());
    if hook_status.is_none() && host_has_nothing_to_write {
        return Vec::new();
    }
    // Without that annotation, a later sync would take other managers' conditions for ours, and remove them.
    if context.parent_refused(Step::AnnotateConditions) {
        return Vec::new();
    }

    let stored = Value::from_iter([("status", context.parent().status())]);
    let mut builder = StatusBuilder::new(context, &stored);
    // If the API server refused the hook's status, the previous one is kept, and the host's conditions report that.
    if let Some(status) = hook_status
        && !context.parent_refused(Step::Status)
    {
        let pruned = builder.set_hook_fields(status);
        if !pruned.is_empty() {
            let message =
                format!("not in the schema of {}, so left out: {}", rule.parent, text::first_few(&pruned, ", "));
            plan.warnings.push(Event::warning("StatusPruned", message));
        }
    }
    if !rule.decorates() {
        builder.set_observed_generation();
        // A parent that the rule is about to release loses the host's conditions, as nothing would keep them true.
        let has_host_conditions = !health.releasing && rule.status.declares("conditions");
        builder.set_host_conditions(if has_host_conditions { &health.conditions } else { &[] });
    }
    builder.merge_with_stored_conditions();
    builder.into_actions()
}

/// Builds the status that this rule applies.
struct StatusBuilder<'a> {
    context: &'a Context<'a>,
    /// An object with nothing but the parent's whole status, as it is.
    stored_object: &'a Value,
    /// The status in that object.
    stored: &'a Value,
    /// The rule's managedFields entry for the status.
    fields: FieldSet,
    /// The part of `stored` that the rule's field manager owns.
    owned: JsonMap,
    /// The status to apply.
    desired: JsonMap,
    /// If the conditions are an atomic list, the types in it that other field managers set.
    foreign_types: BTreeSet<&'a str>,
}

impl<'a> StatusBuilder<'a> {
    /// Starts from what the rule owns now, which is what stays if the hook returns no status.
    fn new(context: &'a Context<'a>, stored_object: &'a Value) -> Self {
        let stored = &stored_object["status"];
        let fields = context.parent().applied_fields(&context.rule.field_manager(), Part::Status);
        let mut owned_object = fields.extract(stored_object, parent_schema(context));
        let owned = json::into_map(owned_object.remove("status").unwrap_or_default());

        let mut builder = Self {
            context,
            stored_object,
            stored,
            fields,
            desired: owned.clone(),
            owned,
            foreign_types: BTreeSet::new(),
        };
        if has_atomic_conditions(context) && !builder.stored_conditions().is_empty() {
            builder.split_atomic_conditions();
        }
        builder
    }

    /// Sorts the entries of an atomic list into ours, which go to `desired`, and those of other field managers.
    fn split_atomic_conditions(&mut self) {
        let we_wrote_the_list = self.owned.contains_key("conditions");
        let annotated_types = annotated_foreign_types(self.context);
        let mut ours = Vec::new();
        for condition in self.stored_conditions() {
            let condition_type = conditions::type_of(condition);
            let is_foreign = if we_wrote_the_list {
                annotated_types.contains(condition_type)
            } else {
                // Another manager wrote the list last, so only the host's own conditions can be recognised as ours.
                self.context.rule.decorates() || !conditions::is_from_host(condition)
            };
            if is_foreign {
                self.foreign_types.insert(condition_type);
            } else {
                ours.push(condition.clone());
            }
        }
        self.desired.insert("conditions".into(), Value::Array(ours));
    }

    /// Replaces the desired status with the hook's. Returns the fields left out because the schema lacks them.
    fn set_hook_fields(&mut self, status: &JsonMap) -> Vec<String> {
        self.desired = status.clone();
        self.context.rule.status.conform(&mut self.desired, self.stored)
    }

    fn set_observed_generation(&mut self) {
        let Some(generation) = self.context.responses.generation.map(Value::from) else { return };
        if self.context.rule.status.has_room_for("observedGeneration", &generation) {
            self.desired.insert("observedGeneration".into(), generation);
        }
    }

    /// Replaces the host's conditions. One is left out if the hook set the same type, or the schema does not allow it.
    fn set_host_conditions(&mut self, host_conditions: &[Value]) {
        let Some(mut desired) = self.desired_conditions() else { return };
        desired.retain(|condition| !conditions::is_from_host(condition));
        for mut condition in host_conditions.iter().cloned() {
            // The schema is checked against the complete condition. The real time is set when the lists are merged.
            conditions::set_transition_time(&mut condition, None, self.context.now);
            if let Some(generation) = self.context.responses.generation {
                condition["observedGeneration"] = generation.into();
            }
            let set_by_hook = conditions::find(&desired, conditions::type_of(&condition)).is_some();
            let mut alone = Value::Array(vec![condition]);
            if !set_by_hook && self.context.rule.status.has_room_for("conditions", &alone) {
                desired.push(alone[0].take());
            }
        }
        self.set_desired_conditions(desired);
    }

    /// Gives the desired conditions the stored order and transition times, so that only a real change causes a write.
    fn merge_with_stored_conditions(&mut self) {
        let Some(mut ours) = self.desired_conditions() else { return };
        let schema = &self.context.rule.status;
        let stored = self.stored_conditions();
        let stored_by_type = conditions::by_type(stored);
        for condition in &mut ours {
            let stored = stored_by_type.get(conditions::type_of(condition)).copied();
            conditions::set_transition_time(condition, stored, self.context.now);
        }
        // A type that this rule sets is its own from now on.
        for condition in &ours {
            self.foreign_types.remove(conditions::type_of(condition));
        }

        // A rule that sets no condition, and has none to remove, leaves the list to the other managers.
        let writes_conditions = !ours.is_empty() || self.owned.contains_key("conditions");
        let merged = if writes_conditions { conditions::merge(stored, &ours, &self.foreign_types) } else { Vec::new() };
        self.set_desired_conditions(merged);
        schema.conform(&mut self.desired, self.stored);

        // Count a stored atomic list as ours, so that it is not written just to take ownership from its last writer.
        if has_atomic_conditions(self.context) && self.desired.contains_key("conditions") && !stored.is_empty() {
            self.owned.insert("conditions".into(), json!(stored));
        }
    }

    /// The next write, if the status differs: the annotation of foreign types if that is out of date, else the status.
    fn into_actions(self) -> Vec<Action> {
        let (context, parent) = (self.context, self.context.parent());
        let annotate = self.annotate_foreign_types();
        let (desired, owned) = (object_with_status(self.desired), object_with_status(self.owned));
        let apply = ParentApply {
            part: Part::Status,
            desired: &desired,
            stored: self.stored_object,
            fields: &self.fields,
            owned,
        };
        let write = match apply.next(context) {
            Next::Nothing => return Vec::new(),
            Next::Annotate(actions) => return actions,
            Next::Apply(write) => write,
        };
        if !annotate.is_empty() {
            return annotate;
        }

        let mut body = parent.address.object_with(json::into_map(desired));
        Precondition::of(parent).add_to(&mut body);
        let is_second_write = context.observed.attempted(&parent.address, Step::Status);
        let step = if is_second_write { Step::SecondStatus } else { Step::Status };
        let verb = Verb::Status { body, adjustments: write.adjustments, change: write.change, step };
        context.unless_attempted(&parent.address, verb).into_iter().collect()
    }

    /// Updates the annotation of foreign types. Once we own the whole list, managedFields cannot tell whose each is.
    fn annotate_foreign_types(&self) -> Vec<Action> {
        if !self.desired.contains_key("conditions") || self.foreign_types == annotated_foreign_types(self.context) {
            return Vec::new();
        }
        let types: Vec<&str> = self.foreign_types.iter().copied().collect();
        let value = if types.is_empty() { Value::Null } else { json!(types.join(",")) };
        let key = marks::foreign_conditions_annotation(&self.context.rule.name);
        parent::patch_metadata(self.context, Step::AnnotateConditions, json!({"annotations": {key: value}}))
    }

    fn stored_conditions(&self) -> &'a [Value] {
        json::items(&self.stored["conditions"])
    }

    /// `None` if the hook uses the key `conditions` for something other than a list of conditions.
    fn desired_conditions(&self) -> Option<Vec<Value>> {
        let Some(value) = self.desired.get("conditions") else { return Some(Vec::new()) };
        let list = value.as_array()?;
        let all_have_types = list.iter().all(|condition| condition["type"].is_string());
        all_have_types.then(|| list.clone())
    }

    fn set_desired_conditions(&mut self, conditions: Vec<Value>) {
        if conditions.is_empty() {
            self.desired.remove("conditions");
        } else {
            self.desired.insert("conditions".into(), Value::Array(conditions));
        }
    }
}

fn parent_schema<'a>(context: &Context<'a>) -> &'a Schema {
    context.rule.schema_of(&context.rule.parent)
}

fn has_atomic_conditions(context: &Context<'_>) -> bool {
    parent_schema(context).field("status").field("conditions").is_atomic(&json!([]))
}

/// An object with this status. An empty one is left out, because the API server refuses to empty a typed status.
fn object_with_status(status: JsonMap) -> Value {
    if status.is_empty() { json!({}) } else { Value::from_iter([("status", status)]) }
}

/// The condition types that the parent's annotation records as set by other field managers.
fn annotated_foreign_types<'a>(context: &Context<'a>) -> BTreeSet<&'a str> {
    let key = marks::foreign_conditions_annotation(&context.rule.name);
    match context.parent().annotation(&key) {
        Some(types) => types.split(',').collect(),
        None => BTreeSet::new(),
    }
}
