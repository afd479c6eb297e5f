//! Noticing saves by files' metadata, which works with every editor and on every file system.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

/// Also ends a circle of links.
const MAX_DEPTH: usize = 8;

/// Each file's inode, length and time of change.
#[derive(Clone, Default, PartialEq)]
pub struct Stamps(BTreeMap<PathBuf, (u64, u64, i64, i64)>);

impl Stamps {
    pub fn of<'a>(roots: impl IntoIterator<Item = &'a Path>, except: Option<&Path>) -> Self {
        let mut stamps = Self::default();
        roots.into_iter().for_each(|root| stamps.add(root, MAX_DEPTH));
        stamps.0.retain(|path, _| Some(path.as_path()) != except);
        stamps
    }

    fn add(&mut self, path: &Path, depth: usize) {
        let Ok(file) = path.metadata() else { return };
        if !file.is_dir() {
            self.0.insert(path.to_owned(), (file.ino(), file.len(), file.ctime(), file.ctime_nsec()));
            return;
        }
        for entry in fs::read_dir(path).into_iter().flatten().flatten().filter(|_| depth > 0) {
            if !is_ignored(&entry.file_name().to_string_lossy()) {
                self.add(&entry.path(), depth - 1);
            }
        }
    }

    pub fn first_difference<'a>(&'a self, other: &'a Self) -> Option<&'a Path> {
        self.0.keys().chain(other.0.keys()).find(|path| self.0.get(*path) != other.0.get(*path)).map(PathBuf::as_path)
    }
}

/// Editors' files, build output, test cases, and a log, which may be our own.
fn is_ignored(name: &str) -> bool {
    name.starts_with(['.', '#'])
        || ["~", ".swp", ".tmp", ".log", ".out"].iter().any(|suffix| name.ends_with(suffix))
        || matches!(name, "target" | "node_modules" | "__pycache__" | "venv" | "tests")
}
