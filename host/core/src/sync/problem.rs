//! Why a sync failed, and how soon it is tried again.

use std::fmt;

use crate::{
    budget::Postponed,
    endpoint::NoAnswer,
    hook::{
        call::{HookError, HookName},
        response::requests::Request,
    },
    k8s::{kind::Address, object::Object, reader::ReadError},
    limits,
    rule::resolved::ResolvedRule,
    sync::action::{Refusal, Step},
    text,
};

/// One cause of a failed sync.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub reason: Reason,
    /// For the user, in the parent's `Synced` condition, a Warning event and the log.
    pub message: String,
    pub retry: Retry,
}

/// When to sync again if none of the sync's inputs changes. The variants are in order, soonest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Retry {
    /// At short intervals, because no watch would report that the cause has gone.
    Poll,
    /// With exponential backoff.
    Backoff,
    /// After a long delay, because the same input is very likely to fail in the same way.
    Slowly,
    /// Not until an input changes.
    OnChange,
}

/// The reason of the parent's `Synced` condition and of the Warning event, and a label of the failures metric.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// The hook asked for a retry, threw, trapped or exceeded a limit.
    HookFailed,
    /// The hook called `reject`.
    Rejected,
    /// The host could not finish the sync, and the module is not at fault.
    Interrupted,
    /// An interruption because RBAC forbids one of the hook's lookups. Users see it as `Interrupted`.
    LookupForbidden,
    /// The hook's response failed the check.
    InvalidResponse,
    /// The parent is nested too deeply to be passed to a hook.
    InvalidParent,
    /// An object that the rule does not own has a desired child's name.
    NameTaken,
    /// The API server refused a request, other than those of `DeleteFailed`.
    WriteFailed,
    /// The API server refused a delete, or the removal of the rule's finalizer.
    DeleteFailed,
    /// One of the hook's reads of an endpoint got no answer.
    EndpointFailed,
    /// One of the hook's `requests` got no answer, or a status that it does not accept.
    RequestFailed,
    /// The hook goes on returning a request that has succeeded.
    RequestRepeated,
}

impl Reason {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::HookFailed => "HookFailed",
            Self::Rejected => "Rejected",
            Self::Interrupted | Self::LookupForbidden => "Interrupted",
            Self::InvalidResponse => "InvalidResponse",
            Self::InvalidParent => "InvalidParent",
            Self::NameTaken => "NameTaken",
            Self::WriteFailed => "WriteFailed",
            Self::DeleteFailed => "DeleteFailed",
            Self::EndpointFailed => "EndpointFailed",
            Self::RequestFailed => "RequestFailed",
            Self::RequestRepeated => "RequestRepeated",
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl From<Postponed> for Problem {
    fn from(postponed: Postponed) -> Self {
        Self::interrupted(postponed.to_string())
    }
}

impl Problem {
    /// `failed_lookup` is the read that aborted the call, if one did.
    pub(crate) fn from_hook_error(hook: HookName, error: HookError, failed_lookup: Option<&ReadError>) -> Self {
        match error {
            HookError::Retry(cause) => {
                Self { reason: Reason::HookFailed, message: format!("{hook} failed: {cause}"), retry: Retry::Backoff }
            }
            HookError::Reject(message) => Self { reason: Reason::Rejected, message, retry: Retry::OnChange },
            HookError::Aborted(cause) => {
                let forbidden = failed_lookup.is_some_and(|error| error.forbidden);
                let reason = if forbidden { Reason::LookupForbidden } else { Reason::Interrupted };
                Self { reason, message: format!("{hook} was interrupted: {cause}"), retry: Retry::Backoff }
            }
        }
    }

    pub fn interrupted(message: String) -> Self {
        Self { reason: Reason::Interrupted, message, retry: Retry::Backoff }
    }

    /// Whether the host could not finish the sync, so that nothing is known of what the module wants.
    pub fn is_interruption(&self) -> bool {
        matches!(self.reason, Reason::Interrupted | Reason::LookupForbidden | Reason::EndpointFailed)
    }

    pub(crate) fn unanswered_read(hook: HookName, no_answer: &NoAnswer) -> Self {
        Self {
            reason: Reason::EndpointFailed,
            message: format!("{hook} could not read {no_answer}"),
            retry: Retry::Backoff,
        }
    }

    /// A repeated request has a backoff of its own, so this and the next ask for no retry.
    pub(crate) fn request_failed(message: &str) -> Self {
        Self { reason: Reason::RequestFailed, message: message.to_owned(), retry: Retry::OnChange }
    }

    pub(crate) fn request_repeated(request: &Request) -> Self {
        let message = format!(
            "{request} keeps succeeding, and the hook keeps returning it, so it is backed off. Return it only when a \
             read or the parent's status shows that it is needed"
        );
        Self { reason: Reason::RequestRepeated, message, retry: Retry::OnChange }
    }

    pub(crate) fn invalid_response(hook: HookName, cause: &str) -> Self {
        let message = format!("the response of {hook} is invalid: {cause}");
        Self { reason: Reason::InvalidResponse, message, retry: Retry::Backoff }
    }

    pub(crate) fn too_deep(rule: &ResolvedRule, parent: &Object) -> Self {
        let mut message = format!("{} is nested more than {} levels deep", parent.address, limits::NESTING);
        if parent.is_terminating() {
            message += &format!(
                ", so `finalize` cannot be called. Remove the deep field to have it finalized, or remove the finalizer \
                 {} to let it go without that",
                rule.finalizer()
            );
        }
        Self { reason: Reason::InvalidParent, message, retry: Retry::OnChange }
    }

    pub(crate) fn name_taken(address: &Address, why: &str) -> Self {
        let message = format!("{address} exists and is left alone: {why}");
        Self { reason: Reason::NameTaken, message, retry: Retry::Poll }
    }

    pub(crate) fn refused(address: &Address, step: Step, refusal: &Refusal) -> Self {
        let reason = match step {
            Step::Delete | Step::Release => Reason::DeleteFailed,
            _ => Reason::WriteFailed,
        };
        let message = format!("could not {step} {address}: {}", text::clip_middle(&refusal.message, 300));
        let retry = if refusal.is_invalid() { Retry::Slowly } else { Retry::Backoff };
        Self { reason, message, retry }
    }
}
