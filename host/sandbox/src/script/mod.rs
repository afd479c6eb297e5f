//! Runs a script in its language's engine.
//!
//! A script engine is an interpreter built as a component (see wit/engine.wit), and every rule in that language shares
//! its code. The engine compiles a script once, and the host gives the result to each call's fresh instance.

mod installed;
pub mod javascript;
pub mod jsonnet;
pub mod python;

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use serde_json::json;
use wasmcontroller_core::{hook::call::HookError, yaml};
use wasmtime::{
    Result, Store,
    component::{Instance, InstancePre},
};

use self::javascript::{MemoryDiff, ScriptLines};
use crate::{
    LoadError, Module,
    code::{Code, Linked},
    guest::{CallContext, ComponentState, LookupClient},
    limits::SCRIPT_BYTES,
    program::{CallFailure, Operation, Program, ProgramKind, Reply},
};

pub struct Script {
    engine: InstancePre<ComponentState>,
    language: Language,
    file: String,
    /// What the engine compiles. For JavaScript, this is the parser's output and not the user's own text.
    text: String,
    /// Whether the script is a Metacontroller hook, which is written as an HTTP handler.
    is_webhook: bool,
    /// Set by the first operation, which lists the hooks, so that compiling runs under the rule's limits.
    compiled: OnceLock<CompiledScript>,
}

enum Language {
    JavaScript(ScriptLines),
    Python {
        /// Whether another version of this program installed the engine.
        has_foreign_engine: bool,
        imports: python::ImportedTexts,
        /// Compiles the script, and is then dropped. `CodeCache::map_engine_again` says why it is a separate one.
        separate_engine: Mutex<Option<InstancePre<ComponentState>>>,
    },
    Jsonnet(Arc<[jsonnet::File]>),
}

enum CompiledScript {
    /// QuickJS cannot export its bytecode, so the host keeps the changes that compiling made to the engine's memory.
    JavaScript(MemoryDiff),
    /// CPython's bytecode.
    Python(Vec<u8>),
    /// rsjsonnet has no compiled form, so each call parses the files.
    Jsonnet(Arc<[jsonnet::File]>),
}

/// What an engine's `run` returns: `ok`, `retry` or `reject`; the response or the error message; and a stack trace.
type RunOutput = (String, String, String);

impl Script {
    fn new_program(engine_code: Code, language: Language, module: &Module, text: String) -> Result<Program, LoadError> {
        let Linked::Component(engine) = engine_code.linked.clone() else {
            return Err(LoadError::invalid(&module.file_name, "its script engine is not a component"));
        };
        let script = Self {
            engine,
            language,
            file: module.file_name.clone(),
            text,
            is_webhook: module.metacontroller.is_some(),
            compiled: OnceLock::new(),
        };
        Ok(Program { code: engine_code, kind: ProgramKind::Script(script) })
    }

    /// Whether its engine is not this program's own, and so may know fewer hooks.
    pub fn has_foreign_engine(&self) -> bool {
        matches!(self.language, Language::Python { has_foreign_engine: true, .. })
    }

    pub async fn run(&self, operation: Operation, context: &CallContext, lookups: LookupClient) -> Result<Reply> {
        let (hook, request) = match operation {
            Operation::ListHooks => (None, String::new()),
            Operation::Call { hook, request } => (Some(hook), request),
        };
        let options = json!({"file": self.file, "hook": hook, "webhook": self.is_webhook}).to_string();
        let compiled = self.compile_once(context).await?;

        let (mut store, instance) = self.instantiate(&self.engine, context, lookups).await?;
        let (result, text, stack_trace) = match compiled {
            CompiledScript::JavaScript(diff) => javascript::run(&mut store, instance, diff, &options, &request).await?,
            CompiledScript::Python(bytecode) => python::run(&mut store, instance, bytecode, &options, &request).await?,
            CompiledScript::Jsonnet(files) => jsonnet::run(&mut store, instance, files, &options, &request).await?,
        };
        Ok(match result.as_str() {
            "ok" => Ok(text),
            "reject" => Err(HookError::Reject(text).into()),
            _ => Err(self.retry_failure(text, &stack_trace, hook.is_none())),
        })
    }

    /// Compiles in an instance of its own, in which none of the script runs. So no state passes from call to call.
    async fn compile_once(&self, context: &CallContext) -> Result<&CompiledScript> {
        if let Some(compiled) = self.compiled.get() {
            return Ok(compiled);
        }
        let separate_engine = match &self.language {
            Language::Python { separate_engine, .. } => separate_engine.lock().take(),
            Language::JavaScript(_) | Language::Jsonnet(_) => None,
        };
        let engine = separate_engine.as_ref().unwrap_or(&self.engine);
        let (unanswered_lookups, _) = LookupClient::channel();
        let (mut store, instance) = self.instantiate(engine, context, unanswered_lookups).await?;
        let compiled = match self.language {
            Language::JavaScript(_) => CompiledScript::JavaScript(
                javascript::compile(&mut store, instance, &self.text, &context.memory).await?,
            ),
            Language::Python { ref imports, .. } => {
                CompiledScript::Python(python::compile(&mut store, instance, &self.text, &self.file, imports).await?)
            }
            Language::Jsonnet(ref files) => CompiledScript::Jsonnet(files.clone()),
        };
        Ok(self.compiled.get_or_init(|| compiled))
    }

    async fn instantiate(
        &self,
        engine: &InstancePre<ComponentState>,
        context: &CallContext,
        lookups: LookupClient,
    ) -> Result<(Store<ComponentState>, Instance)> {
        let mut store = context.component_store(engine.engine(), lookups);
        if let Language::Python { .. } = self.language {
            store.data_mut().allow_extra_memory(python::STANDARD_LIBRARY_BYTES);
        }
        let instance = engine.instantiate_async(&mut store).await?;
        Ok((store, instance))
    }

    /// Builds the failure of a script that threw, with the file and the line where they are known.
    fn retry_failure(&self, message: String, stack_trace: &str, is_loading: bool) -> CallFailure {
        match &self.language {
            Language::JavaScript(lines) => match lines.add_location(&message, stack_trace) {
                Some(located) => CallFailure { error: HookError::Retry(located), names_file: true },
                None => HookError::Retry(message).into(),
            },
            // The Python engine adds the location itself, and always does for a script that fails to load.
            Language::Python { .. } => CallFailure { error: HookError::Retry(message), names_file: is_loading },
            Language::Jsonnet(_) => CallFailure { error: HookError::Retry(message), names_file: true },
        }
    }
}

fn decode_source(module: &Module) -> Result<String, LoadError> {
    decode_text(&module.file_name, &module.bytes, SCRIPT_BYTES)
}

/// One of a script's files as UTF-8, with every line ending in a plain line feed.
fn decode_text(file: &str, bytes: &[u8], limit: usize) -> Result<String, LoadError> {
    let too_large = || LoadError::invalid(file, format!("the script is over the limit of {} MiB", limit >> 20));
    // The limit is on the decoded text. Saved as UTF-16 with CRLF, that can take four times as many bytes.
    if bytes.len() > 4 * limit {
        return Err(too_large());
    }
    let text = yaml::decode(file, bytes)?.replace("\r\n", "\n").replace('\r', "\n");
    if text.len() > limit {
        return Err(too_large());
    }
    Ok(text)
}
