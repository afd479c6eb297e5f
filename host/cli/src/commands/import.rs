//! `wasmcontroller import`: controller folders from Metacontroller's controllers.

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
    #[arg(long, value_name = "APIVERSION/KIND", value_parser = grant)]
    reads: Vec<(String, String)>,
}

pub async fn run(mut args: Args) -> anyhow::Result<ExitCode> {
    args.reads.sort();
    args.reads.dedup();
    let (module_name, module) = read_module(&args.module)?;
    let (mut rules, mut report) = (Vec::new(), Vec::new());
    let (controllers, others): (Vec<_>, Vec<_>) =
        read_objects(&args.file)?.into_iter().partition(|object| metacontroller::is_controller(&object.value));
    ensure!(!controllers.is_empty(), "{} has no CompositeController or DecoratorController", shown(&args.file));
    for document in &controllers {
        let imported = metacontroller::import(document, &module_name, &args.reads)?;
        for (name, rule) in imported.rules {
            let folder = args.out.join(&name);
            if rules.iter().any(|(taken, _)| *taken == folder) {
                bail!(document.error_at("", format!("an earlier controller also makes a rule named {name}")));
            }
            ensure!(folder.symlink_metadata().is_err(), "{} exists; nothing was written", shown(&folder));
            report.push(format!("Wrote {}", folder.display()));
            rules.push((folder, rule));
        }
        report.extend(imported.notes.iter().map(|note| format!("  note: {}: {note}", imported.name)));
    }
    for other in &others {
        let text = |pointer| other.value.pointer(pointer).and_then(|it| it.as_str()).unwrap_or_default();
        report.push(format!("Passed over {} {}", text("/kind"), text("/metadata/name")));
    }
    let source = String::from_utf8_lossy(&module);
    if !module_name.contains(".wasm") && ["process.env", "environ", "getenv"].iter().any(|it| source.contains(it)) {
        report.push(format!("{module_name} reads environment variables: set them under `config` in {RULE_FILE}"));
    }

    for (folder, rule) in &rules {
        write(&args.out, folder, [(RULE_FILE, rule.as_bytes()), (&module_name, &module)])
            .with_context(|| format!("cannot write {}", shown(folder)))?;
    }
    report.iter().try_for_each(|line| writeln!(io::stdout(), "{}", one_line(line)))?;
    Ok(ExitCode::SUCCESS)
}

fn grant(text: &str) -> Result<(String, String), String> {
    let parts = text.rsplit_once('/').filter(|(version, kind)| !version.is_empty() && !kind.is_empty());
    let (api_version, kind) = parts.ok_or("write it as in v1/Secret or apps/v1/Deployment")?;
    Ok((api_version.to_owned(), kind.to_owned()))
}

/// Its name in a folder, which must also serve as a ConfigMap's key, and its bytes.
fn read_module(path: &Path) -> anyhow::Result<(String, Vec<u8>)> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MODULE_BYTES as u64 + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}", shown(path)))?;
    ensure!(bytes.len() <= MODULE_BYTES, "{} is over the limit of {} MiB", shown(path), MODULE_BYTES >> 20);
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let Some(extension) = EXTENSIONS.iter().find(|extension| name.to_lowercase().ends_with(**extension)) else {
        bail!("{} cannot be run: a hook's file ends in one of {}", shown(path), EXTENSIONS.join(", "));
    };
    let is_key = name.chars().all(|character| character.is_ascii_alphanumeric() || "-_.".contains(character));
    let is_plain = is_key && !name.starts_with('.') && name.ends_with(extension);
    Ok((if is_plain { name.into_owned() } else { format!("hook{extension}") }, bytes))
}

/// A host that watches `out` sees the folder whole, or not at all.
fn write(out: &Path, folder: &Path, files: [(&str, &[u8]); 2]) -> io::Result<()> {
    fs::create_dir_all(out)?;
    let hidden = tempfile::tempdir_in(out)?;
    let staged = hidden.path().join("staged");
    fs::create_dir(&staged)?;
    files.into_iter().try_for_each(|(name, bytes)| fs::write(staged.join(name), bytes))?;
    fs::rename(staged, folder)
}

fn shown(path: &Path) -> String {
    one_line(&path.to_string_lossy())
}
