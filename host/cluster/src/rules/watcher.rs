//! Watches the namespace's ConfigMaps and the controllers folder, and groups them by the rule that each defines.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use futures::future::OptionFuture;
use tokio::sync::{Notify, watch};
use wasmcontroller_bundle::{Snapshot, Source};
use wasmcontroller_core::{
    k8s::{
        kind::{Address, Kind},
        object::Object,
    },
    lifecycle::rule_names::RuleNames,
    marks,
    tenant::limits,
    text::one_line,
};

use super::source::{RuleSource, RuleSources, is_rule_config_map};
use crate::{
    cache::{Health, Listening, Store, View},
    client::ApiError,
    shared::Shared,
    tenants::{NamespaceState, Tenant},
};

pub struct SourceWatcher {
    /// Every ConfigMap of the namespace. A label selector would hide one that lost its label and has our finalizer.
    config_maps: Arc<Store>,
    config_maps_health: watch::Receiver<Health>,
    config_map_changed: Arc<Notify>,
    _config_map_listener: Listening,
    folder: Option<watch::Receiver<Arc<Snapshot>>>,
    folder_version: u64,
    last_snapshot: Arc<Snapshot>,
    /// The rules' ConfigMaps as they were last read, so that one which has not changed is not parsed again.
    parsed: HashMap<Address, RuleSource>,
    /// The rule that each source last defined. If an edit breaks rule.yaml, the error goes to that rule.
    last_rule_names: RuleNames,
    has_listed_statuses: bool,
    tenant_has_left: bool,
    /// Set for a tenant.
    namespace_state: Option<watch::Receiver<NamespaceState>>,
    shared: Arc<Shared>,
}

/// A source, and the name of its rule if rule.yaml gives none.
struct Found {
    default_name: String,
    source: RuleSource,
}

impl SourceWatcher {
    /// Returns once the first list of ConfigMaps has succeeded or failed. The folder's rules run in either case.
    pub async fn start(shared: &Arc<Shared>) -> Self {
        let namespace = Some(shared.namespace());
        let config_maps = shared.watches.open(&shared.api, &Kind::config_map(), namespace, View::Metadata);

        let config_map_changed = Arc::new(Notify::new());
        let notify = config_map_changed.clone();
        let listener = config_maps.listen(move |update| {
            if update.objects().any(is_rule_config_map) {
                notify.notify_one();
            }
        });

        let mut health = config_maps.health();
        // A former tenant is visited only once, so a failed list must not be taken to say that it has nothing to retire.
        let is_former_tenant = shared.tenant.as_ref().is_some_and(|tenant| !tenant.state().borrow().is_selected);
        let has_listed = |health: &Health| match health {
            Health::Starting => false,
            Health::Synced => true,
            Health::Failing { .. } => !is_former_tenant,
        };
        let _ = health.wait_for(has_listed).await;
        // Makes `changed` log the error, if the first list failed.
        health.mark_changed();

        Self {
            config_maps,
            config_maps_health: health,
            config_map_changed,
            _config_map_listener: listener,
            folder: shared.settings.folder.clone().filter(|_| shared.tenant.is_none()),
            last_snapshot: Arc::default(),
            folder_version: 0,
            parsed: HashMap::new(),
            last_rule_names: RuleNames::default(),
            has_listed_statuses: false,
            tenant_has_left: false,
            namespace_state: shared.tenant.as_deref().map(Tenant::state),
            shared: shared.clone(),
        }
    }

    /// Waits until [`Self::read`] may give something new.
    pub async fn changed(&mut self) {
        let folder_changed = OptionFuture::from(self.folder.as_mut().map(|folder| folder.changed()));
        let namespace_changed = OptionFuture::from(self.namespace_state.as_mut().map(|state| state.changed()));
        tokio::select! {
            () = self.config_map_changed.notified() => {}
            Some(Ok(())) = namespace_changed => {}
            Some(Ok(())) = folder_changed => {}
            Ok(()) = self.config_maps_health.changed() => {
                if let Health::Failing { message, .. } = &*self.config_maps_health.borrow() {
                    tracing::error!("rules in ConfigMaps are not being read: {}", one_line(message));
                }
            }
        }
    }

    /// The sources of every rule, by the rule's name. This also updates the host's readiness.
    pub async fn read(&mut self) -> Result<BTreeMap<String, RuleSources>, ApiError> {
        if let Some(state) = &mut self.namespace_state {
            self.tenant_has_left = !state.borrow_and_update().is_selected;
        }
        let mut found = self.read_folder();
        found.extend(self.read_config_maps().await?);
        let mut rules = self.group_by_rule(found);
        if self.shared.tenant.is_some() {
            mark_rules_over_limit(&mut rules);
        }
        self.shared.update_readiness(|readiness| match self.can_read_rules() {
            true => readiness.rules_read(rules.keys().cloned().collect()),
            false => readiness.rules_unreadable(),
        });
        self.add_rules_with_a_status(&mut rules);
        Ok(rules)
    }

    /// Whether the namespace was no longer a tenant at the last [`Self::read`].
    pub fn tenant_has_left(&self) -> bool {
        self.tenant_has_left
    }

    fn read_folder(&mut self) -> Vec<Found> {
        let Some(folder) = &self.folder else { return Vec::new() };
        let snapshot = folder.borrow().clone();
        if !snapshot.has_same_modules(&self.last_snapshot) {
            self.folder_version += 1;
        }
        self.last_snapshot = snapshot.clone();
        let mut found = Vec::new();
        for (entry, files) in &snapshot.entries {
            let default_name = entry.trim_end_matches(".gz").trim_end_matches(".wasm").to_owned();
            found.push(Found { default_name, source: RuleSource::from_folder_entry(entry, files.clone()) });
        }
        found
    }

    /// The rules' ConfigMaps, in order of precedence.
    async fn read_config_maps(&mut self) -> Result<Vec<Found>, ApiError> {
        let mut parsed = HashMap::new();
        let mut all_listed = self.config_maps.filter(is_rule_config_map);
        if self.shared.tenant.is_some() {
            all_listed.sort_by(|a, b| a.meta.creation_timestamp.cmp(&b.meta.creation_timestamp));
            all_listed.truncate(limits::RULES_WITH_A_STATUS);
        }
        for listed in all_listed {
            // The cache has only metadata, and the ConfigMap may have changed by the time that its data is fetched.
            let Some(config_map) = self.config_maps.whole(&listed.address).await? else { continue };
            if is_rule_config_map(&config_map) {
                parsed.insert(listed.address.clone(), self.parse(config_map));
            }
        }
        self.parsed = parsed;

        let mut found = Vec::new();
        for (address, source) in &self.parsed {
            found.push(Found { default_name: address.name.clone(), source: source.clone() });
        }
        found.sort_by_cached_key(|found| found.source.precedence());
        Ok(found)
    }

    fn parse(&self, config_map: Arc<Object>) -> RuleSource {
        if let Some(known) = self.parsed.get(&config_map.address)
            && known.config_map.as_ref().is_some_and(|known| Arc::ptr_eq(known, &config_map))
        {
            return known.clone();
        }
        RuleSource::from_config_map(config_map)
    }

    fn group_by_rule(&mut self, found: Vec<Found>) -> BTreeMap<String, RuleSources> {
        let copies = self.config_maps.filter(|config_map| config_map.label(marks::ACCEPTED_LABEL).is_some());
        let mut previous_names = RuleNames::from_accepted_copies(&copies);
        previous_names.extend(std::mem::take(&mut self.last_rule_names));
        let mut rules = BTreeMap::<String, RuleSources>::new();
        for Found { default_name, source } in found {
            let stated_name = source.files.as_ref().ok().and_then(Source::rule_name);
            let previous_name = || previous_names.rule_of(&source.origin).map(str::to_owned);
            let name = stated_name.or_else(previous_name).unwrap_or(default_name);
            self.last_rule_names.insert(&source.origin, &name);

            let sources = rules.entry(name).or_default();
            sources.folder_version = self.folder_version;
            sources.by_precedence.push(source);
        }
        rules
    }

    fn can_read_rules(&self) -> bool {
        match &*self.config_maps_health.borrow() {
            Health::Starting => false,
            Health::Synced => true,
            // A host that runs the rules of a folder needs no permission to list ConfigMaps.
            Health::Failing { forbidden, .. } => *forbidden && self.folder.is_some(),
        }
    }

    /// A rule that was removed while no host ran has a status and no source. It is listed once, so that it is retired.
    fn add_rules_with_a_status(&mut self, rules: &mut BTreeMap<String, RuleSources>) {
        if self.has_listed_statuses || *self.config_maps_health.borrow() != Health::Synced {
            return;
        }
        self.has_listed_statuses = true;
        for stored in self.config_maps.filter(|config_map| rule_served_by(config_map).is_some()) {
            let rule = rule_served_by(&stored).unwrap_or_default();
            rules.entry(rule.to_owned()).or_default();
        }
    }
}

/// The oldest rules run, so that adding one never stops another, and a restart chooses the same ones.
fn mark_rules_over_limit(rules: &mut BTreeMap<String, RuleSources>) {
    let mut by_age: Vec<_> = rules.values_mut().collect();
    by_age.sort_by_cached_key(|sources| sources.config_maps().map(|it| it.meta.creation_timestamp.clone()).min());
    for sources in by_age.into_iter().skip(limits::RULES) {
        sources.is_over_limit = true;
    }
}

/// The rule whose status or accepted copy this is.
fn rule_served_by(config_map: &Object) -> Option<&str> {
    config_map.label(marks::STATUS_LABEL).or(config_map.label(marks::ACCEPTED_LABEL))
}
