//! A pool of connections to the API server, direct or through a proxy, that sends one fixed credential.

use std::{error::Error, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderValue, Request, Response, Uri};
use hyper::{
    body::Incoming,
    rt::{Read, Write},
};
use hyper_util::{
    client::legacy::{
        Client,
        connect::{
            Connection, HttpConnector,
            proxy::{SocksV5, Tunnel},
        },
    },
    rt::{TokioExecutor, TokioTimer},
};
use kube::{
    Config,
    client::{Body, ConfigExt},
};
use percent_encoding::percent_decode_str;
use tower::{BoxError, Service, ServiceBuilder, util::BoxCloneService};
use wasmcontroller_bundle::http_client::install_tls_provider;

use crate::client::error::ConnectCause;

/// Load balancers and NAT gateways forget a connection that is silent for a few minutes.
const KEEPALIVE: Duration = Duration::from_secs(30);
/// The API server closes a connection after 90 idle seconds, and a request that is sent just then fails.
const LONGEST_IDLE: Duration = Duration::from_secs(60);

pub type Transport = BoxCloneService<Request<Body>, Response<Incoming>, BoxError>;

pub fn build(config: &Config) -> Result<Transport, ConnectCause> {
    install_tls_provider();
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_keepalive(Some(KEEPALIVE));
    tcp.set_connect_timeout(config.connect_timeout);

    let Some(proxy) = &config.proxy_url else { return over(tcp, config) };
    match proxy.scheme_str() {
        Some("http") => over(tunnel(proxy, tcp), config),
        // As in kubectl, the proxy's certificate is checked against the cluster's authority.
        Some("https") => over(tunnel(proxy, config.rustls_https_connector_with_connector(tcp)?), config),
        Some("socks5" | "socks5h") => over(socks(proxy, tcp), config),
        scheme => Err(ConnectCause::ProxyScheme(scheme.unwrap_or_default().to_owned())),
    }
}

/// Adds TLS and the credential to the connections that `connector` makes.
fn over<C>(connector: C, config: &Config) -> Result<Transport, ConnectCause>
where
    C: Service<Uri> + Clone + Send + Sync + 'static,
    C::Response: Connection + Read + Write + Send + Unpin + 'static,
    C::Future: Send + 'static,
    C::Error: Error + Send + Sync + 'static,
{
    let connector = config.rustls_https_connector_with_connector(connector)?;
    let pool = Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(LONGEST_IDLE)
        .build(connector);
    let service = ServiceBuilder::new().option_layer(config.auth_layer()?).map_err(BoxError::from).service(pool);
    Ok(BoxCloneService::new(service))
}

fn tunnel<C>(proxy: &Uri, connector: C) -> Tunnel<C> {
    let tunnel = Tunnel::new(proxy.clone(), connector);
    let Some((user, password)) = login_in(proxy) else { return tunnel };
    let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")));
    tunnel.with_auth(HeaderValue::try_from(basic).expect("base64 is valid in a header"))
}

fn socks<C>(proxy: &Uri, connector: C) -> SocksV5<C> {
    let socks = SocksV5::new(proxy.clone(), connector);
    match login_in(proxy) {
        Some((user, password)) => socks.with_auth(user, password),
        None => socks,
    }
}

/// The user name and password in a proxy's URL.
fn login_in(proxy: &Uri) -> Option<(String, String)> {
    let (login, _host) = proxy.authority()?.as_str().rsplit_once('@')?;
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    Some((decode(user), decode(password)))
}
