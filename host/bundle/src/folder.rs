//! A controller as a folder.

use std::{collections::BTreeMap, fs, path::Path, sync::Arc};

use wasmcontroller_core::limits;

use crate::{
    CRD_FILE, Error, RULE_FILE, Source,
    file::{self, Blob},
    source::{self, Files},
};

/// Reads the rule, the CRDs and the module that the rule names, and nothing else.
pub fn read(folder: &Path) -> Result<Source, Error> {
    let names = file_names(folder)?;
    let mut by_name = BTreeMap::new();
    let mut take = |name: &str, limit| {
        let path = folder.join(name);
        // A dangling link is a file that cannot be read, not one that is absent.
        path.symlink_metadata().ok()?;
        let blob = file::read(&path, limit).map(Blob::new);
        by_name.insert(name.to_owned(), blob.clone());
        Some(blob)
    };
    let Some(rule) = take(RULE_FILE, limits::FILE_BYTES) else {
        return Err(Error::invalid(folder.display(), format!("there is no {RULE_FILE}; {}", source::listing(names))));
    };
    take(CRD_FILE, limits::FILE_BYTES);
    let missing = module_beside(&rule?.bytes).is_some_and(|module| {
        file::module_names(&module).iter().all(|name| take(name, limits::MODULE_BYTES).is_none())
    });
    // The other files matter only to messages, so they must not make a sound source look changed.
    for name in names.into_iter().filter(|name| missing || name == "crd.yml") {
        let unread = Error::unavailable(folder.join(&name).display(), "the file changed while it was read");
        by_name.entry(name).or_insert(Err(unread));
    }

    let named = if folder.file_name().is_some() { None } else { folder.canonicalize().ok() };
    Ok(Source(Arc::new(Files {
        origin: source::shown(folder),
        prefix: source::shown(&folder.join("")),
        default_name: source::name_of(named.as_deref().unwrap_or(folder)),
        by_name,
        own_module: None,
    })))
}

/// The rule's `module`, if that is a file beside it.
pub fn module_beside(rule_yaml: &[u8]) -> Option<String> {
    Some(source::peek(rule_yaml)?["module"].as_str()?.to_owned()).filter(|name| file::is_bare_name(name))
}

/// The files of a folder, sorted, without those that are ignored.
pub fn file_names(folder: &Path) -> Result<Vec<String>, Error> {
    let mut names = entry_names(folder)?;
    names.retain(|name| folder.join(name).is_file());
    Ok(names)
}

/// Everything in a folder, sorted, without what is ignored.
pub fn entry_names(folder: &Path) -> Result<Vec<String>, Error> {
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let entries = entries.map_err(|error| Error::io(folder, &error))?;
    let mut names: Vec<_> = entries.iter().map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
    names.retain(|name| !is_ignored(name));
    names.sort();
    Ok(names)
}

/// Hidden files, what editors and copy tools leave about, and build output.
fn is_ignored(name: &str) -> bool {
    name.starts_with(['.', '#'])
        || ["~", ".swp", ".tmp", ".bak", ".orig", ".part"].iter().any(|suffix| name.ends_with(suffix))
        || matches!(name, "target" | "node_modules" | "__pycache__" | "lost+found")
}
