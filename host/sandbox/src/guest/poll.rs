//! Implements `poll_oneoff`, with which a WASI command sleeps, on the virtual clock.
//!
//! It replaces wasmtime-wasi's version, which sleeps in real time. The constants and byte offsets are those of the
//! `subscription` and `event` records in WASI preview 1.

use wasmtime::{Caller, Extern, Result, format_err};
use wasmtime_wasi::p2::Pollable;

use super::CommandState;
use crate::limits;

const SUBSCRIPTION_BYTES: usize = 48;
const EVENT_BYTES: usize = 32;
const CLOCK_EVENT: u8 = 0;
const REALTIME_CLOCK: u8 = 0;
const ABSOLUTE_TIME: u8 = 1;
const SUCCESS: u32 = 0;
const INVALID_ARGUMENT: u32 = 28;

/// One thing that the guest waits for: a time, or a stream becoming ready.
struct Subscription {
    user_data: u64,
    event_type: u8,
    /// When the event happens, on the monotonic clock.
    due: u64,
}

impl Subscription {
    fn read(bytes: &[u8], state: &CommandState) -> Self {
        let u64_at = |offset: usize| u64::from_le_bytes(std::array::from_fn(|index| bytes[offset + index]));
        let user_data = u64_at(0);
        let event_type = bytes[8];
        let clock_id = bytes[16];
        let timeout = u64_at(24);
        let is_absolute = bytes[40] & ABSOLUTE_TIME != 0;

        let now = state.clock.peek();
        let due = if event_type != CLOCK_EVENT {
            // The only file descriptors are the standard streams, which are always ready.
            now
        } else if !is_absolute {
            now.saturating_add(timeout)
        } else if clock_id == REALTIME_CLOCK {
            let unix_millis = state.now;
            let wall_clock_nanos = unix_millis.saturating_mul(1_000_000);
            now.saturating_add(timeout.saturating_sub(wall_clock_nanos))
        } else {
            timeout
        };
        Self { user_data, event_type, due }
    }

    /// The record that tells the guest that this subscription's event has happened.
    fn event(&self) -> [u8; EVENT_BYTES] {
        let mut event = [0; EVENT_BYTES];
        event[..8].copy_from_slice(&self.user_data.to_le_bytes());
        event[10] = self.event_type;
        // For a stream, the number of bytes that are ready.
        event[16] = u8::from(self.event_type != CLOCK_EVENT);
        event
    }
}

/// Waits for the earliest subscription, writes an event for each that is then due, and returns a WASI error number.
pub async fn poll_oneoff(
    mut caller: Caller<'_, CommandState>,
    (subscriptions_at, events_at, count, event_count_at): (u32, u32, u32, u32),
) -> Result<u32> {
    if count == 0 || count as usize > limits::HANDLES {
        return Ok(INVALID_ARGUMENT);
    }
    let memory = caller.get_export("memory").and_then(Extern::into_memory);
    let memory = memory.ok_or_else(|| format_err!("the module exports no memory"))?;
    let mut bytes = vec![0; count as usize * SUBSCRIPTION_BYTES];
    memory.read(&caller, subscriptions_at as usize, &mut bytes)?;
    let subscriptions: Vec<_> =
        bytes.chunks(SUBSCRIPTION_BYTES).map(|bytes| Subscription::read(bytes, caller.data())).collect();

    let clock = caller.data().clock.clone();
    let earliest = subscriptions.iter().map(|subscription| subscription.due).min().unwrap_or_default();
    clock.timer(earliest).ready().await;

    let now = clock.peek();
    let events: Vec<_> =
        subscriptions.iter().filter(|subscription| subscription.due <= now).map(Subscription::event).collect();
    memory.write(&mut caller, events_at as usize, events.as_flattened())?;
    memory.write(&mut caller, event_count_at as usize, &u32::try_from(events.len())?.to_le_bytes())?;
    Ok(SUCCESS)
}
