//! `cargo xtask lint`: one step for each body of code.

use anyhow::Result;

use crate::shell::{Run, Step, cargo, run_steps};

const STEPS: &[Step] = &[("rustfmt", rustfmt), ("clippy", clippy)];

pub fn run() -> Result<()> {
    run_steps(STEPS)
}

fn rustfmt() -> Result<()> {
    cargo().args(["fmt", "--all", "--check"]).run()
}

fn clippy() -> Result<()> {
    cargo().args(["clippy", "--locked", "--workspace", "--all-targets", "--", "--deny", "warnings"]).run()
}
