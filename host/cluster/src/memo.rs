//! Remembers what is costly to fetch, and fetches it once even if several tasks ask at the same time.

use std::{collections::HashMap, hash::Hash, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::OnceCell, time::Instant};

pub struct Memo<K, V>(Mutex<HashMap<K, Arc<OnceCell<V>>>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Clone + Eq + Hash, V: Clone> Memo<K, V> {
    /// A failure is not remembered.
    pub async fn get<E>(&self, key: &K, fetch: impl Future<Output = Result<V, E>>) -> Result<V, E> {
        let cell = self.0.lock().entry(key.clone()).or_default().clone();
        cell.get_or_try_init(|| fetch).await.cloned()
    }

    pub fn forget_if(&self, key: &K, is_outdated: impl FnOnce(&V) -> bool) {
        let mut cells = self.0.lock();
        if cells.get(key).and_then(|cell| cell.get()).is_some_and(is_outdated) {
            cells.remove(key);
        }
    }
}

/// A [`Memo`] that is replaced by an empty one once it has reached an age. That limits its size too.
pub struct ExpiringMemo<K, V> {
    lifetime: Duration,
    current: Mutex<(Instant, Arc<Memo<K, V>>)>,
}

impl<K, V> ExpiringMemo<K, V> {
    pub fn new(lifetime: Duration) -> Self {
        Self { lifetime, current: Mutex::new((Instant::now(), Arc::default())) }
    }

    pub fn current(&self) -> Arc<Memo<K, V>> {
        let mut current = self.current.lock();
        if current.0.elapsed() >= self.lifetime {
            *current = (Instant::now(), Arc::default());
        }
        current.1.clone()
    }
}
