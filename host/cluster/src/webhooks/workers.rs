//! The turns and the memory of webhook calls. Syncs have others, so neither waits for the other.

use std::{convert::Infallible, sync::Arc, time::Duration};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use wasmcontroller_core::{
    budget::{self, Budget, Need},
    endpoint::transport::{Caller, ReadOnly},
    hook::{call::HookName, lookup::GrantedLookup},
    k8s::kind::Address,
    rule::resolved::ResolvedRule,
    webhook::Invocation,
};

use super::table::Served;
use crate::{EndpointClient, memo::ExpiringMemo, settings::Settings};

/// So that a hook which spins leaves workers for the others.
const PER_RULE_AND_HOOK: usize = 8;
/// A lookup by another hook may need `convert`, so that has workers of its own.
const FOR_CONVERT: usize = 8;
const FOR_OTHER_HOOKS: usize = 24;
/// The counts of rules that have gone are forgotten this often.
const COUNTS_LIFETIME: Duration = Duration::from_secs(3600);

pub struct Workers {
    for_convert: Arc<Semaphore>,
    for_other_hooks: Arc<Semaphore>,
    by_rule_and_hook: ExpiringMemo<(String, &'static str), Arc<Semaphore>>,
    memory: Budget,
    endpoint_client: Arc<EndpointClient>,
}

/// The right to make one call at a time.
pub struct Worker<'a> {
    workers: &'a Workers,
    served: &'a Served,
    need: Need,
    _permits: [OwnedSemaphorePermit; 2],
}

impl Workers {
    pub fn new(settings: &Settings) -> Self {
        let room_for_one_large_call = budget::default_size(Some(0), settings.caps.memory.0);
        Self {
            for_convert: Arc::new(Semaphore::new(FOR_CONVERT)),
            for_other_hooks: Arc::new(Semaphore::new(FOR_OTHER_HOOKS)),
            by_rule_and_hook: ExpiringMemo::new(COUNTS_LIFETIME),
            memory: Budget::new(room_for_one_large_call as usize),
            endpoint_client: settings.endpoint_client.clone(),
        }
    }

    pub async fn take<'a>(&'a self, served: &'a Served, hook: HookName) -> Worker<'a> {
        let key = (served.revision.definition.name.clone(), hook.as_str());
        let new = async { Ok::<_, Infallible>(Arc::new(Semaphore::new(PER_RULE_AND_HOOK))) };
        let Ok(of_rule) = self.by_rule_and_hook.current().get(&key, new).await;
        let of_host = if hook == HookName::Convert { &self.for_convert } else { &self.for_other_hooks };
        let permits = [acquire(of_rule).await, acquire(of_host.clone()).await];
        Worker { workers: self, served, need: Need::default(), _permits: permits }
    }
}

async fn acquire(semaphore: Arc<Semaphore>) -> OwnedSemaphorePermit {
    semaphore.acquire_owned().await.expect("the semaphore is never closed")
}

impl<'a> Worker<'a> {
    /// A call that may read nothing.
    pub async fn invocation(&self) -> Invocation<'a> {
        let revision = &self.served.revision;
        let rule_name = &revision.definition.name;
        Invocation {
            rule_name,
            rule: &revision.definition.rule,
            hook: &*revision.hook,
            lookup: None,
            now: jiff::Timestamp::now().as_millisecond().unsigned_abs(),
            seed: rand::random(),
            memory: self.workers.memory.reserve(rule_name, self.need).await,
        }
    }

    /// A call whose lookups go to the API server, with the grants of a sync of the parent at `address`.
    pub async fn invocation_for(&self, rule: &Arc<ResolvedRule>, address: &Address) -> Invocation<'a> {
        let invocation = self.invocation().await;
        let caller = Caller { rule: rule.clone(), parent: address.clone(), objects: self.served.secrets.clone() };
        let endpoints = Arc::new(ReadOnly { transport: self.workers.endpoint_client.clone(), caller });
        let objects = Arc::new(self.served.revision.api.clone());
        let lookup =
            GrantedLookup::new(rule.clone(), address.clone(), objects, Some(endpoints), invocation.memory.clone());
        Invocation { lookup: Some(Arc::new(lookup)), ..invocation }
    }

    /// False if the call ran out of memory to share. Its outcome then means nothing, and it must be made again.
    pub fn has_finished(&mut self, invocation: Invocation<'_>) -> bool {
        let postponed_for = invocation.memory.postponed_for();
        self.need = postponed_for.unwrap_or(self.need);
        postponed_for.is_none()
    }
}
