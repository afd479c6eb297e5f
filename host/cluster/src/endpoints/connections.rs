//! Keeps a pool of connections for each set of TLS settings that is in use.

use std::{net::SocketAddr, time::Duration};

use reqwest::{
    Certificate, Client, Identity,
    dns::{Addrs, Name, Resolve, Resolving},
    redirect, retry,
};
use tokio::{net::lookup_host, task::spawn_blocking};
use wasmcontroller_bundle::http_client::{self, root_cause};
use wasmcontroller_core::endpoint::{allow::is_link_local, credentials::Tls};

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
        .dns_resolver(WithoutLinkLocal)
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

/// The connection is made to the very addresses that were checked, so a name cannot change its answer in between.
struct WithoutLinkLocal;

impl Resolve for WithoutLinkLocal {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let resolved = lookup_host((name.as_str(), 0)).await?.collect();
            Ok(Box::new(permitted(resolved)?.into_iter()) as Addrs)
        })
    }
}

fn permitted(mut resolved: Vec<SocketAddr>) -> Result<Vec<SocketAddr>, &'static str> {
    resolved.retain(|address| !is_link_local(address.ip()));
    if resolved.is_empty() {
        return Err("it resolves to a link-local address, which is never allowed");
    }
    Ok(resolved)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_addresses_that_are_not_link_local_are_connected_to() {
        let (link_local, other) = ("169.254.0.1:0".parse().unwrap(), "192.0.2.1:0".parse().unwrap());
        assert_eq!(permitted(vec![link_local, other]), Ok(vec![other]));
        assert!(permitted(vec![link_local]).unwrap_err().contains("link-local"));
    }
}
