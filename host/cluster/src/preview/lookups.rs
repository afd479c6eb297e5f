//! Answers the lookups of all of a preview's parents, and remembers the answers so that the server is seldom asked twice.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use parking_lot::Mutex;
use wasmcontroller_core::k8s::{
    kind::{Address, Kind},
    object::Object,
    reader::{ObjectReader, Query, ReadError, json_bytes},
    selector::Selector,
};

use crate::{client::Api, memo::Memo};

/// After this many different questions about one kind in one namespace, a list of it all answers the rest.
const READS_BEFORE_LISTING: usize = 32;
/// That list is given up if it is larger than this, and the questions are then asked one by one.
const INDEX_BYTES: usize = 8 << 20;
/// Once the answers take this much, all are forgotten.
const REMEMBERED_BYTES: usize = 64 << 20;
/// What remembering a question, or an object in its answer, takes besides its text.
const OVERHEAD_BYTES: usize = 1 << 10;

type Scope = (Arc<Kind>, Option<String>);

pub struct Lookups {
    api: Api,
    answers: Mutex<Arc<Answers>>,
    /// Held during a list, which may be as large as a call's memory.
    listing: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Answers {
    objects: Memo<Address, Option<Arc<Object>>>,
    /// Nothing if the list is too large.
    lists: Memo<Query, Option<Vec<Arc<Object>>>>,
    read_counts: Mutex<HashMap<Scope, usize>>,
    /// Nothing if the list failed or is too large. Reads of single objects may still be allowed.
    scopes: Memo<Scope, Option<Arc<Index>>>,
    bytes: AtomicUsize,
}

#[derive(Default)]
struct Index {
    by_address: HashMap<Address, Arc<Object>>,
    by_label: HashMap<(String, String), Vec<Arc<Object>>>,
}

impl Lookups {
    pub fn new(api: Api) -> Self {
        Self { api, answers: Mutex::default(), listing: tokio::sync::Mutex::default() }
    }

    pub async fn get(&self, address: &Address) -> Result<Option<Arc<Object>>, ReadError> {
        let answers = self.answers();
        let read = async {
            let found = match self.index_if_worthwhile(&answers, &address.kind, &address.namespace).await {
                Some(index) => index.by_address.get(address).cloned(),
                None => ObjectReader::get(&self.api, address).await?,
            };
            answers.count(0, found.as_slice());
            Ok(found)
        };
        answers.objects.get(address, read).await
    }

    /// `None` if the objects' JSON is over `max_bytes`.
    pub async fn list(&self, query: &Query, max_bytes: usize) -> Result<Option<Vec<Arc<Object>>>, ReadError> {
        let answers = self.answers();
        let read = async {
            let found = match self.index_if_worthwhile(&answers, &query.kind, &query.namespace).await {
                Some(index) => Some(index.matching(query)),
                None => self.list_on_server(query, max_bytes).await?,
            };
            answers.count(query.selector.parsed_bytes(), found.as_deref().unwrap_or_default());
            Ok(found)
        };
        match answers.lists.get(query, read).await? {
            Some(found) => Ok(Some(found)),
            // The parent that asked first may have had less room left than this one.
            None => self.list_on_server(query, max_bytes).await,
        }
    }

    fn answers(&self) -> Arc<Answers> {
        let mut answers = self.answers.lock();
        if answers.bytes.load(Ordering::Relaxed) > REMEMBERED_BYTES {
            *answers = Arc::default();
        }
        answers.clone()
    }

    async fn list_on_server(&self, query: &Query, max_bytes: usize) -> Result<Option<Vec<Arc<Object>>>, ReadError> {
        let _listing = self.listing.lock().await;
        self.api.list_within(query, max_bytes).await
    }

    async fn index_if_worthwhile(
        &self,
        answers: &Answers,
        kind: &Arc<Kind>,
        namespace: &Option<String>,
    ) -> Option<Arc<Index>> {
        let scope = (kind.clone(), namespace.clone());
        let reads = *answers.read_counts.lock().entry(scope.clone()).and_modify(|reads| *reads += 1).or_insert(1);
        if reads <= READS_BEFORE_LISTING {
            return None;
        }
        let everything = Query { kind: kind.clone(), namespace: namespace.clone(), selector: Selector::default() };
        let list = async {
            let objects = self.list_on_server(&everything, INDEX_BYTES).await.ok().flatten();
            answers.count(0, objects.as_deref().unwrap_or_default());
            Ok::<_, ReadError>(objects.map(Index::of).map(Arc::new))
        };
        answers.scopes.get(&scope, list).await.ok()?
    }
}

impl Answers {
    fn count(&self, question_bytes: usize, objects: &[Arc<Object>]) {
        let overhead = OVERHEAD_BYTES * (1 + objects.len());
        self.bytes.fetch_add(question_bytes + json_bytes(objects) + overhead, Ordering::Relaxed);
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
