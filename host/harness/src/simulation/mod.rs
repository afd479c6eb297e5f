//! Simulates the host's work queue on a virtual clock. A parent is synced when its inputs change or its resync is due.

mod inputs;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use wasmcontroller_core::{
    endpoint::{
        Endpoints,
        history::RequestHistory,
        transport::{Caller, ReadOnly, Transport},
    },
    guard::{
        window::SyncCause,
        window_writer::{SharedWindow, Surroundings, WindowWriter},
    },
    hook::call::{Hook, Seed},
    k8s::{kind::Address, reader::ReadError},
    rule::resolved::{Mode, ResolvedRule},
    sync::{
        action::Action,
        driver::{Driver, Report},
        gather::observe_all,
        observed::Observed,
        problem::{Problem, Retry},
    },
};

use self::inputs::Inputs;
use crate::{World, answers::FakeEndpoints, limits, seed_from};

pub struct Simulation {
    pub rule: Arc<ResolvedRule>,
    pub hook: Arc<dyn Hook>,
    pub world: Arc<dyn World>,
    pub outside: Outside,
    /// The virtual clock, in Unix milliseconds.
    now: u64,
    /// The text from which the seed of each sync is derived.
    pub seed: String,
    last_syncs: BTreeMap<Address, LastSync>,
    /// How often [`Simulation::settle`] has been called. It is part of each seed, so that no call repeats a seed.
    settle_calls: usize,
    delete_window: SharedWindow,
    /// How many children the rule had when the parents were last observed.
    children: usize,
}

/// What is behind the rule's endpoints.
#[derive(Clone)]
pub enum Outside {
    Fake(Arc<FakeEndpoints>),
    /// The services themselves, which are only read. The credentials are the world's Secrets.
    Real(Arc<dyn Transport>),
}

impl Outside {
    /// The endpoints as a call about `parent` reaches them.
    pub fn endpoints_of(
        &self,
        rule: &Arc<ResolvedRule>,
        world: &Arc<dyn World>,
        parent: &Address,
    ) -> Arc<dyn Endpoints> {
        match self {
            Self::Fake(endpoints) => endpoints.clone(),
            Self::Real(transport) => {
                let caller = Caller { rule: rule.clone(), parent: parent.clone(), objects: world.clone() };
                Arc::new(ReadOnly { transport: transport.clone(), caller })
            }
        }
    }
}

/// A copy of what the delete guard asks the simulation.
struct Moment {
    now: u64,
    children: usize,
}

impl Surroundings for Moment {
    fn now(&self) -> u64 {
        self.now
    }

    fn children(&self) -> usize {
        self.children
    }
}

/// The most recent sync of one parent.
struct LastSync {
    inputs: Arc<Inputs>,
    /// When the parent must be synced again even if its inputs stay the same.
    resync_at: Option<u64>,
    problems: Vec<Problem>,
    requests: RequestHistory,
    /// How often the parent has been synced since [`Simulation::settle`] was last called.
    sync_count: usize,
}

/// A callback that gets the report of each sync.
pub type OnSync<'a> = &'a mut (dyn FnMut(&Report) + Send);

impl Simulation {
    pub fn new(
        rule: ResolvedRule,
        hook: Arc<dyn Hook>,
        world: Arc<dyn World>,
        outside: Outside,
        now: u64,
        seed: &str,
    ) -> Self {
        world.set_clock(now);
        let (rule, seed) = (Arc::new(rule), seed.to_owned());
        Self {
            rule,
            hook,
            world,
            outside,
            now,
            seed,
            last_syncs: BTreeMap::new(),
            settle_calls: 0,
            delete_window: SharedWindow::default(),
            children: 0,
        }
    }

    pub fn now(&self) -> u64 {
        self.now
    }

    pub fn endpoints_of(&self, parent: &Address) -> Arc<dyn Endpoints> {
        self.outside.endpoints_of(&self.rule, &self.world, parent)
    }

    /// False for a rule that only answers the API server.
    pub fn syncs(&self) -> bool {
        self.rule.spec.syncs_with(&*self.hook)
    }

    /// Lets each request that has failed, or is being repeated, be sent once more without waiting.
    pub fn retry_requests(&mut self) {
        for last in self.last_syncs.values_mut().filter(|last| last.requests.is_under_way()) {
            last.requests.end_waits();
            last.resync_at = Some(self.now);
        }
    }

    /// The seed of the parent's next sync. As on a real host, no two syncs share a seed.
    pub fn next_seed(&self, parent: &Address) -> Seed {
        seed_from(&format!("{parent} {} {} {}", self.settle_calls, self.sync_count(parent), self.seed))
    }

    fn sync_count(&self, parent: &Address) -> usize {
        self.last_syncs.get(parent).map_or(0, |last| last.sync_count)
    }

    /// Syncs one parent once.
    pub async fn sync(&mut self, mut observed: Observed) -> Report {
        let parent = observed.parent.address.clone();
        observed.requests = self.last_syncs.get(&parent).map(|last| last.requests.clone()).unwrap_or_default();
        let inputs = Inputs::new(self.world.clone(), &observed);
        let lookups_changed = match self.last_syncs.get(&parent) {
            Some(last) if self.rule.spec.delete_guard.window.is_some() => {
                last.inputs.lookups_have_changed().await.unwrap_or(true)
            }
            _ => false,
        };
        let cause = SyncCause { revision: 0, revision_is_new: true, lookups_changed };
        self.delete_window.lock().begin_sync(&self.rule, &observed, cause);
        let moment = Moment { now: self.now, children: self.children };
        let driver = Driver {
            rule: &self.rule,
            hook: &*self.hook,
            objects: inputs.clone(),
            endpoints: Some(self.endpoints_of(&parent)),
            writer: &WindowWriter::new(&*self.world, &self.rule, &observed, &self.delete_window, &moment),
            now: self.now,
            seed: self.next_seed(&parent),
            memory: Default::default(),
        };
        let report = driver.sync(observed).await;
        self.delete_window.lock().end_sync(&self.rule, &report, cause);

        let last_sync = LastSync {
            inputs,
            resync_at: self.next_resync(&report),
            problems: report.problems.clone(),
            requests: report.observed.requests.clone(),
            sync_count: self.sync_count(&parent) + 1,
        };
        self.last_syncs.insert(parent, last_sync);
        report
    }

    /// The earlier of the resync that the sync asked for and the rule's periodic one. It is always in the future.
    fn next_resync(&self, report: &Report) -> Option<u64> {
        let periodic = self.rule.spec.resync.map(|period| period.0);
        let delay = [report.resync_after, periodic].into_iter().flatten().min()?;
        Some(self.now + (delay.as_millis() as u64).max(1))
    }

    /// The problems of each parent's last sync.
    pub fn problems(&self) -> impl Iterator<Item = (&Address, &Problem)> {
        self.last_syncs.iter().flat_map(|(parent, last)| last.problems.iter().map(move |problem| (parent, problem)))
    }

    /// Syncs until no parent needs another sync. An earlier failure that the host would retry is tried once more.
    pub async fn settle(&mut self, on_sync: OnSync<'_>) -> Result<(), String> {
        self.settle_calls += 1;
        for last in self.last_syncs.values_mut() {
            last.sync_count = 0;
            if last.problems.iter().any(|problem| problem.retry != Retry::OnChange) {
                last.resync_at = Some(self.now);
            }
        }

        let mut initial_parents = None;
        // The first write of the last sync that wrote anything, for the error message.
        let mut recent_write = None;
        let mut recent_request = None;
        for _ in 0..limits::SYNC_ROUNDS {
            let parents = self.observe_parents().await?;
            let initial_parents = *initial_parents.get_or_insert(parents.len());
            if parents.len() > initial_parents + limits::NEW_PARENTS {
                return Err(format!("the hook never settles: it has made over {} parents", limits::NEW_PARENTS));
            }
            let mut synced_any = false;
            for observed in parents {
                if !self.needs_sync(&observed).await? {
                    continue;
                }
                synced_any = true;
                let report = self.sync(observed).await;
                on_sync(&report);
                if let Some(write) = report.writes.into_iter().next() {
                    recent_write = Some(write);
                }
                recent_request = report.requests.into_iter().next();
            }
            if !synced_any && !self.end_window_hold() {
                return Ok(());
            }
        }
        Err(match recent_request {
            Some(request) => format!("the hook never settles: after {} syncs it sends {request}", limits::SYNC_ROUNDS),
            None => never_settles_message(recent_write.as_ref()),
        })
    }

    /// Returns true if `deleteGuard.window` has let go of its deletes, whose parents are then due for a sync.
    fn end_window_hold(&mut self) -> bool {
        let released = self.delete_window.lock().review(&self.rule.spec.delete_guard, self.now, Some(self.children));
        let Some(released) = released else { return false };
        for parent in released {
            self.last_syncs.entry(parent).and_modify(|last| last.resync_at = Some(self.now));
        }
        true
    }

    /// Waits for garbage collection, then observes each parent that the rule handles, and forgets all others.
    async fn observe_parents(&mut self) -> Result<Vec<Observed>, String> {
        self.world.collect_garbage().await?;
        if !self.syncs() {
            return Ok(Vec::new());
        }
        let mut parents = observe_all(&self.rule, &*self.world).await?;
        parents.retain(|_, observed| self.rule.mode(&observed.parent) != Mode::Ignore);
        for (gone, _) in self.last_syncs.extract_if(.., |address, _| !parents.contains_key(address)) {
            self.delete_window.lock().forget(&gone);
        }
        self.children = parents.values().map(|observed| observed.children(&self.rule).count()).sum();
        Ok(parents.into_values().collect())
    }

    async fn needs_sync(&self, observed: &Observed) -> Result<bool, ReadError> {
        let Some(last) = self.last_syncs.get(&observed.parent.address) else { return Ok(true) };
        if last.requests.has_new_replies() || last.resync_at.is_some_and(|time| time <= self.now) {
            return Ok(true);
        }
        last.inputs.have_changed(&self.rule, observed).await
    }

    /// Advances the clock. It stops at each time when a resync is due, and at the end, to sync until nothing changes.
    pub async fn advance(&mut self, duration: Duration, on_sync: OnSync<'_>) -> Result<(), String> {
        let end = self.now + duration.as_millis() as u64;
        for _ in 0..limits::TIMED_RESYNCS {
            let next_resync = self.last_syncs.values().filter_map(|last| last.resync_at).min();
            self.now = next_resync.unwrap_or(end).min(end);
            self.world.set_clock(self.now);
            self.settle(on_sync).await?;
            if self.now == end {
                return Ok(());
            }
        }
        Err(format!("this takes more than the limit of {} timed resyncs; advance by less", limits::TIMED_RESYNCS))
    }
}

/// Names what keeps changing: the field or the object of a recent write, or a lookup if nothing was written.
fn never_settles_message(recent_write: Option<&Action>) -> String {
    let changing = match recent_write {
        Some(write) => match write.verb.change().and_then(|change| change.field.as_ref()) {
            Some(field) => format!("{field} of {}", write.address),
            None => write.address.to_string(),
        },
        None => "a lookup's answer".to_owned(),
    };
    format!(
        "the hook never settles: {changing} still changes after {} syncs. Keep a generated value by reading it from \
         the observed object",
        limits::SYNC_ROUNDS
    )
}
