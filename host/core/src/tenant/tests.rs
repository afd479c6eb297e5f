use std::sync::Arc;

use serde_json::json;

use super::*;
use crate::{k8s::kind::Kind, lifecycle::status::State, testing, text, webhook::registration::Registered};

const SHOP: RuleNamespace<'_> = RuleNamespace { name: "shop", is_tenant: true };

fn rule(patch: Value) -> Rule {
    let mut rule = json!({"parent": {"apiVersion": "example.com/v1", "kind": "Widget"}, "module": "hook.js"});
    json::merge(&mut rule, &patch);
    Rule::parse("rule.yaml", rule.to_string().as_bytes()).unwrap()
}

#[test]
fn the_marks_are_as_clusters_store_them() {
    assert_eq!(name_in_marks("shop", "site"), "site.8d9001d32c");
    assert_eq!(name_in_marks("shop", &"a".repeat(63)), format!("{}-7d3e74a05d.8d9001d32c", "a".repeat(41)));
    assert_eq!(RuleNamespace { is_tenant: false, ..SHOP }.name_in_marks("site"), "site");
}

#[test]
fn names_of_every_length_stay_valid_and_apart() {
    let mut seen = std::collections::BTreeSet::new();
    for namespace in ["shop", "bank"] {
        for rule in (0..62).flat_map(|dashes| ["a", "b"].map(|last| format!("a{}{last}", "-".repeat(dashes)))) {
            let name = name_in_marks(namespace, &rule);
            assert!(name.len() <= 63 && name.split('.').all(text::is_dns_label), "{name}");
            assert_eq!(is_finalizer_of("shop", &marks::finalizer(&name)), namespace == "shop");
            assert_eq!(turn_taker(&name), suffix(namespace));
            assert!(seen.insert(name));
        }
    }
    assert!(!is_finalizer_of("shop", &marks::finalizer("site")));
    assert!(!is_finalizer_of("shop", &format!("example.com/site{}", suffix("shop"))));
    assert_eq!(turn_taker("site"), "site");
}

#[test]
fn each_refusal_names_its_key() {
    let secrets = |any_namespace| json!([{"apiVersion": "v1", "kind": "Secret", "anyNamespace": any_namespace}]);
    let many: Vec<_> =
        (0..limits::KINDS).map(|index| json!({"apiVersion": "v1", "kind": format!("K{index}")})).collect();
    let refused = [
        (json!({"admission": {"mutate": {}}}), "/admission", "`admission`"),
        (json!({"conversion": true}), "/conversion", "`conversion`"),
        (json!({"api": {"apiVersion": "example.com/v1", "kind": "Usage", "scope": "Namespaced"}}), "/api", "`api`"),
        (json!({"parent": {"schema": {"spec": {"size": "integer"}}}}), "/parent/schema", "`parent.schema`"),
        (json!({"module": "file:a.wasm"}), "/module", "`file:`"),
        (json!({"children": secrets(true)}), "/children/0/anyNamespace", "`anyNamespace`"),
        (json!({"reads": secrets(true)}), "/reads/0/anyNamespace", "`anyNamespace`"),
        (json!({"namespaces": ["shop", "bank"]}), "/namespaces/1", "`namespaces`"),
        (json!({"children": many, "reads": secrets(false)}), "/reads", "more than 16 kinds"),
    ];
    for (patch, pointer, words) in refused {
        for namespace in [Some("shop"), None] {
            let refusal = check(&rule(patch.clone()), namespace).unwrap_err();
            assert!(refusal.pointer == pointer && refusal.message.contains(words), "{refusal:?}");
        }
    }
    let allowed = rule(json!({"children": many, "namespaces": ["shop"], "module": "oci://example.com/a:v1"}));
    assert_eq!(check(&allowed, Some("shop")), Ok(()));
    assert_eq!(check(&allowed, Some("bank")).unwrap_err().pointer, "/namespaces/0");
}

#[test]
fn a_confined_rule_has_only_its_own_namespace_account_and_names() {
    let confined = confine(&rule(json!({"serviceAccount": "admin", "formerly": ["site"]})), "shop");
    let resolved = testing::resolve(confined).unwrap();
    assert_eq!(resolved.spec.service_account.as_deref(), Some(ACCOUNT));
    assert_eq!(resolved.parent_scopes(), [Some("shop")]);
    assert_eq!(resolved.all_names().collect::<Vec<_>>(), ["ours", "site"].map(|it| name_in_marks("shop", it)));
}

#[test]
fn a_cluster_scoped_kind_is_refused_under_every_key() {
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace"});
    for (key, value) in [("parent", namespace.clone()), ("children", json!([namespace])), ("reads", json!([namespace]))]
    {
        let error = testing::resolve(confine(&rule(json!({key: value})), "shop")).unwrap_err();
        assert_eq!(
            error.to_string(),
            format!("`{key}`: a tenant's rule may not use Namespace.v1, which is cluster-scoped")
        );
    }
}

#[test]
fn a_forged_status_reaches_nothing_outside_its_namespace() {
    let managed = ManagedResources {
        parent: testing::kind("Widget"),
        namespaces: Namespaces::default(),
        children: vec![testing::kind("ClusterRole"), Kind::secret()],
        finalizers: true,
        account: None,
    };
    let status = |managed| Status {
        state: State::Running,
        message: String::new(),
        revision: String::new(),
        managed: Some(managed),
        hold: None,
        window_hold: None,
        failing_parents: None,
        registered: Registered { admission: true, ..Registered::default() },
    };

    let trusted = SHOP.trusted_part_of(status(managed.clone()));
    assert!(trusted.registered.is_empty());
    let confined = trusted.managed.unwrap();
    assert_eq!(confined.parent_scopes(), [Some("shop")]);
    assert_eq!((confined.account.as_deref(), confined.children), (Some(ACCOUNT), vec![Kind::secret()]));

    let parent: Arc<Kind> = testing::kind("Namespace");
    assert_eq!(SHOP.trusted_part_of(status(ManagedResources { parent, ..managed.clone() })).managed, None);
    assert_eq!(RuleNamespace { is_tenant: false, ..SHOP }.trusted_part_of(status(managed.clone())), status(managed));
}
