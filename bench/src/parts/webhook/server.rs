//! Starts each of the two processes that answer the webhook, with its load.

use std::{fs, net::SocketAddr};

use anyhow::Result;
use k8s_openapi::{ByteString, api::admissionregistration::v1::ValidatingWebhookConfiguration};
use kube::{
    Api,
    api::{Patch, PatchParams},
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use wasmcontroller_control_plane::free_address;

use super::{Load, SPINNING_GROUP};
use crate::{
    contender::{self, Contender, Rule, Running},
    kit::Kit,
    parts::{resync::RESYNC, worst},
    process::Process,
    stage::Stage,
};

const VALIDATE: &str = include_str!("../../../controllers/webhook/validate.js");
const SYNC: &str = include_str!("../../../controllers/webhook/sync.js");

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Server {
    Host,
    ControllerRuntime,
}

impl Server {
    pub const ALL: [Self; 2] = [Self::Host, Self::ControllerRuntime];

    pub fn label(self) -> &'static str {
        match self {
            Self::Host => Contender::Script.label(),
            Self::ControllerRuntime => Contender::ControllerRuntime.label(),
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

pub async fn start(kit: &Kit, stage: &Stage, server: Server, load: Load) -> Result<Running> {
    let address = free_address()?;
    match server {
        Server::Host => Ok(Running::without_manager(start_host(stage, address, load)?)),
        Server::ControllerRuntime => {
            register_manager(stage, address).await?;
            start_manager(kit, stage, address, load)
        }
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

fn start_manager(kit: &Kit, stage: &Stage, address: SocketAddr, load: Load) -> Result<Running> {
    let identity = stage.plane.authority().server(&[&address.ip().to_string()])?;
    fs::write(stage.file("tls.crt"), identity.certificate_pem())?;
    fs::write(stage.file("tls.key"), identity.key_pem())?;

    let mut flags =
        vec![format!("--cert-dir={}", stage.file("").display()), format!("--webhook-port={}", address.port())];
    match load {
        Load::Idle => {}
        Load::Resync => flags.push(format!("--resync={RESYNC}")),
        Load::Spinning => flags.extend(["--spin".into(), format!("--group={SPINNING_GROUP}")]),
    }
    contender::start_manager(kit, stage, &flags)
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
