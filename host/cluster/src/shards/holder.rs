//! Takes and gives up shards, so that this replica holds its fair share.
//!
//! Each replica that wants shards keeps a Lease of its own, by which the others count it.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures::future::join_all;
use http::Method;
use serde_json::json;
use tokio::{
    sync::watch,
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::{
    sync::CancellationToken,
    task::{AbortOnDropHandle, TaskTracker},
};
use wasmcontroller_core::{
    digest,
    shard::{Shard, layout::Layout, share::fair_share},
    text::one_line,
};

use super::HeldShard;
use crate::{
    cache::ShardKey,
    client::{ApiError, Url},
    host::SHUTDOWN_GRACE,
    lease::{
        Election, new_identity,
        observer::{LeaseObserver, POLL_INTERVAL},
    },
    server::ShardMetrics,
    shared::Shared,
};

const REPLICA_LEASE_PREFIX: &str = "wasmcontroller-replica-";
const DELETE_TIMEOUT: Duration = Duration::from_secs(2);

struct Holder<'a> {
    shared: &'a Shared,
    /// This replica's `--shards`.
    count: u8,
    identity: String,
    leases: LeaseObserver,
    /// Renews this replica's own Lease, while it wants shards.
    membership: Option<AbortOnDropHandle<()>>,
    /// A shard stays here until its Lease has been given up or lost.
    held: watch::Sender<Vec<Arc<HeldShard>>>,
    renewals: JoinSet<ShardKey>,
    /// Kept so that a state of affairs that lasts is logged only once.
    last_logged: String,
}

pub async fn hold_fair_share(
    shared: &Shared,
    count: u8,
    held: watch::Sender<Vec<Arc<HeldShard>>>,
    stop: &CancellationToken,
) {
    let mut holder = Holder {
        shared,
        count,
        identity: new_identity(),
        leases: LeaseObserver::new(&shared.api, shared.namespace()),
        membership: None,
        held,
        renewals: JoinSet::new(),
        last_logged: String::new(),
    };
    while !stop.is_cancelled() {
        holder.forget_ended_terms();
        if let Err(error) = holder.pass().await {
            holder.warn_once(format!("cannot read the shards' Leases: {}", one_line(&error.to_string())));
        }
        holder.update_metrics();
        let _ = timeout(POLL_INTERVAL, stop.cancelled()).await;
    }
    holder.give_up_all_but(|_| false);
    holder.leave().await;
    holder.renewals.join_all().await;
}

impl Holder<'_> {
    async fn pass(&mut self) -> Result<(), ApiError> {
        self.leases.refresh().await?;
        let published = self.published_layout();
        let Some(layout) = published.clone().filter(|layout| layout.shards == self.count) else {
            if let Some(Layout { shards, .. }) = published {
                self.warn_once(format!("this replica runs no shard, because the leader has --shards {shards}"));
            }
            self.give_up_all_but(|_| false);
            self.leave().await;
            return Ok(());
        };
        self.last_logged.clear();

        // Until its modules are compiled, a replica would only keep the parents waiting.
        if self.membership.is_none() && self.shared.monitor.readiness.lock().is_ready() {
            self.join().await;
            self.leases.refresh().await?;
        }
        let share = self.fair_share();
        self.give_up_all_but(|held| held.layout == layout && share.contains(&held.key.shard));
        let missing: Vec<Shard> = share.into_iter().filter(|shard| !self.holds(*shard)).collect();
        if !missing.is_empty() {
            self.take(missing, &layout).await?;
        }
        self.delete_leases_of_dead_replicas().await;
        Ok(())
    }

    fn published_layout(&self) -> Option<Layout> {
        Layout::of(self.leases.of_leader()?.stored.as_ref()?)
    }

    fn holds(&self, shard: Shard) -> bool {
        self.held.borrow().iter().any(|held| held.key.shard == shard)
    }

    fn fair_share(&self) -> Vec<Shard> {
        let holders: Vec<Option<&str>> = Shard::all(self.count).map(|shard| self.holder_of(shard)).collect();
        let alive =
            self.leases.starting_with(REPLICA_LEASE_PREFIX).filter(|(_, it)| !it.is_free && it.stored.is_some());
        let replicas: Vec<&str> = alive.map(|(_, lease)| lease.holder()).collect();
        let numbers = fair_share(&holders, &replicas, &self.identity);
        numbers.into_iter().map(|number| Shard { number, count: self.count }).collect()
    }

    fn give_up_all_but(&self, keep: impl Fn(&HeldShard) -> bool) {
        for held in self.held.borrow().iter().filter(|held| !keep(held)) {
            held.stopping.cancel();
        }
    }

    fn forget_ended_terms(&mut self) {
        while let Some(ended) = self.renewals.try_join_next() {
            let key = ended.expect("renewing a Lease does not panic");
            self.held.send_modify(|held| held.retain(|shard| shard.key != key));
        }
    }

    fn update_metrics(&self) {
        let count = self.published_layout().map_or(0, |layout| layout.shards);
        *self.shared.monitor.shards.lock() = ShardMetrics {
            count,
            without_holder: Shard::all(count).filter(|shard| self.holder_of(*shard).is_none()).count(),
            held: self.held.borrow().iter().map(|held| held.key.shard.number).collect(),
        };
    }

    fn holder_of(&self, shard: Shard) -> Option<&str> {
        Some(self.leases.get(&shard.lease_name()).filter(|lease| !lease.is_free)?.holder())
    }

    async fn take(&mut self, shards: Vec<Shard>, layout: &Layout) -> Result<(), ApiError> {
        let attempts = shards.into_iter().map(|shard| {
            let mut election = self.leases.election(&shard.lease_name(), &self.identity);
            async move { Some((shard, election.try_to_win().await?, election)) }
        });
        let won = join_all(attempts).await;

        // A leader that withdrew the layout just now may have looked at these Leases before they were taken.
        self.leases.refresh().await?;
        let may_run = self.published_layout().as_ref() == Some(layout);
        for (shard, term, election) in won.into_iter().flatten() {
            if !may_run {
                election.resign(&term).await;
                continue;
            }
            let held = Arc::new(HeldShard {
                key: ShardKey { shard, taken_at: Instant::now() },
                layout: layout.clone(),
                term,
                stopping: CancellationToken::new(),
                work: TaskTracker::new(),
            });
            tracing::info!("took shard {}", shard.number);
            self.renewals.spawn(keep_until_given_up(election, held.clone()));
            self.held.send_modify(|all| all.push(held));
        }
        Ok(())
    }

    fn own_lease_name(&self) -> String {
        format!("{REPLICA_LEASE_PREFIX}{}", &digest::sha256(&self.identity)[..16])
    }

    async fn join(&mut self) {
        let mut election = self.leases.election(&self.own_lease_name(), &self.identity);
        let Some(mut term) = election.try_to_win().await else { return };
        self.membership = Some(AbortOnDropHandle::new(tokio::spawn(async move {
            loop {
                election.keep(&term).await;
                sleep(POLL_INTERVAL).await;
                term = election.win().await;
            }
        })));
    }

    /// If this fails, the Lease lapses, and another replica deletes it.
    async fn leave(&mut self) {
        if self.membership.take().is_some() {
            self.delete_lease(&self.own_lease_name()).await;
        }
    }

    async fn delete_leases_of_dead_replicas(&self) {
        for (name, _) in self.leases.starting_with(REPLICA_LEASE_PREFIX).filter(|(_, lease)| lease.is_free) {
            self.delete_lease(name).await;
        }
    }

    async fn delete_lease(&self, name: &str) {
        let url = Url::object(&self.leases.address(name));
        let _ = timeout(DELETE_TIMEOUT, self.shared.api.send(Method::DELETE, &url, &json!({}))).await;
    }

    fn warn_once(&mut self, message: String) {
        if self.last_logged != message {
            tracing::warn!("{message}");
            self.last_logged = message;
        }
    }
}

async fn keep_until_given_up(mut election: Election, held: Arc<HeldShard>) -> ShardKey {
    let number = held.key.shard.number;
    let work_has_ended = async {
        held.stopping.cancelled().await;
        held.work.close();
        timeout(SHUTDOWN_GRACE, held.work.wait()).await.is_ok()
    };
    let may_resign = tokio::select! {
        biased;
        () = election.keep(&held.term) => false,
        has_ended = work_has_ended => has_ended,
    };
    held.stopping.cancel();
    if may_resign {
        election.resign(&held.term).await;
        tracing::info!("gave up shard {number}");
    } else {
        // The Lease is left to lapse, so that a write which is under way lands before another replica takes over.
        held.term.end_now();
        tracing::warn!("lost shard {number}");
    }
    held.key
}
