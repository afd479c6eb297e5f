//! A fresh control plane, with the parents on it.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
    slice,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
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
    api::{ApiResource, DynamicObject, ListParams, Patch, PatchParams, PostParams},
    config::{KubeConfigOptions, Kubeconfig},
    runtime::{conditions::is_crd_established, wait::await_condition},
};
use serde_json::{Value, from_value, json, to_value};
use tempfile::TempDir;
use tokio::time::sleep;
use wasmcontroller_bench::{
    CONCURRENCY, NAMESPACE, Site, Spec, {self as job},
};
use wasmcontroller_control_plane::{ControlPlane, Options};
use wasmcontroller_core::json::Comparison;

use crate::{
    audit::{self, AuditLog, Tally},
    process::{self, Process},
    turns::Clock,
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
    pub clock: Clock,
    /// Whether a Site's status has conditions. Set it before a CRD is installed.
    pub with_conditions: bool,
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
        let admin =
            job::kube_client(&Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?)?;
        let namespace: Namespace = from_value(json!({"metadata": {"name": HOST_NAMESPACE}}))?;
        Api::all(admin.clone()).create(&PostParams::default(), &namespace).await?;
        let clock = Clock::start(plane.process_group().pause_switch());
        Ok(Self { plane, admin, audit: AuditLog::open(&log)?, clock, with_conditions: false, files })
    }

    /// The contender's `kubeconfig`, its `identity.pem` and the `authority.pem`, or a file of the caller's.
    pub fn file(&self, name: &str) -> PathBuf {
        self.files.path().join(name)
    }

    pub fn api_server_cpu_seconds(&self) -> Result<f64> {
        process::cpu_seconds_of(self.plane.api_server_process_id().context("the API server is not running")?)
    }

    pub fn sites(&self, group: &str) -> Api<Site> {
        self.sites_in(NAMESPACE, group)
    }

    pub fn sites_in(&self, namespace: &str, group: &str) -> Api<Site> {
        Api::namespaced_with(self.admin.clone(), namespace, &job::sites(group))
    }

    /// Applies an object of a kind whose plural is regular.
    pub async fn apply(&self, object: Value) -> Result<()> {
        let object: DynamicObject = from_value(object)?;
        let kind = ApiResource::from_gvk(&object.types.as_ref().context("an object has no kind")?.try_into()?);
        let api = match object.namespace() {
            Some(namespace) => Api::<DynamicObject>::namespaced_with(self.admin.clone(), &namespace, &kind),
            None => Api::all_with(self.admin.clone(), &kind),
        };
        api.patch(&object.name_any(), &PatchParams::apply("bench"), &Patch::Apply(&object)).await?;
        Ok(())
    }

    pub async fn install_crd(&self, group: &str) -> Result<()> {
        let version = json!({
            "name": "v1",
            "served": true,
            "storage": true,
            "subresources": {"status": {}},
            "schema": {"openAPIV3Schema": schema(self.with_conditions)},
        });
        let (name, names) = (format!("sites.{group}"), json!({"kind": "Site", "plural": "sites"}));
        let spec = json!({"group": group, "scope": "Namespaced", "names": names, "versions": [version]});
        let crds = Api::<CustomResourceDefinition>::all(self.admin.clone());
        crds.create(&PostParams::default(), &from_value(json!({"metadata": {"name": name}, "spec": spec}))?).await?;
        await_condition(crds, &name, is_crd_established()).await?;
        Ok(())
    }

    pub async fn create_parents(&self, group: &str, names: impl Iterator<Item = String>, replicas: u32) -> Result<()> {
        self.create_parents_in(NAMESPACE, group, names, replicas).await
    }

    pub async fn create_parents_in(
        &self,
        namespace: &str,
        group: &str,
        names: impl Iterator<Item = String>,
        replicas: u32,
    ) -> Result<()> {
        let (api, kind) = (self.sites_in(namespace, group), job::sites(group));
        let create = async |name: String| {
            api.create(&PostParams::default(), &Site::new(&name, &kind, spec(replicas))).await.map(drop)
        };
        Ok(stream::iter(names).map(Ok).try_for_each_concurrent(usize::from(CONCURRENCY), create).await?)
    }

    /// Gives each of these parents another greeting.
    pub async fn edit_parents(&self, names: impl Iterator<Item = String>) -> Result<()> {
        let (api, patch) = (self.sites(job::GROUP), Patch::Merge(json!({"spec": {"greeting": "Welcome"}})));
        let edit = async |name: String| api.patch(&name, &PatchParams::default(), &patch).await.map(drop);
        Ok(stream::iter(names).map(Ok).try_for_each_concurrent(usize::from(CONCURRENCY), edit).await?)
    }

    pub async fn until(&mut self, process: &mut Process, done: impl Fn(&Tally) -> bool) -> Result<()> {
        self.until_all(slice::from_mut(process), done).await
    }

    pub async fn until_all(&mut self, processes: &mut [Process], done: impl Fn(&Tally) -> bool) -> Result<()> {
        let give_up_at = self.clock.now() + DEADLINE;
        while !done(self.audit.tally()?) {
            processes.iter_mut().try_for_each(Process::check_running)?;
            ensure!(self.clock.now() < give_up_at, "it is not done after {DEADLINE:?}:\n{}", processes[0].last_words());
            sleep(POLL).await;
        }
        Ok(())
    }

    /// Waits for the server to notice that a contender has gone.
    pub async fn until_no_watches(&mut self) -> Result<()> {
        let give_up_at = self.clock.now() + DEADLINE;
        while self.audit.tally()?.watches.values().any(|open| *open > 0) {
            ensure!(self.clock.now() < give_up_at, "its watches are still open after {DEADLINE:?}");
            sleep(POLL).await;
        }
        Ok(())
    }

    /// Waits for the server to end a garbage collection, or the upkeep that fell due while it was paused.
    pub async fn until_server_at_rest(&self) -> Result<()> {
        const WINDOW: Duration = Duration::from_millis(100);
        let give_up_at = self.clock.now() + DEADLINE;
        while self.clock.now() < give_up_at {
            let cpu_before = self.api_server_cpu_seconds()?;
            self.clock.sleep(WINDOW).await;
            if self.api_server_cpu_seconds()? - cpu_before < 0.1 * WINDOW.as_secs_f64() {
                return Ok(());
            }
        }
        bail!("the API server is not at rest after {DEADLINE:?}")
    }

    pub async fn until_at_rest(&mut self, process: &mut Process) -> Result<()> {
        self.until_all_at_rest(slice::from_mut(process)).await
    }

    pub async fn until_all_at_rest(&mut self, processes: &mut [Process]) -> Result<()> {
        let give_up_at = self.clock.now() + DEADLINE;
        let hardly_any_cpu = 0.02 * QUIET.as_secs_f64() * processes.len() as f64;
        loop {
            let (calls_before, cpu_before) =
                (self.audit.tally()?.calls, process::total(processes, Process::cpu_seconds)?);
            self.clock.sleep(QUIET).await;
            let cpu = process::total(processes, Process::cpu_seconds)? - cpu_before;
            if self.audit.tally()?.calls == calls_before && cpu < hardly_any_cpu {
                return processes.iter_mut().try_for_each(Process::check_running);
            }
            ensure!(
                self.clock.now() < give_up_at,
                "it is not at rest after {DEADLINE:?}:\n{}",
                processes[0].last_words()
            );
        }
    }

    /// Fails unless every parent has its status and its three children, as the job says and with it as their owner.
    pub async fn verify(&self, groups: &[String]) -> Result<()> {
        let mut sites = Vec::new();
        for group in groups {
            sites.extend(self.sites(group).list(&ListParams::default()).await?);
        }
        for site in &sites {
            let wanted = job::status(site, self.with_conditions);
            ensure!(site.status == Some(wanted), "{} has the status {:?}", site.name_any(), site.status);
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

fn schema(with_conditions: bool) -> Value {
    let object = |properties| json!({"type": "object", "properties": properties});
    let (text, number) = (json!({"type": "string"}), json!({"type": "integer"}));
    let mut status = json!({"url": text, "observedGeneration": number});
    if with_conditions {
        let mut condition = object(json!({
            "type": text,
            "status": {"type": "string", "enum": ["True", "False", "Unknown"]},
            "reason": text,
            "message": text,
            "observedGeneration": number,
            "lastTransitionTime": {"type": "string", "format": "date-time"},
        }));
        condition["required"] = json!(["type", "status", "reason", "message", "lastTransitionTime"]);
        status["conditions"] = json!({
            "type": "array",
            "items": condition,
            "x-kubernetes-list-type": "map",
            "x-kubernetes-list-map-keys": ["type"],
        });
    }
    object(
        json!({"spec": object(json!({"image": text, "replicas": number, "greeting": text})), "status": object(status)}),
    )
}

pub fn spec(replicas: u32) -> Spec {
    Spec { image: "nginx:1.27".into(), replicas, greeting: "Hello".into() }
}

pub fn parent_name(index: usize) -> String {
    format!("site-{index:05}")
}
