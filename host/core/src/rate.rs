//! A token bucket, which lets a burst through and then holds to a steady rate.

use std::time::{Duration, Instant};

#[derive(Clone, Copy, Debug)]
pub struct Rate {
    /// How long it takes to gain one token.
    pub interval: Duration,
    /// The most tokens that can be saved up.
    pub burst: u32,
}

impl Rate {
    pub const fn per_second(count: u64, burst: u32) -> Self {
        Self { interval: Duration::from_micros(1_000_000 / count), burst }
    }
}

pub struct TokenBucket {
    rate: Rate,
    /// When it will have all of its tokens again. `None` until the first is taken.
    full_at: Option<Instant>,
}

impl TokenBucket {
    pub fn new(rate: Rate) -> Self {
        Self { rate, full_at: None }
    }

    /// Takes a token. If there is none, the error says how long to wait for the next.
    pub fn take(&mut self, now: Instant) -> Result<(), Duration> {
        let until_full = self.full_at.map_or(Duration::ZERO, |full_at| full_at.saturating_duration_since(now));
        let after_taking = until_full + self.rate.interval;
        let wait = after_taking.saturating_sub(self.rate.interval * self.rate.burst);
        if !wait.is_zero() {
            return Err(wait);
        }
        self.full_at = Some(now + after_taking);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_passes_then_the_rate_holds_and_a_long_rest_saves_only_one_burst() {
        let (mut bucket, start) = (TokenBucket::new(Rate::per_second(10, 3)), Instant::now());
        let mut taken_at = |milliseconds| {
            let now = start + Duration::from_millis(milliseconds);
            (0..100).take_while(|_| bucket.take(now).is_ok()).count()
        };
        assert_eq!([0, 99, 100, 350, 60_000].map(&mut taken_at), [3, 0, 1, 2, 3]);
        assert_eq!(bucket.take(start + Duration::from_millis(60_030)), Err(Duration::from_millis(70)));
    }
}
