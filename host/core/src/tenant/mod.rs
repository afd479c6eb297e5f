//! A *tenant* is a namespace, other than the host's, whose own users may put rules in it.
//!
//! Nothing in that namespace is trusted: neither a rule, nor the status and the accepted copy beside it. This decides
//! what such a rule may say, and confines what is read back from there. `limits.rs` has a tenant's share of the host.

pub mod limits;
#[cfg(test)]
mod tests;

use serde_json::Value;

use crate::{
    digest, json,
    lifecycle::{managed::ManagedResources, status::Status},
    marks,
    rule::{Namespaces, Rule},
};

/// The service account, in the tenant's namespace, that all of its rules act as.
pub const ACCOUNT: &str = "wasmcontroller-tenant";

/// The most that a label's value, or the name in a finalizer, may have.
const MARK_BYTES: usize = 63;
const HASH_DIGITS: usize = 10;

/// A namespace that has rules: the host's own, or a tenant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RuleNamespace<'a> {
    pub name: &'a str,
    pub is_tenant: bool,
}

impl RuleNamespace<'_> {
    /// What the labels, finalizer and field manager of one of its rules are named for.
    pub fn name_in_marks(self, rule: &str) -> String {
        if self.is_tenant { name_in_marks(self.name, rule) } else { rule.to_owned() }
    }

    /// The flags that point a command at it, for a message.
    pub fn flags(self) -> String {
        format!("--namespace {}{}", self.name, if self.is_tenant { " --tenant" } else { "" })
    }

    /// A status that was read from it, as far as that can be trusted.
    pub fn trusted_part_of(self, status: Status) -> Status {
        if !self.is_tenant {
            return status;
        }
        // A registration would name an administrator's webhook, since a tenant has none.
        let managed = status.managed.and_then(|managed| confine_managed(managed, self.name));
        Status { managed, registered: Default::default(), ..status }
    }
}

/// `RULE.HASH`. An administrator's rule has no dot in its name, so none has the same. Clusters store this.
pub fn name_in_marks(namespace: &str, rule: &str) -> String {
    let suffix = suffix(namespace);
    if rule.len() + suffix.len() <= MARK_BYTES {
        return format!("{rule}{suffix}");
    }
    // Two long names may start alike, so a shortened one ends in a hash of the whole.
    let start: String = rule.chars().take(MARK_BYTES - suffix.len() - HASH_DIGITS - 1).collect();
    format!("{start}-{}{suffix}", short_hash(rule))
}

/// The `.HASH` that the marks of all of a tenant's rules end in.
fn suffix(namespace: &str) -> String {
    format!(".{}", short_hash(namespace))
}

fn short_hash(text: &str) -> String {
    digest::sha256(text)[..HASH_DIGITS].to_owned()
}

/// Who takes turns with whom for memory: an administrator's rule by itself, and all of a tenant's rules as one.
pub fn turn_taker(name_in_marks: &str) -> &str {
    name_in_marks.rfind('.').map_or(name_in_marks, |dot| &name_in_marks[dot..])
}

/// Whether this is the finalizer of any rule of the tenant.
pub fn is_finalizer_of(namespace: &str, finalizer: &str) -> bool {
    finalizer.starts_with(&marks::finalizer("")) && finalizer.ends_with(&suffix(namespace))
}

/// The finalizers that hold up a Namespace's deletion, as Kubernetes reports them in its conditions.
pub fn remaining_finalizers(namespace: &Value) -> Vec<&str> {
    let conditions = json::items(&namespace["status"]["conditions"]).iter();
    let remaining = conditions.filter(|it| it["type"] == "NamespaceFinalizersRemaining" && it["status"] == "True");
    let words = remaining.flat_map(|condition| condition["message"].as_str().unwrap_or_default().split_whitespace());
    words.filter(|word| word.contains('/')).collect()
}

/// A key of rule.yaml that a tenant may not use as it does.
#[derive(Debug, PartialEq, Eq)]
pub struct Refusal {
    /// A JSON pointer into rule.yaml.
    pub pointer: String,
    pub message: String,
}

/// Checks all that needs no cluster. `namespace` is the tenant's, if that is known.
pub fn check(rule: &Rule, namespace: Option<&str>) -> Result<(), Refusal> {
    let refuse = |pointer: &str, what: &str| {
        Err(Refusal { pointer: pointer.to_owned(), message: format!("a tenant's rule may not have {what}") })
    };
    if rule.api.is_some() {
        return refuse("/api", "`api`");
    }
    if rule.conversion {
        return refuse("/conversion", "`conversion`");
    }
    if !rule.webhooks().is_empty() {
        return refuse("/admission", "`admission`");
    }
    if rule.parent.schema.is_some() {
        return refuse(
            "/parent/schema",
            "`parent.schema`: have an administrator apply what `wasmcontroller crd` prints",
        );
    }
    if rule.module.starts_with("file:") {
        return refuse("/module", "a `module` that starts with `file:`");
    }
    if let Some(index) = rule.children.iter().position(|child| child.any_namespace) {
        return refuse(&format!("/children/{index}/anyNamespace"), "`anyNamespace`");
    }
    if let Some(index) = rule.reads.iter().position(|read| read.any_namespace) {
        return refuse(&format!("/reads/{index}/anyNamespace"), "`anyNamespace`");
    }
    let listed = rule.namespaces.names();
    let own = namespace.or(listed.first().map(String::as_str));
    if let Some(index) = listed.iter().position(|name| Some(name.as_str()) != own) {
        return refuse(&format!("/namespaces/{index}"), "another namespace than its own under `namespaces`");
    }
    if rule.children.len() + rule.reads.len() > limits::KINDS {
        let pointer = if rule.children.len() > limits::KINDS { "/children" } else { "/reads" };
        return refuse(pointer, &format!("more than {} kinds under `children` and `reads` together", limits::KINDS));
    }
    Ok(())
}

/// The rule as it runs in a tenant's namespace, whatever it says.
pub fn confine(rule: &Rule, namespace: &str) -> Rule {
    Rule {
        tenant: Some(namespace.to_owned()),
        namespaces: Namespaces::only(namespace),
        service_account: Some(ACCOUNT.to_owned()),
        formerly: rule.formerly.iter().map(|former| name_in_marks(namespace, former)).collect(),
        ..rule.clone()
    }
}

fn confine_managed(mut managed: ManagedResources, namespace: &str) -> Option<ManagedResources> {
    // Earlier revisions' kinds are listed too, so there is room for more than one revision has.
    managed.children.truncate(4 * limits::KINDS);
    managed.children.retain(|kind| kind.namespaced);
    managed.namespaces = Namespaces::only(namespace);
    managed.account = Some(ACCOUNT.to_owned());
    managed.parent.namespaced.then_some(managed)
}
