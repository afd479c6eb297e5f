//! What a controller costs while nothing changes. All wait at the same time, each on a control plane of its own.

use std::{slice, time::Duration};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use super::{
    converge::{self, Job},
    cost::{Cost, Meter},
};
use crate::{contender::Contender, kit::Kit};

#[derive(Debug, Serialize, Deserialize)]
pub struct Run {
    pub contender: Contender,
    pub cost: Cost,
    /// What is resident at the end.
    pub mebibytes: f64,
}

pub async fn run(kit: &Kit, contenders: &[Contender], job: Job, idle_for: Duration) -> Result<Vec<Run>> {
    let mut idling = Vec::new();
    for &contender in contenders.iter().filter(|contender| **contender != Contender::Floor && !contender.is_bare()) {
        let mut stage = converge::set_up(kit, job, contender.build(kit)?.as_ref()).await?;
        let (running, _) = converge::create(kit, &mut stage, contender, job.parents).await?;
        // The process comes first, so that it is dropped before its control plane.
        idling.push((contender, running.process, stage));
    }

    let mut meters = Vec::new();
    for (_, process, stage) in &mut idling {
        meters.push(Meter::start(stage, slice::from_ref(process))?);
    }
    sleep(idle_for).await;
    let mut runs = Vec::new();
    for ((contender, process, stage), meter) in idling.iter_mut().zip(meters) {
        process.check_running()?;
        let cost = meter.read(stage, slice::from_ref(process))?;
        runs.push(Run { contender: *contender, cost, mebibytes: process.mebibytes_with_children()? });
    }
    eprintln!("{runs:.3?}");
    Ok(runs)
}
