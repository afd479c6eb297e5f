//! Keeps a pool of connections for each set of TLS settings that is in use.

use std::time::Duration;

use reqwest::{Certificate, Client, Identity, redirect, retry};
use tokio::task::spawn_blocking;
use wasmcontroller_bundle::{
    address_guard::AddressGuard,
    http_client::{self, root_cause},
};
use wasmcontroller_core::endpoint::credentials::Tls;

use crate::memo::ExpiringMemo;

/// Every parent may have a certificate of its own, so the pools are not kept for ever.
const POOL_LIFETIME: Duration = Duration::from_secs(60);
/// Many servers close a connection after 5 idle seconds. A request that crosses that would fail.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);

pub struct Connections(ExpiringMemo<Tls, Client>);

impl Default for Connections {
    fn default() -> Self {
        Self(ExpiringMemo::new(POOL_LIFETIME))
    }
}

impl Connections {
    pub async fn client_with(&self, tls: &Tls) -> Result<Client, String> {
        let build_in_background = async {
            let tls = tls.clone();
            spawn_blocking(move || build(&tls)).await.map_err(|error| error.to_string())?
        };
        self.0.current().get(tls, build_in_background).await
    }
}

/// The errors do not quote the PEM parser's, which may quote a line of a key.
fn build(tls: &Tls) -> Result<Client, String> {
    let mut builder = http_client::builder()
        .redirect(redirect::Policy::none())
        .retry(retry::never())
        .dns_resolver(AddressGuard::LINK_LOCAL)
        .pool_idle_timeout(IDLE_TIMEOUT);
    if let Some(pem) = &tls.authorities {
        let authorities = Certificate::from_pem_bundle(pem.as_bytes()).ok().filter(|all| !all.is_empty());
        builder = builder.tls_certs_only(authorities.ok_or("its `ca` is not a certificate in PEM")?);
    }
    if let Some(pem) = &tls.identity {
        let identity = Identity::from_pem(pem.as_bytes());
        builder = builder.identity(identity.or(Err("its `clientCertificate` is not a certificate and a key in PEM"))?);
    }
    builder.build().map_err(|error| format!("cannot set up TLS: {}", root_cause(&error)))
}
