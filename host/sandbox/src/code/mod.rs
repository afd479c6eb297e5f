//! Turns Wasm into code that is ready to instantiate, and shares that between the rules that use it.

pub mod compiler;
mod disk;
mod inspect;
mod native;
mod static_link;

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::{Arc, Weak},
};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::{sync::OnceCell, task};
use wasmcontroller_core::{digest::sha256, text::one_line};
use wasmtime::{Engine, Precompiled, ResourcesRequired, component, ensure, error::Context, format_err};

use self::{
    disk::VerifiedFile,
    native::{Compiled, Loaded},
};
pub use self::{inspect::Origin, native::NativeCode};
use crate::{
    child_process::Priority,
    guest::{self, CommandState, ComponentState},
    limits, wasmtime_config,
};

/// Native code with its imports resolved, ready to instantiate.
#[derive(Clone)]
pub enum Linked {
    Component(component::InstancePre<ComponentState>),
    Command(wasmtime::InstancePre<CommandState>),
}

/// A handle to cached code. The code stays in memory until its last handle is dropped.
pub struct Code {
    pub linked: Linked,
    /// How many slots of the instance pool one instance takes.
    pub pool_slots: u32,
    entry: Arc<OnceCell<Entry>>,
}

impl Code {
    /// Whether this is a component that imports the interface with this full name.
    pub fn imports(&self, interface: &str) -> bool {
        let Linked::Component(linked) = &self.linked else { return false };
        linked.component().component_type().get_import(linked.engine(), interface).is_some()
    }

    /// Whether this is a component that exports something with this name.
    pub fn exports(&self, name: &str) -> bool {
        let Linked::Component(linked) = &self.linked else { return false };
        linked.component().get_export_index(None, name).is_some()
    }
}

#[derive(Clone)]
struct Entry {
    linked: Linked,
    pool_slots: u32,
    /// What a script engine's code is mapped from.
    engine_file: Option<Arc<VerifiedFile>>,
}

/// Identifies code in memory.
#[derive(PartialEq, Eq, Hash)]
enum Key {
    Module { digest: String },
    EmbeddedEngine { name: &'static str },
    InstalledEngine { path: PathBuf },
}

pub struct CodeCache {
    component_linker: component::Linker<ComponentState>,
    script_engine_linker: component::Linker<ComponentState>,
    command_linker: wasmtime::Linker<CommandState>,
    /// The references are weak, so that code is freed when no rule uses it.
    in_memory: Mutex<HashMap<Key, Weak<OnceCell<Entry>>>>,
    native: Arc<NativeCode>,
}

impl CodeCache {
    pub fn new(engine: &Engine, native: NativeCode) -> wasmtime::Result<Self> {
        let component_linker = guest::component_linker(engine)?;
        Ok(Self {
            script_engine_linker: guest::with_native_helpers(component_linker.clone())?,
            component_linker,
            command_linker: guest::command_linker(engine)?,
            in_memory: Mutex::default(),
            native: Arc::new(native),
        })
    }

    pub fn engine(&self) -> &Engine {
        self.component_linker.engine()
    }

    /// The code of a rule's module. Here and below, `name` is what the log calls it.
    pub async fn module(&self, name: &str, wasm: Bytes, priority: Priority) -> wasmtime::Result<Code> {
        let digest = digest_of(&wasm).await?;
        let load = self.load(name, &wasm, &digest, Origin::Rule, priority);
        self.get_or_load(Key::Module { digest: digest.clone() }, load).await
    }

    /// The code of a script engine that is part of this binary.
    pub async fn embedded_engine(&self, name: &'static str, wasm: &[u8], digest: &str) -> wasmtime::Result<Code> {
        let load = self.load(name, wasm, digest, Origin::ScriptEngine, Priority::Normal);
        self.get_or_load(Key::EmbeddedEngine { name }, load).await
    }

    /// The code of a script engine that is a file. The file is read only if no rule is using its code already.
    pub async fn installed_engine(&self, name: &str, path: &Path) -> wasmtime::Result<Code> {
        let load = async {
            let wasm = tokio::fs::read(path).await.with_context(|| format!("cannot read {}", path.display()))?;
            let wasm = Bytes::from(wasm);
            self.load(name, &wasm, &digest_of(&wasm).await?, Origin::ScriptEngine, Priority::Normal).await
        };
        self.get_or_load(Key::InstalledEngine { path: path.to_owned() }, load).await
    }

    /// Maps a script engine's code again, for a run that writes to far more memory than a call does.
    ///
    /// A slot of the instance pool keeps every page that any instance of its module has written to, and resets them all
    /// after each call. So one such run would slow down all later calls. To wasmtime a second mapping is another module,
    /// with slots of its own, and those are emptied when it is dropped.
    ///
    /// Returns `None` if the code is not in a file, since a copy would cost more than it saves.
    pub async fn map_engine_again(&self, engine: &Code) -> Option<component::InstancePre<ComponentState>> {
        let (native, file) = (self.native.clone(), engine.entry.get()?.engine_file.clone()?);
        let mapped = task::spawn_blocking(move || native.map(&file, Precompiled::Component)).await;
        let Ok(Ok(Compiled::Component(component))) = mapped else { return None };
        self.script_engine_linker.instantiate_pre(&component).ok()
    }

    /// Callers that ask for the same key at the same time wait for one load. If that is cancelled, the next does it.
    async fn get_or_load(
        &self,
        key: Key,
        load: impl Future<Output = wasmtime::Result<Entry>>,
    ) -> wasmtime::Result<Code> {
        let entry = self.entry(key);
        let Entry { linked, pool_slots, .. } = entry.get_or_try_init(|| load).await?.clone();
        Ok(Code { linked, pool_slots, entry })
    }

    /// The key's entry in memory, or a new and empty one.
    fn entry(&self, key: Key) -> Arc<OnceCell<Entry>> {
        let mut in_memory = self.in_memory.lock();
        in_memory.retain(|_, entry| entry.strong_count() > 0);
        let entry = in_memory.get(&key).and_then(Weak::upgrade).unwrap_or_default();
        in_memory.insert(key, Arc::downgrade(&entry));
        entry
    }

    async fn load(
        &self,
        name: &str,
        wasm: &[u8],
        digest: &str,
        origin: Origin,
        priority: Priority,
    ) -> wasmtime::Result<Entry> {
        let Loaded { compiled, file } = self.native.of(&one_line(name), wasm, digest, origin, priority).await?;
        let (linked, needs) = self.link(&compiled, origin)?;
        let engine_file = file.filter(|_| origin == Origin::ScriptEngine).map(Arc::new);
        Ok(Entry { linked, pool_slots: pool_slots(&needs)?, engine_file })
    }

    fn link(&self, compiled: &Compiled, origin: Origin) -> wasmtime::Result<(Linked, ResourcesRequired)> {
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
                Ok((linked, needs))
            }
            Compiled::Command(module) => {
                let linked = Linked::Command(self.command_linker.instantiate_pre(module).context(UNKNOWN_IMPORT)?);
                Ok((linked, module.resources_required()))
            }
        }
    }
}

async fn digest_of(wasm: &Bytes) -> wasmtime::Result<String> {
    let wasm = wasm.clone();
    Ok(task::spawn_blocking(move || sha256(wasm)).await?)
}

/// How many slots of the instance pool it takes to have enough memories and enough tables.
fn pool_slots(needs: &ResourcesRequired) -> wasmtime::Result<u32> {
    let (memories, tables) = (needs.num_memories, needs.num_tables);
    ensure!(memories <= limits::MEMORIES, "the module has {memories} memories, over the limit of {}", limits::MEMORIES);
    ensure!(tables <= limits::TABLES, "the module has {tables} tables, over the limit of {}", limits::TABLES);
    let slots_for_tables = tables.div_ceil(wasmtime_config::TABLES_PER_SLOT);
    Ok(memories.max(slots_for_tables).max(1))
}
