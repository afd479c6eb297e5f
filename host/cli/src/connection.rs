//! The flags that choose a cluster, and the host's namespace in it.

use std::{path::PathBuf, str::FromStr, sync::Arc};

use wasmcontroller_cluster::{Api, inspect::host_of_tenant};
use wasmcontroller_core::{
    k8s::kind::{Address, Kind},
    tenant::RuleNamespace,
    text,
};

#[derive(clap::Args)]
pub struct ConnectionArgs {
    /// [default: $KUBECONFIG, ~/.kube/config, or the Pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long)]
    context: Option<String>,
    /// The namespace that holds the rules and their statuses [default: the context's, or the Pod's]
    #[arg(long, short, value_parser = dns_label)]
    namespace: Option<String>,
}

impl ConnectionArgs {
    /// Returns a client for the cluster, and the name of the host's namespace.
    pub async fn connect(&self) -> anyhow::Result<(Api, String)> {
        let api = Api::connect(self.kubeconfig.as_deref(), self.context.as_deref()).await?;
        let namespace = self.namespace.clone().unwrap_or_else(|| api.default_namespace().to_owned());
        Ok((api, namespace))
    }

    /// The same, for a command whose output would not show that it had looked in the wrong namespace.
    pub async fn connect_and_tell(&self) -> anyhow::Result<(Api, String)> {
        let (api, namespace) = self.connect().await?;
        if self.namespace.is_none() {
            eprintln!(
                "note: taking the host's namespace to be {namespace}, from the context. --namespace gives another"
            );
        }
        Ok((api, namespace))
    }
}

#[derive(clap::Args)]
pub struct TenantArgs {
    /// The namespace is a tenant's [default: only if a status in it says so]
    #[arg(long)]
    tenant: bool,
}

impl TenantArgs {
    pub async fn rules_in<'a>(&self, api: &Api, namespace: &'a str) -> RuleNamespace<'a> {
        RuleNamespace { name: namespace, is_tenant: self.tenant || host_of_tenant(api, namespace).await.is_some() }
    }
}

/// The value of `--parent`.
#[derive(Clone)]
pub struct ParentName {
    namespace: Option<String>,
    name: String,
}

impl FromStr for ParentName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (namespace, name) = match text.split_once('/') {
            Some((namespace, name)) => (Some(dns_label(namespace)?), name),
            None => (None, text),
        };
        if !text::is_object_name(name) {
            return Err("give NAME or NAMESPACE/NAME");
        }
        Ok(Self { namespace, name: name.to_owned() })
    }
}

impl ParentName {
    /// A namespaced parent is in the context's namespace unless it names one, as with kubectl.
    pub fn address(&self, kind: &Arc<Kind>, api: &Api) -> anyhow::Result<Address> {
        anyhow::ensure!(kind.namespaced || self.namespace.is_none(), "{kind} is cluster-scoped, so give only its name");
        let namespace = self.namespace.as_deref().unwrap_or(api.default_namespace());
        Ok(Address::new(kind, kind.namespaced.then_some(namespace), &self.name))
    }
}

/// Checks an argument that names a namespace or a rule.
pub fn dns_label(name: &str) -> Result<String, &'static str> {
    if !text::is_dns_label(name) {
        return Err("use up to 63 lower-case letters, digits and hyphens");
    }
    Ok(name.to_owned())
}
