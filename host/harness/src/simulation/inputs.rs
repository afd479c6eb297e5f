//! What a sync saw, so that a parent is synced again only when the host's watches would have it so.

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use parking_lot::Mutex;
use wasmcontroller_core::{
    k8s::{
        kind::Address,
        object::Object,
        reader::{ObjectReader, Query, ReadError},
    },
    rule::resolved::ResolvedRule,
    sync::observed::Observed,
};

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
    source: Arc<dyn ObjectReader>,
    parent: Arc<Object>,
    children: Versions,
    reads: Mutex<Vec<(Read, Versions)>>,
}

impl Inputs {
    pub fn new(source: Arc<dyn ObjectReader>, observed: &Observed) -> Arc<Self> {
        let (parent, children) = (observed.parent.clone(), versions(observed.objects.values()));
        Arc::new(Self { source, parent, children, reads: Mutex::default() })
    }

    pub async fn have_changed(&self, rule: &ResolvedRule, now: &Observed) -> Result<bool, ReadError> {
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
impl ObjectReader for Inputs {
    async fn get(&self, address: &Address) -> Result<Option<Arc<Object>>, ReadError> {
        let found = self.source.get(address).await?;
        self.reads.lock().push((Read::Get(address.clone()), versions(&found)));
        Ok(found)
    }

    async fn list(&self, query: &Query) -> Result<Vec<Arc<Object>>, ReadError> {
        let found = self.source.list(query).await?;
        self.reads.lock().push((Read::List(query.clone()), versions(&found)));
        Ok(found)
    }
}
