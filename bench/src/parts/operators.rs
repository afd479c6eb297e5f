//! Many operators, each for a kind of its own: as one manager each, and as the rules of one host.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{
    converge::has_created_all,
    cost::{Cost, Meter},
    rules,
};
use crate::{
    contender::{self, Contender},
    kit::Kit,
    process::{self, Process},
    stage::Stage,
};

pub const CONTENDERS: [Contender; 2] = [Contender::ControllerRuntime, Contender::Script];

#[derive(Debug, Serialize, Deserialize)]
pub struct Run {
    pub contender: Contender,
    pub creation: Cost,
    /// This and the next are sums over its processes.
    pub peak_mebibytes: f64,
    pub anonymous_mebibytes: f64,
    pub watches: isize,
}

pub async fn run(kit: &Kit, contender: Contender, operators: usize, parents: usize) -> Result<Run> {
    contender.build(kit)?;
    let mut stage = Stage::start(&kit.cache).await?;
    let parents_each = parents / operators;
    let groups = rules::set_up(&stage, operators, parents_each).await?;

    let meter = Meter::start(&mut stage, &[])?;
    let mut processes = Vec::new();
    if contender == Contender::ControllerRuntime {
        for group in &groups {
            // Nothing reads their metrics, and two that start together could be given the same free port.
            let flags = [format!("--group={group}"), "--metrics=0".into()];
            processes.push(contender::start_manager(kit, &stage, &flags)?.process);
        }
    } else {
        processes.push(contender::start_host(&stage, &[])?);
    }
    stage.until_all(&mut processes, |sent| has_created_all(sent, operators * parents_each)).await?;
    let run = Run {
        contender,
        creation: meter.stop_all(&mut stage, &mut processes).await?,
        peak_mebibytes: process::total(&processes, Process::peak_mebibytes)?,
        anonymous_mebibytes: process::total(&processes, Process::anonymous_mebibytes)?,
        watches: stage.audit.tally()?.watches.values().sum(),
    };
    stage.verify(&groups).await?;
    eprintln!("{run:.3?}");
    Ok(run)
}
