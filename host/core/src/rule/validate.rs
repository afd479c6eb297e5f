//! What a rule's types cannot say.

use std::time::Duration;

use super::{ByteSize, KindRef, Rule};
use crate::{hook::call::HookName, text};

pub struct Fault {
    /// A JSON pointer to the value at fault.
    pub pointer: String,
    pub message: String,
}

fn fault(pointer: impl Into<String>, message: impl Into<String>) -> Fault {
    Fault { pointer: pointer.into(), message: message.into() }
}

pub fn rule(rule: &Rule) -> Result<(), Fault> {
    if let Some(name) = &rule.name {
        dns_label("/name", name)?;
    }
    for (index, namespace) in rule.namespaces.names().iter().enumerate() {
        dns_label(&format!("/namespaces/{index}"), namespace)?;
    }
    if rule.module.is_empty() {
        return Err(fault("/module", "`module` is empty"));
    }
    if rule.pull_secret.as_deref().is_some_and(|name| !text::is_object_name(name)) {
        return Err(fault("/pullSecret", "`pullSecret` is not the name of a Secret"));
    }
    if rule.service_account.as_deref().is_some_and(|name| !name.split('.').all(text::is_dns_label)) {
        return Err(fault(
            "/serviceAccount",
            "`serviceAccount` is the bare name of an account in the host's namespace",
        ));
    }
    if !(0.0..=100.0).contains(&rule.delete_guard.percent) {
        return Err(fault("/deleteGuard/percent", "`percent` must be from 0 to 100"));
    }
    let is_digest =
        |text: &str| text.strip_prefix("sha256:").is_some_and(|hex| hex.len() == 64 && hex::decode(hex).is_ok());
    if rule.delete_guard.approve.as_deref().is_some_and(|digest| !is_digest(digest)) {
        return Err(fault("/deleteGuard/approve", "`approve` takes a revision's whole digest, from the rule's status"));
    }
    if rule.hooks.as_ref().is_some_and(|hooks| !hooks.contains(&HookName::Sync)) {
        return Err(fault("/hooks", "`hooks` must include sync"));
    }
    if rule.limits.memory < ByteSize(1 << 20) {
        return Err(fault(
            "/limits/memory",
            "no module runs in less than 1Mi; write a size with its unit, such as 64Mi",
        ));
    }
    if rule.resync.is_some_and(|period| period.0 < Duration::from_secs(1)) {
        return Err(fault("/resync", "`resync` must be at least 1s"));
    }

    kind("/parent", rule.parent.kind_ref())?;
    rule.parent.label_selector.compile().map_err(|cause| fault("/parent/labelSelector", cause))?;
    rule.parent.annotation_selector.compile().map_err(|cause| fault("/parent/annotationSelector", cause))?;
    paths("/parent/patch", &rule.parent.patch)?;
    paths("/revisionFields", &rule.revision_fields)?;

    kinds("children", rule.children.iter().map(|child| child.kind_ref()).collect())?;
    kinds("reads", rule.reads.iter().map(|read| read.kind_ref()).collect())?;
    rule.children
        .iter()
        .enumerate()
        .try_for_each(|(index, child)| paths(&format!("/children/{index}/setOnce"), &child.set_once))
}

fn dns_label(pointer: &str, name: &str) -> Result<(), Fault> {
    if text::is_dns_label(name) {
        return Ok(());
    }
    Err(fault(pointer, format!("{name:?} is not a DNS label: use up to 63 lower-case letters, digits and hyphens")))
}

fn kinds(list: &str, entries: Vec<KindRef<'_>>) -> Result<(), Fault> {
    for (index, entry) in entries.iter().enumerate() {
        let pointer = format!("/{list}/{index}");
        kind(&pointer, *entry)?;
        if entries[..index].contains(entry) {
            return Err(fault(pointer, format!("{entry} is under `{list}` twice")));
        }
    }
    Ok(())
}

fn kind(pointer: &str, entry: KindRef<'_>) -> Result<(), Fault> {
    let (group, version) = entry.api_version.split_once('/').unwrap_or(("core", entry.api_version));
    if !group.split('.').all(text::is_dns_label) || !text::is_dns_label(version) {
        let message = format!("{:?} is not an API version, such as v1 or apps/v1", entry.api_version);
        return Err(fault(format!("{pointer}/apiVersion"), message));
    }
    match (entry.kind, entry.resource) {
        (Some(name), None) if text::is_dns_label(&name.to_lowercase()) => Ok(()),
        (None, Some(name)) if text::is_dns_label(name) => Ok(()),
        (Some(name), None) => {
            Err(fault(format!("{pointer}/kind"), format!("{name:?} is not a kind, such as Deployment")))
        }
        (None, Some(name)) => {
            Err(fault(format!("{pointer}/resource"), format!("{name:?} is not a resource, such as deployments")))
        }
        _ => Err(fault(pointer, "give either `kind` or `resource`")),
    }
}

fn paths(pointer: &str, paths: &[String]) -> Result<(), Fault> {
    for (index, path) in paths.iter().enumerate() {
        let keys: Vec<&str> = path.split('.').collect();
        let cause = match keys.as_slice() {
            _ if keys.contains(&"") || path.contains(['[', ']', '*', ' ']) => {
                "is not keys joined by dots, such as spec.replicas"
            }
            ["metadata", "labels" | "annotations", ..] => continue,
            ["metadata", ..] => "is not allowed: of metadata, only labels and annotations are",
            ["status" | "apiVersion" | "kind", ..] => "is not allowed here",
            _ => continue,
        };
        return Err(fault(format!("{pointer}/{index}"), format!("{path:?} {cause}")));
    }
    Ok(())
}
