//! Lets a newer revision or a busy endpoint cancel a sync, but only until that sync sends its first write.
//!
//! A hook that runs until its timeout would otherwise keep the rule's workers from the edit that corrects it.

use std::{future, sync::OnceLock};

/// Whichever of its two methods is called first wins.
#[derive(Default)]
pub struct Cancellation(OnceLock<Decision>);

#[derive(PartialEq, Eq)]
enum Decision {
    Cancelled,
    RunsToItsEnd,
}

impl Cancellation {
    /// Returns false if it is too late. Otherwise the caller must drop the sync.
    pub fn cancel(&self) -> bool {
        *self.0.get_or_init(|| Decision::Cancelled) == Decision::Cancelled
    }

    /// Call this before doing anything that must not be left half done. It never returns in a sync that is cancelled.
    pub async fn rule_out(&self) {
        if *self.0.get_or_init(|| Decision::RunsToItsEnd) == Decision::Cancelled {
            future::pending::<()>().await;
        }
    }
}
