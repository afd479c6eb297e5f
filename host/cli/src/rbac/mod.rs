//! The accounts, roles and bindings that a controller needs.

mod needs;

use serde_json::{Value, json};
use wasmcontroller_bundle::Definition;
use wasmcontroller_core::k8s::kind::Kind;
use wasmcontroller_harness::catalog::Catalog;

use self::needs::{Needs, Rights, Scope, Target};

const RBAC: &str = "rbac.authorization.k8s.io";

/// Where the host runs, and as whom.
pub struct Host<'a> {
    pub namespace: &'a str,
    pub account: &'a str,
}

#[derive(Default)]
pub struct Grant {
    pub objects: Vec<Value>,
    /// What the objects do not cover, or rest on.
    pub notes: Vec<String>,
}

pub fn grant(definition: &Definition, catalog: &Catalog, host: &Host<'_>) -> Grant {
    let (rule, mut grant) = (&definition.rule, Grant::default());
    let account = rule.service_account.as_deref().unwrap_or(host.account);
    if account != host.account {
        let metadata = json!({"name": account, "namespace": host.namespace});
        // It is only ever impersonated.
        grant.objects.push(
            json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata, "automountServiceAccountToken": false}),
        );
    }

    let mut crds: Vec<&str> = definition.crds.iter().filter_map(|crd| crd["metadata"]["name"].as_str()).collect();
    if !rule.namespaces.is_all() && !crds.is_empty() {
        crds.clear();
        grant.notes.push("a rule with `namespaces` gets no right to CRDs, so apply its crd.yaml yourself".into());
    }
    let needs = Needs::of(rule, &crds, catalog, host.namespace);
    if let Some(rights) = needs.0.get(&None).filter(|_| !rule.namespaces.is_all()) {
        let resources: Vec<&str> = rights.keys().map(|target| target.resource.as_str()).collect();
        grant.notes.push(format!("`namespaces` does not confine {}, so there is a ClusterRole", resources.join(", ")));
    }
    // With the host's namespace, because two hosts may each have a rule of this name.
    let name = format!("wasmcontroller:{}:{}", host.namespace, definition.name);
    for (scope, rights) in &needs.0 {
        grant.objects.extend(bound_role(&name, scope, rights, host.namespace, account));
    }
    if let Some(secret) = rule.pull_secret.as_ref().filter(|_| definition.uses_registry()) {
        let rights = Rights::from([(Target::one(&Kind::secret(), secret), ["get"].into())]);
        let home = Some(host.namespace.to_owned());
        grant.objects.extend(bound_role(&format!("{name}:pull"), &home, &rights, host.namespace, host.account));
    }

    if rule.children.iter().any(|child| catalog.kind(child.kind_ref()).group() == RBAC) {
        grant.notes.push(format!(
            "{account} can only grant rights that it has: give it those of the roles that the hook makes or binds"
        ));
    }
    grant.notes.extend(catalog.guessed().iter().map(|kind| {
        format!("took {kind} to be namespaced, with the plural {}: pass its CRD with -f to be sure", kind.plural)
    }));
    grant
}

fn bound_role(name: &str, scope: &Scope, rights: &Rights, account_namespace: &str, account: &str) -> [Value; 2] {
    let (kind, metadata) = match scope {
        Some(namespace) => ("Role", json!({"name": name, "namespace": namespace})),
        None => ("ClusterRole", json!({"name": name})),
    };
    let rules = rights.iter().map(|(target, verbs)| {
        let mut rule = json!({"apiGroups": [target.group], "resources": [target.resource], "verbs": verbs});
        if let Some(name) = &target.name {
            rule["resourceNames"] = json!([name]);
        }
        rule
    });
    let api_version = format!("{RBAC}/v1");
    [
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "rules": rules.collect::<Vec<_>>()}),
        json!({
            "apiVersion": api_version,
            "kind": format!("{kind}Binding"),
            "metadata": metadata,
            "roleRef": {"apiGroup": RBAC, "kind": kind, "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": account_namespace}],
        }),
    ]
}
