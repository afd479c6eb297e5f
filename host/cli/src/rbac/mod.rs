//! Generates the ServiceAccount, roles and bindings that a controller needs, for `wasmcontroller rbac`.

mod permissions;

use serde_json::{Value, json};
use wasmcontroller_bundle::Definition;
use wasmcontroller_core::{
    hook::call::HookName,
    k8s::kind::Kind,
    rule::{Rule, endpoints::Source},
};
use wasmcontroller_harness::catalog::Catalog;

use self::permissions::{Permissions, PolicyRules, Resource, Scope};

const RBAC_GROUP: &str = "rbac.authorization.k8s.io";

#[derive(Clone, Copy)]
pub struct ServiceAccount<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
}

pub struct Manifests {
    pub objects: Vec<Value>,
    /// Tells the user what the objects do not cover, and which assumptions they are based on.
    pub notes: Vec<String>,
}

/// `host` is the account that the host itself runs as.
pub fn manifests(definition: &Definition, catalog: &Catalog, host: ServiceAccount<'_>) -> Manifests {
    let rule = &definition.rule;
    let (mut objects, mut notes) = (Vec::new(), Vec::new());
    let account = ServiceAccount { name: rule.service_account.as_deref().unwrap_or(host.name), ..host };
    if account.name != host.name {
        objects.push(service_account_object(account));
    }

    let is_confined = !rule.namespaces.is_all();
    let mut crds: Vec<&str> = definition.crds.iter().filter_map(|crd| crd["metadata"]["name"].as_str()).collect();
    if is_confined && !crds.is_empty() && !rule.conversion {
        crds.clear();
        notes.push(
            "a rule with `namespaces` gets no right to CRDs, so apply what `wasmcontroller crd` prints yourself".into(),
        );
    }
    let permissions = Permissions::for_rule(rule, &crds, catalog, host.namespace);
    if is_confined && let Some(cluster_rules) = permissions.by_scope.get(&None) {
        let resources: Vec<&str> = cluster_rules.keys().map(|key| key.resource.as_str()).collect();
        notes.push(format!("`namespaces` does not confine {}, so there is a ClusterRole", resources.join(", ")));
    }

    // The name includes the host's namespace, because two hosts may each have a rule of the same name.
    let role_name = format!("wasmcontroller:{}:{}", host.namespace, definition.name);
    for (scope, rules) in &permissions.by_scope {
        objects.extend(role_and_binding(&role_name, scope, rules, account));
    }
    // The host reads an administrator's pull Secret as itself, and a tenant's as the rule's account.
    if let Some(secret) = &rule.pull_secret
        && definition.uses_registry()
    {
        let rules = PolicyRules::from([(Resource::named(&Kind::secret(), secret), ["get"].into())]);
        let scope = Some(host.namespace.to_owned());
        let reader = if rule.tenant.is_some() { account } else { host };
        objects.extend(role_and_binding(&format!("{role_name}:pull"), &scope, &rules, reader));
    }
    if rule.tenant.is_some() {
        notes.push(format!(
            "if the rule finalizes its parents, the host itself needs `list` and `patch` on {} in every namespace, or \
             deleting this one never ends: in the chart, add that to tenants.parents",
            catalog.kind(rule.parent.kind_ref()).resource()
        ));
    }

    if rule.children.iter().any(|child| catalog.kind(child.kind_ref()).group() == RBAC_GROUP) {
        notes.push(format!(
            "{} can only grant rights that it has: give it those of the roles that the hook makes or binds",
            account.name
        ));
    }
    if rule.may_sync() && rule.hooks.is_none() && !rule.required_hooks().contains(&HookName::Sync) {
        notes.push(
            "if the module has no `sync`, list its hooks under `hooks`, and it gets no right to its parents".into(),
        );
    }
    if let Some(api) = &rule.api {
        notes.push(format!("users need a role of their own to get and list {}", api.served_kind().resource()));
    }
    for (name, endpoint) in &rule.endpoints {
        if endpoint.sources().any(Source::differs_by_parent) {
            notes.push(format!(
                "the endpoint {name} has a Secret for each parent, so {} may get every Secret where there are parents",
                account.name
            ));
        }
    }
    for kind in catalog.guessed().iter().filter(|kind| rule.has_parent() || !kind.is_named_by(rule.parent.kind_ref())) {
        let plural = &kind.plural;
        notes.push(format!("took {kind} to be namespaced, with the plural {plural}: pass its CRD with -f to be sure"));
    }
    Manifests { objects, notes }
}

/// The roles and bindings with which `account` can write for a rule, leaving out its CRDs and its pull Secret.
pub fn for_writing(rule: &Rule, catalog: &Catalog, account: ServiceAccount<'_>) -> Vec<Value> {
    let permissions = Permissions::for_rule(rule, &[], catalog, account.namespace);
    permissions
        .by_scope
        .iter()
        .flat_map(|(scope, rules)| role_and_binding(account.name, scope, rules, account))
        .collect()
}

/// The host only impersonates a rule's account, so no Pod needs a token for it.
fn service_account_object(account: ServiceAccount<'_>) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "ServiceAccount",
        "metadata": {"name": account.name, "namespace": account.namespace},
        "automountServiceAccountToken": false,
    })
}

/// A Role and a RoleBinding, or a ClusterRole and a ClusterRoleBinding if the scope is the whole cluster.
fn role_and_binding(name: &str, scope: &Scope, rules: &PolicyRules, subject: ServiceAccount<'_>) -> [Value; 2] {
    let (kind, metadata) = match scope {
        Some(namespace) => ("Role", json!({"name": name, "namespace": namespace})),
        None => ("ClusterRole", json!({"name": name})),
    };
    let mut entries = Vec::new();
    for (Resource { group, resource, name }, verbs) in rules {
        let mut entry = json!({"apiGroups": [group], "resources": [resource], "verbs": verbs});
        if let Some(name) = name {
            entry["resourceNames"] = json!([name]);
        }
        entries.push(entry);
    }
    let api_version = format!("{RBAC_GROUP}/v1");
    let role = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "rules": entries});
    let binding = json!({
        "apiVersion": api_version,
        "kind": format!("{kind}Binding"),
        "metadata": metadata,
        "roleRef": {"apiGroup": RBAC_GROUP, "kind": kind, "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": subject.name, "namespace": subject.namespace}],
    });
    [role, binding]
}
