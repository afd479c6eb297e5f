//! Answers the lookups of all of a preview's parents, and sends each distinct read to the server only once.

use std::{collections::HashMap, hash::Hash, sync::Arc};

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use wasmcontroller_core::k8s::{
    kind::{Address, Kind},
    object::Object,
    reader::{ObjectReader, Query, ReadError},
    selector::Selector,
};

use crate::client::Api;

/// After this many different questions about one kind in one namespace, a list of it all answers the rest.
const READS_BEFORE_LISTING: usize = 32;

type Scope = (Arc<Kind>, Option<String>);

pub struct Lookups {
    api: Api,
    objects: Memo<Address, Option<Arc<Object>>>,
    lists: Memo<Query, Vec<Arc<Object>>>,
    read_counts: Mutex<HashMap<Scope, usize>>,
    /// Nothing if the list failed. Reads of single objects may still be allowed.
    scopes: Memo<Scope, Option<Arc<Index>>>,
}

#[derive(Default)]
struct Index {
    by_address: HashMap<Address, Arc<Object>>,
    by_label: HashMap<(String, String), Vec<Arc<Object>>>,
}

/// Makes each read once, even if several parents ask at the same time. A read that failed is made again.
struct Memo<K, V>(Mutex<HashMap<K, Arc<OnceCell<V>>>>);

impl<K: Clone + Eq + Hash, V: Clone> Memo<K, V> {
    fn new() -> Self {
        Self(Mutex::default())
    }

    async fn get(&self, key: &K, read: impl Future<Output = Result<V, ReadError>>) -> Result<V, ReadError> {
        let cell = self.0.lock().entry(key.clone()).or_default().clone();
        cell.get_or_try_init(|| read).await.cloned()
    }
}

impl Lookups {
    pub fn new(api: Api) -> Self {
        Self { api, objects: Memo::new(), lists: Memo::new(), read_counts: Mutex::default(), scopes: Memo::new() }
    }

    async fn index_if_worthwhile(&self, kind: &Arc<Kind>, namespace: &Option<String>) -> Option<Arc<Index>> {
        let scope = (kind.clone(), namespace.clone());
        let reads = *self.read_counts.lock().entry(scope.clone()).and_modify(|reads| *reads += 1).or_insert(1);
        if reads <= READS_BEFORE_LISTING {
            return None;
        }
        let everything = Query { kind: kind.clone(), namespace: namespace.clone(), selector: Selector::default() };
        let list = async { Ok(ObjectReader::list(&self.api, &everything).await.ok().map(Index::of).map(Arc::new)) };
        self.scopes.get(&scope, list).await.ok()?
    }
}

impl Index {
    fn of(objects: Vec<Arc<Object>>) -> Self {
        let mut index = Self::default();
        for object in objects {
            for label in object.meta.labels.iter().map(|(key, value)| (key.to_owned(), value.to_owned())) {
                index.by_label.entry(label).or_default().push(object.clone());
            }
            index.by_address.insert(object.address.clone(), object);
        }
        index
    }

    fn matching(&self, query: &Query) -> Vec<Arc<Object>> {
        let having = |(key, value): (&str, &str)| {
            self.by_label.get(&(key.to_owned(), value.to_owned())).map_or(&[][..], Vec::as_slice)
        };
        match query.selector.required_labels().map(having).min_by_key(|objects| objects.len()) {
            Some(fewest) => fewest.iter().filter(|object| query.matches(object)).cloned().collect(),
            None => self.by_address.values().filter(|object| query.matches(object)).cloned().collect(),
        }
    }
}

#[async_trait]
impl ObjectReader for Lookups {
    async fn get(&self, address: &Address) -> Result<Option<Arc<Object>>, ReadError> {
        let read = async {
            match self.index_if_worthwhile(&address.kind, &address.namespace).await {
                Some(index) => Ok(index.by_address.get(address).cloned()),
                None => ObjectReader::get(&self.api, address).await,
            }
        };
        self.objects.get(address, read).await
    }

    async fn list(&self, query: &Query) -> Result<Vec<Arc<Object>>, ReadError> {
        let read = async {
            match self.index_if_worthwhile(&query.kind, &query.namespace).await {
                Some(index) => Ok(index.matching(query)),
                None => ObjectReader::list(&self.api, query).await,
            }
        };
        self.lists.get(query, read).await
    }
}
