//! Keeps a tenant's cache within its limits, by removing the files that were used longest ago.

use std::{cmp::Reverse, fs, io, path::PathBuf, time::SystemTime};

use wasmcontroller_core::limits::MODULE_BYTES;

/// More than the largest module, so that a pull does not remove what it has just stored.
pub const MAX_BYTES: u64 = 2 * MODULE_BYTES as u64;
/// Small files take up more of a disk than their sizes say.
const MAX_FILES: usize = 1_000;

struct Entry {
    path: PathBuf,
    bytes: u64,
    modified: SystemTime,
}

/// Trims the files in these folders, taken together. Another pull may be adding and removing files meanwhile.
pub fn trim(folders: &[PathBuf]) -> io::Result<()> {
    let listed = folders.iter().flat_map(fs::read_dir).flatten().flatten();
    let entries = listed.filter_map(|entry| {
        let metadata = entry.metadata().ok()?;
        Some(Entry { path: entry.path(), bytes: metadata.len(), modified: metadata.modified().ok()? })
    });
    for entry in over_the_limits(entries.collect()) {
        match fs::remove_file(entry.path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
    }
    Ok(())
}

fn over_the_limits(mut entries: Vec<Entry>) -> Vec<Entry> {
    entries.sort_by_key(|entry| Reverse(entry.modified));
    let mut total_bytes = 0;
    let newest_that_fit = entries.iter().take(MAX_FILES).take_while(|entry| {
        total_bytes += entry.bytes;
        total_bytes <= MAX_BYTES
    });
    let kept = newest_that_fit.count();
    entries.split_off(kept)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// Takes the files' sizes, oldest first. Returns the positions of those that are removed.
    fn removed(sizes: &[u64]) -> Vec<String> {
        let entries = sizes.iter().zip(0u64..).map(|(&bytes, position)| Entry {
            path: position.to_string().into(),
            bytes,
            modified: SystemTime::UNIX_EPOCH + Duration::from_secs(position),
        });
        over_the_limits(entries.collect()).iter().map(|entry| entry.path.display().to_string()).collect()
    }

    #[test]
    fn the_oldest_files_go_until_the_size_and_the_count_fit() {
        assert!(removed(&[1, MAX_BYTES - 1]).is_empty());
        assert_eq!(removed(&[1, 2, MAX_BYTES - 2, 1]), ["1", "0"]);
        assert_eq!(removed(&[1; MAX_FILES + 1]), ["0"]);
    }
}
