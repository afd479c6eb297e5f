//! The versions of the parent's kind, for a rule that converts between them.

use std::sync::Arc;

use serde_json::Value;
use wasmcontroller_core::{json, k8s::kind::Kind};

pub struct Versions {
    /// The one that rule.yaml names.
    pub of_rule: Arc<Kind>,
    pub storage: Arc<Kind>,
    pub served: Vec<Arc<Kind>>,
}

impl Versions {
    pub fn new(of_rule: Arc<Kind>, crd: &Value) -> Self {
        let with_flag = |flag: &str| -> Vec<Arc<Kind>> {
            let versions = json::items(&crd["spec"]["versions"]).iter().filter(|version| version[flag] == true);
            let api_versions = versions.filter_map(|it| Some(format!("{}/{}", of_rule.group(), it["name"].as_str()?)));
            api_versions.map(|api_version| Arc::new(Kind { api_version, ..Kind::clone(&of_rule) })).collect()
        };
        let storage = with_flag("storage").pop().unwrap_or_else(|| of_rule.clone());
        Self { storage, served: with_flag("served"), of_rule }
    }

    /// Each version that the API server may ask `convert` for.
    pub fn all(&self) -> impl Iterator<Item = &Arc<Kind>> {
        self.served.iter().filter(|kind| **kind != self.storage).chain([&self.storage])
    }

    /// Fails for a version that is not served.
    pub fn served_as(&self, api_version: &str) -> Result<Arc<Kind>, String> {
        if let Some(kind) = self.served.iter().find(|kind| kind.api_version == api_version) {
            return Ok(kind.clone());
        }
        let served: Vec<&str> = self.served.iter().map(|kind| kind.api_version.as_str()).collect();
        Err(format!("the CRD does not serve {api_version}, only {}", served.join(" and ")))
    }
}
