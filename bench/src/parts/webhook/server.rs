//! Starts each of the two processes that answer the webhook, with its load.

use std::{
    fs,
    net::SocketAddr,
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use http::Method;
use k8s_openapi::{ByteString, api::admissionregistration::v1::ValidatingWebhookConfiguration};
use kube::{
    Api,
    api::{Patch, PatchParams},
};
use serde::Serialize;
use serde_json::json;
use tokio::time::sleep;
use wasmcontroller_bench::CONCURRENCY;
use wasmcontroller_control_plane::free_address;

use super::{Load, SPINNING_GROUP};
use crate::{
    contender::{self, Contender, Rule},
    http::Connection,
    kit::Kit,
    parts::{resync::RESYNC, worst},
    process::Process,
    stage::Stage,
};

const VALIDATE: &str = include_str!("../../../controllers/webhook/validate.js");
const SYNC: &str = include_str!("../../../controllers/webhook/sync.js");
const POLL: Duration = Duration::from_millis(100);
const DEADLINE: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Server {
    Host,
    ControllerRuntime,
}

impl Server {
    pub const ALL: [Self; 2] = [Self::Host, Self::ControllerRuntime];

    pub fn label(self) -> &'static str {
        match self {
            Self::Host => Contender::Script.label(),
            Self::ControllerRuntime => "controller-runtime",
        }
    }

    /// Each checks a kind of its own, because its registration stays while the other runs.
    pub fn checked_group(self) -> &'static str {
        match self {
            Self::Host => "host.bench.example.com",
            Self::ControllerRuntime => "go.bench.example.com",
        }
    }
}

pub struct Running {
    pub process: Process,
    /// The port of the manager's metrics. The host logs its own.
    manager_metrics: Option<u16>,
}

impl Running {
    pub async fn start(kit: &Kit, stage: &Stage, server: Server, load: Load) -> Result<Self> {
        let address = free_address()?;
        match server {
            Server::Host => Ok(Self { process: start_host(stage, address, load)?, manager_metrics: None }),
            Server::ControllerRuntime => {
                let metrics = free_address()?;
                register_manager(stage, address).await?;
                let process = start_manager(kit, stage, address, metrics, load)?;
                Ok(Self { process, manager_metrics: Some(metrics.port()) })
            }
        }
    }

    /// How many syncs of the parents have succeeded.
    pub async fn syncs(&self) -> Result<usize> {
        const SAMPLE: &str = r#"controller_runtime_reconcile_total{controller="site",result="requeue_after"} "#;
        let Some(port) = self.manager_metrics else { return contender::syncs(&self.process).await };
        let metrics = Connection::open(port).await?.send(Method::GET, "/metrics", String::new()).await?;
        // The sample is missing until the controller has started, and a large one has an exponent.
        let count = metrics.lines().find_map(|line| line.strip_prefix(SAMPLE)).unwrap_or("0");
        Ok(count.parse::<f64>()? as usize)
    }

    pub async fn until(&mut self, what: &str, is_so: impl AsyncFn(&Self) -> Result<bool>) -> Result<()> {
        let started = Instant::now();
        while !is_so(self).await.with_context(|| format!("while waiting until {what}"))? {
            self.process.check_running()?;
            ensure!(started.elapsed() < DEADLINE, "gave up waiting until {what}:\n{}", self.process.last_words());
            sleep(POLL).await;
        }
        Ok(())
    }
}

/// The host makes them, since the manager takes its children as they are and the host would rewrite the manager's.
pub async fn make_children(stage: &mut Stage, parents: usize) -> Result<()> {
    parents_rule(None).install(stage)?;
    let mut host = contender::start_host(stage, &[])?;
    stage.until(&mut host, |sent| sent.parents_with_status.len() >= parents).await
}

fn parents_rule(resync: Option<&str>) -> Rule {
    let mut further_keys = json!({"children": [{"apiVersion": "v1", "kind": "ConfigMap"}]});
    if let Some(resync) = resync {
        further_keys["resync"] = resync.into();
    }
    Rule { further_keys, ..Rule::script(SYNC) }
}

fn start_host(stage: &Stage, address: SocketAddr, load: Load) -> Result<Process> {
    let rule = |name: &str, group: &str, script, further_keys| Rule {
        name: name.into(),
        group: group.into(),
        further_keys,
        ..Rule::script(script)
    };
    contender::remove_rules(stage)?;
    let policy = json!({"children": [], "admission": {"validate": {}}});
    rule("check", Server::Host.checked_group(), VALIDATE, policy).install(stage)?;
    match load {
        Load::Idle => {}
        Load::Resync => parents_rule(Some(RESYNC)).install(stage)?,
        Load::Spinning => {
            let keys = json!({"children": [], "limits": {"timeout": "60s"}, "config": {"does": "spins"}});
            rule("spins", SPINNING_GROUP, worst::SCRIPT, keys).install(stage)?;
        }
    }
    contender::start_host(stage, &[&format!("--webhook-listen={address}"), &format!("--webhook-url=https://{address}")])
}

fn start_manager(kit: &Kit, stage: &Stage, address: SocketAddr, metrics: SocketAddr, load: Load) -> Result<Process> {
    let identity = stage.plane.authority().server(&[&address.ip().to_string()])?;
    fs::write(stage.file("tls.crt"), identity.certificate_pem())?;
    fs::write(stage.file("tls.key"), identity.key_pem())?;

    let mut manager = Command::new(kit.controller_runtime()?);
    manager.arg("--cert-dir").arg(stage.file("")).arg(format!("--webhook-port={}", address.port()));
    manager.args([format!("--metrics={metrics}"), format!("--concurrency={CONCURRENCY}")]);
    manager.args(match load {
        Load::Idle => None,
        Load::Resync => Some(format!("--resync={RESYNC}")),
        Load::Spinning => Some(format!("--spin-on={SPINNING_GROUP}")),
    });
    // The benchmark's GOGC is meant for the control plane.
    manager.env_remove("GOGC").env("KUBECONFIG", stage.file("kubeconfig"));
    Process::start(stage.plane.process_group(), &mut manager)
}

/// As Kubebuilder generates it, but with the host's timeout.
async fn register_manager(stage: &Stage, address: SocketAddr) -> Result<()> {
    let group = Server::ControllerRuntime.checked_group();
    let url = format!("https://{address}/validate-{}-v1-site", group.replace('.', "-"));
    let configuration = json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "controller-runtime"},
        "webhooks": [{
            "name": "vsite-v1.kb.io",
            "clientConfig": {"url": url, "caBundle": ByteString(stage.plane.authority().pem().into())},
            "rules": [{"apiGroups": [group], "apiVersions": ["v1"], "resources": ["sites"], "operations": ["CREATE", "UPDATE"]}],
            "failurePolicy": "Fail",
            "sideEffects": "None",
            "timeoutSeconds": 5,
            "admissionReviewVersions": ["v1"],
        }],
    });
    let api = Api::<ValidatingWebhookConfiguration>::all(stage.admin.clone());
    api.patch("controller-runtime", &PatchParams::apply("bench"), &Patch::Apply(configuration)).await?;
    Ok(())
}
