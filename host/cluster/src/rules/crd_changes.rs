//! Tells a rule that one of its kinds may have changed, so that it looks them up again.

use std::{sync::Arc, time::Duration};

use tokio::{sync::Notify, time::Instant};
use wasmcontroller_core::{
    k8s::{kind::group_of, object::Object},
    rule::Rule,
};

use crate::{cache::Listening, shared::Shared};

/// Discovery lags a little behind a CRD, so it is polled for this long after one is installed or changed.
const DISCOVERY_LAG: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct CrdChanges {
    changed: Arc<Notify>,
    _listener: Option<Listening>,
    discovery_lags_until: Option<Instant>,
}

impl CrdChanges {
    /// From now on, follows the CRDs in the API groups that `rule` uses.
    pub fn listen(&mut self, shared: &Shared, rule: &Rule) {
        // A CRD is named PLURAL.GROUP.
        let suffixes: Vec<String> = rule.kind_refs().map(|kind| format!(".{}", group_of(kind.api_version))).collect();
        let is_relevant = move |crd: &Object| suffixes.iter().any(|suffix| crd.address.name.ends_with(suffix));

        let changed = self.changed.clone();
        self._listener = Some(shared.crds.listen(move |update| {
            if update.objects().any(&is_relevant) {
                changed.notify_one();
            }
        }));
    }

    pub async fn changed(&mut self) {
        self.changed.notified().await;
        self.expect_discovery_lag();
    }

    pub fn expect_discovery_lag(&mut self) {
        self.discovery_lags_until = Some(Instant::now() + DISCOVERY_LAG);
    }

    /// Whether discovery may not show the latest change to a CRD yet.
    pub fn discovery_may_lag(&self) -> bool {
        self.discovery_lags_until.is_some_and(|until| until > Instant::now())
    }
}
