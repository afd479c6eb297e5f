//! Rules in tenants' namespaces. docs/security.md lists what a tenant can and cannot do, and each line has a test here.

mod commands;
mod confinement;
mod forgeries;
mod limits;
mod membership;

use wasmcontroller_tests::*;

use crate::host::{CONFIG_MAPS, hook, puppet, widget_rule};

pub const ACCOUNT: &str = "wasmcontroller-tenant";
/// The label is in the test's group, so no test's host takes another's tenants.
const TENANT_LABEL: &str = "$GROUP/tenant";

/// A host whose tenants are those of [`add_tenant`].
pub fn host(test: &Test) -> HostBuilder {
    test.host().args(["--tenant-namespaces", &test.expand(TENANT_LABEL)])
}

/// A labelled namespace, whose account may do anything there with Widgets, ConfigMaps and events.
pub fn add_tenant(test: &Test, suffix: &str) -> Api {
    let tenant = test.add_namespace(suffix);
    grant(&tenant, "widgets, widgets/status, configmaps, events");
    set_label(&tenant, true);
    tenant
}

pub fn set_label(tenant: &Api, is_tenant: bool) {
    let labels = json!({TENANT_LABEL: is_tenant.then_some("true")});
    tenant.merge_patch(NAMESPACE.named(tenant.namespace()), json!({"metadata": {"labels": labels}}));
}

fn grant(tenant: &Api, resources: &str) {
    let rule = format!("{{apiGroups: ['', test.example.com, events.k8s.io], resources: [{resources}], verbs: ['*']}}");
    tenant.apply(ROLE.object(ACCOUNT, format!("rules: [{rule}]")));
    let subject = json!({"kind": "ServiceAccount", "name": ACCOUNT, "namespace": tenant.namespace()});
    let binding = json!({"subjects": [subject], "roleRef": {"kind": "Role", "name": ACCOUNT}});
    tenant.apply(ROLE_BINDING.object(ACCOUNT, binding));
}

fn user_of(tenant: &Api) -> String {
    format!("system:serviceaccount:{}:{ACCOUNT}", tenant.namespace())
}

/// A [`puppet`] whose parents have the rule's finalizer.
pub fn finalizing_puppet() -> Files {
    let hooks = hook("sync", "return spec") + &hook("finalize", "return {finalized: true}");
    puppet(CONFIG_MAPS).with("hook.js", hooks)
}

fn managed_by(child: &Value) -> &str {
    child["metadata"]["labels"]["wasmcontroller.dev/managed-by"].as_str().unwrap()
}
