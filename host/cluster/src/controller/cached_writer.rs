//! Sends a sync's writes and puts each reply in the caches, so that they are never older than the host's own writes.

use std::{
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use async_trait::async_trait;
use futures::FutureExt;
use parking_lot::Mutex;
use serde_json::Value;
use wasmcontroller_core::{
    k8s::{kind::Address, object::Object},
    sync::{
        action::{Action, RefusalCause, Reply, Verb},
        driver::Writer,
        observed::Observed,
    },
};

use super::{Controller, SyncState, cancellation::Cancellation, lookups::CachedReader, secrets};
use crate::client::writer::{ClusterWriter, several_at_once};

/// How long a sync with very many stages runs before it leaves the rest to the next.
const LONGEST_TURN: Duration = Duration::from_secs(10);

pub struct CachedWriter<'a> {
    inner: ClusterWriter,
    controller: &'a Controller,
    state: &'a SyncState,
    parent: Address,
    lookups: &'a CachedReader,
    cancellation: &'a Cancellation,
    /// [`SyncState::controller_changes`] when this sync began.
    controller_changes: u64,
    started: Instant,
    /// The Secrets that this sync has observed or written.
    secrets: Mutex<Vec<Arc<Object>>>,
}

fn is_secret(address: &Address) -> bool {
    address.kind.group_kind() == ("", "Secret")
}

impl<'a> CachedWriter<'a> {
    pub fn new(
        controller: &'a Controller,
        state: &'a SyncState,
        observed: &Observed,
        lookups: &'a CachedReader,
        cancellation: &'a Cancellation,
    ) -> Self {
        let secrets = observed.objects.values().chain([&observed.parent]).filter(|object| is_secret(&object.address));
        Self {
            inner: ClusterWriter::new(controller.api.clone(), &controller.rule),
            controller,
            state,
            parent: observed.parent.address.clone(),
            lookups,
            cancellation,
            controller_changes: state.controller_changes.load(Ordering::Relaxed),
            started: Instant::now(),
            secrets: Mutex::new(secrets.cloned().collect()),
        }
    }

    /// The reply is cached as soon as it comes, so that the watch's event for the same write need not be parsed.
    async fn reply_to(&self, action: &Action) -> Reply {
        let Controller { watches, api, .. } = self.controller;
        let request = watches.before_request(api, &action.address);
        self.state.metrics.count_write(action.verb.step());
        let reply = self.inner.reply_to(action).await;
        match &reply {
            Reply::Present(object) => {
                request.record_reply(Some(object));
                self.secrets.lock().extend(is_secret(&object.address).then(|| object.clone()));
            }
            Reply::Gone => request.record_reply(None),
            // Without a clear refusal, the write may have succeeded and only its reply been lost.
            Reply::Refused(refusal) if refusal.cause == RefusalCause::Other => {
                self.state.reread_in_next_sync(&self.parent, action.address.clone());
            }
            Reply::Refused(_) | Reply::Conflict => {}
        }
        reply
    }

    /// Every Secret whose values the hook may have copied into what was refused.
    fn known_secrets(&self, actions: &[Action]) -> Vec<Value> {
        let stored = self.lookups.secrets_read().into_iter().chain(self.secrets.lock().clone());
        let sent = actions.iter().filter(|action| is_secret(&action.address)).filter_map(|action| match &action.verb {
            Verb::Create { body }
            | Verb::Update { body, .. }
            | Verb::Replace { body, .. }
            | Verb::MakeRoom { body, .. }
            | Verb::Patch { body, .. } => Some(body.clone()),
            _ => None,
        });
        stored.filter(|object| is_secret(&object.address)).map(|secret| secret.value()).chain(sent).collect()
    }
}

#[async_trait]
impl Writer for CachedWriter<'_> {
    async fn send(&self, actions: &[Action]) -> Vec<Reply> {
        self.cancellation.rule_out().await;
        let mut replies = several_at_once(actions.iter().map(|action| self.reply_to(action).boxed()).collect()).await;
        let mut refusal_messages = Vec::new();
        for reply in &mut replies {
            if let Reply::Refused(refusal) = reply {
                refusal_messages.push(&mut refusal.message);
            }
        }
        if !refusal_messages.is_empty() {
            secrets::hide(refusal_messages, &self.known_secrets(actions));
        }
        replies
    }

    fn is_overdue(&self) -> bool {
        self.started.elapsed() > LONGEST_TURN
    }

    fn reports_bodies(&self) -> bool {
        false
    }

    fn is_superseded(&self, parent: &Object) -> bool {
        let Some(cached) = self.controller.cached_parent(&self.parent) else { return true };
        let was_recreated = cached.meta.uid != parent.meta.uid;
        let began_terminating = cached.is_terminating() && !parent.is_terminating();
        was_recreated || began_terminating
    }

    fn inputs_have_changed(&self, parent: &Object) -> bool {
        let was_edited = |cached: Arc<Object>| {
            cached.meta.resource_version != parent.meta.resource_version && !cached.same_apart_from_status(parent)
        };
        self.controller.cached_parent(&self.parent).is_some_and(was_edited)
            || self.state.with_parent(&self.parent, |known| known.lookups_changed)
            || self.state.controller_changes.load(Ordering::Relaxed) != self.controller_changes
    }
}
