//! The job itself: the parents exist, and a contender starts and serves them all. Then all are edited, and it is restarted.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use wasmcontroller_bench::{BARE_HOST_HAS_SYNCED, GROUP};

use super::cost::{Cost, Meter};
use crate::{
    audit::Tally,
    contender::{Contender, Rule, Running},
    kit::Kit,
    stage::{Stage, parent_name},
};

const CHILDREN_PER_PARENT: usize = 3;

#[derive(Clone, Copy)]
pub struct Job {
    pub parents: usize,
    pub with_conditions: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Run {
    pub contender: Contender,
    pub parents: usize,
    pub creation: Cost,
    /// The floor is not a controller, so it has neither this nor a restart.
    pub edit: Option<Cost>,
    pub restart: Option<Cost>,
    /// The highest in all three.
    pub peak_mebibytes: f64,
    /// After the creation.
    pub anonymous_mebibytes: f64,
}

pub async fn run(kit: &Kit, contender: Contender, job: Job) -> Result<Run> {
    let run = measure(kit, contender, job).await;
    let run = run.with_context(|| format!("{}, {} parents", contender.label(), job.parents))?;
    eprintln!("{run:.3?}");
    Ok(run)
}

async fn measure(kit: &Kit, contender: Contender, job: Job) -> Result<Run> {
    let parents = job.parents;
    let rule = contender.build(kit)?;
    let mut stage = set_up(kit, job, rule.as_ref()).await?;
    let (mut running, creation) = create(kit, &mut stage, contender, parents).await?;
    let mut run = Run {
        contender,
        parents,
        creation,
        edit: None,
        restart: None,
        peak_mebibytes: running.process.peak_mebibytes()?,
        anonymous_mebibytes: running.process.anonymous_mebibytes()?,
    };
    if contender != Contender::Floor {
        run.edit = Some(edit_all(&mut stage, &mut running, parents).await?);
        let peak_before_restart = running.process.peak_mebibytes()?;
        drop(running);
        let cost;
        (running, cost) = restart(kit, &mut stage, contender, parents).await?;
        run.restart = Some(cost);
        run.peak_mebibytes = peak_before_restart.max(running.process.peak_mebibytes()?);
    }
    stage.verify(&[GROUP.into()]).await?;
    Ok(run)
}

/// A control plane with the parents on it, and the rule in the host's folder.
pub async fn set_up(kit: &Kit, job: Job, rule: Option<&Rule>) -> Result<Stage> {
    let mut stage = Stage::start(&kit.cache).await?;
    stage.with_conditions = job.with_conditions;
    stage.install_crd(GROUP).await?;
    stage.create_parents(GROUP, (0..job.parents).map(parent_name), 2).await?;
    rule.iter().try_for_each(|rule| rule.install(&stage))?;
    Ok(stage)
}

/// Starts the contender, and waits until it has written every child and status.
pub async fn create(kit: &Kit, stage: &mut Stage, contender: Contender, parents: usize) -> Result<(Running, Cost)> {
    let meter = Meter::start(stage, &[])?;
    let mut running = contender.start(kit, stage)?;
    stage.until(&mut running.process, |sent| has_created_all(sent, parents)).await?;
    let cost = meter.stop(stage, &mut running.process).await?;
    Ok((running, cost))
}

pub fn has_created_all(sent: &Tally, parents: usize) -> bool {
    sent.created >= CHILDREN_PER_PARENT * parents && sent.parents_with_status.len() >= parents
}

/// Every contender writes the status last, with the generation that the edit has raised.
async fn edit_all(stage: &mut Stage, running: &mut Running, parents: usize) -> Result<Cost> {
    let meter = Meter::start(stage, std::slice::from_ref(&running.process))?;
    stage.edit_parents((0..parents).map(parent_name)).await?;
    stage.until(&mut running.process, |sent| sent.parents_with_status.len() >= parents).await?;
    meter.stop(stage, &mut running.process).await
}

/// Starts the contender again, and waits until it has made sure of every parent's children.
pub async fn restart(kit: &Kit, stage: &mut Stage, contender: Contender, parents: usize) -> Result<(Running, Cost)> {
    stage.until_no_watches().await?;
    let meter = Meter::start(stage, &[])?;
    let mut running = contender.start(kit, stage)?;
    if matches!(contender, Contender::KubeRs | Contender::Kopf) {
        stage.until(&mut running.process, |sent| sent.children_applied.len() >= CHILDREN_PER_PARENT * parents).await?;
    } else if contender.is_bare() {
        running.until("every parent is synced", async |it| Ok(it.process.log().contains(BARE_HOST_HAS_SYNCED))).await?;
    } else {
        // The others write nothing, so only their metrics tell. Those are served by the time that they watch.
        stage.until(&mut running.process, |sent| sent.watches.values().any(|open| *open > 0)).await?;
        running.until("every parent is synced", async |it| Ok(it.syncs().await? >= parents)).await?;
    }
    let cost = meter.stop(stage, &mut running.process).await?;
    Ok((running, cost))
}
