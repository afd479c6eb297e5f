//! A proxy between a host and its API server that misbehaves on request.

mod relay;
mod request;

use std::{
    fs,
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Arc,
};

use relay::{Fate, Injected, Relay};
pub use request::{Request, watches_of, writes_to};
use serde_json::json;

use crate::{
    Api, Test,
    transport::{Listener, Upstream},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    /// Forward the request only on release, and only if the host still waits for it.
    HoldRequest,
    /// Forward it now, but reply only on release.
    HoldReply,
    /// Keep back a watch's events until release. This covers watches that are already open.
    HoldEvents,
    /// Forward it, then close the connection instead of replying.
    LoseReply,
    /// Answer with this status code, forwarding nothing.
    Answer(u16),
    /// Answer a watch with a 410 Expired event. Cut the open watch to make the host ask.
    Expire,
}

/// Plain HTTP towards the host; the test's user towards the test's control plane.
///
/// ```no_run
/// # use wasmcontroller_tests::*;
/// # let test = Test::start();
/// let proxy = test.proxy();
/// let host = test.host().through(&proxy).start();
/// let status_write = proxy.inject_once(Action::HoldRequest, writes_to("widgets/status"));
/// test.apply(WIDGET.object("a", ""));
/// status_write.wait_for_hit();
/// host.kill();
/// ```
pub struct Proxy {
    api: Api,
    relay: Arc<Relay>,
    kubeconfig: PathBuf,
    listener: Listener,
}

impl Test {
    pub fn proxy(&self) -> Proxy {
        let relay = Arc::new(Relay::new(Upstream::new(&self.cluster.plane, &self.identity)));
        let handler = relay.clone();
        let listener = Listener::start(None, move |request| handler.clone().handle(request));
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "proxy",
            "clusters": [{"name": "proxy", "cluster": {"server": format!("http://{}", listener.address)}}],
            "users": [{"name": "proxy", "user": {}}],
            "contexts": [{"name": "proxy", "context": {"cluster": "proxy", "user": "proxy"}}],
        });
        let kubeconfig = self.dir().join(format!("kubeconfig-{}", listener.address.port()));
        fs::write(&kubeconfig, config.to_string()).unwrap();
        Proxy { api: Api::clone(self), relay, kubeconfig, listener }
    }
}

impl Proxy {
    /// Treats every matching request so, until the fault is released. Of several faults, the oldest applies.
    pub fn inject(&self, action: Action, matches: impl Fn(&Request) -> bool + Send + Sync + 'static) -> Fault {
        self.fault(Injected::new(action, usize::MAX, Box::new(matches)))
    }

    /// Treats only the next matching request so.
    pub fn inject_once(&self, action: Action, matches: impl Fn(&Request) -> bool + Send + Sync + 'static) -> Fault {
        assert_ne!(action, Action::HoldEvents, "events are held until release: use `inject`");
        self.fault(Injected::new(action, 1, Box::new(matches)))
    }

    /// The matching watches that are open now stay open, and never carry anything again. New ones work.
    /// Waits until there is one.
    #[track_caller]
    pub fn stall_watches(&self, matches: impl Fn(&Request) -> bool) {
        self.api.eventually("a watch to stall", || self.relay.doom_watches(Fate::Stalled, &matches), |n| *n > 0);
    }

    /// Breaks the connections of the matching watches, stalled or not. Waits until there is one.
    #[track_caller]
    pub fn cut_watches(&self, matches: impl Fn(&Request) -> bool) {
        self.api.eventually("a watch to cut", || self.relay.doom_watches(Fate::Cut, &matches), |n| *n > 0);
    }

    /// The watches that the host has open.
    pub fn watches(&self) -> Vec<Request> {
        self.relay.open_watches()
    }

    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    pub fn address(&self) -> SocketAddr {
        self.listener.address
    }

    fn fault(&self, injected: Injected) -> Fault {
        Fault { api: self.api.clone(), injected: self.relay.add(injected), relay: self.relay.clone() }
    }
}

/// An injected fault. Dropping this does not end it.
pub struct Fault {
    api: Api,
    relay: Arc<Relay>,
    injected: Arc<Injected>,
}

impl Fault {
    /// The requests that have met the fault. For [`Action::HoldEvents`], the watches that have had events held.
    pub fn hits(&self) -> Vec<Request> {
        self.injected.hits.lock().clone()
    }

    /// Returns the first of them. If the action forwards it first, the API server has answered by now.
    #[track_caller]
    pub fn wait_for_hit(&self) -> Request {
        let what = format!("a request to meet {:?}", self.injected.action);
        self.api.eventually(&what, || self.hits(), |hits| !hits.is_empty()).remove(0)
    }

    /// Ends the fault, and lets go what it holds.
    pub fn release(&self) {
        self.relay.remove(&self.injected);
    }
}
