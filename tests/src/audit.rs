//! What a test's hosts asked of the API server, from its audit log.

use std::{
    collections::HashMap,
    fmt,
    fs::File,
    io::{BufRead, BufReader, Seek, SeekFrom},
    path::PathBuf,
    time::{Duration, Instant},
};

use serde_json::Value;

use crate::Test;

/// A moment in the audit log.
#[derive(Clone, Copy, Debug)]
pub struct Mark(usize);

impl Mark {
    pub const START: Self = Self(0);
}

/// One request. It prints as, and is equal to, a string such as `patch widgets/status a 200`.
#[derive(Clone)]
pub struct Audited {
    /// get, list, watch, create, update, patch or delete. An apply is a patch.
    pub verb: String,
    pub resource: String,
    pub subresource: String,
    pub namespace: String,
    pub name: String,
    /// 0 if the API server was killed before it answered.
    pub code: u16,
    pub uri: String,
    /// Whom the host was impersonating, if anyone.
    pub impersonated: String,
    /// The first of the groups that it was impersonating.
    pub impersonated_group: String,
    pub user_agent: String,
    user: String,
}

impl Audited {
    /// Whether it asked to change something, even in vain. Dry runs and access reviews do not.
    /// The heartbeat does not count, because it goes on whatever the host does.
    pub fn is_write(&self) -> bool {
        !["get", "list", "watch"].contains(&self.verb.as_str())
            && !self.uri.contains("dryRun=")
            && !self.resource.ends_with("reviews")
            && self.name != "wasmcontroller-heartbeat"
    }

    fn from_event(event: &Value) -> Self {
        let text = |pointer| event.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned();
        Self {
            verb: text("/verb"),
            resource: text("/objectRef/resource"),
            subresource: text("/objectRef/subresource"),
            namespace: text("/objectRef/namespace"),
            name: text("/objectRef/name"),
            code: event["responseStatus"]["code"].as_u64().unwrap_or(0) as u16,
            uri: text("/requestURI"),
            impersonated: text("/impersonatedUser/username"),
            impersonated_group: text("/impersonatedUser/groups/0"),
            user_agent: text("/userAgent"),
            user: text("/user/username"),
        }
    }
}

impl fmt::Display for Audited {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match (self.resource.as_str(), self.subresource.as_str()) {
            ("", _) => self.uri.clone(),
            (resource, "") => resource.to_owned(),
            (resource, subresource) => format!("{resource}/{subresource}"),
        };
        write!(f, "{} {} {}", self.verb, format!("{what} {}", self.name).trim_end(), self.code)
    }
}

impl fmt::Debug for Audited {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.to_string())
    }
}

impl PartialEq<&str> for Audited {
    fn eq(&self, summary: &&str) -> bool {
        self.to_string().as_str() == *summary
    }
}

impl Test {
    /// Requests that reach the API server from now on are "since" this.
    pub fn mark(&self) -> Mark {
        let mut log = self.cluster.audit.lock();
        log.read_more();
        Mark(log.requests.len())
    }

    /// The requests of this test's user, in order of arrival. Any whose effect has been seen is among them.
    #[track_caller]
    pub fn requests_since(&self, mark: Mark) -> Vec<Audited> {
        self.requests_between(mark, self.mark())
    }

    #[track_caller]
    pub fn requests_between(&self, start: Mark, end: Mark) -> Vec<Audited> {
        // An arrival is logged before the request is served, but the outcome only after the reply is sent.
        let range = start.0..end.0;
        let unanswered = || {
            let mut log = self.cluster.audit.lock();
            log.read_more();
            let requests =
                log.unanswered.values().filter(|index| range.contains(index)).map(|index| &log.requests[*index]);
            requests.filter(|request| request.user == self.user).cloned().collect::<Vec<_>>()
        };
        self.eventually("requests to be answered", unanswered, Vec::is_empty);
        self.cluster.audit.lock().requests[range].iter().filter(|request| request.user == self.user).cloned().collect()
    }

    /// Every write, events and the rule's status included.
    #[track_caller]
    pub fn writes_since(&self, mark: Mark) -> Vec<Audited> {
        self.requests_since(mark).into_iter().filter(Audited::is_write).collect()
    }

    /// The writes to parents and children: no events, and nothing in the host's namespace.
    #[track_caller]
    pub fn object_writes_since(&self, mark: Mark) -> Vec<Audited> {
        let is_object = |write: &Audited| write.resource != "events" && write.namespace != self.host_namespace;
        self.writes_since(mark).into_iter().filter(is_object).collect()
    }

    /// Fails if the host never stops writing: waits for a whole `period` with no write. On a busy machine a quiet
    /// host may only be slow, so first wait for something that shows that it has done the work.
    #[track_caller]
    pub fn wait_until_quiet(&self, period: Duration) {
        let (mut mark, mut since) = (self.mark(), Instant::now());
        let look = || {
            let (next, now) = (self.mark(), Instant::now());
            let writes = self.writes_since(mark);
            if !writes.is_empty() {
                (mark, since) = (next, now);
            }
            (now - since, writes)
        };
        self.eventually("the host to stop writing", look, |(quiet_for, _)| *quiet_for >= period);
    }
}

pub(crate) struct AuditLog {
    path: PathBuf,
    bytes_read: u64,
    requests: Vec<Audited>,
    /// Places in `requests`, by audit id.
    unanswered: HashMap<String, usize>,
}

impl AuditLog {
    pub fn new(path: PathBuf) -> Self {
        Self { path, bytes_read: 0, requests: Vec::new(), unanswered: HashMap::new() }
    }

    pub fn abandon_unanswered(&mut self) {
        self.read_more();
        self.unanswered.clear();
    }

    fn read_more(&mut self) {
        let mut file = BufReader::new(File::open(&self.path).unwrap());
        file.seek(SeekFrom::Start(self.bytes_read)).unwrap();
        let mut line = Vec::new();
        while file.read_until(b'\n', &mut line).is_ok() && line.ends_with(b"\n") {
            self.bytes_read += line.len() as u64;
            // An API server that is killed may leave half a line.
            if let Ok(event) = serde_json::from_slice(&line) {
                self.record(&event);
            }
            line.clear();
        }
    }

    fn record(&mut self, event: &Value) {
        let id = event["auditID"].to_string();
        if event["stage"] == "RequestReceived" {
            self.unanswered.insert(id, self.requests.len());
            self.requests.push(Audited::from_event(event));
        } else if let Some(index) = self.unanswered.remove(&id) {
            self.requests[index] = Audited::from_event(event);
        }
    }
}
