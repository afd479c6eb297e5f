//! Remembers which servers have answered with `Retry-After`, so that nobody asks them again too soon.

use std::{
    collections::HashMap,
    time::{Duration, SystemTime},
};

use parking_lot::Mutex;
use reqwest::{Response, header::RETRY_AFTER};
use tokio::time::Instant;

/// A mistaken header must not stop requests until the host restarts.
const MAX_WAIT: Duration = Duration::from_secs(3600);

/// An answer that asks the client to wait.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("answered with HTTP status {status}, and asked for a pause of {} s", wait.as_secs())]
pub struct RetryAfter {
    status: u16,
    wait: Duration,
    until: Instant,
}

impl RetryAfter {
    pub fn of(response: &Response) -> Option<Self> {
        let status = Some(response.status().as_u16()).filter(|status| matches!(status, 429 | 503))?;
        Self::parse(status, response.headers().get(RETRY_AFTER)?.to_str().ok()?)
    }

    /// `header` is a number of seconds or an HTTP date.
    fn parse(status: u16, header: &str) -> Option<Self> {
        let wait = match header.trim().parse() {
            Ok(seconds) => Duration::from_secs(seconds),
            Err(_) => httpdate::parse_http_date(header).ok()?.duration_since(SystemTime::now()).unwrap_or_default(),
        };
        let wait = wait.min(MAX_WAIT);
        Some(Self { status, wait, until: Instant::now() + wait })
    }

    pub fn remaining(&self) -> Duration {
        self.until.saturating_duration_since(Instant::now())
    }
}

#[derive(Debug, Default)]
pub struct RateLimits {
    by_server: Mutex<HashMap<String, RetryAfter>>,
}

impl RateLimits {
    /// Answers may arrive in any order, so a shorter pause does not replace a longer one.
    pub fn record(&self, server: &str, retry_after: RetryAfter) {
        let mut by_server = self.by_server.lock();
        if by_server.get(server).is_none_or(|earlier| earlier.until < retry_after.until) {
            by_server.insert(server.to_owned(), retry_after);
        }
    }

    /// Fails if the server's pause is not over.
    pub fn check(&self, server: &str) -> Result<(), RetryAfter> {
        let mut by_server = self.by_server.lock();
        by_server.retain(|_, retry_after| !retry_after.remaining().is_zero());
        by_server.get(server).map_or(Ok(()), |retry_after| Err(*retry_after))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_header_is_seconds_or_a_date_and_is_capped() {
        let seconds = |header: &str| RetryAfter::parse(429, header).map(|it| it.wait.as_secs());
        assert_eq!(seconds("7"), Some(7));
        assert_eq!(seconds("18446744073709551615"), Some(3600));
        assert_eq!(seconds("Sun, 06 Nov 1994 08:49:37 GMT"), Some(0));
        assert_eq!(seconds("Fri, 31 Dec 9999 23:59:59 GMT"), Some(3600));
        assert_eq!(seconds("soon"), None);
    }

    #[tokio::test(start_paused = true)]
    async fn a_pause_applies_to_one_server_until_it_is_over() {
        let limits = RateLimits::default();
        limits.record("a.example", RetryAfter::parse(429, "30").unwrap());
        limits.record("a.example", RetryAfter::parse(429, "1").unwrap());
        tokio::time::advance(Duration::from_secs(29)).await;
        assert!(limits.check("a.example").is_err() && limits.check("b.example").is_ok());
        tokio::time::advance(Duration::from_secs(1)).await;
        assert!(limits.check("a.example").is_ok());
    }
}
