//! Following the controllers in a folder.
//!
//! Notifications only say when to look. What is published comes from scans, which compare files' metadata and read an
//! entry once it has stopped changing.

mod alarm;
mod entry;
mod scanner;
#[cfg(test)]
mod tests;

use std::{
    collections::BTreeMap,
    path::{self, Path},
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use tokio::sync::watch;

use self::{alarm::Alarm, entry::Stamps, scanner::Scanner};
use crate::{Error, Source};

/// The time between scans while something is changing.
const TICK: Duration = Duration::from_millis(100);
/// The time between scans when there is no notification, as on a network file system.
const RESCAN: Duration = Duration::from_secs(10);

/// What a controllers folder holds.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Snapshot {
    /// Each subfolder with a rule, and each self-contained module, by its name in the folder.
    ///
    /// An error means that the entry is there but cannot be used, so what it last defined should keep running.
    pub entries: BTreeMap<String, Result<Source, Error>>,
    /// Any write to a module makes a new snapshot, even of the same bytes: a `file:` rule may have read it half-way.
    modules: Vec<Stamps>,
}

/// Gives a first snapshot at once, then one after each settled change, until every receiver is dropped.
///
/// It blocks while it first reads the folder.
pub fn watch_folder(dir: impl AsRef<Path>) -> Result<watch::Receiver<Arc<Snapshot>>, Error> {
    let dir = path::absolute(&dir).map_err(|error| Error::io(dir.as_ref(), &error))?;
    let scanner = Scanner::new(dir.clone())?;
    let mut alarm = Alarm::new();
    alarm.watch(&dir, scanner.folders());
    let (sender, receiver) = watch::channel(Arc::new(scanner.snapshot()));
    thread::Builder::new()
        .name("watch-folder".into())
        .spawn(move || follow(scanner, alarm, &sender))
        .map_err(|error| Error::io(&dir, &error))?;
    Ok(receiver)
}

fn follow(mut scanner: Scanner, mut alarm: Alarm, sender: &watch::Sender<Arc<Snapshot>>) {
    let mut unreadable = false;
    while !sender.is_closed() {
        let scan = scanner.scan(Instant::now(), &alarm.being_written());
        match (&scan, unreadable) {
            (Err(error), false) => tracing::warn!(%error, "cannot read the controllers folder; its rules keep running"),
            (Ok(_), true) => tracing::info!("the controllers folder can be read again"),
            _ => {}
        }
        unreadable = scan.is_err();

        let snapshot = scanner.snapshot();
        if **sender.borrow() != snapshot {
            sender.send_replace(Arc::new(snapshot));
        }
        // What happened in a folder before its watch began is found by one more scan.
        let newly_watched = alarm.watch(scanner.dir(), scanner.folders());
        if scan == Ok(scanner::Progress::Settled) && !newly_watched {
            alarm.wait(RESCAN);
        }
        thread::sleep(TICK);
    }
}
