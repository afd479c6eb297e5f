//! The flags that choose a cluster, and the host's namespace in it.

use std::path::PathBuf;

use wasmcontroller_cluster::Api;
use wasmcontroller_core::text;

#[derive(clap::Args)]
pub struct ConnectionArgs {
    /// [default: $KUBECONFIG, ~/.kube/config, or the Pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long)]
    context: Option<String>,
    /// The host's namespace, which holds rules and their statuses [default: the context's, or the Pod's]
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
}

/// Checks an argument that names a namespace or a rule.
pub fn dns_label(name: &str) -> Result<String, &'static str> {
    if !text::is_dns_label(name) {
        return Err("use up to 63 lower-case letters, digits and hyphens");
    }
    Ok(name.to_owned())
}
