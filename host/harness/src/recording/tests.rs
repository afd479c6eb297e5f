//! Tests of which calls the recorder saves, and of how it manages its folder.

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

/// Looks up a Secret. It fails if the request contains "fail", and otherwise returns the answer to the lookup.
struct FakeHook;

#[async_trait]
impl Hook for FakeHook {
    fn implements(&self, _: HookName) -> bool {
        true
    }

    async fn call(&self, call: &Call, lookup: Arc<dyn Lookup>) -> Outcome {
        let found = format!("{:?}", lookup.get("v1", "Secret", "a", None).await);
        let result = if call.request.contains("fail") { Err(HookError::Retry(found)) } else { Ok(found) };
        Outcome { result, logs: Vec::new() }
    }
}

struct RefusingLookup;

#[async_trait]
impl Lookup for RefusingLookup {
    async fn get(&self, _: &str, _: &str, _: &str, _: Option<&str>) -> Result<Option<String>, LookupError> {
        Err(LookupError::Undeclared("no".into()))
    }

    async fn list(&self, _: &str, _: &str, _: &str) -> Result<String, LookupError> {
        Ok("[]".into())
    }
}

/// Starts a recorder, and makes one call for each parent, a second apart. The module is 1,000 times `module_byte`.
async fn record(dir: &Path, calls: Calls, max_bytes: u64, module_byte: u8, first_second: u64, parents: &[&str]) {
    let recorder = Recorder::start(dir, calls, max_bytes).unwrap();
    let module = Bytes::from(vec![module_byte; 1000]);
    let info = ModuleInfo::new("hook.wasm", &module, None, Limits::default());
    let hook = recorder.wrap("rule", info, module, Arc::new(FakeHook));
    for (second, name) in (first_second..).zip(parents) {
        let request = json!({"parent": {"metadata": {"name": name}}}).to_string();
        let call = Call {
            hook: HookName::Sync,
            request,
            now: second * 1000,
            seed: [second as u8; 32],
            memory: Default::default(),
        };
        hook.call(&call, Arc::new(RefusingLookup)).await;
    }
    recorder.flush().await;
}

/// The files in a folder and its subfolders, sorted by name.
fn files(dir: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = entries.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect();
    files.sort_by_key(|path| path.file_name().unwrap().to_owned());
    files
}

/// The PARENT of each file named `TIME-PARENT-HASH.json`, oldest first.
fn recorded_parents(dir: &Path) -> Vec<String> {
    let parent_in_name = |path: &PathBuf| {
        let (_time, rest) = path.file_name()?.to_str()?.split_once('-')?;
        let (parent, _hash) = rest.rsplit_once('-')?;
        Some(parent.to_owned())
    };
    files(dir).iter().filter_map(parent_in_name).collect()
}

#[tokio::test]
async fn only_new_failures_are_saved_unless_all_calls_are_asked_for() {
    for (calls, expected) in [(Calls::Failed, &["fail"][..]), (Calls::All, &["fail", "fine", "fail", "fail"])] {
        let dir = TempDir::new().unwrap();
        record(dir.path(), calls, 1 << 20, 0, 0, &["fail", "fine", "fail"]).await;
        record(dir.path(), calls, 1 << 20, 0, 10, &["fail"]).await;
        assert_eq!(recorded_parents(dir.path()), expected);
    }
}

#[tokio::test]
async fn the_oldest_recordings_and_their_module_are_removed_even_after_a_restart() {
    let dir = TempDir::new().unwrap();
    fs::write(dir.path().join("notes.json"), "mine").unwrap();
    record(dir.path(), Calls::All, 2600, 1, 0, &["a", "b"]).await;
    assert_eq!(recorded_parents(dir.path()), ["a", "b"]);
    record(dir.path(), Calls::All, 2600, 2, 10, &["c", "d", "e"]).await;
    assert_eq!(recorded_parents(dir.path()), ["d", "e"]);

    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 2, "one module's folder, and the notes");
    assert!(files(dir.path()).iter().map(|file| file.metadata().unwrap().len()).sum::<u64>() <= 2600);
}

#[tokio::test]
async fn a_call_that_is_too_large_to_save_removes_no_other_recording() {
    let dir = TempDir::new().unwrap();
    record(dir.path(), Calls::All, 2600, 0, 0, &["a", &"b".repeat(2000), &"c".repeat(RECORDING_BYTES)]).await;
    assert_eq!(recorded_parents(dir.path()), ["a"]);
}

#[tokio::test]
async fn files_are_private_and_stay_in_the_folder_whatever_the_parent_is_called() {
    let dir = TempDir::new().unwrap();
    fs::set_permissions(dir.path(), fs::Permissions::from_mode(0o777)).unwrap();
    record(dir.path(), Calls::Failed, 1 << 20, 0, 0, &["../fail\n"]).await;
    assert_eq!(recorded_parents(dir.path()), ["---fail-"]);
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    for file in files(dir.path()) {
        assert_eq!((mode(&file), mode(file.parent().unwrap())), (0o600, 0o700));
    }
}

#[tokio::test]
async fn a_refused_lookup_is_refused_again_in_a_replay() {
    let dir = TempDir::new().unwrap();
    record(dir.path(), Calls::Failed, 1 << 20, 0, 0, &["fail"]).await;
    let replay = Recording::read(&files(dir.path())[0]).unwrap().replay(&FakeHook).await;
    assert_eq!(replay.outcome.result, Err(HookError::Retry("Err(Undeclared(\"no\"))".into())));
    assert_eq!(replay.difference, None);
}

#[tokio::test]
async fn a_call_with_no_parent_is_named_by_its_hook_and_its_object() {
    let dir = TempDir::new().unwrap();
    let recorder = Recorder::start(dir.path(), Calls::All, 1 << 20).unwrap();
    let info = ModuleInfo::new("hook.wasm", b"", None, Limits::default());
    let recording_hook = recorder.wrap("rule", info, Bytes::new(), Arc::new(FakeHook));
    let calls = [
        (HookName::Validate, json!({"object": null, "oldObject": {"metadata": {"name": "a"}}})),
        (HookName::Mutate, json!({"object": {"metadata": {"name": "../b"}}, "oldObject": null})),
        (HookName::Convert, json!({"object": {"metadata": {}}})),
        (HookName::Query, json!({"name": "c"})),
        (HookName::Query, json!({})),
    ];
    for (now, (hook, request)) in (0..).zip(calls) {
        let call = Call { hook, request: request.to_string(), now, seed: [0; 32], memory: Default::default() };
        recording_hook.call(&call, Arc::new(RefusingLookup)).await;
    }
    recorder.flush().await;
    assert_eq!(recorded_parents(dir.path()), ["validate-a", "mutate----b", "convert", "query-c", "query"]);
}
