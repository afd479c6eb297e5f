//! The writer of a running host, which keeps the caches at least as new as its own writes.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::Value;
use wasmcontroller_core::{
    k8s::{kind::Address, object::Object},
    sync::{
        action::{Action, Reply, Verb},
        driver::Writer,
        observed::Observed,
    },
};

use super::{Controller, SyncState, lookups::CachedObjects, secrets, store_for};
use crate::client::writer::ClusterWriter;

pub struct CachedWriter<'a> {
    inner: ClusterWriter,
    controller: &'a Controller,
    desk: &'a SyncState,
    parent: Address,
    lookups: &'a CachedObjects,
    /// The Secrets that this sync has observed or written.
    secrets: Mutex<Vec<Arc<Object>>>,
}

fn is_secret(address: &Address) -> bool {
    address.kind.group_kind() == ("", "Secret")
}

impl<'a> CachedWriter<'a> {
    pub fn new(
        controller: &'a Controller,
        desk: &'a SyncState,
        observed: &Observed,
        lookups: &'a CachedObjects,
    ) -> Self {
        let secrets = observed.objects.values().chain([&observed.parent]).filter(|object| is_secret(&object.address));
        Self {
            inner: ClusterWriter::new(controller.api.clone(), &controller.rule.name),
            controller,
            desk,
            parent: observed.parent.address.clone(),
            lookups,
            secrets: Mutex::new(secrets.cloned().collect()),
        }
    }

    /// Every Secret whose values the hook may have copied into what was refused.
    fn known_secrets(&self, actions: &[Action]) -> Vec<Value> {
        let stored = self.lookups.read_so_far().into_iter().chain(self.secrets.lock().clone());
        let sent = actions.iter().filter(|action| is_secret(&action.address)).filter_map(|action| match &action.verb {
            Verb::Create { body }
            | Verb::Update { body, .. }
            | Verb::Replace { body, .. }
            | Verb::Patch { body, .. } => Some(body.clone()),
            _ => None,
        });
        stored.filter(|object| is_secret(&object.address)).map(|secret| secret.value()).chain(sent).collect()
    }
}

#[async_trait]
impl Writer for CachedWriter<'_> {
    async fn send(&self, actions: &[Action]) -> Vec<Reply> {
        let Controller { watches, api, .. } = self.controller;
        let pending: Vec<_> = actions.iter().map(|action| watches.before_request(api, &action.address)).collect();
        actions.iter().for_each(|action| self.desk.metrics.count_write(action.verb.step()));
        let mut replies = self.inner.send(actions).await;
        for ((action, pending), reply) in actions.iter().zip(pending).zip(&mut replies) {
            match reply {
                Reply::Present(object) => {
                    pending.replied(Some(object));
                    self.secrets.lock().extend(is_secret(&object.address).then(|| object.clone()));
                }
                Reply::Gone => pending.replied(None),
                Reply::Refused(refusal) => {
                    refusal.message = secrets::hide(&refusal.message, self.known_secrets(actions));
                    // The write may have happened, with only its reply lost.
                    if !refusal.invalid {
                        self.desk.doubt(&self.parent, action.address.clone());
                    }
                }
                Reply::Conflict => {}
            }
        }
        replies
    }

    fn is_superseded(&self, parent: &Object) -> bool {
        let store = store_for(&self.controller.parents, &self.parent.kind, self.parent.namespace.as_deref());
        let cached = store.and_then(|store| store.get(&self.parent));
        cached.is_none_or(|cached| {
            cached.meta.uid != parent.meta.uid || (cached.is_terminating() && !parent.is_terminating())
        })
    }
}
