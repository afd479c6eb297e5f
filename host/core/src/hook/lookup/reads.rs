//! Answers one call's reads of endpoints, and refuses those that its rule does not grant.

use std::{
    sync::{Mutex, OnceLock, PoisonError},
    time::Duration,
};

use super::{GrantedLookup, parse_options};
use crate::{
    endpoint::{
        NoAnswer,
        request::{HttpRequest, Options, RequestError},
    },
    hook::call::LookupError,
    limits, text,
};

/// What one call's reads have used so far.
#[derive(Default)]
pub(super) struct Reads {
    spent: Mutex<(usize, Duration)>,
    pub failure: OnceLock<NoAnswer>,
}

impl Reads {
    /// Adds to the count and the time, and returns their totals.
    fn spend(&self, reads: usize, time: Duration) -> (usize, Duration) {
        let mut spent = self.spent.lock().unwrap_or_else(PoisonError::into_inner);
        *spent = (spent.0 + reads, spent.1 + time);
        *spent
    }

    fn fail(&self, no_answer: NoAnswer) -> LookupError {
        LookupError::Unavailable(self.failure.get_or_init(|| no_answer).to_string())
    }
}

impl GrantedLookup {
    pub(super) async fn read(&self, endpoint: &str, path: &str, options: &str) -> Result<String, LookupError> {
        let mut request = self.granted_request(endpoint, path, options)?;
        let (count, time) = self.reads.spend(1, Duration::ZERO);
        if count > limits::READS {
            return Err(
                self.exceed(format!("the module read endpoints more than the limit of {} times a call", limits::READS))
            );
        }
        let time_left = limits::READ_TIME.saturating_sub(time);
        let is_cut_short = time_left < request.timeout;
        request.timeout = request.timeout.min(time_left);

        let endpoints = self.endpoints.as_ref().expect("a sync of a rule with endpoints is given them");
        let answer = endpoints.read(&request).await.map_err(|mut no_answer| {
            if is_cut_short {
                no_answer.cause += &format!(". All of a call's reads together may take {:?}", limits::READ_TIME);
            }
            self.reads.fail(no_answer)
        })?;
        self.reads.spend(0, answer.duration);
        let document = serde_json::to_string(&answer).expect("an answer can be written as JSON");
        self.count_answer(document.len())?;
        Ok(document)
    }

    fn granted_request(&self, endpoint: &str, path: &str, options: &str) -> Result<HttpRequest, LookupError> {
        let invalid = |cause: String| LookupError::Invalid(format!("a read's options: {}", text::clip(&cause, 300)));
        let options: Options = parse_options(options).map_err(invalid)?;
        let request =
            HttpRequest::new(&self.rule.spec, &self.parent, endpoint, path, options).map_err(|error| match error {
                RequestError::Undeclared(cause) => LookupError::Undeclared(cause),
                RequestError::Invalid(cause) => LookupError::Invalid(cause),
            })?;
        if !self.rule.spec.endpoints[endpoint].read_methods.contains(&request.method) {
            return Err(LookupError::Undeclared(format!(
                "{} is not among the `readMethods` of the endpoint {endpoint}: return a write under `requests`",
                request.method
            )));
        }
        Ok(request)
    }
}
