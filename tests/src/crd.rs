use serde_json::{Value, json};

use crate::{Api, CRD, Kind, Manifest, contains};

const AGGREGATED_DISCOVERY: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

/// A CRD that takes any fields and has a status subresource. Its plural is the kind and an `s`.
pub fn schemaless(kind: Kind, scope: &str) -> Value {
    let (group, version) = kind.api_version.split_once('/').unwrap();
    let plural = format!("{}s", kind.kind.to_lowercase());
    let version = json!({
        "name": version,
        "served": true,
        "storage": true,
        "subresources": {"status": {}},
        "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
    });
    let spec =
        json!({"group": group, "scope": scope, "names": {"kind": kind.kind, "plural": plural}, "versions": [version]});
    CRD.object(&format!("{plural}.{group}"), json!({"spec": spec}))
}

impl Api {
    /// A namespaced, schemaless CRD in the test's own group, to change as needed and then install.
    pub fn crd(&self, kind: &str) -> Value {
        self.expanded(schemaless(Kind::of("$GROUP/v1", kind), "Namespaced"))
    }

    /// Applies a CRD, and waits until its first version is served.
    #[track_caller]
    pub fn install_crd(&self, crd: impl Manifest) -> Kind {
        let spec = &self.apply(crd)["spec"];
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let api_version = format!("{}/{}", text(&spec["group"]), text(&spec["versions"][0]["name"]));
        let kind = Kind::of(&api_version, &text(&spec["names"]["kind"]));
        self.cluster.forget_resource(kind);
        self.wait_until_discoverable(kind);
        kind
    }

    /// Waits until a client that starts now would find the kind, by either form of discovery.
    #[track_caller]
    pub fn wait_until_discoverable(&self, kind: Kind) {
        let api_version = self.expand(kind.api_version);
        let (group, version) = api_version.split_once('/').unwrap();
        let version = json!({"version": version, "resources": [{"responseKind": {"kind": kind.kind}}]});
        let expected = json!({"items": [{"metadata": {"name": group}, "versions": [version]}]});
        let is_listed =
            || contains(&self.request("GET", "/apis", &[("accept", AGGREGATED_DISCOVERY)], "").body, &expected);
        self.eventually(&format!("{kind:?} in discovery"), is_listed, |listed| *listed);
        self.list(kind);
    }

    /// Makes the garbage collector notice the kinds that are discoverable now. Other tests only see it pause.
    pub fn refresh_garbage_collector(&self) {
        self.cluster.restart_garbage_collector();
    }
}
