//! Configures wasmtime and its instance pool, which reserves address space once so that each call starts quickly.

use serde::{Deserialize, Serialize};
use wasmtime::{Config, Enabled, Engine, PoolingAllocationConfig, WasmBacktraceDetails};

use crate::limits;

/// The instance pool's slots for syncs and for loading. A running call takes one slot for each of its memories, or more
/// for many tables.
pub const SYNC_POOL_SLOTS: u32 = 256;
/// The slots that only webhooks use, so that they never wait for a sync to end.
pub const WEBHOOK_POOL_SLOTS: u32 = 64;
const POOL_SLOTS: u32 = SYNC_POOL_SLOTS + WEBHOOK_POOL_SLOTS;
pub const TABLES_PER_SLOT: u32 = 2;
/// The stack and the tables of one slot.
pub const SLOT_BYTES: usize = 4 << 20;
/// Extra stack, so that a guest that has used all of its own can still call a host function.
const HOST_STACK_BYTES: usize = 1 << 20;
/// The most memory that the slots which are not in use keep resident.
const KEPT_BYTES_OF_ALL_SLOTS: usize = 64 << 20;

/// How compiled code keeps a guest within its memory. The compiler must be told what the host uses.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Bounds {
    /// Each memory reserves 4 GiB of address space.
    GuardPages,
    Checks,
}

/// Uses the instance pool unless the process may not reserve that much address space, as under `ulimit -v`.
pub fn new_engine() -> wasmtime::Result<(Engine, Bounds)> {
    match Engine::new(config().allocation_strategy(pool())) {
        Ok(engine) => return Ok((engine, Bounds::GuardPages)),
        Err(error) => tracing::warn!("calls will be slower, because the instance pool cannot be reserved: {error:#}"),
    }
    Ok((engine_without_pool(Bounds::Checks)?, Bounds::Checks))
}

pub fn engine_without_pool(bounds: Bounds) -> wasmtime::Result<Engine> {
    let mut config = config();
    if bounds == Bounds::Checks {
        config.memory_reservation(0).memory_reservation_for_growth(64 << 20).memory_guard_size(64 << 10);
    }
    Engine::new(&config)
}

fn config() -> Config {
    let mut config = Config::new();
    config
        .epoch_interruption(true)
        .wasm_component_model_async(true)
        .relaxed_simd_deterministic(true)
        .wasm_backtrace_details(WasmBacktraceDetails::Disable)
        .generate_address_map(false)
        .max_wasm_stack(limits::STACK_BYTES)
        .async_stack_size(limits::STACK_BYTES + HOST_STACK_BYTES);
    config
}

fn pool() -> PoolingAllocationConfig {
    // Resetting the pages that a call dirtied is cheaper than faulting them in again, and Python dirties about 2 MiB.
    // Before Linux 6.7 the host cannot learn which those are, and resets all that it keeps.
    let kept_bytes = if PoolingAllocationConfig::is_pagemap_scan_available() { 4 << 20 } else { 2 << 20 };
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(POOL_SLOTS)
        .total_core_instances(POOL_SLOTS * limits::INSTANCES)
        .total_memories(POOL_SLOTS)
        .total_tables(POOL_SLOTS * TABLES_PER_SLOT)
        .total_stacks(POOL_SLOTS * 4)
        .max_core_instances_per_component(limits::INSTANCES)
        .max_memories_per_module(limits::MEMORIES)
        .max_tables_per_module(limits::TABLES)
        .table_elements(limits::TABLE_ELEMENTS)
        .max_core_instance_size(limits::INSTANCE_METADATA_BYTES)
        .max_component_instance_size(limits::INSTANCE_METADATA_BYTES)
        .linear_memory_keep_resident(kept_bytes)
        .table_keep_resident(64 << 10)
        .max_unused_warm_slots((KEPT_BYTES_OF_ALL_SLOTS / kept_bytes) as u32)
        .pagemap_scan(Enabled::Auto);
    pool
}
