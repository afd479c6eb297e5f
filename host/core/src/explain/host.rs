//! Decides from a host's Leases whether it is running.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use crate::shard::Shard;

/// The reader's clock may be this far ahead of the host's.
const CLOCK_SKEW_SECONDS: i64 = 5;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct HostStatus {
    /// `None` if the Leases could not be read.
    pub alive: Option<bool>,
    /// The Pod or machine that renewed a Lease last, unless it has given that up.
    pub name: Option<String>,
    pub last_seen: Option<String>,
    /// Empty unless the host runs with `--shards`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub shards: Vec<ShardStatus>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ShardStatus {
    pub shard: u8,
    pub first_bucket: u8,
    pub last_bucket: u8,
    /// The Pod or machine that holds its Lease. While there is none, its parents are not synced.
    pub holder: Option<String>,
}

impl ShardStatus {
    /// `leases` are all that the host's namespace has.
    pub fn of(shard: Shard, leases: &[Value], now: Timestamp) -> Self {
        let lease = leases.iter().find(|lease| lease["metadata"]["name"] == shard.lease_name());
        let held = HostStatus::from_leases(lease.cloned().as_slice(), now);
        let holder = held.name.filter(|_| held.alive == Some(true));
        Self { shard: shard.number, first_bucket: shard.buckets().start, last_bucket: shard.buckets().end - 1, holder }
    }
}

impl HostStatus {
    /// `leases` are those of the host's that exist.
    pub fn from_leases(leases: &[Value], now: Timestamp) -> Self {
        let renewed = |lease: &Value| lease["spec"]["renewTime"].as_str()?.parse::<Timestamp>().ok();
        let holder = |lease: &Value| lease["spec"]["holderIdentity"].as_str().unwrap_or_default().to_owned();
        let is_current = |lease: &Value| {
            let seconds = lease["spec"]["leaseDurationSeconds"].as_i64().unwrap_or_default() + CLOCK_SKEW_SECONDS;
            !holder(lease).is_empty() && renewed(lease).is_some_and(|time| now.duration_since(time).as_secs() < seconds)
        };
        let Some(lease) = leases.iter().max_by_key(|lease| (is_current(lease), renewed(lease))) else {
            return Self { alive: Some(false), ..Self::default() };
        };
        // A leader's identity has a random suffix.
        let name = holder(lease).split('_').next().filter(|name| !name.is_empty()).map(str::to_owned);
        let last_seen = renewed(lease).map(|time| format!("{time:.0}"));
        Self { alive: Some(is_current(lease)), name, last_seen, shards: Vec::new() }
    }

    pub fn has_shard_without_holder(&self) -> bool {
        self.shards.iter().any(|shard| shard.holder.is_none())
    }

    pub fn is_dead(&self) -> bool {
        self.alive == Some(false)
    }

    pub fn describe(&self) -> String {
        match (self.alive, &self.name, &self.last_seen) {
            (None, ..) => "unknown, because its Leases cannot be read".into(),
            (Some(true), name, _) => format!("running ({})", name.as_deref().unwrap_or("unnamed")),
            (Some(false), _, Some(time)) => format!("not running, and last seen at {time}"),
            (Some(false), _, None) => "not running, and never seen in this namespace".into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_host_is_alive_while_it_renews_either_lease() {
        let lease = |holder: &str, second: u8| {
            let time = format!("2026-01-01T00:00:{second:02}.123456Z");
            json!({"spec": {"holderIdentity": holder, "renewTime": time, "leaseDurationSeconds": 15}})
        };
        let status = |leases: &[Value]| HostStatus::from_leases(leases, "2026-01-01T00:00:30Z".parse().unwrap());
        assert_eq!(status(&[lease("", 29), lease("pod_1f", 20)]).describe(), "running (pod)");
        assert_eq!(status(&[lease("pod", 5)]).describe(), "not running, and last seen at 2026-01-01T00:00:05Z");
        assert!(status(&[lease("", 29)]).is_dead() && status(&[]).is_dead());
    }
}
