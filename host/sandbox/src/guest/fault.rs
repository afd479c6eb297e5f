//! The ways that the host ends a guest, in the words that its author reads.

use wasmcontroller_core::{
    hook::call::HookError,
    limits::RESPONSE_BYTES,
    rule::{ByteSize, Period},
};
use wasmtime::{Trap, component::ResourceTableError};
use wasmtime_wasi::I32Exit;

use super::Log;
use crate::limits;

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("the module ran past its deadline of {0} (limits.timeout)")]
    Spun(Period),
    #[error("the module slept past its deadline of {0} (limits.timeout)")]
    Slept(Period),
    #[error("the module ran out of memory: the limit is {0} (limits.memory)")]
    Memory(ByteSize),
    #[error("the module's tables are over the limit of {} elements", limits::TABLE_ELEMENTS)]
    Tables,
    #[error("the module flooded the log: the limit is {} lines or {} MiB a call", limits::LOG_LINES, limits::LOG_BYTES >> 20)]
    LogFlood,
    #[error("the response is over the limit of {} MiB", RESPONSE_BYTES >> 20)]
    Response,
    #[error("the response is not UTF-8")]
    Encoding,
    #[error("the module asked for {0} random bytes at once, over the limit of {limit} MiB", limit = limits::RANDOM_BYTES >> 20)]
    Random(u32),
    #[error("the module made more lookups than the limit of {} a call", limits::LOOKUPS)]
    Lookups,
    #[error("the answers to the module's lookups are over the limit of {} MiB a call", limits::LOOKUP_ANSWER_BYTES >> 20)]
    Answers,
    #[error("{0}")]
    Unavailable(String),
}

pub fn explain(error: &wasmtime::Error, log: &Log) -> HookError {
    match error.downcast_ref::<Fault>() {
        Some(Fault::Unavailable(cause)) => return HookError::Aborted(cause.clone()),
        Some(fault) => return HookError::Retry(fault.to_string()),
        None => {}
    }
    let root = error.root_cause().to_string();
    let cause = match (error.downcast_ref::<Trap>(), error.downcast_ref::<I32Exit>()) {
        (Some(Trap::StackOverflow), _) => "the module overflowed its stack: look for endless recursion".to_owned(),
        (Some(Trap::AsyncDeadlock | Trap::NoAsyncResult), _) => {
            "the script awaits a promise that never settles".to_owned()
        }
        (Some(_), _) => format!("the module trapped ({})", root.trim_start_matches("wasm trap: ")),
        (_, Some(I32Exit(status))) => format!("the module exited with status {status}"),
        _ if matches!(error.downcast_ref(), Some(ResourceTableError::Full)) => {
            format!("the module holds more handles than the limit of {}", limits::HANDLES)
        }
        // wasmtime does not export this error's type.
        _ if root.contains("fuel allocated for hostcalls") => {
            format!(
                "the response, or another value given to the host, is over the limit of {} MiB",
                RESPONSE_BYTES >> 20
            )
        }
        _ => format!("the module failed ({root})"),
    };
    HookError::Retry(match log.last_words() {
        Some(words) => format!("{cause}: {words}"),
        None => cause,
    })
}
