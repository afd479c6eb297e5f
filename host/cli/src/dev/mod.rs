//! `dev`: starts a throwaway control plane, and runs the host on it with one controller.

mod console;
mod reload;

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
use wasmcontroller_cluster::{Accounts, Api, Operations, Settings, WebhookSettings, inspect::list_rules};
use wasmcontroller_control_plane::{self as control_plane, ControlPlane};
use wasmcontroller_core::{
    k8s::{
        kind::Kind,
        reader::{ObjectReader, Query},
    },
    rule::Limits,
};
use wasmcontroller_harness::HOST_NAMESPACE;

use self::reload::Reloader;
use crate::{
    allow_http::AllowHttpArgs,
    controller::{MAX_MEMORY, MAX_TIMEOUT, ModuleArgs},
    terminal::{printable, shell_quote},
    test_cluster::is_established,
};

const CRD_POLL_INTERVAL: Duration = Duration::from_millis(500);
const CRD_DEADLINE: Duration = Duration::from_secs(30);

pub async fn run(
    controller: &Path,
    args: ModuleArgs,
    http: AllowHttpArgs,
    stop: impl Future<Output = ()>,
) -> Result<()> {
    // A wrong path ends the command. An error in a file does not, because the user can correct it while `dev` runs.
    Source::from_path(controller)?;
    let controller = folder_if_rule_file(controller);
    let console = console::install();
    let mut stop = pin!(stop);
    tracing::info!("starting a control plane");
    let plane = tokio::select! {
        plane = start_control_plane() => plane?,
        // The servers that have already started are killed when this process exits.
        () = &mut stop => return Ok(()),
    };
    let outcome = tokio::select! {
        outcome = run_host(&plane, controller, args, http) => outcome,
        () = stop => Ok(()),
    };
    tracing::info!("removing the control plane");
    console.mute();
    outcome
}

/// `dev DIR/rule.yaml` means the same as `dev DIR`.
fn folder_if_rule_file(controller: &Path) -> &Path {
    if !controller.ends_with(RULE_FILE) {
        return controller;
    }
    match controller.parent() {
        Some(folder) if !folder.as_os_str().is_empty() => folder,
        _ => Path::new("."),
    }
}

async fn start_control_plane() -> Result<ControlPlane> {
    let cache_dir = crate::cache_dir()?;
    let start = move || {
        let plane = ControlPlane::start(&cache_dir, control_plane::Options::default())?;
        let created = plane.kubectl()?.args(["create", "namespace", HOST_NAMESPACE]).output()?;
        ensure!(created.status.success(), "cannot create a namespace: {}", String::from_utf8_lossy(&created.stderr));
        Ok(plane)
    };
    // This is a thread because the runtime would wait for a blocking task before the process could exit.
    let (sender, receiver) = oneshot::channel();
    thread::spawn(move || drop(sender.send(start())));
    receiver.await?
}

async fn run_host(plane: &ControlPlane, controller: &Path, args: ModuleArgs, http: AllowHttpArgs) -> Result<()> {
    let api = Api::connect(Some(&plane.kubeconfig()), None).await?;
    let cache_dir = crate::cache_dir()?;
    let controllers_dir = args.controllers_dir(controller);
    let (sender, folder) = watch::channel(Arc::default());
    let mut reloader = Reloader::new(controller, controllers_dir.clone(), plane.process_group(), sender);
    let definition = reloader.load().await;
    let has_webhooks = definition.as_ref().is_some_and(|definition| !definition.rule.webhooks().is_empty());
    if let Some(definition) = definition.as_ref().filter(|_| !has_webhooks) {
        install_crds(&api, definition).await;
    }
    let print_commands_when_ready = async {
        if has_webhooks {
            wait_for_rule(&api).await;
        }
        print_kubectl_commands(plane, controller)?;
        std::future::pending().await
    };

    let memory = MAX_MEMORY.parse().map_err(anyhow::Error::msg)?;
    let settings = Settings {
        namespace: HOST_NAMESPACE.into(),
        folder: Some(folder),
        sandbox: crate::new_sandbox()?,
        endpoint_client: http.client(),
        loader: Loader::new(Options {
            cache_dir,
            controllers_dir,
            plain_http: args.registry.plain_http,
            ..Options::default()
        }),
        caps: Limits { memory, timeout: MAX_TIMEOUT.parse().map_err(anyhow::Error::msg)? },
        call_memory: crate::call_memory(None, memory),
        wrap_hook: None,
        operations: Operations {
            accounts: Accounts::Ignored,
            webhooks: Some(WebhookSettings::on_loopback()?),
            may_drop_fields: true,
            ..Operations::default()
        },
    };
    tokio::select! {
        biased;
        failure = print_commands_when_ready => failure,
        () = wasmcontroller_cluster::run(api.clone(), settings, std::future::pending()) => Ok(()),
        () = reloader.watch_files() => Ok(()),
        failure = restart_garbage_collector_for_new_crds(plane, &api) => failure,
    }
}

/// Installs the CRDs before the host would, so that the kubectl command works as soon as it is printed. A failure is
/// ignored here, because the host tries again and reports it.
async fn install_crds(api: &Api, definition: &Definition) {
    if wasmcontroller_cluster::install_crds(api, definition).await.is_err() {
        return;
    }
    let all_established = async {
        while established_crd_uids(api).await.is_none_or(|uids| uids.len() < definition.crds.len()) {
            sleep(CRD_POLL_INTERVAL / 10).await;
        }
    };
    let _ = timeout(CRD_DEADLINE, all_established).await;
}

/// An object that was applied before the rule runs would not meet its webhooks.
async fn wait_for_rule(api: &Api) {
    let has_started = async {
        while !list_rules(api, HOST_NAMESPACE)
            .await
            .is_ok_and(|rules| rules.iter().any(|it| it.is_running() || it.state == "Failed"))
        {
            sleep(CRD_POLL_INTERVAL / 5).await;
        }
    };
    let _ = timeout(CRD_DEADLINE, has_started).await;
}

/// Without a restart, the garbage collector can take forty seconds to notice a new CRD. This also covers CRDs that the
/// user applies. Returns only on an error.
async fn restart_garbage_collector_for_new_crds(plane: &ControlPlane, api: &Api) -> Result<()> {
    let mut known = BTreeSet::new();
    loop {
        if let Some(uids) = established_crd_uids(api).await
            && uids != known
        {
            plane.restart_controller_manager()?;
            known = uids;
        }
        sleep(CRD_POLL_INTERVAL).await;
    }
}

/// Returns `None` if the CRDs cannot be listed.
async fn established_crd_uids(api: &Api) -> Option<BTreeSet<String>> {
    let all_crds = Query { kind: Kind::crd(), namespace: None, selector: Default::default() };
    let crds = ObjectReader::list(api, &all_crds).await.ok()?;
    Some(crds.iter().filter(|crd| is_established(&crd.value())).map(|crd| crd.meta.uid.clone()).collect())
}

/// Tells the user how to use the control plane from another terminal.
fn print_kubectl_commands(plane: &ControlPlane, controller: &Path) -> Result<()> {
    let quoted = |path: &Path| shell_quote(&printable(path));
    let search_path = env::var_os("PATH").unwrap_or_default();
    let is_on_path = env::split_paths(&search_path).any(|dir| dir.join("kubectl").is_file());
    let kubectl = if is_on_path { "kubectl".into() } else { quoted(plane.kubectl()?.get_program().as_ref()) };
    let sample = path::absolute(controller.join("sample.yaml"))?;
    let action = if sample.is_file() { format!("apply -f {}", quoted(&sample)) } else { "api-resources".into() };
    let kubeconfig = quoted(&plane.kubeconfig());

    eprintln!("\nThe control plane is ready. It runs no Pods, and Ctrl-C removes it. In another terminal:\n");
    // The second line names the kubeconfig too, so that it cannot act on a real cluster if it is pasted alone.
    println!("export KUBECONFIG={kubeconfig}\n{kubectl} --kubeconfig {kubeconfig} {action}");
    eprintln!();
    Ok(())
}
