//! A fresh control plane, with the parents on it.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::{
    api::{
        apps::v1::Deployment,
        core::v1::{ConfigMap, Namespace, Service},
    },
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Api, Client, Config, ResourceExt,
    api::{ApiResource, DynamicObject, ListParams, PostParams},
    config::{KubeConfigOptions, Kubeconfig},
    runtime::{conditions::is_crd_established, wait::await_condition},
};
use serde_json::{from_value, json, to_value};
use tempfile::TempDir;
use tokio::time::sleep;
use wasmcontroller_bench::{
    CONCURRENCY, NAMESPACE, Site, Spec, {self as job},
};
use wasmcontroller_control_plane::{ControlPlane, Options};
use wasmcontroller_core::json::Comparison;

use crate::{
    audit::{self, AuditLog, Tally},
    process::Process,
};

pub const HOST_NAMESPACE: &str = "wasmcontroller";
const POLL: Duration = Duration::from_millis(10);
const DEADLINE: Duration = Duration::from_secs(1800);
/// A contender is at rest after this long with no request and hardly any CPU.
const QUIET: Duration = Duration::from_secs(1);

pub struct Stage {
    pub plane: ControlPlane,
    /// Its requests are not counted.
    pub admin: Client,
    pub audit: AuditLog,
    files: TempDir,
}

impl Stage {
    pub async fn start(cache: &Path) -> Result<Self> {
        let files = tempfile::tempdir()?;
        let (policy, log) = (files.path().join("audit.yaml"), files.path().join("audit.log"));
        fs::write(&policy, audit::POLICY)?;
        fs::write(&log, "")?;
        let api_server_flags = vec![
            format!("--audit-policy-file={}", policy.display()),
            format!("--audit-log-path={}", log.display()),
            "--audit-log-maxsize=100000".into(),
        ];
        let plane = ControlPlane::start(cache, Options { audit: false, without_controllers: true, api_server_flags })?;

        let contender = plane.authority().user(audit::USER, Some("system:masters"))?;
        fs::write(files.path().join("kubeconfig"), plane.kubeconfig_for(&contender))?;
        fs::write(files.path().join("identity.pem"), contender.pem())?;
        fs::write(files.path().join("authority.pem"), plane.authority().pem())?;
        let kubeconfig = Kubeconfig::read_from(plane.kubeconfig())?;
        let admin = Client::try_from(Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?)?;
        let namespace: Namespace = from_value(json!({"metadata": {"name": HOST_NAMESPACE}}))?;
        Api::all(admin.clone()).create(&PostParams::default(), &namespace).await?;
        Ok(Self { plane, admin, audit: AuditLog::open(&log)?, files })
    }

    /// The contender's `kubeconfig`, its `identity.pem` and the `authority.pem`, or a file of the caller's.
    pub fn file(&self, name: &str) -> PathBuf {
        self.files.path().join(name)
    }

    pub fn sites(&self, group: &str) -> Api<Site> {
        Api::namespaced_with(self.admin.clone(), NAMESPACE, &job::sites(group))
    }

    /// The status has no room for conditions, which only the host would write.
    pub async fn install_crd(&self, group: &str) -> Result<()> {
        let object = |properties| json!({"type": "object", "properties": properties});
        let (text, number) = (json!({"type": "string"}), json!({"type": "integer"}));
        let schema = object(json!({
            "spec": object(json!({"image": text, "replicas": number, "greeting": text})),
            "status": object(json!({"url": text, "observedGeneration": number})),
        }));
        let version = json!({
            "name": "v1",
            "served": true,
            "storage": true,
            "subresources": {"status": {}},
            "schema": {"openAPIV3Schema": schema},
        });
        let (name, names) = (format!("sites.{group}"), json!({"kind": "Site", "plural": "sites"}));
        let spec = json!({"group": group, "scope": "Namespaced", "names": names, "versions": [version]});
        let crds = Api::<CustomResourceDefinition>::all(self.admin.clone());
        crds.create(&PostParams::default(), &from_value(json!({"metadata": {"name": name}, "spec": spec}))?).await?;
        await_condition(crds, &name, is_crd_established()).await?;
        Ok(())
    }

    pub async fn create_parents(&self, group: &str, names: impl Iterator<Item = String>, replicas: u32) -> Result<()> {
        let (api, kind) = (self.sites(group), job::sites(group));
        let create = async |name: String| {
            api.create(&PostParams::default(), &Site::new(&name, &kind, spec(replicas))).await.map(drop)
        };
        Ok(stream::iter(names).map(Ok).try_for_each_concurrent(usize::from(CONCURRENCY), create).await?)
    }

    pub async fn until(&mut self, process: &mut Process, done: impl Fn(&Tally) -> bool) -> Result<()> {
        let started = Instant::now();
        while !done(self.audit.tally()?) {
            process.check_running()?;
            ensure!(started.elapsed() < DEADLINE, "it is not done after {DEADLINE:?}:\n{}", process.last_words());
            sleep(POLL).await;
        }
        Ok(())
    }

    /// Waits for the server to notice that a contender has gone.
    pub async fn until_no_watches(&mut self) -> Result<()> {
        let started = Instant::now();
        while self.audit.tally()?.watches.values().any(|open| *open > 0) {
            ensure!(started.elapsed() < DEADLINE, "its watches are still open after {DEADLINE:?}");
            sleep(POLL).await;
        }
        Ok(())
    }

    pub async fn until_at_rest(&mut self, process: &mut Process) -> Result<()> {
        let started = Instant::now();
        let mut look = || anyhow::Ok((self.audit.tally()?.calls, process.cpu_seconds()?));
        let mut before = look()?;
        loop {
            sleep(QUIET).await;
            let after = look()?;
            if after.0 == before.0 && after.1 - before.1 < 0.02 * QUIET.as_secs_f64() {
                return process.check_running();
            }
            ensure!(started.elapsed() < DEADLINE, "it is not at rest after {DEADLINE:?}:\n{}", process.last_words());
            before = after;
        }
    }

    /// Fails unless every parent has its status and its three children, as the job says and with it as their owner.
    pub async fn verify(&self, groups: &[String]) -> Result<()> {
        let mut sites = Vec::new();
        for group in groups {
            sites.extend(self.sites(group).list(&ListParams::default()).await?);
        }
        for site in &sites {
            ensure!(site.status == Some(job::status(site)), "{} has the status {:?}", site.name_any(), site.status);
        }
        let kinds = [ApiResource::erase::<ConfigMap>, ApiResource::erase::<Deployment>, ApiResource::erase::<Service>];
        for (index, kind) in kinds.map(|erase| erase(&())).iter().enumerate() {
            let api = Api::<DynamicObject>::namespaced_with(self.admin.clone(), NAMESPACE, kind);
            let found = api.list(&ListParams::default().labels(job::LABEL)).await?;
            let mut found: HashMap<_, _> = found.into_iter().map(|child| (child.name_any(), child)).collect();
            for site in &sites {
                let name = site.name_any();
                let mut child = found.remove(&name).with_context(|| format!("there is no {} {name}", kind.kind))?;
                child.types = from_value(json!({"apiVersion": kind.api_version, "kind": kind.kind}))?;
                let mut wanted = job::children(&name, &site.spec)[index].take();
                wanted["metadata"]["ownerReferences"] = json!([{"uid": site.uid(), "controller": true}]);
                let wrong = Comparison { normalised: false, allow_extra: true }.difference(&wanted, &to_value(child)?);
                ensure!(wrong.is_none(), "{} {name} is wrong at {}", kind.kind, wrong.unwrap_or_default());
            }
        }
        Ok(())
    }
}

pub fn spec(replicas: u32) -> Spec {
    Spec { image: "nginx:1.27".into(), replicas, greeting: "Hello".into() }
}

pub fn parent_name(index: usize) -> String {
    format!("site-{index:05}")
}
