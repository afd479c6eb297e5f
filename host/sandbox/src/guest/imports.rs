//! The functions that a guest may import.

use rand_chacha::rand_core::Rng;
use wasmcontroller_core::{
    digest::sha256,
    hook::call::{Level, LookupError},
};
use wasmtime::{
    Engine, Result,
    component::{HasSelf, Linker, Resource},
};
use wasmtime_wasi::{
    HostMonotonicClock,
    p2::{DynPollable, bindings::clocks::monotonic_clock, subscribe},
};

use self::bindings::wasmcontroller::controller::{cluster, host};
pub use self::bindings::{ControllerPre, exports::wasmcontroller::controller::reconcile::Failure};
use super::{CommandState, ComponentState, Fault, lookups::Query, poll::poll_oneoff};
use crate::limits;

mod bindings {
    wasmtime::component::bindgen!({
        path: "../../wit",
        world: "controller",
        imports: { "wasmcontroller:controller/cluster": async | trappable, default: trappable },
        exports: { default: async },
    });
}

/// All of WASI is linked, because language runtimes import what they never use. The store's
/// context is what denies files, sockets and the environment.
pub fn component_linker(engine: &Engine) -> Result<Linker<ComponentState>> {
    let mut linker = Linker::new(engine);
    wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
    bindings::Controller::add_to_linker::<_, HasSelf<_>>(&mut linker, |state| state)?;
    monotonic_clock::add_to_linker::<_, HasSelf<_>>(linker.allow_shadowing(true), |state| state)?;
    Ok(linker)
}

/// Adds the interfaces that only the script engines may import.
pub fn with_native_helpers(mut linker: Linker<ComponentState>) -> Result<Linker<ComponentState>> {
    let mut native = linker.instance("wasmcontroller:engine/native")?;
    native.func_wrap("sha256", |_, (text,): (String,)| Ok((sha256(text),)))?;
    native.func_wrap("encode-utf8", |_, (text,): (String,)| Ok((text.into_bytes(),)))?;
    native.func_wrap("decode-utf8", |_, (bytes,): (Vec<u8>,)| Ok((String::from_utf8_lossy(&bytes).into_owned(),)))?;
    // QuickJS used these while the engine was built. Only an `import()` inside `eval` can reach them now.
    let mut loader = linker.instance("local:init/module-loader")?;
    for function in ["resolve", "load"] {
        loader.func_new(function, |_, _, _, _| wasmtime::bail!("cannot use import(): a script is one file"))?;
    }
    Ok(linker)
}

pub fn command_linker(engine: &Engine) -> Result<wasmtime::Linker<CommandState>> {
    let mut linker = wasmtime::Linker::new(engine);
    wasmtime_wasi::p1::add_to_linker_async(&mut linker, |state: &mut CommandState| &mut state.wasi)?;
    linker.allow_shadowing(true).func_wrap_async("wasi_snapshot_preview1", "poll_oneoff", |caller, arguments| {
        Box::new(poll_oneoff(caller, arguments))
    })?;
    Ok(linker)
}

impl host::Host for ComponentState {
    fn log(&mut self, level: host::Level, message: String) -> Result<()> {
        let level = match level {
            host::Level::Debug => Level::Debug,
            host::Level::Info => Level::Info,
            host::Level::Warn => Level::Warn,
            host::Level::Error => Level::Error,
        };
        Ok(self.log.add(level, &message)?)
    }

    fn now(&mut self) -> Result<u64> {
        Ok(self.now)
    }

    fn random_bytes(&mut self, length: u32) -> Result<Vec<u8>> {
        if length as usize > limits::RANDOM_BYTES {
            return Err(Fault::Random(length).into());
        }
        let mut bytes = vec![0; length as usize];
        self.random.fill_bytes(&mut bytes);
        Ok(bytes)
    }
}

type Answer<T> = Result<Result<T, cluster::LookupError>>;

impl ComponentState {
    async fn look_up(&mut self, api_version: String, kind: String, query: Query) -> Answer<Option<String>> {
        self.meter.leave_slow_lane();
        match self.lookups.ask(api_version, kind, query).await? {
            Ok(json) => Ok(Ok(json)),
            Err(LookupError::Undeclared(message)) => Ok(Err(cluster::LookupError::Undeclared(message))),
            Err(LookupError::Invalid(message)) => Ok(Err(cluster::LookupError::Invalid(message))),
            Err(LookupError::Unavailable(message)) => Err(Fault::Unavailable(message).into()),
        }
    }
}

impl cluster::Host for ComponentState {
    async fn get(
        &mut self,
        api_version: String,
        kind: String,
        name: String,
        namespace: Option<String>,
    ) -> Answer<Option<String>> {
        self.look_up(api_version, kind, Query::Get { name, namespace }).await
    }

    async fn list(&mut self, api_version: String, kind: String, options: String) -> Answer<String> {
        Ok(self.look_up(api_version, kind, Query::List { options }).await?.map(Option::unwrap_or_default))
    }
}

impl monotonic_clock::Host for ComponentState {
    fn now(&mut self) -> Result<u64> {
        Ok(self.meter.clock().now())
    }

    fn resolution(&mut self) -> Result<u64> {
        Ok(self.meter.clock().resolution())
    }

    fn subscribe_instant(&mut self, due: u64) -> Result<Resource<DynPollable>> {
        let timer = self.table.push(self.meter.clock().timer(due))?;
        subscribe(&mut self.table, timer)
    }

    fn subscribe_duration(&mut self, nanos: u64) -> Result<Resource<DynPollable>> {
        self.subscribe_instant(self.meter.clock().peek().saturating_add(nanos))
    }
}
