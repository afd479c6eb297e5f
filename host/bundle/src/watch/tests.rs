use std::{collections::BTreeSet, fs, io::Write, os::unix::fs::symlink, path::PathBuf};

use tempfile::{TempDir, tempdir};

use super::{
    scanner::{GRACE, Progress, SETTLE},
    *,
};
use crate::{
    embed,
    tests::{component, rule, write},
};

/// A controllers folder, `dir`, with the controller `site`.
struct Folder {
    root: TempDir,
    dir: PathBuf,
}

fn folder() -> Folder {
    let root = tempdir().unwrap();
    let dir = root.path().join("dir");
    write_site(&dir, "1s");
    Folder { root, dir }
}

fn site_rule(resync: &str) -> String {
    format!("{}resync: {resync}\n", rule("hook.js"))
}

fn write_site(dir: &Path, resync: &str) {
    write(dir, "site/hook.js", "1");
    write(dir, "site/rule.yaml", site_rule(resync));
}

/// Each entry with its rule's `resync` in seconds, or with "!" if it does not load.
fn summary(snapshot: &Snapshot) -> String {
    let entries =
        snapshot.entries.iter().map(|(name, source)| match source.clone().and_then(|source| source.define()) {
            Ok(definition) => format!("{name}={}", definition.rule.resync.map_or(0, |period| period.0.as_secs())),
            Err(_) => format!("{name}!"),
        });
    entries.collect::<Vec<_>>().join(" ")
}

/// A scanner on a clock that the test moves.
struct Stepped {
    scanner: Scanner,
    now: Instant,
}

impl Stepped {
    fn new(folder: &Folder) -> Self {
        Self { scanner: Scanner::new(folder.dir.clone()).unwrap(), now: Instant::now() }
    }

    fn after(&mut self, time: Duration) -> String {
        for step in [Duration::ZERO, time] {
            self.now += step;
            _ = self.scanner.scan(self.now, &BTreeSet::new());
        }
        summary(&self.scanner.snapshot())
    }
}

#[test]
fn only_controllers_are_listed() {
    let folder = folder();
    let whole = embed(&component("a"), rule("a.wasm").as_bytes(), None).unwrap();
    for name in ["one.wasm", ".hidden.wasm", "one.wasm~", "#one.wasm", "one.wasm.tmp"] {
        write(&folder.dir, name, &whole);
    }
    for name in ["target/rule.yaml", "node_modules/rule.yaml", ".git/rule.yaml", "docs/README.md", "README.md"] {
        write(&folder.dir, name, "x");
    }
    write(&folder.dir, "plain.wasm", component("a"));
    write(&folder.dir, "corrupt.wasm", "x");
    write(&folder.dir, "misnamed/rule.yml", "x");
    let mut stepped = Stepped::new(&folder);
    assert_eq!(stepped.after(GRACE), "corrupt.wasm! misnamed! one.wasm=0 site=1");
    let watched = stepped.scanner.folders();
    assert!(!watched.iter().any(|path| path.ends_with("target") || path.ends_with("node_modules")), "{watched:?}");
}

#[test]
fn a_file_that_is_away_or_empty_for_a_moment_is_not_missed() {
    let folder = folder();
    let mut stepped = Stepped::new(&folder);
    for name in ["site/rule.yaml", "site/hook.js"] {
        let (path, backup) = (folder.dir.join(name), folder.dir.join(format!("{name}~")));
        let before = stepped.scanner.snapshot();
        fs::rename(&path, &backup).unwrap();
        stepped.after(GRACE / 2);
        assert_eq!(stepped.scanner.snapshot(), before);
        fs::write(&path, "").unwrap();
        stepped.after(GRACE / 2);
        assert_eq!(stepped.scanner.snapshot(), before);
        fs::rename(&backup, &path).unwrap();
        assert_eq!(stepped.after(SETTLE), "site=1");
    }
    fs::remove_dir_all(folder.dir.join("site")).unwrap();
    assert_eq!(stepped.after(GRACE), "");
}

#[test]
fn a_module_cut_anywhere_is_an_error_and_never_an_absence() {
    let folder = folder();
    let whole = embed(&component("a"), rule("a.wasm").as_bytes(), Some(b"")).unwrap();
    write(&folder.dir, "one.wasm", &whole);
    let mut stepped = Stepped::new(&folder);
    for length in 0..whole.len() {
        write(&folder.dir, "one.wasm", &whole[..length]);
        assert_eq!(stepped.after(GRACE), "one.wasm! site=1", "{length}");
    }
    write(&folder.dir, "one.wasm", &whole);
    assert_eq!(stepped.after(SETTLE), "one.wasm=0 site=1");
}

#[test]
fn an_entry_that_keeps_changing_delays_no_other() {
    let folder = folder();
    let mut stepped = Stepped::new(&folder);
    write_site(&folder.dir, "2s");
    for length in 1..4 {
        write(&folder.dir, "growing.wasm", "x".repeat(length));
        stepped.after(SETTLE / 2);
    }
    assert_eq!(summary(&stepped.scanner.snapshot()), "site=2");
}

#[test]
fn an_unreadable_folder_removes_nothing_however_long_it_lasts() {
    let folder = folder();
    let mut stepped = Stepped::new(&folder);
    fs::remove_dir_all(&folder.dir).unwrap();
    assert_eq!(stepped.after(100 * GRACE), "site=1");
    fs::create_dir(&folder.dir).unwrap();
    assert_eq!(stepped.after(GRACE / 2), "site=1");
    write_site(&folder.dir, "2s");
    assert_eq!(stepped.after(SETTLE), "site=2");
}

#[test]
fn a_rescan_reads_no_module_again_and_rings_no_alarm() {
    let folder = folder();
    write(&folder.dir, "one.wasm", embed(&component("a"), rule("a.wasm").as_bytes(), None).unwrap());
    let mut stepped = Stepped::new(&folder);
    let mut alarm = Alarm::new();
    alarm.watch(&folder.dir, stepped.scanner.folders());
    let before = stepped.scanner.snapshot();
    stepped.after(10 * RESCAN);
    assert_eq!(stepped.scanner.scan(stepped.now, &BTreeSet::new()), Ok(Progress::Settled));
    for (before, after) in before.entries.values().zip(stepped.scanner.snapshot().entries.values()) {
        assert!(Arc::ptr_eq(&before.as_ref().unwrap().0, &after.as_ref().unwrap().0));
    }
    assert!(!alarm.wait(TICK));
}

#[test]
fn every_way_of_changing_a_controller_rings_the_alarm_and_is_read() {
    let folder = folder();
    let (root, dir) = (folder.root.path(), &folder.dir);
    let relink = |target: &str, link: &Path| {
        symlink(target, root.join("link")).unwrap();
        fs::rename(root.join("link"), link).unwrap();
    };
    let mut stepped = Stepped::new(&folder);
    let mut expect = |summary: &str, change: &dyn Fn()| {
        let mut alarm = Alarm::new();
        alarm.watch(dir, stepped.scanner.folders());
        change();
        assert!(alarm.wait(Duration::from_secs(60)), "{summary}");
        assert_eq!(stepped.after(SETTLE), summary);
    };
    expect("site=2", &|| write_site(dir, "2s"));
    expect("site=3", &|| {
        write_site(&root.join("next"), "3s");
        fs::rename(dir, root.join("old")).unwrap();
        fs::rename(root.join("next"), dir).unwrap();
    });
    // The layout of a mounted volume.
    expect("site=4", &|| {
        fs::remove_dir_all(dir.join("site")).unwrap();
        write_site(&dir.join("..1"), "4s");
        relink("..1", &dir.join("..data"));
        relink("..data/site", &dir.join("site"));
    });
    write_site(&dir.join("..2"), "5s");
    expect("site=5", &|| relink("..2", &dir.join("..data")));
    expect("site=6", &|| write_site(&dir.join("..2"), "6s"));
    // A link to a file elsewhere.
    write(root, "elsewhere/rule.yaml", site_rule("7s"));
    expect("site=7", &|| relink("../../../elsewhere/rule.yaml", &dir.join("site/rule.yaml")));
    expect("site=8", &|| write(root, "elsewhere/rule.yaml", site_rule("8s")));
    // The folder itself as a link, as git-sync keeps it.
    write_site(&root.join("a"), "9s");
    write_site(&root.join("b"), "10s");
    expect("site=9", &|| {
        fs::remove_dir_all(dir).unwrap();
        relink("a", dir);
    });
    expect("site=10", &|| relink("b", dir));
}

#[cfg(target_os = "linux")]
#[test]
fn a_file_is_not_read_while_its_writer_has_it_open() {
    let folder = folder();
    let mut scanner = Scanner::new(folder.dir.clone()).unwrap();
    let mut alarm = Alarm::new();
    alarm.watch(&folder.dir, scanner.folders());
    let mut settle = |writers: usize| {
        while alarm.being_written().len() != writers {
            assert!(alarm.wait(Duration::from_secs(60)));
        }
        for time in [Instant::now(), Instant::now() + 2 * GRACE] {
            scanner.scan(time, &alarm.being_written()).unwrap();
        }
        summary(&scanner.snapshot())
    };
    let mut file = fs::File::create(folder.dir.join("site/rule.yaml")).unwrap();
    file.write_all(rule("hook.js").as_bytes()).unwrap();
    assert_eq!(settle(1), "site=1");
    file.write_all(b"resync: 2s").unwrap();
    drop(file);
    assert_eq!(settle(0), "site=2");
}

#[tokio::test]
async fn snapshots_follow_rules_and_plain_modules() {
    let folder = folder();
    assert!(watch_folder(folder.dir.join("absent")).is_err());
    let mut snapshots = watch_folder(&folder.dir).unwrap();
    assert_eq!(summary(&snapshots.borrow_and_update()), "site=1");
    let mut next = async || {
        tokio::time::timeout(Duration::from_secs(60), snapshots.changed()).await.unwrap().unwrap();
        summary(&snapshots.borrow_and_update())
    };
    write(&folder.dir, "site/rule.yaml", site_rule("2s"));
    assert_eq!(next().await, "site=2");
    for export in ["a", "b", "b"] {
        write(&folder.dir, "plain.wasm", component(export));
        assert_eq!(next().await, "site=2");
    }
}
