//! Starting each contender.

use std::{
    collections::BTreeMap,
    fs,
    path::PathBuf,
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use http::Method;
use k8s_openapi::ByteString;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};
use wasmcontroller_bench::{CONCURRENCY, CONDITIONS_FLAG, GROUP};
use wasmcontroller_control_plane::free_address;
use wasmcontroller_core::marks::RULE_LABEL;

use crate::{
    http::Connection,
    kit::{self, Kit},
    process::Process,
    stage::{HOST_NAMESPACE, Stage},
};

const CONTROLLERS: &str = "controllers";
const DEADLINE: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ValueEnum)]
pub enum Contender {
    Floor,
    ControllerRuntime,
    KubeRs,
    Kopf,
    /// The host, with a Rust module
    Module,
    /// The host, with a JavaScript script
    Script,
    /// The host's requests and hook calls without its decisions, with the Rust module
    BareModule,
    /// The same, with the script
    BareScript,
}

impl Contender {
    /// The controllers that users would write without the host.
    pub const PEERS: [Self; 3] = [Self::ControllerRuntime, Self::KubeRs, Self::Kopf];

    pub fn is_bare(self) -> bool {
        matches!(self, Self::BareModule | Self::BareScript)
    }

    /// Whether it cannot tell a child that is already right, and so applies them all after a restart.
    pub fn applies_on_restart(self) -> bool {
        matches!(self, Self::KubeRs | Self::Kopf)
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::Floor => "Floor",
            Self::ControllerRuntime => "controller-runtime",
            Self::KubeRs => "kube-rs",
            Self::Kopf => "Kopf",
            Self::Module => "Host, Rust",
            Self::Script => "Host, JavaScript",
            Self::BareModule => "Bare host, Rust",
            Self::BareScript => "Bare host, JavaScript",
        }
    }

    /// Builds what it runs. Returns the rule, if this is the host or the bare host.
    pub fn build(self, kit: &Kit) -> Result<Option<Rule>> {
        if self == Self::ControllerRuntime {
            kit.controller_runtime()?;
        }
        Ok(match self {
            Self::Module | Self::BareModule => {
                Some(Rule { file: "hook.wasm", module: kit.built("rust")?, ..Rule::script("") })
            }
            Self::Script | Self::BareScript => Some(Rule::script(kit::JAVASCRIPT)),
            Self::Floor | Self::ControllerRuntime | Self::KubeRs | Self::Kopf => None,
        })
    }

    pub fn start(self, kit: &Kit, stage: &Stage) -> Result<Running> {
        let mut command = match self {
            Self::Floor => Command::new(kit::sibling("bench-floor")?),
            Self::KubeRs => Command::new(kit::sibling("bench-kube-rs")?),
            Self::BareModule | Self::BareScript => {
                let rule = self.build(kit)?.context("the bare host has no rule")?;
                let mut bare = Command::new(kit::sibling("bench-bare")?);
                bare.arg(rule.folder(stage).join(rule.file));
                bare
            }
            Self::Kopf => {
                let mut kopf = Command::new(&kit.kopf);
                kopf.args(["run", "--standalone", "--all-namespaces", "--quiet"]).arg(kit::controller("kopf/sites.py"));
                kopf.env("PYTHONPATH", kit::controller("python")).env("PYTHONDONTWRITEBYTECODE", "1");
                kopf.env("BENCH_AUTHORITY", stage.file("authority.pem"));
                kopf.env("BENCH_IDENTITY", stage.file("identity.pem"));
                kopf.env("BENCH_CONCURRENCY", CONCURRENCY.to_string());
                kopf
            }
            Self::ControllerRuntime => return start_manager(kit, stage, &[]),
            Self::Module | Self::Script => return Ok(Running::without_manager(start_host(stage, &[])?)),
        };
        command.args(stage.with_conditions.then_some(CONDITIONS_FLAG)).env("KUBECONFIG", stage.file("kubeconfig"));
        Ok(Running::without_manager(Process::start(stage.plane.process_group(), &mut command)?))
    }
}

pub struct Running {
    pub process: Process,
    /// The port of a controller-runtime manager's metrics. The host logs its own.
    manager_metrics: Option<u16>,
}

impl Running {
    pub fn without_manager(process: Process) -> Self {
        Self { process, manager_metrics: None }
    }

    /// How many syncs have succeeded. Only the host and the manager count them.
    pub async fn syncs(&self) -> Result<usize> {
        let Some(port) = self.manager_metrics else { return syncs(&self.process).await };
        let metrics = Connection::open(port).await?.send(Method::GET, "/metrics", String::new()).await?;
        let mut total = 0.0;
        for result in ["success", "requeue_after"] {
            let sample = format!(r#"controller_runtime_reconcile_total{{controller="site",result="{result}"}} "#);
            // The sample is missing until the controller has started, and a large one has an exponent.
            total += metrics.lines().find_map(|line| line.strip_prefix(&sample)).unwrap_or("0").parse::<f64>()?;
        }
        Ok(total as usize)
    }

    pub async fn until(&mut self, what: &str, is_so: impl AsyncFn(&Self) -> Result<bool>) -> Result<()> {
        let started = Instant::now();
        while !is_so(self).await.with_context(|| format!("while waiting until {what}"))? {
            self.process.check_running()?;
            ensure!(started.elapsed() < DEADLINE, "gave up waiting until {what}:\n{}", self.process.last_words());
            // Asking may cost the contender CPU, so a long wait asks less often.
            sleep(Duration::from_millis(20).max(started.elapsed() / 50)).await;
        }
        Ok(())
    }
}

/// Starts controller-runtime's manager.
pub fn start_manager(kit: &Kit, stage: &Stage, flags: &[String]) -> Result<Running> {
    let metrics = free_address()?;
    let mut manager = Command::new(kit.controller_runtime()?);
    manager.args([format!("--metrics={metrics}"), format!("--concurrency={CONCURRENCY}")]).args(flags);
    manager.args(stage.with_conditions.then_some(CONDITIONS_FLAG));
    manager.env("KUBECONFIG", stage.file("kubeconfig"));
    let process = Process::start(stage.plane.process_group(), &mut manager)?;
    Ok(Running { process, manager_metrics: Some(metrics.port()) })
}

pub fn start_host(stage: &Stage, flags: &[&str]) -> Result<Process> {
    launch_host(stage, Command::new(kit::sibling("wasmcontroller")?), flags)
}

/// The host may use only this one of the machine's cores.
pub fn start_pinned_host(stage: &Stage, core: usize, flags: &[&str]) -> Result<Process> {
    let mut taskset = Command::new("taskset");
    taskset.args(["--cpu-list", &core.to_string()]).arg(kit::sibling("wasmcontroller")?);
    launch_host(stage, taskset, flags)
}

fn launch_host(stage: &Stage, mut host: Command, flags: &[&str]) -> Result<Process> {
    fs::create_dir_all(stage.file(CONTROLLERS))?;
    host.args(["run", "--namespace", HOST_NAMESPACE, "--listen", "127.0.0.1:0", "--controllers"]);
    host.arg(stage.file(CONTROLLERS)).args(flags).env_remove("RUST_LOG");
    Process::start(stage.plane.process_group(), host.env("KUBECONFIG", stage.file("kubeconfig")))
}

pub struct Rule {
    pub name: String,
    pub group: String,
    pub file: &'static str,
    pub module: Vec<u8>,
    /// Added to its rule.yaml.
    pub further_keys: Value,
}

impl Rule {
    pub fn script(text: &str) -> Self {
        Self { name: "site".into(), group: GROUP.into(), file: "hook.js", module: text.into(), further_keys: json!({}) }
    }

    fn rule_yaml(&self) -> String {
        let kind = |api_version: &str, kind| json!({"apiVersion": api_version, "kind": kind});
        let mut rule = json!({
            "parent": kind(&format!("{}/v1", self.group), "Site"),
            "children": [kind("v1", "ConfigMap"), kind("apps/v1", "Deployment"), kind("v1", "Service")],
            "module": self.file,
        });
        wasmcontroller_core::json::merge(&mut rule, &self.further_keys);
        rule.to_string()
    }

    fn folder(&self, stage: &Stage) -> PathBuf {
        stage.file(CONTROLLERS).join(&self.name)
    }

    /// Puts it in the host's folder of controllers.
    pub fn install(&self, stage: &Stage) -> Result<()> {
        let folder = self.folder(stage);
        fs::create_dir_all(&folder)?;
        fs::write(folder.join(self.file), &self.module)?;
        Ok(fs::write(folder.join("rule.yaml"), self.rule_yaml())?)
    }

    /// Puts it in a ConfigMap, as a tenant would.
    pub async fn install_in(&self, stage: &Stage, namespace: &str) -> Result<()> {
        let metadata = json!({"name": self.name, "namespace": namespace, "labels": {RULE_LABEL: "true"}});
        let files =
            json!({"rule.yaml": ByteString(self.rule_yaml().into()), self.file: ByteString(self.module.clone())});
        stage.apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "binaryData": files})).await
    }
}

/// Empties the host's folder of controllers.
pub fn remove_rules(stage: &Stage) -> Result<()> {
    Ok(fs::remove_dir_all(stage.file(CONTROLLERS))?)
}

/// How many syncs a host has finished, by its own metrics. None may have failed.
pub async fn syncs(host: &Process) -> Result<usize> {
    let failures = by_rule(host, "wasmcontroller_sync_failures_total").await?;
    ensure!(failures.is_empty(), "a sync has failed:\n{}", host.last_words());
    Ok(by_rule(host, "wasmcontroller_syncs_total").await?.values().sum())
}

/// One of the host's counters, by its first label.
pub async fn by_rule(host: &Process, counter: &str) -> Result<BTreeMap<String, usize>> {
    let log = host.log();
    let port = log.split_once("listening on 127.0.0.1:").and_then(|(_, rest)| rest.lines().next());
    let mut connection = Connection::open(port.context("the host is not listening")?.parse()?).await?;
    let metrics = connection.send(Method::GET, "/metrics", String::new()).await?;
    let mut counts = BTreeMap::new();
    for sample in metrics.lines().filter(|line| line.starts_with(counter)) {
        let (rule, count) = sample.split('"').nth(1).zip(sample.rsplit(' ').next()).context("a sample has no rule")?;
        *counts.entry(rule.to_owned()).or_default() += count.parse::<usize>()?;
    }
    Ok(counts)
}

pub async fn until_syncs(host: &Process, count: usize) -> Result<()> {
    let wait = async {
        while syncs(host).await? < count {
            sleep(Duration::from_millis(250)).await;
        }
        Ok(())
    };
    timeout(DEADLINE, wait).await.with_context(|| format!("the host did not make {count} syncs"))?
}
