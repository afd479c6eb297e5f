//! The combined health of all of a controller's watches.

use futures::future::select_all;
use tokio::sync::watch;

use crate::cache::Health;

pub struct WatchHealth {
    watches: Vec<watch::Receiver<Health>>,
    /// What [`Self::now`] last returned.
    seen: Option<Health>,
}

impl WatchHealth {
    pub(super) fn new(watches: Vec<watch::Receiver<Health>>) -> Self {
        Self { watches, seen: None }
    }

    /// Like [`Self::peek`], but [`Self::changed`] then waits for a later change.
    pub fn now(&mut self) -> Health {
        for watch in &mut self.watches {
            watch.mark_unchanged();
        }
        self.seen.insert(self.peek()).clone()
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
    ///
    /// It is no news that one watch has started while another still has to, and each piece of news costs a discovery.
    pub async fn changed(&mut self) {
        loop {
            let changes = self.watches.iter_mut().map(|watch| Box::pin(watch.changed()));
            let has_stopped = select_all(changes).await.0.is_err();
            let is_still_starting = self.seen == Some(Health::Starting) && self.peek() == Health::Starting;
            if has_stopped || !is_still_starting {
                return;
            }
        }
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
