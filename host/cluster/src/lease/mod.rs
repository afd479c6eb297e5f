//! Leader election on a Lease, by compare-and-swap.
//!
//! No two clocks are compared. A standby takes the Lease once it has itself seen it unchanged for its whole
//! duration. The leader counts its right to write from when it sent its last renewal, and gives it up well
//! before that duration has passed.

use std::{sync::Arc, time::Duration};

use http::Method;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use wasmcontroller_core::{
    json::JsonMap,
    k8s::kind::{Address, Kind},
    text::one_line,
};

use crate::client::{Api, ApiError, Url};

const LEASE_NAME: &str = "wasmcontroller";
const LEASE_DURATION: Duration = Duration::from_secs(15);
/// The rest of the duration is for writes that are already on their way.
const WRITE_FOR: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(2);
const LOOK_EVERY: Duration = Duration::from_secs(1);
const REQUEST_DEADLINE: Duration = Duration::from_secs(4);

/// One spell as leader. Once it has run out it is never extended, so nothing that was planned in it is sent later.
pub struct Term(Mutex<Instant>);

impl Term {
    pub fn end(&self) -> Instant {
        *self.0.lock()
    }

    pub fn is_over(&self) -> bool {
        self.end() <= Instant::now()
    }

    /// Resolves when the term runs out.
    pub async fn over(&self) {
        while !self.is_over() {
            sleep_until(self.end()).await;
        }
    }

    fn set_end(&self, end: Instant) {
        let mut current = self.0.lock();
        if *current > Instant::now() {
            *current = end;
        }
    }
}

pub fn lease_address(namespace: &str) -> Address {
    Address::new(&Kind::new("coordination.k8s.io/v1", "Lease", "leases", true), Some(namespace), LEASE_NAME)
}

pub struct Election {
    api: Api,
    address: Address,
    identity: String,
    /// The version of the Lease when it last changed hands or was renewed by another, and when that was noticed.
    seen: Option<(Value, Instant)>,
    last_error: Option<String>,
}

enum Attempt {
    Held,
    HeldByAnother,
}

impl Election {
    pub fn new(api: &Api, namespace: &str) -> Self {
        // A restarted container has its predecessor's name, and must not be taken for it.
        let pod = std::env::var("HOSTNAME").unwrap_or_else(|_| "wasmcontroller".into());
        let identity = format!("{pod}_{:016x}", rand::random::<u64>());
        Self { api: api.clone(), address: lease_address(namespace), identity, seen: None, last_error: None }
    }

    pub async fn win(&mut self) -> Arc<Term> {
        loop {
            let sent = Instant::now();
            if let Some(Attempt::Held) = self.attempt().await {
                self.seen = None;
                return Arc::new(Term(Mutex::new(sent + WRITE_FOR)));
            }
            sleep(LOOK_EVERY).await;
        }
    }

    /// Renews the Lease, and returns when the term is over.
    pub async fn keep(&mut self, term: &Term) {
        let renew = async {
            let mut pause = RENEW_EVERY;
            loop {
                sleep(pause).await;
                let sent = Instant::now();
                pause = RENEW_EVERY;
                match self.attempt().await {
                    Some(Attempt::Held) => term.set_end(sent + WRITE_FOR),
                    Some(Attempt::HeldByAnother) => return term.set_end(sent),
                    None => pause /= 4,
                }
            }
        };
        tokio::select! {
            biased;
            () = term.over() => {}
            () = renew => {}
        }
    }

    /// Ends the term, and lets a standby take over without waiting.
    pub async fn resign(&self, term: &Term) {
        term.set_end(Instant::now());
        let release = async {
            let url = Url::object(&self.address);
            let lease =
                self.api.get_value(&url).await?.filter(|lease| lease["spec"]["holderIdentity"] == self.identity);
            let Some(mut lease) = lease else { return Ok(()) };
            lease["spec"]["holderIdentity"] = "".into();
            self.api.send(Method::PUT, &url, &lease).await.map(drop)
        };
        if !matches!(timeout(REQUEST_DEADLINE, release).await, Ok(Ok(()))) {
            tracing::warn!("could not hand over the lease; it runs out within {LEASE_DURATION:?}");
        }
    }

    /// Gives nothing if the API server did not say.
    async fn attempt(&mut self) -> Option<Attempt> {
        let outcome = timeout(REQUEST_DEADLINE, self.take_or_renew()).await;
        let outcome = outcome.unwrap_or_else(|_| Err(ApiError::NoAnswer(format!("waited {REQUEST_DEADLINE:?}"))));
        // A conflict is only a lost race.
        let error =
            outcome.as_ref().err().filter(|error| error.code() != Some(409)).map(|error| one_line(&error.to_string()));
        if let Some(error) = error.as_ref().filter(|_| error != self.last_error) {
            tracing::warn!("could not take or renew {}: {error}", self.address);
        }
        self.last_error = error;
        outcome.ok()
    }

    async fn take_or_renew(&mut self) -> Result<Attempt, ApiError> {
        let stored = self.api.get_value(&Url::object(&self.address)).await?;
        let mut lease = stored.clone().unwrap_or_else(|| self.address.object_with(JsonMap::new()));
        let holder = lease["spec"]["holderIdentity"].as_str().unwrap_or_default();
        let is_ours = holder == self.identity;
        // Deleting the Lease does not stop its holder from writing.
        if !is_ours && (!holder.is_empty() || (stored.is_none() && self.seen.is_some())) {
            let version = &lease["metadata"]["resourceVersion"];
            let duration = lease["spec"]["leaseDurationSeconds"].as_u64().map_or(LEASE_DURATION, Duration::from_secs);
            let (_, since) = match self.seen.take() {
                Some(seen) if seen.0 == *version => self.seen.insert(seen),
                _ => self.seen.insert((version.clone(), Instant::now())),
            };
            if since.elapsed() < duration {
                return Ok(Attempt::HeldByAnother);
            }
        }

        let (spec, now) = (&mut lease["spec"], json!(format!("{:.6}", jiff::Timestamp::now())));
        if !is_ours {
            spec["leaseTransitions"] = json!(spec["leaseTransitions"].as_u64().map_or(0, |count| count + 1));
            (spec["holderIdentity"], spec["acquireTime"]) = (json!(self.identity), now.clone());
        }
        (spec["leaseDurationSeconds"], spec["renewTime"]) = (json!(LEASE_DURATION.as_secs()), now);
        // The PUT carries the resourceVersion that was read, and the POST fails if the Lease exists.
        match stored {
            Some(_) => self.api.send(Method::PUT, &Url::object(&self.address), &lease).await?,
            None => {
                let leases = Url::collection(&self.address.kind, self.address.namespace.as_deref());
                self.api.send(Method::POST, &leases, &lease).await?
            }
        };
        Ok(Attempt::Held)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_renewal_that_comes_too_late_does_not_revive_a_term() {
        let term = Term(Mutex::new(Instant::now() + WRITE_FOR));
        sleep(WRITE_FOR / 2).await;
        term.set_end(Instant::now() + WRITE_FOR);
        sleep(WRITE_FOR - LOOK_EVERY).await;
        assert!(!term.is_over());
        term.over().await;
        term.set_end(Instant::now() + WRITE_FOR);
        assert!(term.is_over());
    }
}
