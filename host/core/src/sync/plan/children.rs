//! What each child in the response needs, and in what order.

use serde_json::Value;

use super::{Context, ownership};
use crate::{
    hook::response::Child,
    json::{Comparison, JsonMap},
    k8s::{
        kind::Kind,
        managed_fields::{FieldSet, Takeover},
        object::{Object, Part},
        path,
        readiness::{Readiness, readiness},
    },
    marks,
    rule::Update,
    sync::{
        action::{Action, Change, Precondition, Step, Verb},
        observed::Ownership,
        problem::Problem,
    },
};

/// A child that should exist.
pub(super) struct Slot<'a> {
    /// The form that it should have now, which during a rollout may be an earlier revision's.
    pub child: &'a Child,
    /// The object at its address, if that is ours.
    pub stored: Option<&'a Object>,
    pub need: Need,
    /// From the latest revision, whatever the form: two orders at once could each wait for the other.
    pub wave: i32,
    /// Its creation or change must wait for an earlier wave, or for its turn in a rollout.
    pub held: bool,
    pub readiness: Readiness,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Need {
    Nothing,
    Create,
    /// The hook's output is the same, and somebody changed this field.
    Repair(Option<String>),
    /// The hook's output is new.
    Change,
    /// It is not yet ours.
    Claim(Takeover),
    /// Something is on its way out of the child's place.
    Vacancy,
    Collected,
    Stranger(Problem),
    Refused,
}

impl Slot<'_> {
    pub fn is_done(&self) -> bool {
        self.need == Need::Nothing && self.readiness == Readiness::Ready
    }

    pub fn is_due(&self) -> bool {
        matches!(self.need, Need::Repair(_)) || (matches!(self.need, Need::Create | Need::Change) && !self.held)
    }
}

pub(super) fn assess<'a>(context: &Context<'a>) -> Vec<Slot<'a>> {
    let response = context.responses.latest.as_ref().ok().filter(|_| !context.is_finalized());
    response
        .and_then(|response| response.children.as_ref())
        .into_iter()
        .flatten()
        .map(|child| slot(context, child))
        .collect()
}

pub(super) fn slot<'a>(context: &Context<'a>, child: &'a Child) -> Slot<'a> {
    let found = context
        .observed
        .objects
        .get(&child.address)
        .map(|object| (&**object, context.observed.ownership(context.rule, object)));
    let stored = found.as_ref().filter(|(_, ownership)| *ownership == Ownership::Ours).map(|(object, _)| *object);
    let need = match found {
        _ if is_refused(context, child) => Need::Refused,
        None if child.keep => Need::Vacancy,
        None if context.responses.collected.contains(&child.address) => Need::Collected,
        None => Need::Create,
        Some((_, Ownership::Foreign(why))) => Need::Stranger(Problem::name_taken(&child.address, &why)),
        Some((_, Ownership::Leftover)) => Need::Vacancy,
        Some((object, Ownership::Ours)) if object.is_terminating() => Need::Vacancy,
        Some((object, _)) if object.is_terminating() => {
            Need::Stranger(Problem::name_taken(&child.address, "it is being deleted"))
        }
        Some((_, Ownership::Adoptable)) => Need::Claim(Takeover::Everything),
        Some((_, Ownership::Unproven)) => Need::Claim(Takeover::Only(FieldSet::of(&child.content))),
        Some((object, Ownership::Ours)) => need_of_stored(context, child, object),
    };
    let ready_when = context.rule.child_rule(&child.address.kind).and_then(|spec| spec.ready_when.as_deref());
    let readiness = stored.map_or(Readiness::NotYet, |object| readiness(object, ready_when));
    Slot { child, stored, need, wave: child.settings.wave, held: false, readiness }
}

fn is_refused(context: &Context<'_>, child: &Child) -> bool {
    let refusal = |step| context.observed.refusal(&child.address, step);
    [Step::Read, Step::Claim, Step::Create, Step::Replace].into_iter().any(|step| refusal(step).is_some())
        || refusal(Step::Update).is_some() && !falls_back_to_replacing(context, child)
}

/// A child that we have never written is updated in place, to keep its uid, and replaced only if it cannot be.
fn falls_back_to_replacing(context: &Context<'_>, child: &Child) -> bool {
    let unhashed = context
        .observed
        .objects
        .get(&child.address)
        .is_none_or(|object| object.annotation(marks::HASH_ANNOTATION).is_none());
    let immutable = context.observed.refusal(&child.address, Step::Update).is_some_and(|refusal| refusal.invalid);
    immutable && child.settings.replaces() && (unhashed || context.observed.attempted(&child.address, Step::Replace))
}

fn need_of_stored(context: &Context<'_>, child: &Child, object: &Object) -> Need {
    let just_written =
        [Step::Create, Step::Update].into_iter().any(|step| context.observed.succeeded(&child.address, step));
    let is_final = child.settings.update == Update::OnDelete && context.rule.is_imported();
    if child.keep || just_written || is_final || ownership::is_orphan(context, object) {
        return Need::Nothing;
    }
    if object.annotation(marks::HASH_ANNOTATION) != Some(&child.hash) {
        return if child.settings.update == Update::OnDelete { Need::Nothing } else { Need::Change };
    }
    let (sent, stored) = (child.steady_content(), object.value());
    let lost = object.applied_fields(&context.rule.field_manager(), Part::Main).first_drifted(&sent, &stored);
    match lost.or_else(|| overwritten_secret_data(&child.address.kind, &sent, &stored)) {
        Some(field) => Need::Repair(Some(field)),
        None if object.has_manager(&marks::repair_manager(&context.rule.name)) => Need::Repair(None),
        None => Need::Nothing,
    }
}

/// Another manager's `stringData` changes our `data` and leaves us owning it.
fn overwritten_secret_data(kind: &Kind, sent: &JsonMap, stored: &Value) -> Option<String> {
    let data = sent.get("data").filter(|_| kind.group_kind() == ("", "Secret"))?;
    Some(format!(".data{}", Comparison { normalised: false, allow_extra: true }.difference(data, &stored["data"])?))
}

/// The first wave that is not ready. Later ones wait for it.
pub(super) fn open_wave(slots: &[Slot<'_>]) -> i32 {
    let pending = slots.iter().filter(|slot| !slot.is_done() && slot.need != Need::Collected);
    pending.map(|slot| slot.wave).min().unwrap_or(i32::MAX)
}

pub(super) fn hold_later_waves(slots: &mut [Slot<'_>]) {
    let open = open_wave(slots);
    slots.iter_mut().for_each(|slot| slot.held |= slot.wave > open);
}

pub(super) fn hold_disruptive_changes(slots: &mut [Slot<'_>]) {
    let disrupts = |slot: &Slot<'_>| slot.need == Need::Change && slot.child.settings.update != Update::InPlace;
    slots.iter_mut().for_each(|slot| slot.held |= disrupts(slot));
}

/// Within a wave, what others depend on comes first.
pub(super) fn rank(kind: &Kind) -> u8 {
    match kind.group_kind() {
        _ if kind.contains_other_objects() => 0,
        ("", "ServiceAccount" | "ConfigMap" | "Secret" | "ResourceQuota" | "LimitRange")
        | ("rbac.authorization.k8s.io", "Role" | "ClusterRole")
        | ("scheduling.k8s.io", "PriorityClass")
        | ("storage.k8s.io", "StorageClass") => 1,
        ("rbac.authorization.k8s.io", _) | ("", "PersistentVolumeClaim") => 2,
        _ => 3,
    }
}

/// What must be seen live before anything is written.
pub(super) fn reads(context: &Context<'_>, slots: &[Slot<'_>], claims: &[Action]) -> Vec<Action> {
    let creations = || slots.iter().filter(|slot| slot.need == Need::Create && !slot.held).map(|slot| slot.child);
    // The watch does not show a child that lost its label. Were we to learn of it only from its create's conflict, the
    // rest of an answer that assumed it missing might be written by then. A new parent has no such child.
    let has_history = || {
        let is_older = |child: &Object| !context.observed.attempted(&child.address, Step::Create);
        context.observed.children(context.rule).any(|child| is_older(child))
            || context.parent().was_written_by(&context.rule.name)
                && !context.observed.attempted(&context.parent().address, Step::AddFinalizer)
    };
    let has_history = creations().next().is_some() && has_history();
    let adopts = |child: &Child| context.rule.child_rule(&child.address.kind).is_some_and(|spec| spec.adopt);
    let unsure = creations()
        .filter(|child| (has_history || adopts(child)) && !context.observed.attempted(&child.address, Step::Replace));

    // An orphan looks just like a child whose owner reference was stripped. And nothing would remove an ownerless
    // child that was made for a parent which has gone.
    let parent_matters =
        !claims.is_empty() || creations().any(|child| ownership::outlives_parent(child.settings.deletion));
    let addresses = unsure.map(|child| &child.address).chain(parent_matters.then(|| &context.parent().address));
    addresses.filter_map(|address| context.once(address, Verb::Read)).collect()
}

/// The creates and updates that come first among those that are due.
pub(super) fn writes(context: &Context<'_>, slots: &[Slot<'_>]) -> Vec<Action> {
    let place = |slot: &Slot<'_>| (slot.wave, rank(&slot.child.address.kind));
    let mut due: Vec<&Slot<'_>> = slots.iter().filter(|slot| slot.is_due()).collect();
    due.sort_by_key(|slot| place(slot));
    let stages = due.chunk_by(|a, b| place(a) == place(b));
    let mut stages = stages
        .map(|stage| stage.iter().filter_map(|slot| context.once(&slot.child.address, write(context, slot))).collect());
    stages.find(|actions: &Vec<Action>| !actions.is_empty()).unwrap_or_default()
}

fn write(context: &Context<'_>, slot: &Slot<'_>) -> Verb {
    let child = slot.child;
    let new_body = || ownership::child_body(context, child, child.content.clone(), None);
    let Some(object) = slot.stored else { return Verb::Create { body: new_body() } };

    let (stored, precondition) = (object.value(), Precondition::of(object));
    let mut content = child.steady_content().into_owned();
    let change = match &slot.need {
        Need::Repair(field) => Change::at(field.clone(), true),
        _ => Change::at(
            Comparison { normalised: true, allow_extra: true }.difference(&Value::Object(content.clone()), &stored),
            false,
        ),
    };
    let written_before = object.annotation(marks::HASH_ANNOTATION).is_some();
    if slot.need == Need::Change
        && child.settings.replaces()
        && (written_before || falls_back_to_replacing(context, child))
    {
        return Verb::Replace { body: new_body(), precondition, change };
    }

    // Leaving out a field that we still own would remove it, so its present value is sent back.
    if !child.set_once.is_empty() {
        let owned = object.applied_fields(&context.rule.field_manager(), Part::Main).extract(&stored);
        content = child.content.clone();
        child.set_once.iter().for_each(|field| path::copy(field, &owned, &mut content));
    }
    let mut body = ownership::child_body(context, child, content, Some(object));
    precondition.add_to(&mut body);
    Verb::Update { body, change }
}
