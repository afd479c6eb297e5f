//! `run --shards N` spreads parents over the replicas.
//!
//! Each parent falls into one of 64 *buckets*. A *shard* is a range of buckets, and the replica that holds its Lease syncs
//! its parents. The leader publishes N in the [`layout`], each replica takes its [`share`] of the shards, and for each
//! rule the leader gives them an [`instruction`], which they answer with a [`report`].

pub mod instruction;
pub mod layout;
pub mod report;
pub mod share;
#[cfg(test)]
mod tests;

use std::{fmt, ops::Range};

use sha2::{Digest, Sha256};

use crate::{
    k8s::{
        kind::{Address, Kind},
        object::Object,
    },
    marks::{BUCKET_LABEL, MANAGED_BY_LABEL},
};

/// This is also the most shards that there can be.
pub const BUCKETS: u8 = 64;

/// Clusters store it on children, so how it is worked out can never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bucket(u8);

impl Bucket {
    pub fn of(parent: &Address) -> Self {
        Self::of_name(&parent.kind, parent.namespace.as_deref(), &parent.name)
    }

    pub fn of_name(kind: &Kind, namespace: Option<&str>, name: &str) -> Self {
        let path = [kind.group(), &kind.kind, namespace.unwrap_or_default(), name].join("/");
        Self(Sha256::digest(path)[0] % BUCKETS)
    }

    /// The bucket that a child's label names, if it is written as a watch would select it.
    pub fn in_label_of(child: &Object) -> Option<Self> {
        let label = child.label(BUCKET_LABEL)?;
        label.parse().ok().map(Self).filter(|bucket| bucket.to_string() == label)
    }
}

impl fmt::Display for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shard {
    /// From 0.
    pub number: u8,
    /// How many shards there are.
    pub count: u8,
}

impl Shard {
    /// The names of the shards' Leases start with this.
    pub const LEASE_PREFIX: &str = "wasmcontroller-shard-";

    pub fn all(count: u8) -> impl Iterator<Item = Self> {
        (0..count).map(move |number| Self { number, count })
    }

    pub fn buckets(self) -> Range<u8> {
        let start_of = |number: u8| (u32::from(number) * u32::from(BUCKETS) / u32::from(self.count)) as u8;
        start_of(self.number)..start_of(self.number + 1)
    }

    pub fn contains(self, bucket: Bucket) -> bool {
        self.buckets().contains(&bucket.0)
    }

    pub fn lease_name(self) -> String {
        format!("{}{}", Self::LEASE_PREFIX, self.number)
    }

    /// The label selector for the children of its parents, of any rule.
    pub fn children_selector(self) -> String {
        let buckets: Vec<String> = self.buckets().map(|bucket| bucket.to_string()).collect();
        format!("{MANAGED_BY_LABEL},{BUCKET_LABEL} in ({})", buckets.join(","))
    }
}
