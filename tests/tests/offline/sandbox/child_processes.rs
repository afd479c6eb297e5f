//! The child processes that parse scripts and compile modules. javascript.rs tests the results of parsing.

use std::{path::PathBuf, process::Command};

use wasmcontroller_sandbox::{CHILD_SUBCOMMAND, LoadError};
use wasmcontroller_tests::Offline;

use super::*;

#[test]
fn the_subcommand_is_in_no_help_and_no_completion_script() {
    let offline = Offline::new();
    let mut outputs = vec![offline.run(["--help"]).succeeds()];
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        outputs.push(offline.run(["completions", shell]).succeeds());
    }
    for output in outputs {
        assert_contains(&output, "render");
        assert!(!output.contains(CHILD_SUBCOMMAND), "{output}");
    }
}

async fn load_with_parser(parser: &Path) -> LoadError {
    let sandbox = Sandbox::new(&shared_cache(), HostBinary::At(parser.to_owned())).unwrap();
    sandbox.load(module("hook.js", "")).await.err().unwrap()
}

#[tokio::test]
async fn a_parser_that_cannot_start_is_not_blamed_on_the_script() {
    let error = load_with_parser(&shared_cache().join("no-such-binary")).await;
    assert!(error.is_transient());
    assert_contains(&error.to_string(), "hook.js: cannot run the parser: ");
}

#[tokio::test]
async fn the_script_is_blamed_only_if_the_parser_ends_as_it_does_over_a_limit() {
    let offline = Offline::new();
    for (last_command, is_blamed) in [
        ("exit 0", false),
        ("exit 1", false),
        ("kill -KILL $$", false),
        ("kill -TERM $$", false),
        ("exit 3", true),
        ("kill -ABRT $$", true),
        ("kill -XCPU $$", true),
    ] {
        let script = format!("#!/bin/sh\nulimit -c 0\ncat > /dev/null\n{last_command}\n");
        let parser = write_executable(&offline, &script);

        let error = load_with_parser(&parser).await;

        assert_eq!(error.is_transient(), !is_blamed, "{last_command}: {error}");
        let cause = if is_blamed { "the script is nested too deeply" } else { "cannot run the parser" };
        assert_contains(&error.to_string(), cause);
    }
}

#[tokio::test]
async fn a_module_is_compiled_again_only_if_it_was_not_to_blame_even_with_no_cache_folder() {
    for (last_command, cause, runs) in [
        ("kill -XCPU $$", "compiling the module takes over 31 s of CPU time, the limit for one of its size", 1),
        ("kill -ABRT $$", "compiling the module takes over 177 MiB of memory, the limit for one of its size", 1),
        ("kill -KILL $$", "cannot run the compiler", 2),
        ("kill -HUP $$", "cannot run the compiler", 2),
        ("exit 0", "cannot run the compiler", 2),
    ] {
        let offline = Offline::new();
        let count = offline.write("runs", "");
        let script = format!("#!/bin/sh\nulimit -c 0\necho >> {}\n{last_command}\n", count.display());
        let sandbox = Sandbox::new(&count.join("cache"), HostBinary::At(write_executable(&offline, &script))).unwrap();
        for _ in 0..2 {
            let error = sandbox.load(wat::command("", "")).await.err().unwrap();
            assert_contains(&error.to_string(), cause);
            assert_eq!(error.is_transient(), runs == 2);
        }
        assert_eq!(std::fs::read_to_string(count).unwrap().lines().count(), runs, "{last_command}");
    }
}

#[tokio::test]
async fn a_tenants_compile_is_stopped_for_one_of_the_administrators_that_needs_its_memory_and_then_starts_again() {
    let offline = Offline::new();
    let starts = offline.write("starts", "");
    let script = format!("#!/bin/sh\ncase $2 in *Low*) echo >> {}; exec sleep 600; esac\n", starts.display());
    let sandbox = Sandbox::new(&starts.join("cache"), HostBinary::At(write_executable(&offline, &script))).unwrap();
    // There is no room for two of this size.
    let large = |letter: &str| wat::command(&format!("(@custom \"padding\" \"{}\")", letter.repeat(8 << 20)), "");
    let until_started = async |times: usize| {
        while std::fs::read_to_string(&starts).unwrap().lines().count() < times {
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
    };

    let as_administrator = async {
        until_started(1).await;
        assert_contains(&sandbox.load(large("a")).await.err().unwrap().to_string(), "it gave no code");
        until_started(2).await;
    };
    let tenants = sandbox.for_tenant();
    tokio::select! {
        () = as_administrator => {}
        loaded = tenants.load(large("t")) => panic!("the tenant's compile ended: {:?}", loaded.err()),
    }
}

/// `install` writes the file, because a process that another test forks could inherit a descriptor that this one had
/// open for writing. Running the file would then fail with ETXTBSY.
fn write_executable(offline: &Offline, script: &str) -> PathBuf {
    let (source, executable) = (offline.write("parser.sh", script), offline.dir().join("parser"));
    assert!(Command::new("install").arg(source).arg(&executable).status().unwrap().success());
    executable
}

#[cfg(target_os = "linux")]
mod linux {
    use std::{fs, io::Write, process::Stdio};

    use wasmcontroller_tests::eventually;

    use super::*;

    #[test]
    fn the_parser_limits_itself_and_starts_no_async_runtime() {
        let offline = Offline::new();
        // The parser waits for its request for as long as stdin is open.
        let job = r#"{"work": "Parse", "priority": "Normal", "mebibytes": 512, "cpu_seconds": 10}"#;
        let mut parser = offline.command().args([CHILD_SUBCOMMAND, job]).stdin(Stdio::piped()).spawn().unwrap();
        let proc = Path::new("/proc").join(parser.id().to_string());

        // The main thread, the one that limits wall-clock time, and the one that parses.
        let threads = || fs::read_dir(proc.join("task")).unwrap().count();
        eventually("the parser's three threads", threads, |&threads| threads == 3);
        let limits = fs::read_to_string(proc.join("limits")).unwrap();
        let limits = limits.split_whitespace().collect::<Vec<_>>().join(" ");
        for limit in ["Max cpu time 10 ", "Max data size 536870912 ", "Max core file size 0 "] {
            assert_contains(&limits, limit);
        }

        drop(parser.stdin.take());
        assert_eq!(parser.wait().unwrap().code(), Some(1));
    }

    #[test]
    fn scripts_still_parse_after_an_upgrade_replaces_the_binary() {
        let offline = Offline::new();
        offline.write("site/rule.yaml", "{parent: {apiVersion: example.com/v1, kind: Site}, module: hook.ts}");
        offline.write("site/hook.ts", "export function sync(): object { console.log('parsed and run'); return {} }");
        // A hard link must be on the binary's own file system.
        let bin = tempfile::tempdir_in(binary().parent().unwrap()).unwrap();
        let installed = bin.path().join("wasmcontroller");
        fs::hard_link(binary(), &installed).unwrap();

        // `render` loads the script only after it has read all of stdin.
        let mut render = Command::new(&installed)
            .args(["render", "site", "-f", "-"])
            .current_dir(offline.dir())
            .env_clear()
            .env("WASMCONTROLLER_CACHE_DIR", shared_cache())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        fs::remove_file(&installed).unwrap();
        fs::write(&installed, "another release").unwrap();
        let parent = "{apiVersion: example.com/v1, kind: Site, metadata: {name: a}}";
        render.stdin.take().unwrap().write_all(parent.as_bytes()).unwrap();

        let output = render.wait_with_output().unwrap();
        assert!(output.status.success(), "{output:?}");
        assert_contains(&String::from_utf8_lossy(&output.stderr), "parsed and run");
    }
}
