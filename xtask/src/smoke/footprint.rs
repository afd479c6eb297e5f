//! Everything that the smoke test makes. It starts only if none of it exists, so removing it takes nothing of anyone else's.

use anyhow::{Result, ensure};

use super::cluster::Cluster;

/// Where the test's parents are. Scripts have it as `$NS`.
pub const NAMESPACE: &str = "wasmcontroller-smoke";
/// It stands in for the namespace `shop` of the example required-labels.
pub const SHOP_NAMESPACE: &str = "wasmcontroller-smoke-shop";
/// It stands in for the namespace of the how-to for tenants.
pub const TENANT_NAMESPACE: &str = "wasmcontroller-smoke-tenant";
pub const CACHE_CRD: &str = "caches.caches.example.com";
/// With the conversion in [`CACHE_CRD`], these make the API server call the host.
pub const REGISTRATIONS: &str = "validatingwebhookconfiguration/wasmcontroller.wasmcontroller \
                                 mutatingwebhookconfiguration/wasmcontroller.wasmcontroller \
                                 apiservice/v1.reports.example.com";

const NAMESPACES: [&str; 5] = ["wasmcontroller", "free-tier-trial", NAMESPACE, SHOP_NAMESPACE, TENANT_NAMESPACE];
const CRDS: [&str; 6] = [
    CACHE_CRD,
    "greeters.example.com",
    "counters.smoke.example.com",
    "websites.extensions.example.com",
    "etcdclusters.etcd.example.com",
    "sampledbs.databases.example.com",
];
/// Those whose rights are cluster-wide.
const RULES: [&str; 8] =
    ["free-tier", "counter", "website", "etcd-cluster", "sampledb", "cache", "required-labels", "usage"];
/// What the README's tutorial makes in the namespace `default`.
const TUTORIAL: &str = "configmap/greeter configmap/greeter.status configmap/greeter.accepted deployment/sample \
                        lease/wasmcontroller-heartbeat";
pub const HOST_ROLE: &str = "wasmcontroller:wasmcontroller";
/// The chart adds these with webhooks. The first is also the name of a RoleBinding in kube-system.
pub const WEBHOOK_ROLES: [&str; 2] =
    ["wasmcontroller:wasmcontroller:host:webhooks", "wasmcontroller:wasmcontroller:host:uninstall"];
const TENANTS_ROLE: &str = "wasmcontroller:wasmcontroller:host:tenants";

/// Lists the examples' CRDs that are installed. `crd` fails for an example that defines no kind.
const EXAMPLES_CRDS: &str = r#"for rule in "$CHECKOUT"/examples/*/rule.yaml; do
    if wasmcontroller crd "$rule" 2>/dev/null; then echo ---; fi
done | kubectl get --ignore-not-found -o name -f -"#;

fn cluster_scoped_objects() -> String {
    let roles = RULES.map(|rule| format!("{HOST_ROLE}:{rule}")).into_iter().chain([HOST_ROLE.to_owned()]);
    let roles = roles.chain(WEBHOOK_ROLES.map(String::from)).chain([TENANTS_ROLE.to_owned()]);
    let mut objects: Vec<_> = roles.map(|role| format!("clusterrole/{role} clusterrolebinding/{role}")).collect();
    objects.push(REGISTRATIONS.to_owned());
    objects.extend(CRDS.map(|crd| format!("crd/{crd}")));
    objects.extend(NAMESPACES.map(|namespace| format!("namespace/{namespace}")));
    objects.join(" ")
}

pub fn refuse_if_in_use(cluster: &Cluster) -> Result<()> {
    let anywhere = |kind: &str, selector: &str| format!("kubectl get {kind} --all-namespaces -o name -l {selector}");
    let in_the_way = [
        ("a host", anywhere("deployments", "app.kubernetes.io/name=wasmcontroller")),
        ("a host", "kubectl get leases --all-namespaces -o name --field-selector metadata.name=wasmcontroller".into()),
        ("a host's rules", anywhere("configmaps", "wasmcontroller.dev/status-of")),
        ("a host's rules", anywhere("configmaps", "wasmcontroller.dev/rule")),
        ("namespaces that the README's controller would give a quota", anywhere("namespaces", "tier=free")),
        ("namespaces that would become tenants", anywhere("namespaces", "wasmcontroller.dev/tenant=true")),
        ("the examples' CRDs", EXAMPLES_CRDS.into()),
        (
            "objects that the test would make",
            format!("kubectl get --ignore-not-found -o name {TUTORIAL} {}", cluster_scoped_objects()),
        ),
        (
            "objects that the test would make",
            format!("kubectl get --ignore-not-found -o name --namespace kube-system rolebinding/{}", WEBHOOK_ROLES[0]),
        ),
    ];
    for (what, script) in in_the_way {
        let found = cluster.read(&script)?;
        ensure!(found.is_empty(), "nothing was changed, because this cluster already has {what}:\n{found}");
    }
    Ok(())
}

/// It works however far the test got. Each line has `cluster_flags`, so that it is safe to paste into any shell.
///
/// It drops the conversion of Caches, which `release` refuses to do, because they are about to be deleted anyway.
pub fn removal_script(cluster_flags: &str) -> String {
    let (objects, binding) = (cluster_scoped_objects(), WEBHOOK_ROLES[0]);
    let no_conversion = r#"--type merge --patch '{"spec": {"conversion": {"strategy": "None", "webhook": null}}}'"#;
    let delete = format!("kubectl delete {cluster_flags} --ignore-not-found");
    format!(
        "{delete} --namespace wasmcontroller deployment/wasmcontroller
kubectl get {cluster_flags} --ignore-not-found -o name crd/{CACHE_CRD} | xargs -r kubectl patch {cluster_flags} {no_conversion}
wasmcontroller release {cluster_flags} --all --namespace wasmcontroller
{delete} --namespace default {TUTORIAL}
{delete} --namespace kube-system rolebinding/{binding}
{delete} --timeout 10m {objects}"
    )
}
