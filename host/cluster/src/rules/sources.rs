//! Gathers the ConfigMaps and the folder's entries by the name of the rule that each defines.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
    sync::{Arc, atomic::Ordering},
};

use futures::future::OptionFuture;
use tokio::sync::{Notify, watch};
use wasmcontroller_bundle::{Error, Snapshot, Source};
use wasmcontroller_core::{
    k8s::{
        kind::{Address, Kind},
        object::Object,
    },
    marks,
    text::one_line,
};

use crate::{
    cache::{Health, Listening, Store, View},
    client::ApiError,
    host::Shared,
    lifecycle::RULE_FINALIZER,
    server::Monitor,
};

/// Everything that defines one rule.
#[derive(Clone, Default, PartialEq)]
pub struct Offers {
    /// The one that counts comes first.
    pub ranked: Vec<Offer>,
    /// A `file:` module may have changed whenever this does.
    pub folder_version: u64,
}

impl Offers {
    pub fn clashes(&self) -> Vec<String> {
        let Some((chosen, others)) = self.ranked.split_first() else { return Vec::new() };
        let clash =
            |other: &Offer| format!("{} also defines this rule, and gives way to {}", other.origin, chosen.origin);
        others.iter().filter(|other| !other.is_leaving()).map(clash).collect()
    }
}

#[derive(Clone)]
pub struct Offer {
    pub origin: String,
    pub source: Result<Source, Error>,
    pub config_map: Option<Arc<Object>>,
}

impl Offer {
    /// The ConfigMap was deleted or lost its label, and is waiting for the host.
    pub fn is_leaving(&self) -> bool {
        self.config_map.as_ref().is_some_and(|config_map| config_map.is_terminating() || !is_labelled(config_map))
    }
}

impl PartialEq for Offer {
    fn eq(&self, other: &Self) -> bool {
        let version =
            |offer: &Self| offer.config_map.as_ref().map(|config_map| config_map.meta.resource_version.clone());
        self.origin == other.origin && self.source == other.source && version(self) == version(other)
    }
}

fn is_labelled(config_map: &Object) -> bool {
    config_map.label(marks::RULE_LABEL) == Some("true")
}

fn is_rule(config_map: &Object) -> bool {
    config_map.has_finalizer(RULE_FINALIZER) || (is_labelled(config_map) && !config_map.is_terminating())
}

pub struct Sources {
    /// All of the namespace's, so that one that lost its label and has our finalizer is still seen.
    config_maps: Arc<Store>,
    health: watch::Receiver<Health>,
    config_map_changed: Arc<Notify>,
    _listening: Listening,
    folder: Option<watch::Receiver<Arc<Snapshot>>>,
    folder_version: u64,
    read: HashMap<Address, Offer>,
    /// The name that each origin last gave. An edit that makes rule.yaml unreadable is still that rule's edit.
    names: HashMap<String, String>,
    looked_for_leftovers: bool,
    monitor: Arc<Monitor>,
}

impl Sources {
    pub async fn open(shared: &Shared) -> Self {
        let config_maps =
            shared.watches.open(&shared.api, &Kind::config_map(), Some(&shared.settings.namespace), View::Metadata);
        let config_map_changed = Arc::new(Notify::new());
        let changed = config_map_changed.clone();
        let _listening = config_maps
            .listen(move |update| update.objects().filter(|it| is_rule(it)).for_each(|_| changed.notify_one()));
        let mut health = config_maps.health();
        // The folder's rules must run even where ConfigMaps cannot be listed.
        let _ = health.wait_for(|health| *health != Health::Starting).await;
        health.mark_changed();
        let (folder, (read, names)) = (shared.settings.folder.clone(), Default::default());
        Self {
            config_maps,
            health,
            config_map_changed,
            _listening,
            folder,
            folder_version: 0,
            read,
            names,
            looked_for_leftovers: false,
            monitor: shared.monitor.clone(),
        }
    }

    pub async fn changed(&mut self) {
        tokio::select! {
            () = self.config_map_changed.notified() => {}
            Some(Ok(())) = OptionFuture::from(self.folder.as_mut().map(|folder| folder.changed())) => self.folder_version += 1,
            Ok(()) = self.health.changed() => {
                if let Health::Failing { message, .. } = &*self.health.borrow() {
                    tracing::error!("rules in ConfigMaps are not being read: {}", one_line(message));
                }
            }
        }
    }

    pub async fn offers(&mut self) -> Result<BTreeMap<String, Offers>, ApiError> {
        let snapshot = self.folder.as_ref().map(|folder| folder.borrow().clone()).unwrap_or_default();
        let from_folder = snapshot.entries.iter().map(|(entry, source)| {
            let stem = entry.trim_end_matches(".gz").trim_end_matches(".wasm");
            (
                stem.to_owned(),
                Offer {
                    origin: format!("{entry} in the controllers folder"),
                    source: source.clone(),
                    config_map: None,
                },
            )
        });
        let from_config_maps = self.read_config_maps().await?;

        let (mut by_name, mut names) = (BTreeMap::<String, Offers>::new(), HashMap::new());
        for (default_name, offer) in from_folder.chain(from_config_maps) {
            let stated = offer.source.as_ref().ok().and_then(Source::rule_name);
            let name = stated.or_else(|| self.names.remove(&offer.origin)).unwrap_or(default_name);
            names.insert(offer.origin.clone(), name.clone());
            let offers = by_name.entry(name).or_default();
            offers.folder_version = self.folder_version;
            offers.ranked.push(offer);
        }
        self.names = names;
        let ready = match &*self.health.borrow() {
            Health::Failing { forbidden, .. } => *forbidden && self.folder.is_some(),
            health => *health == Health::Synced,
        };
        self.monitor.ready.store(ready, Ordering::Relaxed);

        // A rule that was removed while no host ran has left its status behind.
        if !self.looked_for_leftovers && *self.health.borrow() == Health::Synced {
            self.looked_for_leftovers = true;
            for status in self.config_maps.filter(|config_map| config_map.label(marks::STATUS_LABEL).is_some()) {
                by_name.entry(status.label(marks::STATUS_LABEL).unwrap_or_default().to_owned()).or_default();
            }
        }
        Ok(by_name)
    }

    /// Each with its default name: the newest first, and those that are leaving last.
    async fn read_config_maps(&mut self) -> Result<Vec<(String, Offer)>, ApiError> {
        let mut read = HashMap::new();
        for listed in self.config_maps.filter(is_rule) {
            let Some(config_map) = self.config_maps.whole(&listed.address).await?.filter(|whole| is_rule(whole)) else {
                continue;
            };
            let known = self
                .read
                .get(&listed.address)
                .filter(|offer| offer.config_map.as_ref().is_some_and(|it| Arc::ptr_eq(it, &config_map)));
            let source =
                known.map_or_else(|| Ok(Source::from_config_map(&config_map.value())), |offer| offer.source.clone());
            let origin = format!("ConfigMap {}", listed.address.name);
            read.insert(listed.address.clone(), Offer { origin, source, config_map: Some(config_map) });
        }
        self.read = read;
        let mut offers: Vec<(String, Offer)> =
            self.read.iter().map(|(address, offer)| (address.name.clone(), offer.clone())).collect();
        // Creation times are whole seconds, so within one the later write counts as newer.
        offers.sort_by_cached_key(|(name, offer)| {
            let age = offer
                .config_map
                .as_ref()
                .map(|it| (it.meta.creation_timestamp.clone(), it.meta.resource_version.parse::<u64>().ok()));
            (offer.is_leaving(), Reverse(age), name.clone())
        });
        Ok(offers)
    }
}
