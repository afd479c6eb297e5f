//! The children that should no longer exist, deleted in the reverse of the order they are made in.

use std::collections::BTreeSet;

use super::{Context, Need, Slot, children, ownership};
use crate::{
    hook::response::ChildSettings,
    k8s::object::Object,
    sync::action::{Action, Precondition, Step, Verb},
};

pub(super) struct Doomed<'a>(Vec<Victim<'a>>);

struct Victim<'a> {
    object: &'a Object,
    wave: i32,
    /// It may be what a missing or unwritten child of its kind was to replace.
    held: bool,
}

impl<'a> Doomed<'a> {
    pub fn find(context: &Context<'a>, slots: &[Slot<'_>]) -> Self {
        let listed = context.response().is_some_and(|response| response.children.is_some());
        if !listed && !context.is_finalized() {
            return Self(Vec::new());
        }
        let wanted: BTreeSet<_> = slots.iter().map(|slot| &slot.child.address).collect();
        let incomplete =
            |slot: &&Slot<'_>| matches!(slot.need, Need::Refused | Need::Stranger(_) | Need::Create | Need::Claim(_));
        let incomplete: BTreeSet<_> = slots
            .iter()
            .filter(incomplete)
            .map(|slot| (&slot.child.address.kind, &slot.child.address.namespace))
            .collect();

        let children = || context.observed.children(context.rule).map(|child| &**child);
        // Whoever deletes a parent with `--cascade=orphan` means to keep its children, those without an owner too.
        let orphaning = context.is_deleted()
            && (context.parent().has_finalizer("orphan")
                || children().any(|child| ownership::is_orphan(context, child)));
        let victims = children().filter(|child| !wanted.contains(&child.address)).filter_map(|object| {
            let ChildSettings { wave, deletion, .. } = ChildSettings::of(context.rule, object);
            let spared =
                ownership::outlives_parent(deletion) || (orphaning && !ownership::was_made_while_finalizing(object));
            let held = incomplete.contains(&(&object.address.kind, &object.address.namespace))
                || context.observed.refusal(&object.address, Step::Claim).is_some();
            (!spared).then_some(Victim { object, wave, held })
        });
        Self(victims.collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The last wave that has anything left. The ones before it wait until it is gone.
    fn last_wave(&self) -> impl Iterator<Item = &Victim<'a>> {
        let last = self.0.iter().map(|victim| victim.wave).max();
        self.0.iter().filter(move |victim| Some(victim.wave) == last)
    }

    pub fn next_to_go(&self) -> impl Iterator<Item = &Object> {
        self.last_wave().map(|victim| victim.object)
    }

    pub fn deletes(&self, context: &Context<'_>) -> Vec<Action> {
        let due = self.last_wave().filter(|victim| !victim.held && !victim.object.is_terminating());
        let due = due.filter_map(|victim| {
            context.once(&victim.object.address, Verb::Delete { precondition: Precondition::of(victim.object) })
        });
        let mut actions: Vec<Action> = due.collect();
        let last_rank = actions.iter().map(|action| children::rank(&action.address.kind)).max();
        actions.retain(|action| Some(children::rank(&action.address.kind)) == last_rank);
        actions
    }
}
