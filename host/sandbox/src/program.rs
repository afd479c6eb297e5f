//! The three forms of a module, and how each is called.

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
    guest::{CommandState, ComponentState, ControllerPre, Failure, Fault, Lookups, Setup},
    script::{self, Script},
};

/// What the guest itself had to say. A trap or a broken limit is an error around this.
pub type Reply = Result<String, HookError>;

pub enum Job {
    /// Answered with a JSON array of names.
    ListHooks,
    Call {
        hook: HookName,
        request: String,
    },
}

pub struct Program {
    pub code: Code,
    pub form: Form,
}

pub enum Form {
    Component(ControllerPre<ComponentState>),
    Command(InstancePre<CommandState>, Vec<HookName>),
    Script(Script),
}

impl Program {
    pub async fn load(sandbox: &Sandbox, module: &Module) -> Result<Self, LoadError> {
        let extension = Path::new(&module.file_name).extension().unwrap_or_default().to_ascii_lowercase();
        match extension.to_str().unwrap_or_default() {
            "js" | "mjs" | "cjs" | "ts" => script::javascript::load(sandbox, module).await,
            "py" => script::python::load(sandbox, module).await,
            _ => Self::load_wasm(sandbox, module).await.map_err(|error| LoadError::new(&module.file_name, error)),
        }
    }

    async fn load_wasm(sandbox: &Sandbox, module: &Module) -> Result<Self> {
        wasmtime::ensure!(
            module.bytes.len() <= MODULE_BYTES,
            "the module is over the limit of {} MiB",
            MODULE_BYTES >> 20
        );
        let code = sandbox.library.module(&module.file_name, module.bytes.clone()).await?;
        let form = match code.linked.clone() {
            Linked::Component(component) => Form::Component(ControllerPre::new(component).map_err(|error| {
                error.context("this component is not of the world wasmcontroller:controller/controller@1.0.0")
            })?),
            Linked::Command(command) => Form::Command(command, module.hooks.clone().unwrap_or(vec![HookName::Sync])),
        };
        Ok(Self { code, form })
    }

    /// Does the job in a fresh instance.
    pub async fn run(&self, job: Job, setup: &Setup, lookups: Lookups) -> Result<Reply> {
        match (&self.form, job) {
            (Form::Component(component), job) => run_component(component, job, setup, lookups).await,
            (Form::Command(_, hooks), Job::ListHooks) => Ok(Ok(serde_json::to_string(hooks)?)),
            (Form::Command(command, _), Job::Call { hook, request }) => {
                run_command(command, hook, request, setup).await
            }
            (Form::Script(script), job) => script.run(job, setup, lookups).await,
        }
    }
}

async fn run_component(
    component: &ControllerPre<ComponentState>,
    job: Job,
    setup: &Setup,
    lookups: Lookups,
) -> Result<Reply> {
    let mut store = setup.component_store(component.engine(), lookups);
    let instance = component.instantiate_async(&mut store).await?;
    let hooks = instance.wasmcontroller_controller_reconcile();
    let reply = match job {
        Job::ListHooks => Ok(serde_json::to_string(&hooks.call_implemented(&mut store).await?)?),
        Job::Call { hook: HookName::Sync, request } => hooks.call_sync(&mut store, &request).await?,
        Job::Call { hook: HookName::Finalize, request } => hooks.call_finalize(&mut store, &request).await?,
    };
    Ok(reply.map_err(|failure| match failure {
        Failure::Retry(message) => HookError::Retry(message),
        Failure::Reject(message) => HookError::Reject(message),
    }))
}

async fn run_command(
    command: &InstancePre<CommandState>,
    hook: HookName,
    request: String,
    setup: &Setup,
) -> Result<Reply> {
    let mut store = setup.command_store(command.module().engine(), hook, request);
    let instance = command.instantiate_async(&mut store).await?;
    let start = instance.get_typed_func::<(), ()>(&mut store, "_start")?;
    match start.call_async(&mut store, ()).await {
        Err(error) if !matches!(error.downcast_ref(), Some(I32Exit(0))) => Err(error),
        _ => Ok(Ok(String::from_utf8(store.data().take_response()).map_err(|_| Fault::Encoding)?)),
    }
}
