//! Rolling updates: one child at a time, once all that have moved are ready.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Context, Need, Slot, children, conditions, ownership};
use crate::{
    k8s::{kind::Address, readiness::Readiness},
    marks,
    rule::resolved::Mode,
    sync::{
        action::{Action, Change, Precondition, Step, Verb},
        controller_revision::{self, History},
    },
};

#[derive(Default)]
pub(super) struct Rollout {
    /// Absent where revisions are not kept, or the hook has not said what the children are.
    history: Option<History>,
    /// The members that each revision should list: the latest's, then each earlier one's.
    members: Vec<BTreeSet<String>>,
    progress: Option<Progress>,
}

struct Progress {
    moved: usize,
    total: usize,
    waiting_for: Option<Address>,
}

/// Holds back every rolling child but the one whose turn it is, and keeps those in their earlier form.
pub(super) fn pace<'a>(context: &Context<'a>, slots: &mut [Slot<'a>]) -> Rollout {
    let has_children = context.response().is_some_and(|response| response.children.is_some());
    let history = History::read(context.rule, context.observed).filter(|_| context.mode == Mode::Sync && has_children);
    let rolling: Vec<usize> = (0..slots.len()).filter(|index| slots[*index].child.settings.update.rolls()).collect();

    let earlier_of = |slot: &Slot<'a>| history.as_ref()?.earlier_of(&slot.child.address);
    let earlier_form = |slot: &Slot<'a>| {
        let children = context.responses.earlier.get(&earlier_of(slot)?.address.name)?.children.as_ref()?;
        children.iter().find(|earlier| earlier.address == slot.child.address)
    };
    let is_behind = |slot: &Slot<'a>| match slot.stored.filter(|stored| !stored.is_terminating()) {
        Some(stored) => !slot.child.keep && stored.annotation(marks::HASH_ANNOTATION) != Some(&slot.child.hash),
        None => earlier_form(slot).is_some_and(|earlier| earlier.hash != slot.child.hash),
    };
    let behind: BTreeSet<usize> = rolling.iter().copied().filter(|index| is_behind(&slots[*index])).collect();

    // A later wave waits for this one, so it must not be waited for in turn.
    let open_wave = children::open_wave(slots);
    let in_play = || rolling.iter().copied().filter(|index| slots[*index].wave <= open_wave);
    let blocker = in_play().find(|index| match behind.contains(index) {
        true => slots[*index].need != Need::Change,
        false => !slots[*index].is_done(),
    });
    // One that is down already goes first, so that no other goes down beside it.
    let candidates = in_play().filter(|index| behind.contains(index) && blocker.is_none());
    let mover = candidates.min_by_key(|index| slots[*index].readiness == Readiness::Ready);
    let waiting_for = blocker.map(|index| slots[index].child.address.clone());

    let mut members = vec![BTreeSet::new(); history.as_ref().map_or(1, |history| history.earlier.len() + 1)];
    for index in rolling.iter().copied() {
        let stays = behind.contains(&index) && Some(index) != mover;
        let home = earlier_of(&slots[index]).filter(|_| stays).zip(history.as_ref());
        let position =
            home.and_then(|(home, history)| history.earlier.iter().position(|it| it.address == home.address));
        members[position.map_or(0, |position| position + 1)]
            .insert(controller_revision::member(&slots[index].child.address));
        if stays {
            if let Some(earlier) = earlier_form(&slots[index]) {
                slots[index] = Slot { wave: slots[index].wave, ..children::slot(context, earlier) };
            }
            // One that is in order for its earlier revision must still keep later waves waiting.
            if matches!(slots[index].need, Need::Nothing | Need::Change) {
                (slots[index].need, slots[index].held) = (Need::Change, true);
            }
        }
    }

    let rollout = Rollout {
        progress: (history.is_some() || !rolling.is_empty()).then(|| Progress {
            moved: rolling.len() - behind.len(),
            total: rolling.len(),
            waiting_for,
        }),
        history,
        members,
    };
    // A child may move only once its move is on record, or a crash would bring it back in its earlier form.
    if rollout.revisions().any(|(revision, _)| {
        [Step::Create, Step::Update].iter().any(|step| context.observed.refusal(&revision.address, *step).is_some())
    }) {
        mover.into_iter().for_each(|index| slots[index].held = true);
    }
    rollout
}

impl Rollout {
    fn revisions(&self) -> impl Iterator<Item = (&controller_revision::Revision, &BTreeSet<String>)> {
        self.history
            .iter()
            .flat_map(|history| std::iter::once(&history.latest).chain(&history.earlier))
            .zip(&self.members)
    }

    /// Brings the revisions' members up to date.
    pub fn record(&self, context: &Context<'_>) -> Vec<Action> {
        let outdated =
            self.revisions().filter(|(revision, members)| revision.stored.is_none() || revision.members != **members);
        let writes = outdated.filter_map(|(revision, members)| {
            let mut body = ownership::marked(context, &revision.address, revision.content(members), true);
            let verb = match &revision.stored {
                None => Verb::Create { body },
                Some(stored) => {
                    Precondition::of(stored).add_to(&mut body);
                    Verb::Update { body, change: Change { field: None, drift: false } }
                }
            };
            // Children that are ready at once move one after another within a sync, so this step may repeat.
            let refused = context.observed.refusal(&revision.address, verb.step()).is_some();
            let foreign = revision.stored.is_none() && context.observed.objects.contains_key(&revision.address);
            (!refused && !foreign).then(|| Action { address: revision.address.clone(), verb })
        });
        writes.collect()
    }

    /// Deletes the revisions that no child is made from.
    pub fn retire(&self, context: &Context<'_>) -> Vec<Action> {
        let all = context.is_finalized().then(|| History::read(context.rule, context.observed)).flatten();
        let all = all.iter().flat_map(|history| std::iter::once(&history.latest).chain(&history.earlier));
        let unused = self.revisions().skip(1).filter(|(_, members)| members.is_empty()).map(|(revision, _)| revision);
        let stored = unused.chain(all).filter_map(|revision| revision.stored.as_ref());
        stored
            .filter_map(|object| context.once(&object.address, Verb::Delete { precondition: Precondition::of(object) }))
            .collect()
    }

    /// The parent's `Updated` condition.
    pub fn condition(&self) -> Option<Value> {
        let Progress { moved, total, waiting_for } = self.progress.as_ref()?;
        let count = format!("{moved} of {total} children are up to date");
        Some(match waiting_for {
            _ if moved == total => conditions::new(conditions::UPDATED, true, "OnLatestRevision", ""),
            Some(child) => {
                conditions::new(conditions::UPDATED, false, "RolloutWaiting", &format!("{count}; waiting for {child}"))
            }
            None => conditions::new(conditions::UPDATED, false, "RolloutProgressing", &count),
        })
    }
}
