//! A hook that saves its calls. Files are written on a thread of their own, so a slow disk delays no sync.

use std::{
    io,
    path::Path,
    sync::{Arc, mpsc},
    thread,
};

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use wasmcontroller_core::hook::call::{Call, Check, Hook, HookError, HookName, Lookup, LookupError, Outcome};

use super::{
    folder::Folder,
    format::{self, Answer, Exchange, ModuleInfo, Question, Recording},
};
use crate::limits::RECORDING_BYTES;

/// What a recording in the queue is taken to hold beyond its documents.
const OVERHEAD_BYTES: usize = 1 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Calls {
    /// Those where the module fails or its response is refused. A repeat of a saved failure is not saved.
    Failed,
    All,
}

#[derive(Clone)]
pub struct Recorder {
    calls: Calls,
    queue: mpsc::Sender<(Recording, Bytes, OwnedSemaphorePermit)>,
    /// A permit for each byte that may wait to be written.
    room: Arc<Semaphore>,
}

impl Recorder {
    /// The oldest recordings in `folder` are removed to keep it within `max_bytes`.
    pub fn start(folder: &Path, calls: Calls, max_bytes: u64) -> io::Result<Self> {
        let mut folder = Folder::open(folder, max_bytes, calls == Calls::Failed)?;
        let (queue, waiting) = mpsc::channel::<(Recording, Bytes, OwnedSemaphorePermit)>();
        thread::Builder::new().name("recorder".into()).spawn(move || {
            for (recording, module, _room) in waiting {
                let rule = &recording.rule;
                match folder.save(&recording, &module) {
                    Ok(Some(path)) if calls == Calls::Failed => tracing::info!(%rule, ?path, "recorded a failed call"),
                    Ok(_) => {}
                    Err(error) => tracing::warn!(%rule, "a call is not recorded: {error}"),
                }
            }
        })?;
        Ok(Self { calls, queue, room: Arc::new(Semaphore::new(RECORDING_BYTES)) })
    }

    pub fn wrap(&self, rule: &str, info: ModuleInfo, module: Bytes, hook: Arc<dyn Hook>) -> Arc<dyn Hook> {
        Arc::new(Recorded { recorder: self.clone(), rule: rule.to_owned(), info, module, hook })
    }

    /// Returns once the calls so far are on disk.
    pub async fn flush(&self) {
        drop(self.room.acquire_many(RECORDING_BYTES as u32).await);
    }
}

struct Recorded {
    recorder: Recorder,
    rule: String,
    info: ModuleInfo,
    module: Bytes,
    hook: Arc<dyn Hook>,
}

#[async_trait]
impl Hook for Recorded {
    fn implements(&self, hook: HookName) -> bool {
        self.hook.implements(hook)
    }

    async fn call(&self, call: &Call, lookup: Arc<dyn Lookup>) -> Outcome {
        self.call_and_check(call, lookup, &mut |_| None).await
    }

    async fn call_and_check(&self, call: &Call, lookup: Arc<dyn Lookup>, check: Check<'_>) -> Outcome {
        let tap = Arc::new(Tap { lookup, heard: Mutex::default() });
        let outcome = self.hook.call(call, tap.clone()).await;
        let invalid = outcome.result.as_deref().ok().and_then(check);
        let failed = invalid.is_some() || matches!(outcome.result, Err(HookError::Retry(_) | HookError::Reject(_)));
        if failed || self.recorder.calls == Calls::All {
            let heard = std::mem::take(&mut *tap.heard.lock());
            self.enqueue(call, heard, &outcome, invalid);
        }
        outcome
    }
}

impl Recorded {
    fn enqueue(&self, call: &Call, heard: Heard, outcome: &Outcome, invalid: Option<String>) {
        let (result, logs) = format::recorded(outcome);
        let logged: usize = logs.iter().map(|(_, message)| message.len()).sum();
        let size = OVERHEAD_BYTES + call.request.len() + heard.bytes + result.text().len() + logged;
        let Ok(room) = self.recorder.room.clone().try_acquire_many_owned(size.min(RECORDING_BYTES + 1) as u32) else {
            let limit = RECORDING_BYTES >> 20;
            return tracing::warn!(rule = %self.rule, "a call is not recorded: over {limit} MiB would be waiting to be written");
        };
        let recording = Recording {
            version: format::VERSION,
            rule: self.rule.clone(),
            module: self.info.clone(),
            hook: call.hook,
            now: call.now,
            seed: hex::encode(call.seed),
            request: call.request.clone(),
            lookups: heard.lookups,
            result,
            invalid,
            logs,
        };
        // The thread outlives every sender.
        let _ = self.recorder.queue.send((recording, self.module.clone(), room));
    }
}

/// Passes lookups on, and keeps a copy.
struct Tap {
    lookup: Arc<dyn Lookup>,
    heard: Mutex<Heard>,
}

#[derive(Default)]
struct Heard {
    lookups: Vec<Exchange>,
    bytes: usize,
}

impl Tap {
    fn note(&self, question: Question, answer: Answer) {
        let mut heard = self.heard.lock();
        heard.bytes += question.size() + if let Answer::Found(text) = &answer { text.len() } else { 0 };
        // Past the limit the call cannot be saved, so there is no call to hold more.
        if heard.bytes <= RECORDING_BYTES {
            heard.lookups.push(Exchange { question, answer });
        }
    }
}

#[async_trait]
impl Lookup for Tap {
    async fn get(
        &self,
        api_version: &str,
        kind: &str,
        name: &str,
        namespace: Option<&str>,
    ) -> Result<Option<String>, LookupError> {
        let answer = self.lookup.get(api_version, kind, name, namespace).await;
        self.note(Question::get(api_version, kind, name, namespace), answer.clone().into());
        answer
    }

    async fn list(&self, api_version: &str, kind: &str, options: &str) -> Result<String, LookupError> {
        let answer = self.lookup.list(api_version, kind, options).await;
        self.note(Question::list(api_version, kind, options), answer.clone().map(Some).into());
        answer
    }
}

impl Question {
    pub(super) fn get(api_version: &str, kind: &str, name: &str, namespace: Option<&str>) -> Self {
        let (api_version, kind) = (api_version.into(), kind.into());
        Self::Get { api_version, kind, name: name.into(), namespace: namespace.map(Into::into) }
    }

    pub(super) fn list(api_version: &str, kind: &str, options: &str) -> Self {
        Self::List { api_version: api_version.into(), kind: kind.into(), options: options.into() }
    }

    fn size(&self) -> usize {
        format!("{self:?}").len()
    }
}
