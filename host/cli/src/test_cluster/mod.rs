//! `test --cluster`: runs cases on a throwaway control plane, and writes to it with the same code as the host.

mod account;
mod registration;
mod webhook_server;
mod world;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use serde_json::{Value, json};
use tokio::{task::block_in_place, time::Instant};
use wasmcontroller_cluster::{Api, User, resolve};
use wasmcontroller_control_plane::{ControlPlane, Options};
use wasmcontroller_core::{
    hook::call::HookName,
    json,
    k8s::{
        kind::{Address, Kind},
        reader::ObjectReader,
    },
    rule::resolved::ResolvedRule,
};
use wasmcontroller_harness::{
    DEFAULT_NAMESPACE, HOST_NAMESPACE, World,
    cases::{Backend, Case},
};

use self::{registration::Registration, webhook_server::WebhookServer, world::RealWorld};

const WAIT_TIMEOUT: Duration = Duration::from_secs(120);
const POLL_INTERVAL: Duration = Duration::from_millis(25);

/// One control plane, on which the cases run one after another.
pub struct TestCluster {
    plane: ControlPlane,
    user: Arc<User>,
    registration: Arc<Registration>,
    /// The CRDs that are installed, as they were applied.
    crds: BTreeMap<Address, Value>,
    /// Whether the garbage collector has been started since the last CRD was installed.
    collector_knows_crds: bool,
    /// The previous case's objects, which are deleted before the next case starts.
    last_world: Option<Arc<RealWorld>>,
    /// The rule writes with only the rights that `rbac` prints.
    as_rule: bool,
}

impl TestCluster {
    pub async fn start(cases: &[Case], as_rule: bool) -> anyhow::Result<Self> {
        let cache = crate::cache_dir()?;
        let options = Options { without_controllers: true, ..Options::default() };
        let plane = block_in_place(|| ControlPlane::start(&cache, options))?;
        let api = Api::connect(Some(&plane.kubeconfig()), None).await?;
        let user = Arc::new(User { api, field_manager: "wasmcontroller-test" });
        let host_namespace = namespace(HOST_NAMESPACE);
        user.apply(&host_namespace, &bare(&host_namespace)).await?;

        let server = WebhookServer::start(plane.authority()).await?;
        let registration = Arc::new(Registration::new(server, user.clone()));

        // Every case's CRDs are installed now, so that the garbage collector has to be restarted for them only once.
        let mut cluster = Self {
            plane,
            user,
            registration: registration.clone(),
            crds: BTreeMap::new(),
            collector_knows_crds: false,
            last_world: None,
            as_rule,
        };
        for crd in cases.iter().flat_map(|case| registration.crds_of(case)) {
            if !cluster.crds.contains_key(&crd_address(&crd)) {
                // If this fails, the case that needs the CRD tries again and reports the error.
                let _ = cluster.install_crd(crd).await;
            }
        }
        Ok(cluster)
    }

    /// Installs a CRD and waits until it is established. A different CRD of the same name is deleted first.
    async fn install_crd(&mut self, crd: Value) -> Result<(), String> {
        let api = &self.user.api as &dyn ObjectReader;
        let address = crd_address(&crd);
        let fields = json!({"metadata": {"annotations": crd["metadata"]["annotations"]}, "spec": crd["spec"]});
        let crd = address.object_with(json::into_map(fields));
        if self.crds.get(&address) == Some(&crd) {
            return Ok(());
        }
        let failed = |error| format!("could not install {address}: {error}");
        if self.crds.remove(&address).is_some() {
            self.user.delete(&address).await.map_err(failed)?;
            wait_until(|| async { Ok(api.get(&address).await?.map(|_| format!("{address} to go"))) }).await?;
        }
        self.user.apply(&address, &crd).await.map_err(failed)?;
        wait_until(|| async {
            let stored = api.get(&address).await?.map(|stored| stored.value()).unwrap_or_default();
            Ok((!is_established(&stored)).then(|| format!("{address} to be established")))
        })
        .await?;
        self.crds.insert(address, crd);
        self.collector_knows_crds = false;
        Ok(())
    }

    async fn restart_garbage_collector(&mut self) -> Result<(), String> {
        block_in_place(|| self.plane.restart_controller_manager()).map_err(|error| error.to_string())?;
        // This ConfigMap's owner does not exist, so its deletion shows that the garbage collector has started.
        let garbage = Address::new(&Kind::config_map(), Some(HOST_NAMESPACE), "garbage");
        let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "gone", "uid": "gone"});
        let object = garbage.object_with(json::into_map(json!({"metadata": {"ownerReferences": [owner]}})));
        self.user.apply(&garbage, &object).await.map_err(|error| error.to_string())?;
        let api = &self.user.api as &dyn ObjectReader;
        wait_until(|| async { Ok(api.get(&garbage).await?.map(|_| "the garbage collector to start".into())) }).await?;
        self.collector_knows_crds = true;
        wait_for_account(api, DEFAULT_NAMESPACE).await
    }

    /// Resolves the rule's kinds against discovery. A CRD appears there a little after it is established, so this waits
    /// for custom kinds. It does not wait for a built-in kind, which will never appear if it is missing.
    async fn resolve_rule(&self, case: &Case) -> Result<ResolvedRule, String> {
        let controller = &case.controller;
        // The harness calls `query` itself, so discovery does not have the kind that stands in for a missing parent.
        if !controller.rule.has_parent() {
            return case.catalog.resolve(controller).map_err(|error| error.to_string());
        }
        let finalizes = controller.hook.implements(HookName::Finalize);
        let try_resolve = || resolve(&self.user.api, &controller.name, &controller.rule, HOST_NAMESPACE, finalizes);
        wait_until(|| async {
            let Ok(rule) = try_resolve().await else {
                let parent_is_custom = !case.catalog.kind(controller.rule.parent.kind_ref()).is_built_in();
                return Ok(parent_is_custom.then(|| "the parent kind to be served".into()));
            };
            let children = rule.children.iter().filter(|child| child.kind.is_none()).map(|child| child.spec.kind_ref());
            let reads = rule.reads.iter().filter(|read| read.kind.is_none()).map(|read| read.spec.kind_ref());
            let missing_custom_kind = children.chain(reads).find(|name| !case.catalog.kind(*name).is_built_in());
            Ok(missing_custom_kind.map(|name| format!("{name} to be served")))
        })
        .await?;

        let rule = try_resolve().await.map_err(|error| error.to_string())?;
        if let Some(kind) = rule.missing_kinds().first() {
            return Err(format!("the API server does not serve {kind}"));
        }
        Ok(rule)
    }
}

#[async_trait]
impl Backend for TestCluster {
    async fn prepare(&mut self, case: &Case) -> Result<(Arc<dyn World>, ResolvedRule), String> {
        if let Some(world) = self.last_world.take() {
            world.clean_up().await?;
        }
        for crd in self.registration.crds_of(case) {
            self.install_crd(crd).await?;
        }
        let rule = self.resolve_rule(case).await?;
        if !self.collector_knows_crds {
            self.restart_garbage_collector().await?;
        }
        let rule_writes = rule.spec.syncs_with(&*case.controller.hook);
        let rule_api = if self.as_rule && rule_writes {
            account::grant(&self.user, case, &rule).await?
        } else {
            self.user.api.clone()
        };
        let world = RealWorld::new(self.user.clone(), rule_api, &Arc::new(rule.clone()), self.registration.clone());
        let world = Arc::new(world);
        self.last_world = Some(world.clone());
        Ok((world, rule))
    }
}

/// Whether a CRD has the condition `Established`.
pub fn is_established(crd: &Value) -> bool {
    let conditions = json::items(&crd["status"]["conditions"]);
    conditions.iter().any(|condition| condition["type"] == "Established" && condition["status"] == "True")
}

fn crd_address(crd: &Value) -> Address {
    Address::new(&Kind::crd(), None, crd["metadata"]["name"].as_str().unwrap_or_default())
}

/// The address of a Namespace.
fn namespace(name: &str) -> Address {
    Address::new(&Kind::new("v1", "Namespace", "namespaces", false), None, name)
}

/// An object with only its kind, namespace and name.
fn bare(address: &Address) -> Value {
    address.object_with(Default::default())
}

/// Waits for the namespace's `default` ServiceAccount, without which the API server refuses Pods.
async fn wait_for_account(api: &dyn ObjectReader, namespace: &str) -> Result<(), String> {
    let account = Address::new(&Kind::new("v1", "ServiceAccount", "serviceaccounts", true), Some(namespace), "default");
    wait_until(|| async { Ok(api.get(&account).await?.is_none().then(|| account.to_string())) }).await
}

/// Calls `pending` until it returns `None`. Until then it describes what it is waiting for, for the timeout's message.
async fn wait_until<F>(pending: impl Fn() -> F) -> Result<(), String>
where
    F: Future<Output = Result<Option<String>, String>>,
{
    let deadline = Instant::now() + WAIT_TIMEOUT;
    while let Some(awaited) = pending().await? {
        if Instant::now() > deadline {
            return Err(format!("waited {WAIT_TIMEOUT:?} for {awaited}"));
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    Ok(())
}
