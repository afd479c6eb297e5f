//! Counts a contender's requests in the API server's audit log, which costs every contender the same for each.

use std::{
    collections::{BTreeMap, HashSet},
    fs::File,
    io::{BufRead, BufReader},
    path::Path,
};

use anyhow::Result;
use serde::Deserialize;
use wasmcontroller_bench::NAMESPACE;

use crate::stage::HOST_NAMESPACE;

pub const USER: &str = "contender";
pub const POLICY: &str = "
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules: [{level: Metadata, users: [contender]}]
";

/// The requests since the log was opened or [`AuditLog::count_afresh`] was called.
#[derive(Default)]
pub struct Tally {
    /// Requests about one object in the parents' namespace.
    pub calls: usize,
    /// Those of them that were not reads.
    pub writes: usize,
    /// Lists, watches, discovery, and the host's account of its rules.
    pub other_calls: usize,
    pub created: usize,
    pub parents_with_status: HashSet<String>,
    /// The resource and the name of each child that was applied.
    pub children_applied: HashSet<(String, String)>,
    /// The watches that are open, by resource, apart from the host's watch of its rules.
    pub watches: BTreeMap<String, isize>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Event {
    stage: String,
    verb: String,
    #[serde(default)]
    object_ref: Target,
    response_status: Option<Outcome>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Target {
    api_group: String,
    resource: String,
    subresource: String,
    namespace: String,
    name: String,
}

#[derive(Deserialize)]
struct Outcome {
    code: u16,
}

impl Tally {
    fn count(&mut self, Event { stage, verb, object_ref: target, response_status }: Event) {
        let code = response_status.map_or(0, |outcome| outcome.code);
        if verb == "watch" {
            let opens = stage == "ResponseStarted";
            self.other_calls += usize::from(opens);
            if target.namespace != HOST_NAMESPACE {
                let resource = format!("{}.{}", target.resource, target.api_group);
                *self.watches.entry(resource).or_default() += if opens { 1 } else { -1 };
            }
        } else if verb == "list" || target.namespace != NAMESPACE {
            self.other_calls += 1;
        } else {
            self.calls += 1;
            self.writes += usize::from(verb != "get");
            self.created += usize::from(code == 201);
            if target.subresource == "status" && code == 200 {
                self.parents_with_status.insert(target.name);
            } else if verb == "patch" && target.resource != "sites" {
                self.children_applied.insert((target.resource, target.name));
            }
        }
    }
}

pub struct AuditLog {
    file: BufReader<File>,
    /// The start of a line that the server is still writing.
    line: Vec<u8>,
    tally: Tally,
}

impl AuditLog {
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self { file: BufReader::new(File::open(path)?), line: Vec::new(), tally: Tally::default() })
    }

    /// Forgets the requests so far, but not which watches are open.
    pub fn count_afresh(&mut self) -> Result<()> {
        self.tally()?;
        self.tally = Tally { watches: std::mem::take(&mut self.tally.watches), ..Tally::default() };
        Ok(())
    }

    /// Everything up to now.
    pub fn tally(&mut self) -> Result<&Tally> {
        while self.file.read_until(b'\n', &mut self.line)? > 0 && self.line.ends_with(b"\n") {
            self.tally.count(serde_json::from_slice(&self.line)?);
            self.line.clear();
        }
        Ok(&self.tally)
    }
}
