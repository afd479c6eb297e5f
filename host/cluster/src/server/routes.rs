//! Accepts connections, and answers /healthz, /readyz and /metrics.

use std::{convert::Infallible, sync::Arc, time::Duration};

use http::{Method, Response, StatusCode, header};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    time,
};

use super::{Monitor, exposition};

/// Any Pod in the cluster may be able to connect. These limits stop it from using up the host's file descriptors.
const MAX_CONNECTIONS: usize = 256;
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(10);
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

pub async fn serve(listener: TcpListener, monitor: Arc<Monitor>) {
    let connections = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(permit) = connections.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            time::sleep(ACCEPT_RETRY_DELAY).await;
            continue;
        };
        let monitor = monitor.clone();
        tokio::spawn(async move {
            serve_connection(stream, monitor).await;
            drop(permit);
        });
    }
}

/// Answers one request, and closes the connection.
async fn serve_connection(stream: TcpStream, monitor: Arc<Monitor>) {
    let service = service_fn(move |request| {
        let response = respond(&monitor, request.method(), request.uri().path());
        std::future::ready(Ok::<_, Infallible>(response))
    });
    let connection = http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service);
    let _ = time::timeout(CONNECTION_TIMEOUT, connection).await;
}

fn respond(monitor: &Monitor, method: &Method, path: &str) -> Response<String> {
    let (status, body) = match path {
        _ if method != Method::GET && method != Method::HEAD => (StatusCode::METHOD_NOT_ALLOWED, "use GET\n".into()),
        "/readyz" if !monitor.is_ready() => (StatusCode::SERVICE_UNAVAILABLE, "not ready\n".into()),
        "/healthz" | "/readyz" => (StatusCode::OK, "ok\n".into()),
        "/metrics" => (StatusCode::OK, exposition::render(monitor)),
        _ => (StatusCode::NOT_FOUND, "try /healthz, /readyz or /metrics\n".into()),
    };
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static(CONTENT_TYPE));
    response
}
