//! The folders `tests/release-N`, which keep what each release stored and offered. See docs/compatibility.md.

use std::{
    collections::BTreeSet,
    env, fs,
    path::{Path, PathBuf},
};

use crate::repository;

/// One release's folder.
pub struct Release {
    /// Such as `release-1`.
    pub name: String,
}

impl Release {
    /// Every release. There is at least one.
    pub fn all() -> Vec<Self> {
        let mut names = Vec::new();
        for entry in fs::read_dir(repository().join("tests")).unwrap() {
            let name = entry.unwrap().file_name().into_string().unwrap();
            if name.starts_with("release-") {
                names.push(name);
            }
        }
        assert!(!names.is_empty(), "tests/ has no release-N folder");
        names.sort();
        names.into_iter().map(|name| Self { name }).collect()
    }

    /// The release whose generated files this run is to write, if `WASMCONTROLLER_WRITE_RELEASE` names one.
    pub fn to_write() -> Option<Self> {
        env::var("WASMCONTROLLER_WRITE_RELEASE").ok().map(|name| Self { name })
    }

    /// Fails if a line of any release's `surface/LIST.txt` is not among `current`. Further lines are welcome.
    #[track_caller]
    pub fn assert_list_is_kept(list: &str, current: &BTreeSet<String>) {
        if let Some(release) = Self::to_write() {
            let text: String = current.iter().map(|line| format!("{line}\n")).collect();
            release.write(format!("surface/{list}.txt"), text);
        }
        for release in Self::all() {
            release.assert_none_removed(release.list(list), current);
        }
    }

    /// Fails if any of `released` is not among `current`.
    #[track_caller]
    pub fn assert_none_removed(&self, released: impl IntoIterator<Item = String>, current: &BTreeSet<String>) {
        let removed: Vec<String> = released.into_iter().filter(|line| !current.contains(line)).collect();
        assert!(removed.is_empty(), "users of {} rely on these, which are gone:\n{}", self.name, removed.join("\n"));
    }

    /// The lines of `surface/LIST.txt`. There is at least one.
    #[track_caller]
    pub fn list(&self, list: &str) -> Vec<String> {
        let lines: Vec<String> = self.read(format!("surface/{list}.txt")).lines().map(str::to_owned).collect();
        assert!(!lines.is_empty(), "the list {list} of {} is empty", self.name);
        lines
    }

    pub fn path(&self, file: impl AsRef<Path>) -> PathBuf {
        repository().join("tests").join(&self.name).join(file)
    }

    #[track_caller]
    pub fn read(&self, file: impl AsRef<Path>) -> String {
        let path = self.path(file);
        fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    }

    /// Writes a file, making its folders.
    pub fn write(&self, file: impl AsRef<Path>, contents: impl AsRef<[u8]>) {
        let path = self.path(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }
}
