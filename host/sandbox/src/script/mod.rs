//! Scripts. An engine is a component of the private world in wit/engine.wit, shared by every rule
//! in its language. It compiles a script once, and each call's fresh instance is handed the result.

mod image;
pub mod javascript;
mod lines;
mod lower;
mod nesting;
pub mod parser;
pub mod python;

use std::sync::OnceLock;

use serde_json::json;
use wasmcontroller_core::{hook::call::HookError, yaml};
use wasmtime::{
    Result, Store,
    component::{Instance, InstancePre},
};

use self::{
    image::{Image, Memory},
    lines::LineMap,
};
use crate::{
    LoadError, Module,
    code::{Code, Linked},
    guest::{ComponentState, Lookups, Setup},
    limits::SCRIPT_BYTES,
    program::{Form, Job, Program, Reply},
};

pub struct Script {
    engine: InstancePre<ComponentState>,
    language: Language,
    file: String,
    text: String,
    lines: LineMap,
    is_webhook: bool,
    /// Made by the first job, which lists the hooks, so that compiling has the rule's limits.
    compiled: OnceLock<Compiled>,
}

#[derive(Clone, Copy)]
enum Language {
    JavaScript,
    Python,
}

enum Compiled {
    /// QuickJS offers no way to export its bytecode, so this is the engine's memory with that in it.
    JavaScript(Image),
    Python(Vec<u8>),
}

/// How a call ended, the response or the message, and a stack trace.
type Ending = ((String, String, String),);

impl Script {
    fn program(
        code: Code,
        language: Language,
        module: &Module,
        text: String,
        lines: LineMap,
    ) -> Result<Program, LoadError> {
        let Linked::Component(engine) = code.linked.clone() else {
            return Err(LoadError::new(&module.file_name, "its script engine is not a component"));
        };
        let (file, is_webhook, compiled) = (module.file_name.clone(), module.metacontroller.is_some(), OnceLock::new());
        Ok(Program { code, form: Form::Script(Self { engine, language, file, text, lines, is_webhook, compiled }) })
    }

    async fn instantiate(&self, setup: &Setup, lookups: Lookups) -> Result<(Store<ComponentState>, Instance)> {
        let mut store = setup.component_store(self.engine.engine(), lookups);
        let instance = self.engine.instantiate_async(&mut store).await?;
        Ok((store, instance))
    }

    /// None of the script runs in this instance, so nothing that a call does can reach another.
    async fn compile(&self, setup: &Setup) -> Result<Compiled> {
        let (mut store, instance) = self.instantiate(setup, Lookups::channel().0).await?;
        Ok(match self.language {
            Language::JavaScript => {
                let compile = instance.get_typed_func::<(&str,), ()>(&mut store, "compile")?;
                let fresh = Memory::read(&mut store, instance).await?;
                compile.call_async(&mut store, (&self.text,)).await?;
                Compiled::JavaScript(Image::between(&fresh, &Memory::read(&mut store, instance).await?))
            }
            Language::Python => {
                let compile = instance.get_typed_func::<(&str, &str), (Vec<u8>,)>(&mut store, "compile")?;
                Compiled::Python(compile.call_async(&mut store, (&self.text, &self.file)).await?.0)
            }
        })
    }

    pub async fn run(&self, job: Job, setup: &Setup, lookups: Lookups) -> Result<Reply> {
        let (hook, request) = match job {
            Job::ListHooks => (None, String::new()),
            Job::Call { hook, request } => (Some(hook), request),
        };
        let options = json!({"file": self.file, "hook": hook, "webhook": self.is_webhook}).to_string();
        let compiled = match self.compiled.get() {
            Some(compiled) => compiled,
            None => {
                let compiled = self.compile(setup).await?;
                self.compiled.get_or_init(|| compiled)
            }
        };

        let (mut store, instance) = self.instantiate(setup, lookups).await?;
        let ((ending, text, stack),) = match compiled {
            Compiled::JavaScript(image) => {
                image.restore(&mut store, instance).await?;
                let run = instance.get_typed_func::<(&str, &str), Ending>(&mut store, "run")?;
                run.call_async(&mut store, (&options, &request)).await?
            }
            Compiled::Python(code) => {
                let run = instance.get_typed_func::<(&[u8], &str, &str), Ending>(&mut store, "run")?;
                run.call_async(&mut store, (code, &options, &request)).await?
            }
        };
        Ok(match ending.as_str() {
            "ok" => Ok(text),
            "reject" => Err(HookError::Reject(text)),
            _ => Err(HookError::Retry(self.lines.locate(&self.file, text, &stack))),
        })
    }
}

/// The script as UTF-8, with every line ending in a plain line feed.
fn source(module: &Module) -> Result<String, LoadError> {
    let too_large =
        || LoadError::new(&module.file_name, format!("the script is over the limit of {} MiB", SCRIPT_BYTES >> 20));
    // UTF-16 with CRLF can be four times the size of the clean text.
    if module.bytes.len() > 4 * SCRIPT_BYTES {
        return Err(too_large());
    }
    let text = yaml::decode(&module.file_name, &module.bytes)?.replace("\r\n", "\n").replace('\r', "\n");
    if text.len() > SCRIPT_BYTES { Err(too_large()) } else { Ok(text) }
}
