//! Lists the rules in the host's namespace, as their status ConfigMaps describe them.

use std::collections::BTreeMap;

use serde::Serialize;
use wasmcontroller_core::{
    k8s::kind::Kind,
    lifecycle::{
        rule_names::RuleNames,
        status::{State, config_map_name, registered_in},
    },
    marks,
};

use crate::{
    client::{Api, ApiError, Detail},
    lifecycle::release::rule_defined_by,
};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct ListedRule {
    pub name: String,
    /// This is text, because a later release may write states that this one lacks. `Unknown` if there is no status.
    pub state: String,
    pub revision: String,
    pub message: String,
    /// What it has registered with the API server.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub webhooks: Vec<String>,
    /// It has no `sync`, and so no parents.
    #[serde(skip)]
    pub only_answers: bool,
}

impl ListedRule {
    pub fn is_running(&self) -> bool {
        self.state == State::Running.as_str()
    }
}

/// Every rule that has a ConfigMap or a status, sorted by name.
pub async fn list_rules(api: &Api, namespace: &str) -> Result<Vec<ListedRule>, ApiError> {
    let list = async |selector: &str| api.list(&Kind::config_map(), Some(namespace), selector, Detail::Whole).await;
    let copies = api.list(&Kind::config_map(), Some(namespace), marks::ACCEPTED_LABEL, Detail::Metadata).await?;
    let known_names = RuleNames::from_accepted_copies(&copies);
    let mut rules = BTreeMap::new();

    // Each of these entries is replaced below if the rule has a status.
    for config_map in list(&format!("{}=true", marks::RULE_LABEL)).await? {
        let name = rule_defined_by(&config_map, &known_names);
        let message = format!("no host has reported on ConfigMap {}", config_map.address.name);
        rules.insert(name.clone(), ListedRule { name, state: "Unknown".into(), message, ..ListedRule::default() });
    }

    for status in list(marks::STATUS_LABEL).await? {
        let name = status.label(marks::STATUS_LABEL).unwrap_or_default().to_owned();
        // Somebody may have copied a status under another name. The host does not keep such a copy up to date.
        if status.address.name != config_map_name(&name) {
            continue;
        }
        let data = &status.value()["data"];
        let text = |key| data[key].as_str().unwrap_or_default().to_owned();
        let webhooks = registered_in(&status).describe();
        let only_answers = !webhooks.is_empty() && status.annotation(marks::MANAGED_RESOURCES_ANNOTATION).is_none();
        let (state, revision, message) = (text("state"), text("revision"), text("message"));
        let rule = ListedRule { name, state, revision, message, webhooks, only_answers };
        rules.insert(rule.name.clone(), rule);
    }
    Ok(rules.into_values().collect())
}
