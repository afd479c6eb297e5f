//! The request document.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

use crate::{
    hook::call::HookName,
    json::{self, JsonMap},
    k8s::kind::Kind,
    rule::resolved::{FinalizeReason, Mode, ResolvedRule},
    sync::{controller_revision::History, observed::Observed},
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
    /// The kinds under `reads`, for an adapter whose protocol names them by their plurals. No module sees this.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(skip)]
    readable: Vec<&'a Kind>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    pub hook: HookName,
    pub document: String,
    /// The earlier revision of the parent that this request shows, if it does not show the parent as it is.
    pub revision: Option<String>,
}

/// One request for each live revision of the parent, the latest first. There is none if there is no hook to call.
pub fn requests(rule: &ResolvedRule, observed: &Observed) -> Vec<Request> {
    let parent = observed.parent.json();
    match rule.mode(&observed.parent) {
        Mode::Sync => {
            let history = History::read(rule, observed);
            let earlier = history
                .iter()
                .flat_map(|history| history.earlier_parents(rule, observed))
                .map(|(name, parent)| Request { revision: Some(name), ..request(rule, observed, &raw(&parent), None) });
            std::iter::once(request(rule, observed, parent, None)).chain(earlier).collect()
        }
        Mode::Finalize(reason) if rule.finalizes => vec![request(rule, observed, parent, Some(reason))],
        _ => Vec::new(),
    }
}

/// The `sync` request that a deleted parent would get if it had not been deleted.
pub(crate) fn as_if_not_deleted(rule: &ResolvedRule, observed: &Observed) -> Request {
    let mut parent = observed.parent.value();
    json::merge(
        &mut parent,
        &serde_json::json!({"metadata": {"deletionTimestamp": null, "deletionGracePeriodSeconds": null}}),
    );
    request(rule, observed, &raw(&parent), None)
}

fn raw(value: &serde_json::Value) -> Box<RawValue> {
    to_raw_value(value).expect("a JSON value can be written as JSON")
}

fn request(rule: &ResolvedRule, observed: &Observed, parent: &RawValue, reason: Option<FinalizeReason>) -> Request {
    let keys = rule.children.iter().filter_map(|child| match &child.kind {
        Some(kind) => Some(kind.to_string()),
        None => child.spec.kind.is_some().then(|| child.spec.kind_ref().to_string()),
    });
    let mut children: BTreeMap<String, BTreeMap<String, &RawValue>> = keys.map(|key| (key, BTreeMap::new())).collect();
    for child in observed.children(rule) {
        let key = child.address.name_relative_to(observed.parent.address.namespace.as_deref());
        children.entry(child.address.kind.to_string()).or_default().insert(key, child.json());
    }
    let readable = rule.reads.iter().filter(|_| rule.is_imported()).filter_map(|read| read.kind.as_deref()).collect();
    let document =
        RequestDocument { parent, children, config: &rule.spec.config, finalizing: reason.is_some(), reason, readable };
    Request {
        hook: if reason.is_some() { HookName::Finalize } else { HookName::Sync },
        document: serde_json::to_string(&document).expect("a request has only text keys"),
        revision: None,
    }
}
