//! Deciding when a change is finished. Each entry settles on its own, so a slow copy delays no other.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use super::{
    RESCAN, Snapshot,
    entry::{self, Content, Stamps},
};
use crate::{Error, file, folder};

/// How long an entry must stay the same before it is read.
pub const SETTLE: Duration = Duration::from_millis(200);
/// How long a file must stay away before it counts as removed.
pub const GRACE: Duration = Duration::from_secs(2);

pub struct Scanner {
    dir: PathBuf,
    accepted: BTreeMap<String, Accepted>,
    /// Entries that differ from what was accepted, and since when they have been as they are.
    changing: BTreeMap<String, (Stamps, Instant)>,
    subfolders: BTreeSet<PathBuf>,
}

struct Accepted {
    stamps: Stamps,
    content: Content,
    /// A read can fail, for want of a file descriptor say, and later work with no change to the file.
    retry_at: Option<Instant>,
    had_rule: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Progress {
    Settled,
    Changing,
}

impl Scanner {
    pub fn new(dir: PathBuf) -> Result<Self, Error> {
        let names = folder::entry_names(&dir)?;
        let mut scanner =
            Self { dir, accepted: BTreeMap::new(), changing: BTreeMap::new(), subfolders: BTreeSet::new() };
        for name in names {
            let path = scanner.dir.join(&name);
            let stamps = Stamps::of(&path);
            if !stamps.is_empty() {
                scanner.accept(name, stamps, entry::read(&path), Instant::now());
            }
        }
        Ok(scanner)
    }

    /// After an error, everything stays as it was.
    pub fn scan(&mut self, now: Instant, being_written: &BTreeSet<PathBuf>) -> Result<Progress, Error> {
        let mut earlier = std::mem::take(&mut self.changing);
        let mut names = BTreeSet::from_iter(folder::entry_names(&self.dir)?);
        self.subfolders = names.iter().map(|name| self.dir.join(name)).filter(|path| path.is_dir()).collect();
        names.extend(self.accepted.keys().cloned());

        for name in names {
            let path = self.dir.join(&name);
            let stamps = Stamps::of(&path);
            let wait = match self.accepted.get(&name) {
                None if stamps.is_empty() => continue,
                Some(accepted) if accepted.stamps == stamps && accepted.retry_at.is_none_or(|time| now < time) => {
                    continue;
                }
                Some(accepted) if stamps.lost_a_file_of(&accepted.stamps) => GRACE,
                _ => SETTLE,
            };
            let since = earlier.remove(&name).filter(|(seen, _)| *seen == stamps).map_or(now, |(_, since)| since);
            if now.duration_since(since) < wait || stamps.real_paths().any(|path| being_written.contains(&path)) {
                self.changing.insert(name, (stamps, since));
            } else if stamps.is_empty() {
                self.accepted.remove(&name);
            } else {
                let content = entry::read(&path);
                if Stamps::of(&path) == stamps {
                    self.accept(name, stamps, content, now);
                } else {
                    self.changing.insert(name, (stamps, now));
                }
            }
        }
        Ok(if self.changing.is_empty() { Progress::Settled } else { Progress::Changing })
    }

    fn accept(&mut self, name: String, stamps: Stamps, content: Content, now: Instant) {
        let had_rule = matches!(content, Content::Controller(Ok(_)))
            || self.accepted.get(&name).is_some_and(|accepted| accepted.had_rule);
        let retry_at = content.may_read_later().then(|| now + RESCAN);
        self.accepted.insert(name, Accepted { stamps, content, retry_at, had_rule });
    }

    pub fn snapshot(&self) -> Snapshot {
        let mut snapshot = Snapshot::default();
        for (name, accepted) in &self.accepted {
            let source = match &accepted.content {
                Content::Controller(source) => Some(source.clone()),
                // A copy that stops just before the custom sections is a sound module.
                Content::PlainModule => accepted.had_rule.then(|| {
                    let cause = "the module no longer has a rule inside; to remove the rule, delete the file";
                    Err(Error::invalid(self.dir.join(name).display(), cause))
                }),
            };
            snapshot.entries.extend(source.map(|source| (name.clone(), source)));
            if file::wasm_stem(name).is_some() {
                snapshot.modules.push(accepted.stamps.clone());
            }
        }
        snapshot
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// The folders in which a change would matter.
    pub fn folders(&self) -> BTreeSet<PathBuf> {
        let files = self.accepted.values().flat_map(|accepted| accepted.stamps.real_paths());
        files.filter_map(|file| Some(file.parent()?.to_owned())).chain(self.subfolders.iter().cloned()).collect()
    }
}
