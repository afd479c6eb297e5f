//! How soon an edit reaches its child: on an idle host, and on one that never catches up with its resyncs.

use std::{
    pin::pin,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use futures::{TryStreamExt, future::try_join};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api,
    api::{ListParams, Patch, PatchParams, WatchEvent, WatchParams},
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::sleep;
use wasmcontroller_bench::{GROUP, NAMESPACE};

use super::{
    converge::{self, Job},
    percentile,
};
use crate::{
    contender::{Contender, Rule, syncs, until_syncs},
    kit::{JAVASCRIPT, Kit},
    process::Process,
    stage::{Stage, parent_name},
};

/// Far less than a pass over every parent takes, so that resyncs are always waiting.
pub const RESYNC: &str = "1s";
const BETWEEN_EDITS: Duration = Duration::from_millis(10);

#[derive(Debug, Serialize, Deserialize)]
pub struct Resync {
    pub contender: Contender,
    /// In one pass over every parent.
    pub writes: usize,
    pub idle: Latency,
    pub busy: Latency,
    /// While the edits were being made.
    pub syncs_per_second: f64,
}

/// In milliseconds.
#[derive(Debug, Serialize, Deserialize)]
pub struct Latency {
    pub median: f64,
    pub p99: f64,
}

impl Latency {
    pub fn of(milliseconds: Vec<f64>) -> Self {
        Self { median: percentile(milliseconds.clone(), 50), p99: percentile(milliseconds, 99) }
    }
}

/// The hosts take turns on one set of parents, since they make the same children.
pub async fn run(kit: &Kit, contenders: &[Contender], parents: usize, edits: usize) -> Result<Vec<Resync>> {
    let mut stage =
        converge::set_up(kit, Job { parents, with_conditions: false }, Some(&Rule::script(JAVASCRIPT))).await?;
    converge::create(kit, &mut stage, Contender::Script, parents).await?;
    let mut runs = Vec::new();
    for &contender in contenders.iter().filter(|it| matches!(it, Contender::Module | Contender::Script)) {
        let rule = contender.build(kit)?.context("a host has a rule")?;
        rule.install(&stage)?;
        let (host, _) = converge::restart(kit, &mut stage, contender, parents).await?;
        runs.push(measure(&mut stage, contender, &host.process, rule, parents, edits).await?);
    }
    eprintln!("{runs:.1?}");
    Ok(runs)
}

async fn measure(
    stage: &mut Stage,
    contender: Contender,
    host: &Process,
    rule: Rule,
    parents: usize,
    edits: usize,
) -> Result<Resync> {
    let idle = Latency::of(time_edits(stage, "Hi", parents, edits).await?);

    // A new revision syncs every parent once, and only the pass after that is a resync.
    let first_pass = syncs(host).await? + parents;
    Rule { further_keys: json!({"resync": RESYNC}), ..rule }.install(stage)?;
    until_syncs(host, first_pass).await?;
    let writes_before = stage.audit.tally()?.writes;
    until_syncs(host, first_pass + parents).await?;
    let writes = stage.audit.tally()?.writes - writes_before;

    let (started, syncs_before) = (Instant::now(), syncs(host).await?);
    let busy = Latency::of(time_edits(stage, "Good day", parents, edits).await?);
    let syncs_per_second = (syncs(host).await? - syncs_before) as f64 / started.elapsed().as_secs_f64();
    Ok(Resync { contender, writes, idle, busy, syncs_per_second })
}

/// One edit at a time, each timed from before it is sent until a watch shows the child's change, in milliseconds.
pub async fn time_edits(stage: &Stage, greeting: &str, parents: usize, edits: usize) -> Result<Vec<f64>> {
    let names = (0..edits).map(|edit| parent_name(edit * parents / edits));
    time_edits_in(stage, NAMESPACE, greeting, names, BETWEEN_EDITS).await
}

pub async fn time_edits_in(
    stage: &Stage,
    namespace: &str,
    greeting: &str,
    names: impl Iterator<Item = String>,
    pause: Duration,
) -> Result<Vec<f64>> {
    let (sites, config_maps) =
        (stage.sites_in(namespace, GROUP), Api::<ConfigMap>::namespaced(stage.admin.clone(), namespace));
    let version = config_maps.list(&ListParams::default().limit(1)).await?.metadata.resource_version;
    let mut events = pin!(config_maps.watch(&WatchParams::default(), &version.unwrap_or_default()).await?);
    let (patch, options) = (Patch::Merge(json!({"spec": {"greeting": greeting}})), PatchParams::default());

    let mut milliseconds = Vec::new();
    for name in names {
        let is_changed = |child: &ConfigMap| {
            child.metadata.name.as_ref() == Some(&name) && child.data.iter().any(|data| data["GREETING"] == greeting)
        };
        let started = Instant::now();
        let seen = async {
            loop {
                match events.try_next().await?.with_context(|| format!("the ConfigMap {name} never changed"))? {
                    WatchEvent::Modified(child) if is_changed(&child) => return anyhow::Ok(started.elapsed()),
                    _ => {}
                }
            }
        };
        let (_, elapsed) = try_join(async { Ok(sites.patch(&name, &options, &patch).await?) }, seen).await?;
        milliseconds.push(elapsed.as_secs_f64() * 1e3);
        sleep(pause).await;
    }
    Ok(milliseconds)
}
