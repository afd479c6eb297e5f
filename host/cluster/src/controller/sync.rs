//! One sync on the cluster: observe from the caches, run the driver, then report and schedule the next.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use tokio::time::Instant;
use tracing::Instrument;
use wasmcontroller_core::{
    hook::call::{Level, LogLine},
    k8s::kind::Address,
    rule::resolved::Mode,
    sync::{
        driver::{Driver, Report},
        observed::Observed,
    },
    text::{first_few, one_line},
};

use super::{Controller, SyncState, cached_writer::CachedWriter, lookups::CachedObjects, pace::Inputs, store_for};
use crate::{
    client::{ApiError, events},
    controller::queue::Priority,
    server::Timed,
};

impl Controller {
    pub(super) async fn sync(self: &Arc<Self>, desk: &Arc<SyncState>, parent: &Address, priority: Priority) {
        let span =
            tracing::error_span!("sync", rule = %self.rule.name, parent = %one_line(&parent.name_relative_to(None)));
        let doubts = desk.remember(parent, |memory| std::mem::take(&mut memory.doubts));
        let sync = async {
            match self.observe(parent, &doubts).await {
                Ok(Some(observed)) => self.sync_observed(desk, observed, priority).await,
                Ok(None) => desk.forget(parent),
                Err(error) => {
                    tracing::warn!("could not observe the parent: {}", one_line(&error.to_string()));
                    let delay = desk.remember(parent, |memory| {
                        memory.doubts.extend(doubts.iter().cloned());
                        memory.back_off()
                    });
                    desk.queue.add_after(parent, Some(delay));
                }
            }
        };
        sync.instrument(span).await;
    }

    /// Gives nothing if there is no such parent, or the rule has nothing to do with it.
    async fn observe(&self, address: &Address, doubts: &BTreeSet<Address>) -> Result<Option<Observed>, ApiError> {
        let Some(parents) = store_for(&self.parents, &address.kind, address.namespace.as_deref()) else {
            return Ok(None);
        };
        let Some(known) = parents.get(address).filter(|cached| self.rule.mode(cached) != Mode::Ignore) else {
            return Ok(None);
        };
        let inherited = self.inheritance.of(&self.api, &self.rule, &known.meta.uid).await?;
        // The parent comes last: whatever collected a child happened after the parent's deletion.
        let mut live = Vec::new();
        for doubted in doubts.union(&inherited).filter(|doubted| *doubted != address).chain(doubts.get(address)) {
            let pending = self.watches.before_request(&self.api, doubted);
            let object = self.api.get(doubted).await?;
            pending.replied(object.as_ref());
            live.extend(object);
        }
        let parent = parents.whole(address).await?.filter(|parent| self.rule.mode(parent) != Mode::Ignore);
        let cached = self.children.iter().flat_map(|store| store.children_of(&self.rule.name, address));
        let Some(parent) = parent else { return Ok(None) };
        let observed =
            Observed::new(parent, live.into_iter().filter(|object| object.address != *address).chain(cached));
        for child in &inherited {
            if !observed.objects.get(child).is_some_and(|object| observed.is_from_predecessor(&self.rule, object)) {
                self.inheritance.forget(&known.meta.uid, child).await;
            }
        }
        Ok(Some(observed))
    }

    async fn sync_observed(self: &Arc<Self>, desk: &Arc<SyncState>, observed: Observed, priority: Priority) {
        let address = observed.parent.address.clone();
        let inputs = Inputs::of(&self.rule, &observed);
        if let Some(wait) =
            desk.remember(&address, |memory| memory.of(&observed.parent).pace.wait(&inputs, Instant::now()))
        {
            return desk.queue.add_after(&address, Some(wait));
        }

        let objects = Arc::new(CachedObjects::new(self.clone(), desk.clone(), address.clone()));
        let driver = Driver {
            rule: &self.rule,
            hook: &Timed(&*self.hook, &desk.metrics),
            objects: objects.clone(),
            writer: &CachedWriter::new(self, desk, &observed, &objects),
            now: jiff::Timestamp::now().as_millisecond().unsigned_abs(),
            seed: rand::random(),
        };
        let mut report = driver.sync(observed).await;
        let looked_up = objects.finish();
        log(&report);
        desk.metrics.count_sync(&self.rule, &report);

        let quiet = self.resumed && priority == Priority::Routine && report.writes.is_empty();
        let after = Inputs::of(&self.rule, &report.observed);
        let was_undisturbed = !report.conflicted && after.has_the_intent_of(&inputs);
        if priority == Priority::Routine && !report.writes.is_empty() && was_undisturbed {
            self.defer_echo(desk, &report.observed);
        }
        let (news, retry) = desk.remember(&address, |memory| {
            memory.held = looked_up.into_iter().chain([report.observed.parent.clone()]).collect();
            report.events.extend(memory.pace.record(&inputs, after, &report.writes, Instant::now()));
            (memory.news(&report, quiet, Instant::now()), memory.retry_after(&report.problems))
        });
        let resync = self.rule.spec.resync.map(|period| jittered(period.0));
        desk.queue.add_after(&address, [retry, resync, report.resync_after].into_iter().flatten().min());
        for event in news {
            events::publish(&self.api, &self.rule.name, &report.observed.parent, &event).await;
        }
    }

    /// A sync's writes queue another, to show them to the hook. After routine work that is routine too, unless
    /// something has changed since they were made. Nothing tells whether what the hook looked up has.
    fn defer_echo(&self, desk: &SyncState, written: &Observed) {
        if !self.reads.is_empty() {
            return;
        }
        let parent = &written.parent.address;
        // Demoting comes before looking, so that no change falls between the two.
        desk.queue.demote(parent);
        let parents = store_for(&self.parents, &parent.kind, parent.namespace.as_deref());
        let children = self.children.iter().flat_map(|store| store.children_of(&self.rule.name, parent));
        let cached = parents.and_then(|store| store.get(parent)).map(|parent| Observed::new(parent, children));
        if !cached.is_some_and(|cached| cached.has_the_versions_of(written)) {
            desk.queue.add(parent.clone(), Priority::Change);
        }
    }
}

/// Parents that were synced together drift apart.
fn jittered(period: Duration) -> Duration {
    period.mul_f64(rand::random_range(0.9..1.1))
}

fn log(report: &Report) {
    for LogLine { level, message } in &report.logs {
        let message = one_line(message);
        match level {
            Level::Debug => tracing::debug!("hook: {message}"),
            Level::Info => tracing::info!("hook: {message}"),
            Level::Warn => tracing::warn!("hook: {message}"),
            Level::Error => tracing::error!("hook: {message}"),
        }
    }
    let home = report.observed.parent.address.namespace.as_deref();
    let writes = report.writes.iter().map(|write| {
        format!("{} {} {}", write.verb.step(), write.address.kind.kind, write.address.name_relative_to(home))
    });
    match writes.collect::<Vec<_>>().as_slice() {
        [] => tracing::debug!("nothing to write"),
        writes => tracing::info!(writes = writes.len(), "{}", one_line(&first_few(writes, ", "))),
    }
    for problem in &report.problems {
        tracing::warn!(reason = %problem.reason, "{}", one_line(&problem.message));
    }
}
