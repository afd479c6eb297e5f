//! What one piece of work costs a contender and the API server.

use std::{slice, time::Duration};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{
    process::{self, Process},
    stage::Stage,
};

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Cost {
    /// Until the work is done. All the other figures are counted until the contender is at rest.
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub api_server_cpu_seconds: f64,
    /// Requests about one object in the parents' namespace.
    pub calls: usize,
    /// Those of them that were not reads.
    pub writes: usize,
    pub other_calls: usize,
}

/// The readings at the start of the work.
pub struct Meter {
    /// By the stage's clock.
    started_at: Duration,
    cpu_seconds: f64,
    api_server_cpu_seconds: f64,
}

impl Meter {
    /// `running` are the contender's processes, if they have started already.
    pub fn start(stage: &mut Stage, running: &[Process]) -> Result<Self> {
        stage.audit.count_afresh()?;
        Ok(Self {
            cpu_seconds: process::total(running, Process::cpu_seconds)?,
            api_server_cpu_seconds: stage.api_server_cpu_seconds()?,
            started_at: stage.clock.now(),
        })
    }

    /// Call this once the work is done. It waits until the contender is at rest.
    pub async fn stop(self, stage: &mut Stage, process: &mut Process) -> Result<Cost> {
        self.stop_all(stage, slice::from_mut(process)).await
    }

    pub async fn stop_all(self, stage: &mut Stage, processes: &mut [Process]) -> Result<Cost> {
        let seconds = self.seconds(stage);
        stage.until_all_at_rest(processes).await?;
        Ok(Cost { seconds, ..self.read(stage, processes)? })
    }

    /// The cost up to now.
    pub fn read(&self, stage: &mut Stage, processes: &[Process]) -> Result<Cost> {
        let api_server_cpu_seconds = stage.api_server_cpu_seconds()? - self.api_server_cpu_seconds;
        let seconds = self.seconds(stage);
        let sent = stage.audit.tally()?;
        Ok(Cost {
            seconds,
            cpu_seconds: process::total(processes, Process::cpu_seconds)? - self.cpu_seconds,
            api_server_cpu_seconds,
            calls: sent.calls,
            writes: sent.writes,
            other_calls: sent.other_calls,
        })
    }

    fn seconds(&self, stage: &Stage) -> f64 {
        (stage.clock.now() - self.started_at).as_secs_f64()
    }
}
