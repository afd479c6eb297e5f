//! Lists a rule's parents and sorts their children under them, for everything that syncs without the host's watches.
//!
//! The controller watches the same kinds in the same namespaces ([`ResolvedRule::observed_kinds`]), so `diff`, the
//! delete guard, `render` and `test` see what it would see.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use crate::{
    k8s::{
        kind::{Address, Kind},
        object::Object,
        reader::{ObjectReader, Query, ReadError},
        selector::Selector,
    },
    marks,
    rule::resolved::ResolvedRule,
    sync::{observed::Observed, pause},
};

/// Every object of the parent kind in the rule's namespaces, selected or not, with the objects that may be its own.
pub async fn observe_all(
    rule: &ResolvedRule,
    reader: &dyn ObjectReader,
) -> Result<BTreeMap<Address, Observed>, ReadError> {
    let mut all = BTreeMap::new();
    let mut parents_by_uid = HashMap::new();
    for parent in list(reader, queries(&rule.parent, &rule.parent_scopes(), &Selector::default())).await? {
        parents_by_uid.insert(parent.meta.uid.clone(), parent.address.clone());
        let mut observed = Observed::new(parent, []);
        if pause::depends_on_namespace(rule, &observed.parent) {
            observed.namespace_is_terminating = is_in_terminating_namespace(reader, &observed.parent).await;
        }
        all.insert(observed.parent.address.clone(), observed);
    }

    for object in list(reader, child_queries(rule)).await? {
        // A child that has just lost its annotation is still seen, as it is by a host that watched it happen.
        let controller = || parents_by_uid.get(&object.controller()?.uid).cloned();
        let parent = rule.parent_to_sync(&object).or_else(controller);
        if let Some(observed) = parent.and_then(|parent| all.get_mut(&parent)) {
            observed.objects.insert(object.address.clone(), object);
        }
    }
    Ok(all)
}

/// The lists that hold every child of the rule.
pub fn child_queries(rule: &ResolvedRule) -> Vec<Query> {
    // A predecessor's children have neither our label nor our annotation yet, only an owner reference.
    let selectors = match rule.predecessor() {
        Some(_) => vec![Selector::default()],
        None => rule.all_names().map(|name| Selector::equals(marks::MANAGED_BY_LABEL, name)).collect(),
    };
    let mut all = Vec::new();
    for (kind, scopes) in rule.observed_kinds() {
        all.extend(selectors.iter().flat_map(|selector| queries(&kind, &scopes, selector)));
    }
    all
}

/// False if the reader may not see namespaces.
async fn is_in_terminating_namespace(reader: &dyn ObjectReader, parent: &Object) -> bool {
    let kind = Kind::new("v1", "Namespace", "namespaces", false);
    let address = Address::new(&kind, None, parent.address.namespace.as_deref().unwrap_or_default());
    matches!(reader.get(&address).await, Ok(Some(namespace)) if namespace.is_terminating())
}

/// One for each namespace, or for `None`, which is all of them.
fn queries(kind: &Arc<Kind>, scopes: &[Option<&str>], selector: &Selector) -> Vec<Query> {
    let in_scope = |scope: &Option<&str>| Query {
        kind: kind.clone(),
        namespace: scope.map(str::to_owned),
        selector: selector.clone(),
    };
    scopes.iter().map(in_scope).collect()
}

async fn list(reader: &dyn ObjectReader, queries: Vec<Query>) -> Result<Vec<Arc<Object>>, ReadError> {
    let mut objects = Vec::new();
    for query in queries {
        objects.extend(reader.list(&query).await?);
    }
    Ok(objects)
}
