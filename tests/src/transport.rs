//! HTTP to a control plane, and small servers in front of one.

use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::{Arc, LazyLock},
    time::{Duration, Instant},
};

use anyhow::Result;
use bytes::Bytes;
use http::{Request, Response, header};
use http_body_util::{BodyExt, Full, combinators::UnsyncBoxBody};
use hyper::{
    body::Incoming,
    client::conn::http1::{SendRequest, handshake},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use rustls::{ClientConfig, ServerConfig};
use serde_json::json;
use tokio::{
    net::{TcpListener, TcpStream},
    runtime::Runtime,
    task::{JoinHandle, JoinSet},
};
use tokio_rustls::{TlsAcceptor, TlsConnector};
use wasmcontroller_control_plane::{ControlPlane, Identity};

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

pub type Body = UnsyncBoxBody<Bytes, anyhow::Error>;

/// One user's connections to one control plane. Whatever a request says, it goes nowhere else.
pub struct Upstream {
    address: SocketAddr,
    tls: Arc<ClientConfig>,
    /// Each with the time of its last request.
    connections: Mutex<Vec<(SendRequest<Full<Bytes>>, Instant)>>,
}

impl Upstream {
    pub fn new(plane: &ControlPlane, user: &Identity) -> Self {
        let tls = plane.authority().client_tls(user).unwrap();
        Self { address: plane.address(), tls, connections: Mutex::default() }
    }

    pub async fn send(&self, mut request: Request<Bytes>) -> Result<Response<Body>> {
        request.headers_mut().insert(header::HOST, self.address.to_string().parse()?);
        let mut connection = match self.take_idle() {
            Some(idle) => idle,
            None => self.connect().await?,
        };
        let response = connection.send_request(request.map(Full::new)).await?;
        self.connections.lock().push((connection, Instant::now()));
        Ok(response.map(|body| body.map_err(anyhow::Error::from).boxed_unsync()))
    }

    fn take_idle(&self) -> Option<SendRequest<Full<Bytes>>> {
        // The API server closes a connection after 90 idle seconds, and a request that is sent just then is lost.
        const LONGEST_IDLE: Duration = Duration::from_secs(60);
        let mut connections = self.connections.lock();
        connections.retain(|(connection, used)| !connection.is_closed() && used.elapsed() < LONGEST_IDLE);
        let idle = connections.iter().position(|(connection, _)| connection.is_ready())?;
        Some(connections.swap_remove(idle).0)
    }

    async fn connect(&self) -> Result<SendRequest<Full<Bytes>>> {
        let socket = TcpStream::connect(self.address).await?;
        socket.set_nodelay(true)?;
        let stream = TlsConnector::from(self.tls.clone()).connect(self.address.ip().into(), socket).await?;
        let (sender, connection) = handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        Ok(sender)
    }
}

/// A server on loopback. Dropping it closes its connections too.
pub struct Listener {
    pub address: SocketAddr,
    task: JoinHandle<()>,
}

impl Listener {
    /// When `handle` fails, the connection is closed with no reply.
    pub fn start<H, F>(tls: Option<Arc<ServerConfig>>, handle: H) -> Self
    where
        H: Fn(Request<Bytes>) -> F + Clone + Send + Sync + 'static,
        F: Future<Output = Result<Response<Body>>> + Send + 'static,
    {
        let listener = RUNTIME.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).unwrap();
        let address = listener.local_addr().unwrap();
        let service = service_fn(move |request: Request<Incoming>| {
            let handle = handle.clone();
            async move {
                let (head, body) = request.into_parts();
                let body = body.collect().await?.to_bytes();
                handle(Request::from_parts(head, body)).await
            }
        });
        let task = RUNTIME.spawn(async move {
            let mut connections = JoinSet::<Result<()>>::new();
            while let Ok((socket, _)) = listener.accept().await {
                let (tls, service) = (tls.clone(), service.clone());
                connections.spawn(async move {
                    socket.set_nodelay(true)?;
                    let server = http1::Builder::new();
                    if let Some(tls) = tls {
                        let stream = TlsAcceptor::from(tls).accept(socket).await?;
                        return Ok(server.serve_connection(TokioIo::new(stream), service).await?);
                    }
                    Ok(server.serve_connection(TokioIo::new(socket), service).await?)
                });
            }
        });
        Self { address, task }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// A failure in the API server's own format.
pub fn status(code: u16, reason: &str, message: &str) -> serde_json::Value {
    json!({
        "apiVersion": "v1", "kind": "Status", "metadata": {},
        "status": "Failure", "code": code, "reason": reason, "message": message,
    })
}

pub fn json_response(code: u16, body: &serde_json::Value) -> Result<Response<Body>> {
    let body = Full::new(Bytes::from(format!("{body}\n"))).map_err(anyhow::Error::from).boxed_unsync();
    Ok(Response::builder().status(code).header(header::CONTENT_TYPE, "application/json").body(body)?)
}
