//! `new`: a controller folder that works as it stands.

pub mod files;
mod names;

use std::{
    fs::{self, File},
    io::Write,
    path::{self, Path},
};

use anyhow::{Context, Result, ensure};
use names::Names;
use wasmcontroller_core::text;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Language {
    #[value(alias = "javascript")]
    Js,
    #[value(alias = "typescript")]
    Ts,
    #[value(alias = "py")]
    Python,
    Go,
    Rust,
}

const GITIGNORE: &str = ".gitignore";

/// Writes the folder, and returns what to tell the user.
pub fn create(language: Language, dir: &Path) -> Result<String> {
    let shown = text::one_line(&dir.to_string_lossy());
    ensure!(dir.is_dir() || dir.symlink_metadata().is_err(), "{shown} exists, and is not a folder");
    let full = dir.canonicalize().or_else(|_| path::absolute(dir))?;
    let names = Names::from_folder(&full.file_name().unwrap_or_default().to_string_lossy());

    let exists = |name: &str| dir.join(name).symlink_metadata().is_ok();
    let mut files = contents(language, &names);
    files.retain(|(name, _)| name != GITIGNORE || !exists(name));
    let mut taken: Vec<_> = files.iter().filter_map(|(name, _)| name.split('/').next()).map(String::from).collect();
    taken.retain(|name| exists(name));
    taken.dedup();
    ensure!(taken.is_empty(), "{shown} already has {}; nothing was written", text::first_few(&taken, ", "));

    for (name, content) in &files {
        write_new(&dir.join(name), content).with_context(|| format!("cannot write {name} in {shown}"))?;
    }
    Ok(next_steps(language, &names, &shown))
}

pub fn write_new(path: &Path, content: &str) -> std::io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    File::create_new(path)?.write_all(content.as_bytes())
}

fn contents(language: Language, names: &Names) -> Vec<(String, String)> {
    let compiled = format!("{}.wasm", names.rule);
    let (module, template, sdk_folder, sdk) = match language {
        Language::Js => ("hook.js", files::JS_TEMPLATE, "", files::JAVASCRIPT_TYPES),
        Language::Ts => ("hook.ts", files::TS_TEMPLATE, "", files::JAVASCRIPT_TYPES),
        Language::Python => ("hook.py", files::PYTHON_TEMPLATE, "", files::PYTHON_SDK),
        Language::Go => (compiled.as_str(), files::GO_TEMPLATE, "sdk/", files::GO_SDK),
        Language::Rust => (compiled.as_str(), files::RUST_TEMPLATE, "sdk/", files::RUST_SDK),
    };
    let manifests = files::MANIFESTS.iter().map(|(name, text)| (name.to_string(), names.fill(text, module)));
    manifests
        .chain([(GITIGNORE.to_owned(), files::GITIGNORE.to_owned())])
        .chain(template.iter().map(|(name, text)| (name.to_string(), text.to_string())))
        .chain(sdk.iter().map(|(name, text)| (format!("{sdk_folder}{name}"), text.to_string())))
        .collect()
}

fn next_steps(language: Language, names: &Names, dir: &str) -> String {
    let (hook, prepare) = match language {
        Language::Js => ("hook.js", None),
        Language::Ts => ("hook.ts", None),
        Language::Python => ("hook.py", Some(("engine install python", "once on each machine"))),
        Language::Go => ("hook.go", Some(("build", "compile the hook"))),
        Language::Rust => ("src/lib.rs", Some(("build", "compile the hook"))),
    };
    let run = [
        ("render . -f sample.yaml", "print the children, with no cluster"),
        ("test .", "run the cases in tests/"),
        ("dev .", "run it locally"),
    ];
    let steps = prepare.into_iter().chain(run).map(|(command, why)| format!("  wasmcontroller {command:24} # {why}\n"));
    let (kind, steps) = (&names.kind, steps.collect::<String>());
    format!("Wrote a controller for the kind {kind}. Its hook is {hook}. Next:\n\n  cd {}\n{steps}", shell_word(dir))
}

fn shell_word(path: &str) -> String {
    let path = if path.starts_with('-') { format!("./{path}") } else { path.to_owned() };
    if path.chars().all(|character| character.is_alphanumeric() || "/._-".contains(character)) {
        return path;
    }
    format!("'{}'", path.replace('\'', r"'\''"))
}
