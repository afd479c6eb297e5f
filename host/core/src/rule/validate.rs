//! Checks a parsed rule for the mistakes that its types do not catch. These checks need no cluster.

use std::time::Duration;

use super::{ByteSize, ChildRule, DeleteGuard, KindRef, ParentRule, ReadRule, Rule};
use crate::{hook::call::HookName, k8s::selector::SelectorError, limits, text};

/// The first mistake in a rule.
pub struct ValidationError {
    /// A JSON pointer to the invalid value, from which the error gets its line number.
    pub pointer: String,
    pub cause: Cause,
}

#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error("{0:?} is not a DNS label: use up to 63 lower-case letters, digits and hyphens")]
    NotDnsLabel(String),
    #[error("`names` is empty: leave it out to select every name")]
    NoParentNames,
    #[error("{0:?} cannot be the name of an object")]
    InvalidParentName(String),
    #[error("`module` is empty")]
    EmptyModule,
    #[error("`pullSecret` is not the name of a Secret")]
    InvalidPullSecret,
    #[error("`serviceAccount` is the bare name of an account in the host's namespace")]
    InvalidServiceAccount,
    #[error("`percent` must be from 0 to 100")]
    PercentOutOfRange,
    #[error("`approve` takes a hold's whole digest, from the rule's status")]
    InvalidDigest,
    #[error("`hooks` must include {0}")]
    MissingHook(HookName),
    #[error("{0}")]
    InvalidWebhook(&'static str),
    #[error("no module runs in less than 1Mi; write a size with its unit, such as 64Mi")]
    MemoryTooSmall,
    #[error("`resync` must be at least 1s")]
    ResyncTooShort,
    #[error(transparent)]
    InvalidSelector(SelectorError),
    #[error("a rule may have at most {} endpoints", limits::ENDPOINTS)]
    TooManyEndpoints,
    #[error("endpoint {name}: {cause}")]
    InvalidEndpoint { name: String, cause: String },

    #[error("{0:?} is not an API version, such as v1 or apps/v1")]
    InvalidApiVersion(String),
    #[error("{0:?} is not a kind, such as Deployment")]
    InvalidKind(String),
    #[error("{0:?} is not a resource, such as deployments")]
    InvalidResource(String),
    #[error("give either `kind` or `resource`")]
    NeedsKindOrResource,
    #[error("{kind} is under `{list}` twice")]
    DuplicateKind { kind: String, list: &'static str },

    #[error("{0:?} is not keys joined by dots, such as spec.replicas")]
    MalformedPath(String),
    #[error("{0:?} is not allowed: of metadata, only labels and annotations are")]
    ForbiddenMetadataPath(String),
    #[error("{0:?} is not allowed here")]
    ForbiddenPath(String),
}

impl Cause {
    fn at(self, pointer: impl Into<String>) -> ValidationError {
        ValidationError { pointer: pointer.into(), cause: self }
    }
}

pub fn validate(rule: &Rule) -> Result<(), ValidationError> {
    check_names(rule)?;
    check_delete_guard(&rule.delete_guard)?;
    if let Some(hooks) = &rule.hooks
        && let Some(missing) = rule.required_hooks().into_iter().find(|hook| !hooks.contains(hook))
    {
        return Err(Cause::MissingHook(missing).at("/hooks"));
    }
    if rule.limits.memory < ByteSize(1 << 20) {
        return Err(Cause::MemoryTooSmall.at("/limits/memory"));
    }
    if rule.resync.is_some_and(|period| period.0 < Duration::from_secs(1)) {
        return Err(Cause::ResyncTooShort.at("/resync"));
    }
    check_webhooks(rule)?;
    check_parent(&rule.parent)?;
    check_endpoints(rule)?;
    check_paths("/revisionFields", &rule.revision_fields)?;
    check_kind_list("children", rule.children.iter().map(ChildRule::kind_ref).collect())?;
    check_kind_list("reads", rule.reads.iter().map(ReadRule::kind_ref).collect())?;
    for (index, child) in rule.children.iter().enumerate() {
        check_paths(&format!("/children/{index}/setOnce"), &child.set_once)?;
        check_paths(&format!("/children/{index}/keepNulls"), &child.keep_nulls)?;
    }
    Ok(())
}

/// Checks the keys that name something: the rule itself, namespaces, the module, a Secret and a service account.
fn check_names(rule: &Rule) -> Result<(), ValidationError> {
    if let Some(name) = &rule.name {
        check_dns_label("/name", name)?;
    }
    for (index, name) in rule.formerly.iter().enumerate() {
        check_dns_label(&format!("/formerly/{index}"), name)?;
    }
    for (index, namespace) in rule.namespaces.names().iter().enumerate() {
        check_dns_label(&format!("/namespaces/{index}"), namespace)?;
    }
    if rule.module.is_empty() {
        return Err(Cause::EmptyModule.at("/module"));
    }
    if rule.pull_secret.as_deref().is_some_and(|name| !text::is_object_name(name)) {
        return Err(Cause::InvalidPullSecret.at("/pullSecret"));
    }
    if rule.service_account.as_deref().is_some_and(|name| !is_dns_subdomain(name)) {
        return Err(Cause::InvalidServiceAccount.at("/serviceAccount"));
    }
    Ok(())
}

fn check_webhooks(rule: &Rule) -> Result<(), ValidationError> {
    let invalid = |key: &str, (within, cause): (String, _)| Cause::InvalidWebhook(cause).at(format!("/{key}{within}"));
    rule.admission.check().map_err(|mistake| invalid("admission", mistake))?;
    if let Some(api) = &rule.api {
        check_kind("/api", api.kind_ref())?;
        api.check().map_err(|mistake| invalid("api", mistake))?;
    }
    if !rule.has_parent() && rule.required_hooks() != [HookName::Query] {
        return Err(
            Cause::InvalidWebhook("`children`, `admission` and `conversion` need a `parent` that is stored").at("/api")
        );
    }
    if rule.metacontroller.is_some() && !rule.webhooks().is_empty() {
        return Err(Cause::InvalidWebhook("a Metacontroller hook cannot answer the API server").at("/metacontroller"));
    }
    Ok(())
}

fn check_endpoints(rule: &Rule) -> Result<(), ValidationError> {
    if rule.endpoints.len() > limits::ENDPOINTS {
        return Err(Cause::TooManyEndpoints.at("/endpoints"));
    }
    for (name, endpoint) in &rule.endpoints {
        let pointer = format!("/endpoints/{name}");
        check_dns_label(&pointer, name)?;
        if let Err((within, cause)) = endpoint.check() {
            return Err(Cause::InvalidEndpoint { name: name.clone(), cause }.at(pointer + &within));
        }
    }
    Ok(())
}

fn check_dns_label(pointer: &str, name: &str) -> Result<(), ValidationError> {
    if !text::is_dns_label(name) {
        return Err(Cause::NotDnsLabel(name.to_owned()).at(pointer));
    }
    Ok(())
}

fn is_dns_subdomain(name: &str) -> bool {
    name.split('.').all(text::is_dns_label)
}

fn check_delete_guard(guard: &DeleteGuard) -> Result<(), ValidationError> {
    if !(0.0..=100.0).contains(&guard.percent) {
        return Err(Cause::PercentOutOfRange.at("/deleteGuard/percent"));
    }
    if guard.approve.as_deref().is_some_and(|digest| !is_sha256_digest(digest)) {
        return Err(Cause::InvalidDigest.at("/deleteGuard/approve"));
    }
    Ok(())
}

fn is_sha256_digest(text: &str) -> bool {
    let Some(digits) = text.strip_prefix("sha256:") else { return false };
    digits.len() == 64 && digits.bytes().all(|digit| digit.is_ascii_hexdigit())
}

fn check_parent(parent: &ParentRule) -> Result<(), ValidationError> {
    check_kind("/parent", parent.kind_ref())?;
    if parent.names.as_ref().is_some_and(Vec::is_empty) {
        return Err(Cause::NoParentNames.at("/parent/names"));
    }
    for (index, name) in parent.names.iter().flatten().enumerate() {
        if !text::is_object_name(name) {
            return Err(Cause::InvalidParentName(name.clone()).at(format!("/parent/names/{index}")));
        }
    }
    if let Err(error) = parent.label_selector.compile() {
        return Err(Cause::InvalidSelector(error).at("/parent/labelSelector"));
    }
    if let Err(error) = parent.annotation_selector.compile() {
        return Err(Cause::InvalidSelector(error).at("/parent/annotationSelector"));
    }
    check_paths("/parent/patch", &parent.patch)
}

/// `list` is the key that the entries are under: `children` or `reads`.
fn check_kind_list(list: &'static str, entries: Vec<KindRef<'_>>) -> Result<(), ValidationError> {
    for (index, entry) in entries.iter().enumerate() {
        let pointer = format!("/{list}/{index}");
        check_kind(&pointer, *entry)?;
        if entries[..index].contains(entry) {
            return Err(Cause::DuplicateKind { kind: entry.to_string(), list }.at(pointer));
        }
    }
    Ok(())
}

fn check_kind(pointer: &str, entry: KindRef<'_>) -> Result<(), ValidationError> {
    let is_api_version = match entry.api_version.split_once('/') {
        Some((group, version)) => is_dns_subdomain(group) && text::is_dns_label(version),
        None => text::is_dns_label(entry.api_version),
    };
    if !is_api_version {
        return Err(Cause::InvalidApiVersion(entry.api_version.to_owned()).at(format!("{pointer}/apiVersion")));
    }
    match (entry.kind, entry.resource) {
        (Some(_), Some(_)) | (None, None) => Err(Cause::NeedsKindOrResource.at(pointer)),
        (Some(kind), None) if !text::is_dns_label(&kind.to_lowercase()) => {
            Err(Cause::InvalidKind(kind.to_owned()).at(format!("{pointer}/kind")))
        }
        (None, Some(resource)) if !text::is_dns_label(resource) => {
            Err(Cause::InvalidResource(resource.to_owned()).at(format!("{pointer}/resource")))
        }
        _ => Ok(()),
    }
}

fn check_paths(pointer: &str, paths: &[String]) -> Result<(), ValidationError> {
    for (index, path) in paths.iter().enumerate() {
        check_path(path).map_err(|cause| cause.at(format!("{pointer}/{index}")))?;
    }
    Ok(())
}

fn check_path(path: &str) -> Result<(), Cause> {
    let keys: Vec<&str> = path.split('.').collect();
    if keys.contains(&"") || path.contains(['[', ']', '*', ' ']) {
        return Err(Cause::MalformedPath(path.to_owned()));
    }
    match keys.as_slice() {
        ["metadata", "labels" | "annotations", ..] => Ok(()),
        ["metadata", ..] => Err(Cause::ForbiddenMetadataPath(path.to_owned())),
        ["status" | "apiVersion" | "kind", ..] => Err(Cause::ForbiddenPath(path.to_owned())),
        _ => Ok(()),
    }
}
