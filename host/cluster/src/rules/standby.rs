//! What a host does while another leads: it keeps each rule's module compiled, and writes nothing.

use std::{collections::BTreeMap, time::Duration};

use super::{load::Edits, sources::Sources};
use crate::host::Shared;

/// How soon a module that could not be fetched is tried again.
const RETRY: Duration = Duration::from_secs(5);

/// While this is kept, so is the compiled code, which a rule that starts then shares.
#[derive(Default)]
pub struct Standby(BTreeMap<String, Edits>);

impl Standby {
    /// Never returns.
    pub async fn keep_modules_compiled(&mut self, shared: &Shared) {
        let mut sources = Sources::open(shared).await;
        loop {
            if let Ok(by_name) = sources.offers().await {
                self.0.retain(|name, _| by_name.contains_key(name));
                for (name, offers) in by_name {
                    let edits = self.0.entry(name.clone()).or_default();
                    if edits.follow(shared, &offers, false).await {
                        tracing::info!(rule = %name, "loaded for standby");
                    }
                }
            }
            let _ = tokio::time::timeout(RETRY, sources.changed()).await;
        }
    }
}
