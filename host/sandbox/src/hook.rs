//! A loaded module as a [`Hook`]: takes one call from its request to its outcome.

use std::{collections::BTreeSet, panic::AssertUnwindSafe, pin::pin, sync::Arc, task::Poll};

use async_trait::async_trait;
use futures::FutureExt;
use tokio::sync::{Semaphore, mpsc};
use wasmcontroller_core::{
    budget::{Allocation, Reservation},
    hook::call::{Call, Hook, HookError, HookName, LogLine, Lookup, LookupError, NoLookups, Outcome, Seed},
    limits::RESPONSE_BYTES,
    rule::Limits,
    text::{clip, one_line},
};

use crate::{
    LoadError, Module, Sandbox,
    background::cores,
    call_history::CallHistory,
    guest::{self, CallContext, GuestError, LookupClient, LookupRequest},
    hook_list,
    limits::MESSAGE_BYTES,
    program::{CallFailure, Operation, Program, Reply},
    scheduler::{Lane, Scheduler},
};

/// What a log line takes in memory, besides its text.
const LOG_LINE_OVERHEAD_BYTES: usize = 128;
const PANICKED: &str = "the sandbox failed: it panicked";

/// A guest's reply, and what it logged.
type Ended = (Reply, Vec<LogLine>);

pub struct SandboxedHook {
    scheduler: Arc<Scheduler>,
    program: Arc<Program>,
    limits: Limits,
    /// Limits how many of this module's long calls compete for a thread at once: see guest/deadline.rs.
    long_call_permits: Arc<Semaphore>,
    /// The same for its webhooks.
    long_webhook_permits: Arc<Semaphore>,
    /// Of its calls outside webhooks.
    history: CallHistory,
    hooks: BTreeSet<HookName>,
    warnings: Vec<String>,
}

impl SandboxedHook {
    /// Asks the module which hooks it has, and checks them against its rule.
    pub async fn new(
        sandbox: &Sandbox,
        program: Program,
        module: &Module,
        memory: Reservation,
    ) -> Result<Self, LoadError> {
        let tenants_permits = sandbox.tenants_long_call_permits.clone();
        let mut loaded = Self {
            // A tenant could overrun on its caller's thread again with each new revision.
            history: if tenants_permits.is_some() { CallHistory::never_short() } else { CallHistory::default() },
            long_call_permits: tenants_permits.unwrap_or_else(|| Arc::new(Semaphore::new(cores()))),
            long_webhook_permits: Arc::new(Semaphore::new(cores())),
            scheduler: sandbox.scheduler.clone(),
            program: Arc::new(program),
            limits: module.limits,
            hooks: BTreeSet::new(),
            warnings: Vec::new(),
        };
        let listed = loaded.list_hooks(&module.file_name, memory).await?;
        loaded.hooks = hook_list::select(&listed, module, &loaded.program)?;
        loaded.warnings = hook_list::warnings(&listed, &loaded.hooks, module);
        Ok(loaded)
    }

    async fn list_hooks(&self, file: &str, memory: Reservation) -> Result<Vec<String>, LoadError> {
        let context = CallContext::new(0, Seed::default(), self.limits, memory, self.long_call_permits.clone());
        let no_lookups =
            NoLookups(LookupError::Invalid("lookups and reads of endpoints work only inside a hook".into()));
        let (reply, _logs) = self.run_in_sync_lane(Operation::ListHooks, context, &no_lookups).await;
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
        serde_json::from_str(&json).map_err(|error| LoadError::invalid(file, error))
    }

    /// A call that is likely to be short runs in the caller's task, until it first waits or its time slice ends. The rest
    /// runs on the sandbox's threads. The guest's lookups are always answered in the caller's task.
    async fn run_in_sync_lane(&self, operation: Operation, context: CallContext, lookup: &dyn Lookup) -> Ended {
        let (scheduler, deadline) = (self.scheduler.clone(), context.deadline.clone());
        let (lookup_client, lookup_requests) = LookupClient::channel();
        let program = self.program.clone();
        let mut running =
            Box::pin(run_guest(scheduler.clone(), Lane::Sync, program, operation, context, lookup_client));
        if self.history.predicts_short_call() {
            let progress = futures::poll!(AssertUnwindSafe(&mut running).catch_unwind());
            self.history.record_start(deadline.cpu_time());
            if let Poll::Ready(caught) = progress {
                return caught.unwrap_or_else(|_panic| aborted(PANICKED.into()));
            }
        }

        let is_heavy = {
            let deadline = deadline.clone();
            move || deadline.is_heavy()
        };
        let guest =
            self.scheduler.calls.spawn(async move { scheduler.heavy_calls.take_over_when(is_heavy, running).await });
        let joined = answer_lookups_during(guest, lookup_requests, lookup).await;
        self.history.record_end(deadline.cpu_time());
        joined.unwrap_or_else(|panic| aborted(format!("the sandbox failed: {panic}")))
    }

    /// For a webhook, which must not queue behind syncs for a thread. It still yields after each time slice.
    async fn run_in_callers_task(&self, operation: Operation, context: CallContext, lookup: &dyn Lookup) -> Ended {
        let (scheduler, program) = (self.scheduler.clone(), self.program.clone());
        let (lookup_client, lookup_requests) = LookupClient::channel();
        let running = Box::pin(run_guest(scheduler, Lane::Webhook, program, operation, context, lookup_client));
        let guest = AssertUnwindSafe(running).catch_unwind();
        let caught = answer_lookups_during(guest, lookup_requests, lookup).await;
        caught.unwrap_or_else(|_panic| aborted(PANICKED.into()))
    }
}

#[async_trait]
impl Hook for SandboxedHook {
    fn implements(&self, hook: HookName) -> bool {
        self.hooks.contains(&hook)
    }

    fn warnings(&self) -> &[String] {
        &self.warnings
    }

    async fn call(&self, call: &Call, lookup: Arc<dyn Lookup>) -> Outcome {
        if !self.implements(call.hook) {
            let result = Err(HookError::Retry(format!("the module has no {} hook", call.hook)));
            return Outcome { result, logs: Vec::new() };
        }
        let operation = Operation::Call { hook: call.hook, request: call.request.clone() };
        let context = |permits: &Arc<Semaphore>| {
            CallContext::new(call.now, call.seed, self.limits, call.memory.clone(), permits.clone())
        };
        let (reply, logs) = if call.hook.is_webhook() {
            self.run_in_callers_task(operation, context(&self.long_webhook_permits), &*lookup).await
        } else {
            self.run_in_sync_lane(operation, context(&self.long_call_permits), &*lookup).await
        };
        Outcome { result: reply.map_err(|failure| failure.error), logs }
    }
}

async fn answer_lookups_during<T>(
    guest: impl Future<Output = T>,
    mut requests: mpsc::Receiver<LookupRequest>,
    lookup: &dyn Lookup,
) -> T {
    let mut guest = pin!(guest);
    let answer_lookups = async {
        while let Some(request) = requests.recv().await {
            request.answer(lookup).await;
        }
    };
    tokio::select! {
        ended = &mut guest => ended,
        () = answer_lookups => guest.await,
    }
}

fn aborted(cause: String) -> Ended {
    (Err(HookError::Aborted(cause).into()), Vec::new())
}

async fn run_guest(
    scheduler: Arc<Scheduler>,
    lane: Lane,
    program: Arc<Program>,
    operation: Operation,
    context: CallContext,
    lookups: LookupClient,
) -> Ended {
    let mut instance_memory = Allocation::empty(&context.memory);
    if let Err(postponed) = instance_memory.grow(program.instance_bytes()) {
        return (Err(HookError::from(postponed).into()), Vec::new());
    }
    let _pool_slots = scheduler.reserve(lane, program.code.pool_slots).await;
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
