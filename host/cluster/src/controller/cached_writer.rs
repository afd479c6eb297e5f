//! The writer of a running host, which keeps the caches at least as new as its own writes.

use async_trait::async_trait;
use wasmcontroller_core::{
    action::{Action, Reply},
    driver::Writer,
    kind::Address,
    object::Object,
};

use super::{Controller, Desk, store_for};
use crate::writer::ClusterWriter;

pub struct CachedWriter<'a> {
    inner: ClusterWriter,
    controller: &'a Controller,
    desk: &'a Desk,
    parent: &'a Address,
}

impl<'a> CachedWriter<'a> {
    pub fn new(controller: &'a Controller, desk: &'a Desk, parent: &'a Address) -> Self {
        Self { inner: ClusterWriter::new(controller.api.clone(), &controller.rule.name), controller, desk, parent }
    }
}

#[async_trait]
impl Writer for CachedWriter<'_> {
    async fn send(&self, actions: &[Action]) -> Vec<Reply> {
        let Controller { watches, api, .. } = self.controller;
        let pending: Vec<_> = actions.iter().map(|action| watches.before_request(api, &action.address)).collect();
        let replies = self.inner.send(actions).await;
        for ((action, pending), reply) in actions.iter().zip(pending).zip(&replies) {
            match reply {
                Reply::Present(object) => pending.replied(Some(object)),
                Reply::Gone => pending.replied(None),
                // The write may have happened, with only its reply lost.
                Reply::Refused(refusal) if !refusal.invalid => self.desk.doubt(self.parent, action.address.clone()),
                Reply::Refused(_) | Reply::Conflict => {}
            }
        }
        replies
    }

    fn is_superseded(&self, parent: &Object) -> bool {
        let store = store_for(&self.controller.parents, &self.parent.kind, self.parent.namespace.as_deref());
        let cached = store.and_then(|store| store.get(self.parent));
        cached.is_none_or(|cached| {
            cached.meta.uid != parent.meta.uid || (cached.is_terminating() && !parent.is_terminating())
        })
    }
}
