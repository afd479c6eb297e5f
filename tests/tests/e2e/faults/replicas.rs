//! Starts, stops and pauses the hosts, which with shards makes those move.

use std::fs;

use wasmcontroller_tests::*;

use super::{Occurrence, Run};
use crate::shards::{are_even_shares, holders, replica};

pub struct Replica {
    name: String,
    /// 0 without sharding.
    shards: usize,
    host: Host,
}

/// With shards, each episode has one of these just before its one-off fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Move {
    JoinAndExit,
    KillHolder,
    PauseHolder,
    ChangeCount,
    TurnOffAndOn,
}

impl Move {
    pub const ALL: [Self; 5] =
        [Self::JoinAndExit, Self::KillHolder, Self::PauseHolder, Self::ChangeCount, Self::TurnOffAndOn];
}

impl Run<'_> {
    /// It impersonates its own user with a group `NAME/SHARDS`, by which the audit log tells the replicas apart.
    pub(super) fn start_replica(&mut self, shards: usize) {
        let name = self.new_name("replica");
        let mut config = yaml(&fs::read_to_string(self.proxy.kubeconfig()).unwrap());
        config["users"][0]["user"] = json!({"as": self.test.user, "as-groups": [format!("{name}/{shards}")]});
        let kubeconfig = self.test.dir().join(format!("{name}.kubeconfig"));
        fs::write(&kubeconfig, config.to_string()).unwrap();
        let host =
            replica(self.test.host().kubeconfig(&kubeconfig), &name, shards).args([self.service.allow_flag()]).start();
        self.note(format!("{name} starts with {shards} shards"));
        self.replicas.push(Replica { name, shards, host });
    }

    /// The indexes of the replicas whose logs say that they lead.
    pub(super) fn leaders(&self) -> Vec<usize> {
        let leads = |index: &usize| {
            let log = self.replicas[*index].host.log();
            log.rfind("leading") > log.rfind("lost the lease")
        };
        (0..self.replicas.len()).filter(leads).collect()
    }

    pub(super) fn leader(&self) -> usize {
        self.test.eventually("one host to lead", || self.leaders(), |leaders| leaders.len() == 1)[0]
    }

    pub(super) fn kill_and_replace(&mut self, index: usize) {
        let Replica { shards, host, .. } = self.replicas.remove(index);
        host.kill();
        self.start_replica(shards);
    }

    pub(super) fn pause_until(&mut self, index: usize, what: &str, done: impl Fn(&Self) -> bool) {
        self.ownership.paused.insert(self.replicas[index].name.clone());
        self.replicas[index].host.signal(Signal::STOP);
        self.churn(3);
        self.test.eventually(what, || done(self), |done| *done);
        self.churn(5);
        self.replicas[index].host.signal(Signal::CONT);
    }

    pub(super) fn move_shards(&mut self, shard_move: Move) {
        self.note(format!("{shard_move:?} begins"));
        let shards = self.replicas[0].shards;
        self.churn_until("even shares", Self::has_even_shares);
        let any = self.rng.usize(..self.replicas.len());
        match shard_move {
            Move::JoinAndExit => {
                self.start_replica(shards);
                self.churn_until("the new replica to get its share", Self::has_even_shares);
                self.terminate(any);
            }
            Move::KillHolder => self.kill_and_replace(any),
            Move::PauseHolder => {
                let name = self.replicas[any].name.clone();
                self.pause_until(any, "its shards to be taken", |run| !holders(run.test, shards).contains(&name));
            }
            Move::ChangeCount => self.roll_out(if shards == 4 { 5 } else { 4 }),
            Move::TurnOffAndOn => {
                self.roll_out(0);
                let created = self.test.mark();
                self.churn_until("a child without a bucket", |run| {
                    run.test.object_writes_since(created).iter().any(|write| write.code == 201)
                });
                self.roll_out(shards);
            }
        }
        self.note(format!("{shard_move:?} is done"));
        self.count(Occurrence::Move(shard_move), 1);
    }

    fn has_even_shares(&self) -> bool {
        let names: Vec<&str> = self.replicas.iter().map(|replica| replica.name.as_str()).collect();
        are_even_shares(&holders(self.test, self.replicas[0].shards), &names)
    }

    /// Replaces the replicas one by one, as a Deployment does.
    fn roll_out(&mut self, shards: usize) {
        for _ in 0..self.replicas.len() {
            self.start_replica(shards);
            self.churn_until("the new replica to be ready", |run| {
                run.replicas.last().unwrap().host.http_get("/readyz").0 == 200
            });
            self.terminate(0);
        }
    }

    fn terminate(&mut self, index: usize) {
        let Replica { name, host, .. } = self.replicas.remove(index);
        host.signal(Signal::TERM);
        self.churn_until("a replica to exit", |_| !host.is_running());
        assert!(host.wait_for_exit().success(), "{name}");
    }
}
