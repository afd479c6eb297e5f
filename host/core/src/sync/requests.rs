//! The driver's requests to endpoints: sends them in order, and keeps their replies for the hook's next call.

use crate::{
    endpoint::{Delivery, Endpoints},
    hook::response::Response,
    sync::{
        driver::{Driver, Report},
        observed::Observed,
        pause,
        plan::{RequestsOutcome, Responses},
    },
};

impl Driver<'_> {
    fn endpoints(&self) -> &dyn Endpoints {
        self.endpoints.as_deref().expect("a sync of a rule with endpoints is given them")
    }

    /// Announces the requests that this sync may send.
    pub(super) async fn expect_requests(&self, observed: &Observed, responses: &Responses) {
        let Ok(Response { requests, .. }) = &responses.latest else { return };
        if observed.requests.wait(requests, self.now).is_none() {
            for request in requests {
                self.endpoints().expect(&request.http).await;
            }
        }
    }

    /// Drops the replies that the hook is done with, at the end of a sync.
    pub(super) fn review_replies(&self, responses: &Responses, has_written_everything: bool, observed: &mut Observed) {
        match &responses.latest {
            _ if pause::is_paused(self.rule, observed) => {}
            Ok(response) if response.requests.is_empty() => {
                observed.requests.record_no_requests(has_written_everything)
            }
            Err(problem) if !problem.is_interruption() => observed.requests.record_hook_failure(),
            Ok(_) | Err(_) => {}
        }
    }

    /// Stops at the first that fails. Returns `None` if the sync must end with some unsent.
    ///
    /// With `keep_replies`, the hook's next call gets the replies that this one got, too.
    pub(super) async fn send_requests(
        &self,
        response: &Response,
        generation: Option<i64>,
        keep_replies: bool,
        report: &mut Report,
    ) -> Option<RequestsOutcome> {
        let Observed { parent, requests: history, .. } = &mut report.observed;
        // The wait before a repeat starts at the answer. The sync's own clock stands still.
        let mut now = self.now;
        for (index, request) in response.requests.iter().enumerate() {
            if self.writer.is_superseded(parent) {
                return None;
            }
            let mut http = request.http.clone();
            http.max_answer_bytes = history.room_for_reply(request, keep_replies || index > 0);
            let result = match self.endpoints().send(&http).await {
                Delivery::Attempted(result) => result,
                Delivery::Assumed => {
                    report.requests.push(request.clone());
                    continue;
                }
                Delivery::Withheld => return None,
            };
            report.requests.push(request.clone());
            if index == 0 {
                history.begin_round(parent, generation, &response.requests, keep_replies);
            }
            now = self.endpoints().now().unwrap_or(now);
            if !history.record(request, result, now) {
                return Some(RequestsOutcome::Failed);
            }
        }
        if response.finalized && history.has_streak() {
            history.record_finalized(&response.requests);
        }
        Some(RequestsOutcome::Succeeded)
    }
}
