//! A service outside the cluster, on loopback, that keeps records and misbehaves on request.

mod records;

use std::{collections::BTreeMap, net::SocketAddr, sync::Arc, time::Instant};

use anyhow::{Result, bail};
use bytes::Bytes;
use futures::stream;
use http::{Request, Response};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use parking_lot::Mutex;
use rustls::ServerConfig;
use serde_json::Value;
use tokio::sync::watch;

use self::records::Records;
use crate::{
    eventually,
    transport::{Body, Listener, json_response},
};

/// A request as the service received it.
#[derive(Clone, Debug)]
pub struct Call {
    pub method: String,
    pub path: String,
    pub query: String,
    pub headers: BTreeMap<String, String>,
    pub body: String,
    pub at: Instant,
}

/// What the service does with a call, in place of answering it from its records.
pub enum Behaviour {
    /// Changes nothing, and answers with this status, these headers and this body.
    Answer(u16, &'static [(&'static str, &'static str)], Value),
    /// Changes nothing, and closes the connection.
    HangUp,
    /// Carries it out, and closes the connection.
    LoseAnswer,
    /// Carries it out, and answers once [`Service::behave`] is called.
    HoldAnswer,
    /// Sends a body that never ends, as fast as it is read.
    Flood,
    /// Sends the headers, and never the body.
    Stall,
}

type Misbehave = Box<dyn FnMut(&Call) -> Option<Behaviour> + Send>;

pub struct Service {
    state: Arc<State>,
    listener: Listener,
    scheme: &'static str,
}

#[derive(Default)]
struct State {
    records: Mutex<Records>,
    calls: Mutex<Vec<Call>>,
    misbehave: Mutex<Option<Misbehave>>,
    released: watch::Sender<()>,
}

impl Service {
    pub fn start() -> Self {
        Self::listen(None)
    }

    pub fn start_with_tls(tls: Arc<ServerConfig>) -> Self {
        Self::listen(Some(tls))
    }

    fn listen(tls: Option<Arc<ServerConfig>>) -> Self {
        let (state, scheme) = (Arc::new(State::default()), if tls.is_some() { "https" } else { "http" });
        let handler = state.clone();
        Self { state, listener: Listener::start(tls, move |request| handler.clone().handle(request)), scheme }
    }

    pub fn address(&self) -> SocketAddr {
        self.listener.address
    }

    /// For an endpoint's `url`. The records are under it, at `records`.
    pub fn url(&self) -> String {
        format!("{}://{}/v2/", self.scheme, self.address())
    }

    /// The flag that lets a command reach it.
    pub fn allow_flag(&self) -> String {
        format!("--allow-http={}", self.address())
    }

    /// From now on, `choose` decides what happens to each call. With `None` it is handled as usual.
    pub fn misbehave(&self, choose: impl FnMut(&Call) -> Option<Behaviour> + Send + 'static) {
        *self.state.misbehave.lock() = Some(Box::new(choose));
    }

    /// Ends the misbehaviour, and lets go the answers that it holds.
    pub fn behave(&self) {
        *self.state.misbehave.lock() = None;
        self.state.released.send_replace(());
    }

    pub fn records(&self) -> BTreeMap<String, Value> {
        self.state.records.lock().by_id.clone()
    }

    /// As somebody would who does not go through Kubernetes.
    pub fn delete_by_hand(&self, id: &str) {
        self.state.records.lock().by_id.remove(id).expect("the record exists");
    }

    pub fn calls(&self) -> Vec<Call> {
        self.state.calls.lock().clone()
    }

    /// Each call that is not a GET, such as `PUT /v2/records/a`.
    pub fn writes(&self) -> Vec<String> {
        let writes = self.calls().into_iter().filter(|call| call.method != "GET");
        writes.map(|call| format!("{} {}", call.method, call.path)).collect()
    }

    #[track_caller]
    pub fn wait_for_write(&self, write: &str) {
        eventually(write, || self.writes(), |writes| writes.iter().any(|sent| sent == write));
    }
}

impl State {
    async fn handle(self: Arc<Self>, request: Request<Bytes>) -> Result<Response<Body>> {
        let (call, mut released) = (Call::of(&request), self.released.subscribe());
        let behaviour = self.misbehave.lock().as_mut().and_then(|choose| choose(&call));
        let takes_effect = matches!(behaviour, None | Some(Behaviour::LoseAnswer | Behaviour::HoldAnswer));
        let (status, body) = if takes_effect { self.records.lock().handle(&call) } else { Default::default() };
        self.calls.lock().push(call);

        let chunk = || Ok(Frame::data(Bytes::from_static(&[b'x'; 1 << 16])));
        match behaviour {
            None => {}
            Some(Behaviour::HoldAnswer) => released.changed().await?,
            Some(Behaviour::HangUp | Behaviour::LoseAnswer) => bail!("hanging up"),
            Some(Behaviour::Flood) => {
                return Ok(Response::new(StreamBody::new(stream::repeat_with(chunk)).boxed_unsync()));
            }
            Some(Behaviour::Stall) => return Ok(Response::new(StreamBody::new(stream::pending()).boxed_unsync())),
            Some(Behaviour::Answer(status, headers, body)) => {
                let mut response = json_response(status, &body)?;
                for (name, value) in headers {
                    response.headers_mut().insert(*name, value.parse()?);
                }
                return Ok(response);
            }
        }
        json_response(status, &body)
    }
}

impl Call {
    fn of(request: &Request<Bytes>) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            method: request.method().to_string(),
            path: request.uri().path().to_owned(),
            query: request.uri().query().unwrap_or_default().to_owned(),
            headers: request.headers().iter().map(|(name, value)| (name.to_string(), text(value.as_bytes()))).collect(),
            body: text(request.body()),
            at: Instant::now(),
        }
    }
}
