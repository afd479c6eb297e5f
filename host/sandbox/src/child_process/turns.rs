//! Shares the memory for child processes, so that the administrator's jobs never wait for a tenant's.
//!
//! A tenant has one job at a time, so the order of arrival is fair among tenants.

use std::pin::pin;

use futures::FutureExt;
use tokio::sync::watch;
use wasmcontroller_core::budget::{Budget, Need, Reservation};

use super::Priority;

#[derive(Clone)]
pub struct Turns {
    memory: Budget,
    /// How many jobs of normal priority are waiting for memory.
    normal_waiting: watch::Sender<usize>,
}

/// Counts one job as waiting, until it is dropped.
struct Waiting<'a>(&'a watch::Sender<usize>);

impl Turns {
    pub fn new(bytes: usize) -> Self {
        Self { memory: Budget::for_heavy_work(bytes), normal_waiting: watch::Sender::new(0) }
    }

    pub async fn take<F: Future>(
        &self,
        program: &str,
        bytes: usize,
        priority: Priority,
        work: impl Fn() -> F,
    ) -> (F::Output, Reservation) {
        let reserve = || self.memory.reserve(program, Need::heavy(bytes));
        if priority == Priority::Normal {
            let turn = self.counted_while_pending(reserve()).await;
            return (work().await, turn);
        }

        let mut normal_waiting = self.normal_waiting.subscribe();
        loop {
            let _ = normal_waiting.wait_for(|count| *count == 0).await;
            let attempt = async {
                let turn = reserve().await;
                (work().await, turn)
            };
            tokio::select! {
                done = attempt => return done,
                _ = normal_waiting.wait_for(|count| *count > 0) => {}
            }
        }
    }

    async fn counted_while_pending(&self, reserving: impl Future<Output = Reservation>) -> Reservation {
        let mut reserving = pin!(reserving);
        if let Some(turn) = reserving.as_mut().now_or_never() {
            return turn;
        }
        self.normal_waiting.send_modify(|count| *count += 1);
        let _waiting = Waiting(&self.normal_waiting);
        reserving.await
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.send_modify(|count| *count -= 1);
    }
}
