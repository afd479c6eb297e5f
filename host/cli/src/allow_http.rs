//! The flag that lets a command reach the hosts behind a rule's endpoints.

use std::sync::Arc;

use wasmcontroller_cluster::EndpointClient;
use wasmcontroller_core::endpoint::allow::{AllowList, HostPattern};

#[derive(clap::Args)]
pub struct AllowHttpArgs {
    /// Let endpoints reach this host or *.SUFFIX, with an optional port. May be repeated [default: none]
    #[arg(long, value_name = "PATTERN")]
    allow_http: Vec<HostPattern>,
}

impl AllowHttpArgs {
    pub fn allows_any(&self) -> bool {
        !self.allow_http.is_empty()
    }

    pub fn client(self) -> Arc<EndpointClient> {
        Arc::new(EndpointClient::new(AllowList::new(self.allow_http)))
    }
}
