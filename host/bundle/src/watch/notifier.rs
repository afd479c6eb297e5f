//! Uses file system notifications to wake the scanner, and to tell it which files are still being written.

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
const STALLED_WRITER_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Notifier {
    /// `None` if the system could not create one, as at its inotify limit. Periodic scans then find the changes.
    watcher: Option<RecommendedWatcher>,
    /// A watch stays with the folder that it began on, so a new folder at the same path must be watched anew.
    watched: BTreeMap<PathBuf, FolderIdentity>,
    /// Files that were written and not yet closed, with the time of the last write.
    open_files: Arc<Mutex<BTreeMap<PathBuf, Instant>>>,
    wake_receiver: mpsc::Receiver<()>,
    /// Keeps `wake_receiver` open when there is no watcher.
    _wake_sender: mpsc::SyncSender<()>,
}

/// A folder's inode and creation time. The time is needed because inodes are reused.
type FolderIdentity = (u64, Option<SystemTime>);

impl Notifier {
    pub fn new() -> Self {
        let (wake_sender, wake_receiver) = mpsc::sync_channel(1);
        let open_files = Arc::new(Mutex::new(BTreeMap::new()));
        let handler = {
            let (wake_sender, open_files) = (wake_sender.clone(), open_files.clone());
            move |event: notify::Result<Event>| {
                // Only Linux reports that a file was closed.
                if let Some(event) = event.ok().filter(|_| cfg!(target_os = "linux")) {
                    track_writers(&mut open_files.lock(), event);
                }
                // If the channel is full, a wake-up is already waiting.
                _ = wake_sender.try_send(());
            }
        };
        // Opens and reads are left out, or else each scan would trigger the next.
        let kinds = EventKindMask::CORE | EventKindMask::ACCESS_CLOSE;
        let watcher = RecommendedWatcher::new(handler, Config::default().with_event_kinds(kinds))
            .inspect_err(|error| tracing::warn!(%error, "cannot watch files; changes will be found by scanning"));
        Self { watcher: watcher.ok(), watched: BTreeMap::new(), open_files, wake_receiver, _wake_sender: wake_sender }
    }

    /// Watches `dir` and `folders`, not recursively, and stops watching any others. Returns whether any watch is new.
    pub fn watch(&mut self, dir: &Path, mut folders: BTreeSet<PathBuf>) -> bool {
        let Some(watcher) = &mut self.watcher else { return false };
        folders.insert(dir.to_owned());
        // If a link on the way to `dir` is pointed elsewhere, only the folder that contains the link is notified.
        let links = dir.ancestors().filter(|path| path.is_symlink());
        folders.extend(links.filter_map(Path::parent).map(Path::to_owned));
        let identify = |folder: &PathBuf| {
            let metadata = folder.metadata().ok()?;
            Some((folder.canonicalize().ok()?, (metadata.ino(), metadata.created().ok())))
        };
        let wanted: BTreeMap<PathBuf, FolderIdentity> = folders.iter().filter_map(identify).collect();

        for (folder, identity) in &self.watched {
            if wanted.get(folder) != Some(identity) {
                // This fails for a deleted folder, whose watch has ended already.
                _ = watcher.unwatch(folder);
            }
        }
        let mut any_new = false;
        for (folder, identity) in &wanted {
            if self.watched.get(folder) == Some(identity) {
                continue;
            }
            any_new = true;
            if let Err(error) = watcher.watch(folder, RecursiveMode::NonRecursive) {
                tracing::warn!(?folder, %error, "cannot watch a folder; its changes will be found by scanning");
            }
        }
        self.watched = wanted;
        any_new
    }

    /// The resolved paths of the files that some process has written to and not yet closed.
    pub fn files_being_written(&self) -> BTreeSet<PathBuf> {
        let mut open_files = self.open_files.lock();
        open_files.retain(|_, written| written.elapsed() < STALLED_WRITER_TIMEOUT);
        open_files.keys().cloned().collect()
    }

    /// Waits for a notification. Returns whether one came.
    pub fn wait(&self, at_most: Duration) -> bool {
        self.wake_receiver.recv_timeout(at_most).is_ok()
    }
}

/// A write adds a file to `open_files`. Closing, renaming or deleting it takes it out.
fn track_writers(open_files: &mut BTreeMap<PathBuf, Instant>, event: Event) {
    for path in event.paths {
        match event.kind {
            EventKind::Modify(ModifyKind::Data(_)) => _ = open_files.insert(path, Instant::now()),
            EventKind::Modify(ModifyKind::Metadata(_)) => {}
            _ => _ = open_files.remove(&path),
        }
    }
}
