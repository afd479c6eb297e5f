//! What must be true of the parents that churn, and of the objects around them, after any fault.

use std::{
    collections::BTreeMap,
    mem, thread,
    time::{Duration, Instant},
};

use wasmcontroller_tests::*;

use super::{
    Occurrence, Run,
    model::{CHILD_KINDS, ObjectId, name_of},
    parents::BLOCKED,
};

const CONTROLLER_REVISION: Kind = Kind::new("apps/v1", "ControllerRevision");
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

type Objects = BTreeMap<ObjectId, Value>;

impl Run<'_> {
    /// Waits until the cluster matches the model. Fails at once if a foreign object changed or a child was lost.
    pub(super) fn settle(&mut self) {
        let (test, start) = (self.test, Instant::now());
        let look = || {
            // Looking is most of what an episode costs while it waits for a lease or for a stalled watch.
            thread::sleep(LONGEST_PAUSE.min(start.elapsed() / 10));
            self.advance_stacks();
            self.sync_refused_parents_again();
            self.check_records();
            let parents = test.list(WIDGET);
            let wrong_parents = self.wrong_parents(&parents);
            if !wrong_parents.is_empty() {
                return wrong_parents;
            }
            let objects = self.check_objects();
            [
                self.wrong_children(&objects),
                self.wrong_records(&parents),
                self.wrong_controller_revisions(),
                self.wrong_stacks(),
            ]
            .concat()
        };
        test.eventually("the cluster to match the model", look, Vec::is_empty);
        self.check_audit_log();
        self.count_what_was_kept();
        self.count_requests();
        self.note("the cluster has settled");
    }

    /// The invariants that hold at every moment. Returns all the objects of the children's kinds.
    pub(super) fn check_objects(&mut self) -> Objects {
        let of_kind = |kind: Kind| self.test.list(kind).into_iter().map(move |it| ((kind.kind, name_of(&it)), it));
        let mut objects: Objects = CHILD_KINDS.into_iter().flat_map(of_kind).collect();
        objects.retain(|(_, name), _| !["default", "kube-root-ca.crt"].contains(&name.as_str()));

        for (id, original) in &self.model.foreign {
            assert_eq!(objects.get(id), Some(original), "the foreign object {id:?} has changed");
        }
        let uid = |id: &ObjectId| objects.get(id).map(|child| &child["metadata"]["uid"]);
        for (name, parent) in &self.model.orphaned {
            for id in self.model.known_children_of(name, parent) {
                assert_eq!(uid(&id), self.model.uids.get(&id), "{id:?} should have stayed as an orphan of {name}");
            }
        }
        for (name, parent) in &self.model.parents {
            for id in self.model.known_children_of(name, parent) {
                assert_eq!(uid(&id), self.model.uids.get(&id), "{id:?} was wanted throughout by {name}");
            }
        }
        objects
    }

    /// Checks the hosts' writes since the last check. This covers a child that was replaced before its uid was known.
    pub(super) fn check_audit_log(&mut self) {
        self.check_ownership();
        let since = mem::replace(&mut self.checked_until, self.test.mark());
        let desired = self.model.desired();
        for write in self.test.object_writes_since(since) {
            if write.verb == "delete" {
                let kind = CHILD_KINDS.iter().find(|kind| format!("{}s", kind.kind.to_lowercase()) == write.resource);
                let child = kind.and_then(|kind| desired.get(&(kind.kind, write.name.clone())));
                assert!(child.is_none_or(|child| !child.keeps_uid), "{write}, though it was wanted throughout");
            }
            match (write.verb.as_str(), write.code) {
                (_, 201) => self.count(Occurrence::HostCreatedAnObject, 1),
                ("patch", 200) => self.count(Occurrence::HostUpdatedAnObject, 1),
                ("delete", 200) => self.count(Occurrence::HostDeletedAnObject, 1),
                _ => {}
            }
        }
    }

    fn check_ownership(&mut self) {
        let since = self.ownership.followed_until.replace(self.test.mark());
        for request in self.test.requests_between(since.unwrap_or(Mark::START), self.ownership.followed_until.unwrap())
        {
            let took_over = self.ownership.check(&request);
            self.count(Occurrence::AnotherReplicaWrote, usize::from(took_over));
        }
    }

    fn wrong_parents(&self, stored: &[Value]) -> Vec<String> {
        let wrong = |stored: &Value| {
            let (name, metadata, status) = (name_of(stored), &stored["metadata"], &stored["status"]);
            let Some(parent) = self.model.parents.get(&name) else {
                return Some(format!("{name} is deleted, and still has the finalizers {}", metadata["finalizers"]));
            };
            let expected = json!({
                "stamp": self.model.stamp(parent),
                "observedGeneration": metadata["generation"],
                "conditions": [{"type": "Synced", "reason": if name == BLOCKED { "NameTaken" } else { "Synced" }}],
            });
            (!contains(status, &expected)).then(|| format!("{name} should have {expected}, and has {status}"))
        };
        stored.iter().filter_map(wrong).collect()
    }

    /// Once none is wrong, their uids are known.
    fn wrong_children(&mut self, objects: &Objects) -> Vec<String> {
        let desired = self.model.desired();
        let mut wrong = Vec::new();
        for (id, object) in objects {
            let is_expected = desired.contains_key(id) || self.model.foreign.contains_key(id);
            if !is_expected && !self.is_orphan(object) {
                wrong.push(format!("{id:?} should not exist"));
            }
        }
        for (id, child) in &desired {
            // The Secrets are the children that only the host deletes.
            let owners = (id.0 != SECRET.kind).then(|| json!([{"uid": child.parent_uid}]));
            let metadata = json!({
                "labels": {"wasmcontroller.dev/managed-by": self.test.rule().name},
                "annotations": {"stamp": child.stamp},
                "ownerReferences": owners,
                "deletionTimestamp": null,
            });
            // An adopted object loses the data that it had.
            let expected = json!({"metadata": metadata, "data": null});
            match objects.get(id) {
                None => wrong.push(format!("{id:?} is missing")),
                Some(object) if contains(object, &expected) && parent_of(object)["uid"] == child.parent_uid => {}
                Some(object) => wrong.push(format!("{id:?} should have {expected}, and is {object}")),
            }
        }
        if wrong.is_empty() {
            for (id, _) in desired.into_iter().filter(|(_, child)| child.keeps_uid) {
                self.model.uids.insert(id.clone(), objects[&id]["metadata"]["uid"].clone());
            }
        }
        wrong
    }

    fn wrong_controller_revisions(&self) -> Vec<String> {
        let has_parent = |revision: &Value| {
            let owner = &revision["metadata"]["ownerReferences"][0]["uid"];
            self.model.parents.values().any(|parent| parent.uid == *owner)
        };
        let left_behind = self.test.list(CONTROLLER_REVISION).into_iter();
        left_behind
            .filter(|revision| !has_parent(revision) && !self.is_orphan(revision))
            .map(|revision| {
                format!("the ControllerRevision {} of {} is left", name_of(&revision), parent_of(&revision))
            })
            .collect()
    }

    /// The host may have been behind when the parent was deleted, so a child that it no longer wanted counts too.
    fn is_orphan(&self, object: &Value) -> bool {
        let parent = parent_of(object);
        let has_no_owner = object["metadata"]["ownerReferences"].is_null();
        has_no_owner && parent["name"].as_str().is_some_and(|name| self.model.orphaned.contains_key(name))
    }

    /// Counts the orphans, and the objects that have been taken over, whose uids have just been checked.
    fn count_what_was_kept(&mut self) {
        let mut kept = Vec::new();
        for (name, parent) in &self.model.orphaned {
            let orphan = if parent.only_secrets { Occurrence::OrphanOfOnlySecretsKept } else { Occurrence::OrphanKept };
            kept.extend(self.model.known_children_of(name, parent).iter().map(|_| orphan));
        }
        for parent in self.model.parents.values_mut() {
            kept.extend(parent.claims.drain(..).map(|(claim, _)| Occurrence::UidKept(claim)));
            parent.is_taking_over = false;
        }
        kept.into_iter().for_each(|occurrence| self.count(occurrence, 1));
    }
}

/// The kind, name and uid of the parent that the host has marked an object with.
fn parent_of(object: &Value) -> Value {
    let annotation = object["metadata"]["annotations"]["wasmcontroller.dev/parent"].as_str();
    annotation.map_or(Value::Null, |text| serde_json::from_str(text).unwrap())
}
