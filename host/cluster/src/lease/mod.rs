//! Holding a Lease, by compare-and-swap. The leader, each shard and each replica that wants shards have one.
//!
//! No host compares its clock with another's. It takes a Lease over once it has itself seen that unchanged for the
//! whole lease duration. The holder counts its term from when it sent its last renewal, and the term is shorter than
//! that duration, so it has stopped writing before another can take over.

pub mod heartbeat;
pub mod observer;
mod takeover;
mod term;

use std::{sync::Arc, time::Duration};

use http::Method;
use serde_json::{Value, json};
pub use term::Term;
use tokio::time::{Instant, sleep, timeout};
use wasmcontroller_core::{
    json::JsonMap,
    k8s::kind::{Address, Kind},
    text::one_line,
};

use self::takeover::TakeoverTimer;
use crate::client::{Api, ApiError, NoAnswer, Url};

const LEASE_NAME: &str = "wasmcontroller";
const LEASE_DURATION: Duration = Duration::from_secs(15);
/// How long the holder may write after it sends a renewal. The rest of the lease duration lets those writes finish.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RENEW_INTERVAL: Duration = Duration::from_secs(2);
/// The interval after a renewal that failed.
const RENEW_RETRY_INTERVAL: Duration = Duration::from_millis(500);
/// How often a standby tries to acquire the Lease.
const ACQUIRE_INTERVAL: Duration = Duration::from_secs(1);
/// The limit for reading the Lease and writing it back.
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(4);

/// That of the leader's Lease.
pub fn lease_address(namespace: &str) -> Address {
    Address::new(&Kind::new("coordination.k8s.io/v1", "Lease", "leases", true), Some(namespace), LEASE_NAME)
}

/// A restarted container keeps its Pod's name. The random suffix stops it from taking its old Leases as its own.
pub fn new_identity() -> String {
    format!("{}_{:016x}", pod_name(), rand::random::<u64>())
}

fn pod_name() -> String {
    std::env::var("HOSTNAME").unwrap_or_else(|_| "wasmcontroller".into())
}

/// Edits a Lease that is about to be written. It is also given the Lease as it was read.
type Annotate = Box<dyn Fn(&Value, &mut Value) + Send + Sync>;

/// This host's part in the election of one Lease's holder.
pub struct Election {
    api: Api,
    address: Address,
    identity: String,
    takeover: TakeoverTimer,
    annotate: Annotate,
    /// The Lease as this host last wrote it.
    written: Value,
    /// Kept so that an error which repeats is logged only once.
    last_logged: Option<String>,
}

/// Who has the Lease after an attempt to acquire or renew it.
enum Holder {
    ThisHost,
    AnotherHost,
    /// The attempt failed.
    Unknown,
}

impl Election {
    pub fn new(api: &Api, address: Address, identity: &str) -> Self {
        Self {
            api: api.clone(),
            address,
            identity: identity.to_owned(),
            takeover: TakeoverTimer::default(),
            annotate: Box::new(|_, _| {}),
            written: Value::Null,
            last_logged: None,
        }
    }

    /// From now on, each write of the Lease goes through this. It is given the Lease as it was read, and as it will be.
    pub fn annotate_with(&mut self, annotate: impl Fn(&Value, &mut Value) + Send + Sync + 'static) {
        self.annotate = Box::new(annotate);
    }

    pub fn last_written(&self) -> &Value {
        &self.written
    }

    /// Waits until this host has acquired the Lease.
    pub async fn win(&mut self) -> Arc<Term> {
        loop {
            if let Some(term) = self.try_to_win().await {
                return term;
            }
            sleep(ACQUIRE_INTERVAL).await;
        }
    }

    pub async fn try_to_win(&mut self) -> Option<Arc<Term>> {
        let sent_at = Instant::now();
        let Holder::ThisHost = self.attempt().await else { return None };
        self.takeover = TakeoverTimer::default();
        Some(Arc::new(Term::until(sent_at + RENEW_DEADLINE)))
    }

    /// Keeps renewing the Lease, and returns when the term is over.
    pub async fn keep(&mut self, term: &Term) {
        tokio::select! {
            biased;
            () = term.over() => {}
            () = self.renew_until_lost(term) => {}
        }
    }

    /// Ends the term and gives up the Lease, so that another host can take over without waiting for it to expire.
    pub async fn resign(&self, term: &Term) {
        term.end_now();
        let cleared = timeout(ATTEMPT_TIMEOUT, self.clear_holder()).await;
        if !matches!(cleared, Ok(Ok(()))) {
            tracing::warn!("could not hand over {}; it runs out within {LEASE_DURATION:?}", self.address);
        }
    }

    async fn renew_until_lost(&mut self, term: &Term) {
        loop {
            let sent_at = Instant::now();
            match self.attempt().await {
                Holder::ThisHost => {
                    term.set_end(sent_at + RENEW_DEADLINE);
                    sleep(RENEW_INTERVAL).await;
                }
                Holder::AnotherHost => return term.end_now(),
                Holder::Unknown => sleep(RENEW_RETRY_INTERVAL).await,
            }
        }
    }

    /// Tries once to acquire or renew the Lease, and logs a failure.
    async fn attempt(&mut self) -> Holder {
        let result = match timeout(ATTEMPT_TIMEOUT, self.acquire_or_renew()).await {
            Ok(result) => result,
            Err(_) => Err(NoAnswer::TimedOut(ATTEMPT_TIMEOUT).into()),
        };
        match &result {
            // A conflict is not worth a warning: it only means that another host wrote the Lease first.
            Err(error) if error.code() != Some(409) => self.log_once(error),
            _ => self.last_logged = None,
        }
        result.unwrap_or(Holder::Unknown)
    }

    fn log_once(&mut self, error: &ApiError) {
        let message = one_line(&error.to_string());
        if self.last_logged.as_ref() != Some(&message) {
            tracing::warn!("could not take or renew {}: {message}", self.address);
        }
        self.last_logged = Some(message);
    }

    async fn acquire_or_renew(&mut self) -> Result<Holder, ApiError> {
        let url = Url::object(&self.address);
        let stored = self.api.get_value(&url).await?;
        let is_ours = stored.as_ref().is_some_and(|lease| holder(lease) == self.identity);
        if !is_ours && !self.takeover.may_take(stored.as_ref(), Instant::now().into_std()) {
            return Ok(Holder::AnotherHost);
        }

        // Only one host can win: the PUT has the resourceVersion that was read, and the POST fails if the Lease exists.
        let (method, url) = match stored {
            Some(_) => (Method::PUT, url),
            None => (Method::POST, Url::collection(&self.address.kind, self.address.namespace.as_deref())),
        };
        let read = stored.unwrap_or_else(|| self.address.object_with(JsonMap::new()));
        let mut renewed = self.renewed(read.clone());
        (self.annotate)(&read, &mut renewed);
        self.api.send(method, &url, &renewed).await?;
        self.written = renewed;
        Ok(Holder::ThisHost)
    }

    /// The Lease with this host as its holder, and a new renewal time.
    fn renewed(&self, mut lease: Value) -> Value {
        let is_transition = holder(&lease) != self.identity;
        let now = format!("{:.6}", jiff::Timestamp::now());
        let spec = &mut lease["spec"];
        if is_transition {
            spec["leaseTransitions"] = json!(spec["leaseTransitions"].as_u64().map_or(0, |count| count + 1));
            spec["holderIdentity"] = json!(self.identity);
            spec["acquireTime"] = json!(now);
        }
        spec["leaseDurationSeconds"] = json!(LEASE_DURATION.as_secs());
        spec["renewTime"] = json!(now);
        lease
    }

    /// Empties the Lease's holder, if that is still this host.
    async fn clear_holder(&self) -> Result<(), ApiError> {
        let url = Url::object(&self.address);
        while let Some(mut lease) = self.api.get_value(&url).await?
            && holder(&lease) == self.identity
        {
            lease["spec"]["holderIdentity"] = "".into();
            match self.api.send(Method::PUT, &url, &lease).await {
                // A renewal that was under way has landed in between.
                Err(error) if error.code() == Some(409) => {}
                written => return written.map(drop),
            }
        }
        Ok(())
    }
}

/// Empty if no host has the Lease.
fn holder(lease: &Value) -> &str {
    lease["spec"]["holderIdentity"].as_str().unwrap_or_default()
}
