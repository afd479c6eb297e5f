//! Faults on a real control plane while parents churn. docs/faults.md describes the suite.

mod churn;
mod invariants;
mod model;
mod trouble;

use std::{
    collections::BTreeMap,
    env,
    time::{Duration, Instant},
};

use fastrand::Rng;
use wasmcontroller_tests::*;

use self::{
    model::Model,
    trouble::{Blow, Deck, Nuisance},
};

/// A cluster with two hosts, what it should hold, and what has been done to it.
struct Run<'a> {
    test: &'a Test,
    proxy: Proxy,
    hosts: [Host; 2],
    model: Model,
    rng: Rng,
    tally: BTreeMap<String, usize>,
}

impl<'a> Run<'a> {
    fn start(test: &'a Test, rng: Rng) -> Self {
        let proxy = test.proxy();
        let hosts = [(); 2].map(|()| test.host().through(&proxy).args(["--leader-elect"]).start());
        let mut run = Self { test, proxy, hosts, model: Model::default(), rng, tally: BTreeMap::new() };
        run.populate();
        run.settle();
        run.copy_children();
        run
    }

    fn count(&mut self, what: impl Into<String>, times: usize) {
        *self.tally.entry(what.into()).or_default() += times;
    }

    /// One blow, amid two nuisances and churn. Returns how long the cluster then took to come right.
    fn episode(&mut self, blow: Blow, nuisances: [Nuisance; 2]) -> Duration {
        let faults = nuisances.map(|nuisance| self.begin(nuisance));
        self.churn(20);
        self.strike(blow);
        self.churn(10);
        nuisances.into_iter().zip(faults).for_each(|(nuisance, fault)| self.end(nuisance, fault));
        let healed = Instant::now();
        self.settle();
        healed.elapsed()
    }
}

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number")))
}

#[test]
fn faults_lose_no_child_touch_no_stranger_and_leave_no_finalizer() {
    let seed = setting("WASMCONTROLLER_FAULT_SEED", 1);
    let length = Duration::from_secs(setting("WASMCONTROLLER_FAULT_SECONDS", 0));
    let mut rng = Rng::with_seed(seed);
    let (mut blows, mut nuisances) = (Deck::new(&Blow::ALL, rng.fork()), Deck::new(&Nuisance::ALL, rng.fork()));
    let test = Test::start_private();
    let mut run = Run::start(&test, rng);

    let (start, mut recoveries) = (Instant::now(), Vec::new());
    while !blows.has_dealt_all() || !nuisances.has_dealt_all() || start.elapsed() < length {
        let (blow, nuisances) = (blows.deal(), [nuisances.deal(), nuisances.deal()]);
        eprintln!("seed {seed}, at {:.0?}: {blow:?} amid {nuisances:?}", start.elapsed());
        recoveries.push(run.episode(blow, nuisances));
        eprintln!("  right again after {:.1?}", recoveries[recoveries.len() - 1]);
    }
    run.delete_every_parent();
    run.settle();

    recoveries.sort();
    let (median, longest) = (recoveries[recoveries.len() / 2], recoveries[recoveries.len() - 1]);
    eprintln!("{} episodes in {:.0?}", recoveries.len(), start.elapsed());
    eprintln!("right again after {median:.1?} (median), {longest:.1?} (longest)");
    run.count("writes by the hosts", test.object_writes_since(Mark::START).len());
    run.tally.iter().for_each(|(what, times)| eprintln!("{times:>6} {what}"));
}
