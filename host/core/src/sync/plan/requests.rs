//! Decides whether a response's requests are sent now, and what the parent shows until they have succeeded.

use std::time::Duration;

use super::{
    Context,
    conditions::{self, READY},
};
use crate::{hook::response::requests::Request, json, sync::problem::Problem};

/// What this sync has done with a response's requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestsOutcome {
    Succeeded,
    Failed,
}

/// Where the requests of the latest response stand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Progress {
    /// There are none, or all have succeeded.
    Done,
    Due,
    /// One is a repeat, and is backed off for this much longer.
    Waiting(Duration),
    Failed,
}

fn returned<'a>(context: &Context<'a>) -> &'a [Request] {
    context.response().map_or(&[], |response| &response.requests)
}

pub(super) fn progress(context: &Context<'_>) -> Progress {
    let (requests, history) = (returned(context), &context.observed.requests);
    match context.responses.requests_outcome {
        _ if requests.is_empty() => Progress::Done,
        Some(RequestsOutcome::Succeeded) => Progress::Done,
        Some(RequestsOutcome::Failed) => Progress::Failed,
        None if context.is_finalized() && history.has_finalized_with(requests) => Progress::Done,
        None => history.wait(requests, context.now).map_or(Progress::Due, Progress::Waiting),
    }
}

/// An earlier failure is reported until the request has been sent again, so that `Synced` does not turn true in between.
pub(super) fn problem(context: &Context<'_>) -> Option<Problem> {
    if context.is_finalized() && progress(context) == Progress::Done {
        return None;
    }
    context.observed.requests.problem(returned(context), context.responses.requests_outcome.is_some())
}

/// The requests that keep the parent from being ready, each as words to follow "waiting for".
///
/// Once a generation has been ready, only a failure counts. A hook that sends a PUT in every sync would otherwise turn
/// `Ready` off and on, and each of those writes would start another sync.
pub(super) fn awaited(context: &Context<'_>) -> Vec<String> {
    let is_awaited = if context.is_finalized() {
        progress(context) != Progress::Done
    } else {
        !returned(context).is_empty() && (context.is_finalizing() || problem(context).is_some() || !was_ready(context))
    };
    let requests = if is_awaited { returned(context) } else { &[] };
    requests.iter().map(|request| format!("the request {}", request.name)).collect()
}

fn was_ready(context: &Context<'_>) -> bool {
    let status = context.parent().status();
    let ready = conditions::find(json::items(&status["conditions"]), READY);
    let is_current =
        status["observedGeneration"].as_i64().is_none_or(|seen| Some(seen) == context.responses.generation);
    is_current && ready.is_some_and(|ready| ready["status"] == "True")
}
