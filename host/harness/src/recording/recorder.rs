//! Wraps a hook in order to record its calls. Files are written on a separate thread, so a slow disk delays no sync.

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
    format::{self, LookupAnswer, LookupRequest, ModuleInfo, RecordedLookup, Recording},
};
use crate::limits::RECORDING_BYTES;

/// An estimate of the memory that a queued recording takes apart from its JSON and its logs.
const OVERHEAD_BYTES: usize = 1 << 10;

/// Which calls to record.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Calls {
    /// Those where the module fails or its response is refused. A repeat of a saved failure is not saved.
    Failed,
    All,
}

#[derive(Clone)]
pub struct Recorder {
    calls: Calls,
    queue: mpsc::Sender<QueuedRecording>,
    /// Limits the queue's memory. It has one permit for each byte that may wait to be written.
    queue_capacity: Arc<Semaphore>,
}

struct QueuedRecording {
    recording: Recording,
    module: Bytes,
    /// Gives the recording's bytes back to the queue's capacity when it is dropped.
    _permit: OwnedSemaphorePermit,
}

impl Recorder {
    /// Starts the thread that writes to `folder`. It removes the oldest recordings there to stay within `max_bytes`.
    pub fn start(folder: &Path, calls: Calls, max_bytes: u64) -> io::Result<Self> {
        let folder = Folder::open(folder, max_bytes, calls == Calls::Failed)?;
        let (queue, receiver) = mpsc::channel();
        thread::Builder::new().name("recorder".into()).spawn(move || save_queued(receiver, folder, calls))?;
        Ok(Self { calls, queue, queue_capacity: Arc::new(Semaphore::new(RECORDING_BYTES)) })
    }

    /// Returns a hook that behaves as `hook` does, and records its calls.
    pub fn wrap(&self, rule: &str, info: ModuleInfo, module: Bytes, hook: Arc<dyn Hook>) -> Arc<dyn Hook> {
        Arc::new(RecordingHook { recorder: self.clone(), rule: rule.to_owned(), info, module, inner: hook })
    }

    /// Returns once all the calls that have been recorded so far are on disk.
    pub async fn flush(&self) {
        // All permits are free only when the queue is empty.
        drop(self.queue_capacity.acquire_many(RECORDING_BYTES as u32).await);
    }
}

/// Runs until every [`Recorder`] has been dropped.
fn save_queued(receiver: mpsc::Receiver<QueuedRecording>, mut folder: Folder, calls: Calls) {
    for queued in receiver {
        let rule = &queued.recording.rule;
        match folder.save(&queued.recording, &queued.module) {
            Ok(Some(path)) if calls == Calls::Failed => tracing::info!(%rule, ?path, "recorded a failed call"),
            Ok(_) => {}
            Err(error) => tracing::warn!(%rule, "a call is not recorded: {error}"),
        }
    }
}

struct RecordingHook {
    recorder: Recorder,
    rule: String,
    info: ModuleInfo,
    module: Bytes,
    inner: Arc<dyn Hook>,
}

#[async_trait]
impl Hook for RecordingHook {
    fn implements(&self, hook: HookName) -> bool {
        self.inner.implements(hook)
    }

    async fn call(&self, call: &Call, lookup: Arc<dyn Lookup>) -> Outcome {
        self.call_and_check(call, lookup, &mut |_| None).await
    }

    async fn call_and_check(&self, call: &Call, lookup: Arc<dyn Lookup>, check: Check<'_>) -> Outcome {
        let lookup = Arc::new(RecordingLookup { inner: lookup, log: Mutex::default() });
        let outcome = self.inner.call(call, lookup.clone()).await;
        let invalid = outcome.result.as_deref().ok().and_then(check);
        let failed = invalid.is_some() || matches!(outcome.result, Err(HookError::Retry(_) | HookError::Reject(_)));
        if failed || self.recorder.calls == Calls::All {
            let lookup_log = std::mem::take(&mut *lookup.log.lock());
            self.enqueue(call, lookup_log, &outcome, invalid);
        }
        outcome
    }
}

impl RecordingHook {
    /// Never waits. If the queue is full, the call is not recorded.
    fn enqueue(&self, call: &Call, lookup_log: LookupLog, outcome: &Outcome, invalid: Option<String>) {
        let (result, logs) = format::result_and_logs(outcome);
        let log_bytes: usize = logs.iter().map(|(_, message)| message.len()).sum();
        let size = OVERHEAD_BYTES + call.request.len() + lookup_log.bytes + result.text().len() + log_bytes;
        // The cap keeps the number within a u32. A size above the limit is refused either way.
        let permits = size.min(RECORDING_BYTES + 1) as u32;
        let Ok(permit) = self.recorder.queue_capacity.clone().try_acquire_many_owned(permits) else {
            let (rule, limit) = (&self.rule, RECORDING_BYTES >> 20);
            tracing::warn!(%rule, "a call is not recorded: over {limit} MiB would be waiting to be written");
            return;
        };
        let recording = Recording {
            version: format::VERSION,
            rule: self.rule.clone(),
            module: self.info.clone(),
            hook: call.hook,
            now: call.now,
            seed: hex::encode(call.seed),
            request: call.request.clone(),
            lookups: lookup_log.lookups,
            result,
            invalid,
            logs,
        };
        // Sending fails only if the thread has ended, and it runs for as long as there is a sender.
        let _ = self.recorder.queue.send(QueuedRecording { recording, module: self.module.clone(), _permit: permit });
    }
}

/// Passes the lookups of one call on, and keeps a copy of each with its answer.
struct RecordingLookup {
    inner: Arc<dyn Lookup>,
    log: Mutex<LookupLog>,
}

#[derive(Default)]
struct LookupLog {
    lookups: Vec<RecordedLookup>,
    /// The approximate size of all the call's lookups, including any that were not kept.
    bytes: usize,
}

impl RecordingLookup {
    fn record(&self, request: LookupRequest, answer: LookupAnswer) {
        let mut log = self.log.lock();
        log.bytes += format!("{request:?}").len();
        if let LookupAnswer::Found(text) = &answer {
            log.bytes += text.len();
        }
        // A call that is over the limit will not be saved, so keeping more of it would only waste memory.
        if log.bytes <= RECORDING_BYTES {
            log.lookups.push(RecordedLookup { request, answer });
        }
    }
}

#[async_trait]
impl Lookup for RecordingLookup {
    async fn get(
        &self,
        api_version: &str,
        kind: &str,
        name: &str,
        namespace: Option<&str>,
    ) -> Result<Option<String>, LookupError> {
        let answer = self.inner.get(api_version, kind, name, namespace).await;
        self.record(LookupRequest::get(api_version, kind, name, namespace), answer.clone().into());
        answer
    }

    async fn list(&self, api_version: &str, kind: &str, options: &str) -> Result<String, LookupError> {
        let answer = self.inner.list(api_version, kind, options).await;
        self.record(LookupRequest::list(api_version, kind, options), answer.clone().map(Some).into());
        answer
    }

    async fn read_endpoint(&self, endpoint: &str, path: &str, options: &str) -> Result<String, LookupError> {
        let answer = self.inner.read_endpoint(endpoint, path, options).await;
        self.record(LookupRequest::read(endpoint, path, options), answer.clone().map(Some).into());
        answer
    }
}
