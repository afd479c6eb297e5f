//! Follows the Leases through the audit log, and checks that each write came from the replica that held the parent's.

use std::collections::{BTreeMap, BTreeSet};

use wasmcontroller_tests::*;

use crate::shards::{bucket_of, shard_of};

#[derive(Default)]
pub struct Ownership {
    /// By the name of each parent and each child. No two parents' children ever have one name.
    buckets: BTreeMap<String, usize>,
    /// The replica that last wrote the leader's Lease.
    leader: String,
    /// That leader has no shards, and has begun to write. Every shard must have stopped by then.
    leader_runs_alone: bool,
    /// By bucket, the replica that last wrote its shard's Lease.
    holders: BTreeMap<usize, String>,
    /// By resource and name, the replica that last changed an object.
    last_writers: BTreeMap<(String, String), String>,
    /// A write that one of these had begun when it was paused may arrive at any time after.
    pub paused: BTreeSet<String>,
    /// How much of the audit log has been followed. Unlike the model, this does not go back when etcd is restored.
    pub followed_until: Option<Mark>,
}

impl Ownership {
    pub fn add_parent<'a>(
        &mut self,
        kind: Kind,
        namespace: &str,
        name: &'a str,
        children: impl Iterator<Item = &'a str>,
    ) {
        let bucket = bucket_of(kind, namespace, name);
        self.buckets.extend(children.chain([name]).map(|name| (name.to_owned(), bucket)));
    }

    /// Call this with every request, in order. Returns true if it was a replica's first write to an object that another had written.
    pub fn check(&mut self, request: &Audited) -> bool {
        let Some((replica, shards)) = request.impersonated_group.split_once('/').filter(|_| request.is_write()) else {
            return false;
        };
        let (shards, succeeded) = (shards.parse().unwrap(), (200..300).contains(&request.code));
        if request.resource == "leases" {
            if succeeded {
                self.follow_lease(&request.name, replica, shards);
            }
            return false;
        }
        // The leader labels the children of every shard.
        let is_label = request.uri.ends_with("fieldManager=wasmcontroller");
        let Some(&bucket) = self.buckets.get(&request.name).filter(|_| !is_label) else { return false };

        let is_holder = if shards == 0 {
            self.leader_runs_alone |= self.leader == replica;
            self.leader == replica
        } else {
            !self.leader_runs_alone && self.holders.get(&bucket).is_some_and(|holder| holder == replica)
        };
        let object = (request.resource.clone(), request.name.clone());
        let was_written_by_another = self.last_writers.get(&object).is_some_and(|writer| writer != replica);
        if !is_holder {
            assert!(self.paused.contains(replica), "{request}, by {replica}, which no longer held its Lease");
            assert!(!(succeeded && was_written_by_another), "{request}, by {replica}, undid the new holder's write");
        }
        if succeeded {
            self.last_writers.insert(object, replica.to_owned());
        }
        succeeded && was_written_by_another
    }

    fn follow_lease(&mut self, name: &str, replica: &str, shards: usize) {
        if name == "wasmcontroller" && self.leader != replica {
            (self.leader, self.leader_runs_alone) = (replica.to_owned(), false);
        }
        if let Some(shard) = name.strip_prefix("wasmcontroller-shard-").filter(|_| shards > 0) {
            let buckets = (0..64).filter(|bucket| shard_of(*bucket, shards).to_string() == shard);
            self.holders.extend(buckets.map(|bucket| (bucket, replica.to_owned())));
        }
    }
}
