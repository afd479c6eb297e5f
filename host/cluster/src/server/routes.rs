//! /healthz, /readyz and /metrics.

use std::{
    convert::Infallible,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use http::{Method, Response, StatusCode, header};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{net::TcpListener, sync::Semaphore, time};

use super::{Monitor, metrics};

/// Anyone in the cluster may reach this port, and must not use up the host's file descriptors.
const CONNECTIONS: usize = 256;
const CONNECTION_DEADLINE: Duration = Duration::from_secs(10);

pub async fn serve(listener: TcpListener, monitor: Arc<Monitor>) {
    let connections = Arc::new(Semaphore::new(CONNECTIONS));
    while let Ok(slot) = connections.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let monitor = monitor.clone();
        let service = service_fn(move |request| {
            std::future::ready(Ok::<_, Infallible>(respond(&monitor, request.method(), request.uri().path())))
        });
        tokio::spawn(async move {
            let connection = http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service);
            let _ = time::timeout(CONNECTION_DEADLINE, connection).await;
            drop(slot);
        });
    }
}

fn respond(monitor: &Monitor, method: &Method, path: &str) -> Response<String> {
    let (status, body) = match path {
        _ if method != Method::GET && method != Method::HEAD => (StatusCode::METHOD_NOT_ALLOWED, "use GET\n".into()),
        "/readyz" if !monitor.ready.load(Ordering::Relaxed) => (StatusCode::SERVICE_UNAVAILABLE, "not ready\n".into()),
        "/healthz" | "/readyz" => (StatusCode::OK, "ok\n".into()),
        "/metrics" => (StatusCode::OK, metrics::exposition(monitor)),
        _ => (StatusCode::NOT_FOUND, "try /healthz, /readyz or /metrics\n".into()),
    };
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response
        .headers_mut()
        .insert(header::CONTENT_TYPE, header::HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8"));
    response
}
