//! `wasmcontroller new`: writes a working controller for the user to edit.

use std::{path::PathBuf, process::ExitCode};

use crate::scaffold::{self, Language};

#[derive(clap::Args)]
pub struct Args {
    /// The hook's language
    #[arg(long)]
    lang: Language,
    /// The folder to write. The rule and the kind are named after it
    dir: PathBuf,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    print!("{}", scaffold::create(args.lang, &args.dir)?);
    Ok(ExitCode::SUCCESS)
}
