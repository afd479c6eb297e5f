//! Compiles Wasm to native code, and caches that code in memory and on disk so that each module is compiled once.

mod disk;
mod inspect;

use std::{
    collections::HashMap,
    fs,
    hash::{DefaultHasher, Hash, Hasher},
    path::{Path, PathBuf},
    sync::{Arc, Weak},
    time::Instant,
};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::{sync::OnceCell, task};
use wasmcontroller_core::{digest::sha256, text::one_line};
use wasmtime::{
    Engine, ResourcesRequired,
    component::{self, Component},
    ensure,
    error::Context,
    format_err,
};

use self::{disk::DiskCache, inspect::Origin};
use crate::{
    guest::{self, CommandState, ComponentState},
    limits, wasmtime_config,
};

/// Native code with its imports resolved, ready to instantiate.
#[derive(Clone)]
pub enum Linked {
    Component(component::InstancePre<ComponentState>),
    Command(wasmtime::InstancePre<CommandState>),
}

/// Native code whose imports are not resolved yet.
enum Compiled {
    Component(Component),
    Command(wasmtime::Module),
}

/// A handle to cached code. The code stays in memory until its last handle is dropped.
pub struct Code {
    pub linked: Linked,
    /// How many slots of the instance pool one instance takes.
    pub pool_slots: u32,
    _entry: Arc<OnceCell<Entry>>,
}

#[derive(Clone)]
struct Entry {
    linked: Linked,
    pool_slots: u32,
}

/// Identifies code in memory.
#[derive(PartialEq, Eq, Hash)]
enum Key {
    Module { digest: String },
    EmbeddedEngine { name: &'static str },
    InstalledEngine { path: PathBuf },
}

pub struct CodeCache {
    engine: Engine,
    component_linker: component::Linker<ComponentState>,
    script_engine_linker: component::Linker<ComponentState>,
    command_linker: wasmtime::Linker<CommandState>,
    /// The references are weak, so that code is freed when no rule uses it.
    in_memory: Mutex<HashMap<Key, Weak<OnceCell<Entry>>>>,
    disk: DiskCache,
    /// Allows one compile at a time, because each can take hundreds of MiB.
    compiling: Mutex<()>,
}

impl CodeCache {
    pub fn new(engine: &Engine, cache_dir: &Path) -> wasmtime::Result<Self> {
        let component_linker = guest::component_linker(engine)?;
        Ok(Self {
            engine: engine.clone(),
            script_engine_linker: guest::with_native_helpers(component_linker.clone())?,
            component_linker,
            command_linker: guest::command_linker(engine)?,
            in_memory: Mutex::default(),
            disk: DiskCache::open(cache_dir.join("compiled"), limits::CACHE_BYTES),
            compiling: Mutex::default(),
        })
    }

    /// The code of a rule's module. Here and below, `name` is what the log calls it.
    pub async fn module(self: &Arc<Self>, name: &str, wasm: Bytes) -> wasmtime::Result<Code> {
        let hashed = wasm.clone();
        let digest = task::spawn_blocking(move || sha256(hashed)).await?;
        self.get_or_load(Key::Module { digest }, name, move || Ok(wasm)).await
    }

    /// The code of a script engine that is part of this binary.
    pub async fn embedded_engine(self: &Arc<Self>, name: &'static str, wasm: Bytes) -> wasmtime::Result<Code> {
        self.get_or_load(Key::EmbeddedEngine { name }, name, move || Ok(wasm)).await
    }

    /// The code of a script engine that is a file. The file is read only if no rule is using its code already.
    pub async fn installed_engine(self: &Arc<Self>, name: &str, path: &Path) -> wasmtime::Result<Code> {
        let path = path.to_owned();
        let key = Key::InstalledEngine { path: path.clone() };
        let read = move || {
            let wasm = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
            Ok(Bytes::from(wasm))
        };
        self.get_or_load(key, name, read).await
    }

    /// Callers that ask for the same key at the same time wait for one load.
    async fn get_or_load(
        self: &Arc<Self>,
        key: Key,
        name: &str,
        read_wasm: impl FnOnce() -> wasmtime::Result<Bytes> + Send + 'static,
    ) -> wasmtime::Result<Code> {
        let origin = match key {
            Key::Module { .. } => Origin::Rule,
            Key::EmbeddedEngine { .. } | Key::InstalledEngine { .. } => Origin::ScriptEngine,
        };
        let entry = self.entry(key);
        let (cache, name) = (self.clone(), one_line(name));
        let load = || async { task::spawn_blocking(move || cache.load(&name, &read_wasm()?, origin)).await? };
        let Entry { linked, pool_slots } = entry.get_or_try_init(load).await?.clone();
        Ok(Code { linked, pool_slots, _entry: entry })
    }

    /// The key's entry in memory, or a new and empty one.
    fn entry(&self, key: Key) -> Arc<OnceCell<Entry>> {
        let mut in_memory = self.in_memory.lock();
        in_memory.retain(|_, entry| entry.strong_count() > 0);
        let entry = in_memory.get(&key).and_then(Weak::upgrade).unwrap_or_default();
        in_memory.insert(key, Arc::downgrade(&entry));
        entry
    }

    /// Reads the code from disk, or else compiles it and writes it there. This blocks.
    fn load(&self, name: &str, wasm: &[u8], origin: Origin) -> wasmtime::Result<Entry> {
        let is_component = inspect::is_component(wasm)?;
        let key = self.disk_key(wasm, origin);
        let read_from_disk = || self.deserialize(&self.disk.read(&key)?, is_component).ok();
        if let Some(compiled) = read_from_disk() {
            return self.link(&compiled, origin);
        }

        inspect::validate(wasm, origin)?;
        // Another process may be compiling the same module. Wait for it, and then look again.
        let _lock = self.disk.lock(&key);
        if let Some(compiled) = read_from_disk() {
            return self.link(&compiled, origin);
        }

        let native = self.compile(name, wasm, is_component).context("the module cannot be compiled")?;
        self.disk.write(&key, &native);
        let compiled = self.deserialize(&native, is_component).context("the module is too large for the sandbox")?;
        self.link(&compiled, origin)
    }

    /// Code from disk is not validated again, so the key includes what validation depends on: the host's version and
    /// the module's origin. It also includes wasmtime's version and settings.
    fn disk_key(&self, wasm: &[u8], origin: Origin) -> String {
        let mut settings = DefaultHasher::new();
        (self.engine.precompile_compatibility_hash(), env!("CARGO_PKG_VERSION"), origin).hash(&mut settings);
        format!("{}-{:016x}", sha256(wasm), settings.finish())
    }

    fn compile(&self, name: &str, wasm: &[u8], is_component: bool) -> wasmtime::Result<Vec<u8>> {
        let _one_at_a_time = self.compiling.lock();
        let started = Instant::now();
        let native =
            if is_component { self.engine.precompile_component(wasm)? } else { self.engine.precompile_module(wasm)? };
        tracing::info!("compiled {name} in {:.1?}", started.elapsed());
        Ok(native)
    }

    #[expect(unsafe_code, reason = "wasmtime cannot check native code")]
    fn deserialize(&self, native: &[u8], is_component: bool) -> wasmtime::Result<Compiled> {
        // SAFETY: the bytes are wasmtime's own output: fresh from `compile`, or read back by `DiskCache`
        // from a file that no other user can write, and matched with their checksum.
        unsafe {
            if is_component {
                Component::deserialize(&self.engine, native).map(Compiled::Component)
            } else {
                wasmtime::Module::deserialize(&self.engine, native).map(Compiled::Command)
            }
        }
    }

    fn link(&self, compiled: &Compiled, origin: Origin) -> wasmtime::Result<Entry> {
        const UNKNOWN_IMPORT: &str = "the module imports something that the host does not provide";
        match compiled {
            Compiled::Component(component) => {
                let linker = match origin {
                    Origin::Rule => &self.component_linker,
                    Origin::ScriptEngine => &self.script_engine_linker,
                };
                let linked = Linked::Component(linker.instantiate_pre(component).context(UNKNOWN_IMPORT)?);
                // wasmtime cannot tell what a component needs if it imports a module or another component.
                let needs = component.resources_required().ok_or_else(|| format_err!(UNKNOWN_IMPORT))?;
                Ok(Entry { linked, pool_slots: pool_slots(&needs)? })
            }
            Compiled::Command(module) => {
                let linked = Linked::Command(self.command_linker.instantiate_pre(module).context(UNKNOWN_IMPORT)?);
                Ok(Entry { linked, pool_slots: pool_slots(&module.resources_required())? })
            }
        }
    }
}

/// How many slots of the instance pool it takes to have enough memories and enough tables.
fn pool_slots(needs: &ResourcesRequired) -> wasmtime::Result<u32> {
    let (memories, tables) = (needs.num_memories, needs.num_tables);
    ensure!(memories <= limits::MEMORIES, "the module has {memories} memories, over the limit of {}", limits::MEMORIES);
    ensure!(tables <= limits::TABLES, "the module has {tables} tables, over the limit of {}", limits::TABLES);
    let slots_for_tables = tables.div_ceil(wasmtime_config::TABLES_PER_SLOT);
    Ok(memories.max(slots_for_tables).max(1))
}

#[cfg(test)]
mod tests {
    use std::{sync::mpsc, thread, time::Duration};

    use super::*;

    #[test]
    fn a_cached_module_does_not_wait_behind_a_compile() {
        let dir = tempfile::tempdir().unwrap();
        let cache = Arc::new(CodeCache::new(&wasmtime_config::new_engine().unwrap(), dir.path()).unwrap());
        let wasm = wat::parse_str(r#"(module (func (export "_start")))"#).unwrap();
        cache.load("first", &wasm, Origin::Rule).unwrap();

        let _compiling = cache.compiling.lock();
        let cache = cache.clone();
        let (sender, loaded) = mpsc::channel();
        thread::spawn(move || sender.send(cache.load("again", &wasm, Origin::Rule).is_ok()));

        assert_eq!(loaded.recv_timeout(Duration::from_secs(60)), Ok(true));
    }
}
