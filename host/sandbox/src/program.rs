//! Loads and calls each of the three kinds of module: a component, a WASI command and a script.

use std::path::Path;

use wasmcontroller_core::{
    hook::call::{HookError, HookName},
    limits::MODULE_BYTES,
};
use wasmtime::{InstancePre, Result};
use wasmtime_wasi::I32Exit;

use crate::{
    LoadError, Module, Sandbox,
    code::{Code, Linked},
    component::Component,
    guest::{CallContext, CommandState, GuestError, LookupClient},
    limits::INSTANCE_METADATA_BYTES,
    script::{self, Script},
    wasmtime_config::SLOT_BYTES,
};

/// The guest's response, or why it gave none.
pub type Reply = Result<String, CallFailure>;

pub struct CallFailure {
    pub error: HookError,
    /// Whether the message is known to start with the script's file name, so that a load error must not add it.
    pub names_file: bool,
}

impl From<HookError> for CallFailure {
    fn from(error: HookError) -> Self {
        Self { error, names_file: false }
    }
}

/// What the host asks of a module.
pub enum Operation {
    /// The response is a JSON array of the names of the module's hooks.
    ListHooks,
    Call {
        hook: HookName,
        request: String,
    },
}

/// A module that is compiled and ready to be instantiated.
pub struct Program {
    /// For a script, this is its engine's code.
    pub code: Code,
    pub kind: ProgramKind,
}

pub enum ProgramKind {
    Component(Component),
    /// A WASI command, which reads the request from stdin and writes the response to stdout. Its rule lists its hooks.
    Command(InstancePre<CommandState>, Vec<HookName>),
    Script(Script),
}

impl Program {
    /// The file's extension decides whether the module is a script, and in which language.
    pub async fn load(sandbox: &Sandbox, module: &Module) -> Result<Self, LoadError> {
        let extension = Path::new(&module.file_name).extension().unwrap_or_default().to_ascii_lowercase();
        match extension.to_str().unwrap_or_default() {
            "js" | "mjs" | "cjs" | "ts" => script::javascript::load(sandbox, module).await,
            "py" => script::python::load(sandbox, module).await,
            "jsonnet" => script::jsonnet::load(sandbox, module).await,
            _ => Self::load_wasm(sandbox, module).await.map_err(|error| LoadError::of_code(&module.file_name, &error)),
        }
    }

    async fn load_wasm(sandbox: &Sandbox, module: &Module) -> Result<Self> {
        if module.bytes.len() > MODULE_BYTES {
            wasmtime::bail!("the module is over the limit of {} MiB", MODULE_BYTES >> 20);
        }
        let code = sandbox.code_cache.module(&module.file_name, module.bytes.clone(), sandbox.priority()).await?;
        let kind = match code.linked.clone() {
            Linked::Component(component) => ProgramKind::Component(Component::new(component)?),
            Linked::Command(command) => {
                let hooks = module.hooks.clone().unwrap_or(vec![HookName::Sync]);
                ProgramKind::Command(command, hooks)
            }
        };
        Ok(Self { code, kind })
    }

    /// What an instance may take besides its linear memories.
    pub fn instance_bytes(&self) -> usize {
        let metadata = if matches!(self.kind, ProgramKind::Script(_)) { 0 } else { INSTANCE_METADATA_BYTES };
        self.code.pool_slots as usize * SLOT_BYTES + metadata
    }

    /// Runs the operation in a fresh instance. The outer error means that the guest trapped or exceeded a limit.
    pub async fn run(&self, operation: Operation, context: &CallContext, lookups: LookupClient) -> Result<Reply> {
        match &self.kind {
            ProgramKind::Component(component) => component.run(operation, context, lookups).await,
            ProgramKind::Command(command, hooks) => {
                let response = match operation {
                    Operation::ListHooks => serde_json::to_string(hooks)?,
                    Operation::Call { hook, request } => run_command(command, hook, request, context).await?,
                };
                Ok(Ok(response))
            }
            ProgramKind::Script(script) => script.run(operation, context, lookups).await,
        }
    }
}

/// Returns what the command wrote to stdout.
async fn run_command(
    command: &InstancePre<CommandState>,
    hook: HookName,
    request: String,
    context: &CallContext,
) -> Result<String> {
    let mut store = context.command_store(command.module().engine(), hook, request);
    let instance = command.instantiate_async(&mut store).await?;
    let start = instance.get_typed_func::<(), ()>(&mut store, "_start")?;
    if let Err(error) = start.call_async(&mut store, ()).await {
        // wasmtime reports a call of `exit` as an error, even with status 0.
        let exited_successfully = matches!(error.downcast_ref(), Some(I32Exit(0)));
        if !exited_successfully {
            return Err(error);
        }
    }
    Ok(String::from_utf8(store.data().take_response()).map_err(|_| GuestError::ResponseNotUtf8)?)
}
