//! Injecting faults. An episode has one that happens once, and two that last until it ends.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicUsize, Ordering},
};

use wasmcontroller_tests::{service::Behaviour, *};

use super::{
    Occurrence, Run,
    model::CHILD_KINDS,
    stacks::{CONFIG, SERVER},
};

/// The share of requests that a lasting fault affects.
const SHARE: f64 = 0.15;
/// How many changes a restore of etcd undoes.
const LOST_CHANGES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum OneOffFault {
    KillLeader,
    PauseLeader,
    RestartApiServer,
    StallWatches,
    RestoreEtcd,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LastingFault {
    TooManyRequests,
    ServerErrors,
    LostReplies,
    CutWatches,
    ExpiredWatches,
    SwappedModule,
    Quota,
    AdmissionPolicy,
    LostAnswers,
}

/// What it takes to end a lasting fault.
enum InForce {
    Nothing,
    Proxy(Fault),
    Refusal {
        began: Mark,
    },
    /// How many of the service's answers to writes have been lost.
    Service(Arc<AtomicUsize>),
}

/// The lasting faults of an episode.
pub struct Begun(Vec<(LastingFault, InForce)>);

impl OneOffFault {
    pub const ALL: [Self; 5] =
        [Self::KillLeader, Self::PauseLeader, Self::RestartApiServer, Self::StallWatches, Self::RestoreEtcd];
}

impl LastingFault {
    pub const ALL: [Self; 9] = [
        Self::TooManyRequests,
        Self::ServerErrors,
        Self::LostReplies,
        Self::CutWatches,
        Self::ExpiredWatches,
        Self::SwappedModule,
        Self::Quota,
        Self::AdmissionPolicy,
        Self::LostAnswers,
    ];
}

impl Run<'_> {
    pub(super) fn inject_once(&mut self, fault: OneOffFault) {
        self.note(format!("{fault:?} begins"));
        match fault {
            OneOffFault::KillLeader => {
                let leader = self.leader();
                self.kill_and_replace(leader);
            }
            OneOffFault::PauseLeader => {
                let leader = self.leader();
                self.pause_until(leader, "a standby to lead", |run| run.leaders().iter().any(|other| *other != leader));
                self.churn_until("the old leader to stand by", |run| !run.leaders().contains(&leader));
            }
            OneOffFault::RestartApiServer => {
                self.test.restart_api_server();
                self.wait_for_custom_kinds();
                // Its watches would come back one by one, and it does not orphan a child that it has yet to see.
                self.test.control_plane().restart_controller_manager().unwrap();
                self.wait_for_garbage_collector();
            }
            // The watch stays stalled until the host notices. Only one is stalled, so that the others keep it busy.
            OneOffFault::StallWatches => {
                let resources =
                    ["widgets", "configmaps", "secrets", "serviceaccounts", "roles", "controllerrevisions", "servers"];
                let resource = resources[self.rng.usize(..resources.len())];
                self.proxy.stall_watches(watches_of(resource));
                self.note(format!("the watch of {resource} is stalled"));
            }
            OneOffFault::RestoreEtcd => self.restore_etcd(),
        }
        self.note(format!("{fault:?} is done"));
        self.count(Occurrence::OneOff(fault), 1);
    }

    fn restore_etcd(&mut self) {
        let (snapshot, model) = (self.test.snapshot_etcd(), self.model.clone());
        let parents_before = self.parent_uids.len();
        self.note("the snapshot is taken");
        // The stacks stand still, since the audit log would keep writes that a lost report of readiness had allowed.
        (0..LOST_CHANGES).for_each(|_| self.change_something());
        self.check_objects();
        self.check_audit_log();

        // A host that is cut off sees no request fail, and resumes its watches from resourceVersions in the future.
        let cut_off = self.rng.bool().then(|| self.proxy.inject(Action::HoldRequest, |_| true));
        self.note(format!("etcd is being restored, and the hosts are cut off: {}", cut_off.is_some()));
        self.test.restore_etcd(snapshot);
        self.wait_for_garbage_collector();
        self.excuse_records_after_restore(self.parent_uids[parents_before..].to_vec());
        (self.model, self.checked_until) = (model, self.test.mark());
        self.wait_for_custom_kinds();
        if let Some(cut_off) = cut_off {
            cut_off.release();
            self.count(Occurrence::CutOffDuringRestore, 1);
        }
    }

    fn wait_for_custom_kinds(&self) {
        [WIDGET, CLUSTER_WIDGET, SERVER, CONFIG].into_iter().for_each(|kind| self.test.wait_until_discoverable(kind));
    }

    pub(super) fn begin(&mut self, faults: [LastingFault; 2]) -> Begun {
        Begun(faults.into_iter().map(|fault| (fault, self.begin_one(fault))).collect())
    }

    fn begin_one(&mut self, fault: LastingFault) -> InForce {
        self.note(format!("{fault:?} begins"));
        self.count(Occurrence::Lasting(fault), 1);
        let began = self.test.mark();
        match fault {
            LastingFault::TooManyRequests => self.sometimes(Action::Answer(429), SHARE, |_| true),
            LastingFault::ServerErrors => self.sometimes(Action::Answer(500), SHARE, |_| true),
            LastingFault::LostReplies => self.sometimes(Action::LoseReply, SHARE, Request::is_write),
            LastingFault::CutWatches => {
                self.churn(3);
                self.proxy.cut_watches(|_| true);
                InForce::Nothing
            }
            LastingFault::ExpiredWatches => {
                let expiring = self.sometimes(Action::Expire, 0.7, |_| true);
                self.churn(3);
                self.proxy.cut_watches(|_| true);
                expiring
            }
            LastingFault::SwappedModule => {
                self.model.module += 1;
                self.test.rule().put(self.model.files(&self.service));
                InForce::Nothing
            }
            LastingFault::LostAnswers => self.lose_answers(),
            LastingFault::Quota => {
                self.impose_quota();
                InForce::Refusal { began }
            }
            LastingFault::AdmissionPolicy => {
                self.impose_policy();
                InForce::Refusal { began }
            }
        }
    }

    pub(super) fn end(&mut self, Begun(faults): Begun) {
        if faults.iter().any(|(_, in_force)| matches!(in_force, InForce::Refusal { .. })) {
            self.refuse_a_replacement();
        }
        for (fault, in_force) in faults {
            match in_force {
                InForce::Nothing => {}
                InForce::Proxy(injected) => {
                    self.churn_until("a request to meet the fault", |_| !injected.hits().is_empty());
                    injected.release();
                    self.count(Occurrence::RequestMet(fault), injected.hits().len());
                }
                InForce::Service(lost) => {
                    self.churn_until("an answer to be lost", |_| lost.load(Ordering::SeqCst) > 0);
                    self.service.behave();
                    self.count(Occurrence::RequestMet(fault), lost.load(Ordering::SeqCst));
                }
                InForce::Refusal { began } => self.lift(fault, began),
            }
            self.note(format!("{fault:?} has ended"));
        }
    }

    fn sometimes(&mut self, action: Action, share: f64, applies: fn(&Request) -> bool) -> InForce {
        let rng = Mutex::new(self.rng.fork());
        InForce::Proxy(self.proxy.inject(action, move |request| applies(request) && rng.lock().unwrap().f64() < share))
    }

    fn lose_answers(&mut self) -> InForce {
        let (mut rng, lost) = (self.rng.fork(), Arc::new(AtomicUsize::new(0)));
        let counter = lost.clone();
        self.service.misbehave(move |call| {
            let is_lost = rng.f64() < SHARE;
            counter.fetch_add(usize::from(is_lost && call.method != "GET"), Ordering::SeqCst);
            is_lost.then_some(Behaviour::LoseAnswer)
        });
        InForce::Service(lost)
    }
}

impl Run<'_> {
    /// A garbage collector that has just started may finish an orphan deletion before it has seen every child, and then
    /// deletes the others. It has seen a kind once it has collected an object of that kind.
    fn wait_for_garbage_collector(&self) {
        let api = self.test.in_namespace("default");
        let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "gone", "uid": "gone"});
        let garbage = |kind: Kind| api.apply(kind.object("garbage", json!({"metadata": {"ownerReferences": [owner]}})));
        for object in CHILD_KINDS.map(garbage) {
            api.wait_until_gone(&object);
        }
    }
}
