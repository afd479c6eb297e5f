//! Keeps an HTTP client away from link-local addresses, where a cloud may serve the machine's own credentials.

use std::net::{IpAddr, SocketAddr};

use reqwest::{
    ClientBuilder, Url,
    dns::{Addrs, Name, Resolve, Resolving},
    redirect,
};
use tokio::net::lookup_host;
use wasmcontroller_core::endpoint::allow::is_link_local;

/// As a resolver, it gives the client the very addresses that it checked, so a name cannot change its answer in between.
#[derive(Clone, Copy)]
pub struct AddressGuard {
    /// Tests put a loopback address here, so that a broken guard reaches only their own server.
    pub(crate) is_forbidden: fn(IpAddr) -> bool,
}

impl AddressGuard {
    pub const LINK_LOCAL: Self = Self { is_forbidden: is_link_local };

    /// Guards names and redirects. No resolver sees an address that is written in a URL, so also call
    /// [`Self::check_url`] before each request.
    pub(crate) fn protect(self, client: ClientBuilder) -> ClientBuilder {
        let redirects = redirect::Policy::custom(move |attempt| match self.check_url(attempt.url()) {
            Ok(()) => redirect::Policy::default().redirect(attempt),
            Err(refusal) => attempt.error(refusal),
        });
        client.dns_resolver(self).redirect(redirects)
    }

    pub(crate) fn check_url(self, url: &Url) -> Result<(), String> {
        // Parsing the URL has turned every other spelling of an address into the usual one.
        let host = url.host_str().unwrap_or_default();
        if host.trim_matches(['[', ']']).parse().is_ok_and(self.is_forbidden) {
            return Err(format!("{host} is a link-local address, which is never allowed"));
        }
        Ok(())
    }

    fn permitted(self, mut resolved: Vec<SocketAddr>) -> Result<Vec<SocketAddr>, &'static str> {
        resolved.retain(|address| !(self.is_forbidden)(address.ip()));
        if resolved.is_empty() {
            return Err("it resolves to a link-local address, which is never allowed");
        }
        Ok(resolved)
    }
}

impl Resolve for AddressGuard {
    fn resolve(&self, name: Name) -> Resolving {
        let guard = *self;
        Box::pin(async move {
            let resolved = lookup_host((name.as_str(), 0)).await?.collect();
            Ok(Box::new(guard.permitted(resolved)?.into_iter()) as Addrs)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_written_link_local_address_is_refused_in_every_spelling() {
        let is_refused =
            |host: &str| AddressGuard::LINK_LOCAL.check_url(&format!("https://{host}/").parse().unwrap()).is_err();
        for host in ["169.254.0.1", "169.254.0.1.:80", "0xa9.0xfe.1.1", "a@2851995649", "[fe80::1]", "[::ffff:a9fe:1]"]
        {
            assert!(is_refused(host), "{host}");
        }
        for host in ["registry.example.com", "10.0.0.1:5000", "[fd00::1]"] {
            assert!(!is_refused(host), "{host}");
        }
    }

    #[test]
    fn a_name_keeps_only_its_addresses_that_are_not_link_local() {
        let (link_local, other) = ("169.254.0.1:0".parse().unwrap(), "192.0.2.1:0".parse().unwrap());
        assert_eq!(AddressGuard::LINK_LOCAL.permitted(vec![link_local, other]), Ok(vec![other]));
        assert!(AddressGuard::LINK_LOCAL.permitted(vec![link_local]).unwrap_err().contains("link-local"));
    }
}
