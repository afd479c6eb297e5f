//! Scripts. An engine is a component of the private world in wit/engine.wit, shared by every rule
//! in its language, and is handed the script with each call.

pub mod javascript;
mod lines;
mod lower;
mod nesting;
mod parser;
pub mod python;

use serde_json::json;
use wasmcontroller_core::{call::HookError, yaml};
use wasmtime::{Result, component::InstancePre};

use self::lines::LineMap;
use crate::{
    LoadError, Module,
    code::{Code, Linked},
    guest::{ComponentState, Lookups, Setup},
    limits::SCRIPT_BYTES,
    program::{Form, Job, Program, Reply},
};

pub struct Script {
    engine: InstancePre<ComponentState>,
    file: String,
    text: String,
    lines: LineMap,
    is_webhook: bool,
}

impl Script {
    fn program(code: Code, module: &Module, text: String, lines: LineMap) -> Result<Program, LoadError> {
        let Linked::Component(engine) = code.linked.clone() else {
            return Err(LoadError::new(&module.file_name, "its script engine is not a component"));
        };
        let (file, is_webhook) = (module.file_name.clone(), module.metacontroller.is_some());
        Ok(Program { code, form: Form::Script(Self { engine, file, text, lines, is_webhook }) })
    }

    pub async fn run(&self, job: Job, setup: &Setup, lookups: Lookups) -> Result<Reply> {
        let (hook, request) = match job {
            Job::ListHooks => (None, String::new()),
            Job::Call { hook, request } => (Some(hook), request),
        };
        let options = json!({"file": self.file, "hook": hook, "webhook": self.is_webhook}).to_string();

        let mut store = setup.component_store(self.engine.engine(), lookups);
        let instance = self.engine.instantiate_async(&mut store).await?;
        let run = instance.get_typed_func::<(&str, &str, &str), ((String, String, String),)>(&mut store, "run")?;
        let ((ending, text, stack),) = run.call_async(&mut store, (&self.text, &options, &request)).await?;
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
