//! A rule's entries in the host's ValidatingWebhookConfiguration and MutatingWebhookConfiguration.

use serde_json::{Value, json};
use wasmcontroller_core::{
    hook::call::HookName,
    json,
    k8s::object::Object,
    marks,
    rule::admission::Admission,
    sync::action::Precondition,
    webhook::registration::{configuration, entry_name},
};

use crate::client::{Api, ApiError, Patch, Url, writer};

const MAX_ATTEMPTS: usize = 8;

/// Makes the rule's entry for `hook` equal to `entry`, or removes it.
pub async fn set_entry(
    api: &Api,
    namespace: &str,
    rule: &str,
    hook: HookName,
    entry: Option<Value>,
) -> Result<(), ApiError> {
    let mut attempts = 1;
    loop {
        match try_set_entry(api, namespace, rule, hook, entry.as_ref()).await {
            // Other rules write their own entries in the same object.
            Err(error) if error.code() == Some(409) && attempts < MAX_ATTEMPTS => attempts += 1,
            result => return result,
        }
    }
}

pub async fn remove_entries(api: &Api, namespace: &str, rule: &str) -> Result<(), ApiError> {
    for hook in Admission::HOOKS {
        set_entry(api, namespace, rule, hook, None).await?;
    }
    Ok(())
}

/// Removes every rule's entries, even of a rule whose status has been lost.
pub async fn remove_configurations(api: &Api, namespace: &str) -> Result<(), ApiError> {
    for hook in Admission::HOOKS {
        if let Some(stored) = api.get(&configuration(hook, namespace)).await? {
            delete(api, &stored).await?;
        }
    }
    Ok(())
}

async fn try_set_entry(
    api: &Api,
    namespace: &str,
    rule: &str,
    hook: HookName,
    entry: Option<&Value>,
) -> Result<(), ApiError> {
    let address = configuration(hook, namespace);
    let stored = api.get(&address).await?;
    let mut entries =
        stored.as_ref().map(|stored| json::items(&stored.value()["webhooks"]).to_vec()).unwrap_or_default();
    let index = entries.iter().position(|entry| entry["name"] == entry_name(rule));
    match (index, entry) {
        (None, None) => return Ok(()),
        (Some(index), Some(entry)) if entries[index] == *entry => return Ok(()),
        (Some(index), None) => drop(entries.remove(index)),
        (Some(index), Some(entry)) => entries[index] = entry.clone(),
        (None, Some(entry)) => entries.push(entry.clone()),
    }
    // Mutations are made in this order, which must not depend on which rule happened to start first.
    entries.sort_by_cached_key(|entry| entry["name"].to_string());

    let mut body = address.object_with(json::into_map(json!({"webhooks": entries})));
    match stored {
        None => api.create(Url::object(&address), marks::HOST_FIELD_MANAGER, &body).await.map(drop),
        Some(stored) if entries.is_empty() => delete(api, &stored).await,
        Some(stored) => {
            Precondition::of(&stored).add_to(&mut body);
            api.patch(Url::object(&address), marks::HOST_FIELD_MANAGER, Patch::Merge(&body)).await.map(drop)
        }
    }
}

async fn delete(api: &Api, stored: &Object) -> Result<(), ApiError> {
    writer::delete(api, &stored.address, &Precondition::of(stored)).await.map(drop)
}
