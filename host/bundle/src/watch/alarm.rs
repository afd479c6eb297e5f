//! Waking up when a folder may have changed.

use std::{
    collections::{BTreeMap, BTreeSet},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::mpsc,
    time::Duration,
};

use notify::{Config, Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};

pub struct Alarm {
    /// None if the system has no watch to spare, which leaves the periodic scan.
    watcher: Option<RecommendedWatcher>,
    /// With each folder's inode and time of birth, because a watch does not pass to a replacement.
    watched: BTreeMap<PathBuf, Identity>,
    rings: mpsc::Receiver<()>,
    /// Keeps `rings` open when there is no watcher.
    _bell: mpsc::SyncSender<()>,
}

type Identity = (u64, Option<std::time::SystemTime>);

impl Alarm {
    pub fn new() -> Self {
        let (bell, rings) = mpsc::sync_channel(1);
        let handler = {
            let bell = bell.clone();
            // A full channel has rung already.
            move |_: notify::Result<Event>| _ = bell.try_send(())
        };
        // Without accesses, or each scan would cause the next.
        let watcher = RecommendedWatcher::new(handler, Config::default().with_event_kinds(EventKindMask::CORE))
            .inspect_err(|error| tracing::warn!(%error, "cannot watch files; changes will be found by scanning"));
        Self { watcher: watcher.ok(), watched: BTreeMap::new(), rings, _bell: bell }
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

    pub fn wait(&self, at_most: Duration) {
        _ = self.rings.recv_timeout(at_most);
    }
}
