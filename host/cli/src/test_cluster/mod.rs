//! `test --cluster`: cases on a throwaway control plane, through the host's own writer.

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
    cases::{Case, Venue},
};

use self::world::RealWorld;

pub struct TestCluster {
    plane: ControlPlane,
    user: Arc<User>,
    crds: BTreeMap<Address, Value>,
    /// Whether the garbage collector knows all of them.
    is_collecting: bool,
    last_world: Option<Arc<RealWorld>>,
}

impl TestCluster {
    pub async fn start(cases: &[Case]) -> anyhow::Result<Self> {
        let cache = crate::cache_dir()?;
        let options = Options { without_controllers: true, ..Options::default() };
        let plane = block_in_place(|| ControlPlane::start(&cache, options))?;
        let api = Api::connect(Some(&plane.kubeconfig()), None).await?;
        let user = Arc::new(User { api, field_manager: "wasmcontroller-test" });
        let home = namespace(HOST_NAMESPACE);
        user.apply(&home, &bare(&home)).await?;

        // The garbage collector must be restarted to see a new CRD soon, so it is best that it sees all at once.
        let mut cluster = Self { plane, user, crds: BTreeMap::new(), is_collecting: false, last_world: None };
        for crd in cases.iter().flat_map(|case| case.catalog.crds()) {
            if !cluster.crds.contains_key(&crd_address(&crd)) {
                // A refusal is reported by the case that needs the CRD.
                let _ = cluster.install(crd).await;
            }
        }
        Ok(cluster)
    }

    async fn install(&mut self, mut crd: Value) -> Result<(), String> {
        let (address, api) = (crd_address(&crd), &self.user.api as &dyn ObjectReader);
        crd = address.object_with(json::into_map(
            json!({"metadata": {"annotations": crd["metadata"]["annotations"]}, "spec": crd["spec"]}),
        ));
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
            let is_established = |it: &Value| it["type"] == "Established" && it["status"] == "True";
            let is_served = json::items(&stored["status"]["conditions"]).iter().any(is_established);
            Ok((!is_served).then(|| format!("{address} to be established")))
        })
        .await?;
        self.crds.insert(address, crd);
        self.is_collecting = false;
        Ok(())
    }

    async fn restart_garbage_collector(&mut self) -> Result<(), String> {
        block_in_place(|| self.plane.restart_controller_manager()).map_err(|error| error.to_string())?;
        let bait = Address::new(&Kind::config_map(), Some(HOST_NAMESPACE), "garbage");
        let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "gone", "uid": "gone"});
        let object = bait.object_with(json::into_map(json!({"metadata": {"ownerReferences": [owner]}})));
        self.user.apply(&bait, &object).await.map_err(|error| error.to_string())?;
        let api = &self.user.api as &dyn ObjectReader;
        wait_until(|| async { Ok(api.get(&bait).await?.map(|_| "the garbage collector to start".into())) }).await?;
        self.is_collecting = true;
        wait_for_account(api, DEFAULT_NAMESPACE).await
    }
}

#[async_trait]
impl Venue for TestCluster {
    async fn open(&mut self, case: &Case) -> Result<(Arc<dyn World>, ResolvedRule), String> {
        if let Some(world) = self.last_world.take() {
            world.clear().await?;
        }
        for crd in case.catalog.crds() {
            self.install(crd).await?;
        }
        let (api, controller) = (self.user.api.clone(), &case.controller);
        let finalizes = controller.hook.implements(HookName::Finalize);
        let resolved = || resolve(&api, &controller.name, &controller.rule, HOST_NAMESPACE, finalizes);
        // Discovery lags a little behind a CRD's being established.
        wait_until(|| async {
            let is_custom = |name| !case.catalog.kind(name).is_built_in();
            let Ok(rule) = resolved().await else {
                return Ok(is_custom(controller.rule.parent.kind_ref()).then(|| "the parent kind to be served".into()));
            };
            let children = rule.children.iter().filter(|child| child.kind.is_none()).map(|child| child.spec.kind_ref());
            let reads = rule.reads.iter().filter(|read| read.kind.is_none()).map(|read| read.spec.kind_ref());
            let mut missing = children.chain(reads).filter(|name| !case.catalog.kind(*name).is_built_in());
            Ok(missing.next().map(|name| format!("{name} to be served")))
        })
        .await?;
        let rule = resolved().await.map_err(|error| error.to_string())?;
        if let Some(kind) = rule.missing_kinds().first() {
            return Err(format!("the API server does not serve {kind}"));
        }
        if !self.is_collecting {
            self.restart_garbage_collector().await?;
        }
        let world = Arc::new(RealWorld::new(self.user.clone(), &controller.name));
        self.last_world = Some(world.clone());
        Ok((world, rule))
    }
}

fn crd_address(crd: &Value) -> Address {
    Address::new(&Kind::crd(), None, crd["metadata"]["name"].as_str().unwrap_or_default())
}

fn namespace(name: &str) -> Address {
    Address::new(&Kind::new("v1", "Namespace", "namespaces", false), None, name)
}

fn bare(address: &Address) -> Value {
    address.object_with(Default::default())
}

/// A Pod is refused until its namespace has this.
async fn wait_for_account(api: &dyn ObjectReader, namespace: &str) -> Result<(), String> {
    let account = Address::new(&Kind::new("v1", "ServiceAccount", "serviceaccounts", true), Some(namespace), "default");
    wait_until(|| async { Ok(api.get(&account).await?.is_none().then(|| account.to_string())) }).await
}

/// Asks `awaited` what there is still to wait for, until it says nothing.
async fn wait_until<F>(awaited: impl Fn() -> F) -> Result<(), String>
where
    F: Future<Output = Result<Option<String>, String>>,
{
    const PATIENCE: Duration = Duration::from_secs(120);
    let deadline = Instant::now() + PATIENCE;
    while let Some(awaited) = awaited().await? {
        if Instant::now() > deadline {
            return Err(format!("waited {PATIENCE:?} for {awaited}"));
        }
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
    Ok(())
}
