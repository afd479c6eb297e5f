//! A loaded module as a [`Hook`]: takes one call from its request to its outcome.

use std::{collections::BTreeSet, sync::Arc};

use async_trait::async_trait;
use tokio::sync::Semaphore;
use wasmcontroller_core::{
    budget::{Allocation, Reservation},
    hook::call::{Call, Hook, HookError, HookName, LogLine, Lookup, LookupError, Outcome, Seed},
    limits::RESPONSE_BYTES,
    rule::Limits,
    text::{clip, one_line},
};

use crate::{
    LoadError, Module,
    background::cores,
    guest::{self, CallContext, GuestError, LookupClient},
    limits::MESSAGE_BYTES,
    program::{CallFailure, Operation, Program, Reply},
    scheduler::Scheduler,
};

/// What a log line takes in memory, besides its text.
const LOG_LINE_OVERHEAD_BYTES: usize = 128;

pub struct SandboxedHook {
    scheduler: Arc<Scheduler>,
    program: Arc<Program>,
    limits: Limits,
    /// Limits how many of this module's long calls compete for a thread at once: see guest/deadline.rs.
    long_call_permits: Arc<Semaphore>,
    hooks: BTreeSet<HookName>,
}

impl SandboxedHook {
    /// Asks the module which hooks it has, and checks them against its rule.
    pub async fn new(
        scheduler: Arc<Scheduler>,
        program: Program,
        module: &Module,
        memory: Reservation,
    ) -> Result<Self, LoadError> {
        let file = &module.file_name;
        let mut loaded = Self {
            long_call_permits: Arc::new(Semaphore::new(cores())),
            scheduler,
            program: Arc::new(program),
            limits: module.limits,
            hooks: BTreeSet::new(),
        };
        loaded.hooks = loaded.list_hooks(file, memory).await?;

        if !loaded.implements(HookName::Sync) {
            return Err(LoadError::invalid(file, "the module has no sync hook: export a function named sync"));
        }
        if let Some(declared) = &module.hooks
            && loaded.hooks != declared.iter().copied().collect()
        {
            let cause = "the rule's `hooks` differs from the module's own: remove it, as only a WASI command needs it";
            return Err(LoadError::invalid(file, cause));
        }
        Ok(loaded)
    }

    async fn list_hooks(&self, file: &str, memory: Reservation) -> Result<BTreeSet<HookName>, LoadError> {
        let context = CallContext::new(0, Seed::default(), self.limits, memory, self.long_call_permits.clone());
        let (reply, _logs) = self.run(Operation::ListHooks, context, &NoLookups).await;
        let json = match reply {
            Ok(json) => json,
            Err(failure) if failure.names_file => {
                return Err(LoadError::ScriptFailed(one_line(&failure.error.to_string())));
            }
            Err(failure) => return Err(LoadError::invalid(file, failure.error)),
        };
        if json.len() > MESSAGE_BYTES {
            return Err(LoadError::invalid(file, format!("its list of hooks is over {} KiB", MESSAGE_BYTES >> 10)));
        }
        let names: Vec<String> = serde_json::from_str(&json).map_err(|error| LoadError::invalid(file, error))?;
        // Any other name is ignored, so that a module may also have hooks that only a later host calls.
        let is_listed = |hook: &HookName| names.iter().any(|name| name == hook.as_str());
        Ok([HookName::Sync, HookName::Finalize].into_iter().filter(is_listed).collect())
    }

    /// Runs the guest on the sandbox's threads, and answers its lookups in the caller's task until it ends.
    async fn run(&self, operation: Operation, context: CallContext, lookup: &dyn Lookup) -> (Reply, Vec<LogLine>) {
        let (scheduler, deadline) = (self.scheduler.clone(), context.deadline.clone());
        let (lookup_client, mut lookup_requests) = LookupClient::channel();
        let running = run_guest(scheduler.clone(), self.program.clone(), operation, context, lookup_client);
        let mut guest = self
            .scheduler
            .calls
            .spawn(async move { scheduler.heavy_calls.take_over_when(|| deadline.is_heavy(), running).await });
        let answer_lookups = async {
            while let Some(request) = lookup_requests.recv().await {
                request.answer(lookup).await;
            }
        };
        let joined = tokio::select! {
            joined = &mut guest => joined,
            () = answer_lookups => guest.await,
        };
        joined.unwrap_or_else(|panic| {
            let error = HookError::Aborted(format!("the sandbox failed: {panic}"));
            (Err(error.into()), Vec::new())
        })
    }
}

#[async_trait]
impl Hook for SandboxedHook {
    fn implements(&self, hook: HookName) -> bool {
        self.hooks.contains(&hook)
    }

    async fn call(&self, call: &Call, lookup: Arc<dyn Lookup>) -> Outcome {
        if !self.implements(call.hook) {
            let result = Err(HookError::Retry(format!("the module has no {} hook", call.hook)));
            return Outcome { result, logs: Vec::new() };
        }
        let operation = Operation::Call { hook: call.hook, request: call.request.clone() };
        let permits = self.long_call_permits.clone();
        let context = CallContext::new(call.now, call.seed, self.limits, call.memory.clone(), permits);
        let (reply, logs) = self.run(operation, context, &*lookup).await;
        Outcome { result: reply.map_err(|failure| failure.error), logs }
    }
}

async fn run_guest(
    scheduler: Arc<Scheduler>,
    program: Arc<Program>,
    operation: Operation,
    context: CallContext,
    lookups: LookupClient,
) -> (Reply, Vec<LogLine>) {
    let mut instance_memory = Allocation::empty(&context.memory);
    if let Err(postponed) = instance_memory.grow(program.instance_bytes()) {
        return (Err(HookError::from(postponed).into()), Vec::new());
    }
    let _pool_slots = scheduler.reserve(program.code.pool_slots).await;
    let running = program.run(operation, &context, lookups);
    let reply = match context.deadline.enforce(&scheduler, running).await {
        Ok(reply) => enforce_size_limits(reply),
        Err(trap) => Err(guest::to_hook_error(&trap, &context.log).into()),
    };

    let logs = context.log.take();
    let log_bytes: usize = logs.iter().map(|line| LOG_LINE_OVERHEAD_BYTES + line.message.len()).sum();
    match context.memory.keep(reply.as_ref().map_or(0, String::capacity) + log_bytes) {
        Ok(()) => (reply, logs),
        Err(postponed) => (Err(HookError::from(postponed).into()), Vec::new()),
    }
}

/// Refuses a response that is too large, and truncates a failure's message that is too long.
fn enforce_size_limits(reply: Reply) -> Reply {
    match reply {
        Ok(response) if response.len() > RESPONSE_BYTES => {
            Err(HookError::Retry(GuestError::ResponseTooLarge.to_string()).into())
        }
        Ok(response) => Ok(response),
        Err(CallFailure { mut error, names_file }) => {
            if let HookError::Retry(message) | HookError::Reject(message) = &mut error {
                *message = clip(message, MESSAGE_BYTES);
            }
            Err(CallFailure { error, names_file })
        }
    }
}

/// Refuses every lookup and read. It is used while a module loads, when there is no parent to look anything up for.
struct NoLookups;

impl NoLookups {
    fn refusal() -> LookupError {
        LookupError::Invalid("lookups work only inside a hook".into())
    }
}

#[async_trait]
impl Lookup for NoLookups {
    async fn get(&self, _: &str, _: &str, _: &str, _: Option<&str>) -> Result<Option<String>, LookupError> {
        Err(Self::refusal())
    }

    async fn list(&self, _: &str, _: &str, _: &str) -> Result<String, LookupError> {
        Err(Self::refusal())
    }

    async fn read_endpoint(&self, _: &str, _: &str, _: &str) -> Result<String, LookupError> {
        Err(LookupError::Invalid("reads of endpoints work only inside a hook".into()))
    }
}
