//! `cargo xtask demo`: the Website example, live on a throwaway control plane.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::{Child, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use wasmcontroller_control_plane::{ControlPlane, Options, cache_dir, tools::GuestRust};

use crate::{
    guests, prerequisites,
    shell::{Run, cargo, command, root, target_dir},
    steps::{self, Stage, Step},
};

const EXAMPLE: &str = "examples/website";
const SAMPLE: &str = "examples/website/website.yaml";
const CHILDREN: &str = "--selector=wasmcontroller.dev/managed-by=website";
const DEADLINE: Duration = Duration::from_secs(180);

/// Builds the host, then runs the demo.
pub fn build_and_run(keep: bool) -> Result<()> {
    eprintln!("==> Building the host. The first build takes several minutes");
    let build = Step::prerequisite("build", || {
        // `--workspace` picks the same features as `cargo xtask test`, so that neither repeats the other's work.
        cargo().args(["build", "--locked", "--workspace", "--bin", "wasmcontroller"]).run()
    });
    let download = Step::prerequisite("tools", prerequisites::install_for_demo);
    steps::run(&[Stage::new(&[build], &[download])])?;
    run(keep)
}

/// Runs the demo with the host that is already built.
pub fn run(keep: bool) -> Result<()> {
    let cache = cache_dir()?;
    let binary = target_dir()?.join("debug/wasmcontroller");
    eprintln!("==> Compiling {EXAMPLE} to WebAssembly");
    let mut build = command(&binary);
    build.envs(GuestRust::find(&cache)?.variables()).env("CARGO_TARGET_DIR", guests::rust_target_dir());
    build.args(["build", EXAMPLE]).run()?;

    eprintln!("==> Starting etcd, kube-apiserver and kube-controller-manager on loopback");
    let plane = ControlPlane::start(&cache, Options::default())?;
    eprintln!("==> Starting the host");
    let mut demo = Demo::start(plane, &binary)?;
    demo.wait_for("the Website API", &["get", "--raw", "/apis/extensions.example.com/v1/websites"])?;
    // The garbage collector would take up to 40 s to notice the new kind.
    demo.plane.restart_controller_manager()?;

    demo.show(&["apply", "-f", SAMPLE])?;
    for kind in ["deployments", "services"] {
        demo.wait_for(&format!("the Website's {kind}"), &["get", kind, CHILDREN, "--output=name"])?;
    }
    demo.wait_for("the Website's status", &["get", "-f", SAMPLE, "--output=jsonpath={.status.url}"])?;
    demo.show(&["get", "websites"])?;
    demo.show(&["get", "deployments,services", CHILDREN])?;
    println!("\nThe host made both from the Website. There is no kubelet here, so no Pod becomes ready.");

    if keep {
        return demo.leave_running();
    }
    eprintln!("==> Cleaning up. `cargo xtask demo --keep` leaves it running");
    Ok(())
}

/// The host is in the control plane's process group, so both stop however this process ends.
struct Demo {
    plane: ControlPlane,
    host: Child,
    host_log: PathBuf,
}

impl Demo {
    fn start(plane: ControlPlane, binary: &Path) -> Result<Self> {
        let controllers = plane.process_group().dir().join("controllers");
        fs::create_dir_all(controllers.join("website"))?;
        for file in ["rule.yaml", "crd.yaml", "website.wasm"] {
            fs::copy(root().join(EXAMPLE).join(file), controllers.join("website").join(file))?;
        }
        plane.kubectl()?.args(["create", "namespace", "wasmcontroller"]).stdout(Stdio::null()).run()?;

        let host_log = plane.process_group().dir().join("host.log");
        let mut host = command(binary);
        host.args(["run", "--namespace", "wasmcontroller", "--kubeconfig"]).arg(plane.kubeconfig());
        host.arg("--controllers").arg(controllers).stdout(Stdio::null()).stderr(File::create(&host_log)?);
        Ok(Self { host: plane.process_group().spawn(&mut host)?, plane, host_log })
    }

    /// Waits until kubectl succeeds and prints something.
    fn wait_for(&mut self, what: &str, args: &[&str]) -> Result<()> {
        let deadline = Instant::now() + DEADLINE;
        loop {
            let output = self.plane.kubectl()?.current_dir(root()).args(args).output()?;
            if output.status.success() && !output.stdout.is_empty() {
                return Ok(());
            }
            if self.host.try_wait()?.is_some() || Instant::now() > deadline {
                bail!("{what} did not appear. The host's log:\n{}", fs::read_to_string(&self.host_log)?);
            }
            thread::sleep(Duration::from_millis(250));
        }
    }

    fn show(&self, args: &[&str]) -> Result<()> {
        println!("\n$ kubectl {}", args.join(" "));
        self.plane.kubectl()?.current_dir(root()).args(args).run()
    }

    fn leave_running(self) -> Result<()> {
        let (kubeconfig, kubectl) = (self.plane.kubeconfig(), self.plane.kubectl()?);
        let process_id = self.plane.leave_running()?;
        println!("\nIt is still running. To use it:\n\n    export KUBECONFIG={}\n", kubeconfig.display());
        println!("A matching kubectl: {}", kubectl.get_program().display());
        println!("The host's log:     {}", self.host_log.display());
        println!("\nTo stop it and remove its files:\n\n    kill {process_id}");
        Ok(())
    }
}
