//! The compile cache. An entry is replaced by a rename, so its inode shows whether it was compiled again.

use std::{
    fs::{self, File, Permissions},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
};

use futures::future::join_all;
use tempfile::tempdir;
use wasmcontroller_tests::Offline;

use super::{wat::component, *};

fn guest() -> Module {
    component("sync", "(return (call $ok (i32.const 64) (i32.const 2)))")
}

/// Loads and calls the guest in a new sandbox, which has nothing in memory, as after a restart.
async fn start_and_call(cache: &Path) {
    let hook = new_sandbox(cache).load(guest()).await.unwrap();
    assert_eq!(call(&hook, sync_call()).await.result.unwrap(), "{}");
}

fn entries(cache: &Path) -> Vec<PathBuf> {
    fs::read_dir(cache.join("compiled")).unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// Whether a restart compiles the guest again, and so replaces the cache's only entry.
async fn restart_compiles(cache: &Path) -> bool {
    let [entry] = &entries(cache)[..] else { panic!("{:?}", entries(cache)) };
    // Keep the file open, so that a replacement cannot reuse its inode.
    let before = File::open(entry).unwrap();
    start_and_call(cache).await;
    before.metadata().unwrap().ino() != fs::metadata(entry).unwrap().ino()
}

#[tokio::test]
async fn hosts_share_one_private_entry_and_a_restart_compiles_nothing() {
    let cache = tempdir().unwrap();
    join_all([(); 3].map(|()| start_and_call(cache.path()))).await;

    assert!(!restart_compiles(cache.path()).await);
    let mode = |path: &Path| fs::metadata(path).unwrap().mode() & 0o777;
    assert_eq!((mode(&cache.path().join("compiled")), mode(&entries(cache.path())[0])), (0o700, 0o600));
}

#[tokio::test]
async fn a_damaged_or_world_writable_entry_is_compiled_again() {
    let cache = tempdir().unwrap();
    start_and_call(cache.path()).await;
    let entry = entries(cache.path()).remove(0);
    let whole = fs::read(&entry).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;

    for (bytes, mode) in [(&flipped[..], 0o600), (&whole[..100], 0o600), (&[][..], 0o600), (&whole[..], 0o666)] {
        fs::write(&entry, bytes).unwrap();
        fs::set_permissions(&entry, Permissions::from_mode(mode)).unwrap();
        assert!(restart_compiles(cache.path()).await);
        assert!(!restart_compiles(cache.path()).await);
    }
}

#[tokio::test]
async fn modules_run_even_if_the_cache_cannot_be_written() {
    let file = tempfile::NamedTempFile::new().unwrap();
    start_and_call(&file.path().join("cache")).await;
}

#[tokio::test]
async fn code_is_shared_in_memory_until_its_last_hook_is_dropped() {
    let cache = tempdir().unwrap();
    let sandbox = new_sandbox(cache.path());
    let first = sandbox.load(guest()).await.unwrap();
    fs::remove_file(&entries(cache.path())[0]).unwrap();

    let second = sandbox.load(guest()).await.unwrap();
    assert_eq!(entries(cache.path()).len(), 0);

    drop((first, second));
    sandbox.load(guest()).await.unwrap();
    assert_eq!(entries(cache.path()).len(), 1);
}

#[tokio::test]
async fn precompiled_code_is_refused_as_a_module() {
    let cache = tempdir().unwrap();
    start_and_call(cache.path()).await;
    let native = fs::read(&entries(cache.path())[0]).unwrap();
    assert_contains(
        &load_error(module("hook.cwasm", native)).await,
        "precompiled native code, which is never accepted",
    );
}

fn controller() -> Offline {
    let offline = Offline::new();
    offline.write("site/rule.yaml", "{parent: {apiVersion: example.com/v1, kind: Site}, module: hook.wasm}");
    offline.write("site/hook.wasm", guest().bytes);
    offline.write("site.yaml", "{apiVersion: example.com/v1, kind: Site, metadata: {name: a}}");
    offline
}

const RENDER: [&str; 4] = ["render", "site", "-f", "site.yaml"];

#[test]
fn a_compile_is_logged_and_a_cache_hit_is_not() {
    let offline = controller().private_cache();
    let runs = [(); 2].map(|()| offline.run(RENDER));
    assert_eq!(runs.map(|run| (run.code, run.stderr.matches("compiled").count())), [(Some(0), 1), (Some(0), 0)]);
}

#[test]
#[cfg(target_os = "linux")]
fn modules_run_where_the_pool_cannot_be_reserved() {
    let offline = controller();
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", r#"ulimit -v 67108864 && exec "$@""#, "sh"]).arg(wasmcontroller_tests::binary()).args(RENDER);
    let output = shell.current_dir(offline.dir()).env("WASMCONTROLLER_CACHE_DIR", "cache").output().unwrap();
    assert_contains(&String::from_utf8_lossy(&output.stderr), "the instance pool cannot be reserved");
    assert!(output.status.success(), "{output:?}");
}
