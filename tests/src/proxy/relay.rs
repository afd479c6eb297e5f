//! The proxy's side of each request.

use std::sync::{
    Arc, Weak,
    atomic::{AtomicUsize, Ordering},
};

use anyhow::{Result, anyhow, bail};
use bytes::Bytes;
use http::{Response, StatusCode};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::watch;

use super::{Action, Request};
use crate::transport::{Body, Upstream, json_response, status};

type Predicate = Box<dyn Fn(&Request) -> bool + Send + Sync>;

pub struct Injected {
    pub action: Action,
    pub hits: Mutex<Vec<Request>>,
    uses_left: AtomicUsize,
    matches: Predicate,
}

impl Injected {
    pub fn new(action: Action, uses: usize, matches: Predicate) -> Self {
        Self { action, hits: Mutex::default(), uses_left: uses.into(), matches }
    }

    fn claim(&self, request: &Request) -> bool {
        let applies = match self.action {
            Action::HoldEvents => false,
            Action::Expire => request.is_watch(),
            _ => true,
        };
        let use_one = || self.uses_left.fetch_update(Ordering::SeqCst, Ordering::SeqCst, |left| left.checked_sub(1));
        applies && (self.matches)(request) && use_one().is_ok()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    Flowing,
    Stalled,
    Cut,
}

struct Watch {
    request: Request,
    fate: Mutex<Fate>,
}

pub struct Relay {
    upstream: Upstream,
    faults: Mutex<Vec<Arc<Injected>>>,
    watches: Mutex<Vec<Weak<Watch>>>,
    /// Announces every change to a fault or a fate.
    changes: watch::Sender<()>,
}

impl Relay {
    pub fn new(upstream: Upstream) -> Self {
        Self { upstream, faults: Mutex::default(), watches: Mutex::default(), changes: watch::Sender::new(()) }
    }

    pub fn add(&self, fault: Injected) -> Arc<Injected> {
        let fault = Arc::new(fault);
        self.faults.lock().push(fault.clone());
        fault
    }

    pub fn remove(&self, fault: &Arc<Injected>) {
        self.faults.lock().retain(|other| !Arc::ptr_eq(other, fault));
        self.changes.send_replace(());
    }

    pub fn open_watches(&self) -> Vec<Request> {
        self.live_watches().iter().map(|watch| watch.request.clone()).collect()
    }

    /// Returns how many there were.
    pub fn doom_watches(&self, fate: Fate, matches: impl Fn(&Request) -> bool) -> usize {
        let doomed: Vec<_> = self.live_watches().into_iter().filter(|watch| matches(&watch.request)).collect();
        doomed.iter().for_each(|watch| *watch.fate.lock() = fate);
        self.changes.send_replace(());
        doomed.len()
    }

    fn live_watches(&self) -> Vec<Arc<Watch>> {
        self.watches.lock().iter().filter_map(Weak::upgrade).filter(|watch| *watch.fate.lock() != Fate::Cut).collect()
    }

    pub async fn handle(self: Arc<Self>, raw: http::Request<Bytes>) -> Result<Response<Body>> {
        let request = Request::new(&raw);
        let fault = self.faults.lock().iter().find(|fault| fault.claim(&request)).cloned();
        let Some(fault) = fault else { return self.forward(raw, &request).await };
        let hit = || fault.hits.lock().push(request.clone());
        match fault.action {
            Action::HoldRequest => {
                hit();
                self.until_released(&fault).await;
                self.forward(raw, &request).await
            }
            Action::HoldReply => {
                let response = self.forward(raw, &request).await;
                hit();
                self.until_released(&fault).await;
                response
            }
            Action::LoseReply => {
                self.forward(raw, &request).await?;
                hit();
                bail!("the reply is lost")
            }
            Action::Answer(code) => {
                hit();
                let reason = StatusCode::from_u16(code)?.canonical_reason().unwrap_or_default().replace(' ', "");
                json_response(code, &status(code, &reason, "injected by the test's proxy"))
            }
            Action::Expire => {
                hit();
                json_response(
                    200,
                    &json!({"type": "ERROR", "object": status(410, "Expired", "too old resource version")}),
                )
            }
            Action::HoldEvents => unreachable!("it claims no request"),
        }
    }

    async fn forward(self: &Arc<Self>, raw: http::Request<Bytes>, request: &Request) -> Result<Response<Body>> {
        let response = self.upstream.send(raw).await?;
        if !request.is_watch() {
            return Ok(response);
        }
        let watch = Arc::new(Watch { request: request.clone(), fate: Mutex::new(Fate::Flowing) });
        self.watches.lock().push(Arc::downgrade(&watch));
        Ok(response.map(|body| {
            let frames = futures::stream::unfold((self.clone(), watch, body), |(relay, watch, mut body)| async move {
                Some((relay.next_frame(&watch, &mut body).await?, (relay, watch, body)))
            });
            StreamBody::new(frames).boxed_unsync()
        }))
    }

    async fn next_frame(&self, watch: &Watch, body: &mut Body) -> Option<Result<Frame<Bytes>>> {
        let is = |fate| *watch.fate.lock() == fate;
        let next = async {
            let frame = body.frame().await;
            while let Some(hold) = self.hold_on(&watch.request) {
                hold.hits.lock().push(watch.request.clone());
                self.until_released(&hold).await;
            }
            self.until(|| is(Fate::Flowing)).await;
            frame
        };
        tokio::select! {
            frame = next => frame,
            () = self.until(|| is(Fate::Cut)) => Some(Err(anyhow!("the watch is cut"))),
        }
    }

    fn hold_on(&self, watch: &Request) -> Option<Arc<Injected>> {
        self.faults.lock().iter().find(|fault| fault.action == Action::HoldEvents && (fault.matches)(watch)).cloned()
    }

    async fn until_released(&self, fault: &Arc<Injected>) {
        self.until(|| !self.faults.lock().iter().any(|other| Arc::ptr_eq(other, fault))).await;
    }

    async fn until(&self, holds: impl Fn() -> bool) {
        let mut changes = self.changes.subscribe();
        while !holds() {
            changes.changed().await.expect("the relay holds the sender");
        }
    }
}
