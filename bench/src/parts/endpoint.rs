//! One healthy rule beside another, whose parents each keep a record in a slow service.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::json;
use wasmcontroller_bench::GROUP;

use super::resync::{Latency, time_edits};
use crate::{
    contender::{self, Rule},
    kit::{self, Kit},
    slow_service::SlowService,
    stage::{Stage, parent_name},
};

const SCRIPT: &str = include_str!("../../controllers/records/hook.js");
/// The healthy rule is edited in batches of this many, with a look at the other's progress in between.
const EDITS_PER_BATCH: usize = 10;
const DEADLINE: Duration = Duration::from_secs(1800);

#[derive(Debug, Serialize, Deserialize)]
pub struct Run {
    pub idle: Latency,
    pub busy: Latency,
    /// Until every record has been written and read back.
    pub seconds: f64,
    pub requests_per_parent: f64,
    pub connections: usize,
    pub idle_threads: usize,
    pub busy_threads: usize,
    pub peak_mebibytes: f64,
}

/// The healthy rule has `edits` parents, and the other has `parents`.
pub async fn run(kit: &Kit, parents: usize, edits: usize) -> Result<Run> {
    let (mut stage, service) = (Stage::start(&kit.cache).await?, SlowService::start().await?);
    let slow = Rule {
        name: "records".into(),
        group: format!("records.{GROUP}"),
        further_keys: json!({"children": [], "endpoints": {"records": {"url": format!("http://{}/", service.address)}}}),
        ..Rule::script(SCRIPT)
    };
    stage.install_crd(&slow.group).await?;
    stage.create_parents(&slow.group, (edits..edits + parents).map(parent_name), 1).await?;
    stage.install_crd(GROUP).await?;
    stage.create_parents(GROUP, (0..edits).map(parent_name), 2).await?;
    Rule::script(kit::JAVASCRIPT).install(&stage)?;

    let mut host = contender::start_host(&stage, &[&format!("--allow-http={}", service.address)])?;
    stage.until(&mut host, |sent| sent.parents_with_status.len() >= edits).await?;
    stage.until_at_rest(&mut host).await?;
    let idle = Latency::of(time_edits(&stage, "Hi", edits, edits).await?);
    let idle_threads = host.threads()?;

    slow.install(&stage)?;
    let (started, mut busy, mut busy_threads) = (Instant::now(), Vec::new(), 0);
    while service.seen(|seen| seen.confirmed.len()) < parents {
        host.check_running()?;
        ensure!(started.elapsed() < DEADLINE, "it is not done after {DEADLINE:?}:\n{}", host.last_words());
        busy.extend(time_edits(&stage, &format!("Hello {}", busy.len()), edits, EDITS_PER_BATCH.min(edits)).await?);
        busy_threads = busy_threads.max(host.threads()?);
    }
    let seconds = started.elapsed().as_secs_f64();

    // Each status write brings one more sync, which reads once more.
    stage.until(&mut host, |sent| sent.parents_with_status.len() >= edits + parents).await?;
    while service.is_busy().await {}
    contender::syncs(&host).await?;
    let (requests, writes, connections) = service.seen(|seen| (seen.requests, seen.writes, seen.connections));
    ensure!(writes == parents, "the service got {writes} writes for {parents} parents");
    let run = Run {
        idle,
        busy: Latency::of(busy),
        seconds,
        requests_per_parent: requests as f64 / parents as f64,
        connections,
        idle_threads,
        busy_threads,
        peak_mebibytes: host.peak_mebibytes()?,
    };
    eprintln!("{run:.1?}");
    Ok(run)
}
