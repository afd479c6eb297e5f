//! Three replicas with a shard each, beside a single host.

mod churn;
mod throughput;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tokio::time::sleep;
use wasmcontroller_bench::{GROUP, NAMESPACE};
use wasmcontroller_core::{
    k8s::kind::Kind,
    shard::{Bucket, Shard},
};

pub use self::{churn::Churn, throughput::Throughput};
use super::{Sizes, converge::has_created_all, resync::time_edits_in};
use crate::{
    audit::Tally,
    contender::{self, Rule},
    kit::{JAVASCRIPT, Kit},
    process::Process,
    stage::{Stage, parent_name},
};

pub const REPLICAS: u8 = 3;
const DEADLINE: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(100);

#[derive(Debug, Serialize, Deserialize)]
pub struct Run {
    pub single: Creation,
    pub sharded: Creation,
    /// The highest that was borne, if any was.
    pub churn: Option<Churn>,
    /// With a tenth of the parents, and with all.
    pub handovers: [Handover; 2],
    /// With one replica, and with one for each core.
    pub throughput: [Throughput; 2],
}

/// The hosts are running already when the parents are created.
#[derive(Debug, Serialize, Deserialize)]
pub struct Creation {
    pub seconds: f64,
    pub api_server_cpu_seconds: f64,
    pub calls_a_parent: f64,
    /// This and the next are those of the replica that took most.
    pub cpu_seconds: f64,
    pub mebibytes_above_idle: f64,
}

/// The seconds from the signal until an edit of one of that replica's parents has reached its child.
#[derive(Debug, Serialize, Deserialize)]
pub struct Handover {
    pub parents: usize,
    pub after_exit: f64,
    pub after_kill: f64,
}

pub async fn run(kit: &Kit, sizes: Sizes) -> Result<Run> {
    let parents = sizes.sharded_parents();
    let (_, _, single) = create(kit, 1, parents).await?;

    let (replicas, stage, sharded) = create(kit, REPLICAS, parents).await?;
    let churn = churn::highest(&stage, parents, sizes.churn_time()).await?;
    let with_all = hand_over(stage, replicas, parents).await?;

    // Every shard needs a parent to edit.
    let few = (parents / 10).max(30);
    let (replicas, stage, _) = create(kit, REPLICAS, few).await?;
    let handovers = [hand_over(stage, replicas, few).await?, with_all];

    let run = Run { single, sharded, churn, handovers, throughput: throughput::run(kit, sizes.churn_time()).await? };
    eprintln!("{run:.2?}");
    Ok(run)
}

/// A single host runs without shards.
async fn create(kit: &Kit, replicas: u8, parents: usize) -> Result<(Vec<Process>, Stage, Creation)> {
    let mut stage = Stage::start(&kit.cache).await?;
    stage.install_crd(GROUP).await?;
    Rule::script(JAVASCRIPT).install(&stage)?;
    let flag = if replicas == 1 { "--leader-elect".to_owned() } else { format!("--shards={replicas}") };
    let mut hosts = (0..replicas).map(|_| contender::start_host(&stage, &[&flag])).collect::<Result<Vec<_>>>()?;
    if replicas > 1 {
        until_each_holds_one_shard(&hosts).await?;
    }
    let watches_parents = |sent: &Tally| sent.watches.get(&format!("sites.{GROUP}")) == Some(&replicas.into());
    stage.until_all(&mut hosts, watches_parents).await?;
    stage.until_all_at_rest(&mut hosts).await?;

    let idle = hosts.iter().map(|host| Ok((host.cpu_seconds()?, host.mebibytes_with_children()?)));
    let idle: Vec<(f64, f64)> = idle.collect::<Result<_>>()?;
    stage.audit.count_afresh()?;
    let (started, server_before) = (Instant::now(), stage.api_server_cpu_seconds()?);
    stage.create_parents(GROUP, (0..parents).map(parent_name), 2).await?;
    stage.until_all(&mut hosts, |sent| has_created_all(sent, parents)).await?;
    let seconds = started.elapsed().as_secs_f64();
    stage.until_all_at_rest(&mut hosts).await?;

    let mut creation = Creation {
        seconds,
        api_server_cpu_seconds: stage.api_server_cpu_seconds()? - server_before,
        calls_a_parent: stage.audit.tally()?.calls as f64 / parents as f64,
        cpu_seconds: 0.0,
        mebibytes_above_idle: 0.0,
    };
    for (host, (idle_cpu, idle_memory)) in hosts.iter().zip(idle) {
        creation.cpu_seconds = creation.cpu_seconds.max(host.cpu_seconds()? - idle_cpu);
        creation.mebibytes_above_idle = creation.mebibytes_above_idle.max(host.peak_mebibytes()? - idle_memory);
    }
    stage.verify(&[GROUP.into()]).await?;
    eprintln!("{replicas} of {parents}: {creation:.2?}");
    Ok((hosts, stage, creation))
}

/// Empty until the host listens.
async fn shards_of(host: &Process) -> Vec<u8> {
    let held = contender::by_rule(host, "wasmcontroller_shard_held").await.unwrap_or_default();
    held.keys().filter_map(|number| number.parse().ok()).collect()
}

async fn until_each_holds_one_shard(hosts: &[Process]) -> Result<()> {
    let started = Instant::now();
    loop {
        let mut settled = 0;
        for host in hosts {
            settled += usize::from(shards_of(host).await.len() == 1);
        }
        if settled == hosts.len() {
            return Ok(());
        }
        ensure!(started.elapsed() < DEADLINE, "the shares are not even:\n{}", hosts[0].last_words());
        sleep(POLL).await;
    }
}

/// One replica exits, another takes its place, and then one is killed.
async fn hand_over(mut stage: Stage, mut replicas: Vec<Process>, parents: usize) -> Result<Handover> {
    stage.until_all_at_rest(&mut replicas).await?;
    let after_exit = time_until_served(&stage, replicas.remove(0), parents, Process::terminate).await?;
    replicas.push(contender::start_host(&stage, &[&format!("--shards={REPLICAS}")])?);
    until_each_holds_one_shard(&replicas).await?;
    stage.until_all_at_rest(&mut replicas).await?;
    let kill = |replica| {
        drop(replica);
        Ok(())
    };
    let after_kill = time_until_served(&stage, replicas.remove(0), parents, kill).await?;
    stage.until_all_at_rest(&mut replicas).await?;
    stage.verify(&[GROUP.into()]).await?;
    Ok(Handover { parents, after_exit, after_kill })
}

/// The parent is the one in the middle of the shard, which the next holder syncs in the order of their names.
async fn time_until_served(
    stage: &Stage,
    replica: Process,
    parents: usize,
    stop: fn(Process) -> Result<()>,
) -> Result<f64> {
    let shard =
        Shard { number: *shards_of(&replica).await.first().context("a replica has no shard")?, count: REPLICAS };
    let kind = Kind::new(&format!("{GROUP}/v1"), "Site", "sites", true);
    let is_in_shard = |name: &String| shard.contains(Bucket::of_name(&kind, Some(NAMESPACE), name));
    let mut names: Vec<String> = (0..parents).map(parent_name).filter(is_in_shard).collect();
    let middle = names.split_off(names.len() / 2).into_iter().take(1);

    let started = Instant::now();
    stop(replica)?;
    time_edits_in(stage, NAMESPACE, &format!("Moved at {started:?}"), middle, Duration::ZERO).await?;
    Ok(started.elapsed().as_secs_f64())
}
