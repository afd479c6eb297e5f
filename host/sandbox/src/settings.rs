//! How wasmtime is set up.

use wasmtime::{Config, Enabled, Engine, PoolingAllocationConfig, WasmBacktraceDetails};

use crate::limits;

/// Room in the pool. A call takes one slot for each memory.
pub const SLOTS: u32 = 256;
pub const TABLES_PER_SLOT: u32 = 2;
/// Stack for the host functions that a guest calls at its deepest.
const HOST_STACK_BYTES: usize = 1 << 20;

pub fn engine() -> wasmtime::Result<Engine> {
    Engine::new(config().allocation_strategy(pool())).or_else(|error| {
        tracing::warn!("calls will be slower, because the instance pool cannot be reserved: {error:#}");
        // Address space is short, so check bounds in code in place of 4 GiB guard regions.
        Engine::new(config().memory_reservation(0).memory_reservation_for_growth(64 << 20).memory_guard_size(64 << 10))
    })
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
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(SLOTS)
        .total_core_instances(SLOTS * limits::INSTANCES)
        .total_memories(SLOTS)
        .total_tables(SLOTS * TABLES_PER_SLOT)
        .total_stacks(SLOTS * 4)
        .max_core_instances_per_component(limits::INSTANCES)
        .max_memories_per_module(limits::MEMORIES)
        .max_tables_per_module(limits::TABLES)
        .table_elements(limits::TABLE_ELEMENTS)
        .max_core_instance_size(16 << 20)
        .max_component_instance_size(32 << 20)
        // Resetting the few pages that a call dirtied is cheaper than faulting them in again.
        .linear_memory_keep_resident(2 << 20)
        .table_keep_resident(64 << 10)
        .max_unused_warm_slots(32)
        .pagemap_scan(Enabled::Auto);
    pool
}
