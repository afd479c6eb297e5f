//! Faults on a real control plane while parents churn. docs/faults.md describes the suite.

mod churn;
mod injection;
mod invariants;
mod model;
mod shuffled;

use std::{
    collections::BTreeMap,
    env,
    time::{Duration, Instant},
};

use fastrand::Rng;
use wasmcontroller_tests::*;

use self::{
    churn::Change,
    injection::{LastingFault, OneOffFault},
    model::Model,
    shuffled::Shuffled,
};

/// A cluster with two hosts, what it should contain, and what has been done to it.
struct Run<'a> {
    test: &'a Test,
    proxy: Proxy,
    hosts: [Host; 2],
    model: Model,
    rng: Rng,
    changes: Shuffled<Change>,
    counts: BTreeMap<Occurrence, usize>,
}

/// Something that a run counts. The invariants prove little about what never happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Occurrence {
    OneOff(OneOffFault),
    Lasting(LastingFault),
    RequestMet(LastingFault),
    /// A change that took effect.
    Change(Change),
    /// A parent was created under the name of one that had been deleted.
    ParentRecreated,
    HostCreatedAChild,
    HostUpdatedAnObject,
    HostDeletedAChild,
}

impl Occurrence {
    fn all() -> Vec<Self> {
        use LastingFault::{ExpiredWatches, LostReplies, ServerErrors, TooManyRequests};
        let mut all =
            vec![Self::ParentRecreated, Self::HostCreatedAChild, Self::HostUpdatedAnObject, Self::HostDeletedAChild];
        all.extend(OneOffFault::ALL.map(Self::OneOff));
        all.extend(LastingFault::ALL.map(Self::Lasting));
        all.extend([TooManyRequests, ServerErrors, LostReplies, ExpiredWatches].map(Self::RequestMet));
        all.extend(Change::WEIGHTS.map(|(change, _)| Self::Change(change)));
        all
    }
}

impl<'a> Run<'a> {
    fn start(test: &'a Test, mut rng: Rng) -> Self {
        let proxy = test.proxy();
        let hosts = [(); 2].map(|()| test.host().through(&proxy).args(["--leader-elect"]).start());
        let changes = Change::shuffled(rng.fork());
        let mut run = Self { test, proxy, hosts, model: Model::default(), rng, changes, counts: BTreeMap::new() };
        run.populate();
        run.settle();
        run.copy_children();
        run
    }

    fn count(&mut self, occurrence: Occurrence, times: usize) {
        *self.counts.entry(occurrence).or_default() += times;
    }

    /// Injects three faults amid churn. Returns how long the cluster then took to match the model.
    fn episode(&mut self, one_off: OneOffFault, lasting: [LastingFault; 2]) -> Duration {
        let handles = lasting.map(|fault| self.begin(fault));
        self.churn(20);
        self.inject_once(one_off);
        self.churn(10);
        for (fault, handle) in lasting.into_iter().zip(handles) {
            self.end(fault, handle);
        }
        let faults_ended = Instant::now();
        self.settle();
        faults_ended.elapsed()
    }

    fn count_the_hosts_writes(&mut self, since: Mark) {
        for write in self.test.object_writes_since(since) {
            match (write.verb.as_str(), write.code) {
                (_, 201) => self.count(Occurrence::HostCreatedAChild, 1),
                ("patch", 200) => self.count(Occurrence::HostUpdatedAnObject, 1),
                ("delete", 200) => self.count(Occurrence::HostDeletedAChild, 1),
                _ => {}
            }
        }
    }

    fn assert_everything_occurred(&self) {
        for (occurrence, times) in &self.counts {
            eprintln!("{times:>6} {occurrence:?}");
        }
        let mut missing = Occurrence::all();
        missing.retain(|occurrence| self.counts.get(occurrence).is_none_or(|times| *times == 0));
        assert!(missing.is_empty(), "these never occurred: {missing:?}");
    }
}

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number")))
}

#[test]
fn faults_lose_no_child_touch_no_foreign_object_and_leave_no_finalizer() {
    let seed = setting("WASMCONTROLLER_FAULT_SEED", 1);
    let length = Duration::from_secs(setting("WASMCONTROLLER_FAULT_SECONDS", 0));
    let mut rng = Rng::with_seed(seed);
    let mut one_off_faults = Shuffled::new(&OneOffFault::ALL, rng.fork());
    let mut lasting_faults = Shuffled::new(&LastingFault::ALL, rng.fork());
    let test = Test::start_private();
    let mut run = Run::start(&test, rng);

    let (start, mark, mut recoveries) = (Instant::now(), test.mark(), Vec::new());
    while !one_off_faults.has_drawn_all() || !lasting_faults.has_drawn_all() || start.elapsed() < length {
        let (one_off, lasting) = (one_off_faults.draw(), [lasting_faults.draw(), lasting_faults.draw()]);
        eprintln!("seed {seed}, at {:.0?}: {one_off:?} amid {lasting:?}", start.elapsed());
        let recovery = run.episode(one_off, lasting);
        eprintln!("  recovered after {recovery:.1?}");
        recoveries.push(recovery);
    }
    // Only what happened during the episodes counts, not the setting up or the clearing away.
    run.count_the_hosts_writes(mark);
    run.delete_every_parent();
    run.settle();

    recoveries.sort();
    let (median, longest) = (recoveries[recoveries.len() / 2], recoveries[recoveries.len() - 1]);
    eprintln!("{} episodes in {:.0?}", recoveries.len(), start.elapsed());
    eprintln!("recovered after {median:.1?} (median), {longest:.1?} (longest)");
    eprintln!("{} writes by the hosts", test.object_writes_since(Mark::START).len());
    run.assert_everything_occurred();
}
