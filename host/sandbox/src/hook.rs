//! A loaded module, and the course of one call.

use std::{collections::BTreeSet, sync::Arc};

use async_trait::async_trait;
use tokio::sync::Semaphore;
use wasmcontroller_core::{
    hook::call::{Call, Hook, HookError, HookName, Lookup, LookupError, Outcome, Seed},
    limits::RESPONSE_BYTES,
    rule::Limits,
    text::{clip, one_line},
};

use crate::{
    LoadError, Module,
    guest::{self, Fault, Lookups, Setup},
    limits::MESSAGE_BYTES,
    program::{Job, Program, Reply},
    scheduler::Scheduler,
};

pub struct Sandboxed {
    scheduler: Arc<Scheduler>,
    program: Arc<Program>,
    limits: Limits,
    slow_lane: Arc<Semaphore>,
    hooks: BTreeSet<HookName>,
}

impl Sandboxed {
    pub async fn new(scheduler: Arc<Scheduler>, program: Program, module: &Module) -> Result<Self, LoadError> {
        let slow_lane = Arc::new(Semaphore::new(scheduler.threads()));
        let mut loaded =
            Self { scheduler, program: Arc::new(program), limits: module.limits, slow_lane, hooks: BTreeSet::new() };
        loaded.hooks = loaded.list_hooks(&module.file_name).await?;

        if !loaded.implements(HookName::Sync) {
            return Err(LoadError::new(&module.file_name, "the module has no sync hook: export a function named sync"));
        }
        if module.hooks.as_ref().is_some_and(|hooks| loaded.hooks != hooks.iter().copied().collect()) {
            let cause = "the rule's `hooks` differs from the module's own: remove it, as only a WASI command needs it";
            return Err(LoadError::new(&module.file_name, cause));
        }
        Ok(loaded)
    }

    async fn list_hooks(&self, file: &str) -> Result<BTreeSet<HookName>, LoadError> {
        let listed = self.run(Job::ListHooks, 0, Seed::default(), &NoLookups).await.result;
        let names = listed.map_err(|error| match error.to_string() {
            cause if cause.starts_with(&format!("{file}:")) => LoadError::located(one_line(&cause)),
            cause => LoadError::new(file, cause),
        })?;
        let names: Vec<String> = serde_json::from_str(&names).map_err(|error| LoadError::new(file, error))?;
        // Names that this host does not know are a later release's hooks.
        let listed = |hook: &HookName| names.iter().any(|name| name == hook.as_str());
        Ok([HookName::Sync, HookName::Finalize].into_iter().filter(listed).collect())
    }

    async fn run(&self, job: Job, now: u64, seed: Seed, lookup: &dyn Lookup) -> Outcome {
        let (scheduler, program) = (self.scheduler.clone(), self.program.clone());
        let setup = Setup::new(now, seed, self.limits, self.slow_lane.clone());
        let (lookups, mut questions) = Lookups::channel();
        let mut guest = self.scheduler.spawn(async move {
            let _slots = scheduler.reserve(program.code.slots).await;
            let ended = setup.meter.run(&scheduler, program.run(job, &setup, lookups)).await;
            let reply = ended.unwrap_or_else(|error| Err(guest::explain(&error, &setup.log)));
            Outcome { result: bounded(reply), logs: setup.log.take() }
        });

        let answering = async {
            while let Some(question) = questions.recv().await {
                question.answer(lookup).await;
            }
        };
        let ended = tokio::select! {
            ended = &mut guest => ended,
            () = answering => guest.await,
        };
        ended.unwrap_or_else(|crash| Outcome {
            result: Err(HookError::Aborted(format!("the sandbox failed: {crash}"))),
            logs: Vec::new(),
        })
    }
}

#[async_trait]
impl Hook for Sandboxed {
    fn implements(&self, hook: HookName) -> bool {
        self.hooks.contains(&hook)
    }

    async fn call(&self, call: &Call, lookup: Arc<dyn Lookup>) -> Outcome {
        if !self.implements(call.hook) {
            let result = Err(HookError::Retry(format!("the module has no {} hook", call.hook)));
            return Outcome { result, logs: Vec::new() };
        }
        self.run(Job::Call { hook: call.hook, request: call.request.clone() }, call.now, call.seed, &*lookup).await
    }
}

fn bounded(reply: Reply) -> Reply {
    match reply {
        Ok(response) if response.len() > RESPONSE_BYTES => Err(HookError::Retry(Fault::Response.to_string())),
        Err(HookError::Retry(message)) => Err(HookError::Retry(clip(&message, MESSAGE_BYTES))),
        Err(HookError::Reject(message)) => Err(HookError::Reject(clip(&message, MESSAGE_BYTES))),
        other => other,
    }
}

/// At load there is no parent to look anything up for.
struct NoLookups;

#[async_trait]
impl Lookup for NoLookups {
    async fn get(
        &self,
        api_version: &str,
        kind: &str,
        _: &str,
        _: Option<&str>,
    ) -> Result<Option<String>, LookupError> {
        self.list(api_version, kind, "").await.map(Some)
    }

    async fn list(&self, _: &str, _: &str, _: &str) -> Result<String, LookupError> {
        Err(LookupError::Invalid("lookups work only inside a hook".into()))
    }
}
