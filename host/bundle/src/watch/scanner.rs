//! Scans the controllers folder, and decides when a change to an entry is finished and can be read.
//!
//! Each entry is timed separately, so a slow copy into one does not delay the others.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use super::{
    SCAN_INTERVAL_WHILE_IDLE, Snapshot,
    entry::{self, Content, EntryMetadata},
};
use crate::{Error, file, folder};

/// How long an entry must stay the same before it is read.
pub const SETTLE_TIME: Duration = Duration::from_millis(200);
/// How long a file must be missing or empty before it counts as removed.
pub const REMOVAL_GRACE: Duration = Duration::from_secs(2);

pub struct Scanner {
    dir: PathBuf,
    /// The entries as they were last read, by name. Snapshots are made from these.
    published: BTreeMap<String, Published>,
    /// The entries that have changed since they were last read, by name.
    changing: BTreeMap<String, PendingChange>,
    subfolders: BTreeSet<PathBuf>,
}

struct Published {
    metadata: EntryMetadata,
    content: Content,
    /// When to read again after a transient error, such as too many open files. The files may never change.
    retry_at: Option<Instant>,
    /// Whether the entry has ever been read as a controller.
    had_rule: bool,
}

struct PendingChange {
    metadata: EntryMetadata,
    /// When a scan first saw this metadata.
    since: Instant,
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
            Self { dir, published: BTreeMap::new(), changing: BTreeMap::new(), subfolders: BTreeSet::new() };
        for name in names {
            let path = scanner.dir.join(&name);
            let metadata = EntryMetadata::of(&path);
            if !metadata.is_empty() {
                scanner.publish(name, metadata, entry::read(&path), Instant::now());
            }
        }
        Ok(scanner)
    }

    /// Reads the entries whose changes have finished. If the folder cannot be listed, the snapshot stays as it was.
    pub fn scan(&mut self, now: Instant, files_being_written: &BTreeSet<PathBuf>) -> Result<Progress, Error> {
        let mut pending_changes = std::mem::take(&mut self.changing);
        let mut names = BTreeSet::from_iter(folder::entry_names(&self.dir)?);
        self.subfolders = names.iter().map(|name| self.dir.join(name)).filter(|path| path.is_dir()).collect();
        // An entry that has been removed is no longer listed, and must be scanned too.
        names.extend(self.published.keys().cloned());

        for name in names {
            let pending = pending_changes.remove(&name);
            self.scan_entry(name, pending, now, files_being_written);
        }
        Ok(if self.changing.is_empty() { Progress::Settled } else { Progress::Changing })
    }

    fn scan_entry(
        &mut self,
        name: String,
        pending: Option<PendingChange>,
        now: Instant,
        files_being_written: &BTreeSet<PathBuf>,
    ) {
        let path = self.dir.join(&name);
        let metadata = EntryMetadata::of(&path);
        let Some(wait) = self.wait_before_reading(&name, &metadata, now) else { return };

        let since = match pending {
            Some(pending) if pending.metadata == metadata => pending.since,
            _ => now,
        };
        if now.duration_since(since) < wait || metadata.real_paths().any(|path| files_being_written.contains(&path)) {
            self.changing.insert(name, PendingChange { metadata, since });
            return;
        }
        if metadata.is_empty() {
            self.published.remove(&name);
            return;
        }

        let content = entry::read(&path);
        let changed_during_read = EntryMetadata::of(&path) != metadata;
        if changed_during_read {
            self.changing.insert(name, PendingChange { metadata, since: now });
        } else {
            self.publish(name, metadata, content, now);
        }
    }

    /// How long the entry must keep this metadata before it is read. `None` if it does not need to be read.
    fn wait_before_reading(&self, name: &str, metadata: &EntryMetadata, now: Instant) -> Option<Duration> {
        let Some(published) = self.published.get(name) else {
            return if metadata.is_empty() { None } else { Some(SETTLE_TIME) };
        };
        let retry_is_due = published.retry_at.is_some_and(|time| time <= now);
        if published.metadata == *metadata && !retry_is_due {
            None
        } else if metadata.has_lost_a_file_since(&published.metadata) {
            Some(REMOVAL_GRACE)
        } else {
            Some(SETTLE_TIME)
        }
    }

    fn publish(&mut self, name: String, metadata: EntryMetadata, content: Content, now: Instant) {
        let had_rule = matches!(content, Content::Controller(Ok(_)))
            || self.published.get(&name).is_some_and(|published| published.had_rule);
        let retry_at = content.has_transient_error().then(|| now + SCAN_INTERVAL_WHILE_IDLE);
        self.published.insert(name, Published { metadata, content, retry_at, had_rule });
    }

    pub fn snapshot(&self) -> Snapshot {
        let mut snapshot = Snapshot::default();
        for (name, published) in &self.published {
            match &published.content {
                Content::Controller(source) => {
                    snapshot.entries.insert(name.clone(), source.clone());
                }
                // A copy that is cut off just before the embedded rule is still a valid module. Report an error, so
                // that it does not look as if the user had removed the rule.
                Content::PlainModule if published.had_rule => {
                    let cause = "the module no longer has a rule inside; to remove the rule, delete the file";
                    snapshot.entries.insert(name.clone(), Err(Error::invalid(self.dir.join(name).display(), cause)));
                }
                Content::PlainModule => {}
            }
            if file::wasm_stem(name).is_some() {
                snapshot.modules.push(published.metadata.clone());
            }
        }
        snapshot
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// The folders to watch: every subfolder, and every folder that an entry's links lead to.
    pub fn folders(&self) -> BTreeSet<PathBuf> {
        let files = self.published.values().flat_map(|published| published.metadata.real_paths());
        files.filter_map(|file| Some(file.parent()?.to_owned())).chain(self.subfolders.iter().cloned()).collect()
    }
}
