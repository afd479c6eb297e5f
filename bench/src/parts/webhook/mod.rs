//! How long a create takes with a validating webhook: in the host, and in a controller-runtime manager.

mod creates;
mod server;

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use wasmcontroller_bench::{CONCURRENCY, GROUP};

use self::creates::Creates;
pub use self::server::Server;
use super::resync::{Latency, time_edits};
use crate::{
    kit::Kit,
    stage::{Stage, parent_name},
};

/// The Sites of this group have no webhook.
const UNCHECKED_GROUP: &str = "unchecked.bench.example.com";
/// The sync of this group's Sites never returns.
const SPINNING_GROUP: &str = "spins.bench.example.com";

/// What else the process that answers the webhook is doing.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Load {
    Idle,
    Resync,
    Spinning,
}

impl Load {
    pub const ALL: [Self; 3] = [Self::Idle, Self::Resync, Self::Spinning];

    pub fn label(self) -> &'static str {
        match self {
            Self::Idle => "Idle",
            Self::Resync => "Resync",
            Self::Spinning => "A sync spins",
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Run {
    pub server: Server,
    pub load: Load,
    pub checked: Latency,
    /// Of the creates with no webhook that were made in between.
    pub unchecked: Latency,
    /// How many there were of each.
    pub creates: usize,
    /// The checked ones that were refused or timed out. All are valid.
    pub failures: usize,
    pub cores: f64,
    /// Only for a resync.
    pub syncs_per_second: Option<f64>,
}

/// Runs every round, because making the parents takes longer than one does.
pub async fn run(kit: &Kit, parents: usize, rounds: u8, time_for: Duration) -> Result<Vec<Run>> {
    kit.controller_runtime()?;
    let mut stage = Stage::start(&kit.cache).await?;
    for group in [GROUP, UNCHECKED_GROUP, SPINNING_GROUP].into_iter().chain(Server::ALL.map(Server::checked_group)) {
        stage.install_crd(group).await?;
    }
    stage.create_parents(GROUP, (0..parents).map(parent_name), 2).await?;
    stage.create_parents(SPINNING_GROUP, (parents..).take(CONCURRENCY.into()).map(parent_name), 2).await?;
    server::make_children(&mut stage, parents).await?;

    let (mut runs, mut servers) = (Vec::new(), Server::ALL);
    for _ in 0..rounds {
        for load in Load::ALL {
            for server in servers {
                let run = measure(kit, &stage, server, load, parents, time_for, runs.len()).await;
                let run = run.with_context(|| format!("{}, {load:?}", server.label()))?;
                eprintln!("{run:.2?}");
                runs.push(run);
            }
        }
        servers.reverse();
    }
    Ok(runs)
}

/// `number` keeps the names and the edit of one run apart from those of the others.
async fn measure(
    kit: &Kit,
    stage: &Stage,
    server: Server,
    load: Load,
    parents: usize,
    time_for: Duration,
    number: usize,
) -> Result<Run> {
    let mut running = server::start(kit, stage, server, load).await?;
    let creates = Creates::new(stage, server.checked_group(), number);
    running.until("the webhook refuses a Site", async |_| Ok(creates.refuses_an_invalid_site().await)).await?;
    match load {
        Load::Idle => {}
        Load::Resync => {
            running.until("every parent is synced", async |it| Ok(it.syncs().await? >= parents)).await?;
            // A reconciler that did nothing would be a light load.
            time_edits(stage, &format!("Hello {number}"), parents, 1).await?;
        }
        Load::Spinning => {
            let spun = running.process.cpu_seconds()? + 1.0;
            running.until("the sync spins", async |it| Ok(it.process.cpu_seconds()? > spun)).await?;
        }
    }

    let syncs = async || anyhow::Ok(if load == Load::Resync { Some(running.syncs().await?) } else { None });
    let (syncs_before, cpu_before, started) = (syncs().await?, running.process.cpu_seconds()?, Instant::now());
    let timed = creates.time(time_for).await?;
    let (cpu, seconds) = (running.process.cpu_seconds()? - cpu_before, started.elapsed().as_secs_f64());
    let syncs_per_second = syncs().await?.zip(syncs_before).map(|(after, before)| (after - before) as f64 / seconds);
    // A webhook that had been unregistered in the meantime would have been very quick.
    running.until("the webhook still refuses a Site", async |_| Ok(creates.refuses_an_invalid_site().await)).await?;
    Ok(Run {
        server,
        load,
        creates: timed.checked.len(),
        checked: Latency::of(timed.checked),
        unchecked: Latency::of(timed.unchecked),
        failures: timed.failures,
        cores: cpu / seconds,
        syncs_per_second,
    })
}
