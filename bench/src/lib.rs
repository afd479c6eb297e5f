//! The job that every contender does, in native Rust. controllers/ has it in the other languages.

mod client;

pub use client::kube_client;
use futures::future::try_join;
use k8s_openapi::{
    api::{
        apps::v1::Deployment,
        core::v1::{ConfigMap, Service},
    },
    apimachinery::pkg::apis::meta::v1::{Condition, Time},
    jiff::Timestamp,
};
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, GroupVersionKind, Object, Patch, PatchParams},
    core::PartialObjectMeta,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use wasmcontroller_core::{hook::call::HookName, rule::Limits};
use wasmcontroller_sandbox::Module;

pub const GROUP: &str = "bench.example.com";
pub const NAMESPACE: &str = "default";
/// Parents in progress at once. It is the host's own figure for one rule.
pub const CONCURRENCY: u16 = 8;
/// On every child, so that a controller can watch only its own.
pub const LABEL: &str = "app.kubernetes.io/name";
/// Tells a hand-written contender to put conditions in the status.
pub const CONDITIONS_FLAG: &str = "--conditions";
/// What the bare host prints in place of the host's count of syncs.
pub const BARE_HOST_HAS_SYNCED: &str = "every listed parent is synced";

pub type Site = Object<Spec, Status>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Spec {
    pub image: String,
    pub replicas: u32,
    pub greeting: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub url: String,
    pub observed_generation: Option<i64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

pub fn module(file_name: &str, bytes: Vec<u8>) -> Module {
    Module {
        file_name: file_name.into(),
        bytes: bytes.into(),
        imports: Default::default(),
        hooks: None,
        metacontroller: None,
        required_hooks: vec![HookName::Sync],
        reads_endpoints: false,
        limits: Limits::default(),
    }
}

pub fn sites(group: &str) -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", "Site"))
}

/// The ConfigMap, the Deployment and the Service, without an owner. The Service is headless, so that the server's
/// allocation of addresses is no part of what is timed.
pub fn children(name: &str, spec: &Spec) -> [Value; 3] {
    let labels = json!({LABEL: name});
    let metadata = json!({"name": name, "labels": labels});
    let container = json!({
        "name": "web",
        "image": spec.image,
        "ports": [{"containerPort": 8080}],
        "envFrom": [{"configMapRef": {"name": name}}],
    });
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
    [
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"GREETING": spec.greeting}}),
        json!({
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": metadata,
            "spec": {"replicas": spec.replicas, "selector": {"matchLabels": labels}, "template": template},
        }),
        json!({
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": metadata,
            "spec": {"clusterIP": "None", "selector": labels, "ports": [{"port": 80, "targetPort": 8080}]},
        }),
    ]
}

pub fn status(site: &Site, with_conditions: bool) -> Status {
    Status {
        url: format!("http://{}.{NAMESPACE}.svc", site.name_any()),
        observed_generation: site.metadata.generation,
        conditions: if with_conditions { conditions(site) } else { Vec::new() },
    }
}

/// Those that the host sets while the Deployment is not available. With no node, it never is.
fn conditions(site: &Site) -> Vec<Condition> {
    let condition = |type_: &str, status: &str, reason: &str, message| {
        let stored = site.status.iter().flat_map(|status| &status.conditions).find(|stored| stored.type_ == type_);
        Condition {
            type_: type_.into(),
            status: status.into(),
            reason: reason.into(),
            message,
            observed_generation: site.metadata.generation,
            last_transition_time: stored.map_or(Time(Timestamp::now()), |stored| stored.last_transition_time.clone()),
        }
    };
    vec![
        condition("Synced", "True", "Synced", String::new()),
        condition("Ready", "False", "WaitingForChildren", format!("waiting for Deployment {}", site.name_any())),
    ]
}

/// Asks for metadata alone in each reply, which is the least that there is to read.
pub struct Writer {
    pub sites: Api<Site>,
    pub config_maps: Api<PartialObjectMeta<ConfigMap>>,
    pub deployments: Api<PartialObjectMeta<Deployment>>,
    pub services: Api<PartialObjectMeta<Service>>,
    pub apply: PatchParams,
    with_conditions: bool,
}

impl Writer {
    pub fn new(client: &Client) -> Self {
        Self {
            sites: Api::namespaced_with(client.clone(), NAMESPACE, &sites(GROUP)),
            config_maps: Api::namespaced(client.clone(), NAMESPACE),
            deployments: Api::namespaced(client.clone(), NAMESPACE),
            services: Api::namespaced(client.clone(), NAMESPACE),
            apply: PatchParams::apply("bench").force(),
            with_conditions: std::env::args().any(|argument| argument == CONDITIONS_FLAG),
        }
    }

    /// In the host's order: the ConfigMap, the other two together, then the status unless it is right.
    pub async fn write(&self, site: &Site) -> kube::Result<()> {
        let (name, apply) = (site.name_any(), &self.apply);
        let api_version = format!("{GROUP}/v1");
        let owners = json!([{
            "apiVersion": api_version,
            "kind": "Site",
            "name": name,
            "uid": site.uid(),
            "controller": true,
            "blockOwnerDeletion": true,
        }]);
        let [config_map, deployment, service] = children(&name, &site.spec).map(|mut child| {
            child["metadata"]["ownerReferences"] = owners.clone();
            Patch::Apply(child)
        });
        self.config_maps.patch(&name, apply, &config_map).await?;
        try_join(self.deployments.patch(&name, apply, &deployment), self.services.patch(&name, apply, &service))
            .await?;

        let status = status(site, self.with_conditions);
        if site.status.as_ref() != Some(&status) {
            let body = json!({"apiVersion": api_version, "kind": "Site", "status": status});
            self.sites.patch_status(&name, apply, &Patch::Apply(body)).await?;
        }
        Ok(())
    }
}
