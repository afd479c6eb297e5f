//! The period during which the holder of a Lease may write.

use std::{future::poll_fn, pin::pin, task::Poll};

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

/// One uninterrupted period as the leader, or as the holder of a shard. Each renewal of the Lease moves its end.
///
/// A term that has ended is never extended, so a write that was planned during it is not sent afterwards, even if this
/// host gets the Lease again.
pub struct Term {
    end: Mutex<Instant>,
}

impl Term {
    pub(super) fn until(end: Instant) -> Self {
        Self { end: Mutex::new(end) }
    }

    pub fn is_over(&self) -> bool {
        self.end() <= Instant::now()
    }

    /// Waits until the term is over.
    pub async fn over(&self) {
        while !self.is_over() {
            sleep_until(self.end()).await;
        }
    }

    /// Runs `work` until it ends or the term does. Once the term is over, it is not started and takes no further step.
    pub async fn limit<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = pin!(work);
        // If the process was paused, the term can be over although its timer has not fired yet, so check the clock too.
        let while_running =
            poll_fn(|cx| if self.is_over() { Poll::Ready(None) } else { work.as_mut().poll(cx).map(Some) });
        tokio::select! {
            biased;
            () = self.over() => None,
            output = while_running => output,
        }
    }

    pub fn end_now(&self) {
        self.set_end(Instant::now());
    }

    /// Does nothing if the term is already over.
    pub(super) fn set_end(&self, new_end: Instant) {
        let mut end = self.end.lock();
        if *end > Instant::now() {
            *end = new_end;
        }
    }

    fn end(&self) -> Instant {
        *self.end.lock()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::time::sleep;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_renewal_extends_a_term_only_while_it_is_running() {
        let in_ten_seconds = || Instant::now() + Duration::from_secs(10);
        let term = Term::until(in_ten_seconds());
        sleep(Duration::from_secs(5)).await;
        term.set_end(in_ten_seconds());
        sleep(Duration::from_secs(9)).await;
        assert!(!term.is_over());
        term.over().await;
        term.set_end(in_ten_seconds());
        assert!(term.is_over());
    }
}
