//! Stands in for the cluster's DNS and network. It is the host's `HTTP_PROXY`, so the example's URLs stay as they are.
//!
//! The members know one another by loopback addresses. So the names are translated in the bodies too, both ways.

use std::{
    future,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use anyhow::{Context, Result};
use bytes::Bytes;
use parking_lot::Mutex;
use wasmcontroller_control_plane::free_address;
use wasmcontroller_tests::{Listener, Reply, json_response};

use crate::examples::loopback;

const MAX_MEMBERS: usize = 7;
pub const CLIENT_PORT: u16 = 2379;
pub const PEER_PORT: u16 = 2380;

/// Each member has one loopback address for clients and another for peers. They all use the same free port.
pub struct Addresses {
    namespace: String,
    port: u16,
}

impl Addresses {
    pub fn of(&self, index: usize, cluster_port: u16) -> SocketAddr {
        let subnet = if cluster_port == CLIENT_PORT { 1 } else { 2 };
        SocketAddr::from(([127, 0, subnet, index as u8 + 1], self.port))
    }

    pub fn to_loopback(&self, text: &str) -> String {
        self.all().fold(text.to_owned(), |text, (name, address)| text.replace(&name, &address.to_string()))
    }

    fn to_names(&self, text: &str) -> String {
        self.all().fold(text.to_owned(), |text, (name, address)| text.replace(&address.to_string(), &name))
    }

    fn resolve(&self, authority: &str) -> Option<SocketAddr> {
        self.all().find(|(name, _)| name == authority).map(|(_, address)| address)
    }

    fn all(&self) -> impl Iterator<Item = (String, SocketAddr)> {
        let entry =
            |index, port| (format!("store-{index}.store-peers.{}.svc:{port}", self.namespace), self.of(index, port));
        (0..MAX_MEMBERS).flat_map(move |index| [entry(index, CLIENT_PORT), entry(index, PEER_PORT)])
    }
}

pub struct Network {
    shared: Arc<Shared>,
    proxy: Listener,
}

struct Shared {
    addresses: Addresses,
    changes: Mutex<Vec<String>>,
    withholds_replies: AtomicBool,
}

impl Network {
    pub fn start(namespace: &str) -> Self {
        let addresses = Addresses { namespace: namespace.to_owned(), port: free_address().unwrap().port() };
        let shared =
            Arc::new(Shared { addresses, changes: Mutex::default(), withholds_replies: AtomicBool::new(false) });
        let for_proxy = shared.clone();
        let proxy = Listener::start(None, move |request| {
            let shared = for_proxy.clone();
            async move {
                let reply = shared.relay(request).await?;
                json_response(reply.code, &reply.body)
            }
        });
        Self { shared, proxy }
    }

    pub fn proxy_url(&self) -> String {
        format!("http://{}", self.proxy.address)
    }

    pub fn addresses(&self) -> &Addresses {
        &self.shared.addresses
    }

    /// The host's calls that etcd has carried out: `add`, `promote` and `remove`.
    pub fn changes(&self) -> Vec<String> {
        self.shared.changes.lock().clone()
    }

    /// While this is on, a change takes effect, and the host is never told.
    pub fn withhold_replies(&self, withhold: bool) {
        self.shared.withholds_replies.store(withhold, Ordering::SeqCst);
    }
}

impl Shared {
    async fn relay(&self, request: http::Request<Bytes>) -> Result<Reply> {
        let authority = request.uri().authority().context("not a request to a proxy")?;
        let address = self.addresses.resolve(authority.as_str()).context("no such member")?;
        let (method, path) = (request.method().to_string(), request.uri().path().to_owned());
        let call = path.trim_start_matches("/v3/cluster/member/").to_owned();
        let body = self.addresses.to_loopback(str::from_utf8(request.body())?);

        let reply =
            tokio::task::spawn_blocking(move || loopback::request(address, &method, &path, &[], &body)).await??;
        if call != "list" && reply.code == 200 {
            let is_withheld = self.withholds_replies.load(Ordering::SeqCst);
            self.changes.lock().push(call);
            if is_withheld {
                future::pending::<()>().await;
            }
        }
        let body = serde_json::from_str(&self.addresses.to_names(&reply.body.to_string()))?;
        Ok(Reply { code: reply.code, body })
    }
}
