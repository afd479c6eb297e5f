//! The host's loop on a virtual clock: a parent is synced when its inputs change or its timer is due.

mod inputs;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use wasmcontroller_core::{
    hook::call::{Hook, Seed},
    k8s::kind::Address,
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
use crate::{World, limits, seed_from};

pub struct Simulation {
    pub rule: Arc<ResolvedRule>,
    pub hook: Arc<dyn Hook>,
    pub world: Arc<dyn World>,
    now: u64,
    seed: String,
    parents: BTreeMap<Address, LastSync>,
    /// Counts the times that things were left to settle, so that each time has seeds of its own.
    era: usize,
}

struct LastSync {
    inputs: Arc<Inputs>,
    due: Option<u64>,
    problems: Vec<Problem>,
    /// The parent's syncs in this era.
    count: usize,
}

/// Is told of every sync.
pub type Witness<'a> = &'a mut (dyn FnMut(&Report) + Send);

impl Simulation {
    pub fn new(rule: ResolvedRule, hook: Arc<dyn Hook>, world: Arc<dyn World>, now: u64, seed: &str) -> Self {
        world.set_clock(now);
        Self { rule: Arc::new(rule), hook, world, now, seed: seed.to_owned(), parents: BTreeMap::new(), era: 0 }
    }

    pub fn now(&self) -> u64 {
        self.now
    }

    /// As on a real host, no two syncs share a seed.
    pub fn next_seed(&self, parent: &Address) -> Seed {
        let count = self.parents.get(parent).map_or(0, |last| last.count);
        seed_from(&format!("{parent} {} {count} {}", self.era, self.seed))
    }

    pub async fn sync(&mut self, observed: Observed) -> Report {
        let (address, inputs) = (observed.parent.address.clone(), Inputs::new(self.world.clone(), &observed));
        let (rule, hook, writer, seed) = (&self.rule, &*self.hook, &*self.world, self.next_seed(&address));
        let report = Driver { rule, hook, objects: inputs.clone(), writer, now: self.now, seed }.sync(observed).await;

        let wait = report.resync_after.into_iter().chain(self.rule.spec.resync.map(|period| period.0)).min();
        let due = wait.map(|wait| self.now + (wait.as_millis() as u64).max(1));
        let count = self.parents.get(&address).map_or(0, |last| last.count) + 1;
        self.parents.insert(address, LastSync { inputs, due, problems: report.problems.clone(), count });
        report
    }

    /// Why each parent's last sync failed.
    pub fn problems(&self) -> impl Iterator<Item = (&Address, &Problem)> {
        self.parents.iter().flat_map(|(parent, last)| last.problems.iter().map(move |problem| (parent, problem)))
    }

    /// Syncs until nothing changes. A failure that the host would retry is tried once more.
    pub async fn settle(&mut self, witness: Witness<'_>) -> Result<(), String> {
        self.era += 1;
        for last in self.parents.values_mut() {
            last.count = 0;
            if last.problems.iter().any(|problem| problem.retry != Retry::OnChange) {
                last.due = Some(self.now);
            }
        }
        let (mut most_parents, mut last_write) = (None, None);
        for _ in 0..limits::ROUNDS {
            self.world.collect_garbage().await?;
            let mut all = observe_all(&self.rule, &*self.world).await?;
            all.retain(|_, observed| self.rule.mode(&observed.parent) != Mode::Ignore);
            self.parents.retain(|address, _| all.contains_key(address));
            if all.len() > *most_parents.get_or_insert(all.len() + limits::NEW_PARENTS) {
                return Err(format!("the hook never settles: it has made over {} parents", limits::NEW_PARENTS));
            }
            let mut is_quiet = true;
            for observed in all.into_values() {
                if self.is_due(&observed).await? {
                    is_quiet = false;
                    let mut report = self.sync(observed).await;
                    witness(&report);
                    last_write = report.writes.drain(..).next().or(last_write);
                }
            }
            if is_quiet {
                return Ok(());
            }
        }
        let culprit = last_write.as_ref().map_or("a lookup's answer".into(), changed_place);
        Err(format!(
            "the hook never settles: {culprit} still changes after {} syncs. Keep a generated value by reading it \
             from the observed object",
            limits::ROUNDS
        ))
    }

    async fn is_due(&self, observed: &Observed) -> Result<bool, String> {
        match self.parents.get(&observed.parent.address) {
            Some(last) if last.due.is_none_or(|due| due > self.now) => {
                Ok(last.inputs.have_changed(&self.rule, observed).await?)
            }
            _ => Ok(true),
        }
    }

    /// Moves the clock on, stopping to settle wherever a timer is due.
    pub async fn advance(&mut self, by: Duration, witness: Witness<'_>) -> Result<(), String> {
        let end = self.now + by.as_millis() as u64;
        for _ in 0..limits::WAKE_UPS {
            self.now = self.parents.values().filter_map(|last| last.due).fold(end, u64::min);
            self.world.set_clock(self.now);
            self.settle(witness).await?;
            if self.now == end {
                return Ok(());
            }
        }
        Err(format!("this takes more than the limit of {} timed resyncs; advance by less", limits::WAKE_UPS))
    }
}

fn changed_place(action: &Action) -> String {
    match action.verb.change().and_then(|change| change.field.as_ref()) {
        Some(field) => format!("{field} of {}", action.address),
        None => action.address.to_string(),
    }
}
