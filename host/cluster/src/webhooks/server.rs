//! Accepts the API server's connections, reads each request within limits, and passes it on by its path.

use std::{convert::Infallible, pin::pin, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderValue, Method, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Full, Limited};
use hyper::{
    body::{Body, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use kube::core::Status;
use rustls::pki_types::CertificateDer;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::{Semaphore, SemaphorePermit},
    task::{JoinSet, block_in_place},
    time::{Instant, sleep, timeout, timeout_at},
};
use tokio_rustls::TlsAcceptor;
use wasmcontroller_core::{hook::call::HookName, limits, rule::Period, text};

use super::{Webhooks, admission, api, conversion, tls};

/// Any Pod in the cluster may be able to connect. These limits stop it from using up the host's files and memory.
const MAX_CONNECTIONS: usize = 512;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
/// The API server drops an idle connection after 90 s. If the host did so first, a review could be lost on its way.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
const SMALL_REVIEW_BYTES: usize = 128 << 10;
/// The larger reviews that are being answered may have this many bytes together.
static LARGE_REVIEW_BYTES: Semaphore = Semaphore::const_new(limits::CONVERSION_REVIEW_BYTES);

const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);
/// The API server waits no longer for a webhook.
const MAX_TIMEOUT: Duration = Duration::from_secs(30);
/// The host gives up this much sooner than the API server, so that the user is told which rule was slow.
const TIME_TO_ANSWER: Duration = Duration::from_millis(250);

pub type Reply = Response<Full<Bytes>>;

/// Why a request gets no answer from a hook.
pub struct Refusal(pub StatusCode, pub String);

/// Never returns. Dropping the future closes every connection.
pub async fn serve(listener: std::net::TcpListener, webhooks: Arc<Webhooks>) {
    let listener = TcpListener::from_std(listener).expect("it was made by tokio, so it does not block");
    let acceptor = tls::acceptor(&webhooks);
    let mut connections = JoinSet::new();
    loop {
        while connections.try_join_next().is_some() {}
        if connections.len() >= MAX_CONNECTIONS {
            connections.join_next().await;
        }
        match listener.accept().await {
            Ok((stream, _)) => drop(connections.spawn(serve_connection(stream, acceptor.clone(), webhooks.clone()))),
            Err(_) => sleep(ACCEPT_RETRY_DELAY).await,
        }
    }
}

async fn serve_connection(stream: TcpStream, acceptor: TlsAcceptor, webhooks: Arc<Webhooks>) {
    let _ = stream.set_nodelay(true);
    let Ok(Ok(stream)) = timeout(HANDSHAKE_TIMEOUT, acceptor.accept(stream)).await else { return };
    let client_chain = stream.get_ref().1.peer_certificates().unwrap_or_default().to_vec();
    let (webhooks, client_chain) = (&*webhooks, client_chain.as_slice());
    let service = service_fn(|request| async move {
        let mut reply = route(webhooks, client_chain, request).await.unwrap_or_else(Refusal::into_reply);
        if webhooks.draining.is_cancelled() {
            reply.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        Ok::<_, Infallible>(reply)
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT);
    let _open = webhooks.connections.token();
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
    if webhooks.closing.run_until_cancelled(&mut connection).await.is_none() {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}

async fn route(
    webhooks: &Webhooks,
    client_chain: &[CertificateDer<'static>],
    request: Request<Incoming>,
) -> Result<Reply, Refusal> {
    let (head, body) = request.into_parts();
    let given = parameter(&head.uri, "timeout").and_then(|timeout| timeout.parse::<Period>().ok());
    let allowed = given.map_or(MAX_TIMEOUT, |period| period.0.min(MAX_TIMEOUT));
    let deadline = Instant::now() + allowed.saturating_sub(TIME_TO_ANSWER);

    let segments: Vec<&str> = head.uri.path().split('/').skip(1).collect();
    match (&head.method, segments.as_slice()) {
        (&Method::POST, [hook @ ("validate" | "mutate"), rule]) => {
            let hook = if *hook == "mutate" { HookName::Mutate } else { HookName::Validate };
            let (review, _room) = read_review(body, limits::ADMISSION_REVIEW_BYTES, deadline).await?;
            admission::answer(webhooks, rule, hook, review, deadline).await
        }
        (&Method::POST, ["convert", rule, hash]) => {
            let (review, _room) = read_review(body, limits::CONVERSION_REVIEW_BYTES, deadline).await?;
            conversion::answer(webhooks, rule, hash, review, deadline).await
        }
        (_, ["apis" | "openapi", ..]) if webhooks.settings.allows_api() => {
            api::answer(webhooks, client_chain, &head, deadline).await
        }
        _ => Err(Refusal(StatusCode::NOT_FOUND, "there is nothing at this path".into())),
    }
}

/// A large review has a permit, which must be kept for as long as the review is.
async fn read_review<T: DeserializeOwned>(
    body: Incoming,
    max_bytes: usize,
    deadline: Instant,
) -> Result<(T, Option<SemaphorePermit<'static>>), Refusal> {
    let too_large =
        || Refusal(StatusCode::PAYLOAD_TOO_LARGE, format!("the review is over the limit of {} MiB", max_bytes >> 20));
    let bytes = body.size_hint().exact().map_or(max_bytes, |bytes| usize::try_from(bytes).unwrap_or(usize::MAX));
    if bytes > max_bytes {
        return Err(too_large());
    }
    let read = async {
        let is_large = bytes > SMALL_REVIEW_BYTES;
        let room = if is_large { LARGE_REVIEW_BYTES.acquire_many(bytes as u32).await.ok() } else { None };
        (Limited::new(body, bytes).collect().await, room)
    };
    let too_slow = |_| Refusal(StatusCode::REQUEST_TIMEOUT, "the review could not be read in time".into());
    let (body, room) = timeout_at(deadline, read).await.map_err(too_slow)?;
    let body = body.map_err(|_| too_large())?.to_bytes();
    let parse = || serde_json::from_slice(&body);
    let review = if room.is_some() { block_in_place(parse) } else { parse() };
    Ok((review.map_err(Refusal::malformed)?, room))
}

pub fn parameter(uri: &http::Uri, name: &str) -> Option<String> {
    let mut pairs = url::form_urlencoded::parse(uri.query()?.as_bytes());
    pairs.find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}

pub fn json_reply(document: &impl Serialize) -> Reply {
    let mut reply = Response::new(Full::from(serde_json::to_vec(document).expect("a reply has only text keys")));
    reply.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    reply
}

impl Refusal {
    pub fn malformed(cause: impl std::fmt::Display) -> Self {
        Self(StatusCode::BAD_REQUEST, format!("this is not a review: {}", text::clip(&cause.to_string(), 300)))
    }

    /// A Status, whose message kubectl shows.
    fn into_reply(self) -> Reply {
        let Self(code, message) = self;
        let reason = match code {
            StatusCode::INTERNAL_SERVER_ERROR => "InternalError".to_owned(),
            _ => code.canonical_reason().unwrap_or_default().replace(' ', ""),
        };
        let mut status = json!(Status::failure(&message, &reason).with_code(code.as_u16()));
        (status["apiVersion"], status["kind"]) = ("v1".into(), "Status".into());
        let mut reply = json_reply(&status);
        *reply.status_mut() = code;
        reply
    }
}
