//! Decides which marks and which owner reference go into the body that the host applies for a child.

use serde_json::{Value, json};

use super::{Context, garbage_collection};
use crate::{
    hook::response::Child,
    json::{self, JsonMap},
    k8s::{
        kind::Address,
        object::{Object, OwnerReference},
    },
    marks::{self, Origin, ParentLink},
    shard::Bucket,
};

/// The body that creates `child` with `content`, or that updates `stored` to it.
pub(super) fn child_body(context: &Context<'_>, child: &Child, content: JsonMap, stored: Option<&Object>) -> Value {
    let parent = context.parent();
    let made_while_finalizing =
        context.is_finalizing() && stored.is_none_or(garbage_collection::was_made_while_finalizing);
    let needs_owner = match stored {
        // Once the parent is being deleted, an existing child neither gains nor loses its owner reference.
        Some(stored) if context.parent_is_deleted() => stored.is_owned_by(parent),
        _ if made_while_finalizing => false,
        _ => garbage_collection::is_collectable(&parent.address, &child.address, child.settings.deletion),
    };

    let mut body = marked_body(context, &child.address, content);
    if needs_owner {
        add_owner_reference(&mut body, parent, stored);
    }
    body["metadata"]["annotations"][marks::HASH_ANNOTATION] = json!(child.hash);
    if made_while_finalizing {
        body["metadata"]["annotations"][marks::FINALIZING_ANNOTATION] = json!("true");
    }
    body
}

/// The object at `address` with `content`, and the marks that name its rule, its parent and its origin.
pub(super) fn marked_body(context: &Context<'_>, address: &Address, content: JsonMap) -> Value {
    let mut body = address.object_with(content);
    let metadata = &mut body["metadata"];
    metadata["labels"][marks::MANAGED_BY_LABEL] = json!(context.rule.name);
    if context.rule.is_sharded {
        metadata["labels"][marks::BUCKET_LABEL] = json!(Bucket::of(&context.parent().address).to_string());
    }
    metadata["annotations"][marks::PARENT_ANNOTATION] = json!(ParentLink::to(context.parent()).annotation());
    metadata["annotations"][marks::ORIGIN_ANNOTATION] =
        json!(Origin::new(&context.rule.host_namespace, address).annotation());
    body
}

/// Adds the parent after any owners that `body` already has.
pub(super) fn add_owner_reference(body: &mut Value, parent: &Object, stored: Option<&Object>) {
    let mut owners = json::items(&body["metadata"]["ownerReferences"]).to_vec();
    owners.push(json!(owner_reference(parent, stored)));
    body["metadata"]["ownerReferences"] = Value::Array(owners);
}

/// The parent is the controller, unless the `stored` child has another. An object may have only one.
pub(super) fn should_control(parent: &Object, stored: Option<&Object>) -> bool {
    stored.and_then(Object::controller).is_none_or(|controller| controller.uid == parent.meta.uid)
}

pub(super) fn owner_reference(parent: &Object, stored: Option<&Object>) -> OwnerReference {
    OwnerReference {
        api_version: parent.address.kind.api_version.clone(),
        kind: parent.address.kind.kind.clone(),
        name: parent.address.name.clone(),
        uid: parent.meta.uid.clone(),
        controller: Some(should_control(parent, stored)),
        block_owner_deletion: Some(true),
    }
}
