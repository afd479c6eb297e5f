//! Watches Namespaces, and keeps one task running for each tenant.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use tokio::{
    sync::{Notify, watch},
    task::{AbortHandle, JoinSet},
    time::sleep,
};
use wasmcontroller_core::{
    k8s::{kind::Kind, object::Object},
    marks::TENANT_LABEL,
    text::one_line,
};

use super::{NamespaceState, Tenant, in_background};
use crate::{
    cache::{Health, View},
    client::{Api, ApiError, Detail},
    settings::TenantSettings,
    shared::Shared,
};

/// The pause after a request failed, or a task panicked.
const RETRY_DELAY: Duration = Duration::from_secs(2);

struct Running {
    uid: String,
    state: watch::Sender<NamespaceState>,
    task: AbortHandle,
}

/// Never returns. Runs `serve` for each tenant, until it ends by itself or the Namespace has gone.
///
/// `serve` should end once its Namespace is no longer selected. It also runs once for each of `former` that is not.
pub async fn for_each<F: Future<Output = ()> + Send + 'static>(
    shared: &Shared,
    mut former: BTreeSet<String>,
    serve: impl Fn(Arc<Shared>) -> F,
) {
    let Some(settings) = &shared.settings.operations.tenants else { return std::future::pending().await };
    let namespaces = shared.watches.open(&shared.api, &Kind::namespace(), None, View::Metadata);
    let changed = Arc::new(Notify::new());
    let notify = changed.clone();
    let _listener = namespaces.listen(move |_| notify.notify_one());
    let mut health = namespaces.health();
    health.mark_changed();

    let (mut tasks, mut running) = (JoinSet::new(), HashMap::<String, Running>::new());
    loop {
        let mut still_running = HashMap::new();
        // The host's own namespace has the administrator's rules, whatever its labels.
        for namespace in namespaces.filter(|namespace| namespace.address.name != shared.settings.namespace) {
            let name = &namespace.address.name;
            let state = state_of(&namespace, settings);
            let known = running.get(name).is_some_and(|it| it.uid == namespace.meta.uid && !it.task.is_finished());
            if known && let Some(tenant) = running.remove(name) {
                tenant.state.send_if_modified(|current| std::mem::replace(current, state) != state);
                still_running.insert(name.clone(), tenant);
            } else if former.remove(name) || state.is_selected {
                let (sender, receiver) = watch::channel(state);
                let tenant = Tenant::new(name, receiver, &shared.settings.sandbox, &settings.allowed_hosts);
                let (work, owned_name) = (serve(shared.for_tenant(tenant)), name.clone());
                let task = tasks.spawn(async move { in_background(&owned_name, work).await });
                still_running.insert(name.clone(), Running { uid: namespace.meta.uid.clone(), state: sender, task });
            }
        }
        for (name, ended) in std::mem::replace(&mut running, still_running) {
            ended.task.abort();
            shared.settings.loader.forget_tenant(&name).await;
        }

        tokio::select! {
            () = changed.notified() => {}
            Some(ended) = tasks.join_next() => {
                if ended.is_err_and(|error| error.is_panic()) {
                    sleep(RETRY_DELAY).await;
                }
            }
            Ok(()) = health.changed() => {
                if let Health::Failing { message, .. } = &*health.borrow() {
                    tracing::error!("tenants are not being followed: {}", one_line(message));
                }
            }
        }
    }
}

/// The namespaces that may have lost their label while no host ran, and whose rules must then be retired.
pub async fn possibly_former(shared: &Shared) -> BTreeSet<String> {
    if shared.settings.operations.tenants.is_none() {
        return BTreeSet::new();
    }
    loop {
        let error = match with_statuses(&shared.api, &shared.settings.namespace).await {
            Ok(namespaces) => return namespaces,
            Err(error) => error,
        };
        tracing::warn!("could not look for former tenants: {}", one_line(&error.to_string()));
        // A host may have been given its rights to ConfigMaps one namespace at a time.
        if error.code() == Some(403) {
            return BTreeSet::new();
        }
        sleep(RETRY_DELAY).await;
    }
}

/// The namespaces that have a status from the host in `host_namespace`.
pub async fn with_statuses(api: &Api, host_namespace: &str) -> Result<BTreeSet<String>, ApiError> {
    let (kind, selector) = (Kind::config_map(), format!("{TENANT_LABEL}={host_namespace}"));
    let (mut pages, mut namespaces) = (api.pages(&kind, None, &selector, Detail::Metadata), BTreeSet::new());
    while let Some(page) = pages.next().await? {
        namespaces.extend(page.iter().filter_map(|status| status.address.namespace.clone()));
    }
    namespaces.remove(host_namespace);
    Ok(namespaces)
}

fn state_of(namespace: &Object, settings: &TenantSettings) -> NamespaceState {
    NamespaceState {
        is_selected: settings.selector.matches(&namespace.meta.labels),
        is_terminating: namespace.is_terminating(),
    }
}
