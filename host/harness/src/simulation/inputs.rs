//! What a sync saw, so that a parent is synced again only when the host's watches would have it so.

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use parking_lot::Mutex;
use wasmcontroller_core::{
    hook::lookup::{Objects, Query},
    k8s::{
        kind::{Address, Kind},
        object::Object,
        selector::Selector,
    },
    marks::{self, ParentLink},
    rule::resolved::ResolvedRule,
    sync::observed::Observed,
};

/// Every object of the parent kind, with the objects that bear the rule's label and name it.
pub async fn observe_all(rule: &ResolvedRule, objects: &dyn Objects) -> Result<BTreeMap<Address, Observed>, String> {
    let everywhere = |kind: &Arc<Kind>, selector| Query { kind: kind.clone(), namespace: None, selector };
    let parents = objects.list(&everywhere(&rule.parent, Selector::default())).await?;
    let by_uid: BTreeMap<_, _> = parents.iter().map(|parent| (&parent.meta.uid, &parent.address)).collect();
    let mut all: BTreeMap<_, _> =
        parents.iter().map(|parent| (parent.address.clone(), Observed::new(parent.clone(), []))).collect();

    // A predecessor's children have no label yet.
    let label = rule.predecessor().is_none().then(|| format!("{}={}", marks::MANAGED_BY_LABEL, rule.name));
    let ours = Selector::parse(&label.unwrap_or_default())?;
    let revisions = rule.keeps_revisions().then(Kind::controller_revision);
    for kind in rule.child_kinds().map(|(kind, _)| kind.clone()).chain(revisions).collect::<Vec<_>>() {
        for object in objects.list(&everywhere(&kind, ours.clone())).await? {
            let owner = || Some((*by_uid.get(&object.controller()?.uid)?).clone());
            if let Some(observed) = linked_parent(rule, &object).or_else(owner).and_then(|parent| all.get_mut(&parent))
            {
                observed.objects.insert(object.address.clone(), object);
            }
        }
    }
    Ok(all)
}

/// The parent that an object's annotation names.
pub fn linked_parent(rule: &ResolvedRule, object: &Object) -> Option<Address> {
    let link = ParentLink::of(object)?;
    Some(Address::new(&rule.parent, link.namespace.as_deref(), &link.name)).filter(|parent| link.names(parent))
}

type Versions = BTreeMap<Address, String>;

fn versions<'a>(objects: impl IntoIterator<Item = &'a Arc<Object>>) -> Versions {
    objects.into_iter().map(|object| (object.address.clone(), object.meta.resource_version.clone())).collect()
}

#[derive(Clone)]
enum Read {
    Get(Address),
    List(Query),
}

/// One sync's inputs. It answers the sync's lookups, and so learns of them.
pub struct Inputs {
    source: Arc<dyn Objects>,
    parent: Arc<Object>,
    children: Versions,
    reads: Mutex<Vec<(Read, Versions)>>,
}

impl Inputs {
    pub fn new(source: Arc<dyn Objects>, observed: &Observed) -> Arc<Self> {
        let (parent, children) = (observed.parent.clone(), versions(observed.objects.values()));
        Arc::new(Self { source, parent, children, reads: Mutex::default() })
    }

    pub async fn have_changed(&self, rule: &ResolvedRule, now: &Observed) -> Result<bool, String> {
        let same_parent = self.parent.meta.resource_version == now.parent.meta.resource_version
            || rule.spec.parent.ignore_status_changes && self.parent.same_apart_from_status(&now.parent);
        if !same_parent || self.children != versions(now.objects.values()) {
            return Ok(true);
        }
        let reads = self.reads.lock().clone();
        for (read, answer) in reads {
            let current = match read {
                Read::Get(address) => versions(&self.source.get(&address).await?),
                Read::List(query) => versions(&self.source.list(&query).await?),
            };
            if current != answer {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

#[async_trait]
impl Objects for Inputs {
    async fn get(&self, address: &Address) -> Result<Option<Arc<Object>>, String> {
        let found = self.source.get(address).await?;
        self.reads.lock().push((Read::Get(address.clone()), versions(&found)));
        Ok(found)
    }

    async fn list(&self, query: &Query) -> Result<Vec<Arc<Object>>, String> {
        let found = self.source.list(query).await?;
        self.reads.lock().push((Read::List(query.clone()), versions(&found)));
        Ok(found)
    }
}
