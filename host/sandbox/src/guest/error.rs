//! Why a guest stopped without replying, and the message that its author sees.

use wasmcontroller_core::{
    budget::Postponed,
    hook::call::HookError,
    limits::RESPONSE_BYTES,
    rule::{ByteSize, Period},
};
use wasmtime::{Trap, component::ResourceTableError};
use wasmtime_wasi::I32Exit;

use super::Log;
use crate::limits::{HANDLES, LOG_BYTES, LOG_LINES, LOOKUPS, RANDOM_BYTES, TABLE_ELEMENTS};

/// A reason for the host to stop a guest. It is raised as a trap, so the guest cannot catch it.
#[derive(Debug, thiserror::Error)]
pub enum GuestError {
    #[error("the module ran past its deadline of {0} (limits.timeout)")]
    RanPastDeadline(Period),
    #[error("the module slept past its deadline of {0} (limits.timeout)")]
    SleptPastDeadline(Period),
    #[error("the module ran out of memory: the limit is {0} (limits.memory)")]
    OutOfMemory(ByteSize),
    #[error("the module's tables are over the limit of {} elements", TABLE_ELEMENTS)]
    TablesTooLarge,
    #[error("the module flooded the log: the limit is {} lines or {} MiB a call", LOG_LINES, LOG_BYTES >> 20)]
    LogTooLarge,
    #[error("the response is over the limit of {} MiB", RESPONSE_BYTES >> 20)]
    ResponseTooLarge,
    #[error("the response is not UTF-8")]
    ResponseNotUtf8,
    #[error("the module asked for {0} random bytes at once, over the limit of {mib} MiB", mib = RANDOM_BYTES >> 20)]
    TooManyRandomBytes(u32),
    #[error("the module made more lookups than the limit of {} a call", LOOKUPS)]
    TooManyLookups,
    /// The host could not answer a lookup or a read of an endpoint. This and the next are not the module's fault.
    #[error("{0}")]
    LookupUnavailable(String),
    #[error(transparent)]
    Postponed(#[from] Postponed),
}

/// Turns the error that stopped a guest into the error of its call.
pub fn to_hook_error(error: &wasmtime::Error, log: &Log) -> HookError {
    match error.downcast_ref::<GuestError>() {
        Some(GuestError::LookupUnavailable(cause)) => HookError::Aborted(cause.clone()),
        Some(GuestError::Postponed(postponed)) => (*postponed).into(),
        Some(limit_exceeded) => HookError::Retry(limit_exceeded.to_string()),
        None => {
            let cause = describe_crash(error);
            match log.crash_message() {
                Some(message) => HookError::Retry(format!("{cause}: {message}")),
                None => HookError::Retry(cause),
            }
        }
    }
}

/// Describes an error that wasmtime raised.
fn describe_crash(error: &wasmtime::Error) -> String {
    let root_cause = error.root_cause().to_string();
    if let Some(trap) = error.downcast_ref::<Trap>() {
        return match trap {
            Trap::StackOverflow => "the module overflowed its stack: look for endless recursion".to_owned(),
            Trap::AsyncDeadlock | Trap::NoAsyncResult => "the script awaits a promise that never settles".to_owned(),
            _ => format!("the module trapped ({})", root_cause.trim_start_matches("wasm trap: ")),
        };
    }
    if let Some(I32Exit(status)) = error.downcast_ref() {
        return format!("the module exited with status {status}");
    }
    if let Some(ResourceTableError::Full) = error.downcast_ref() {
        return format!("the module holds more handles than the limit of {HANDLES}");
    }
    // wasmtime does not export the type of this error, so only its text identifies it.
    if root_cause.contains("fuel allocated for hostcalls") {
        let limit = RESPONSE_BYTES >> 20;
        return format!("the response, or another value given to the host, is over the limit of {limit} MiB");
    }
    format!("the module failed ({root_cause})")
}
