//! The client: it creates Sites that a webhook checks, in turn with Sites that none does.

use std::time::{Duration, Instant};

use anyhow::Result;
use kube::{
    Api,
    api::{ApiResource, PostParams},
};
use wasmcontroller_bench::{Site, sites};

use super::UNCHECKED_GROUP;
use crate::stage::{Stage, spec};

/// The check wants an odd number.
const VALID_REPLICAS: u32 = 1;
const INVALID_REPLICAS: u32 = 2;

pub struct Creates {
    checked: Target,
    unchecked: Target,
    run: usize,
}

struct Target {
    api: Api<Site>,
    kind: ApiResource,
}

/// The times are in milliseconds, and include those of the failures.
#[derive(Default)]
pub struct Timed {
    pub checked: Vec<f64>,
    pub unchecked: Vec<f64>,
    pub failures: usize,
}

impl Creates {
    pub fn new(stage: &Stage, checked_group: &str, run: usize) -> Self {
        let target = |group| Target { api: stage.sites(group), kind: sites(group) };
        Self { checked: target(checked_group), unchecked: target(UNCHECKED_GROUP), run }
    }

    pub async fn refuses_an_invalid_site(&self) -> bool {
        let site = Site::new("invalid", &self.checked.kind, spec(INVALID_REPLICAS));
        let reply = self.checked.api.create(&PostParams { dry_run: true, ..PostParams::default() }, &site).await;
        matches!(reply, Err(kube::Error::Api(status)) if status.code == 422 && status.message.contains("must be odd"))
    }

    /// One at a time, and at least one of each.
    pub async fn time(&self, time_for: Duration) -> Result<Timed> {
        let (started, mut timed) = (Instant::now(), Timed::default());
        while timed.checked.is_empty() || started.elapsed() < time_for {
            let name = format!("run-{}-{}", self.run, timed.checked.len());
            let (milliseconds, outcome) = self.unchecked.create(&name).await;
            outcome?;
            timed.unchecked.push(milliseconds);

            let (milliseconds, outcome) = self.checked.create(&name).await;
            timed.checked.push(milliseconds);
            if let Err(error) = outcome {
                eprintln!("A create failed: {error}");
                timed.failures += 1;
            }
        }
        Ok(timed)
    }
}

impl Target {
    async fn create(&self, name: &str) -> (f64, kube::Result<Site>) {
        let (site, started) = (Site::new(name, &self.kind, spec(VALID_REPLICAS)), Instant::now());
        let outcome = self.api.create(&PostParams::default(), &site).await;
        (started.elapsed().as_secs_f64() * 1e3, outcome)
    }
}
