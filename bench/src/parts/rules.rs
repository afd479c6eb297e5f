//! One host with many rules, each with its own kind of parent and its own script.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use wasmcontroller_bench::GROUP;

use crate::{
    contender::{self, Rule},
    kit::{self, Kit},
    stage::{Stage, parent_name},
};

pub const PARENTS_PER_RULE: usize = 10;

#[derive(Debug, Serialize, Deserialize)]
pub struct Run {
    pub peak_mebibytes: f64,
    pub kinds_watched: usize,
    pub most_watches_of_a_kind: isize,
}

pub async fn run(kit: &Kit, rules: usize) -> Result<Run> {
    let mut stage = Stage::start(&kit.cache).await?;
    let groups = set_up(&stage, rules, PARENTS_PER_RULE).await?;

    let mut host = contender::start_host(&stage, &[])?;
    stage.until(&mut host, |sent| sent.parents_with_status.len() >= rules * PARENTS_PER_RULE).await?;
    stage.until_at_rest(&mut host).await?;
    stage.verify(&groups).await?;
    let watches = &stage.audit.tally()?.watches;
    let run = Run {
        peak_mebibytes: host.peak_mebibytes()?,
        kinds_watched: watches.len(),
        most_watches_of_a_kind: watches.values().copied().max().unwrap_or_default(),
    };
    eprintln!("{run:.1?}");
    Ok(run)
}

/// Makes the kinds, their parents and their rules. Returns the group of each kind.
pub async fn set_up(stage: &Stage, rules: usize, parents_each: usize) -> Result<Vec<String>> {
    let groups: Vec<String> = (0..rules).map(|rule| format!("r{rule}.{GROUP}")).collect();
    for (index, group) in groups.iter().enumerate() {
        stage.install_crd(group).await?;
        let script = format!("{}export const rule = {index};\n", kit::JAVASCRIPT);
        Rule { name: format!("site-{index}"), group: group.clone(), ..Rule::script(&script) }.install(stage)?;
    }
    for (index, group) in groups.iter().enumerate() {
        let first = index * parents_each;
        stage.create_parents(group, (first..first + parents_each).map(parent_name), 2).await?;
    }
    Ok(groups)
}
