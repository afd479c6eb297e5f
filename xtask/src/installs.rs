//! Installs the binary outside the checkout in both documented ways, and runs a script controller with each.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::Stdio,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use wasmcontroller_control_plane::{ControlPlane, Options, cache_dir};

use crate::{
    dist::{self, PACKAGE},
    shell::{Run, cargo, command, root},
};

const DEADLINE: Duration = Duration::from_secs(180);

pub fn check() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let binaries = [("git", from_git(scratch.path())?), ("archive", from_archive(scratch.path())?)];
    let plane = ControlPlane::start(&cache_dir()?, Options { without_controllers: true, ..Options::default() })?;
    for (name, binary) in binaries {
        run_a_script(&plane, &binary, name).with_context(|| format!("with the binary from {name}"))?;
    }
    Ok(())
}

fn from_git(scratch: &Path) -> Result<PathBuf> {
    let (url, prefix) = (format!("file://{}", snapshot()?.display()), scratch.join("cargo"));
    let mut install = cargo();
    install.args(["install", "--locked", "--git", &url, PACKAGE, "--root"]).arg(&prefix);
    // Sharing the target folder with `dist` builds the dependencies once.
    install.arg("--target-dir").arg(dist::target_dir()).current_dir(scratch);
    forget_our_crates()?;
    let installed = install.run();
    forget_our_crates()?;
    installed.map(|()| prefix.join("bin").join(PACKAGE))
}

/// In one target folder, cargo takes the clone's crates and the checkout's for each other, and builds only the first.
fn forget_our_crates() -> Result<()> {
    cargo().args(["clean", "--quiet", "--release", "--workspace", "--target-dir"]).arg(dist::target_dir()).run()
}

/// A repository with what `git add --all` would commit now, so that uncommitted work is tested too.
fn snapshot() -> Result<PathBuf> {
    let repository = dist::target_dir().join("snapshot.git");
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
    git().env("GIT_WORK_TREE", root()).args(["add", "--all"]).run()?;
    git().env("GIT_WORK_TREE", root()).args(["commit", "--quiet", "--message=Snapshot"]).run()?;
    Ok(repository)
}

fn from_archive(scratch: &Path) -> Result<PathBuf> {
    let archive = dist::build()?;
    let file = archive.file_name().context("the archive has no name")?.to_string_lossy();
    let checksum = format!("{file}.sha256");
    fs::copy(&archive, scratch.join(&*file))?;
    fs::copy(archive.with_file_name(&checksum), scratch.join(&checksum))?;
    command("sha256sum").args(["--check", &checksum]).current_dir(scratch).run()?;
    command("tar").args(["--extract", "--file", &file]).current_dir(scratch).run()?;
    Ok(scratch.join(file.trim_end_matches(".tar.gz")).join(PACKAGE))
}

/// With an empty home and no other program in reach: scaffolds a controller, tests it, and runs it on the cluster.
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
    let mut host = plane.tether().spawn(host.stdout(Stdio::null()).stderr(File::create(&log)?))?;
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
