//! Runs untrusted modules and scripts on wasmtime.
//!
//! Each call gets a fresh instance with no files, sockets or environment, so its result depends only on the request,
//! the answers to its lookups and its reads of endpoints, the time and the seed.
//!
//! As in WebAssembly generally, the *guest* is the code inside the sandbox and the *host* is this program.
//!
//! - `hook` takes one call from its request to its outcome.
//! - `hook_list` decides which of a module's hooks the host calls.
//! - `program` knows how to call a `component`, a WASI command and a script.
//! - `script` has the JavaScript, Python and Jsonnet engines.
//! - `code` compiles Wasm to native code, and caches it.
//! - `child_process` runs the compiler and the script parser under limits.
//! - `guest` has the functions that a guest may import, and enforces the limits of a call.
//! - `scheduler` and `background` have the threads that guests run on. A webhook runs on its caller's instead.
//! - `call_history` decides which other calls may start there.

mod background;
mod call_history;
mod child_process;
mod code;
mod component;
mod container;
mod error;
mod guest;
mod hook;
mod hook_list;
mod limits;
mod program;
mod scheduler;
mod script;
mod wasmtime_config;

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use bytes::Bytes;
use tokio::sync::Semaphore;
use wasmcontroller_core::{
    budget::Reservation,
    hook::call::{Hook, HookName},
    imports::Imports,
    metacontroller::{self, Original, Transport},
    rule::Limits,
};

pub use crate::{
    background::BackgroundThreads,
    child_process::{CHILD_SUBCOMMAND, HostBinary, run_child},
    container::container_memory_limit,
    error::{InstallError, LoadError, StartError},
};
use crate::{
    child_process::{ChildProcesses, Priority},
    code::{CodeCache, NativeCode},
    hook::SandboxedHook,
    program::{Program, ProgramKind},
    scheduler::Scheduler,
};

/// A rule's module, and what the rule says about it.
#[derive(Clone, Debug)]
pub struct Module {
    /// A name that ends in `.js`, `.mjs`, `.cjs`, `.ts`, `.py` or `.jsonnet` is a script's. Anything else is Wasm.
    pub file_name: String,
    /// The file's content, already decompressed.
    pub bytes: Bytes,
    /// The files that a script imports.
    pub imports: Imports,
    /// The rule's `hooks`. A WASI command needs this because it cannot list its own. The default is `sync` alone.
    pub hooks: Option<Vec<HookName>>,
    /// The hooks that it must have: see `Rule::required_hooks`. It is asked for no other webhook.
    pub required_hooks: Vec<HookName>,
    /// If the module is a Metacontroller hook, the controller that it was written for.
    pub metacontroller: Option<Original>,
    /// Whether the rule has `endpoints`. A Python script then needs an engine that can read them.
    pub reads_endpoints: bool,
    pub limits: Limits,
}

/// The compile cache, the instance pool and the threads that guests run on. Make one per process.
#[derive(Clone)]
pub struct Sandbox {
    code_cache: Arc<CodeCache>,
    scheduler: Arc<Scheduler>,
    cache_dir: PathBuf,
    child_processes: ChildProcesses,
    /// Set in a tenant's sandbox, whose modules all share these: see guest/deadline.rs.
    tenants_long_call_permits: Option<Arc<Semaphore>>,
}

impl Sandbox {
    /// If `cache_dir` cannot be written, the sandbox logs a warning and compiles modules again after each restart.
    pub fn new(cache_dir: &Path, binary: HostBinary) -> Result<Self, StartError> {
        let (engine, bounds) = wasmtime_config::new_engine().map_err(StartError::ConfigureWasmtime)?;
        let child_processes = ChildProcesses::new(binary);
        let native = NativeCode::new(&engine, bounds, child_processes.clone(), cache_dir);
        let code_cache = CodeCache::new(&engine, native).map_err(StartError::DefineImports)?;
        let scheduler = Scheduler::new(&engine).map_err(StartError::SpawnThreads)?;
        Ok(Self {
            code_cache: Arc::new(code_cache),
            scheduler: Arc::new(scheduler),
            cache_dir: cache_dir.to_owned(),
            child_processes,
            tenants_long_call_permits: None,
        })
    }

    /// The same sandbox, for one tenant. Its long calls together get one core, and its modules compile at a low priority.
    pub fn for_tenant(&self) -> Self {
        Self { tenants_long_call_permits: Some(Arc::new(Semaphore::new(1))), ..self.clone() }
    }

    fn priority(&self) -> Priority {
        if self.tenants_long_call_permits.is_some() { Priority::Low } else { Priority::Normal }
    }

    /// Compiles the module unless its code is cached, and runs it once to ask which hooks it has.
    ///
    /// Dropping the future stops all of that.
    pub async fn load(&self, module: Module) -> Result<Arc<dyn Hook>, LoadError> {
        self.load_within(module, Reservation::default()).await
    }

    /// The same, and counts that run in `memory`. If the reservation is postponed, the error means nothing.
    pub async fn load_within(&self, module: Module, memory: Reservation) -> Result<Arc<dyn Hook>, LoadError> {
        let file_name = module.file_name.clone();
        let loading = self.scheduler.loading.spawn(self.clone().load_hook(module, memory));
        loading.await.map_err(|panic| LoadError::invalid(&file_name, panic))?
    }

    /// The npm packages that a JavaScript module imports. One from which it imports only types does not count.
    pub async fn imported_packages(&self, module: &Module) -> Result<BTreeSet<String>, LoadError> {
        script::javascript::imported_packages(self, module).await
    }

    /// The memory that the instance pool keeps resident between calls. Each call must reset its own slot's share.
    pub fn kept_bytes(&self) -> usize {
        self.code_cache.engine().pooling_allocator_metrics().map_or(0, |pool| pool.unused_memory_bytes_resident())
    }

    async fn load_hook(self, module: Module, memory: Reservation) -> Result<Arc<dyn Hook>, LoadError> {
        let program = Program::load(&self, &module).await?;
        let is_script = matches!(program.kind, ProgramKind::Script(_));
        let hook: Arc<dyn Hook> = Arc::new(SandboxedHook::new(&self, program, &module, memory).await?);
        let Some(original) = module.metacontroller else { return Ok(hook) };
        // A Metacontroller script is still an HTTP handler. A compiled module takes the JSON document itself.
        let transport = if is_script { Transport::Post } else { Transport::Document };
        Ok(metacontroller::adapt(hook, original, transport))
    }
}
