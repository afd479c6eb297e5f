//! The faults. A blow falls once, and a nuisance lasts through an episode.

use std::sync::Mutex;

use fastrand::Rng;
use wasmcontroller_tests::*;

use super::Run;

/// The share of requests that a nuisance meets.
const SHARE: f64 = 0.15;

#[derive(Clone, Copy, Debug)]
pub enum Blow {
    KillLeader,
    PauseLeader,
    RestartApiServer,
    StallWatches,
}

#[derive(Clone, Copy, Debug)]
pub enum Nuisance {
    TooManyRequests,
    ServerErrors,
    LostReplies,
    CutWatches,
    ExpiredWatches,
    SwappedModule,
}

impl Blow {
    pub const ALL: [Self; 4] = [Self::KillLeader, Self::PauseLeader, Self::RestartApiServer, Self::StallWatches];
}

impl Nuisance {
    pub const ALL: [Self; 6] = [
        Self::TooManyRequests,
        Self::ServerErrors,
        Self::LostReplies,
        Self::CutWatches,
        Self::ExpiredWatches,
        Self::SwappedModule,
    ];
}

/// Deals every card in a random order before it deals any again.
pub struct Deck<T> {
    cards: Vec<T>,
    dealt: usize,
    rng: Rng,
}

impl<T: Copy> Deck<T> {
    pub fn new(cards: &[T], rng: Rng) -> Self {
        Self { cards: cards.to_vec(), dealt: 0, rng }
    }

    pub fn deal(&mut self) -> T {
        let next = self.dealt % self.cards.len();
        if next == 0 {
            self.rng.shuffle(&mut self.cards);
        }
        self.dealt += 1;
        self.cards[next]
    }

    pub fn has_dealt_all(&self) -> bool {
        self.dealt >= self.cards.len()
    }
}

fn leads(host: &Host) -> bool {
    let log = host.log();
    log.rfind("leading") > log.rfind("lost the lease")
}

impl Run<'_> {
    pub(super) fn strike(&mut self, blow: Blow) {
        match blow {
            Blow::KillLeader => {
                let leader = self.leader();
                self.hosts[leader].restart();
            }
            Blow::PauseLeader => {
                let leader = self.leader();
                self.hosts[leader].signal(Signal::STOP);
                self.churn_until("the standby to lead", |run| leads(&run.hosts[1 - leader]));
                self.churn(10);
                self.hosts[leader].signal(Signal::CONT);
                self.churn_until("the old leader to stand by", |run| !leads(&run.hosts[leader]));
            }
            Blow::RestartApiServer => self.test.restart_api_server(),
            // They stay stalled: the host has to notice. With all of them stalled, it would do nothing to get wrong.
            Blow::StallWatches => {
                let resources = ["widgets", "configmaps", "secrets", "serviceaccounts", "roles"];
                self.proxy.stall_watches(watches_of(resources[self.rng.usize(..resources.len())]));
            }
        }
        self.count(format!("{blow:?}"), 1);
    }

    pub(super) fn begin(&mut self, nuisance: Nuisance) -> Option<Fault> {
        self.count(format!("{nuisance:?}"), 1);
        match nuisance {
            Nuisance::TooManyRequests => Some(self.sometimes(Action::Answer(429), SHARE, |_| true)),
            Nuisance::ServerErrors => Some(self.sometimes(Action::Answer(500), SHARE, |_| true)),
            Nuisance::LostReplies => Some(self.sometimes(Action::LoseReply, SHARE, Request::is_write)),
            Nuisance::CutWatches => {
                self.churn(5);
                self.proxy.cut_watches(|_| true);
                None
            }
            Nuisance::ExpiredWatches => {
                let fault = self.sometimes(Action::Expire, 0.7, |_| true);
                self.churn(5);
                self.proxy.cut_watches(|_| true);
                Some(fault)
            }
            Nuisance::SwappedModule => {
                self.model.module += 1;
                self.test.rule().put(self.model.files());
                None
            }
        }
    }

    pub(super) fn end(&mut self, nuisance: Nuisance, fault: Option<Fault>) {
        let Some(fault) = fault else { return };
        self.churn_until("a request to meet the fault", |_| !fault.hits().is_empty());
        fault.release();
        self.count(format!("requests that met {nuisance:?}"), fault.hits().len());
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
