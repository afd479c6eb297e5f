//! One case's view of the real API server. It keeps track of what the case makes, to clear that away afterwards.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::{Value, json};
use wasmcontroller_cluster::{ClusterWriter, User};
use wasmcontroller_core::{
    k8s::{
        kind::Address,
        object::{Object, Part},
        reader::{ObjectReader, Query, ReadError},
    },
    sync::{
        action::{Action, Reply, Verb},
        driver::Writer,
    },
};
use wasmcontroller_harness::{World, timestamp};

use super::{bare, namespace, wait_for_account, wait_until};

pub struct RealWorld {
    user: Arc<User>,
    writer: ClusterWriter,
    notes: Mutex<Notes>,
}

#[derive(Default)]
struct Notes {
    now: u64,
    made: BTreeSet<Address>,
    /// Objects of the cluster's own that the case has applied fields to.
    borrowed: BTreeSet<Address>,
    /// By uid, the virtual times at which each object was first seen, and first seen terminating.
    times: BTreeMap<String, (u64, Option<u64>)>,
}

impl RealWorld {
    pub fn new(user: Arc<User>, rule: &str) -> Self {
        Self { writer: ClusterWriter::new(user.api.clone(), rule), user, notes: Mutex::default() }
    }

    fn api(&self) -> &dyn ObjectReader {
        &self.user.api
    }

    /// A hook that works out an object's age must get both times from one clock.
    fn on_virtual_clock(&self, object: Arc<Object>) -> Arc<Object> {
        let Notes { now, times, .. } = &mut *self.notes.lock();
        let (created, deleted) = times.entry(object.meta.uid.clone()).or_insert((*now, None));
        let deleted = object.is_terminating().then(|| timestamp(*deleted.get_or_insert(*now)));
        let patch = json!({"metadata": {"creationTimestamp": timestamp(*created), "deletionTimestamp": deleted}});
        object.patched(&patch).map_or(object, Arc::new)
    }

    async fn survivors(&self) -> Result<Vec<Arc<Object>>, String> {
        let made = self.notes.lock().made.clone();
        let mut objects = Vec::new();
        for kind in made.iter().map(|address| address.kind.clone()).collect::<BTreeSet<_>>() {
            objects.extend(self.list(&Query { kind, namespace: None, selector: Default::default() }).await?);
        }
        objects.retain(|object| made.contains(&object.address));
        Ok(objects)
    }

    /// An object that the cluster's own controllers are about to remove.
    async fn next_garbage(&self) -> Result<Option<String>, String> {
        let objects = self.survivors().await?;
        let live: BTreeSet<&String> = objects.iter().map(|object| &object.meta.uid).collect();
        let is_held = |object: &Object| object.meta.finalizers.iter().any(|name| !name.starts_with("kubernetes.io/"));
        for object in &objects {
            let mut contents = objects
                .iter()
                .filter(|inner| inner.address.namespace.as_deref().map(namespace).as_ref() == Some(&object.address));
            let is_going = if object.is_terminating() {
                !is_held(object) && !contents.any(|inner| inner.is_terminating() && is_held(inner))
            } else {
                self.has_lost_its_owners(object, &live)
            };
            if is_going {
                return Ok(Some(format!("{} to be collected", object.address)));
            }
        }
        Ok(None)
    }

    fn has_lost_its_owners(&self, object: &Object, live: &BTreeSet<&String>) -> bool {
        let (notes, owners) = (self.notes.lock(), &object.meta.owner_references);
        let is_borrowed = |name: &str| notes.borrowed.iter().any(|address| address.name == name);
        !owners.is_empty() && owners.iter().all(|owner| !live.contains(&owner.uid) && !is_borrowed(&owner.name))
    }

    pub async fn clear(&self) -> Result<(), String> {
        let borrowed = self.notes.lock().borrowed.clone();
        // CRDs are the venue's to remove.
        for address in borrowed.iter().filter(|address| address.kind.kind != "CustomResourceDefinition") {
            self.user.apply(address, &bare(address)).await.map_err(|error| error.to_string())?;
        }
        wait_until(|| async {
            let left = self.survivors().await?;
            for Object { address, meta, .. } in left.iter().map(|object| &**object) {
                // Either fails if the garbage collector is quicker, and the next look will tell.
                if !meta.finalizers.is_empty() {
                    let _ = self.patch(address, &json!({"metadata": {"finalizers": null}}), Part::Main).await;
                }
                if meta.deletion_timestamp.is_none() {
                    let _ = self.delete(address).await;
                }
            }
            Ok(left.first().map(|object| format!("the last case's {} to go", object.address)))
        })
        .await
    }
}

#[async_trait]
impl ObjectReader for RealWorld {
    async fn get(&self, address: &Address) -> Result<Option<Arc<Object>>, ReadError> {
        Ok(self.api().get(address).await?.map(|object| self.on_virtual_clock(object)))
    }

    async fn list(&self, query: &Query) -> Result<Vec<Arc<Object>>, ReadError> {
        Ok(self.api().list(query).await?.into_iter().map(|object| self.on_virtual_clock(object)).collect())
    }
}

#[async_trait]
impl Writer for RealWorld {
    async fn send(&self, actions: &[Action]) -> Vec<Reply> {
        let replies = self.writer.send(actions).await.into_iter().zip(actions);
        let replies = replies.map(|(reply, action)| {
            let Reply::Present(object) = reply else { return reply };
            if matches!(action.verb, Verb::Create { .. }) {
                self.notes.lock().made.insert(action.address.clone());
            }
            Reply::Present(self.on_virtual_clock(object))
        });
        replies.collect()
    }
}

#[async_trait]
impl World for RealWorld {
    async fn apply(&self, address: &Address, object: &Value) -> Result<(), String> {
        if let Some(name) = &address.namespace {
            let home = namespace(name);
            if self.get(&home).await?.is_none() {
                self.apply(&home, &bare(&home)).await?;
            }
            wait_for_account(self.api(), name).await?;
        }
        let is_new = self.get(address).await?.is_none();
        self.user.apply(address, object).await.map_err(|error| error.to_string())?;
        let notes = &mut *self.notes.lock();
        if is_new {
            notes.made.insert(address.clone());
        } else if !notes.made.contains(address) {
            notes.borrowed.insert(address.clone());
        }
        Ok(())
    }

    async fn patch(&self, address: &Address, patch: &Value, part: Part) -> Result<(), String> {
        self.user.merge_patch(address, patch, part).await.map_err(|error| error.to_string())
    }

    async fn delete(&self, address: &Address) -> Result<(), String> {
        self.user.delete(address).await.map_err(|error| error.to_string())
    }

    async fn collect_garbage(&self) -> Result<(), String> {
        wait_until(|| self.next_garbage()).await
    }

    fn set_clock(&self, now: u64) {
        self.notes.lock().now = now;
    }

    fn normalises(&self) -> bool {
        true
    }
}
