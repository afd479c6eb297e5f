//! `wasmcontroller import`: converts Metacontroller's controllers to controller folders.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, bail, ensure};
use wasmcontroller_bundle::RULE_FILE;
use wasmcontroller_core::{limits::MODULE_BYTES, metacontroller, text::one_line};
use wasmcontroller_harness::input::read_objects;

use crate::terminal::printable;

const EXTENSIONS: [&str; 7] = [".js", ".cjs", ".mjs", ".ts", ".py", ".wasm", ".wasm.gz"];

#[derive(clap::Args)]
pub struct Args {
    /// Manifests with CompositeControllers or DecoratorControllers, or - for standard input
    file: PathBuf,
    /// The hook's file, which is copied unchanged
    #[arg(long, value_name = "HOOK")]
    module: PathBuf,
    /// Where to write a folder for each controller
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// A kind that the customize hook asks for, such as v1/Secret or apps/v1/Deployment. May be repeated
    #[arg(long, value_name = "APIVERSION/KIND", value_parser = api_version_and_kind)]
    reads: Vec<(String, String)>,
}

/// The hook's file, as it will be written in each controller's folder.
struct HookFile {
    name: String,
    bytes: Vec<u8>,
}

pub async fn run(mut args: Args) -> anyhow::Result<ExitCode> {
    args.reads.sort();
    args.reads.dedup();
    let hook = HookFile::read(&args.module)?;
    let (controllers, other_objects): (Vec<_>, Vec<_>) =
        read_objects(&args.file)?.into_iter().partition(|object| metacontroller::is_controller(&object.value));
    ensure!(!controllers.is_empty(), "{} has no CompositeController or DecoratorController", printable(&args.file));

    // Nothing is written or printed until every controller has been converted.
    let mut rules = Vec::new();
    let mut report = Vec::new();
    for document in &controllers {
        let imported = metacontroller::import(document, &hook.name, &args.reads)?;
        for (name, rule_yaml) in imported.rules {
            let folder = args.out.join(&name);
            if rules.iter().any(|(earlier, _)| *earlier == folder) {
                bail!(document.error_at("", format!("an earlier controller also makes a rule named {name}")));
            }
            ensure!(folder.symlink_metadata().is_err(), "{} exists; nothing was written", printable(&folder));
            report.push(format!("Wrote {}", folder.display()));
            rules.push((folder, rule_yaml));
        }
        for note in &imported.notes {
            report.push(format!("  note: {}: {note}", imported.name));
        }
    }
    for object in &other_objects {
        let kind = object.value["kind"].as_str().unwrap_or_default();
        let name = object.value["metadata"]["name"].as_str().unwrap_or_default();
        report.push(format!("Passed over {kind} {name}"));
    }
    if hook.seems_to_read_environment() {
        report.push(format!("{} reads environment variables: set them under `config` in {RULE_FILE}", hook.name));
    }

    for (folder, rule_yaml) in &rules {
        write_folder(&args.out, folder, rule_yaml, &hook)
            .with_context(|| format!("cannot write {}", printable(folder)))?;
    }
    for line in &report {
        writeln!(io::stdout(), "{}", one_line(line))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn api_version_and_kind(text: &str) -> Result<(String, String), &'static str> {
    match text.rsplit_once('/') {
        Some((api_version, kind)) if !api_version.is_empty() && !kind.is_empty() => {
            Ok((api_version.to_owned(), kind.to_owned()))
        }
        _ => Err("write it as in v1/Secret or apps/v1/Deployment"),
    }
}

impl HookFile {
    /// Keeps the file's name if it is also a valid ConfigMap key, as `pack` needs. Otherwise names it `hook.EXTENSION`.
    fn read(path: &Path) -> anyhow::Result<Self> {
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MODULE_BYTES as u64 + 1).read_to_end(&mut bytes))
            .with_context(|| format!("cannot read {}", printable(path)))?;
        ensure!(bytes.len() <= MODULE_BYTES, "{} is over the limit of {} MiB", printable(path), MODULE_BYTES >> 20);

        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let Some(extension) = EXTENSIONS.iter().find(|extension| name.to_lowercase().ends_with(**extension)) else {
            bail!("{} cannot be run: a hook's file ends in one of {}", printable(path), EXTENSIONS.join(", "));
        };
        let is_valid_key = name.chars().all(|character| character.is_ascii_alphanumeric() || "-_.".contains(character));
        let can_keep_name = is_valid_key && !name.starts_with('.') && name.ends_with(extension);
        let name = if can_keep_name { name.into_owned() } else { format!("hook{extension}") };
        Ok(Self { name, bytes })
    }

    fn seems_to_read_environment(&self) -> bool {
        if self.name.contains(".wasm") {
            return false;
        }
        let source = String::from_utf8_lossy(&self.bytes);
        ["process.env", "environ", "getenv"].iter().any(|word| source.contains(word))
    }
}

/// Writes the folder under a hidden name and then renames it, so that a host which watches `out` never reads half of
/// it.
fn write_folder(out: &Path, folder: &Path, rule_yaml: &str, hook: &HookFile) -> io::Result<()> {
    fs::create_dir_all(out)?;
    let hidden = tempfile::tempdir_in(out)?;
    let staged = hidden.path().join("staged");
    fs::create_dir(&staged)?;
    fs::write(staged.join(RULE_FILE), rule_yaml)?;
    fs::write(staged.join(&hook.name), &hook.bytes)?;
    fs::rename(staged, folder)
}
