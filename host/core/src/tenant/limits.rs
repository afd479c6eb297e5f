//! Each tenant's share of the host, for all of its rules together. docs/limits.md lists these for users.

use std::time::Duration;

use crate::{
    rate::Rate,
    rule::{ByteSize, Limits, Period},
};

/// The rules that may run. The oldest do.
pub const RULES: usize = 10;
/// The rules that are read at all, so that those past [`RULES`] can be told why they do not run.
pub const RULES_WITH_A_STATUS: usize = 2 * RULES;
/// The entries under one rule's `children` and `reads`. Each takes a watch.
pub const KINDS: usize = 16;
/// The memory of the parents, children and looked-up objects that are cached, and of any one list.
pub const CACHE_BYTES: usize = 64 << 20;
/// The most that a rule's `limits` can give a call.
pub const CALL: Limits = Limits { memory: ByteSize(128 << 20), timeout: Period(Duration::from_secs(10)) };
/// The syncs that may run at once.
pub const CONCURRENT_SYNCS: usize = 4;
/// The same for all tenants together. That leaves most of the sandbox's instances to the administrator's rules.
pub const CONCURRENT_SYNCS_OF_ALL: usize = 64;
pub const SYNCS: Rate = Rate::per_second(50, 100);
/// Requests to the API server, apart from watches and their lists.
pub const REQUESTS: Rate = Rate::per_second(50, 200);
/// Lines about its syncs in the host's log.
pub const LOG_LINES: Rate = Rate::per_second(20, 500);

pub fn too_many_rules() -> String {
    format!("a tenant may have {RULES} rules, and this namespace has as many that are older")
}

pub fn too_much_cached() -> String {
    format!("the tenant's objects are over the limit of {}", ByteSize(CACHE_BYTES as u64))
}
