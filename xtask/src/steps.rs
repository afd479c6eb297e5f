//! Runs named steps, two at a time, and reports how long each took.

use std::{
    panic, thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};

use crate::shell::capture_output;

/// The lowest scheduling priority that Linux has.
const NICENESS: i32 = 19;

/// A named check, or something that checks need.
#[derive(Clone, Copy)]
pub struct Step {
    name: &'static str,
    run: fn() -> Result<()>,
    is_prerequisite: bool,
}

impl Step {
    /// If this fails the other steps still run, so that one run shows everything that is wrong.
    pub const fn check(name: &'static str, run: fn() -> Result<()>) -> Self {
        Self { name, run, is_prerequisite: false }
    }

    /// If this fails the later stages do not run.
    pub const fn prerequisite(name: &'static str, run: fn() -> Result<()>) -> Self {
        Self { name, run, is_prerequisite: true }
    }
}

/// Two lists of steps that run at the same time, each in order. The next stage starts when both have finished.
pub struct Stage {
    /// These print as they run.
    pub foreground: Vec<Step>,
    /// The output of each of these is printed in one piece when it ends.
    pub background: Vec<Step>,
    background_is_low_priority: bool,
}

impl Stage {
    pub fn new(foreground: &[Step], background: &[Step]) -> Self {
        Self { foreground: foreground.to_vec(), background: background.to_vec(), background_is_low_priority: false }
    }

    /// Gives the background steps only the CPU time that the foreground leaves idle. They must have no deadlines.
    pub fn with_low_priority_background(self) -> Self {
        Self { background_is_low_priority: true, ..self }
    }

    fn run(&self) -> Vec<Outcome> {
        thread::scope(|scope| {
            let background = scope.spawn(|| {
                if self.background_is_low_priority {
                    // On Linux this affects only the calling thread and the programs that it starts.
                    let _ = rustix::process::setpriority_process(None, NICENESS);
                }
                self.background.iter().map(run_in_background).collect::<Vec<_>>()
            });
            let mut outcomes: Vec<_> = self.foreground.iter().map(run_in_foreground).collect();
            outcomes.extend(background.join().unwrap_or_else(|panic| panic::resume_unwind(panic)));
            outcomes
        })
    }
}

struct Outcome {
    step: Step,
    took: Duration,
    result: Result<()>,
}

impl Outcome {
    fn report(&self) -> String {
        let (name, seconds) = (self.step.name, self.took.as_secs());
        match &self.result {
            Ok(()) => format!("==> {name}: passed in {seconds} s"),
            Err(error) => format!("==> {name}: FAILED after {seconds} s: {error:#}"),
        }
    }
}

/// Runs the stages in order. Fails if any step did.
pub fn run(stages: &[Stage]) -> Result<()> {
    let started = Instant::now();
    let mut outcomes = Vec::new();
    for stage in stages {
        outcomes.extend(stage.run());
        if outcomes.iter().any(|outcome| outcome.step.is_prerequisite && outcome.result.is_err()) {
            break;
        }
    }

    eprintln!("==> {} s in all. Some steps ran at the same time:", started.elapsed().as_secs());
    let mut failed = Vec::new();
    for Outcome { step, took, result } in &outcomes {
        eprintln!("{:6} s  {}", took.as_secs(), step.name);
        if result.is_err() {
            failed.push(step.name);
        }
    }
    ensure!(failed.is_empty(), "failed: {}", failed.join(", "));
    Ok(())
}

fn run_in_foreground(step: &Step) -> Outcome {
    eprintln!("==> {}", step.name);
    let started = Instant::now();
    let result = (step.run)();
    let outcome = Outcome { step: *step, took: started.elapsed(), result };
    eprintln!("{}", outcome.report());
    outcome
}

fn run_in_background(step: &Step) -> Outcome {
    eprintln!("==> {}: started in the background", step.name);
    let started = Instant::now();
    let (result, output) = capture_output(step.run).unwrap_or_else(|error| (Err(error), String::new()));
    let outcome = Outcome { step: *step, took: started.elapsed(), result };
    eprintln!("{output}{}", outcome.report());
    outcome
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::shell::{Run, command};

    fn fail() -> Result<()> {
        command("false").run()
    }

    #[test]
    fn a_failed_check_fails_the_run_and_stops_no_other_step() {
        let passing = Step::check("passing", || Ok(()));
        let stages = [
            Stage::new(&[Step::check("a", fail), passing], &[Step::check("b", fail), Step::check("c", fail)]),
            Stage::new(&[passing], &[Step::check("d", fail)]).with_low_priority_background(),
        ];
        assert_eq!(run(&stages).unwrap_err().to_string(), "failed: a, b, c, d");
    }

    #[test]
    fn a_failed_prerequisite_stops_the_later_stages() {
        let stages = [Stage::new(&[], &[Step::prerequisite("a", fail)]), Stage::new(&[Step::check("b", fail)], &[])];
        assert_eq!(run(&stages).unwrap_err().to_string(), "failed: a");
    }

    #[test]
    fn captured_output_has_stdout_and_stderr_in_order() {
        let (result, output) =
            capture_output(|| command("sh").args(["-c", "echo a; echo b >&2; echo c"]).run()).unwrap();
        result.unwrap();
        assert_eq!(output, "a\nb\nc\n");
    }
}
