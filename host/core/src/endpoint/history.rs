//! What the host remembers of one parent's requests between syncs: their replies, and how often each has been repeated.
//!
//! It is kept in memory only. That is why a request must be safe to repeat.

use std::{
    collections::BTreeMap,
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
    time::Duration,
};

use schemars::JsonSchema;
use serde::Serialize;

use super::{Answer, NoAnswer};
use crate::{
    hook::response::requests::Request,
    k8s::object::Object,
    limits,
    sync::{backoff::delay_after, problem::Problem},
};

/// A request that has succeeded this often, and is still returned, shows on the parent.
const SUCCESSES_UNTIL_REPORTED: usize = 3;
/// After this many syncs in a row with requests, all count as repeated. Their names may have a random part.
const MAX_ROUNDS: usize = 100;
/// A hook that has had its replies, and returns the same request this long after its wait is over, is not in a loop.
const QUIET_MILLISECONDS: u64 = 10_000;

/// What became of a request, as the hook is told.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Reply {
    #[serde(flatten)]
    pub outcome: Outcome,
    /// The parent's `metadata.generation` when the hook returned the request. It may have been edited since.
    #[serde(skip_serializing_if = "Option::is_none")]
    generation: Option<i64>,
    #[serde(skip)]
    has_failed: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Outcome {
    Answered(Answer),
    /// The request may or may not have taken effect.
    Unanswered {
        error: String,
    },
}

#[derive(Clone, Debug, Default)]
pub struct RequestHistory {
    replies: BTreeMap<String, Arc<Reply>>,
    /// The hook has yet to be called with the latest replies.
    has_new_replies: bool,
    /// What has been sent since the parent was edited, or the hook last returned no requests without having replies.
    streak: Streak,
}

#[derive(Clone, Debug, Default)]
struct Streak {
    /// Which edit of the parent this is about.
    edit: u64,
    generation: Option<i64>,
    /// The hook has had the replies, and returned no further requests. It may return them again once it has no replies.
    is_at_rest: bool,
    /// How many syncs have sent requests.
    rounds: usize,
    by_name: BTreeMap<String, Repeats>,
    /// The requests that came with `finalized: true`, once they have all succeeded.
    finalized_with: Vec<Request>,
}

#[derive(Clone, Debug, Default)]
struct Repeats {
    times: usize,
    successes_in_a_row: usize,
    /// In Unix milliseconds.
    not_before: u64,
    /// Why it failed the last time, if it did.
    failure: Option<String>,
}

impl RequestHistory {
    pub fn replies(&self) -> impl Iterator<Item = (&str, &Reply)> {
        self.replies.iter().map(|(name, reply)| (name.as_str(), &**reply))
    }

    pub fn outcome_of(&self, request: &Request) -> Option<&Outcome> {
        self.replies.get(&request.name).map(|reply| &reply.outcome)
    }

    /// Whether the parent is due for another sync at once.
    pub fn has_new_replies(&self) -> bool {
        self.has_new_replies
    }

    /// Lets each request be sent once more without waiting, as when a new revision starts.
    pub fn end_waits(&mut self) {
        for repeats in self.streak.by_name.values_mut() {
            repeats.not_before = 0;
        }
    }

    /// Whether the hook still returned requests after the last ones were sent.
    pub fn is_under_way(&self) -> bool {
        self.has_streak() && !self.streak.is_at_rest
    }

    /// Whether there is nothing to carry over to the next sync.
    pub fn is_empty(&self) -> bool {
        self.replies.is_empty() && !self.has_streak()
    }

    pub(crate) fn has_streak(&self) -> bool {
        self.streak.rounds > 0
    }

    /// `now` is in Unix milliseconds.
    pub(crate) fn begin_sync(&mut self, parent: &Object, now: u64) {
        self.has_new_replies = false;
        let is_long_over = |repeats: &Repeats| now > repeats.not_before + QUIET_MILLISECONDS;
        let has_rested = self.streak.is_at_rest && self.streak.by_name.values().all(is_long_over);
        if self.has_streak() && (has_rested || self.streak.edit != edit_of(parent)) {
            self.streak = Streak::default();
        }
    }

    /// The hook has returned no requests. `has_written_everything` says that its response has been carried out.
    pub(crate) fn record_no_requests(&mut self, has_written_everything: bool) {
        self.streak.is_at_rest = true;
        if self.replies.is_empty() {
            self.streak = Streak::default();
        }
        if has_written_everything {
            self.replies.clear();
            self.has_new_replies = false;
        }
    }

    /// The hook has failed. If a failed request's reply is why, it would fail for ever, and never send that request again.
    pub(crate) fn record_hook_failure(&mut self) {
        self.replies.retain(|_, reply| !reply.has_failed);
    }

    /// How long the repeated ones among `requests` must still wait. `now` is in Unix milliseconds.
    pub(crate) fn wait(&self, requests: &[Request], now: u64) -> Option<Duration> {
        let not_before = requests.iter().filter_map(|request| Some(self.repeats(request)?.not_before)).max()?;
        (not_before > now).then(|| Duration::from_millis(not_before - now))
    }

    /// What the parent should show about `requests`. `just_sent` says that this very sync has sent them.
    pub(crate) fn problem(&self, requests: &[Request], just_sent: bool) -> Option<Problem> {
        let known = || requests.iter().filter_map(|request| Some((request, self.repeats(request)?)));
        if let Some(failure) = known().find_map(|(_, repeats)| repeats.failure.as_ref()) {
            return Some(Problem::request_failed(failure));
        }
        // Whether the hook still returns what was just sent is known only in the next sync.
        let threshold = SUCCESSES_UNTIL_REPORTED + usize::from(just_sent);
        let (repeated, _) = known().find(|(_, repeats)| repeats.successes_in_a_row >= threshold)?;
        Some(Problem::request_repeated(repeated))
    }

    /// Whether these very requests have already succeeded for `finalize`, which now only waits for children to go.
    pub(crate) fn has_finalized_with(&self, requests: &[Request]) -> bool {
        self.streak.finalized_with == requests
    }

    pub(crate) fn record_finalized(&mut self, requests: &[Request]) {
        self.streak.finalized_with = requests.to_vec();
    }

    /// How large the answer to `request` may be. `keep_replies` says that the hook must be shown the earlier ones again.
    pub(crate) fn room_for_reply(&self, request: &Request, keep_replies: bool) -> usize {
        let kept = self.replies().filter(|(name, _)| keep_replies && *name != request.name);
        limits::REPLY_BYTES.saturating_sub(kept.map(|(_, reply)| reply.size()).sum())
    }

    /// Call this before the first reply of a sync is recorded. `generation` is the one that the hook saw.
    pub(crate) fn begin_round(
        &mut self,
        parent: &Object,
        generation: Option<i64>,
        requests: &[Request],
        keep_replies: bool,
    ) {
        self.streak.edit = edit_of(parent);
        self.streak.generation = generation;
        self.streak.is_at_rest = false;
        self.streak.rounds += 1;
        // One that is not sent this time must not seem to have been, by its earlier reply.
        self.replies.retain(|name, _| keep_replies && requests.iter().all(|request| request.name != *name));
    }

    /// Returns whether the request succeeded. `now` is in Unix milliseconds.
    pub(crate) fn record(&mut self, request: &Request, result: Result<Answer, NoAnswer>, now: u64) -> bool {
        let failure = match &result {
            Ok(answer) if request.accepts(answer.status) => None,
            Ok(answer) => Some(format!("{request} was answered with status {}", answer.status)),
            Err(no_answer) => Some(format!("{request} failed: {no_answer}")),
        };
        let succeeded = failure.is_none();
        let repeats = self.streak.by_name.entry(self.counted_as(request).to_owned()).or_default();
        repeats.not_before = now + delay_after(repeats.times).as_millis() as u64;
        repeats.times += 1;
        repeats.successes_in_a_row = if succeeded { repeats.successes_in_a_row + 1 } else { 0 };
        repeats.failure = failure;

        let outcome = match result {
            Ok(answer) => Outcome::Answered(answer),
            Err(no_answer) => Outcome::Unanswered { error: no_answer.to_string() },
        };
        let reply = Reply { outcome, generation: self.streak.generation, has_failed: !succeeded };
        self.replies.insert(request.name.clone(), Arc::new(reply));
        self.has_new_replies = true;
        succeeded
    }

    fn repeats(&self, request: &Request) -> Option<&Repeats> {
        self.streak.by_name.get(self.counted_as(request))
    }

    fn counted_as<'a>(&self, request: &'a Request) -> &'a str {
        if self.streak.rounds < MAX_ROUNDS { &request.name } else { "" }
    }
}

impl Reply {
    /// About what it takes in memory.
    pub fn size(&self) -> usize {
        const OVERHEAD_BYTES: usize = 256;
        match &self.outcome {
            Outcome::Answered(answer) => OVERHEAD_BYTES + answer.size(),
            Outcome::Unanswered { error } => OVERHEAD_BYTES + error.len(),
        }
    }
}

/// Changes when somebody edits the parent, and not when its status does.
fn edit_of(parent: &Object) -> u64 {
    let (mut edit, meta) = (DefaultHasher::new(), &parent.meta);
    meta.generation.ok_or(&meta.resource_version).hash(&mut edit);
    for entry in meta.labels.iter().chain(meta.annotations.iter()) {
        entry.hash(&mut edit);
    }
    edit.finish()
}
