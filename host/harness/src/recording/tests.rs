use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use async_trait::async_trait;
use bytes::Bytes;
use serde_json::json;
use tempfile::TempDir;
use wasmcontroller_core::{
    hook::call::{Call, Hook, HookError, HookName, Lookup, LookupError, Outcome},
    rule::Limits,
};

use super::*;
use crate::limits::RECORDING_BYTES;

/// Fails if the request says so, and otherwise returns what it looked up.
struct Fickle;

#[async_trait]
impl Hook for Fickle {
    fn implements(&self, _: HookName) -> bool {
        true
    }

    async fn call(&self, call: &Call, lookup: Arc<dyn Lookup>) -> Outcome {
        let found = format!("{:?}", lookup.get("v1", "Secret", "a", None).await);
        let result = if call.request.contains("fail") { Err(HookError::Retry(found)) } else { Ok(found) };
        Outcome { result, logs: Vec::new() }
    }
}

struct Nothing;

#[async_trait]
impl Lookup for Nothing {
    async fn get(&self, _: &str, _: &str, _: &str, _: Option<&str>) -> Result<Option<String>, LookupError> {
        Err(LookupError::Undeclared("no".into()))
    }

    async fn list(&self, _: &str, _: &str, _: &str) -> Result<String, LookupError> {
        Ok("[]".into())
    }
}

/// Makes one call for each parent's name, a second apart, with a module of 1,000 bytes.
async fn record(dir: &Path, calls: Calls, max_bytes: u64, module: u8, first_second: u64, parents: &[&str]) {
    let (recorder, module) = (Recorder::start(dir, calls, max_bytes).unwrap(), Bytes::from(vec![module; 1000]));
    let info = ModuleInfo::new("hook.wasm", &module, None, Limits::default());
    let hook = recorder.wrap("rule", info, module, Arc::new(Fickle));
    for (second, name) in (first_second..).zip(parents) {
        let request = json!({"parent": {"metadata": {"name": name}}}).to_string();
        let call = Call { hook: HookName::Sync, request, now: second * 1000, seed: [second as u8; 32] };
        hook.call(&call, Arc::new(Nothing)).await;
    }
    recorder.flush().await;
}

fn files(dir: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = entries.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect();
    files.sort_by_key(|path| path.file_name().unwrap().to_owned());
    files
}

fn parents(dir: &Path) -> Vec<String> {
    let names = files(dir).into_iter().map(|path| path.file_name().unwrap().to_string_lossy().into_owned());
    names.filter_map(|name| Some(name.split_once('-')?.1.rsplit_once('-')?.0.to_owned())).collect()
}

#[tokio::test]
async fn only_new_failures_are_saved_unless_all_calls_are_asked_for() {
    for (calls, expected) in [(Calls::Failed, &["fail"][..]), (Calls::All, &["fail", "fine", "fail", "fail"])] {
        let dir = TempDir::new().unwrap();
        record(dir.path(), calls, 1 << 20, 0, 0, &["fail", "fine", "fail"]).await;
        record(dir.path(), calls, 1 << 20, 0, 10, &["fail"]).await;
        assert_eq!(parents(dir.path()), expected);
    }
}

#[tokio::test]
async fn the_oldest_recordings_and_their_module_make_room_across_a_restart() {
    let dir = TempDir::new().unwrap();
    fs::write(dir.path().join("notes.json"), "mine").unwrap();
    record(dir.path(), Calls::All, 2600, 1, 0, &["a", "b"]).await;
    assert_eq!(parents(dir.path()), ["a", "b"]);
    record(dir.path(), Calls::All, 2600, 2, 10, &["c", "d", "e"]).await;
    assert_eq!(parents(dir.path()), ["d", "e"]);

    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 2, "one module's folder, and the notes");
    assert!(files(dir.path()).iter().map(|file| file.metadata().unwrap().len()).sum::<u64>() <= 2600);
}

#[tokio::test]
async fn a_call_that_cannot_fit_costs_no_other_recording() {
    let dir = TempDir::new().unwrap();
    record(dir.path(), Calls::All, 2600, 0, 0, &["a", &"b".repeat(2000), &"c".repeat(RECORDING_BYTES)]).await;
    assert_eq!(parents(dir.path()), ["a"]);
}

#[tokio::test]
async fn files_are_private_and_stay_in_the_folder_whatever_the_parent_is_called() {
    let dir = TempDir::new().unwrap();
    fs::set_permissions(dir.path(), fs::Permissions::from_mode(0o777)).unwrap();
    record(dir.path(), Calls::Failed, 1 << 20, 0, 0, &["../fail\n"]).await;
    assert_eq!(parents(dir.path()), ["---fail-"]);
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    for file in files(dir.path()) {
        assert_eq!((mode(&file), mode(file.parent().unwrap())), (0o600, 0o700));
    }
}

#[tokio::test]
async fn a_refused_lookup_is_refused_again_in_a_replay() {
    let dir = TempDir::new().unwrap();
    record(dir.path(), Calls::Failed, 1 << 20, 0, 0, &["fail"]).await;
    let replay = Recording::read(&files(dir.path())[0]).unwrap().replay(&Fickle).await;
    assert_eq!(replay.outcome.result, Err(HookError::Retry("Err(Undeclared(\"no\"))".into())));
    assert_eq!(replay.difference, None);
}
