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
    turns::take_turns,
};

const CHILDREN_PER_PARENT: usize = 3;
/// How many times a restart is timed in each round.
const RESTARTS: usize = 3;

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

/// One round, in which the contenders take turns.
pub async fn run(kit: &Kit, contenders: &[Contender], job: Job) -> Result<Vec<Run>> {
    let naming = |contender: Contender| format!("{}, {} parents", contender.label(), job.parents);
    let mut stages = Vec::new();
    for contender in contenders {
        let stage = set_up(kit, job, contender.build(kit)?.as_ref()).await?;
        stage.clock.pause()?;
        stages.push(stage);
    }

    let work = contenders.iter().zip(&mut stages).map(|(&contender, stage)| {
        let clock = stage.clock.clone();
        (clock, async move { create_and_edit(kit, stage, contender, job.parents).await.context(naming(contender)) })
    });
    let mut runs = take_turns(work).await?;

    // A restart is over within a few turns, and its timers would run on during the pauses. So it is run whole.
    let mut restarts = vec![Vec::new(); runs.len()];
    for attempt in 0..RESTARTS {
        for ((run, stage), costs) in runs.iter_mut().zip(&mut stages).zip(&mut restarts) {
            if attempt < restarts_of(run.contender) {
                costs.push(restart_alone(kit, stage, run).await.context(naming(run.contender))?);
            }
        }
    }

    for ((run, stage), costs) in runs.iter_mut().zip(stages).zip(restarts) {
        run.restart = typical_restart(costs);
        stage.clock.resume()?;
        stage.verify(&[GROUP.into()]).await.context(naming(run.contender))?;
        eprintln!("{run:.3?}");
    }
    Ok(runs)
}

async fn create_and_edit(kit: &Kit, stage: &mut Stage, contender: Contender, parents: usize) -> Result<Run> {
    stage.until_server_at_rest().await?;
    let (mut running, creation) = create(kit, stage, contender, parents).await?;
    let anonymous_mebibytes = running.process.anonymous_mebibytes()?;
    let edit = if contender == Contender::Floor { None } else { Some(edit_all(stage, &mut running, parents).await?) };
    let peak_mebibytes = running.process.peak_mebibytes()?;
    Ok(Run { contender, parents, creation, edit, restart: None, peak_mebibytes, anonymous_mebibytes })
}

fn restarts_of(contender: Contender) -> usize {
    match contender {
        Contender::Floor => 0,
        // It takes many times as long as the others, so one restart tells enough.
        _ if contender.applies_on_restart() => 1,
        _ => RESTARTS,
    }
}

/// Resumes a paused stage for one restart, which may raise the run's peak of memory.
async fn restart_alone(kit: &Kit, stage: &mut Stage, run: &mut Run) -> Result<Cost> {
    stage.clock.resume()?;
    stage.until_server_at_rest().await?;
    let (running, cost) = restart(kit, stage, run.contender, run.parents).await?;
    run.peak_mebibytes = run.peak_mebibytes.max(running.process.peak_mebibytes()?);
    drop(running);
    stage.clock.pause()?;
    Ok(cost)
}

/// The restart with the median time, but with the most writes that any of them made.
fn typical_restart(mut restarts: Vec<Cost>) -> Option<Cost> {
    let writes = restarts.iter().map(|restart| restart.writes).max()?;
    restarts.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    Some(Cost { writes, ..restarts[restarts.len() / 2] })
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
    if contender.applies_on_restart() {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_in_any_restart_shows_in_the_typical_one() {
        let restart = |(seconds, writes)| Cost { seconds, writes, ..Cost::default() };
        let typical = typical_restart([(9.0, 1), (1.0, 0), (2.0, 0)].map(restart).into()).unwrap();
        assert_eq!((typical.seconds, typical.writes), (2.0, 1));
    }
}
