//! Runs untrusted modules and scripts on wasmtime.
//!
//! Each call gets a fresh instance with no files, sockets or environment, so its result depends
//! only on the request, the lookups, the time and the seed.

mod code;
mod error;
mod guest;
mod hook;
mod limits;
mod program;
mod scheduler;
mod script;
mod settings;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use bytes::Bytes;
use wasmcontroller_core::{
    hook::call::{Hook, HookName},
    metacontroller::{self, Original, Transport},
    rule::Limits,
};

use crate::{
    code::Library,
    hook::Sandboxed,
    program::{Form, Program},
    scheduler::Scheduler,
};
pub use crate::{
    error::{InstallError, LoadError, StartError},
    script::parser::{PARSER_SUBCOMMAND, ParserBinary, run_parser},
};

/// A rule's module, and what the rule says about it.
#[derive(Clone, Debug)]
pub struct Module {
    /// `.js`, `.mjs`, `.cjs`, `.ts` and `.py` are scripts. Anything else is Wasm.
    pub file_name: String,
    /// Already decompressed.
    pub bytes: Bytes,
    /// The hooks of a WASI command, which cannot say. The default is `sync` alone.
    pub hooks: Option<Vec<HookName>>,
    /// The controller whose protocol the module speaks, if it is one of Metacontroller's hooks.
    pub metacontroller: Option<Original>,
    pub limits: Limits,
}

/// The compile cache, the instance pool and the threads that guests run on. Make one per process.
#[derive(Clone)]
pub struct Sandbox {
    library: Arc<Library>,
    scheduler: Arc<Scheduler>,
    cache_dir: PathBuf,
    parser: ParserBinary,
}

impl Sandbox {
    /// A cache folder that cannot be used costs a warning, and a compile after each restart.
    pub fn new(cache_dir: &Path, parser: ParserBinary) -> Result<Self, StartError> {
        let engine = settings::engine().map_err(StartError::new)?;
        Ok(Self {
            library: Arc::new(Library::new(&engine, cache_dir).map_err(StartError::new)?),
            scheduler: Arc::new(Scheduler::new(&engine).map_err(StartError::new)?),
            cache_dir: cache_dir.to_owned(),
            parser,
        })
    }

    /// Compiles the module unless that is cached, and runs it once to learn its hooks.
    pub async fn load(&self, module: Module) -> Result<Arc<dyn Hook>, LoadError> {
        let (sandbox, file_name) = (self.clone(), module.file_name.clone());
        let loading = self.scheduler.spawn(async move {
            let program = Program::load(&sandbox, &module).await?;
            let transport = if matches!(program.form, Form::Script(_)) { Transport::Post } else { Transport::Document };
            let hook: Arc<dyn Hook> = Arc::new(Sandboxed::new(sandbox.scheduler, program, &module).await?);
            Ok(match module.metacontroller {
                Some(original) => metacontroller::adapt(hook, original, transport),
                None => hook,
            })
        });
        loading.await.map_err(|crash| LoadError::new(&file_name, crash))?
    }
}
