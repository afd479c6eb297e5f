//! The parent's status: the hook's fields, and the host's account of the sync.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Context, Health, Plan, conditions, parent};
use crate::{
    hook::response::Event,
    json::{self, JsonMap},
    k8s::{object::Part, status_schema::StatusSchema},
    marks,
    sync::action::{Action, Precondition, Step, Verb},
    text,
};

pub(super) fn write(context: &Context<'_>, health: &Health, plan: &mut Plan) -> Vec<Action> {
    let (rule, parent) = (context.rule, context.parent());
    let from_hook = context.response().and_then(|response| response.status.as_ref());
    if rule.status == StatusSchema::Missing {
        if from_hook.is_some_and(|status| !status.is_empty()) {
            let message =
                format!("the hook's status is not written, because {} has no status subresource", rule.parent);
            plan.warnings.push(Event::warning("NoStatusSubresource", message));
        }
        return Vec::new();
    }
    let host_is_silent = rule.decorates() || (health.releasing && context.is_deleted());
    if (from_hook.is_none() && host_is_silent) || context.parent_refused(Step::AnnotateConditions) {
        return Vec::new();
    }

    let stored = parent.status();
    let owned = parent.applied_fields(&rule.field_manager(), Part::Status).extract(&json!({"status": stored}));
    let mut draft = Draft::new(context, &stored, json::into_map(owned.get("status").cloned().unwrap_or_default()));
    // If the server refused the hook's status, the one before it stays and the refusal is reported beside it.
    if let Some(status) = from_hook.filter(|_| !context.parent_refused(Step::Status)) {
        let dropped = draft.take_from_hook(status);
        if !dropped.is_empty() {
            let message =
                format!("not in the schema of {}, so left out: {}", rule.parent, text::first_few(&dropped, ", "));
            plan.warnings.push(Event::warning("StatusPruned", message));
        }
    }
    if !rule.decorates() {
        draft.add_from_host(if health.releasing { &[] } else { &health.conditions });
    }
    draft.into_actions()
}

/// The status that this rule is about to own.
struct Draft<'a> {
    context: &'a Context<'a>,
    stored: &'a Value,
    owned: JsonMap,
    wanted: JsonMap,
    /// Where the conditions are one atomic list, the types that are other writers'.
    foreign: BTreeSet<&'a str>,
}

impl<'a> Draft<'a> {
    /// Starts from what the rule owns now.
    fn new(context: &'a Context<'a>, stored: &'a Value, owned: JsonMap) -> Self {
        let mut draft = Self { context, stored, wanted: owned.clone(), owned, foreign: BTreeSet::new() };
        let conditions = json::items(&stored["conditions"]);
        if !context.rule.status.keys_conditions() && !conditions.is_empty() {
            let noted = draft.noted_foreign();
            let is_foreign = |condition: &&Value| match draft.owned.contains_key("conditions") {
                true => noted.contains(conditions::type_of(condition)),
                false => context.rule.decorates() || !conditions::is_from_host(condition),
            };
            let (foreign, ours): (Vec<&Value>, Vec<&Value>) = conditions.iter().partition(is_foreign);
            draft.foreign = foreign.into_iter().map(conditions::type_of).collect();
            draft.wanted.insert("conditions".into(), json!(ours));
        }
        draft
    }

    fn note_key(&self) -> String {
        marks::foreign_conditions_annotation(&self.context.rule.name)
    }

    fn noted_foreign(&self) -> BTreeSet<&'a str> {
        self.context
            .observed
            .parent
            .annotation(&self.note_key())
            .into_iter()
            .flat_map(|types| types.split(','))
            .collect()
    }

    /// The wanted conditions, unless the hook means something else by the key.
    fn conditions(&self) -> Option<Vec<Value>> {
        match self.wanted.get("conditions") {
            None => Some(Vec::new()),
            Some(list) => list.as_array().filter(|list| list.iter().all(|it| it["type"].is_string())).cloned(),
        }
    }

    /// Returns the fields that the schema has no room for.
    fn take_from_hook(&mut self, status: &JsonMap) -> Vec<String> {
        self.wanted = status.clone();
        self.context.rule.status.conform(&mut self.wanted)
    }

    fn add_from_host(&mut self, own: &[Value]) {
        let schema = &self.context.rule.status;
        let generation = self.context.responses.generation.map(Value::from);
        if let Some(generation) = generation.filter(|generation| schema.has_room_for("observedGeneration", generation))
        {
            self.wanted.insert("observedGeneration".into(), generation);
        }
        let Some(mut conditions) = self.conditions() else { return };
        conditions.retain(|condition| !conditions::is_from_host(condition));
        for mut condition in own.iter().cloned() {
            conditions::stamp(&mut condition, &[], self.context.now);
            if let Some(generation) = self.context.responses.generation {
                condition["observedGeneration"] = generation.into();
            }
            if conditions::find(&conditions, conditions::type_of(&condition)).is_none()
                && schema.has_room_for("conditions", &json!([condition]))
            {
                conditions.push(condition);
            }
        }
        self.set_conditions(conditions);
    }

    fn set_conditions(&mut self, conditions: Vec<Value>) {
        if conditions.is_empty() {
            self.wanted.remove("conditions");
        } else {
            self.wanted.insert("conditions".into(), Value::Array(conditions));
        }
    }

    /// Stamps the conditions and lines them up with the stored ones, so that only a real change is a difference.
    fn settle_conditions(&mut self) {
        let Some(mut ours) = self.conditions() else { return };
        let (schema, stored) = (&self.context.rule.status, json::items(&self.stored["conditions"]));
        ours.iter_mut().for_each(|condition| conditions::stamp(condition, stored, self.context.now));
        self.foreign.retain(|name| conditions::find(&ours, name).is_none());

        let concerned = !ours.is_empty() || self.owned.contains_key("conditions");
        self.set_conditions(if concerned { conditions::merge(stored, &ours, &self.foreign) } else { Vec::new() });
        schema.conform(&mut self.wanted);
        // There is no call to take an atomic list from its last writer while our entries in it are right.
        if !schema.keys_conditions() && self.wanted.contains_key("conditions") && !stored.is_empty() {
            self.owned.insert("conditions".into(), json!(stored));
        }
    }

    fn into_actions(mut self) -> Vec<Action> {
        self.settle_conditions();
        let (context, parent) = (self.context, self.context.parent());
        let Some(mut change) = parent::change(context, &self.wanted, self.owned.clone(), self.stored) else {
            return Vec::new();
        };
        change.field = change.field.map(|field| format!("status.{field}"));

        // Once the whole list is ours, nothing else would tell whose each entry is.
        if self.wanted.contains_key("conditions") && self.foreign != self.noted_foreign() {
            let note = (!self.foreign.is_empty()).then(|| self.foreign.iter().copied().collect::<Vec<_>>().join(","));
            let edit = parent::edit(context, Step::AnnotateConditions, json!({"annotations": {self.note_key(): note}}));
            if !edit.is_empty() {
                return edit;
            }
        }

        let mut content = json::into_map(json!({"status": self.wanted}));
        omit_emptied_maps(&mut content, &json!({"status": self.owned}));
        let mut body = parent.address.object_with(content);
        Precondition::of(parent).add_to(&mut body);
        let step =
            if context.observed.attempted(&parent.address, Step::Status) { Step::SecondStatus } else { Step::Status };
        context.once(&parent.address, Verb::Status { body, change, step }).into_iter().collect()
    }
}

/// Applying `{}` over a map whose keys were all ours leaves a null, which a typed schema refuses.
fn omit_emptied_maps(wanted: &mut JsonMap, owned: &Value) {
    wanted.retain(|key, value| {
        let Value::Object(inner) = value else { return true };
        omit_emptied_maps(inner, &owned[key]);
        !inner.is_empty() || owned[key].as_object().is_none_or(JsonMap::is_empty)
    });
}
