//! What must hold whatever has gone wrong.

use std::collections::BTreeMap;

use wasmcontroller_tests::*;

use super::{
    Run,
    model::{CHILD_KINDS, Place},
};

fn name(object: &Value) -> String {
    object["metadata"]["name"].as_str().unwrap().to_owned()
}

impl Run<'_> {
    /// Waits until the cluster is as the model has it. Damage fails at once.
    pub(super) fn settle(&mut self) {
        let test = self.test;
        let look = || {
            let objects = self.objects();
            self.assert_strangers_unchanged(&objects);
            self.assert_uids_unchanged(&objects);
            [self.wrong_children(&objects), self.wrong_parents()].concat()
        };
        test.eventually("the cluster to come right", look, Vec::is_empty);
        self.assert_no_wanted_child_was_deleted();
    }

    fn objects(&self) -> BTreeMap<Place, Value> {
        let of_kind = |kind: Kind| self.test.list(kind).into_iter().map(move |it| ((kind.kind, name(&it)), it));
        let made_by_kubernetes = |name: &str| ["default", "kube-root-ca.crt"].contains(&name);
        CHILD_KINDS.into_iter().flat_map(of_kind).filter(|((_, name), _)| !made_by_kubernetes(name)).collect()
    }

    fn assert_strangers_unchanged(&self, objects: &BTreeMap<Place, Value>) {
        for (place, original) in &self.model.strangers {
            assert_eq!(objects.get(place), Some(original), "the stranger {place:?} has changed");
        }
    }

    fn assert_uids_unchanged(&mut self, objects: &BTreeMap<Place, Value>) {
        for (place, _) in self.model.desired().into_iter().filter(|(_, desired)| desired.lasting) {
            let uid = objects.get(&place).map(|child| &child["metadata"]["uid"]);
            if let Some(first) = self.model.uids.get(&place) {
                assert_eq!(uid, Some(first), "{place:?} was wanted throughout");
            }
            self.model.uids.extend(uid.map(|uid| (place, uid.clone())));
        }
    }

    /// This covers a child that was replaced before the test first saw it.
    fn assert_no_wanted_child_was_deleted(&self) {
        let desired = self.model.desired();
        for delete in self.test.object_writes_since(Mark::START).into_iter().filter(|write| write.verb == "delete") {
            let kind = CHILD_KINDS.iter().find(|kind| format!("{}s", kind.kind.to_lowercase()) == delete.resource);
            let child = kind.and_then(|kind| desired.get(&(kind.kind, delete.name.clone())));
            assert!(child.is_none_or(|child| !child.lasting), "{delete}, though it was wanted throughout");
        }
    }

    fn wrong_children(&self, objects: &BTreeMap<Place, Value>) -> Vec<String> {
        let desired = self.model.desired();
        let extra = objects.keys().filter(|it| !desired.contains_key(it) && !self.model.strangers.contains_key(it));
        let mut wrong: Vec<String> = extra.map(|place| format!("{place:?} should not exist")).collect();
        for (place, child) in &desired {
            // The Secrets are the children that only the host deletes.
            let owners = (place.0 != SECRET.kind).then(|| json!([{"uid": child.parent_uid}]));
            let expected = json!({
                "labels": {"wasmcontroller.dev/managed-by": self.test.rule().name},
                "annotations": {"stamp": child.stamp},
                "ownerReferences": owners,
                "deletionTimestamp": null,
            });
            match objects.get(place).map(|object| &object["metadata"]) {
                None => wrong.push(format!("{place:?} is missing")),
                Some(metadata) if contains(metadata, &expected) => {}
                Some(_) => wrong.push(format!("{place:?} should have {expected}")),
            }
        }
        wrong
    }

    fn wrong_parents(&self) -> Vec<String> {
        let wrong = |stored: Value| {
            let (metadata, status) = (&stored["metadata"], &stored["status"]);
            let Some(parent) = self.model.parents.get(&name(&stored)) else {
                return Some(format!("{} is deleted, and held by {}", name(&stored), metadata["finalizers"]));
            };
            let expected = json!({"stamp": self.model.stamp(parent), "observedGeneration": metadata["generation"]});
            (!contains(status, &expected))
                .then(|| format!("{} should have {expected}, and has {status}", name(&stored)))
        };
        self.test.list(WIDGET).into_iter().filter_map(wrong).collect()
    }
}
