//! Makes its callers wait, in the order that they came, so that they keep to a rate.

use std::time::Instant;

use tokio::{sync::Mutex, time::sleep};
use wasmcontroller_core::rate::{Rate, TokenBucket};

pub struct RateLimit(Mutex<TokenBucket>);

impl RateLimit {
    pub fn new(rate: Rate) -> Self {
        Self(Mutex::new(TokenBucket::new(rate)))
    }

    pub async fn wait(&self) {
        let mut bucket = self.0.lock().await;
        while let Err(wait) = bucket.take(Instant::now()) {
            sleep(wait).await;
        }
    }
}
