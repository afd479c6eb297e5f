//! JavaScript and TypeScript, on the QuickJS engine that build.rs makes.

use std::{thread, time::Duration};

use bytes::Bytes;
use oxc::span::SourceType;
use tokio::{sync::oneshot, time::timeout};

use super::{
    Script,
    lower::{Lowered, lower},
    nesting,
};
use crate::{LoadError, Module, Sandbox, program::Program};

static ENGINE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/javascript.wasm"));

/// The parser backtracks, so a contrived script can take it far longer than its size suggests.
const PARSE_TIMEOUT: Duration = Duration::from_secs(60);

pub async fn load(sandbox: &Sandbox, module: &Module, extension: &str) -> Result<Program, LoadError> {
    let source_type = match extension {
        "mjs" => SourceType::mjs(),
        "cjs" => SourceType::cjs(),
        _ => SourceType::unambiguous().with_typescript(extension == "ts"),
    };
    let Lowered { text, lines } = lower_on_own_stack(&module.file_name, super::source(module)?, source_type).await?;
    let engine = sandbox.library.script_engine("the JavaScript engine", || Ok(Bytes::from_static(ENGINE))).await;
    Script::program(engine.map_err(|error| LoadError::new(&module.file_name, error))?, module, text, lines)
}

async fn lower_on_own_stack(file: &str, source: String, source_type: SourceType) -> Result<Lowered, LoadError> {
    nesting::check_brackets(file, &source)?;
    if source_type.is_typescript() {
        nesting::check_angles(file, &source)?;
    }
    let (sender, lowered) = oneshot::channel();
    let name = file.to_owned();
    thread::Builder::new()
        .name("sandbox-parser".into())
        .stack_size(nesting::stack_bytes(&source))
        .spawn(move || sender.send(lower(&name, &source, source_type)).is_ok())
        .map_err(|error| LoadError::new(file, format!("cannot start the parser: {error}")).transient())?;
    match timeout(PARSE_TIMEOUT, lowered).await {
        Ok(Ok(lowered)) => Ok(lowered?),
        Ok(Err(_)) => Err(LoadError::new(file, "the parser crashed on this script")),
        Err(_) => Err(LoadError::new(file, format!("the script took over {PARSE_TIMEOUT:?} to parse"))),
    }
}
