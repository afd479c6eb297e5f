//! Carries out one sync's reads and requests. Nothing else in the host sends a write to an endpoint.

use std::{
    pin::pin,
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use async_trait::async_trait;
use tokio::time::timeout;
use wasmcontroller_core::endpoint::{
    Answer, Delivery, Endpoints, NoAnswer,
    request::HttpRequest,
    transport::{Caller, Transport},
};

use super::sync::Attempt;

/// A call that waits for longer is heavy, so that it does not keep the memory that is meant for quick syncs.
const LIGHT_WAIT: Duration = Duration::from_millis(100);

pub struct LiveEndpoints {
    attempt: Attempt,
    caller: Caller,
    /// The rule's count when the sync began.
    controller_changes: u64,
}

impl LiveEndpoints {
    pub(super) fn new(attempt: &Attempt, controller_changes: u64) -> Arc<Self> {
        let controller = &attempt.controller;
        let caller = Caller {
            rule: controller.rule.clone(),
            parent: attempt.parent.clone(),
            objects: controller.secrets.clone(),
        };
        Arc::new(Self { attempt: attempt.clone(), caller, controller_changes })
    }

    async fn exchange(&self, request: &HttpRequest) -> Result<Answer, NoAnswer> {
        let started = Instant::now();
        let result = self.attempt.controller.endpoint_client.exchange(&self.caller, request).await;
        let status = result.as_ref().ok().map(|answer| answer.status);
        self.attempt.state.metrics.endpoint(&request.endpoint).count(request.method, status, started.elapsed());
        result
    }

    /// Whether the host is shutting down, or this revision has been replaced or suspended.
    fn must_withhold(&self) -> bool {
        let Attempt { controller, state, .. } = &self.attempt;
        controller.stopping.is_cancelled()
            || state.controller_changes.load(Ordering::Relaxed) != self.controller_changes
    }
}

#[async_trait]
impl Endpoints for LiveEndpoints {
    async fn read(&self, request: &HttpRequest) -> Result<Answer, NoAnswer> {
        self.expect(request).await;
        let mut exchange = pin!(self.exchange(request));
        if let Ok(result) = timeout(LIGHT_WAIT, &mut exchange).await {
            return result;
        }
        self.attempt.memory.make_heavy().map_err(|postponed| request.unanswered(postponed))?;
        exchange.await
    }

    async fn expect(&self, request: &HttpRequest) {
        self.attempt.job.take_turn(request, &self.attempt.cancellation).await;
    }

    async fn send(&self, request: &HttpRequest) -> Delivery {
        let Attempt { controller, state, parent, job, cancellation, .. } = &self.attempt;
        cancellation.rule_out().await;
        self.expect(request).await;
        let result = if self.must_withhold() { None } else { controller.api.within_term(self.exchange(request)).await };
        let Some(result) = result else {
            state.queue.add(parent.clone(), job.item.priority);
            return Delivery::Withheld;
        };
        Delivery::Attempted(result)
    }

    fn now(&self) -> Option<u64> {
        Some(jiff::Timestamp::now().as_millisecond().unsigned_abs())
    }
}
