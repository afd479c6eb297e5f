//! One call's instance: everything that it can reach, and the limits on each.

mod clock;
mod fault;
mod imports;
mod log;
mod lookups;
mod memory;
mod meter;
mod output;
mod poll;

use std::sync::Arc;

use parking_lot::Mutex;
use rand_chacha::{
    ChaCha20Rng,
    rand_core::{Rng, SeedableRng},
};
use tokio::sync::Semaphore;
use wasmcontroller_core::{
    hook::call::{HookName, Seed},
    limits::RESPONSE_BYTES,
    rule::Limits,
};
use wasmtime::{Engine, Store, component::ResourceTable};
use wasmtime_wasi::{WasiCtx, WasiCtxBuilder, WasiCtxView, WasiView, p1::WasiP1Ctx, p2::pipe::MemoryInputPipe};

use self::{
    clock::{Monotonic, Wall},
    log::Stream,
    memory::Allowance,
    meter::Meter,
    output::Output,
};
pub use self::{
    fault::{Fault, explain},
    imports::{ControllerPre, Failure, command_linker, component_linker, with_native_helpers},
    log::Log,
    lookups::Lookups,
};
use crate::limits;

/// What a call starts from, whatever the form of its module.
pub struct Setup {
    pub log: Log,
    pub meter: Meter,
    now: u64,
    seed: Seed,
    limits: Limits,
}

/// Each source of randomness has its own stream of the seed, so none reveals another.
#[derive(Clone, Copy)]
enum Randomness {
    Host,
    Wasi,
    WasiInsecure,
}

impl Setup {
    pub fn new(now: u64, seed: Seed, limits: Limits, slow_lane: Arc<Semaphore>) -> Self {
        Self { log: Log::default(), meter: Meter::new(limits.timeout, slow_lane), now, seed, limits }
    }

    pub fn component_store(&self, engine: &Engine, lookups: Lookups) -> Store<ComponentState> {
        let mut table = ResourceTable::new();
        table.set_max_capacity(limits::HANDLES);
        let state = ComponentState {
            wasi: self.wasi().stdout(Output::Log(self.log.clone(), Stream::Stdout)).build(),
            table,
            allowance: Allowance::new(self.limits.memory),
            log: self.log.clone(),
            meter: self.meter.clone(),
            lookups,
            now: self.now,
            random: self.random(Randomness::Host),
        };
        let mut store = self.store(engine, state);
        store.limiter(|state| &mut state.allowance);
        store
    }

    pub fn command_store(&self, engine: &Engine, hook: HookName, request: String) -> Store<CommandState> {
        let response = Arc::default();
        let mut wasi = self.wasi();
        wasi.args(&["module", hook.as_str()]);
        wasi.stdin(MemoryInputPipe::new(request)).stdout(Output::Response(Arc::clone(&response)));
        let state = CommandState {
            wasi: wasi.build_p1(),
            allowance: Allowance::new(self.limits.memory),
            clock: self.meter.clock().clone(),
            now: self.now,
            response,
        };
        let mut store = self.store(engine, state);
        store.limiter(|state| &mut state.allowance);
        store
    }

    fn store<T>(&self, engine: &Engine, state: T) -> Store<T> {
        let mut store = Store::new(engine, state);
        // Refuses anything larger before it is copied out of the guest.
        store.set_hostcall_fuel(RESPONSE_BYTES + limits::MESSAGE_BYTES);
        store.set_max_component_handles(limits::HANDLES);
        let meter = self.meter.clone();
        store.set_epoch_deadline(1);
        store.epoch_deadline_callback(move |_| Ok(meter.end_turn()));
        store
    }

    fn wasi(&self) -> WasiCtxBuilder {
        let mut insecure = self.random(Randomness::WasiInsecure);
        let mut wasi = WasiCtxBuilder::new();
        wasi.allow_tcp(false)
            .allow_udp(false)
            .allow_ip_name_lookup(false)
            .stderr(Output::Log(self.log.clone(), Stream::Stderr))
            .wall_clock(Wall(self.now))
            .monotonic_clock(self.meter.clock().clone())
            .max_random_size(limits::RANDOM_BYTES as u64)
            .secure_random(self.random(Randomness::Wasi))
            .insecure_random_seed(u128::from(insecure.next_u64()) << 64 | u128::from(insecure.next_u64()))
            .insecure_random(insecure);
        wasi
    }

    fn random(&self, source: Randomness) -> ChaCha20Rng {
        let mut random = ChaCha20Rng::from_seed(self.seed);
        random.set_stream(source as u64);
        random
    }
}

pub struct ComponentState {
    wasi: WasiCtx,
    table: ResourceTable,
    allowance: Allowance,
    log: Log,
    meter: Meter,
    lookups: Lookups,
    now: u64,
    random: ChaCha20Rng,
}

impl WasiView for ComponentState {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }
}

pub struct CommandState {
    wasi: WasiP1Ctx,
    allowance: Allowance,
    clock: Monotonic,
    now: u64,
    response: Arc<Mutex<Vec<u8>>>,
}

impl CommandState {
    /// What the command wrote to stdout.
    pub fn take_response(&self) -> Vec<u8> {
        std::mem::take(&mut self.response.lock())
    }
}
