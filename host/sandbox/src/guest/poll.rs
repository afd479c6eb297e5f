//! WASI preview 1's `poll_oneoff`, on the virtual clock. wasmtime-wasi's own sleeps in real time.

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

struct Subscription {
    user_data: u64,
    event_type: u8,
    /// On the monotonic clock.
    due: u64,
}

impl Subscription {
    fn read(bytes: &[u8], state: &CommandState) -> Self {
        let number = |at: usize| u64::from_le_bytes(std::array::from_fn(|index| bytes[at + index]));
        let (event_type, clock, timeout, flags) = (bytes[8], bytes[16], number(24), bytes[40]);
        let now = state.clock.peek();
        let due = match (event_type, flags & ABSOLUTE_TIME != 0, clock) {
            (CLOCK_EVENT, false, _) => now.saturating_add(timeout),
            (CLOCK_EVENT, true, REALTIME_CLOCK) => {
                now.saturating_add(timeout.saturating_sub(state.now.saturating_mul(1_000_000)))
            }
            (CLOCK_EVENT, true, _) => timeout,
            // The only descriptors are the standard streams, which never block.
            _ => now,
        };
        Self { user_data: number(0), event_type, due }
    }

    fn event(&self) -> [u8; EVENT_BYTES] {
        let mut event = [0; EVENT_BYTES];
        event[..8].copy_from_slice(&self.user_data.to_le_bytes());
        event[10] = self.event_type;
        event[16] = u8::from(self.event_type != CLOCK_EVENT);
        event
    }
}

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
    let first = subscriptions.iter().map(|subscription| subscription.due).min().unwrap_or_default();
    clock.timer(first).ready().await;

    let now = clock.peek();
    let events: Vec<_> =
        subscriptions.iter().filter(|subscription| subscription.due <= now).map(Subscription::event).collect();
    memory.write(&mut caller, events_at as usize, events.as_flattened())?;
    memory.write(&mut caller, event_count_at as usize, &u32::try_from(events.len())?.to_le_bytes())?;
    Ok(SUCCESS)
}
