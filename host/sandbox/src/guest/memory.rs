//! One cap over all of an instance's memories, and one over its tables.

use wasmcontroller_core::rule::ByteSize;
use wasmtime::{ResourceLimiter, Result};

use super::Fault;
use crate::limits;

pub struct Allowance {
    limit: ByteSize,
    bytes: usize,
    elements: usize,
}

impl Allowance {
    pub fn new(limit: ByteSize) -> Self {
        Self { limit, bytes: 0, elements: 0 }
    }
}

// Going over traps. A mere refusal would surface as whatever the guest's allocator makes of it.
impl ResourceLimiter for Allowance {
    fn memory_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> Result<bool> {
        let limit = usize::try_from(self.limit.0).unwrap_or(usize::MAX);
        grow(&mut self.bytes, limit, current, desired, maximum).ok_or_else(|| Fault::Memory(self.limit).into())
    }

    fn table_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> Result<bool> {
        grow(&mut self.elements, limits::TABLE_ELEMENTS, current, desired, maximum).ok_or_else(|| Fault::Tables.into())
    }

    fn instances(&self) -> usize {
        limits::INSTANCES as usize
    }
}

/// Whether the module's own maximum allows the growth, or `None` if it would pass the limit.
fn grow(total: &mut usize, limit: usize, current: usize, desired: usize, maximum: Option<usize>) -> Option<bool> {
    let grown = total.checked_add(desired.saturating_sub(current)).filter(|&grown| grown <= limit)?;
    let allowed = maximum.is_none_or(|maximum| desired <= maximum);
    if allowed {
        *total = grown;
    }
    Some(allowed)
}
