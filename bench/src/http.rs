//! The benchmark's own HTTP clients: one kept-alive connection on loopback, and the client for the API server.

use std::net::Ipv4Addr;

use anyhow::{Result, ensure};
use http::{Method, Request, header::HOST};
use http_body_util::BodyExt;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::{TokioExecutor, TokioIo},
};
use kube::client::ConfigExt;
use tokio::net::TcpStream;
use tower::ServiceBuilder;

pub struct Connection(SendRequest<String>);

impl Connection {
    pub async fn open(port: u16) -> Result<Self> {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
        stream.set_nodelay(true)?;
        let (sender, connection) = handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        Ok(Self(sender))
    }

    pub async fn send(&mut self, method: Method, path: &str, body: String) -> Result<String> {
        self.0.ready().await?;
        let request = Request::builder().method(method).uri(path).header(HOST, "localhost").body(body)?;
        let reply = self.0.send_request(request).await?;
        ensure!(reply.status().is_success(), "{path} answered {}", reply.status());
        Ok(String::from_utf8(reply.into_body().collect().await?.to_bytes().into())?)
    }
}

/// kube's own client leaves Nagle's algorithm on, which now and then adds 40 ms to a request that is being timed.
pub fn kube_client(config: &kube::Config) -> Result<kube::Client> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let pool = Client::builder(TokioExecutor::new()).build(config.rustls_https_connector_with_connector(tcp)?);
    let service = ServiceBuilder::new().layer(config.base_uri_layer()).service(pool);
    Ok(kube::Client::new(service, &config.default_namespace))
}
