//! A service on loopback that remembers which paths were PUT, and takes its time over every answer.

use std::{
    collections::HashSet,
    convert::Infallible,
    net::{Ipv4Addr, SocketAddr},
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::Result;
use http::{Method, Request, Response, StatusCode};
use http_body_util::BodyExt;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{net::TcpListener, task::JoinHandle, time::sleep};

pub const DELAY: Duration = Duration::from_millis(200);

pub struct SlowService {
    pub address: SocketAddr,
    seen: Arc<Mutex<Seen>>,
    task: JoinHandle<()>,
}

#[derive(Default)]
pub struct Seen {
    pub connections: usize,
    pub requests: usize,
    pub writes: usize,
    written: HashSet<String>,
    /// The paths that have been read since they were written.
    pub confirmed: HashSet<String>,
}

impl SlowService {
    pub async fn start() -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let (address, seen) = (listener.local_addr()?, Arc::<Mutex<Seen>>::default());
        let shared = seen.clone();
        let task = tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                shared.lock().unwrap().connections += 1;
                let seen = shared.clone();
                let service = service_fn(move |request| answer(seen.clone(), request));
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
            }
        });
        Ok(Self { address, seen, task })
    }

    /// Whether it answers anything in the time of several answers.
    pub async fn is_busy(&self) -> bool {
        let before = self.seen(|seen| seen.requests);
        sleep(5 * DELAY).await;
        self.seen(|seen| seen.requests) > before
    }

    pub fn seen<T>(&self, read: impl FnOnce(&Seen) -> T) -> T {
        read(&self.seen.lock().unwrap())
    }
}

impl Drop for SlowService {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn answer(seen: Arc<Mutex<Seen>>, request: Request<Incoming>) -> Result<Response<String>, Infallible> {
    let (is_write, path) = (request.method() == Method::PUT, request.uri().path().to_owned());
    // A connection whose body is left unread cannot be used again.
    drop(request.into_body().collect().await);
    sleep(DELAY).await;

    let (mut seen, mut response) = (seen.lock().unwrap(), Response::new(path.clone()));
    seen.requests += 1;
    if is_write {
        seen.writes += 1;
        seen.written.insert(path);
    } else if seen.written.contains(&path) {
        seen.confirmed.insert(path);
    } else {
        *response.status_mut() = StatusCode::NOT_FOUND;
    }
    Ok(response)
}
