//! `cargo xtask lint`: one step for each body of code.

use anyhow::Result;

use crate::{
    deploy, guests,
    shell::{Run, Step, cargo, run_steps},
};

const STEPS: &[Step] = &[
    ("rustfmt", rustfmt),
    ("clippy", clippy),
    ("Rust guests", guests::lint_rust),
    ("Go guests", guests::lint_go),
    ("ruff", guests::ruff),
    ("mypy", guests::mypy),
    ("oxlint", guests::oxlint),
    ("tsc", guests::tsc),
    ("helm", deploy::lint_chart),
];

pub fn run() -> Result<()> {
    run_steps(STEPS)
}

fn rustfmt() -> Result<()> {
    cargo().args(["fmt", "--all", "--check"]).run()
}

fn clippy() -> Result<()> {
    cargo().args(["clippy", "--locked", "--workspace", "--all-targets", "--", "--deny", "warnings"]).run()
}
