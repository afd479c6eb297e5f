//! The driver's hook calls: one for the parent as it is now, and one for each other version that the planner needs.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    budget::Postponed,
    hook::{
        call::{Call, HookError, LogLine},
        lookup::GrantedLookup,
        request::{self, Request},
        response::{
            self, Child, Response,
            parts::{ChildrenKey, Parts},
        },
    },
    json::Size,
    limits,
    rule::resolved::Mode,
    sync::{
        controller_revision::History,
        driver::Driver,
        members::member_name,
        observed::Observed,
        pause,
        plan::{self, Responses},
        problem::Problem,
        rename,
    },
};

/// The most that is kept of the responses for all earlier versions together. Each child is in only one version, so a
/// real rollout needs no more than one response. A version that does not fit counts as one for which the hook fails.
const EARLIER_VERSIONS_BYTES: usize = 2 * limits::RESPONSE_BYTES;

impl Driver<'_> {
    /// The caller must have dropped any responses that this returned before, because their memory is released.
    pub(super) async fn collect_responses(&self, observed: &Observed, logs: &mut Vec<LogLine>) -> Responses {
        self.memory.release_kept_over(0);
        let responses = self.call_for_each_version(observed, logs).await;
        responses.unwrap_or_else(|problem| Responses::new(&observed.parent, Err(problem)))
    }

    async fn call_for_each_version(&self, observed: &Observed, logs: &mut Vec<LogLine>) -> Result<Responses, Problem> {
        let parent = &observed.parent;
        if pause::is_paused(self.rule, observed) {
            // With no generation, the status goes on showing that the latest edit has not been acted on.
            return Ok(Responses { generation: None, ..Responses::new(parent, Ok(Response::default())) });
        }
        if let Some(claim) = rename::claims(self.rule, observed).first() {
            return Err(Problem::interrupted(format!("{} still has a name that is under `formerly`", claim.address)));
        }
        if self.rule.calls_hook_for(parent) && Size::of(parent.json().get()).depth > limits::NESTING {
            return Err(Problem::too_deep(self.rule, parent));
        }
        // This is for the document while it is built. `call_hook` counts the finished one, and the sandbox's copy.
        self.memory.keep(request::approximate_bytes(observed))?;
        self.memory.yield_if_heavy().await;

        let Some(request) = request::latest(self.rule, observed) else {
            // There is no hook to call. A parent that is finalizing then has nothing to wait for.
            let finalized = matches!(self.rule.mode(parent), Mode::Finalize(_));
            return Ok(Responses::new(parent, Ok(Response { finalized, ..Response::default() })));
        };
        let latest = self.call_hook(observed, request, logs).await?;
        let may_recreate_collected_child = plan::may_recreate_collected_child(self.rule, observed, &latest);
        let mut responses = Responses::new(parent, Ok(latest));

        if self.rule.mode(parent) == Mode::Sync {
            responses.earlier = self.call_for_earlier_versions(observed).await?;
        }
        // A child that `finalize` returns and that is missing is either new, or was garbage collected. It is not new if
        // `sync` would return it too.
        if may_recreate_collected_child {
            let request = request::as_if_not_deleted(self.rule, observed);
            if let Some(response) = self.call_hook_for_other_version(observed, request).await? {
                responses.garbage_collected = plan::collectable_children(parent, response);
            }
        }
        Ok(responses)
    }

    async fn call_for_earlier_versions(&self, observed: &Observed) -> Result<BTreeMap<String, Vec<Child>>, Problem> {
        let mut versions = BTreeMap::new();
        let Some(history) = History::read(self.rule, observed) else { return Ok(versions) };
        let kept_before = self.memory.kept();
        let mut total_bytes = 0;
        for earlier in history.earlier.iter().filter(|earlier| earlier.members.count() > 0) {
            let request = request::for_earlier_version(self.rule, observed, earlier);
            let response = self.call_hook_for_other_version(observed, request).await?;
            let mut members = response.and_then(|response| response.children).unwrap_or_default();
            members.retain(|child| earlier.members.contains(&member_name(&child.address)));
            members.shrink_to_fit();

            let bytes: usize = members.iter_mut().map(Child::keep_as_text).sum();
            if total_bytes + bytes <= EARLIER_VERSIONS_BYTES {
                total_bytes += bytes;
                versions.insert(earlier.address.name.clone(), members);
            }
            self.memory.release_kept_over(kept_before + total_bytes);
        }
        Ok(versions)
    }

    /// Calls the hook with a parent that is not the stored one, and discards its logs.
    ///
    /// Returns `None` if the module fails: a module that no longer accepts an old version must not block the update
    /// to the new one. Only an interruption is an error.
    async fn call_hook_for_other_version(
        &self,
        observed: &Observed,
        request: Request,
    ) -> Result<Option<Response>, Problem> {
        match self.call_hook(observed, request, &mut Vec::new()).await {
            Ok(response) => Ok(Some(response)),
            Err(problem) if problem.is_interruption() => Err(problem),
            Err(_) => Ok(None),
        }
    }

    /// Makes one hook call, and checks its response.
    async fn call_hook(
        &self,
        observed: &Observed,
        Request { hook, document }: Request,
        logs: &mut Vec<LogLine>,
    ) -> Result<Response, Problem> {
        self.memory.keep(2 * document.len())?;
        let call = Call { hook, request: document, now: self.now, seed: self.seed, memory: self.memory.clone() };
        let parent = observed.parent.address.clone();
        let (objects, endpoints) = (self.objects.clone(), self.endpoints.clone());
        let lookup = Arc::new(GrantedLookup::new(self.rule.clone(), parent, objects, endpoints, self.memory.clone()));

        // The check runs inside the call, so that wrappers of the hook, such as the recorder, see its result.
        let mut checked = Ok(Err("it was not checked".to_owned()));
        let mut check = |text: &str| {
            checked = self.check_response(observed, text);
            checked.as_ref().ok()?.as_ref().err().cloned()
        };
        let outcome = self.hook.call_and_check(&call, lookup.clone(), &mut check).await;

        logs.extend(outcome.logs);
        if let Some(no_answer) = lookup.unanswered_read() {
            return Err(Problem::unanswered_read(hook, no_answer));
        }
        if let Err(error) = outcome.result {
            let error = lookup.exceeded_limit().map_or(error, |cause| HookError::Retry(cause.to_owned()));
            return Err(Problem::from_hook_error(hook, error, lookup.failure()));
        }
        checked?.map_err(|cause| Problem::invalid_response(hook, &cause))
    }

    /// The inner error says what is wrong with the response.
    fn check_response(&self, observed: &Observed, text: &str) -> Result<Result<Response, String>, Postponed> {
        match Parts::of(text, ChildrenKey::Children) {
            Ok(parts) => {
                self.memory.keep(parts.memory_bytes)?;
                Ok(response::check_parts(self.rule, observed, &parts))
            }
            Err(cause) => Ok(Err(cause)),
        }
    }
}
