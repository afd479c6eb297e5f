//! Test cases: steps that change objects, let the controller settle, and check the result.

mod actions;
mod checks;
mod format;
mod junit;
mod load;
mod snapshot;
mod subset;

use std::{
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use async_trait::async_trait;
pub use format::CaseDocument;
pub use junit::junit;
pub use load::{Case, load};
use wasmcontroller_core::{hook::response::Event, rule::resolved::ResolvedRule, sync::driver::Report, text};

use self::{actions::Actor, load::Step, snapshot::Written};
use crate::{World, limits, log_line, memory::Memory, simulation::Simulation};

/// Where cases run.
#[async_trait]
pub trait Venue: Send {
    /// A world with nothing left in it from other cases, and the rule as it resolves there.
    async fn open(&mut self, case: &Case) -> Result<(Arc<dyn World>, ResolvedRule), String>;
}

pub struct InMemory;

#[async_trait]
impl Venue for InMemory {
    async fn open(&mut self, case: &Case) -> Result<(Arc<dyn World>, ResolvedRule), String> {
        let rule = case.catalog.resolve(&case.controller).map_err(|error| error.to_string())?;
        Ok((Memory::new(case.catalog.clone(), &rule.name, case.now), rule))
    }
}

#[derive(Default)]
pub struct Verdict {
    pub rule: String,
    pub case: String,
    /// Lines that are safe to print. The first says where.
    pub failure: Option<String>,
    pub warnings: Vec<String>,
    /// The snapshots that were rewritten.
    pub updated: Vec<PathBuf>,
    pub time: Duration,
}

impl Case {
    /// Stops at the first step that fails. `update` rewrites the snapshots that differ.
    pub async fn run(&self, venue: &mut dyn Venue, update: bool) -> Verdict {
        let started = Instant::now();
        let mut verdict = Verdict { rule: self.controller.name.clone(), case: self.name.clone(), ..Verdict::default() };
        verdict.failure = self.run_steps(venue, update, &mut verdict).await.err();
        Verdict { time: started.elapsed(), ..verdict }
    }

    async fn run_steps(&self, venue: &mut dyn Venue, update: bool, verdict: &mut Verdict) -> Result<(), String> {
        let file = text::one_line(&self.file);
        let (world, rule) = venue.open(self).await.map_err(|cause| format!("{file}: {}", text::one_line(&cause)))?;
        let simulation = Simulation::new(rule, self.controller.hook.clone(), world.clone(), self.now, "");
        let actor = Actor { rule: simulation.rule.clone(), catalog: self.catalog.clone(), world, parent: None };
        let mut run = Run { simulation, actor, written: Written::default(), update };
        for (index, step) in self.steps.iter().enumerate() {
            let mut heard = Heard::default();
            let faults = run.step(step, &mut heard, verdict).await.unwrap_or_else(|cause| vec![text::one_line(&cause)]);
            verdict.warnings.extend(run.actor.world.take_warnings());
            if !faults.is_empty() {
                let logs = (!heard.logs.is_empty()).then(|| format!("the hook logged\n  {}", heard.logs.join("\n  ")));
                let details: Vec<String> = faults.into_iter().chain(logs).collect();
                let details: String =
                    details.iter().flat_map(|text| text.lines()).map(|line| format!("\n  {line}")).collect();
                return Err(format!("{file}:{}: step {} failed{details}", step.line, index + 1));
            }
        }
        Ok(())
    }
}

struct Run {
    simulation: Simulation,
    actor: Actor,
    written: Written,
    update: bool,
}

/// What one step's syncs said.
#[derive(Default)]
struct Heard {
    events: Vec<Event>,
    logs: Vec<String>,
}

impl Run {
    /// Gives what the step's checks found wrong.
    async fn step(&mut self, step: &Step, heard: &mut Heard, verdict: &mut Verdict) -> Result<Vec<String>, String> {
        let mut failures: Vec<String> = self.actor.act(step).await.err().into_iter().collect();
        let mut witness = |report: &Report| {
            self.written.note(report);
            heard.note(report);
        };
        let mut settled = self.simulation.settle(&mut witness).await;
        if let (Ok(()), Some(by)) = (&settled, step.advance) {
            settled = self.simulation.advance(by, &mut witness).await;
        }
        failures.extend(settled.err());
        let problems = self.simulation.problems();
        failures.extend(problems.map(|(parent, problem)| format!("{parent}: {}: {}", problem.reason, problem.message)));

        // After an unexpected failure, the other checks would only bury it.
        let mut faults = checks::errors(&step.errors, &failures);
        if !faults.is_empty() {
            return Ok(faults);
        }
        faults.extend(checks::objects(step, &*self.actor.world).await?);
        faults.extend(step.events.as_ref().and_then(|expected| checks::events(expected, &heard.events)));
        if let Some(path) = &step.snapshot {
            let actual = self.written.snapshot(&self.actor.rule, &*self.actor.world).await?;
            match snapshot::compare(path, &actual) {
                Some(_) if self.update && faults.is_empty() => {
                    snapshot::write(path, &actual)?;
                    verdict.updated.push(path.clone());
                }
                difference => faults.extend(difference),
            }
        }
        Ok(faults)
    }
}

impl Heard {
    fn note(&mut self, report: &Report) {
        let failures =
            report.problems.iter().map(|problem| Event::warning(problem.reason.as_str(), problem.message.clone()));
        for event in report.events.iter().cloned().chain(failures) {
            if !self.events.contains(&event) {
                self.events.push(event);
            }
        }
        self.logs.extend(report.logs.iter().map(|line| log_line(&report.observed.parent.address, line)));
        self.logs.drain(..self.logs.len().saturating_sub(limits::LOG_LINES));
    }
}
