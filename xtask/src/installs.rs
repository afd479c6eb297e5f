//! Installs the binary outside the checkout in both documented ways, and runs a script controller with each.

use std::{
    env,
    fs::{self, File},
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Stdio,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use wasmcontroller_control_plane::{ControlPlane, Options, cache_dir};

use crate::{
    dist::{self, PACKAGE, Profile},
    shell::{Run, build_dir, cargo, command, root},
};

const DEADLINE: Duration = Duration::from_secs(180);

/// All that `cargo install` finds on `PATH`: Rust, and the C compilers, linkers and wrappers that Rust may be set up
/// with.
const RUST_TOOLCHAIN: [&str; 11] =
    ["cargo", "rustc", "cc", "gcc", "clang", "ar", "as", "ld", "ld.lld", "mold", "sccache"];

/// `cargo xtask dist --check`: the whole check, with release builds.
pub fn check_release() -> Result<()> {
    let archive = dist::build()?;
    install(&archive, Profile::Release)?;
    run_installed()
}

/// Installs the debug build that the tests use, for [`run_installed`].
pub fn install_debug() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let archive = dist::pack(Profile::Debug, folder.path())?;
    install(&archive, Profile::Debug)
}

/// Runs a controller with each of the installed binaries.
pub fn run_installed() -> Result<()> {
    let plane = ControlPlane::start(&cache_dir()?, Options { without_controllers: true, ..Options::default() })?;
    for name in ["git", "archive"] {
        // The copy is outside the checkout, so it cannot depend on a file that is near it.
        let outside = tempfile::tempdir()?;
        command("cp").arg(installed_dir().join(name)).arg(outside.path().join(PACKAGE)).run()?;
        let outcome = run_a_script(&plane, &outside.path().join(PACKAGE), name);
        outcome.with_context(|| format!("with the binary from {name}"))?;
    }
    Ok(fs::remove_dir_all(installed_dir())?)
}

/// Contains the binaries between [`install`] and [`run_installed`], each named after the way that it was installed.
fn installed_dir() -> PathBuf {
    root().join("target/installed")
}

fn install(archive: &Path, profile: Profile) -> Result<()> {
    if installed_dir().exists() {
        fs::remove_dir_all(installed_dir())?;
    }
    fs::create_dir_all(installed_dir())?;
    let scratch = tempfile::tempdir()?;
    fs::copy(from_archive(archive, scratch.path())?, installed_dir().join("archive"))?;
    fs::copy(from_git(profile, scratch.path())?, installed_dir().join("git"))?;
    Ok(())
}

/// Compiles this project's crates from a clone, and reuses the other crates that the checkout has compiled.
fn from_git(profile: Profile, scratch: &Path) -> Result<PathBuf> {
    let url = format!("file://{}", snapshot()?.display());
    let prefix = scratch.join("cargo");
    let mut install = cargo();
    install.args(["install", "--locked", "--git", &url, PACKAGE, "--root"]).arg(&prefix);
    install.current_dir(scratch).env("PATH", folder_with_only_rust(scratch)?);

    // The compiled crates are shared with the checkout. The finished binary goes elsewhere, so that it does not
    // replace the one that tests are running.
    install.env("CARGO_BUILD_BUILD_DIR", build_dir()?).arg("--target-dir").arg(scratch.join("target"));
    // Cargo would give the clone's crates the same file names as the checkout's or an earlier clone's, and mistake one
    // for the other. It hashes the wrapper's path into the file names of workspace members only, and `env` just runs rustc.
    let wrapper = scratch.join("env");
    symlink("/usr/bin/env", &wrapper)?;
    install.env("RUSTC_WORKSPACE_WRAPPER", wrapper).env("CARGO_INCREMENTAL", "0");
    if let Profile::Debug = profile {
        // The tests turn on this feature. Without it, tokio and every crate that uses tokio would be compiled again.
        install.args(["--debug", "--features", "wasmcontroller-sandbox/paused-clock"]);
    }
    install.run()?;
    Ok(prefix.join("bin").join(PACKAGE))
}

/// Makes a folder of links to those programs of [`RUST_TOOLCHAIN`] that are on `PATH`.
fn folder_with_only_rust(scratch: &Path) -> Result<PathBuf> {
    let folder = scratch.join("only-rust");
    fs::create_dir(&folder)?;
    let search_path = env::var_os("PATH").unwrap_or_default();
    for name in RUST_TOOLCHAIN {
        let mut candidates = env::split_paths(&search_path).map(|dir| dir.join(name));
        if let Some(program) = candidates.find(|path| path.is_file()) {
            symlink(program, folder.join(name))?;
        }
    }
    Ok(folder)
}

/// A repository with what `git add --all` would commit now, so that uncommitted work is tested too.
fn snapshot() -> Result<PathBuf> {
    // Cargo keeps a clone of every URL that it has installed from, so this path is the same each time.
    let repository = root().join("target/snapshot.git");
    let git = || {
        let mut git = command("git");
        git.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_INDEX_FILE", repository.join("index"));
        git.env("GIT_DIR", &repository).args(["-c", "user.name=xtask", "-c", "user.email=xtask@localhost"]);
        git
    };
    if repository.exists() {
        fs::remove_dir_all(&repository)?;
    }
    fs::create_dir_all(&repository)?;
    git().args(["init", "--quiet", "--bare", "--initial-branch=main"]).run()?;
    // A test that is building an example has a temporary file in its folder, which may vanish while Git reads it.
    git().env("GIT_WORK_TREE", root()).args(["add", "--all", "--", ".", ":(exclude,glob)**/.tmp*"]).run()?;
    git().env("GIT_WORK_TREE", root()).args(["commit", "--quiet", "--message=Snapshot"]).run()?;
    Ok(repository)
}

fn from_archive(archive: &Path, scratch: &Path) -> Result<PathBuf> {
    let file = archive.file_name().context("the archive has no name")?.to_string_lossy();
    let checksum = format!("{file}.sha256");
    fs::copy(archive, scratch.join(&*file))?;
    fs::copy(archive.with_file_name(&checksum), scratch.join(&checksum))?;
    command("sha256sum").args(["--check", &checksum]).current_dir(scratch).run()?;
    command("tar").args(["--extract", "--file", &file]).current_dir(scratch).run()?;
    Ok(scratch.join(file.trim_end_matches(".tar.gz")).join(PACKAGE))
}

/// Scaffolds a controller, tests it and runs it on the cluster, with an empty home folder and no `PATH`.
fn run_a_script(plane: &ControlPlane, binary: &Path, name: &str) -> Result<()> {
    let home = tempfile::tempdir()?;
    let installed = || {
        let mut installed = command(binary);
        installed.env_clear().env("HOME", home.path()).current_dir(home.path());
        installed
    };
    let controller = format!("controllers/{name}");
    fs::create_dir(home.path().join("controllers"))?;
    installed().args(["new", "--lang=js", &controller]).stdout(Stdio::null()).run()?;
    installed().args(["test", &controller]).run()?;

    plane.kubectl()?.args(["create", "namespace", name]).run()?;
    let sample = fs::read_to_string(home.path().join(&controller).join("sample.yaml"))?;
    let parent = home.path().join("parent.yaml");
    fs::write(&parent, sample.replace("namespace: default", &format!("namespace: {name}")))?;

    let log = home.path().join("host.log");
    let mut host = installed();
    host.args(["run", "--controllers=controllers", "--namespace", name, "--kubeconfig"]).arg(plane.kubeconfig());
    let mut host = plane.process_group().spawn(host.stdout(Stdio::null()).stderr(File::create(&log)?))?;
    let outcome = until_it_succeeds(plane, &["apply", "--filename", &parent.to_string_lossy()])
        .and_then(|()| until_it_succeeds(plane, &["get", "deployment/sample", "--namespace", name]));
    host.kill()?;
    host.wait()?;
    outcome.with_context(|| format!("the host's log:\n{}", fs::read_to_string(&log).unwrap_or_default()))
}

fn until_it_succeeds(plane: &ControlPlane, kubectl_args: &[&str]) -> Result<()> {
    let deadline = Instant::now() + DEADLINE;
    loop {
        let output = plane.kubectl()?.args(kubectl_args).output()?;
        if output.status.success() {
            print!("{}", String::from_utf8_lossy(&output.stdout));
            return Ok(());
        }
        ensure!(Instant::now() < deadline, "kubectl still says: {}", String::from_utf8_lossy(&output.stderr));
        thread::sleep(Duration::from_millis(250));
    }
}
