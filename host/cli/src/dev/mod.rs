//! The host, one controller and a control plane of their own, for as long as someone is working on it.

mod console;
mod reload;
mod stamps;

use std::{
    collections::BTreeSet,
    env,
    path::{self, Path},
    pin::pin,
    sync::Arc,
    thread,
    time::Duration,
};

use anyhow::{Result, ensure};
use tokio::{
    sync::{oneshot, watch},
    time::{sleep, timeout},
};
use wasmcontroller_bundle::{Definition, Loader, Options, RULE_FILE, Source};
use wasmcontroller_cluster::{Accounts, Api, Operations, Settings};
use wasmcontroller_control_plane::{
    ControlPlane, {self as control_plane},
};
use wasmcontroller_core::{
    json::items,
    k8s::{
        kind::Kind,
        reader::{ObjectReader, Query},
    },
    rule::Limits,
    text::one_line,
};
use wasmcontroller_harness::HOST_NAMESPACE;

use self::reload::Reloader;
use crate::controller::{MAX_MEMORY, MAX_TIMEOUT, ModuleArgs};

const CRD_POLL: Duration = Duration::from_millis(500);
const CRD_DEADLINE: Duration = Duration::from_secs(30);

pub async fn run(controller: &Path, args: ModuleArgs, stop: impl Future<Output = ()>) -> Result<()> {
    // Mistakes in the files can be put right while it runs, but not a mistaken path.
    Source::from_path(controller)?;
    let folder = controller.parent().filter(|_| controller.ends_with(RULE_FILE));
    let controller = folder.map_or(controller, |folder| if folder == Path::new("") { Path::new(".") } else { folder });
    let console = console::install();
    let mut stop = pin!(stop);
    tracing::info!("starting a control plane");
    let plane = tokio::select! {
        plane = start_control_plane() => plane?,
        // What has started by then goes with this process.
        () = &mut stop => return Ok(()),
    };
    let outcome = tokio::select! {
        outcome = serve(&plane, controller, args) => outcome,
        () = stop => Ok(()),
    };
    tracing::info!("removing the control plane");
    console.mute();
    outcome
}

async fn start_control_plane() -> Result<ControlPlane> {
    let cache_dir = crate::cache_dir()?;
    let start = move || {
        let plane = ControlPlane::start(&cache_dir, control_plane::Options::default())?;
        let created = plane.kubectl()?.args(["create", "namespace", HOST_NAMESPACE]).output()?;
        ensure!(created.status.success(), "cannot create a namespace: {}", String::from_utf8_lossy(&created.stderr));
        Ok(plane)
    };
    // Unlike a blocking task, a thread does not hold up the process's exit.
    let (sender, receiver) = oneshot::channel();
    thread::spawn(move || drop(sender.send(start())));
    receiver.await?
}

async fn serve(plane: &ControlPlane, controller: &Path, args: ModuleArgs) -> Result<()> {
    let api = Api::connect(Some(&plane.kubeconfig()), None).await?;
    let around = || Some(path::absolute(controller).ok()?.parent()?.to_owned());
    let (cache_dir, controllers_dir) = (crate::cache_dir()?, args.controllers.or_else(around));
    let (sender, folder) = watch::channel(Arc::default());
    let mut reloader = Reloader::new(controller, controllers_dir.clone(), plane.tether(), sender);
    if let Some(definition) = reloader.load().await {
        install_crds(&api, &definition).await;
    }
    print_invitation(plane, controller)?;

    let settings = Settings {
        namespace: HOST_NAMESPACE.into(),
        folder: Some(folder),
        sandbox: crate::new_sandbox()?,
        loader: Loader::new(Options {
            cache_dir,
            controllers_dir,
            registries: Vec::new(),
            plain_http: args.registry.plain_http,
        }),
        caps: Limits {
            memory: MAX_MEMORY.parse().map_err(anyhow::Error::msg)?,
            timeout: MAX_TIMEOUT.parse().map_err(anyhow::Error::msg)?,
        },
        wrap_hook: None,
        operations: Operations { accounts: Accounts::Ignored, ..Operations::default() },
    };
    tokio::select! {
        () = wasmcontroller_cluster::run(api.clone(), settings, std::future::pending()) => Ok(()),
        () = reloader.follow() => Ok(()),
        failure = keep_collector_informed(plane, &api) => failure,
    }
}

/// So that the kubectl line works as soon as it is printed. If they cannot be installed, the host will say why.
async fn install_crds(api: &Api, definition: &Definition) {
    if wasmcontroller_cluster::install_crds(api, &definition.name, &definition.crds).await.is_ok() {
        let established = async {
            while established_crds(api).await.is_none_or(|crds| crds.len() < definition.crds.len()) {
                sleep(CRD_POLL / 10).await;
            }
        };
        let _ = timeout(CRD_DEADLINE, established).await;
    }
}

/// Left alone, the garbage collector can take forty seconds to notice a new CRD, whoever installed it.
async fn keep_collector_informed(plane: &ControlPlane, api: &Api) -> Result<()> {
    let mut known = BTreeSet::new();
    loop {
        if let Some(crds) = established_crds(api).await.filter(|crds| *crds != known) {
            plane.restart_controller_manager()?;
            known = crds;
        }
        sleep(CRD_POLL).await;
    }
}

/// Their uids.
async fn established_crds(api: &Api) -> Option<BTreeSet<String>> {
    let crds =
        ObjectReader::list(api, &Query { kind: Kind::crd(), namespace: None, selector: Default::default() }).await;
    let established = crds.ok()?.into_iter().filter(|crd| {
        items(&crd.value()["status"]["conditions"])
            .iter()
            .any(|it| it["type"] == "Established" && it["status"] == "True")
    });
    Some(established.map(|crd| crd.meta.uid.clone()).collect())
}

fn print_invitation(plane: &ControlPlane, controller: &Path) -> Result<()> {
    let is_on_path =
        env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(|dir| dir.join("kubectl").is_file());
    let kubectl = if is_on_path { "kubectl".into() } else { shell_word(plane.kubectl()?.get_program().as_ref()) };
    let sample = path::absolute(controller.join("sample.yaml"))?;
    let action = if sample.is_file() { format!("apply -f {}", shell_word(&sample)) } else { "api-resources".into() };
    let kubeconfig = shell_word(&plane.kubeconfig());
    eprintln!("\nThe control plane is ready. It runs no Pods, and Ctrl-C removes it. In another terminal:\n");
    // The second line names the kubeconfig too, so that pasted alone it cannot reach a real cluster.
    println!("export KUBECONFIG={kubeconfig}\n{kubectl} --kubeconfig {kubeconfig} {action}");
    eprintln!();
    Ok(())
}

fn shell_word(path: &Path) -> String {
    let text = one_line(&path.to_string_lossy());
    let is_plain = text.chars().all(|character| character.is_alphanumeric() || "/._-".contains(character));
    if is_plain { text } else { format!("'{}'", text.replace('\'', r"'\''")) }
}
