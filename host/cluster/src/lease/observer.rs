//! Lists the Leases of the host's namespace again and again, and tells which of them have lapsed.
//!
//! It does not watch them, because a watch can stall unnoticed for longer than a Lease lasts.

use std::{collections::BTreeMap, time::Duration};

use serde_json::Value;
use tokio::time::{Instant, timeout};
use wasmcontroller_core::{k8s::kind::Address, shard::Shard};

use super::{ATTEMPT_TIMEOUT, Election, LEASE_NAME, holder, lease_address, takeover::TakeoverTimer};
use crate::client::{Api, ApiError, Detail, NoAnswer};

/// A shard that has been given up waits for this long, at most, until another replica sees that.
pub const POLL_INTERVAL: Duration = Duration::from_millis(500);

pub struct LeaseObserver {
    api: Api,
    namespace: String,
    leases: BTreeMap<String, ObservedLease>,
}

#[derive(Default)]
pub struct ObservedLease {
    /// `None` if it has been deleted, which does not stop its holder.
    pub stored: Option<Value>,
    /// It has been given up, or has lapsed.
    pub is_free: bool,
    timer: TakeoverTimer,
}

impl ObservedLease {
    /// Who wrote it last. Empty if that host gave it up, or is not known.
    pub fn holder(&self) -> &str {
        self.stored.as_ref().map_or("", holder)
    }
}

impl LeaseObserver {
    pub fn new(api: &Api, namespace: &str) -> Self {
        Self { api: api.clone(), namespace: namespace.to_owned(), leases: BTreeMap::new() }
    }

    pub async fn refresh(&mut self) -> Result<(), ApiError> {
        let kind = lease_address(&self.namespace).kind;
        let list = timeout(ATTEMPT_TIMEOUT, self.api.list(&kind, Some(&self.namespace), "", Detail::Whole));
        let listed = list.await.map_err(|_| NoAnswer::TimedOut(ATTEMPT_TIMEOUT))??;
        for lease in self.leases.values_mut() {
            lease.stored = None;
        }
        for lease in listed {
            self.leases.entry(lease.address.name.clone()).or_default().stored = Some(lease.value());
        }
        let now = Instant::now().into_std();
        for lease in self.leases.values_mut() {
            lease.is_free = lease.timer.may_take(lease.stored.as_ref(), now);
        }
        self.leases.retain(|_, lease| lease.stored.is_some() || !lease.is_free);
        Ok(())
    }

    pub fn get(&self, name: &str) -> Option<&ObservedLease> {
        self.leases.get(name)
    }

    pub fn of_leader(&self) -> Option<&ObservedLease> {
        self.get(LEASE_NAME)
    }

    pub fn starting_with<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a ObservedLease)> {
        self.leases.iter().filter(move |(name, _)| name.starts_with(prefix)).map(|(name, lease)| (name.as_str(), lease))
    }

    /// Whether any replica may still be running a shard, of any layout.
    pub fn has_held_shard(&self) -> bool {
        self.starting_with(Shard::LEASE_PREFIX).any(|(_, lease)| !lease.is_free)
    }

    pub fn address(&self, name: &str) -> Address {
        Address { name: name.to_owned(), ..lease_address(&self.namespace) }
    }

    /// An election that knows for how long the Lease has been unchanged, and so need not wait for it to lapse again.
    pub fn election(&self, name: &str, identity: &str) -> Election {
        let takeover = self.get(name).map(|lease| lease.timer.clone()).unwrap_or_default();
        Election { takeover, ..Election::new(&self.api, self.address(name), identity) }
    }
}
