//! `deleteGuard.window`: holds a burst of deletes that no edit caused, as when an object that every parent reads goes.
//!
//! A sync tells the window when it begins and ends, and asks it before each delete. The leader stores the hold's id in
//! the rule's status, and calls [`DeleteWindow::review`] to end it.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    hash::{DefaultHasher, Hash, Hasher},
};

use serde_json::json;

use crate::{
    digest,
    hook::response::{Child, ChildSettings, Response},
    json,
    k8s::{kind::Address, object::Object},
    marks,
    rule::{DeleteGuard, Deletion, Period, resolved::ResolvedRule},
    sync::{driver::Report, observed::Observed, pause},
};

/// One rule's recent deletes. Times are Unix milliseconds.
#[derive(Default)]
pub struct DeleteWindow {
    parents: HashMap<Address, ParentRecord>,
    /// When each counted delete was sent, oldest first.
    sent: VecDeque<u64>,
    /// How many children the rule had before those, and when they were counted.
    children: Option<(usize, u64)>,
    /// The id of the hold in force.
    hold: Option<String>,
    /// The hold has been set since the last call of [`Self::take_new_hold`].
    hold_is_new: bool,
    /// An earlier leader set the hold, so which deletes it stops is known only as the parents are synced.
    hold_is_restored: bool,
    /// No delete is counted until then, for the parents that had not been synced when a hold was approved.
    approved_until: u64,
}

#[derive(Default)]
struct ParentRecord {
    /// A hash of the parent as its last sync left it, and of the revision that made that sync.
    last_synced: Option<u64>,
    /// The hook has answered for it since the host started.
    has_answered: bool,
    /// The syncs that follow from an edit of the parent, a new revision or an approval have not settled.
    follows_edit: bool,
    /// The deletes that wait for the hold to end, each with how many children it would take.
    held: BTreeMap<Address, usize>,
    /// Those that the sync under way has been refused.
    held_now: BTreeMap<Address, usize>,
}

/// A delete that a sync of `parent` is about to send.
pub struct Delete<'a> {
    pub parent: &'a Address,
    pub object: &'a Address,
    /// How many children go with the object.
    pub weight: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    Held,
    Uncounted,
    /// With this weight.
    Counted(usize),
}

/// What may have caused a sync, apart from the parent itself.
#[derive(Clone, Copy, Default)]
pub struct SyncCause {
    /// Differs for each revision of the rule.
    pub revision: u64,
    /// The delete guard has rehearsed and accepted this revision since the host started.
    pub revision_is_new: bool,
    pub lookups_changed: bool,
}

impl DeleteWindow {
    pub fn hold(&self) -> Option<&str> {
        self.hold.as_deref()
    }

    /// True once for each hold that a sync sets, which must then be stored.
    pub fn take_new_hold(&mut self) -> bool {
        std::mem::take(&mut self.hold_is_new)
    }

    /// Carries on with the hold that an earlier leader stored.
    pub fn restore_hold(&mut self, id: Option<String>) {
        self.hold_is_restored = id.is_some();
        self.hold = id;
    }

    /// Gives the hold, if there is one, the id under which the rule's status has that of another shard.
    ///
    /// An id that has been approved is not passed on, or one approval would let every later burst through.
    pub fn rename_hold(&mut self, id: &str, settings: &DeleteGuard) {
        if let Some(hold) = self.hold.as_mut().filter(|_| settings.approve.as_deref() != Some(id)) {
            id.clone_into(hold);
        }
    }

    /// False while this parent may have deletes that a restored hold stops, and that the window has not seen.
    pub fn has_heard_from(&self, parent: &Address) -> bool {
        !self.hold_is_restored || self.parents.get(parent).is_some_and(|record| record.has_answered)
    }

    pub fn forget(&mut self, parent: &Address) {
        self.parents.remove(parent);
    }

    pub fn begin_sync(&mut self, rule: &ResolvedRule, observed: &Observed, cause: SyncCause) {
        if !follows(rule, observed) {
            return;
        }
        let record = self.parents.entry(observed.parent.address.clone()).or_default();
        let is_edited = match &record.last_synced {
            Some(last) => *last != hash_of_edits(&observed.parent, cause),
            // A stored hold does not say which deletes it stopped, so after a restart none is excused.
            None if self.hold_is_restored => {
                // If this sync ends in a conflict, the next one must still notice the edit that caused it.
                record.last_synced = Some(hash_of_edits(&observed.parent, cause));
                false
            }
            None => cause.revision_is_new || super::has_unseen_edit(rule, &observed.parent),
        };
        record.follows_edit = is_edited || (record.follows_edit && !cause.lookups_changed);
        record.held_now.clear();
    }

    pub fn end_sync(&mut self, rule: &ResolvedRule, report: &Report, cause: SyncCause) {
        let record = self.parents.get_mut(&report.observed.parent.address);
        let Some(record) = record.filter(|_| follows(rule, &report.observed)) else { return };
        // After a conflict, the parent may have an edit that the hook has not seen.
        if !report.conflicted {
            record.last_synced = Some(hash_of_edits(&report.observed.parent, cause));
        }
        if report.writes.is_empty() && report.waiting.is_empty() && report.problems.is_empty() {
            record.follows_edit = false;
        }
        // A hook that fails has not taken back what it asked for.
        let Some(response) = &report.response else { return };
        record.has_answered = true;
        record.held = std::mem::take(&mut record.held_now);
        if !record.held.is_empty() {
            // A sync tries only one wave's deletes, and those of the others would follow.
            for child in children_to_lose(rule, &report.observed, response) {
                record.held.insert(child.clone(), 1);
            }
        }
    }

    /// Whether a sync may make this delete. `count_children` gives how many the rule has, at most once a window.
    pub fn admit(
        &mut self,
        rule: &ResolvedRule,
        Delete { parent, object, weight }: Delete<'_>,
        now: u64,
        count_children: impl FnOnce() -> usize,
    ) -> Admission {
        let settings = &rule.spec.delete_guard;
        let Some(window) = settings.window.map(milliseconds) else { return Admission::Uncounted };
        let record = self.parents.entry(parent.clone()).or_default();
        // An edit does not excuse a delete that was already held, or relabelling every parent would lift the hold.
        if (record.follows_edit && !record.held.contains_key(object)) || now < self.approved_until {
            return Admission::Uncounted;
        }

        if self.hold.is_none() {
            self.expire(now, window);
            if self.children.is_none_or(|(_, counted_at)| counted_at + window <= now) {
                self.children = Some((count_children() + self.sent.len(), now));
            }
            if !self.is_exceeded(settings, weight) {
                self.sent.extend(std::iter::repeat_n(now, weight));
                return Admission::Counted(weight);
            }
            self.hold_is_new = true;
            self.hold = Some(format!("sha256:{}", digest::sha256(format!("{} {object} {now}", rule.name))));
        }
        self.parents.entry(parent.clone()).or_default().held_now.insert(object.clone(), weight);
        Admission::Held
    }

    /// Takes back a counted delete that the API server did not carry out.
    pub fn retract(&mut self, weight: usize) {
        self.sent.truncate(self.sent.len().saturating_sub(weight));
    }

    /// Ends the hold if it is approved, or if too few deletes are held. Then returns the parents that were held.
    ///
    /// `children` is how many the rule has, or `None` unless the window [has heard from](Self::has_heard_from) all parents.
    pub fn review(&mut self, settings: &DeleteGuard, now: u64, children: Option<usize>) -> Option<Vec<Address>> {
        let is_approved = settings.approve.as_ref() == Some(self.hold.as_ref()?);
        match settings.window.map(milliseconds) {
            None => {}
            Some(window) if is_approved => {
                self.approved_until = now + window;
                self.sent.clear();
            }
            Some(window) => {
                self.expire(now, window);
                self.children = Some((children? + self.sent.len(), now));
                let held = self.held_deletes();
                if held > 0 && self.is_exceeded(settings, held) {
                    return None;
                }
            }
        }
        (self.hold, self.hold_is_restored) = (None, false);

        let mut released = Vec::new();
        for (parent, record) in &mut self.parents {
            if !record.held.is_empty() || !record.held_now.is_empty() {
                record.held.clear();
                record.follows_edit |= is_approved;
                released.push(parent.clone());
            }
        }
        Some(released)
    }

    /// What the rule's status says during a hold. It has no count, so that the status is not written again and again.
    pub fn message(&self) -> Option<String> {
        Some(format!(
            "too many children would be deleted although their parents were not edited, so those deletes are held. \
             `wasmcontroller diff` shows which. Put back what the hook looks up, or to go ahead, {}",
            super::how_to_approve(self.hold.as_ref()?)
        ))
    }

    fn held_deletes(&self) -> usize {
        let of_parent = |record: &ParentRecord| record.held.values().sum::<usize>().max(record.held_now.values().sum());
        self.parents.values().map(of_parent).sum()
    }

    fn is_exceeded(&self, settings: &DeleteGuard, further_deletes: usize) -> bool {
        let children = self.children.map_or(0, |(children, _)| children);
        settings.is_exceeded_by(self.sent.len() + further_deletes, children)
    }

    fn expire(&mut self, now: u64, window: u64) {
        while self.sent.front().is_some_and(|sent_at| sent_at + window <= now) {
            self.sent.pop_front();
        }
    }
}

/// A paused sync is left out, so that adding and removing the annotation does not count as an edit.
fn follows(rule: &ResolvedRule, observed: &Observed) -> bool {
    rule.spec.delete_guard.window.is_some() && !pause::is_paused(rule, observed)
}

/// A hash of what users edit in a parent, and of the revision. Neither its status nor a pause changes it.
fn hash_of_edits(parent: &Object, cause: SyncCause) -> u64 {
    let mut value = parent.value();
    let metadata = value["metadata"].take();
    let mut edits = json!({"labels": metadata["labels"], "annotations": metadata["annotations"], "content": value});
    // This also makes `annotations` an empty map where there is none.
    json::merge(&mut edits, &json!({"annotations": {marks::PAUSED_ANNOTATION: null}, "content": {"status": null}}));
    let mut hasher = DefaultHasher::new();
    (edits.to_string(), cause.revision).hash(&mut hasher);
    hasher.finish()
}

/// The children that the response leaves out, or has changed so that they are replaced all at once.
fn children_to_lose<'a>(rule: &'a ResolvedRule, observed: &'a Observed, response: &Response) -> Vec<&'a Address> {
    let Some(returned) = response.children.as_ref().filter(|_| !response.delete_parent) else { return Vec::new() };
    let returned: HashMap<&Address, &Child> = returned.iter().map(|child| (&child.address, child)).collect();
    let is_lost = |stored: &Object| match returned.get(&stored.address) {
        None => ChildSettings::of(rule, stored).deletion != Deletion::Never,
        Some(child) => {
            let is_changed = !child.keep && stored.annotation(marks::HASH_ANNOTATION) != Some(&child.hash);
            is_changed && child.settings.is_replaced_on_change() && !child.settings.update.rolls()
        }
    };
    observed.children(rule).filter(|child| !child.is_terminating() && is_lost(child)).map(|it| &it.address).collect()
}

fn milliseconds(period: Period) -> u64 {
    period.0.as_millis() as u64
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{kind, rule};

    fn guarded(approve: Option<&str>) -> ResolvedRule {
        rule(json!({"deleteGuard": {"count": 2, "percent": 20, "window": "1s", "approve": approve}}))
    }

    /// How many of the children with these numbers may go, each from a parent of its own, out of 20.
    fn admitted(window: &mut DeleteWindow, numbers: std::ops::Range<usize>, now: u64) -> usize {
        let rule = guarded(None);
        let address = |number: usize| Address::new(&kind("ConfigMap"), Some("a"), &number.to_string());
        let mut admit = |it: &Address| window.admit(&rule, Delete { parent: it, object: it, weight: 1 }, now, || 20);
        numbers.map(address).filter(|it| admit(it) != Admission::Held).count()
    }

    #[test]
    fn deletes_that_are_spread_out_are_never_held() {
        let mut window = DeleteWindow::default();
        assert_eq!([0, 1000, 2000].map(|now| admitted(&mut window, 0..4, now)), [4, 4, 4]);
        assert_eq!(window.hold(), None);
    }

    #[test]
    fn time_alone_ends_only_a_hold_of_few_deletes() {
        for (wanted, ends) in [(7, true), (20, false)] {
            let mut window = DeleteWindow::default();
            assert_eq!(admitted(&mut window, 0..wanted, 0), 4);
            let settings = &guarded(None).spec.delete_guard;
            assert_eq!(window.review(settings, 999, Some(16)), None);
            assert_eq!(window.review(settings, 5000, None), None);
            assert_eq!(window.review(settings, 5000, Some(16)).is_some(), ends);
        }
    }

    #[test]
    fn a_delete_that_failed_does_not_count() {
        let mut window = DeleteWindow::default();
        for _ in 0..3 {
            assert_eq!(admitted(&mut window, 0..4, 0), 4);
            window.retract(4);
        }
    }

    #[test]
    fn an_approval_serves_once() {
        let mut window = DeleteWindow::default();
        admitted(&mut window, 0..20, 0);
        let approved = guarded(window.hold());
        assert_eq!(window.review(&approved.spec.delete_guard, 10, None).unwrap().len(), 16);
        assert_eq!([500, 9000].map(|now| admitted(&mut window, 4..20, now)), [16, 16]);
        assert_eq!(admitted(&mut window, 20..40, 9000), 4);
        assert_eq!(window.review(&approved.spec.delete_guard, 9000, Some(16)), None);
    }
}
