//! The job itself: the parents exist, a contender starts and serves them all, and then it is restarted.

use std::time::Instant;

use anyhow::{Context, Result};
use serde::Serialize;
use wasmcontroller_bench::GROUP;

use super::resync::{self, Resync};
use crate::{
    audit::Tally,
    contender::{Contender, until_syncs},
    kit::Kit,
    stage::{Stage, parent_name},
};

#[derive(Debug, Serialize)]
pub struct Run {
    pub contender: Contender,
    pub parents: usize,
    /// From the start of the process until every child and status has been written.
    pub seconds: f64,
    /// This and the calls are counted until the contender is at rest.
    pub cpu_seconds: f64,
    pub calls_per_parent: f64,
    pub other_calls: usize,
    /// The higher of the first run's and the restart's.
    pub peak_mebibytes: f64,
    /// The floor is not a controller, so it is not restarted. At the larger size, only the host is.
    pub restart_writes: Option<usize>,
    pub resync: Option<Resync>,
}

pub async fn run(kit: &Kit, contender: Contender, parents: usize, edits: usize) -> Result<Run> {
    measure(kit, contender, parents, edits).await.with_context(|| format!("{}, {parents} parents", contender.label()))
}

async fn measure(kit: &Kit, contender: Contender, parents: usize, edits: usize) -> Result<Run> {
    let rule = contender.rule(kit)?;
    let mut stage = Stage::start(&kit.cache).await?;
    stage.install_crd(GROUP).await?;
    stage.create_parents(GROUP, (0..parents).map(parent_name), 2).await?;
    rule.iter().try_for_each(|rule| rule.install(&stage))?;

    let started = Instant::now();
    let mut process = contender.start(kit, &stage)?;
    stage.until(&mut process, |sent| sent.created >= 3 * parents && sent.parents_with_status.len() >= parents).await?;
    let seconds = started.elapsed().as_secs_f64();
    stage.until_at_rest(&mut process).await?;
    let sent = stage.audit.tally()?;
    let mut run = Run {
        contender,
        parents,
        seconds,
        cpu_seconds: process.cpu_seconds()?,
        calls_per_parent: sent.calls as f64 / parents as f64,
        other_calls: sent.other_calls,
        peak_mebibytes: process.peak_mebibytes()?,
        restart_writes: None,
        resync: None,
    };
    stage.verify(&[GROUP.into()]).await?;
    if contender == Contender::Floor || (edits > 0 && rule.is_none()) {
        return Ok(run);
    }

    let watches_parents = |sent: &Tally| sent.watches.get(&format!("sites.{GROUP}")) > Some(&0);
    drop(process);
    stage.until_no_watches().await?;
    let writes_before = stage.audit.tally()?.writes;
    let mut process = contender.start(kit, &stage)?;
    stage.until(&mut process, watches_parents).await?;
    if rule.is_some() {
        // Or having written nothing would prove nothing.
        until_syncs(&process, parents).await?;
    }
    stage.until_at_rest(&mut process).await?;
    run.restart_writes = Some(stage.audit.tally()?.writes - writes_before);
    run.peak_mebibytes = run.peak_mebibytes.max(process.peak_mebibytes()?);

    if let Some(rule) = rule.filter(|_| edits > 0) {
        run.resync = Some(resync::run(&mut stage, &process, rule, parents, edits).await?);
    }
    Ok(run)
}
