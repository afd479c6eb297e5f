//! The flags that let other namespaces than the host's have rules.

use wasmcontroller_cluster::TenantSettings;
use wasmcontroller_core::{
    endpoint::allow::{AllowList, HostPattern},
    k8s::selector::Selector,
};

#[derive(clap::Args)]
pub struct TenantNamespacesArgs {
    /// Also run the rules in the Namespaces that match this label selector, each confined to its own
    #[arg(long, value_name = "SELECTOR", value_parser = selector)]
    tenant_namespaces: Option<Selector>,
    /// As --allow-http, for those rules. May be repeated [default: none]
    #[arg(long, value_name = "PATTERN", requires = "tenant_namespaces")]
    allow_tenant_http: Vec<HostPattern>,
}

impl TenantNamespacesArgs {
    pub fn settings(self) -> Option<TenantSettings> {
        let allowed_hosts = AllowList::for_tenants(self.allow_tenant_http);
        Some(TenantSettings { selector: self.tenant_namespaces?, allowed_hosts })
    }
}

fn selector(text: &str) -> Result<Selector, String> {
    let selector = Selector::parse(text).map_err(|error| error.to_string())?;
    // An unset variable in a script must not make every namespace a tenant.
    if selector.is_empty() {
        return Err("give a label, such as wasmcontroller.dev/tenant=true".into());
    }
    Ok(selector)
}
