//! A control plane as the tests use it.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
    time::{Duration, Instant},
};

use anyhow::Result;
use bytes::Bytes;
use http_body_util::BodyExt;
use parking_lot::Mutex;
use serde_json::{Value, json};
use wasmcontroller_control_plane::{ControlPlane, Options, cache_dir};

use crate::{
    Api, CLUSTER_WIDGET, CONFIG_MAP, Kind, Reply, WIDGET,
    audit::AuditLog,
    crd::schemaless,
    transport::{RUNTIME, Upstream},
};

const REQUEST_DEADLINE: Duration = Duration::from_secs(90);

pub static SHARED: LazyLock<Arc<Cluster>> = LazyLock::new(Cluster::start);

pub struct Cluster {
    pub plane: ControlPlane,
    pub admin: Upstream,
    pub audit: Mutex<AuditLog>,
    resources: Mutex<HashMap<Kind, Resource>>,
    collector_started: Mutex<Option<Instant>>,
}

#[derive(Clone, Debug)]
pub struct Resource {
    pub plural: String,
    pub namespaced: bool,
}

impl Cluster {
    /// With the shared kinds, and a garbage collector that knows them.
    pub fn start() -> Arc<Self> {
        let cluster = Self::start_bare(Vec::new());
        let api = Api::new(cluster.clone(), "default");
        api.install_crd(schemaless(WIDGET, "Namespaced"));
        api.install_crd(schemaless(CLUSTER_WIDGET, "Cluster"));
        cluster.restart_garbage_collector();
        cluster
    }

    /// Only etcd and the API server.
    pub fn start_bare(api_server_flags: Vec<String>) -> Arc<Self> {
        let options = Options { audit: true, without_controllers: true, api_server_flags };
        let plane = ControlPlane::start(&cache_dir().unwrap(), options).unwrap_or_else(|error| panic!("{error}"));
        Arc::new(Self {
            admin: Upstream::new(&plane, &plane.authority().user("admin", Some("system:masters")).unwrap()),
            audit: Mutex::new(AuditLog::new(plane.audit_log())),
            resources: Mutex::default(),
            collector_started: Mutex::default(),
            plane,
        })
    }

    /// Each restart gets to work before the next, and serves everyone who asked before it began.
    pub fn restart_garbage_collector(self: &Arc<Self>) {
        let asked = Instant::now();
        let mut started = self.collector_started.lock();
        if started.is_some_and(|started| started > asked) {
            return;
        }
        *started = Some(Instant::now());
        self.plane.restart_controller_manager().unwrap();
        let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "gone", "uid": "gone"});
        let api = Api::new(self.clone(), "default");
        api.wait_until_gone(
            &api.apply(CONFIG_MAP.object("garbage", json!({"metadata": {"ownerReferences": [owner]}}))),
        );
    }

    #[track_caller]
    pub fn request(&self, method: &str, path: &str, headers: &[(&str, &str)], body: Vec<u8>) -> Reply {
        let exchange = async {
            let request = http::Request::builder().method(method).uri(path);
            let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
            let (head, body) = self.admin.send(request.body(Bytes::from(body))?).await?.into_parts();
            let body = body.collect().await?.to_bytes();
            let body = serde_json::from_slice(&body).unwrap_or_else(|_| String::from_utf8_lossy(&body).into());
            Ok(Reply { code: head.status.as_u16(), body })
        };
        let reply: Result<Reply> = RUNTIME.block_on(async { tokio::time::timeout(REQUEST_DEADLINE, exchange).await? });
        reply.unwrap_or_else(|error| panic!("{method} {path}: {error:#}"))
    }

    /// How a kind is served, if it is or has been.
    pub fn resource(&self, kind: Kind) -> Option<Resource> {
        if let Some(known) = self.resources.lock().get(&kind) {
            return Some(known.clone());
        }
        let list = self.request("GET", &api_root(kind), &[], Vec::new()).body;
        let name = |resource: &Value| resource["name"].as_str().unwrap_or_default().to_owned();
        let is_it = |resource: &&Value| resource["kind"] == kind.kind && !name(resource).contains('/');
        let found = list["resources"].as_array()?.iter().find(is_it)?;
        let resource = Resource { plural: name(found), namespaced: found["namespaced"] == true };
        self.resources.lock().insert(kind, resource.clone());
        Some(resource)
    }

    pub fn forget_resource(&self, kind: Kind) {
        self.resources.lock().remove(&kind);
    }
}

pub fn api_root(kind: Kind) -> String {
    format!("/{}/{}", if kind.api_version.contains('/') { "apis" } else { "api" }, kind.api_version)
}
