//! The ConfigMaps and folder entries that define a rule, and which of them takes precedence.

use std::{cmp::Reverse, sync::Arc};

use wasmcontroller_bundle::{Error, Source};
use wasmcontroller_core::{k8s::object::Object, lifecycle::finalizer::SourceRole, marks, rule::Rule, sync::pause};

/// One ConfigMap, or one entry of the controllers folder, that defines a rule.
#[derive(Clone)]
pub struct RuleSource {
    /// How messages name it, such as "ConfigMap website".
    pub origin: String,
    /// Its files, or why they cannot be read.
    pub files: Result<Source, Error>,
    /// None for an entry of the folder.
    pub config_map: Option<Arc<Object>>,
}

pub fn config_map_origin(config_map: &Object) -> String {
    format!("ConfigMap {}", config_map.address.name)
}

impl RuleSource {
    pub fn from_config_map(config_map: Arc<Object>) -> Self {
        Self {
            origin: config_map_origin(&config_map),
            files: Ok(Source::from_config_map(&config_map.value())),
            config_map: Some(config_map),
        }
    }

    pub fn from_folder_entry(entry: &str, files: Result<Source, Error>) -> Self {
        Self { origin: format!("{entry} in the controllers folder"), files, config_map: None }
    }

    /// Whether the ConfigMap was deleted or lost its label, and only waits for the host to remove its finalizer.
    pub fn is_being_removed(&self) -> bool {
        self.config_map.as_deref().is_some_and(|config_map| !is_live_rule(config_map))
    }

    /// Sorts ConfigMaps by precedence: the newest first, and those that are being removed last.
    pub fn precedence(&self) -> impl Ord + use<> {
        // Creation times are whole seconds, so within one second the later write counts as newer.
        let created = self.config_map.as_ref().map(|config_map| {
            (config_map.meta.creation_timestamp.clone(), config_map.meta.resource_version.parse::<u64>().ok())
        });
        (self.is_being_removed(), Reverse(created), self.origin.clone())
    }

    fn resource_version(&self) -> Option<&str> {
        self.config_map.as_ref().map(|config_map| config_map.meta.resource_version.as_str())
    }
}

impl PartialEq for RuleSource {
    fn eq(&self, other: &Self) -> bool {
        self.origin == other.origin && self.files == other.files && self.resource_version() == other.resource_version()
    }
}

/// Whether a ConfigMap defines a rule, or did and still has the host's finalizer.
pub fn is_rule_config_map(config_map: &Object) -> bool {
    is_live_rule(config_map) || config_map.has_finalizer(marks::RULE_FINALIZER)
}

fn is_live_rule(config_map: &Object) -> bool {
    config_map.label(marks::RULE_LABEL) == Some("true") && !config_map.is_terminating()
}

/// Every source that defines one rule. There are none once the rule has been removed.
#[derive(Clone, Default, PartialEq)]
pub struct RuleSources {
    /// The folder's entries, then the ConfigMaps by [`RuleSource::precedence`].
    pub by_precedence: Vec<RuleSource>,
    /// Counts the changes to the modules in the controllers folder. A `file:` module may have changed whenever this does.
    pub folder_version: u64,
    /// The rule that has this one's name under `formerly`.
    pub successor: Option<Arc<Rule>>,
    /// The names under this rule's `formerly` that are still rules, or are being retired.
    pub predecessors: Vec<String>,
    /// It is a tenant's, and the tenant has as many older rules as it may.
    pub is_over_limit: bool,
    /// Its namespace was a tenant, and no longer is.
    pub tenant_has_left: bool,
}

impl RuleSources {
    /// The source that the rule is loaded from.
    pub fn active(&self) -> Option<&RuleSource> {
        self.by_precedence.first()
    }

    /// Whether every source is gone, is being removed or no longer counts, so that the rule must be retired.
    pub fn is_removed(&self) -> bool {
        self.tenant_has_left || self.active().is_none_or(RuleSource::is_being_removed)
    }

    /// If not, none of its code may run: neither an edit, nor its accepted copy, nor what has loaded already.
    pub fn may_run(&self) -> bool {
        !self.is_over_limit && !self.tenant_has_left
    }

    pub fn is_paused(&self) -> bool {
        self.active().and_then(|source| source.config_map.as_deref()).is_some_and(pause::is_annotated)
    }

    /// The latest edit's rule.yaml, if it is valid.
    pub fn rule(&self) -> Option<Arc<Rule>> {
        Some(self.active()?.files.as_ref().ok()?.define().ok()?.rule)
    }

    /// What the latest edit has under `formerly`, even if it does not load.
    pub fn former_names(&self) -> Vec<String> {
        let files = self.active().filter(|_| !self.is_removed()).and_then(|source| source.files.as_ref().ok());
        files.map(Source::former_names).unwrap_or_default()
    }

    pub fn config_maps(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.by_precedence.iter().filter_map(|source| source.config_map.as_ref())
    }

    /// Each source with the part that it plays.
    pub fn with_roles(&self) -> Vec<(&RuleSource, SourceRole)> {
        let role = |index, source: &RuleSource| match index {
            _ if source.is_being_removed() => SourceRole::BeingRemoved,
            0 => SourceRole::Active,
            _ => SourceRole::Overridden,
        };
        self.by_precedence.iter().enumerate().map(|(index, source)| (source, role(index, source))).collect()
    }

    /// A message for each source that the active one overrides.
    pub fn clashes(&self) -> Vec<String> {
        let Some(active) = self.active() else { return Vec::new() };
        let mut messages = Vec::new();
        for (source, role) in self.with_roles() {
            if role == SourceRole::Overridden {
                messages.push(format!(
                    "{} also defines this rule, and gives way to {} for as long as that exists",
                    source.origin, active.origin
                ));
            }
        }
        messages
    }
}

#[cfg(test)]
pub(super) mod tests {
    use serde_json::{Value, json};
    use wasmcontroller_core::k8s::kind::Kind;

    use super::*;

    /// A rule's ConfigMap. `metadata` replaces whole fields of its metadata.
    pub fn config_map(name: &str, metadata: Value, rule_yaml: &str) -> RuleSource {
        let mut config_map = json!({
            "metadata": {"name": name, "labels": {marks::RULE_LABEL: "true"}},
            "data": {"rule.yaml": rule_yaml},
        });
        for (key, value) in metadata.as_object().unwrap() {
            config_map["metadata"][key] = value.clone();
        }
        RuleSource::from_config_map(Arc::new(Object::from_value(&Kind::config_map(), &config_map).unwrap()))
    }

    fn created(name: &str, second: u8, resource_version: &str) -> RuleSource {
        let time = format!("2026-01-01T00:00:0{second}Z");
        config_map(name, json!({"creationTimestamp": time, "resourceVersion": resource_version}), "")
    }

    fn deleted() -> RuleSource {
        let time = "2026-01-02T00:00:00Z";
        config_map("deleted", json!({"creationTimestamp": time, "deletionTimestamp": time}), "")
    }

    fn sources(by_precedence: Vec<RuleSource>) -> RuleSources {
        RuleSources { by_precedence, ..RuleSources::default() }
    }

    #[test]
    fn the_newest_config_map_takes_precedence_unless_it_is_being_removed() {
        let mut all = [deleted(), created("old", 1, "99"), created("new", 2, "9"), created("newest", 2, "10")];
        all.sort_by_cached_key(RuleSource::precedence);
        let expected = ["ConfigMap newest", "ConfigMap new", "ConfigMap old", "ConfigMap deleted"];
        assert_eq!(all.map(|source| source.origin), expected);
    }

    #[test]
    fn a_source_that_is_being_removed_is_no_clash() {
        let sources = sources(vec![created("new", 2, "2"), created("old", 1, "1"), deleted()]);
        let roles: Vec<_> = sources.with_roles().into_iter().map(|(_, role)| role).collect();
        assert_eq!(roles, [SourceRole::Active, SourceRole::Overridden, SourceRole::BeingRemoved]);
        let clash = "ConfigMap old also defines this rule, and gives way to ConfigMap new for as long as that exists";
        assert_eq!(sources.clashes(), [clash]);
    }

    #[test]
    fn a_rule_is_removed_by_deleting_or_unlabelling_its_last_source() {
        assert!(sources(vec![]).is_removed());
        assert!(sources(vec![deleted()]).is_removed());
        assert!(sources(vec![config_map("unlabelled", json!({"labels": {}}), "")]).is_removed());
        assert!(!sources(vec![created("live", 1, "1"), deleted()]).is_removed());
    }
}
