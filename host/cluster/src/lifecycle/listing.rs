//! The rules in the host's namespace, as their statuses last described them.

use std::collections::BTreeMap;

use serde::Serialize;
use wasmcontroller_bundle::Source;
use wasmcontroller_core::{k8s::kind::Kind, marks};

use crate::client::{Api, ApiError, Detail};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ListedRule {
    pub name: String,
    /// As a host wrote it, which may be a later release than this one. `Unknown` if none has.
    pub state: String,
    pub revision: String,
    pub message: String,
}

impl ListedRule {
    pub fn is_running(&self) -> bool {
        self.state == "Running"
    }
}

/// Sorted by name.
pub async fn list_rules(api: &Api, namespace: &str) -> Result<Vec<ListedRule>, ApiError> {
    let list = async |selector: &str| api.list(&Kind::config_map(), Some(namespace), selector, Detail::Whole).await;
    let mut rules = BTreeMap::new();
    for config_map in list(&format!("{}=true", marks::RULE_LABEL)).await? {
        let own_name = &config_map.address.name;
        let name = Source::from_config_map(&config_map.value()).rule_name().unwrap_or_else(|| own_name.clone());
        let message = format!("no host has reported on ConfigMap {own_name}");
        rules.insert(name.clone(), ListedRule { name, state: "Unknown".into(), revision: String::new(), message });
    }
    for status in list(marks::STATUS_LABEL).await? {
        let name = status.label(marks::STATUS_LABEL).unwrap_or_default().to_owned();
        let data = &status.value()["data"];
        let text = |key| data[key].as_str().unwrap_or_default().to_owned();
        // A copy under another name is not what the host keeps up to date.
        if status.address.name == format!("{name}.status") {
            let (state, revision, message) = (text("state"), text("revision"), text("message"));
            rules.insert(name.clone(), ListedRule { name, state, revision, message });
        }
    }
    Ok(rules.into_values().collect())
}
