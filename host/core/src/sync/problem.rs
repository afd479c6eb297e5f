//! Why a sync failed.

use crate::{
    hook::call::{HookError, HookName},
    k8s::kind::Address,
    sync::action::{Refusal, Step},
    text,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// The reason of the parent's `Synced` condition and of the Warning event.
    pub reason: &'static str,
    pub message: String,
    pub retry: Retry,
}

/// When to try again if nothing changes, soonest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Retry {
    /// No watch will show that the obstacle has gone, so the wait never grows long.
    Poll,
    Backoff,
    /// The same input is very likely to fail the same way.
    Slowly,
    OnChange,
}

pub(crate) const DELETE_FAILED: &str = "DeleteFailed";

const INTERRUPTED: &str = "Interrupted";

impl Problem {
    pub(crate) fn hook(hook: HookName, error: HookError) -> Self {
        match error {
            HookError::Retry(cause) => {
                Self { reason: "HookFailed", message: format!("{hook} failed: {cause}"), retry: Retry::Backoff }
            }
            HookError::Reject(message) => Self { reason: "Rejected", message, retry: Retry::OnChange },
            HookError::Aborted(cause) => Self::interrupted(format!("{hook} was interrupted: {cause}")),
        }
    }

    /// The host could not see the sync through, and the module is not at fault.
    pub fn interrupted(message: String) -> Self {
        Self { reason: INTERRUPTED, message, retry: Retry::Backoff }
    }

    pub fn is_interruption(&self) -> bool {
        self.reason == INTERRUPTED
    }

    pub(crate) fn invalid_response(hook: HookName, cause: &str) -> Self {
        Self {
            reason: "InvalidResponse",
            message: format!("the response of {hook} is invalid: {cause}"),
            retry: Retry::Backoff,
        }
    }

    pub(crate) fn invalid_parent(message: String) -> Self {
        Self { reason: "InvalidParent", message, retry: Retry::OnChange }
    }

    pub(crate) fn name_taken(address: &Address, why: &str) -> Self {
        Self { reason: "NameTaken", message: format!("{address} exists and is left alone: {why}"), retry: Retry::Poll }
    }

    pub(crate) fn refused(address: &Address, step: Step, refusal: &Refusal) -> Self {
        Self {
            reason: if matches!(step, Step::Delete | Step::Release) { DELETE_FAILED } else { "WriteFailed" },
            message: format!("could not {step} {address}: {}", text::clip_middle(&refusal.message, 300)),
            retry: if refusal.invalid { Retry::Slowly } else { Retry::Backoff },
        }
    }
}
