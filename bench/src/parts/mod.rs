//! What is measured, one part a file.

pub mod calls;
pub mod children;
pub mod converge;
pub mod endpoint;
pub mod resync;
pub mod rules;
pub mod webhook;
pub mod worst;

use serde::Serialize;

use crate::contender::Contender;

#[derive(Clone, Copy, Serialize)]
pub struct Sizes {
    pub small: usize,
    pub large: usize,
    pub edits: usize,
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
            rules: tenth,
            children: [tenth, 10 * tenth],
            calls: parents,
            worst_seconds: parents as u64 / 5,
            webhook_milliseconds: 8 * parents as u64,
        }
    }
}

/// Every round's figures.
#[derive(Serialize)]
pub struct Results {
    pub sizes: Sizes,
    pub rounds: u8,
    pub runs: Vec<converge::Run>,
    pub rules: Vec<rules::Run>,
    /// The host's CPU seconds for the fewer children, and for the more.
    pub children: Vec<[f64; 2]>,
    pub calls: Vec<calls::Cost>,
    pub worst: Vec<worst::Run>,
    pub endpoint: Vec<endpoint::Run>,
    pub webhook: Vec<webhook::Run>,
}

impl Results {
    pub fn new(sizes: Sizes, rounds: u8) -> Self {
        let (runs, rules, children, calls, worst, endpoint, webhook) = Default::default();
        Self { sizes, rounds, runs, rules, children, calls, worst, endpoint, webhook }
    }

    pub fn runs_of(&self, contender: Contender, parents: usize) -> impl Iterator<Item = &converge::Run> {
        self.runs.iter().filter(move |run| run.contender == contender && run.parents == parents)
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
