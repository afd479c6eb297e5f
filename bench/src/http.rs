//! One kept-alive HTTP connection on loopback.

use std::net::Ipv4Addr;

use anyhow::{Result, ensure};
use http::{Method, Request, header::HOST};
use http_body_util::BodyExt;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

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
