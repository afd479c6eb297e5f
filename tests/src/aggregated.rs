//! Kinds that the API server does not store itself, but reaches through an APIService.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::{
    API_SERVICE, Api, Kind, SERVICE, Test,
    cluster::Cluster,
    crd::schemaless,
    transport::{Listener, json_response, status},
};

/// An extension API server. It is a second real API server that has the kinds as CRDs, behind a TLS relay that
/// shows only their group. The first knows only the APIService. Dropping this leaves that without a backend.
#[must_use = "the API goes when this is dropped"]
pub struct AggregatedApi {
    api_version: String,
    _relay: Listener,
}

impl AggregatedApi {
    pub fn kind(&self, kind: &str) -> Kind {
        Kind::of(&self.api_version, kind)
    }
}

impl Test {
    /// Serves namespaced, schemaless kinds with status subresources as `$GROUP/v1`. The garbage collector knows them.
    #[track_caller]
    pub fn aggregated_api(&self, kinds: &[&str]) -> AggregatedApi {
        self.assert_private();
        let api_version = format!("{}/v1", self.group);
        // Namespaces are the first server's business, as with any extension server.
        let backend = Cluster::start_bare(vec!["--disable-admission-plugins=NamespaceLifecycle".into()]);
        let install = |kind| Api::new(backend.clone(), "default").install_crd(schemaless(kind, "Namespaced"));
        let kinds: Vec<_> = kinds.iter().map(|kind| install(Kind::of(&api_version, kind))).collect();

        let authority = self.cluster.plane.authority();
        let identity = authority.server(&[&format!("aggregated.{}.svc", self.host_namespace)]).unwrap();
        let served = format!("/apis/{}", self.group);
        let relay = Listener::start(Some(identity.server_tls().unwrap()), move |request| {
            let backend = request.uri().path().starts_with(&served).then(|| backend.clone());
            async move {
                match backend {
                    Some(backend) => backend.admin.send(request).await,
                    None => json_response(404, &status(404, "NotFound", "not served here")),
                }
            }
        });

        let service = json!({"spec": {"type": "ExternalName", "externalName": "localhost"}});
        self.in_namespace(&self.host_namespace).apply(SERVICE.object("aggregated", service));
        let registration = self.register_api(&self.group, "aggregated", relay.address.port());
        self.wait_for_match(&registration, "status: {conditions: [{type: Available, status: 'True'}]}");
        kinds.into_iter().for_each(|kind| self.wait_until_discoverable(kind));
        self.refresh_garbage_collector();
        AggregatedApi { api_version, _relay: relay }
    }

    /// Registers `broken.$GROUP/v1` with no backend, as an uninstalled metrics server leaves its own.
    #[track_caller]
    pub fn add_broken_api_service(&self) -> Value {
        self.assert_private();
        let registration = self.register_api("broken.$GROUP", "absent", 443);
        self.wait_for_match(&registration, "status: {conditions: [{type: Available, reason: ServiceNotFound}]}")
    }

    fn register_api(&self, group: &str, service: &str, port: u16) -> Value {
        let spec = json!({
            "group": group,
            "version": "v1",
            "groupPriorityMinimum": 1000,
            "versionPriority": 10,
            "service": {"namespace": self.host_namespace, "name": service, "port": port},
            "caBundle": BASE64_STANDARD.encode(self.cluster.plane.authority().pem()),
        });
        self.apply(API_SERVICE.object(&format!("v1.{group}"), json!({"spec": spec})))
    }
}
