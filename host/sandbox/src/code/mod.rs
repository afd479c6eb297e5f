//! Compiled code: shared in memory, kept on disk, and compiled once.

mod disk;
mod inspect;

use std::{
    collections::HashMap,
    hash::{DefaultHasher, Hash, Hasher},
    path::Path,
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

use self::disk::Disk;
pub use self::inspect::Origin;
use crate::{
    guest::{self, CommandState, ComponentState},
    limits, settings,
};

/// Linked and ready to instantiate.
#[derive(Clone)]
pub enum Linked {
    Component(component::InstancePre<ComponentState>),
    Command(wasmtime::InstancePre<CommandState>),
}

#[derive(Clone)]
struct Entry {
    linked: Linked,
    slots: u32,
}

/// A share in compiled code, which is freed with its last share.
pub struct Code {
    pub linked: Linked,
    /// What an instance takes from the pool.
    pub slots: u32,
    _share: Arc<OnceCell<Entry>>,
}

/// By origin and digest. An entry lives as long as something uses its code.
type Loaded = HashMap<(Origin, String), Weak<OnceCell<Entry>>>;

pub struct Library {
    engine: Engine,
    components: component::Linker<ComponentState>,
    script_engines: component::Linker<ComponentState>,
    commands: wasmtime::Linker<CommandState>,
    loaded: Mutex<Loaded>,
    disk: Disk,
    /// Held while compiling, which can take hundreds of MiB.
    compiler: Mutex<()>,
}

impl Library {
    pub fn new(engine: &Engine, cache_dir: &Path) -> wasmtime::Result<Self> {
        let components = guest::component_linker(engine)?;
        Ok(Self {
            engine: engine.clone(),
            script_engines: guest::with_native_helpers(components.clone())?,
            components,
            commands: guest::command_linker(engine)?,
            loaded: Mutex::default(),
            disk: Disk::open(cache_dir.join("compiled"), limits::CACHE_BYTES),
            compiler: Mutex::default(),
        })
    }

    /// The code of a rule's module.
    pub async fn module(self: &Arc<Self>, name: &str, wasm: Bytes) -> wasmtime::Result<Code> {
        let hashed = wasm.clone();
        let digest = task::spawn_blocking(move || sha256(hashed)).await?;
        self.share((Origin::Rule, digest), name, move || Ok(wasm)).await
    }

    /// The code of a script engine. `read` is called only if no rule is using it already.
    pub async fn script_engine(
        self: &Arc<Self>,
        name: &str,
        read: impl FnOnce() -> wasmtime::Result<Bytes> + Send + 'static,
    ) -> wasmtime::Result<Code> {
        self.share((Origin::Host, name.to_owned()), name, read).await
    }

    async fn share(
        self: &Arc<Self>,
        key: (Origin, String),
        name: &str,
        read: impl FnOnce() -> wasmtime::Result<Bytes> + Send + 'static,
    ) -> wasmtime::Result<Code> {
        let (library, name, origin) = (self.clone(), one_line(name), key.0);
        let share = {
            let mut loaded = self.loaded.lock();
            loaded.retain(|_, share| share.strong_count() > 0);
            let share = loaded.get(&key).and_then(Weak::upgrade).unwrap_or_default();
            loaded.insert(key, Arc::downgrade(&share));
            share
        };
        let load = || async { task::spawn_blocking(move || library.load(&name, &read()?, origin)).await? };
        let Entry { linked, slots } = share.get_or_try_init(load).await?.clone();
        Ok(Code { linked, slots, _share: share })
    }

    fn load(&self, name: &str, wasm: &[u8], origin: Origin) -> wasmtime::Result<Entry> {
        let is_component = inspect::is_component(wasm)?;
        let key = self.disk_key(wasm, origin);
        let cached = || self.deserialize(&self.disk.read(&key)?, is_component).ok();
        if let Some(compiled) = cached() {
            return self.link(&compiled, origin);
        }

        inspect::validate(wasm, origin)?;
        // Another process may be compiling the same module.
        let _claim = self.disk.claim(&key);
        if let Some(compiled) = cached() {
            return self.link(&compiled, origin);
        }
        let native = self.compile(name, wasm, is_component).context("the module cannot be compiled")?;
        self.disk.write(&key, &native);
        self.link(&self.deserialize(&native, is_component).context("the module is too large for the sandbox")?, origin)
    }

    /// A hit skips validation, so the key also holds what that depends on: the release and the origin.
    fn disk_key(&self, wasm: &[u8], origin: Origin) -> String {
        let mut settings = DefaultHasher::new();
        (self.engine.precompile_compatibility_hash(), env!("CARGO_PKG_VERSION"), origin).hash(&mut settings);
        format!("{}-{:016x}", sha256(wasm), settings.finish())
    }

    fn compile(&self, name: &str, wasm: &[u8], is_component: bool) -> wasmtime::Result<Vec<u8>> {
        let _turn = self.compiler.lock();
        let started = Instant::now();
        let native =
            if is_component { self.engine.precompile_component(wasm)? } else { self.engine.precompile_module(wasm)? };
        tracing::info!("compiled {name} in {:.1?}", started.elapsed());
        Ok(native)
    }

    #[expect(unsafe_code, reason = "wasmtime cannot check native code")]
    fn deserialize(&self, native: &[u8], is_component: bool) -> wasmtime::Result<Compiled> {
        // SAFETY: the bytes are wasmtime's own output: fresh from `compile`, or read back by `Disk`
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
                let linker = if origin == Origin::Host { &self.script_engines } else { &self.components };
                let linked = Linked::Component(linker.instantiate_pre(component).context(UNKNOWN_IMPORT)?);
                let needs = component.resources_required().ok_or_else(|| format_err!(UNKNOWN_IMPORT))?;
                Ok(Entry { linked, slots: slots(&needs)? })
            }
            Compiled::Command(module) => {
                let linked = Linked::Command(self.commands.instantiate_pre(module).context(UNKNOWN_IMPORT)?);
                Ok(Entry { linked, slots: slots(&module.resources_required())? })
            }
        }
    }
}

enum Compiled {
    Component(Component),
    Command(wasmtime::Module),
}

fn slots(needs: &ResourcesRequired) -> wasmtime::Result<u32> {
    let (memories, tables) = (needs.num_memories, needs.num_tables);
    ensure!(memories <= limits::MEMORIES, "the module has {memories} memories, over the limit of {}", limits::MEMORIES);
    ensure!(tables <= limits::TABLES, "the module has {tables} tables, over the limit of {}", limits::TABLES);
    Ok(memories.max(tables.div_ceil(settings::TABLES_PER_SLOT)).max(1))
}

#[cfg(test)]
mod tests {
    use std::{sync::mpsc, thread, time::Duration};

    use super::*;

    #[test]
    fn a_cached_module_does_not_wait_behind_a_compile() {
        let cache = tempfile::tempdir().unwrap();
        let library = Arc::new(Library::new(&settings::engine().unwrap(), cache.path()).unwrap());
        let wasm = wat::parse_str(r#"(module (func (export "_start")))"#).unwrap();
        library.load("first", &wasm, Origin::Rule).unwrap();

        let _compiling = library.compiler.lock();
        let (library, (sender, loaded)) = (library.clone(), mpsc::channel());
        thread::spawn(move || sender.send(library.load("again", &wasm, Origin::Rule).is_ok()));

        assert_eq!(loaded.recv_timeout(Duration::from_secs(60)), Ok(true));
    }
}
