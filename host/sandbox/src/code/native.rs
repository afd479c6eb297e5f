//! Gets a module's native code: from the disk, or else from the compiler. A module that fails is not compiled again.

use std::{
    collections::HashMap,
    hash::{DefaultHasher, Hash, Hasher},
    path::Path,
    sync::Arc,
    time::Instant,
};

use parking_lot::Mutex;
use tokio::task;
use wasmtime::{Engine, Module, Precompiled, Result, bail, component::Component, error::Context};

use super::{
    compiler::{self, Verdict},
    disk::{DiskCache, VerifiedFile},
    inspect::{self, Origin},
    static_link,
};
use crate::{
    child_process::{ChildProcesses, Job, Priority, Work},
    limits,
    wasmtime_config::Bounds,
};

/// How many failures are remembered in memory, for a host whose cache folder cannot be written.
const MOST_FAILURES: usize = 256;

/// Native code whose imports are not resolved yet.
pub enum Compiled {
    Component(Component),
    Command(Module),
}

pub struct Loaded {
    pub compiled: Compiled,
    /// The cache's file, if the code is mapped from there and is not a copy in memory.
    pub file: Option<VerifiedFile>,
}

pub struct NativeCode {
    engine: Engine,
    bounds: Bounds,
    children: ChildProcesses,
    disk: DiskCache,
    /// Why modules did not compile, by [`Keys::failure`].
    failures: Mutex<HashMap<String, String>>,
}

/// Where one module's entries are on disk.
#[derive(Clone)]
struct Keys {
    code: String,
    /// This includes the compiler's limits, so that a host with higher ones tries again.
    failure: String,
    kind: Precompiled,
}

impl NativeCode {
    pub fn new(engine: &Engine, bounds: Bounds, children: ChildProcesses, cache_dir: &Path) -> Self {
        let disk = DiskCache::open(cache_dir.join("compiled"), limits::CACHE_BYTES);
        Self { engine: engine.clone(), bounds, children, disk, failures: Mutex::default() }
    }

    /// `name` is what the log calls the module, and `digest` is the SHA-256 of `wasm`.
    pub async fn of(
        self: &Arc<Self>,
        name: &str,
        wasm: &[u8],
        digest: &str,
        origin: Origin,
        priority: Priority,
    ) -> Result<Loaded> {
        let job = Job::new(Work::Compile { origin, bounds: self.bounds }, wasm.len()).at(priority);
        let keys = self.keys(digest, origin, job, inspect::is_component(wasm)?);
        if let Some(loaded) = self.blocking(&keys, Self::cached).await? {
            return Ok(loaded);
        }
        // Another process may be compiling the same module. Wait for it, and then look again.
        let _lock = self.disk.lock(&keys.code).await;
        if let Some(loaded) = self.blocking(&keys, Self::cached).await? {
            return Ok(loaded);
        }

        let compile = || async { (Instant::now(), compiler::compile(&self.children, job, wasm).await) };
        let ((started, verdict), _turn) = self.children.in_turn(job, compile).await;
        let verdict = verdict?;
        match &verdict {
            Ok(_) => tracing::info!("compiled {name} in {:.1?}", started.elapsed()),
            Err(_) => tracing::debug!("gave up on {name} after {:.1?}", started.elapsed()),
        }
        self.blocking(&keys, move |this, keys| this.store(keys, verdict, origin)).await
    }

    async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        keys: &Keys,
        work: impl FnOnce(&Self, &Keys) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (this, keys) = (self.clone(), keys.clone());
        task::spawn_blocking(move || work(&this, &keys)).await?
    }

    /// Code from disk is not validated again, so the keys include what validation depends on: the host's version and
    /// the module's origin. They also include wasmtime's version and settings, and the linker's version.
    fn keys(&self, digest: &str, origin: Origin, job: Job, is_component: bool) -> Keys {
        let mut settings = DefaultHasher::new();
        (self.engine.precompile_compatibility_hash(), env!("CARGO_PKG_VERSION"), origin).hash(&mut settings);
        static_link::VERSION.hash(&mut settings);
        let code = format!("{digest}-{:016x}", settings.finish());
        let failure = format!("{code}-failed-in-{}MiB-{}s", job.mebibytes, job.cpu_seconds);
        Keys { code, failure, kind: if is_component { Precompiled::Component } else { Precompiled::Module } }
    }

    /// Fails if the module is known not to compile.
    fn cached(&self, keys: &Keys) -> Result<Option<Loaded>> {
        if let Some(loaded) = self.load_from_disk(keys) {
            return Ok(Some(loaded));
        }
        let on_disk = || String::from_utf8(self.disk.read(&keys.failure)?.content().ok()?).ok();
        let in_memory = self.failures.lock().get(&keys.failure).cloned();
        match in_memory.or_else(on_disk) {
            Some(failure) => bail!("{failure}"),
            None => Ok(None),
        }
    }

    fn store(&self, keys: &Keys, verdict: Verdict, origin: Origin) -> Result<Loaded> {
        match verdict {
            Ok(native) => {
                self.disk.write(&keys.code, &native);
                let copied = || self.copy(&native, keys.kind).context("the module is too large for the sandbox");
                self.load_from_disk(keys).map_or_else(copied, Ok)
            }
            Err(failure) => {
                // Every script in a language depends on its engine, so that is always worth another try.
                if origin == Origin::Rule {
                    self.remember_failure(keys, &failure);
                }
                bail!("{failure}")
            }
        }
    }

    fn remember_failure(&self, keys: &Keys, failure: &str) {
        self.disk.write(&keys.failure, failure.as_bytes());
        let mut failures = self.failures.lock();
        if failures.len() == MOST_FAILURES {
            failures.clear();
        }
        failures.insert(keys.failure.clone(), failure.to_owned());
    }

    fn load_from_disk(&self, keys: &Keys) -> Option<Loaded> {
        let file = self.disk.read(&keys.code)?;
        match self.map(&file, keys.kind) {
            Ok(compiled) => Some(Loaded { compiled, file: Some(file) }),
            // A volume that is mounted `noexec` cannot be mapped as code.
            Err(_) => self.copy(&file.content().ok()?, keys.kind).ok(),
        }
    }

    /// Mapped code takes memory only for the pages that run, and the kernel can reclaim those.
    #[expect(unsafe_code, reason = "wasmtime cannot check native code")]
    pub fn map(&self, file: &VerifiedFile, kind: Precompiled) -> Result<Compiled> {
        // SAFETY: the file is wasmtime's own output. No other user can write it, it matches its checksum, and the host
        // never changes an entry in place.
        unsafe {
            match kind {
                Precompiled::Component => {
                    Component::deserialize_file(&self.engine, file.path()).map(Compiled::Component)
                }
                Precompiled::Module => Module::deserialize_file(&self.engine, file.path()).map(Compiled::Command),
            }
        }
    }

    #[expect(unsafe_code, reason = "wasmtime cannot check native code")]
    fn copy(&self, native: &[u8], kind: Precompiled) -> Result<Loaded> {
        // SAFETY: the bytes are wasmtime's own output: fresh from this binary's compiler, or from a verified file.
        let compiled = unsafe {
            match kind {
                Precompiled::Component => Compiled::Component(Component::deserialize(&self.engine, native)?),
                Precompiled::Module => Compiled::Command(Module::deserialize(&self.engine, native)?),
            }
        };
        Ok(Loaded { compiled, file: None })
    }
}
