//! What the host keeps in memory about one parent between its syncs.

use std::{collections::BTreeSet, sync::Arc};

use wasmcontroller_core::{
    budget::Need,
    endpoint::history::RequestHistory,
    explain::parent_state::ParentState,
    k8s::{kind::Address, object::Object},
    sync::{backoff::RetryBackoff, failed_sync::FailedSync, loop_detection::LoopDetector},
};

use super::event_history::EventHistory;

#[derive(Default)]
pub struct KnownParent {
    uid: String,
    /// Objects that the caches may be wrong about. The next sync reads them from the API server.
    pub possibly_stale: BTreeSet<Address>,
    /// The parent. A metadata-only cache keeps an object's body only while something else refers to it, so this
    /// reference saves the next sync from fetching it again.
    pub kept_in_cache: Option<Arc<Object>>,
    /// What the next sync waits for, going by the last.
    pub memory_need: Need,
    /// Boxed, because few parents have one.
    pub failed_sync: Option<Box<LastFailure>>,
    pub requests: Option<Box<LastRequests>>,
    /// Something that the hook looked up has changed since the latest sync began.
    pub lookups_changed: bool,
    /// How it was doing after its last sync.
    pub outcome: Option<ParentState>,
    pub loop_detector: LoopDetector,
    pub backoff: RetryBackoff,
    pub events: EventHistory,
}

pub struct LastFailure {
    pub sync: FailedSync,
    /// The rule's count when that sync began. A new revision is not made to wait.
    pub controller_changes: u64,
}

pub struct LastRequests {
    history: RequestHistory,
    /// As in [`LastFailure`].
    controller_changes: u64,
}

impl KnownParent {
    pub fn has_new_replies(&self) -> bool {
        self.requests.as_ref().is_some_and(|last| last.history.has_new_replies())
    }

    /// What the next sync starts from.
    pub fn request_history(&self, controller_changes: u64) -> RequestHistory {
        let Some(last) = &self.requests else { return RequestHistory::default() };
        let mut history = last.history.clone();
        if last.controller_changes != controller_changes {
            history.end_waits();
        }
        history
    }

    pub fn keep_request_history(&mut self, history: RequestHistory, controller_changes: u64) {
        self.requests = (!history.is_empty()).then(|| Box::new(LastRequests { history, controller_changes }));
    }

    /// Discards what is known about an earlier parent of the same name, apart from which objects must be read again.
    pub fn reset_if_recreated(&mut self, parent: &Object) {
        if self.uid != parent.meta.uid {
            let possibly_stale = std::mem::take(&mut self.possibly_stale);
            *self = Self { uid: parent.meta.uid.clone(), possibly_stale, ..Self::default() };
        }
    }
}
