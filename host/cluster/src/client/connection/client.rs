//! Sends a request as one user, and turns a refusal into an error.
//!
//! kube's `Client` passes each request through a task of its own, which costs more than the rest of this does.

use std::{error::Error, io, sync::Arc, time::Duration};

use futures::TryStreamExt;
use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use kube::{
    client::{Body, ConfigExt, middleware::ExtraHeadersLayer, retry::RetryPolicy},
    core::Status,
};
use tokio::io::AsyncBufRead;
use tokio_util::io::StreamReader;
use tower::{ServiceBuilder, ServiceExt, service_fn};

use super::Connection;

/// A 429, 503 or 504 is retried for about three seconds, or for as long as its `Retry-After` says each time.
const RETRIES: u32 = 10;
const MIN_RETRY_DELAY: Duration = Duration::from_millis(5);
const MAX_RETRY_DELAY: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct Client {
    connection: Arc<Connection>,
    /// The user agent, and whom to impersonate.
    headers: ExtraHeadersLayer,
}

impl Client {
    /// A client for the kubeconfig's user, or one with which that user impersonates `user`.
    pub fn new(connection: &Arc<Connection>, user: Option<&str>) -> kube::Result<Self> {
        let mut config = connection.config.clone();
        if let Some(user) = user {
            config.auth_info.impersonate = Some(user.to_owned());
            // The kubeconfig may impersonate someone itself. Nothing of that identity may be added to this one.
            config.auth_info.impersonate_uid = None;
            config.auth_info.impersonate_groups = None;
            config.auth_info.impersonate_user_extra = None;
        }
        Ok(Self { connection: connection.clone(), headers: config.extra_headers_layer()? })
    }

    /// The same connections and credentials, with which the kubeconfig's user impersonates `user`.
    pub fn impersonating(&self, user: &str) -> kube::Result<Self> {
        Self::new(&self.connection, Some(user))
    }

    pub fn default_namespace(&self) -> &str {
        &self.connection.config.default_namespace
    }

    /// Returns the response, whatever its status.
    pub async fn send(&self, request: Request<Vec<u8>>) -> kube::Result<Response<Incoming>> {
        // kube's own policy retries for minutes, so the host would never hear that an aggregated API's server is down.
        let obeys_retry_after = true;
        let policy = RetryPolicy::new(MIN_RETRY_DELAY, MAX_RETRY_DELAY, RETRIES, obeys_retry_after)
            .expect("the least delay is under the greatest");
        let connection = self.connection.clone();
        let service = ServiceBuilder::new()
            .retry(policy)
            .layer(connection.config.base_uri_layer())
            .layer(self.headers.clone())
            .service(service_fn(move |request| connection.clone().send(request)));
        service.oneshot(request.map(Body::from)).await.map_err(kube::Error::Service)
    }

    pub async fn request_text(&self, request: Request<Vec<u8>>) -> kube::Result<String> {
        read_text(self.accepted(request).await?).await
    }

    pub async fn request_stream(&self, request: Request<Vec<u8>>) -> kube::Result<impl AsyncBufRead + Unpin + use<>> {
        let chunks = self.accepted(request).await?.into_data_stream();
        Ok(StreamReader::new(chunks.map_err(into_io_error)))
    }

    /// The body of the response, unless the request was refused.
    async fn accepted(&self, request: Request<Vec<u8>>) -> kube::Result<Incoming> {
        let (head, body) = self.send(request).await?.into_parts();
        if !head.status.is_client_error() && !head.status.is_server_error() {
            return Ok(body);
        }
        let text = read_text(body).await?;
        // A proxy answers in plain text, as the API server does for a path that it does not serve.
        let from_text = |_| Status::failure(text.trim(), "").with_code(head.status.as_u16());
        Err(kube::Error::Api(Box::new(serde_json::from_str(&text).unwrap_or_else(from_text))))
    }
}

/// Keeps the kind of the socket's error, by which a watch tells a missing end from a lost connection.
fn into_io_error(error: hyper::Error) -> io::Error {
    let of_socket = error.source().and_then(|source| source.downcast_ref::<io::Error>());
    io::Error::new(of_socket.map_or(io::ErrorKind::Other, io::Error::kind), error)
}

async fn read_text(body: Incoming) -> kube::Result<String> {
    let bytes = body.collect().await.map_err(kube::Error::HyperError)?.to_bytes();
    String::from_utf8(bytes.into()).map_err(kube::Error::FromUtf8)
}
