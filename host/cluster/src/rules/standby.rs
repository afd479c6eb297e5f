//! What a replica does while another one leads: it keeps each rule's module compiled, and writes nothing.

use std::{collections::BTreeMap, time::Duration};

use super::{RuleLoader, RuleSources, SourceWatcher};
use crate::shared::Shared;

/// How often a standby looks for failed loads that are due for a retry.
const POLL_INTERVAL: Duration = Duration::from_secs(5);

/// The sandbox shares compiled code for as long as anything uses it. While this exists, a replica that becomes leader
/// therefore starts its rules without compiling them again.
#[derive(Default)]
pub struct Standby {
    loaders: BTreeMap<String, RuleLoader>,
}

impl Standby {
    /// Never returns.
    pub async fn keep_modules_compiled(&mut self, shared: &Shared) {
        let mut watcher = SourceWatcher::start(shared).await;
        loop {
            if let Ok(rules) = watcher.read().await {
                self.load(shared, rules).await;
            }
            let _ = tokio::time::timeout(POLL_INTERVAL, watcher.changed()).await;
        }
    }

    async fn load(&mut self, shared: &Shared, rules: BTreeMap<String, RuleSources>) {
        self.loaders.retain(|name, _| rules.contains_key(name));
        for (name, sources) in rules {
            let loader = self.loaders.entry(name.clone()).or_default();
            let Some(result) = loader.load_if_due(shared, &sources).await else { continue };
            if result.is_ok() {
                tracing::info!(rule = %name, "loaded for standby");
            }
            loader.record(&sources, result);
        }
    }
}
