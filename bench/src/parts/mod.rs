//! What is measured, one part a file.

pub mod calls;
pub mod children;
pub mod converge;
pub mod cost;
pub mod endpoint;
pub mod idle;
pub mod operators;
pub mod resync;
pub mod rules;
pub mod shards;
pub mod tenants;
pub mod webhook;
pub mod worst;

use std::{collections::BTreeMap, time::Duration};

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use crate::contender::Contender;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ValueEnum)]
pub enum Part {
    /// The job, with the smaller number of parents
    Small,
    /// The same, with conditions in the status
    Conditions,
    /// With ten times as many parents
    Large,
    /// Single edits among those, on an idle host and during a resync
    Resync,
    /// Doing nothing
    Idle,
    /// Many operators, as a process each and in one host
    Operators,
    /// Many rules at once
    Rules,
    /// One parent with many children
    Children,
    /// The cost of one hook call
    Calls,
    /// A healthy rule beside the worst modules
    Worst,
    /// A healthy rule beside one with a slow endpoint
    Endpoint,
    /// A create with a validating webhook, beside controller-runtime
    Webhook,
    /// Many tenants, and one at every limit
    Tenants,
    /// Replicas with shards, beside a single host
    Shards,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Sizes {
    pub small: usize,
    pub large: usize,
    pub edits: usize,
    pub idle_seconds: u64,
    pub operators: usize,
    pub rules: usize,
    pub children: [usize; 2],
    pub calls: usize,
    /// How long the worst modules run.
    pub worst_seconds: u64,
    /// How long creates are timed, for one webhook under one load.
    pub webhook_milliseconds: u64,
}

impl Sizes {
    pub fn of(parents: usize) -> Self {
        let tenth = parents / 10;
        Self {
            small: parents,
            large: 10 * parents,
            edits: parents / 2,
            idle_seconds: parents as u64 * 120 / 1000,
            operators: (parents / 50).max(2),
            rules: tenth,
            children: [tenth, 10 * tenth],
            calls: parents,
            worst_seconds: parents as u64 / 5,
            webhook_milliseconds: 8 * parents as u64,
        }
    }

    pub fn tenants(self) -> usize {
        self.small / 5
    }

    pub fn sharded_parents(self) -> usize {
        9 * self.small
    }

    /// How long one rate of edits, or one number of replicas with a costly hook, is timed.
    pub fn churn_time(self) -> Duration {
        Duration::from_millis(20 * self.small as u64).max(Duration::from_secs(2))
    }
}

/// Every round's figures, in the order of the rounds.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Results {
    pub sizes: Sizes,
    pub small: Vec<converge::Run>,
    pub conditions: Vec<converge::Run>,
    pub large: Vec<converge::Run>,
    pub resync: Vec<resync::Resync>,
    pub idle: Vec<idle::Run>,
    pub operators: Vec<operators::Run>,
    pub rules: Vec<rules::Run>,
    /// The host's CPU seconds for the fewer children, and for the more.
    pub children: Vec<[f64; 2]>,
    pub calls: Vec<calls::Cost>,
    pub worst: Vec<worst::Run>,
    pub endpoint: Vec<endpoint::Run>,
    pub webhook: Vec<webhook::Run>,
    pub tenants: Vec<tenants::Run>,
    pub shards: Vec<shards::Run>,
    /// How many rounds of each part there are.
    pub rounds: BTreeMap<Part, u8>,
}

impl Results {
    /// Whether each form of the job has the two peers that the host has most trouble to beat.
    pub fn has_strongest_peers(&self) -> bool {
        let has_both = |runs: &&Vec<converge::Run>| {
            [Contender::ControllerRuntime, Contender::KubeRs]
                .iter()
                .all(|it| runs.iter().any(|run| run.contender == *it))
        };
        [&self.small, &self.conditions, &self.large].iter().all(has_both)
    }

    /// Drops a part's figures, before it is run again.
    pub fn forget(&mut self, part: Part) {
        self.rounds.remove(&part);
        match part {
            Part::Small => self.small.clear(),
            Part::Conditions => self.conditions.clear(),
            Part::Large => self.large.clear(),
            Part::Resync => self.resync.clear(),
            Part::Idle => self.idle.clear(),
            Part::Operators => self.operators.clear(),
            Part::Rules => self.rules.clear(),
            Part::Children => self.children.clear(),
            Part::Calls => self.calls.clear(),
            Part::Worst => self.worst.clear(),
            Part::Endpoint => self.endpoint.clear(),
            Part::Webhook => self.webhook.clear(),
            Part::Tenants => self.tenants.clear(),
            Part::Shards => self.shards.clear(),
        }
    }
}

/// By nearest rank. `samples` must not be empty.
pub fn percentile(mut samples: Vec<f64>, percent: usize) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[(samples.len() * percent).div_ceil(100) - 1]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentile_is_one_of_the_samples() {
        let samples: Vec<f64> = (1..=500).rev().map(f64::from).collect();
        assert_eq!([50, 99, 100].map(|percent| percentile(samples.clone(), percent)), [250.0, 495.0, 500.0]);
        assert_eq!(percentile(vec![3.0, 1.0, 2.0], 50), 2.0);
    }
}
