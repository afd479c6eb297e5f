//! A recording's file. Later releases must read it, so it shares no type with the running host.

use std::{path::Path, time::Duration};

use serde::{Deserialize, Serialize};
use wasmcontroller_core::{
    digest,
    hook::call::{HookError, HookName, LogLine, LookupError, Outcome},
    limits,
    metacontroller::Original,
    rule::{ByteSize, Limits, Period},
    yaml::{self, SourceError},
};

use crate::input;

pub const VERSION: u32 = 1;
/// The module's bytes, beside its recordings.
pub const MODULE_FILE: &str = "module";

/// One call. Documents are kept as the text that the module saw or gave, so that it replays byte for byte.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Recording {
    pub version: u32,
    pub rule: String,
    pub module: ModuleInfo,
    pub hook: HookName,
    /// Unix milliseconds.
    pub now: u64,
    /// In hex.
    pub seed: String,
    pub request: String,
    pub lookups: Vec<Exchange>,
    pub result: Ending,
    /// Why the host refused the response.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub invalid: Option<String>,
    /// Each a level and a message.
    pub logs: Vec<(String, String)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ModuleInfo {
    /// Its extension tells a script's language.
    pub file_name: String,
    pub digest: String,
    /// The rule's `hooks`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hooks: Option<Vec<HookName>>,
    /// The rule's `metacontroller`, as it was written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metacontroller: Option<Original>,
    memory_bytes: u64,
    timeout_micros: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exchange {
    #[serde(flatten)]
    pub question: Question,
    pub answer: Answer,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Question {
    Get { api_version: String, kind: String, name: String, namespace: Option<String> },
    List { api_version: String, kind: String, options: String },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Answer {
    Found(String),
    Absent,
    Undeclared(String),
    Invalid(String),
    Unavailable(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Ending {
    Response(String),
    Retry(String),
    Reject(String),
    Aborted(String),
}

impl Recording {
    pub fn read(path: &Path) -> Result<Self, SourceError> {
        let file = path.display().to_string();
        let document = yaml::read_one(&file, &input::read_file(path)?)?;
        match document.value["version"].as_u64() {
            Some(version) if version == u64::from(VERSION) => {}
            Some(version) => {
                let cause = format!("this recording is of version {version}, which needs a newer wasmcontroller");
                return Err(document.error_at("/version", cause));
            }
            None => return Err(document.error_at("", "this is not a recording; `run --record DIR` makes them")),
        }
        let recording: Self = document.parse()?;
        recording.call().map(|_| recording).ok_or_else(|| document.error_at("/seed", "the seed must be 64 hex digits"))
    }

    /// The module that the recording at `path` was made with.
    pub fn read_module(&self, path: &Path) -> Result<Vec<u8>, SourceError> {
        let path = path.with_file_name(MODULE_FILE);
        if !path.exists() {
            return Err(input::file_error(
                &path,
                "it is missing: copy the recording's whole folder, or pass --controller",
            ));
        }
        let bytes = input::read_up_to(&path, limits::MODULE_BYTES)?;
        if digest_of(&bytes) != self.module.digest {
            return Err(input::file_error(&path, format!("this is not the recorded module, {}", self.module.digest)));
        }
        Ok(bytes)
    }
}

fn digest_of(module: &[u8]) -> String {
    format!("sha256:{}", digest::sha256(module))
}

impl ModuleInfo {
    pub fn new(file_name: &str, bytes: &[u8], hooks: Option<Vec<HookName>>, limits: Limits) -> Self {
        let (memory_bytes, timeout_micros) = (limits.memory.0, limits.timeout.0.as_micros() as u64);
        Self {
            file_name: file_name.to_owned(),
            digest: digest_of(bytes),
            hooks,
            metacontroller: None,
            memory_bytes,
            timeout_micros,
        }
    }

    pub fn adapted(self, metacontroller: Option<Original>) -> Self {
        Self { metacontroller, ..self }
    }

    pub fn limits(&self) -> Limits {
        Limits { memory: ByteSize(self.memory_bytes), timeout: Period(Duration::from_micros(self.timeout_micros)) }
    }
}

type Looked = Result<Option<String>, LookupError>;

impl From<Looked> for Answer {
    fn from(looked: Looked) -> Self {
        match looked {
            Ok(found) => found.map_or(Self::Absent, Self::Found),
            Err(LookupError::Undeclared(cause)) => Self::Undeclared(cause),
            Err(LookupError::Invalid(cause)) => Self::Invalid(cause),
            Err(LookupError::Unavailable(cause)) => Self::Unavailable(cause),
        }
    }
}

impl From<Answer> for Looked {
    fn from(answer: Answer) -> Self {
        match answer {
            Answer::Found(found) => Ok(Some(found)),
            Answer::Absent => Ok(None),
            Answer::Undeclared(cause) => Err(LookupError::Undeclared(cause)),
            Answer::Invalid(cause) => Err(LookupError::Invalid(cause)),
            Answer::Unavailable(cause) => Err(LookupError::Unavailable(cause)),
        }
    }
}

impl Ending {
    pub fn text(&self) -> &str {
        let (Self::Response(text) | Self::Retry(text) | Self::Reject(text) | Self::Aborted(text)) = self;
        text
    }
}

/// An outcome's result and logs, as they are recorded.
pub fn recorded(outcome: &Outcome) -> (Ending, Vec<(String, String)>) {
    let ending = match outcome.result.clone() {
        Ok(response) => Ending::Response(response),
        Err(HookError::Retry(cause)) => Ending::Retry(cause),
        Err(HookError::Reject(cause)) => Ending::Reject(cause),
        Err(HookError::Aborted(cause)) => Ending::Aborted(cause),
    };
    let line = |LogLine { level, message }: &LogLine| (crate::level_name(*level).to_owned(), message.clone());
    (ending, outcome.logs.iter().map(line).collect())
}
