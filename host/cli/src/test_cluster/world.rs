//! The real API server as one test case sees it. It tracks what the case creates, in order to delete that afterwards.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::{Value, json};
use wasmcontroller_cluster::{Api, ClusterWriter, User};
use wasmcontroller_core::{
    k8s::{
        kind::Address,
        object::{Object, OwnerReference, Part},
        reader::{ObjectReader, Query, ReadError},
    },
    rule::resolved::ResolvedRule,
    sync::{
        action::{Action, Reply, Verb},
        driver::Writer,
    },
};
use wasmcontroller_harness::{Webhooks, World, timestamp};

use super::{bare, namespace, registration::Registration, wait_for_account, wait_until};

pub struct RealWorld {
    /// Makes the case's own writes.
    user: Arc<User>,
    /// Makes the rule's writes, as a running host would.
    writer: ClusterWriter,
    rule: Arc<ResolvedRule>,
    registration: Arc<Registration>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The case's clock, in Unix milliseconds.
    now: u64,
    /// The objects that the case or the rule has created.
    created: BTreeSet<Address>,
    /// The objects that existed before the case, such as the `default` Namespace, and that it has applied fields to.
    preexisting: BTreeSet<Address>,
    /// By uid.
    timestamps: BTreeMap<String, Timestamps>,
}

/// When, on the case's clock, an object was first seen, and first seen terminating.
struct Timestamps {
    creation: u64,
    deletion: Option<u64>,
}

impl RealWorld {
    pub fn new(user: Arc<User>, rule_api: Api, rule: &Arc<ResolvedRule>, registration: Arc<Registration>) -> Self {
        Self {
            writer: ClusterWriter::new(rule_api, rule),
            user,
            rule: rule.clone(),
            registration,
            state: Mutex::default(),
        }
    }

    /// One address for an object, in whichever version of the parent's kind it is written.
    fn canonical(&self, address: &Address) -> Address {
        let is_parent_kind = address.kind.group_kind() == self.rule.parent.group_kind();
        Address { kind: if is_parent_kind { &self.rule.parent } else { &address.kind }.clone(), ..address.clone() }
    }

    /// Makes a write of the case or the rule. The webhooks are asked about no others, as in memory.
    async fn reviewed<T>(&self, addresses: &[&Address], write: impl Future<Output = T>) -> T {
        let addresses = addresses.iter().map(|address| self.canonical(address)).collect();
        self.registration.server.review_during(addresses, write).await
    }

    /// Applies an object, and notes what it takes to undo that.
    async fn apply_and_track(&self, address: &Address, object: &Value) -> Result<(), String> {
        let tracked = self.canonical(address);
        let is_new = self.get(&tracked).await?.is_none();
        self.user.apply(address, object).await.map_err(|error| error.to_string())?;
        let state = &mut *self.state.lock();
        if is_new {
            state.created.insert(tracked);
        } else if !state.created.contains(&tracked) {
            state.preexisting.insert(tracked);
        }
        Ok(())
    }

    fn api(&self) -> &dyn ObjectReader {
        &self.user.api
    }

    /// Replaces the API server's creation and deletion times with times on the case's clock.
    ///
    /// A hook gets the current time from that clock, so it could not otherwise work out an object's age.
    fn with_virtual_timestamps(&self, object: Arc<Object>) -> Arc<Object> {
        let State { now, timestamps, .. } = &mut *self.state.lock();
        let times = timestamps.entry(object.meta.uid.clone()).or_insert(Timestamps { creation: *now, deletion: None });
        let mut metadata = json!({"creationTimestamp": timestamp(times.creation)});
        if object.is_terminating() {
            metadata["deletionTimestamp"] = timestamp(*times.deletion.get_or_insert(*now)).into();
        }
        object.patched(&json!({"metadata": metadata})).map_or(object, Arc::new)
    }

    /// The objects that were created during the case and still exist.
    async fn remaining_objects(&self) -> Result<Vec<Arc<Object>>, String> {
        let created = self.state.lock().created.clone();
        let kinds: BTreeSet<_> = created.iter().map(|address| address.kind.clone()).collect();
        let mut objects = Vec::new();
        for kind in kinds {
            objects.extend(self.list(&Query { kind, namespace: None, selector: Default::default() }).await?);
        }
        objects.retain(|object| created.contains(&object.address));
        Ok(objects)
    }

    /// Names an object that the garbage collector or another built-in controller has yet to remove, if there is one.
    async fn pending_removal(&self) -> Result<Option<String>, String> {
        let objects = self.remaining_objects().await?;
        let live_uids: BTreeSet<&String> = objects.iter().map(|object| &object.meta.uid).collect();
        for object in &objects {
            let will_be_removed = if object.is_terminating() {
                !is_deletion_blocked(object, &objects)
            } else {
                self.has_lost_its_owners(object, &live_uids)
            };
            if will_be_removed {
                return Ok(Some(format!("{} to be collected", object.address)));
            }
        }
        Ok(None)
    }

    fn has_lost_its_owners(&self, object: &Object, live_uids: &BTreeSet<&String>) -> bool {
        let state = self.state.lock();
        let exists = |owner: &OwnerReference| {
            live_uids.contains(&owner.uid) || state.preexisting.iter().any(|address| address.name == owner.name)
        };
        let owners = &object.meta.owner_references;
        !owners.is_empty() && !owners.iter().any(exists)
    }

    /// Undoes the case: removes the fields that it applied to preexisting objects, and deletes what it created.
    pub async fn clean_up(&self) -> Result<(), String> {
        let preexisting = self.state.lock().preexisting.clone();
        // `TestCluster` installs and replaces CRDs itself.
        for address in preexisting.iter().filter(|address| address.kind.kind != "CustomResourceDefinition") {
            self.user.apply(address, &bare(address)).await.map_err(|error| error.to_string())?;
        }
        wait_until(|| async {
            let remaining = self.remaining_objects().await?;
            for object in &remaining {
                self.force_delete(object).await;
            }
            Ok(remaining.first().map(|object| format!("the last case's {} to go", object.address)))
        })
        .await
    }

    /// Errors are ignored: the garbage collector may delete the object first, and the caller checks again anyway.
    async fn force_delete(&self, object: &Object) {
        if !object.meta.finalizers.is_empty() {
            let _ =
                self.user.merge_patch(&object.address, &json!({"metadata": {"finalizers": null}}), Part::Main).await;
        }
        if !object.is_terminating() {
            let _ = self.user.delete(&object.address).await;
        }
    }

    /// Creates the namespace if it is missing, and waits until Pods can be created in it.
    async fn ensure_namespace(&self, name: &str) -> Result<(), String> {
        let address = namespace(name);
        if self.get(&address).await?.is_none() {
            self.apply_and_track(&address, &bare(&address)).await?;
        }
        wait_for_account(self.api(), name).await
    }
}

/// Whether a terminating object waits for a finalizer that no built-in controller will remove.
///
/// A Namespace also waits for the finalizers of the terminating objects in it.
fn is_deletion_blocked(object: &Object, all_objects: &[Arc<Object>]) -> bool {
    let has_custom_finalizer =
        |object: &Object| object.meta.finalizers.iter().any(|name| !name.starts_with("kubernetes.io/"));
    let is_inside =
        |inner: &Object| inner.address.namespace.as_deref().is_some_and(|name| namespace(name) == object.address);
    has_custom_finalizer(object)
        || all_objects.iter().any(|inner| is_inside(inner) && inner.is_terminating() && has_custom_finalizer(inner))
}

#[async_trait]
impl ObjectReader for RealWorld {
    async fn get(&self, address: &Address) -> Result<Option<Arc<Object>>, ReadError> {
        Ok(self.api().get(address).await?.map(|object| self.with_virtual_timestamps(object)))
    }

    async fn list(&self, query: &Query) -> Result<Vec<Arc<Object>>, ReadError> {
        Ok(self.api().list(query).await?.into_iter().map(|object| self.with_virtual_timestamps(object)).collect())
    }
}

#[async_trait]
impl Writer for RealWorld {
    async fn send(&self, actions: &[Action]) -> Vec<Reply> {
        let addresses: Vec<&Address> = actions.iter().map(|action| &action.address).collect();
        let mut replies = self.reviewed(&addresses, self.writer.send(actions)).await;
        for (reply, action) in replies.iter_mut().zip(actions) {
            let Reply::Present(object) = reply else { continue };
            if matches!(action.verb, Verb::Create { .. }) {
                self.state.lock().created.insert(action.address.clone());
            }
            *object = self.with_virtual_timestamps(object.clone());
        }
        replies
    }
}

#[async_trait]
impl World for RealWorld {
    async fn register(&self, webhooks: &Arc<Webhooks>) -> Result<(), String> {
        self.registration.register(webhooks).await
    }

    async fn apply(&self, address: &Address, object: &Value) -> Result<(), String> {
        if let Some(name) = &address.namespace {
            self.ensure_namespace(name).await?;
        }
        self.reviewed(&[address], self.apply_and_track(address, object)).await
    }

    async fn patch(&self, address: &Address, patch: &Value, part: Part) -> Result<(), String> {
        self.reviewed(&[address], self.user.merge_patch(address, patch, part)).await.map_err(|error| error.to_string())
    }

    async fn delete(&self, address: &Address) -> Result<(), String> {
        self.reviewed(&[address], self.user.delete(address)).await.map_err(|error| error.to_string())
    }

    async fn collect_garbage(&self) -> Result<(), String> {
        wait_until(|| self.pending_removal()).await
    }

    fn set_clock(&self, now: u64) {
        self.state.lock().now = now;
    }

    fn now(&self) -> u64 {
        self.state.lock().now
    }

    fn normalises(&self) -> bool {
        true
    }
}
