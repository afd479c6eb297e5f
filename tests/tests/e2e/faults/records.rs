//! What must be true of the records that the parents keep in a service outside the cluster.

use std::collections::BTreeMap;

use wasmcontroller_tests::*;

use super::{Occurrence, Run, model::name_of, parents::BLOCKED};

impl Run<'_> {
    /// The invariants that hold at every moment. Returns the records by the uid of their parent.
    pub(super) fn check_records(&self) -> BTreeMap<String, Value> {
        let mut by_owner = BTreeMap::new();
        for record in self.service.records().into_values() {
            let earlier = by_owner.insert(record["owner"].as_str().unwrap().to_owned(), record.clone());
            assert_eq!(earlier, None, "{record} is a duplicate");
        }
        for parent in self.model.parents.values() {
            let uid = parent.uid.as_str().unwrap();
            if let Some(id) = self.record_ids.get(uid) {
                assert_eq!(
                    by_owner.get(uid).map(|record| &record["id"]),
                    Some(id),
                    "{uid} wanted its record throughout"
                );
            }
        }
        by_owner
    }

    /// Once none is wrong, their ids are known.
    pub(super) fn wrong_records(&mut self, stored_parents: &[Value]) -> Vec<String> {
        let (mut records, mut wrong) = (self.check_records(), Vec::new());
        // No request is sent for a parent that cannot store all of its children.
        for stored in stored_parents.iter().filter(|stored| name_of(stored) != BLOCKED) {
            let (name, uid) = (name_of(stored), stored["metadata"]["uid"].as_str().unwrap());
            let stamp = self.model.stamp(&self.model.parents[&name]);
            let expected = json!({"id": stored["status"]["record"], "owner": uid, "stamp": stamp});
            match records.remove(uid) {
                Some(record) if record == expected => {
                    drop(self.record_ids.insert(uid.to_owned(), record["id"].clone()))
                }
                found => wrong.push(format!("{name} should have the record {expected}, and has {found:?}")),
            }
        }
        records.retain(|uid, _| !self.lost_in_restore.contains(uid));
        wrong.extend(records.values().map(|record| format!("the record {record} has leaked")));
        wrong
    }

    /// A restore of etcd does not take the service back. Call this before the model goes back to the snapshot's.
    pub(super) fn excuse_records_after_restore(&mut self, uids_since_snapshot: Vec<String>) {
        // A parent that was made since is gone without having been finalized.
        self.lost_in_restore.extend(uids_since_snapshot);
        // One that was deleted since is back, and needs a new record.
        let alive: Vec<&Value> = self.model.parents.values().map(|parent| &parent.uid).collect();
        self.record_ids.retain(|uid, _| alive.iter().any(|alive| *alive == uid));
    }

    pub(super) fn count_requests(&mut self) {
        let writes = self.service.writes().split_off(self.requests_counted);
        self.requests_counted += writes.len();
        for method in Occurrence::METHODS {
            self.count(Occurrence::HostSent(method), writes.iter().filter(|write| write.starts_with(method)).count());
        }
    }
}
