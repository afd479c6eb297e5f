//! What tells the API server to call a rule's webhooks: admission entries, a CRD's `conversion`, and an APIService.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;

use super::admission::{EXEMPT_NAMESPACE, NAMESPACE_CONTROLLERS, REVIEWED_METADATA};
use crate::{
    digest,
    hook::call::HookName,
    json,
    k8s::kind::{Address, Kind},
    marks,
    rule::{
        Rule,
        admission::{Admission, FailurePolicy},
        resolved::ResolvedRule,
    },
};

/// The chart's Service in front of the replicas.
pub const SERVICE: &str = "wasmcontroller-webhooks";
const SERVICE_PORT: u16 = 443;
/// An APIService cannot have a URL. For a host outside the cluster, it names this Service of the type ExternalName.
pub const EXTERNAL_SERVICE: &str = "wasmcontroller-api";

/// What a rule has registered. Once its rule.yaml has gone, nothing else says so.
///
/// It is stored as JSON in [`marks::WEBHOOKS_ANNOTATION`], so its fields cannot be renamed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Registered {
    pub admission: bool,
    /// The name of the CRD that it converts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conversion: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api: Option<Arc<Kind>>,
    /// The rule's service account, which wrote the CRD and the APIService.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub account: Option<String>,
}

impl Registered {
    pub fn is_empty(&self) -> bool {
        self.describe().is_empty()
    }

    /// One phrase for each registration.
    pub fn describe(&self) -> Vec<String> {
        let admission = self.admission.then(|| "admission".to_owned());
        let conversion = self.conversion.as_ref().map(|crd| format!("conversion of {crd}"));
        let api = self.api.as_ref().map(|kind| format!("the API {}", kind.api_version));
        [admission, conversion, api].into_iter().flatten().collect()
    }
}

/// Where the API server finds the host, and which certificates it trusts there.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub host_namespace: String,
    /// `None` for [`SERVICE`].
    pub url: Option<Url>,
    /// As PEM.
    pub authorities: String,
}

/// Checks the value of `--webhook-url`.
pub fn parse_url(text: &str) -> Result<Url, &'static str> {
    const MALFORMED: &str = "write https://HOST or https://HOST:PORT, with no path";
    let url: Url = text.parse().or(Err(MALFORMED))?;
    let is_origin = url.scheme() == "https" && url.as_str() == format!("{}/", url.origin().ascii_serialization());
    if is_origin { Ok(url) } else { Err(MALFORMED) }
}

/// The names by which the API server may know the host.
pub fn server_names(host_namespace: &str, url: Option<&Url>) -> Vec<String> {
    let Some(host) = url.and_then(Url::host_str) else { return vec![format!("{SERVICE}.{host_namespace}.svc")] };
    vec![host.trim_matches(['[', ']']).to_owned(), format!("{EXTERNAL_SERVICE}.{host_namespace}.svc")]
}

/// All of a host's rules share one configuration for each hook, so that the host needs the right to only that name.
pub fn configuration(hook: HookName, host_namespace: &str) -> Address {
    let kind = if hook == HookName::Mutate { "MutatingWebhookConfiguration" } else { "ValidatingWebhookConfiguration" };
    let kind = Kind::new("admissionregistration.k8s.io/v1", kind, &format!("{}s", kind.to_lowercase()), false);
    Address::new(&kind, None, &format!("wasmcontroller.{host_namespace}"))
}

/// The API server quotes it in each refusal.
pub fn entry_name(rule: &str) -> String {
    format!("{rule}.wasmcontroller.dev")
}

pub fn api_service_kind() -> Arc<Kind> {
    Kind::new("apiregistration.k8s.io/v1", "APIService", "apiservices", false)
}

pub fn api_service_address(served: &Kind) -> Address {
    Address::new(&api_service_kind(), None, &format!("{}.{}", served.version(), served.group()))
}

pub fn external_service_address(host_namespace: &str) -> Address {
    Address::new(&Kind::new("v1", "Service", "services", true), Some(host_namespace), EXTERNAL_SERVICE)
}

/// The value of [`marks::SERVED_BY_ANNOTATION`].
pub fn served_by(host_namespace: &str, rule: &str) -> String {
    format!("{host_namespace}/{rule}")
}

/// Tells the revisions of a rule apart by the versions that they convert between.
pub fn versions_hash(crd: &Value) -> String {
    digest::sha256(json::to_sorted_string(crd["spec"]["versions"].clone()).as_bytes())[..16].to_owned()
}

/// The path at which a stored CRD has one of these rules convert it.
pub fn conversion_path<'a>(crd: &Value, mut rules: impl Iterator<Item = &'a str>) -> Option<String> {
    let client = &crd["spec"]["conversion"]["webhook"]["clientConfig"];
    let place = client["url"].as_str().or(client["service"]["path"].as_str())?;
    rules.find_map(|rule| Some(place[place.find(&format!("/convert/{rule}/"))?..].to_owned()))
}

impl Target {
    fn ca_bundle(&self) -> String {
        BASE64_STANDARD.encode(&self.authorities)
    }

    fn client_config(&self, path: &str) -> Value {
        let mut config = json!({"caBundle": self.ca_bundle()});
        match &self.url {
            Some(url) => config["url"] = format!("{}{path}", url.origin().ascii_serialization()).into(),
            None => {
                config["service"] =
                    json!({"namespace": self.host_namespace, "name": SERVICE, "port": SERVICE_PORT, "path": path});
            }
        }
        config
    }

    /// The rule's entry in [`configuration`], with every default, so that it equals a stored one that is up to date.
    pub fn admission_entry(&self, rule: &ResolvedRule, hook: HookName) -> Option<Value> {
        let settings = rule.spec.admission_settings(hook)?;
        let parent = &rule.parent;
        let mut entry = json!({
            "name": entry_name(&rule.name),
            "clientConfig": self.client_config(&format!("/{hook}/{}", rule.name)),
            "rules": [{
                "apiGroups": [parent.group()], "apiVersions": [parent.version()], "resources": [parent.plural],
                "operations": settings.operations, "scope": "*",
            }],
            "matchPolicy": "Equivalent",
            "namespaceSelector": namespace_selector(rule),
            "objectSelector": object_selector(rule),
            "matchConditions": match_conditions(),
            "failurePolicy": settings.failure_policy,
            "timeoutSeconds": settings.timeout.as_secs(),
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        });
        if hook == HookName::Mutate {
            entry["reinvocationPolicy"] = "IfNeeded".into();
        }
        Some(entry)
    }

    /// A CRD's `spec.conversion`, for the revision of `rule` that has `crd`.
    pub fn conversion(&self, rule: &str, crd: &Value) -> Value {
        self.conversion_at(&format!("/convert/{rule}/{}", versions_hash(crd)))
    }

    pub fn conversion_at(&self, path: &str) -> Value {
        let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": self.client_config(path)});
        json!({"strategy": "Webhook", "webhook": webhook})
    }

    pub fn api_service(&self, rule: &str, served: &Kind) -> Value {
        let port = self.url.as_ref().and_then(Url::port_or_known_default).unwrap_or(SERVICE_PORT);
        let name = if self.url.is_some() { EXTERNAL_SERVICE } else { SERVICE };
        api_service_address(served).object_with(json::into_map(json!({
            "metadata": {"annotations": {marks::SERVED_BY_ANNOTATION: served_by(&self.host_namespace, rule)}},
            "spec": {
                "group": served.group(), "version": served.version(),
                // These are what a CRD gets.
                "groupPriorityMinimum": 1000, "versionPriority": 100,
                "service": {"namespace": self.host_namespace, "name": name, "port": port},
                "caBundle": self.ca_bundle(),
            },
        })))
    }

    /// `None` for a host in the cluster.
    pub fn external_service(&self) -> Option<Value> {
        let spec = json!({"type": "ExternalName", "externalName": self.url.as_ref()?.host_str()?});
        Some(external_service_address(&self.host_namespace).object_with(json::into_map(json!({"spec": spec}))))
    }
}

/// For the rule's status: what becomes of a request that no host answers.
pub fn admission_note(rule: &Rule) -> Option<String> {
    let describe = |hook: HookName| {
        let policy = rule.admission_settings(hook)?.failure_policy;
        let outcome = if policy == FailurePolicy::Fail { "refused" } else { "let through" };
        Some(format!("if {hook} fails, a request is {outcome} (failurePolicy: {policy:?})"))
    };
    let notes: Vec<String> = Admission::HOOKS.into_iter().filter_map(describe).collect();
    Some(notes.join("; ")).filter(|note| !note.is_empty())
}

fn namespace_selector(rule: &ResolvedRule) -> Value {
    let requirement =
        |operator, values: Value| json!({"key": "kubernetes.io/metadata.name", "operator": operator, "values": values});
    let mut requirements = vec![requirement("NotIn", json!([EXEMPT_NAMESPACE, rule.host_namespace]))];
    if !rule.spec.namespaces.is_all() {
        requirements.push(requirement("In", json!(rule.spec.namespaces.names())));
    }
    json!({"matchExpressions": requirements})
}

fn object_selector(rule: &ResolvedRule) -> Value {
    let (labels, mut selector) = (&rule.spec.parent.label_selector, json!({}));
    if !labels.match_labels.is_empty() {
        selector["matchLabels"] = json!(labels.match_labels);
    }
    let expressions = labels.match_expressions.iter().map(|expression| {
        let mut requirement = json!({"key": expression.key, "operator": format!("{:?}", expression.operator)});
        if !expression.values.is_empty() {
            requirement["values"] = json!(expression.values);
        }
        requirement
    });
    if !labels.match_expressions.is_empty() {
        selector["matchExpressions"] = expressions.collect();
    }
    selector
}

/// The same as `Review::is_clean_up`, in CEL, so that these requests go through while no host answers.
fn match_conditions() -> Value {
    let differs =
        |new: &str, old: &str| format!("(k in {new}) != (k in {old}) || (k in {new} && {new}[k] != {old}[k])");
    let (content, metadata) = (differs("object", "oldObject"), differs("object.metadata", "oldObject.metadata"));
    let changes_content = format!(
        "object.exists(k, k != 'metadata' && ({content})) || oldObject.exists(k, !(k in object)) || {}.exists(k, {metadata})",
        json!(REVIEWED_METADATA)
    );
    let is_from_namespace_controller = format!("request.userInfo.username in {}", json!(NAMESPACE_CONTROLLERS));
    json!([
        {"name": "not-being-deleted", "expression": "request.operation == 'CREATE' || !has(oldObject.metadata.deletionTimestamp)"},
        {"name": "changes-more-than-finalizers", "expression": format!("request.operation != 'UPDATE' || {changes_content}")},
        {"name": "not-emptying-a-namespace", "expression": format!("request.operation != 'DELETE' || !({is_from_namespace_controller})")},
    ])
}
