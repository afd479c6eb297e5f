//! Edits parents at a steady rate, whether or not the hosts keep up, and raises that until it is too much.

use std::{
    collections::HashMap,
    pin::pin,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use futures::{TryStreamExt, future::try_join, stream::FuturesUnordered};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, ResourceExt,
    api::{ListParams, Patch, PatchParams, WatchEvent, WatchParams},
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::sleep_until;
use wasmcontroller_bench::{GROUP, NAMESPACE};

use crate::{
    parts::resync::Latency,
    stage::{Stage, parent_name},
};

/// Edits a second.
const STEP: usize = 20;
/// Past the rate that the machine bears, the wait grows for as long as the edits go on. This is the sign of that.
const LONGEST_MEDIAN_MILLISECONDS: f64 = 1000.0;

#[derive(Debug, Serialize, Deserialize)]
pub struct Churn {
    pub edits_a_second: usize,
    /// From when an edit was due until a watch showed its child's change.
    pub latency: Latency,
}

pub async fn highest(stage: &Stage, parents: usize, time_each: Duration) -> Result<Option<Churn>> {
    let mut borne = None;
    for edits_a_second in (STEP..).step_by(STEP) {
        let edits = (edits_a_second as f64 * time_each.as_secs_f64()) as usize;
        if edits > parents {
            break;
        }
        let churn = Churn { edits_a_second, latency: time_edits(stage, parents, edits, edits_a_second).await? };
        eprintln!("{churn:.0?}");
        if churn.latency.median > LONGEST_MEDIAN_MILLISECONDS {
            break;
        }
        borne = Some(churn);
    }
    Ok(borne)
}

async fn time_edits(stage: &Stage, parents: usize, edits: usize, edits_a_second: usize) -> Result<Latency> {
    let (sites, config_maps) = (stage.sites(GROUP), Api::<ConfigMap>::namespaced(stage.admin.clone(), NAMESPACE));
    let version = config_maps.list(&ListParams::default().limit(1)).await?.metadata.resource_version;
    let mut events = pin!(config_maps.watch(&WatchParams::default(), &version.unwrap_or_default()).await?);
    let patch = Patch::Merge(json!({"spec": {"greeting": format!("{edits_a_second} a second")}}));

    let (started, interval) = (Instant::now(), Duration::from_secs(1).div_f64(edits_a_second as f64));
    let schedule =
        (0..edits).map(|edit| (parent_name(edit * parents / edits), started + interval.mul_f64(edit as f64)));
    let mut due: HashMap<String, Instant> = schedule.collect();
    let edit = async |(name, at): (String, Instant)| {
        sleep_until(at.into()).await;
        anyhow::Ok(sites.patch(&name, &PatchParams::default(), &patch).await.map(drop)?)
    };
    let send = due.clone().into_iter().map(edit).collect::<FuturesUnordered<_>>().try_collect::<()>();
    let watch = async {
        let mut milliseconds = Vec::new();
        while !due.is_empty() {
            if let WatchEvent::Modified(child) = events.try_next().await?.context("a ConfigMap never changed")? {
                milliseconds.extend(due.remove(&child.name_any()).map(|at| at.elapsed().as_secs_f64() * 1e3));
            }
        }
        Ok(milliseconds)
    };
    Ok(Latency::of(try_join(send, watch).await?.1))
}
