//! Runs test cases. Each step of a case changes objects, syncs until nothing changes, and checks the result.

mod actions;
mod checks;
mod format;
mod junit;
mod load;
mod round_trips;
mod served;
mod snapshot;
pub(crate) mod subset;

use std::{
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use async_trait::async_trait;
pub use format::CaseDocument;
pub(crate) use format::OneOrMany;
pub use junit::junit;
pub use load::{Case, load};
use wasmcontroller_core::{
    endpoint::request::HttpRequest, hook::response::Event, rule::resolved::ResolvedRule, sync::driver::Report, text,
};

use self::{actions::StepWriter, load::Step, round_trips::RoundTrips, served::Served, snapshot::AppliedObjects};
use crate::{
    Webhooks, World,
    answers::FakeEndpoints,
    limits, log_line,
    memory::Memory,
    simulation::{Outside, Simulation},
};

/// What cases run against: objects in memory, or a real control plane.
#[async_trait]
pub trait Backend: Send {
    /// Returns a world that has no objects from earlier cases, and the case's rule as it resolves there.
    async fn prepare(&mut self, case: &Case) -> Result<(Arc<dyn World>, ResolvedRule), String>;
}

/// The backend that needs no cluster.
pub struct InMemory;

#[async_trait]
impl Backend for InMemory {
    async fn prepare(&mut self, case: &Case) -> Result<(Arc<dyn World>, ResolvedRule), String> {
        let rule = case.catalog.resolve(&case.controller).map_err(|error| error.to_string())?;
        Ok((Memory::new(case.catalog.clone(), &rule.name, case.now), rule))
    }
}

#[derive(Default)]
pub struct CaseResult {
    pub rule: String,
    pub case: String,
    /// Why the case failed, as lines that are safe to print. The first names the file, and the step if one failed.
    pub failure: Option<String>,
    pub warnings: Vec<String>,
    /// The snapshot files that were rewritten.
    pub updated: Vec<PathBuf>,
    pub time: Duration,
}

impl Case {
    /// Runs the steps until one fails. With `update_snapshots`, a snapshot that differs is rewritten and does not fail.
    pub async fn run(&self, backend: &mut dyn Backend, update_snapshots: bool) -> CaseResult {
        let started = Instant::now();
        let mut result =
            CaseResult { rule: self.controller.name.clone(), case: self.name.clone(), ..CaseResult::default() };
        result.failure = self.run_steps(backend, update_snapshots, &mut result).await.err();
        result.time = started.elapsed();
        result
    }

    async fn run_steps(
        &self,
        backend: &mut dyn Backend,
        update_snapshots: bool,
        result: &mut CaseResult,
    ) -> Result<(), String> {
        let file = text::one_line(&self.file);
        let cannot_start = |cause: String| format!("{file}: {}", text::one_line(&cause));
        let (world, rule) = backend.prepare(self).await.map_err(cannot_start)?;
        let endpoints = Arc::new(FakeEndpoints::for_case());
        let outside = Outside::Fake(endpoints.clone());
        let simulation = Simulation::new(rule, self.controller.hook.clone(), world.clone(), outside, self.now, "");
        let writer = StepWriter::new(simulation.rule.clone(), self.catalog.clone(), world.clone());
        let webhooks = Webhooks::register(&simulation, self.catalog.clone()).await.map_err(cannot_start)?;
        let (applied, round_trips) = Default::default();
        let mut runner = StepRunner { simulation, webhooks, endpoints, writer, applied, round_trips, update_snapshots };

        for (index, step) in self.steps.iter().enumerate() {
            let mut output = runner.run(step).await;
            if index + 1 == self.steps.len() {
                output.errors.extend(served::check_list(&runner.webhooks, step).await.err());
            }
            output.take_notes(&runner.webhooks);
            let mismatches = match runner.check(step, &output, &mut result.updated).await {
                Ok(mismatches) => mismatches,
                Err(cause) => vec![text::one_line(&cause)],
            };
            result.warnings.extend(world.take_warnings());
            if !mismatches.is_empty() {
                let details = failure_details(&mismatches, &output.logs);
                return Err(format!("{file}:{}: step {} failed{details}", step.line, index + 1));
            }
        }
        Ok(())
    }
}

/// The indented lines that follow "step N failed", each after a line break.
fn failure_details(mismatches: &[String], logs: &[String]) -> String {
    let mut details = String::new();
    for line in mismatches.iter().flat_map(|mismatch| mismatch.lines()) {
        details += &format!("\n  {line}");
    }
    if !logs.is_empty() {
        details += "\n  the hook logged";
    }
    for line in logs {
        details += &format!("\n    {line}");
    }
    details
}

/// The state that carries over from one step of a case to the next.
struct StepRunner {
    simulation: Simulation,
    webhooks: Arc<Webhooks>,
    endpoints: Arc<FakeEndpoints>,
    writer: StepWriter,
    applied: AppliedObjects,
    round_trips: RoundTrips,
    update_snapshots: bool,
}

impl StepRunner {
    /// Makes the step's writes, syncs until nothing changes, and advances the clock if the step asks for it.
    async fn run(&mut self, step: &Step) -> StepOutput {
        let mut output = StepOutput::default();
        self.endpoints.add(&step.answers);
        self.simulation.retry_requests();
        self.webhooks.act_as(step.user.clone());
        let written = self.writer.write(step).await;
        // An object that was refused need not be one that `convert` can handle.
        let stored_inputs = if written.is_ok() { &step.apply[..] } else { &[] };
        output.errors.extend(written.err());
        output.take_notes(&self.webhooks);

        self.webhooks.act_as_host();
        let mut on_sync = |report: &Report| {
            self.applied.record(report);
            output.record(report);
        };
        let mut settled = self.simulation.settle(&mut on_sync).await;
        if settled.is_ok()
            && let Some(duration) = step.advance
        {
            settled = self.simulation.advance(duration, &mut on_sync).await;
        }
        if let Err(error) = settled {
            output.errors.push(error);
        }
        output.requests = self.endpoints.take_sent();
        for (parent, problem) in self.simulation.problems() {
            output.errors.push(format!("{parent}: {}: {}", problem.reason, problem.message));
        }

        let round_trips = self.round_trips.check(&self.webhooks, &*self.simulation.world, stored_inputs).await;
        output.errors.extend(round_trips.err());
        output.served = served::get_named(&self.webhooks, step, &mut output.errors).await;
        output
    }

    /// Returns a message for each expectation of the step that is not met. A rewritten snapshot is added to `updated`.
    async fn check(&self, step: &Step, output: &StepOutput, updated: &mut Vec<PathBuf>) -> Result<Vec<String>, String> {
        // After an unexpected error the other checks would fail too, and their messages would hide the cause.
        let mut mismatches = checks::errors(&step.errors, &output.errors);
        if !mismatches.is_empty() {
            return Ok(mismatches);
        }
        let world = &*self.simulation.world;
        if let Some(expected) = &step.requests {
            mismatches.extend(checks::requests(expected, &output.requests));
        }
        mismatches.extend(checks::objects(step, world, &output.served).await?);
        if let Some(expected) = &step.events {
            mismatches.extend(checks::events(expected, &output.events));
        }
        if let Some(expected) = &step.warnings {
            mismatches.extend(checks::warnings(expected, &output.warnings));
        }
        if let Some(path) = &step.snapshot {
            let actual = self.applied.snapshot(&self.simulation.rule, world).await?;
            if let Some(difference) = snapshot::compare(path, &actual) {
                if self.update_snapshots && mismatches.is_empty() {
                    snapshot::write(path, &actual)?;
                    updated.push(path.clone());
                } else {
                    mismatches.push(difference);
                }
            }
        }
        Ok(mismatches)
    }
}

/// What happened during one step, apart from changes to objects.
#[derive(Default)]
struct StepOutput {
    /// A write of the step that failed, syncs that never settled, the failures of each parent's last sync, and the
    /// faults of the hooks that answer the API server.
    errors: Vec<String>,
    /// Each distinct event once.
    events: Vec<Event>,
    requests: Vec<HttpRequest>,
    /// Those of `validate` and `mutate`.
    warnings: Vec<String>,
    served: Served,
    /// The hook's last log lines.
    logs: Vec<String>,
}

impl StepOutput {
    fn record(&mut self, report: &Report) {
        // The host reports each problem as a Warning event.
        let warnings =
            report.problems.iter().map(|problem| Event::warning(problem.reason.as_str(), problem.message.clone()));
        for event in report.events.iter().cloned().chain(warnings) {
            if !self.events.contains(&event) {
                self.events.push(event);
            }
        }
        self.add_logs(report.logs.iter().map(|line| log_line(&report.observed.parent.address, line)));
    }

    fn take_notes(&mut self, webhooks: &Webhooks) {
        let notes = webhooks.take_notes();
        self.errors.extend(notes.faults);
        self.warnings.extend(notes.warnings);
        self.add_logs(notes.logs);
    }

    fn add_logs(&mut self, lines: impl IntoIterator<Item = String>) {
        self.logs.extend(lines);
        let excess = self.logs.len().saturating_sub(limits::LOG_LINES);
        self.logs.drain(..excess);
    }
}
