//! What must be true of the cluster after any fault.

use std::collections::BTreeMap;

use wasmcontroller_tests::*;

use super::{
    Run,
    model::{CHILD_KINDS, ObjectId},
};

fn name(object: &Value) -> String {
    object["metadata"]["name"].as_str().unwrap().to_owned()
}

impl Run<'_> {
    /// Waits until the cluster matches the model. Fails at once if a foreign object changed or a child was replaced.
    pub(super) fn settle(&mut self) {
        let test = self.test;
        let look = || {
            let objects = self.objects();
            self.assert_foreign_objects_unchanged(&objects);
            self.assert_uids_unchanged(&objects);
            [self.wrong_children(&objects), self.wrong_parents()].concat()
        };
        test.eventually("the cluster to match the model", look, Vec::is_empty);
        self.assert_no_wanted_child_was_deleted();
    }

    fn objects(&self) -> BTreeMap<ObjectId, Value> {
        let of_kind = |kind: Kind| self.test.list(kind).into_iter().map(move |it| ((kind.kind, name(&it)), it));
        let made_by_kubernetes = |name: &str| ["default", "kube-root-ca.crt"].contains(&name);
        CHILD_KINDS.into_iter().flat_map(of_kind).filter(|((_, name), _)| !made_by_kubernetes(name)).collect()
    }

    fn assert_foreign_objects_unchanged(&self, objects: &BTreeMap<ObjectId, Value>) {
        for (id, original) in &self.model.foreign {
            assert_eq!(objects.get(id), Some(original), "the foreign object {id:?} has changed");
        }
    }

    fn assert_uids_unchanged(&mut self, objects: &BTreeMap<ObjectId, Value>) {
        for (id, _) in self.model.desired().into_iter().filter(|(_, desired)| desired.keeps_uid) {
            let uid = objects.get(&id).map(|child| &child["metadata"]["uid"]);
            if let Some(first) = self.model.uids.get(&id) {
                assert_eq!(uid, Some(first), "{id:?} was wanted throughout");
            }
            self.model.uids.extend(uid.map(|uid| (id, uid.clone())));
        }
    }

    /// This covers a child that was replaced before the test first saw it.
    fn assert_no_wanted_child_was_deleted(&self) {
        let desired = self.model.desired();
        for delete in self.test.object_writes_since(Mark::START).into_iter().filter(|write| write.verb == "delete") {
            let kind = CHILD_KINDS.iter().find(|kind| format!("{}s", kind.kind.to_lowercase()) == delete.resource);
            let child = kind.and_then(|kind| desired.get(&(kind.kind, delete.name.clone())));
            assert!(child.is_none_or(|child| !child.keeps_uid), "{delete}, though it was wanted throughout");
        }
    }

    fn wrong_children(&self, objects: &BTreeMap<ObjectId, Value>) -> Vec<String> {
        let desired = self.model.desired();
        let extra = objects.keys().filter(|it| !desired.contains_key(it) && !self.model.foreign.contains_key(it));
        let mut wrong: Vec<String> = extra.map(|id| format!("{id:?} should not exist")).collect();
        for (id, child) in &desired {
            // The Secrets are the children that only the host deletes.
            let owners = (id.0 != SECRET.kind).then(|| json!([{"uid": child.parent_uid}]));
            let expected = json!({
                "labels": {"wasmcontroller.dev/managed-by": self.test.rule().name},
                "annotations": {"stamp": child.stamp},
                "ownerReferences": owners,
                "deletionTimestamp": null,
            });
            match objects.get(id).map(|object| &object["metadata"]) {
                None => wrong.push(format!("{id:?} is missing")),
                Some(metadata) if contains(metadata, &expected) => {}
                Some(_) => wrong.push(format!("{id:?} should have {expected}")),
            }
        }
        wrong
    }

    fn wrong_parents(&self) -> Vec<String> {
        let wrong = |stored: Value| {
            let (metadata, status) = (&stored["metadata"], &stored["status"]);
            let Some(parent) = self.model.parents.get(&name(&stored)) else {
                return Some(format!(
                    "{} is deleted, and still has the finalizers {}",
                    name(&stored),
                    metadata["finalizers"]
                ));
            };
            let expected = json!({"stamp": self.model.stamp(parent), "observedGeneration": metadata["generation"]});
            (!contains(status, &expected))
                .then(|| format!("{} should have {expected}, and has {status}", name(&stored)))
        };
        self.test.list(WIDGET).into_iter().filter_map(wrong).collect()
    }
}
