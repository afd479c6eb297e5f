//! Has the API server call a case's `validate`, `mutate` and `convert`, and waits until it does.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use serde_json::{Value, json};
use wasmcontroller_cluster::User;
use wasmcontroller_core::{
    digest,
    hook::call::HookName,
    json,
    k8s::kind::{Address, Kind},
    rule::admission::Admission,
    webhook::{conversion::parents_crd, registration::configuration},
};
use wasmcontroller_harness::{HOST_NAMESPACE, Webhooks, cases::Case};

use super::{wait_until, webhook_server::WebhookServer};

/// Its value is the hook whose registration a ConfigMap probes.
const PROBE_LABEL: &str = "wasmcontroller.dev/probe";
/// The most that the API server allows.
const TIMEOUT_SECONDS: u64 = 30;

pub struct Registration {
    pub server: Arc<WebhookServer>,
    user: Arc<User>,
    /// The entry that is in force for each hook. One that an earlier case has left is answered with "allowed".
    entries: Mutex<BTreeMap<HookName, Value>>,
}

impl Registration {
    pub fn new(server: Arc<WebhookServer>, user: Arc<User>) -> Self {
        Self { server, user, entries: Mutex::default() }
    }

    /// The CRDs that a case needs. One that its rule converts names the server.
    pub fn crds_of(&self, case: &Case) -> Vec<Value> {
        let (rule, mut crds) = (&case.controller.rule, case.catalog.crds());
        let converted = parents_crd(rule, &case.controller.crds).filter(|_| rule.conversion);
        for crd in crds.iter_mut().filter(|crd| Some(&**crd) == converted) {
            let path = format!("/convert/{}", crd["metadata"]["name"].as_str().unwrap_or_default());
            crd["spec"]["conversion"] = self.server.target.conversion_at(&path);
        }
        crds
    }

    pub async fn register(&self, webhooks: &Arc<Webhooks>) -> Result<(), String> {
        self.server.switch_to(webhooks);
        for hook in Admission::HOOKS {
            let Some(mut entry) = self.server.target.admission_entry(&webhooks.rule, hook) else { continue };
            // A case must not pass, or fail, only because a busy machine answered late.
            entry["failurePolicy"] = "Fail".into();
            entry["timeoutSeconds"] = TIMEOUT_SECONDS.into();
            if self.entries.lock().get(&hook) != Some(&entry) {
                self.put_in_force(hook, &entry).await?;
                self.entries.lock().insert(hook, entry);
            }
        }
        Ok(())
    }

    /// The API server takes a moment to see a new entry. A second one, written with it, refuses a probe once it has.
    async fn put_in_force(&self, hook: HookName, entry: &Value) -> Result<(), String> {
        let path = format!("/probe/{}", digest::sha256(entry.to_string()));
        let address = configuration(hook, HOST_NAMESPACE);
        let webhooks = json!({"webhooks": [entry, self.probe_entry(hook, &path)]});
        let applied = self.user.apply(&address, &address.object_with(json::into_map(webhooks))).await;
        applied.map_err(|error| format!("could not register {hook}: {error}"))?;

        let probe = Address::new(&Kind::config_map(), Some(HOST_NAMESPACE), "probe");
        let object = probe.object_with(json::into_map(json!({"metadata": {"labels": {PROBE_LABEL: hook}}})));
        wait_until(|| async {
            let awaited = format!("the API server to call {hook}");
            match self.user.apply(&probe, &object).await {
                Ok(()) => self.user.delete(&probe).await.map(|()| Some(awaited)).map_err(|error| error.to_string()),
                Err(error) if error.to_string().contains(&format!("denied the request: {path}")) => Ok(None),
                Err(error) => Ok(Some(format!("{awaited}: {error}"))),
            }
        })
        .await
    }

    fn probe_entry(&self, hook: HookName, path: &str) -> Value {
        let rule =
            json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE"]});
        json!({
            "name": "probe.test.wasmcontroller.dev",
            "clientConfig": self.server.target.conversion_at(path)["webhook"]["clientConfig"],
            "rules": [rule],
            "objectSelector": {"matchLabels": {PROBE_LABEL: hook}},
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        })
    }
}
