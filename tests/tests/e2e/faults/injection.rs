//! Injecting faults. An episode has one that happens once, and two that last until it ends.

use std::sync::Mutex;

use wasmcontroller_tests::*;

use super::{Occurrence, Run};

/// The share of requests that a lasting fault affects.
const SHARE: f64 = 0.15;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum OneOffFault {
    KillLeader,
    PauseLeader,
    RestartApiServer,
    StallWatches,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LastingFault {
    TooManyRequests,
    ServerErrors,
    LostReplies,
    CutWatches,
    ExpiredWatches,
    SwappedModule,
}

impl OneOffFault {
    pub const ALL: [Self; 4] = [Self::KillLeader, Self::PauseLeader, Self::RestartApiServer, Self::StallWatches];
}

impl LastingFault {
    pub const ALL: [Self; 6] = [
        Self::TooManyRequests,
        Self::ServerErrors,
        Self::LostReplies,
        Self::CutWatches,
        Self::ExpiredWatches,
        Self::SwappedModule,
    ];
}

fn leads(host: &Host) -> bool {
    let log = host.log();
    log.rfind("leading") > log.rfind("lost the lease")
}

impl Run<'_> {
    pub(super) fn inject_once(&mut self, fault: OneOffFault) {
        match fault {
            OneOffFault::KillLeader => {
                let leader = self.leader();
                self.hosts[leader].restart();
            }
            OneOffFault::PauseLeader => {
                let leader = self.leader();
                self.hosts[leader].signal(Signal::STOP);
                self.churn_until("the standby to lead", |run| leads(&run.hosts[1 - leader]));
                self.churn(10);
                self.hosts[leader].signal(Signal::CONT);
                self.churn_until("the old leader to stand by", |run| !leads(&run.hosts[leader]));
            }
            OneOffFault::RestartApiServer => self.test.restart_api_server(),
            // The watch stays stalled until the host notices. Only one is stalled, so that the others keep it busy.
            OneOffFault::StallWatches => {
                let resources = ["widgets", "configmaps", "secrets", "serviceaccounts", "roles"];
                self.proxy.stall_watches(watches_of(resources[self.rng.usize(..resources.len())]));
            }
        }
        self.count(Occurrence::OneOff(fault), 1);
    }

    /// Returns the proxy's handle, for a fault that works by altering requests.
    pub(super) fn begin(&mut self, fault: LastingFault) -> Option<Fault> {
        self.count(Occurrence::Lasting(fault), 1);
        match fault {
            LastingFault::TooManyRequests => Some(self.sometimes(Action::Answer(429), SHARE, |_| true)),
            LastingFault::ServerErrors => Some(self.sometimes(Action::Answer(500), SHARE, |_| true)),
            LastingFault::LostReplies => Some(self.sometimes(Action::LoseReply, SHARE, Request::is_write)),
            LastingFault::CutWatches => {
                self.churn(5);
                self.proxy.cut_watches(|_| true);
                None
            }
            LastingFault::ExpiredWatches => {
                let fault = self.sometimes(Action::Expire, 0.7, |_| true);
                self.churn(5);
                self.proxy.cut_watches(|_| true);
                Some(fault)
            }
            LastingFault::SwappedModule => {
                self.model.module += 1;
                self.test.rule().put(self.model.files());
                None
            }
        }
    }

    pub(super) fn end(&mut self, fault: LastingFault, handle: Option<Fault>) {
        let Some(handle) = handle else { return };
        self.churn_until("a request to meet the fault", |_| !handle.hits().is_empty());
        handle.release();
        self.count(Occurrence::RequestMet(fault), handle.hits().len());
    }

    fn sometimes(&mut self, action: Action, share: f64, applies: fn(&Request) -> bool) -> Fault {
        let rng = Mutex::new(self.rng.fork());
        self.proxy.inject(action, move |request| applies(request) && rng.lock().unwrap().f64() < share)
    }

    fn leader(&self) -> usize {
        let leaders = || (0..self.hosts.len()).filter(|index| leads(&self.hosts[*index])).collect::<Vec<_>>();
        self.test.eventually("one host to lead", leaders, |leaders| leaders.len() == 1)[0]
    }
}
