//! `cargo xtask ci`: every step of `lint` and of `test`, arranged so that the CPU is seldom idle.

use anyhow::Result;

use crate::{lint, prerequisites, steps, test};

pub fn run() -> Result<()> {
    prerequisites::install_rust_linters()?;
    let [mut building, testing, mut running] = test::stages();
    building.background.extend(lint::OTHER_LINTS);
    // Clippy needs cargo's lock on the target folder, which is free by then.
    running.background.push(lint::CLIPPY);
    steps::run(&[building, testing, running])
}
