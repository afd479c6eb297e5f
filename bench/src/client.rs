//! The client for the API server that the benchmark itself and the bare host use.

use anyhow::Result;
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use kube::client::ConfigExt;
use tower::ServiceBuilder;

/// kube's own client leaves Nagle's algorithm on, which now and then adds 40 ms to a request that is being timed.
pub fn kube_client(config: &kube::Config) -> Result<kube::Client> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let pool = Client::builder(TokioExecutor::new()).build(config.rustls_https_connector_with_connector(tcp)?);
    let service = ServiceBuilder::new().layer(config.base_uri_layer()).service(pool);
    Ok(kube::Client::new(service, &config.default_namespace))
}
