//! Builds the JSON documents that a hook is called with, and decides which hook is called.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{
    Value, json,
    value::{RawValue, to_raw_value},
};

use crate::{
    endpoint::history::Reply,
    hook::call::HookName,
    json::{self, JsonMap},
    k8s::{kind::Kind, reader::json_bytes},
    rule::resolved::{FinalizeReason, Mode, ResolvedRule},
    sync::{controller_revision::ControllerRevision, observed::Observed},
};

/// What a hook is called with. Later releases may add keys.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Request")]
pub struct RequestDocument<'a> {
    #[schemars(with = "JsonMap")]
    parent: &'a RawValue,
    /// By `KIND.APIVERSION`, then by `NAME`, or by `NAMESPACE/NAME` where the namespace is not the parent's.
    #[schemars(with = "BTreeMap<String, BTreeMap<String, JsonMap>>")]
    children: BTreeMap<String, BTreeMap<String, &'a RawValue>>,
    /// The rule's `config`.
    config: &'a JsonMap,
    finalizing: bool,
    /// Present while finalizing.
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<FinalizeReason>,
    /// What became of the `requests` that the hook returned before, by name. Present if the rule has `endpoints`.
    #[serde(skip_serializing_if = "Option::is_none")]
    replies: Option<BTreeMap<&'a str, &'a Reply>>,
    /// The kinds under `reads`, for an adapter whose protocol names them by their plurals. No module sees this.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(skip)]
    readable: Vec<&'a Kind>,
}

/// One call to make: which hook, and with what document.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    pub hook: HookName,
    /// A [`RequestDocument`], as JSON.
    pub document: String,
}

/// The request that shows the parent as it is now, or `None` if there is no hook to call.
pub fn latest(rule: &ResolvedRule, observed: &Observed) -> Option<Request> {
    let parent = observed.parent.json();
    match rule.mode(&observed.parent) {
        Mode::Sync => Some(request(rule, observed, parent, None)),
        Mode::Finalize(reason) if rule.finalizes => Some(request(rule, observed, parent, Some(reason))),
        Mode::Finalize(_) | Mode::Release | Mode::Ignore => None,
    }
}

/// The `sync` request that shows the parent as it was in an earlier version, during a rollout.
pub(crate) fn for_earlier_version(rule: &ResolvedRule, observed: &Observed, earlier: &ControllerRevision) -> Request {
    request(rule, observed, &to_raw(&earlier.restore_parent(rule, &observed.parent)), None)
}

/// About how large any of these documents is. This does not build one.
pub(crate) fn approximate_bytes(observed: &Observed) -> usize {
    let reply_bytes: usize = observed.requests.replies().map(|(_, reply)| reply.size()).sum();
    json_bytes(observed.objects.values().chain([&observed.parent])) + reply_bytes
}

/// The `sync` request that a deleted parent would get if it had not been deleted.
pub(crate) fn as_if_not_deleted(rule: &ResolvedRule, observed: &Observed) -> Request {
    let mut parent = observed.parent.value();
    json::merge(&mut parent, &json!({"metadata": {"deletionTimestamp": null, "deletionGracePeriodSeconds": null}}));
    request(rule, observed, &to_raw(&parent), None)
}

fn to_raw(value: &Value) -> Box<RawValue> {
    to_raw_value(value).expect("a JSON value can be written as JSON")
}

/// A request that shows `parent`. It is for `finalize` if there is a `reason`, and otherwise for `sync`.
fn request(rule: &ResolvedRule, observed: &Observed, parent: &RawValue, reason: Option<FinalizeReason>) -> Request {
    let finalizing = reason.is_some();
    let children = children_by_kind(rule, observed);
    let readable = if rule.is_imported() {
        rule.reads.iter().filter_map(|read| read.kind.as_deref()).collect()
    } else {
        Vec::new()
    };
    let replies = rule.has_endpoints().then(|| observed.requests.replies().collect());
    let document =
        RequestDocument { parent, children, config: &rule.spec.config, finalizing, reason, replies, readable };
    Request {
        hook: if finalizing { HookName::Finalize } else { HookName::Sync },
        document: serde_json::to_string(&document).expect("a request has only text keys"),
    }
}

/// The document's `children`. Every declared kind has a key, even one with no objects, so that a hook need not check.
fn children_by_kind<'a>(
    rule: &'a ResolvedRule,
    observed: &'a Observed,
) -> BTreeMap<String, BTreeMap<String, &'a RawValue>> {
    let mut children = BTreeMap::new();
    for declared in &rule.children {
        let key = match &declared.kind {
            Some(served) => served.to_string(),
            None if declared.spec.kind.is_some() => declared.spec.kind_ref().to_string(),
            // The rule names it by `resource` and the cluster does not serve it, so the name of its kind is unknown.
            None => continue,
        };
        children.insert(key, BTreeMap::new());
    }

    let parent_namespace = observed.parent.address.namespace.as_deref();
    for child in observed.children(rule).filter(|child| !observed.hidden.contains(&child.address)) {
        let of_same_kind = children.entry(child.address.kind.to_string()).or_default();
        of_same_kind.insert(child.address.name_relative_to(parent_namespace), child.json());
    }
    children
}
