//! How many syncs of a costly hook the replicas get through, with a core each.

use std::{
    thread::available_parallelism,
    time::{Duration, Instant},
};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::sleep;
use wasmcontroller_bench::GROUP;

use super::until_each_holds_one_shard;
use crate::{
    contender::{self, Rule},
    kit::Kit,
    parts::resync::RESYNC,
    process::{self, Process},
    stage::{Stage, parent_name},
};

const SCRIPT: &str = include_str!("../../../controllers/js/costly.js");
/// More than a core can sync before the first is due again.
const PARENTS_PER_CORE: usize = 50;
const MOST_REPLICAS: usize = 4;

#[derive(Debug, Serialize, Deserialize)]
pub struct Throughput {
    pub replicas: usize,
    pub syncs_a_second: f64,
    pub cpu_milliseconds_a_sync: f64,
}

pub async fn run(kit: &Kit, time_each: Duration) -> Result<[Throughput; 2]> {
    let cores = available_parallelism()?.get().min(MOST_REPLICAS);
    let stage = Stage::start(&kit.cache).await?;
    stage.install_crd(GROUP).await?;
    stage.create_parents(GROUP, (0..cores * PARENTS_PER_CORE).map(parent_name), 1).await?;
    Rule { further_keys: json!({"children": [], "resync": RESYNC}), ..Rule::script(SCRIPT) }.install(&stage)?;
    Ok([measure(&stage, 1, time_each).await?, measure(&stage, cores, time_each).await?])
}

async fn measure(stage: &Stage, replicas: usize, time_for: Duration) -> Result<Throughput> {
    let flag = format!("--shards={replicas}");
    let hosts: Vec<Process> =
        (0..replicas).map(|core| contender::start_pinned_host(stage, core, &[&flag])).collect::<Result<_>>()?;
    until_each_holds_one_shard(&hosts).await?;
    for host in &hosts {
        // By then it has written the statuses, and only calls the hook.
        contender::until_syncs(host, contender::syncs(host).await? + 4 * PARENTS_PER_CORE).await?;
    }

    let read = async || {
        let mut syncs = 0;
        for host in &hosts {
            syncs += contender::syncs(host).await?;
        }
        anyhow::Ok((syncs as f64, process::total(&hosts, Process::cpu_seconds)?))
    };
    let (started, (syncs_before, cpu_before)) = (Instant::now(), read().await?);
    sleep(time_for).await;
    let (syncs, cpu) = read().await?;
    let throughput = Throughput {
        replicas,
        syncs_a_second: (syncs - syncs_before) / started.elapsed().as_secs_f64(),
        cpu_milliseconds_a_sync: 1e3 * (cpu - cpu_before) / (syncs - syncs_before),
    };
    hosts.into_iter().try_for_each(Process::terminate)?;
    Ok(throughput)
}
