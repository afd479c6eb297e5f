//! Faults on a real control plane while parents churn. docs/faults.md describes the suite.

mod churn;
mod etcd_restore;
mod injection;
mod invariants;
mod model;
mod ownership;
mod parents;
mod records;
mod refusals;
mod replicas;
mod report;
mod shuffled;
mod stacks;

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
    ownership::Ownership,
    replicas::{Move, Replica},
    report::Occurrence,
    shuffled::Shuffled,
};

/// How many episodes a run may add in order to meet something that has not yet occurred.
const SPARE_EPISODES: u64 = 5;

/// A cluster with two hosts or three sharded ones, what it should contain, and what has been done to it.
struct Run<'a> {
    test: &'a Test,
    seed: u64,
    proxy: Proxy,
    service: Service,
    replicas: Vec<Replica>,
    is_sharded: bool,
    ownership: Ownership,
    model: Model,
    rng: Rng,
    changes: Shuffled<Change>,
    names_used: usize,
    /// How much of the audit log has been checked.
    checked_until: Mark,
    /// The parents that have been told to sync again. It is absent unless this episode has lifted a refusal.
    synced_again: Option<Vec<String>>,
    /// The uid of every parent that has been created, in order.
    parent_uids: Vec<String>,
    /// By the parent's uid, the first id seen of each record.
    record_ids: BTreeMap<String, Value>,
    /// The uids of the parents that a restore of etcd has removed.
    lost_in_restore: Vec<String>,
    requests_counted: usize,
    counts: BTreeMap<Occurrence, usize>,
}

impl<'a> Run<'a> {
    fn start(test: &'a Test, seed: u64, mut rng: Rng, is_sharded: bool) -> Self {
        let (proxy, service) = (test.proxy(), Service::start());
        let mut run = Self {
            test,
            seed,
            replicas: Vec::new(),
            is_sharded,
            ownership: Ownership::default(),
            proxy,
            service,
            model: Model::default(),
            changes: Change::shuffled(rng.fork()),
            rng,
            names_used: 0,
            checked_until: Mark::START,
            synced_again: None,
            parent_uids: Vec::new(),
            record_ids: BTreeMap::new(),
            lost_in_restore: Vec::new(),
            requests_counted: 0,
            counts: BTreeMap::new(),
        };
        let (replicas, shards) = if is_sharded { (3, 4) } else { (2, 0) };
        (0..replicas).for_each(|_| run.start_replica(shards));
        run.populate();
        run.create_stacks();
        run.settle();
        run.copy_children();
        // Only what happens amid faults counts.
        run.counts.clear();
        run
    }

    /// No name is used twice, even after a restore of etcd.
    fn new_name(&mut self, prefix: &str) -> String {
        self.names_used += 1;
        format!("{prefix}-{}", self.names_used)
    }

    /// Injects three faults amid churn. Returns the time from the one-off fault until the cluster matched the model.
    fn episode(&mut self, one_off: OneOffFault, lasting: [LastingFault; 2], shard_move: Option<Move>) -> Duration {
        self.revert_rollout_of_configs();
        let begun = self.begin(lasting);
        self.begin_waves();
        self.begin_rollout_of_servers();
        self.churn(8);
        if let Some(shard_move) = shard_move {
            self.move_shards(shard_move);
        }
        self.inject_once(one_off);
        let injected = Instant::now();
        self.orphan_or_reclaim();
        self.churn(6);
        self.end(begun);

        self.settle();
        self.model.stacks.uids.clear();
        self.synced_again = None;
        self.count(Occurrence::Episode, 1);
        injected.elapsed()
    }
}

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number")))
}

#[test]
fn faults_lose_no_child_touch_no_foreign_object_and_leave_no_finalizer() {
    run_episodes(false);
}

#[test]
fn faults_amid_moving_shards_do_no_more_harm_and_an_old_holder_undoes_nothing() {
    run_episodes(true);
}

fn run_episodes(is_sharded: bool) {
    let seed = setting("WASMCONTROLLER_FAULT_SEED", 1);
    let episodes = setting("WASMCONTROLLER_FAULT_EPISODES", 0).max(OneOffFault::ALL.len() as u64);
    let mut rng = Rng::with_seed(seed);
    let mut one_off_faults = Shuffled::new(&OneOffFault::ALL, rng.fork());
    let mut lasting_faults = Shuffled::new(&LastingFault::ALL, rng.fork());
    let mut moves = is_sharded.then(|| Shuffled::new(&Move::ALL, rng.fork()));
    let test = Test::start_private();
    let mut run = Run::start(&test, seed, rng, is_sharded);

    let start = Instant::now();
    for number in 1..=episodes + SPARE_EPISODES {
        if number > episodes && run.never_occurred().is_empty() {
            break;
        }
        let (one_off, lasting) = (one_off_faults.draw(), [lasting_faults.draw(), lasting_faults.draw()]);
        eprintln!("seed {seed}, episode {number}, at {:.0?}: {one_off:?} amid {lasting:?}", start.elapsed());
        let recovery = run.episode(one_off, lasting, moves.as_mut().map(Shuffled::draw));
        eprintln!("settled {:.1} s after {one_off:?}", recovery.as_secs_f64());
    }
    assert_eq!(run.never_occurred(), [], "these never occurred");

    let counts = run.counts.clone();
    run.delete_every_parent();
    run.settle();
    run.counts = counts;
}
