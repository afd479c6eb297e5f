//! One budget for the memory of all hook calls, and of what the host builds from their responses.
//!
//! Each sync has a [`Reservation`], which grows with what the sync really uses. If it cannot grow, the sync is
//! *postponed*: it gives everything back, waits until twice as much is free, and starts again. A hook call changes
//! nothing, so it is safe to repeat. No sync waits for memory while it has some, so there is no deadlock.
//!
//! A sync is *light* until it takes much memory or time, and *heavy* from then on. Part of the budget is for light syncs
//! alone, so that they never wait behind heavy ones. `ledger.rs` decides who gets what.

mod ledger;
#[cfg(test)]
mod tests;

use std::{
    fmt,
    future::poll_fn,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    task::Poll,
};

use self::ledger::{Entry, Id, Ledger};
use crate::tenant;

/// A sync is heavy once it keeps more than this, because it may keep it for as long as the API server takes to answer.
const LIGHT_KEPT_BYTES: usize = 1 << 20;

/// The size of the budget when none is given: a quarter of the container's limit, and at most 1 GiB.
///
/// It always has room for one call of `call_limit` beside the light syncs.
pub fn default_size(container_limit: Option<u64>, call_limit: u64) -> u64 {
    const MOST: u64 = 1 << 30;
    const BESIDE_ONE_CALL: u64 = 128 << 20;
    let share = container_limit.map_or(MOST, |limit| MOST.min(limit / 4));
    share.max(call_limit.saturating_add(BESIDE_ONE_CALL))
}

/// Clones share their memory.
#[derive(Clone)]
pub struct Budget(Arc<Mutex<Ledger>>);

/// What a sync waits for before it starts. The default is nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Need {
    pub bytes: usize,
    pub is_heavy: bool,
    /// It has already been stopped for another's sake. It now takes only memory that it will not be asked to give back.
    has_given_way: bool,
}

impl Need {
    pub fn heavy(bytes: usize) -> Self {
        Self { bytes, is_heavy: true, has_given_way: false }
    }
}

/// How a budget is being used, for the metrics.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Usage {
    pub total_bytes: usize,
    pub reserved_bytes: usize,
    pub waiting: usize,
}

/// The budget has no room for what was asked. Whoever owns the reservation must drop it, and start again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("it must wait for memory (--call-memory)")]
pub struct Postponed;

impl Budget {
    /// A quarter is for light syncs alone, but room for at least one of the largest and at most two.
    pub fn new(total_bytes: usize) -> Self {
        let light_only_bytes = (total_bytes / 4).clamp(ledger::LIGHT_BYTES, 2 * ledger::LIGHT_BYTES);
        Self::with_ledger(Ledger::new(total_bytes, light_only_bytes))
    }

    /// For work that is always heavy, and knows its size in advance.
    pub fn for_heavy_work(total_bytes: usize) -> Self {
        Self::with_ledger(Ledger::new(total_bytes, 0))
    }

    fn with_ledger(ledger: Ledger) -> Self {
        Self(Arc::new(Mutex::new(ledger)))
    }

    /// Waits until `need` is free and it is this rule's turn. Dropping the future gives up its place.
    ///
    /// `rule` is the name in its marks, by which a tenant's rules count as one.
    pub async fn reserve(&self, rule: &str, need: Need) -> Reservation {
        let id = self.ledger().enqueue(tenant::turn_taker(rule), need);
        let handle = Handle { budget: self.clone(), id };
        poll_fn(|context| self.ledger().poll_turn(id, context.waker())).await;
        Reservation(Some(Arc::new(handle)))
    }

    pub fn usage(&self) -> Usage {
        self.ledger().usage()
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One sync's part of the budget. It is given back when the last clone is dropped.
///
/// The default belongs to no budget and is never postponed. Commands that run one sync at a time use it.
#[derive(Clone, Default)]
pub struct Reservation(Option<Arc<Handle>>);

struct Handle {
    budget: Budget,
    id: Id,
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.budget.ledger().remove(self.id);
    }
}

impl Reservation {
    /// Counts memory that outlives the running guest, until [`Self::release_kept_over`].
    pub fn keep(&self, bytes: usize) -> Result<(), Postponed> {
        self.update(|entry| {
            entry.kept += bytes;
            entry.has_proved_heavy |= entry.kept > LIGHT_KEPT_BYTES;
        })
    }

    pub fn kept(&self) -> usize {
        self.read(|entry| entry.kept)
    }

    pub fn release_kept_over(&self, bytes: usize) {
        self.shrink(|entry| entry.kept = entry.kept.min(bytes));
    }

    /// Gives back what was reserved in advance beyond `bytes`, for a caller that now knows that it needs no more.
    pub fn release_advance_over(&self, bytes: usize) {
        self.shrink(|entry| entry.in_advance = entry.in_advance.min(bytes));
    }

    /// For a sync that takes long, however little memory it has.
    pub fn make_heavy(&self) -> Result<(), Postponed> {
        self.update(|entry| entry.has_proved_heavy = true)
    }

    /// A call that runs for long asks this often, so that other rules do not wait minutes for its memory.
    pub fn give_way_if_due(&self) -> Result<(), Postponed> {
        let Some(handle) = &self.0 else { return Ok(()) };
        handle.budget.ledger().give_way_if_due(handle.id)
    }

    pub fn is_heavy(&self) -> bool {
        self.read(Entry::is_heavy)
    }

    /// Lets the task yield if the sync is heavy, so that the host can move its next step off the async runtime's threads.
    pub async fn yield_if_heavy(&self) {
        let mut must_yield = self.is_heavy();
        let yield_once = poll_fn(|context| {
            if std::mem::take(&mut must_yield) {
                context.waker().wake_by_ref();
                return Poll::Pending;
            }
            Poll::Ready(())
        });
        yield_once.await;
    }

    /// If the sync has been postponed, what it must wait for before it starts again.
    pub fn postponed_for(&self) -> Option<Need> {
        self.read(|entry| entry.postponed_for)
    }

    /// What a sync that does the same as this one should wait for, so that it is unlikely to be postponed.
    pub fn need_of_repeat(&self) -> Need {
        self.read(|entry| match entry.peak {
            peak if entry.has_proved_heavy => Need::heavy(peak + peak / 16),
            _ => Need::default(),
        })
    }

    fn update(&self, change: impl FnOnce(&mut Entry)) -> Result<(), Postponed> {
        let Some(handle) = &self.0 else { return Ok(()) };
        handle.budget.ledger().grow(handle.id, change)
    }

    fn shrink(&self, change: impl FnOnce(&mut Entry)) {
        if let Some(handle) = &self.0 {
            handle.budget.ledger().shrink(handle.id, change);
        }
    }

    fn read<T: Default>(&self, read: impl FnOnce(&Entry) -> T) -> T {
        self.0.as_ref().map(|handle| read(handle.budget.ledger().entry(handle.id))).unwrap_or_default()
    }
}

impl fmt::Debug for Reservation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes reserved", self.read(Entry::reserved))
    }
}

/// Memory that a running guest has. It is given back when this is dropped.
pub struct Allocation {
    reservation: Reservation,
    bytes: usize,
}

impl Allocation {
    pub fn empty(reservation: &Reservation) -> Self {
        Self { reservation: reservation.clone(), bytes: 0 }
    }

    pub fn grow(&mut self, bytes: usize) -> Result<(), Postponed> {
        self.reservation.update(|entry| entry.allocated += bytes)?;
        self.bytes += bytes;
        Ok(())
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        self.reservation.shrink(|entry| entry.allocated -= self.bytes);
    }
}
