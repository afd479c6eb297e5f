//! The combined health of all of a controller's watches.

use futures::future::select_all;
use tokio::sync::watch;

use crate::cache::Health;

pub struct WatchHealth {
    watches: Vec<watch::Receiver<Health>>,
}

impl WatchHealth {
    pub(super) fn new(watches: Vec<watch::Receiver<Health>>) -> Self {
        Self { watches }
    }

    /// Like [`Self::peek`], but [`Self::changed`] then waits for a later change.
    pub fn now(&mut self) -> Health {
        for watch in &mut self.watches {
            watch.mark_unchanged();
        }
        self.peek()
    }

    /// The health of the watch that is doing worst, or of the first such watch if there are several.
    pub fn peek(&self) -> Health {
        let mut worst = Health::Synced;
        for watch in &self.watches {
            let health = watch.borrow();
            if severity(&health) > severity(&worst) {
                worst = health.clone();
            }
        }
        worst
    }

    /// Waits until any watch's health has changed since the last call of [`Self::now`].
    pub async fn changed(&mut self) {
        let changes = self.watches.iter_mut().map(|watch| Box::pin(watch.changed()));
        let _ = select_all(changes).await;
    }
}

fn severity(health: &Health) -> u8 {
    match health {
        Health::Synced => 0,
        Health::Starting => 1,
        Health::Failing { forbidden: false, .. } => 2,
        Health::Failing { forbidden: true, .. } => 3,
    }
}
