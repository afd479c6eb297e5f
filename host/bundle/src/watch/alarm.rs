//! Waking up when a folder may have changed.

use std::{
    collections::{BTreeMap, BTreeSet},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{Arc, mpsc},
    time::{Duration, Instant, SystemTime},
};

use notify::{Config, Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher, event::ModifyKind};
use parking_lot::Mutex;

/// How long a writer may keep a file open, writing nothing, before the file is read as it is.
const STALL: Duration = Duration::from_secs(30);

pub struct Alarm {
    /// None if the system has no watch to spare, which leaves the periodic scan.
    watcher: Option<RecommendedWatcher>,
    /// With each folder's inode and time of birth, because a watch does not pass to a replacement.
    watched: BTreeMap<PathBuf, Identity>,
    /// Files that were written and not yet closed, with the time of the last write.
    open_files: Arc<Mutex<BTreeMap<PathBuf, Instant>>>,
    rings: mpsc::Receiver<()>,
    /// Keeps `rings` open when there is no watcher.
    _bell: mpsc::SyncSender<()>,
}

type Identity = (u64, Option<SystemTime>);

impl Alarm {
    pub fn new() -> Self {
        let (bell, rings) = mpsc::sync_channel(1);
        let open_files = Arc::new(Mutex::new(BTreeMap::new()));
        let handler = {
            let (bell, open_files) = (bell.clone(), open_files.clone());
            move |event: notify::Result<Event>| {
                // Only Linux reports that a file was closed.
                if let Some(event) = event.ok().filter(|_| cfg!(target_os = "linux")) {
                    track_writers(&mut open_files.lock(), event);
                }
                // A full channel has rung already.
                _ = bell.try_send(());
            }
        };
        // Without opens and reads, or each scan would cause the next.
        let kinds = EventKindMask::CORE | EventKindMask::ACCESS_CLOSE;
        let watcher = RecommendedWatcher::new(handler, Config::default().with_event_kinds(kinds))
            .inspect_err(|error| tracing::warn!(%error, "cannot watch files; changes will be found by scanning"));
        Self { watcher: watcher.ok(), watched: BTreeMap::new(), open_files, rings, _bell: bell }
    }

    /// Watches just these folders, none recursively. Returns whether any is new.
    pub fn watch(&mut self, dir: &Path, mut folders: BTreeSet<PathBuf>) -> bool {
        let Some(watcher) = &mut self.watcher else { return false };
        folders.insert(dir.to_owned());
        // A folder reports its own removal, but a link that is pointed elsewhere does not.
        folders.extend(dir.ancestors().filter(|path| path.is_symlink()).filter_map(Path::parent).map(Path::to_owned));
        let identify = |folder: &PathBuf| {
            let metadata = folder.metadata().ok()?;
            Some((folder.canonicalize().ok()?, (metadata.ino(), metadata.created().ok())))
        };
        let wanted: BTreeMap<PathBuf, Identity> = folders.iter().filter_map(identify).collect();

        for (folder, _) in self.watched.iter().filter(|(folder, identity)| wanted.get(*folder) != Some(identity)) {
            // The watch of a deleted folder is gone already.
            _ = watcher.unwatch(folder);
        }
        let mut any_new = false;
        for (folder, _) in wanted.iter().filter(|(folder, identity)| self.watched.get(*folder) != Some(identity)) {
            any_new = true;
            if let Err(error) = watcher.watch(folder, RecursiveMode::NonRecursive) {
                tracing::warn!(?folder, %error, "cannot watch a folder; its changes will be found by scanning");
            }
        }
        self.watched = wanted;
        any_new
    }

    /// The files that someone is in the middle of writing, links followed.
    pub fn being_written(&self) -> BTreeSet<PathBuf> {
        let mut open_files = self.open_files.lock();
        open_files.retain(|_, written| written.elapsed() < STALL);
        open_files.keys().cloned().collect()
    }

    /// Returns whether it rang.
    pub fn wait(&self, at_most: Duration) -> bool {
        self.rings.recv_timeout(at_most).is_ok()
    }
}

fn track_writers(open_files: &mut BTreeMap<PathBuf, Instant>, event: Event) {
    for path in event.paths {
        match event.kind {
            EventKind::Modify(ModifyKind::Data(_)) => _ = open_files.insert(path, Instant::now()),
            EventKind::Modify(ModifyKind::Metadata(_)) => {}
            _ => _ = open_files.remove(&path),
        }
    }
}
