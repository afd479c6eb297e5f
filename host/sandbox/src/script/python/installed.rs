//! Names the Python engine's file, and chooses among the engines that are installed.
//!
//! An engine's file is `python-vVERSION-FINGERPRINT.wasm`. The version is that of the interface between the host and
//! the engine. The fingerprint identifies the sources that the engine was built from, and changes with any edit of
//! them. A host prefers the engine with its own fingerprint but runs any with its own version, so an upgrade does not
//! stop Python rules on a machine whose engine was installed earlier.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::build::FINGERPRINT;

/// Raise this only if the host can no longer run engines that were built before: when an export of the world `python`
/// in wit/engine.wit changes, or an engine must understand new `options`. Every user must then install a new engine.
const INTERFACE_VERSION: u32 = 1;

/// The engine that wasmcontroller 0.1.0 installed. Its name has no version, and its interface is version 1.
const UNVERSIONED_ENGINE: &str = "python-dbe0c31f114b8abd.wasm";

/// Where the engine that this binary builds belongs.
pub fn current_path(dir: &Path) -> PathBuf {
    dir.join(format!("python-v{INTERFACE_VERSION}-{}.wasm", *FINGERPRINT))
}

/// The engine to run: this binary's own, or else the most recently installed one with the same interface.
pub fn find(dir: &Path) -> Option<PathBuf> {
    let current = current_path(dir);
    if current.exists() {
        return Some(current);
    }
    let mut compatible = Vec::new();
    for entry in fs::read_dir(dir).ok()?.flatten() {
        if interface_version(&entry.file_name().to_string_lossy()) != Some(INTERFACE_VERSION) {
            continue;
        }
        // This follows links, so a dangling one is passed over.
        if let Ok(installed_at) = fs::metadata(entry.path()).and_then(|metadata| metadata.modified()) {
            compatible.push((installed_at, entry.path()));
        }
    }
    compatible.into_iter().max().map(|(_, path)| path)
}

/// `None` if the name is not that of a Python engine.
fn interface_version(file_name: &str) -> Option<u32> {
    if file_name == UNVERSIONED_ENGINE {
        return Some(1);
    }
    let (version, _fingerprint) = file_name.strip_prefix("python-v")?.strip_suffix(".wasm")?.split_once('-')?;
    version.parse().ok()
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, SystemTime};

    use super::*;

    fn install(path: &Path, at_second: u64) {
        let file = fs::File::create(path).unwrap();
        file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(at_second)).unwrap();
    }

    #[test]
    fn the_binarys_own_engine_is_preferred_and_then_the_most_recently_installed() {
        let dir = tempfile::tempdir().unwrap();
        for (path, installed_at) in [
            (dir.path().join("python-dbe0c31f114b8abd.wasm"), 10),
            (dir.path().join("python-v1-ffffffffffffffff.wasm"), 20),
            (dir.path().join("python-v1-0000000000000000.wasm"), 30),
            (current_path(dir.path()), 1),
        ] {
            install(&path, installed_at);
            assert_eq!(find(dir.path()), Some(path));
        }
    }

    #[test]
    fn an_engine_with_another_interface_is_never_chosen() {
        let dir = tempfile::tempdir().unwrap();
        assert_eq!(find(&dir.path().join("absent")), None);
        for name in [
            "python-v2-0000000000000000.wasm",
            "python-v11-0000000000000000.wasm",
            "python-0000000000000000.wasm",
            "python-v1-0000000000000000.wasm.part",
            "python.lock",
        ] {
            install(&dir.path().join(name), 1);
        }
        std::os::unix::fs::symlink("absent", dir.path().join("python-v1-ffffffffffffffff.wasm")).unwrap();
        assert_eq!(find(dir.path()), None);
    }

    #[test]
    fn the_engines_exports_change_only_with_the_interface_version() {
        let wit = include_str!("../../../wit/engine.wit");
        let world = wit.lines().skip_while(|line| *line != "world python {").take_while(|line| *line != "}");
        let exports: Vec<_> = world.map(str::trim).filter(|line| line.starts_with("export ")).collect();
        let version_1 = vec![
            "export compile: func(script: string, file: string) -> list<u8>;",
            "export run: func(code: list<u8>, options: string, request: string) -> tuple<string, string, string>;",
        ];
        assert_eq!((INTERFACE_VERSION, exports), (1, version_1), "installed engines have these exports");
    }
}
