//! The recordings on disk: `RULE.DIGEST/TIME-PARENT-HASH.json`, each beside its module. Nothing else is touched.

use std::{
    collections::BTreeMap,
    fs::{self, DirBuilder, Permissions},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::{Path, PathBuf},
};

use serde_json::{Value, json};
use wasmcontroller_core::{digest, limits::FILE_BYTES};

use super::format::{MODULE_FILE, Recording};
use crate::limits::RECORDINGS;

const PRIVATE: u32 = 0o700;
const HASH_DIGITS: usize = 12;
const UNFINISHED: &str = ".unfinished-";

pub struct Folder {
    root: PathBuf,
    max_bytes: u64,
    skips_repeats: bool,
    /// Sizes by file name and subfolder, and so oldest first.
    recordings: BTreeMap<(String, PathBuf), u64>,
    /// Sizes by subfolder.
    modules: BTreeMap<PathBuf, u64>,
}

impl Folder {
    pub fn open(root: &Path, max_bytes: u64, skips_repeats: bool) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(PRIVATE).create(root)?;
        // Better to learn now than at the first failure that the folder cannot be written.
        tempfile::tempfile_in(root)?;
        let (recordings, modules) = Default::default();
        let mut folder = Self { root: root.to_owned(), max_bytes, skips_repeats, recordings, modules };
        for entry in fs::read_dir(root)? {
            let entry = entry?;
            let is_ours = entry.file_name().to_string_lossy().rsplit_once('.').is_some_and(|(_, hash)| is_hash(hash));
            if is_ours && entry.file_type()?.is_dir() {
                folder.take_stock(&entry.path())?;
            }
        }
        folder.make_room()?;
        Ok(folder)
    }

    fn take_stock(&mut self, subfolder: &Path) -> io::Result<()> {
        for entry in fs::read_dir(subfolder)? {
            let entry = entry?;
            let (name, size) = (entry.file_name().to_string_lossy().into_owned(), entry.metadata()?.len());
            if name == MODULE_FILE {
                self.modules.insert(subfolder.to_owned(), size);
            } else if name.starts_with(UNFINISHED) {
                remove(&entry.path())?;
            } else if hash_in(&name).is_some() {
                self.recordings.insert((name, subfolder.to_owned()), size);
            }
        }
        Ok(())
    }

    /// Gives the new file, unless the call repeats one that is saved.
    pub fn save(&mut self, recording: &Recording, module: &[u8]) -> io::Result<Option<PathBuf>> {
        let Recording { request, lookups, result, seed, .. } = recording;
        let code = &recording.module.digest;
        let subfolder = self.root.join(format!("{}.{}", recording.rule, &code["sha256:".len()..][..HASH_DIGITS]));
        let essence = json!([code, request, lookups, result, (!self.skips_repeats).then_some(seed)]);
        let hash = &digest::sha256(essence.to_string())[..HASH_DIGITS];
        let mut saved = self.recordings.keys();
        if self.skips_repeats && saved.any(|(name, at)| hash_in(name) == Some(hash) && at.join(name).exists()) {
            return Ok(None);
        }

        let text = serde_json::to_string_pretty(recording)? + "\n";
        if text.len() > FILE_BYTES || (text.len() + module.len()) as u64 > self.max_bytes {
            let size = text.len() + module.len();
            return Err(io::Error::other(format!("with its module it takes {size} bytes, which is over the limit")));
        }
        let key = (file_name(recording, hash), subfolder.clone());
        self.recordings.insert(key.clone(), text.len() as u64);
        self.modules.insert(subfolder.clone(), module.len() as u64);
        self.make_room()?;
        // A clock that was set back can make the newest look oldest.
        if !self.recordings.contains_key(&key) {
            return Ok(None);
        }

        make_private_folder(&subfolder)?;
        if !subfolder.join(MODULE_FILE).exists() {
            write_whole(&subfolder, MODULE_FILE, module)?;
        }
        write_whole(&subfolder, &key.0, text.as_bytes()).map(Some)
    }

    fn make_room(&mut self) -> io::Result<()> {
        loop {
            let unused = |at: &PathBuf, _: &mut u64| self.recordings.keys().all(|(_, used)| used != at);
            for (subfolder, _) in self.modules.extract_if(.., unused) {
                remove(&subfolder.join(MODULE_FILE))?;
                // It stays if it holds someone else's files.
                let _ = fs::remove_dir(subfolder);
            }
            let size: u64 = self.recordings.values().chain(self.modules.values()).sum();
            if size <= self.max_bytes && self.recordings.len() <= RECORDINGS {
                return Ok(());
            }
            if let Some(((name, subfolder), _)) = self.recordings.pop_first() {
                remove(&subfolder.join(name))?;
            }
        }
    }
}

fn is_hash(text: &str) -> bool {
    text.len() == HASH_DIGITS && text.bytes().all(|digit| digit.is_ascii_hexdigit())
}

fn hash_in(file_name: &str) -> Option<&str> {
    Some(file_name.strip_suffix(".json")?.rsplit_once('-')?.1).filter(|hash| is_hash(hash))
}

fn file_name(recording: &Recording, hash: &str) -> String {
    let time = jiff::Timestamp::from_millisecond(recording.now as i64).unwrap_or_default();
    let request: Value = serde_json::from_str(&recording.request).unwrap_or_default();
    let parent = request["parent"]["metadata"]["name"].as_str().unwrap_or_default().chars().take(63);
    let parent: String = parent.map(|letter| if letter.is_ascii_alphanumeric() { letter } else { '-' }).collect();
    format!("{}-{parent}-{hash}.json", time.strftime("%Y%m%dT%H%M%S%.3fZ"))
}

/// The folder around it may be shared, as a mounted volume often is.
fn make_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(PRIVATE).create(path)?;
    if path.symlink_metadata()?.is_symlink() {
        return Err(io::Error::other(format!("{} is a link", path.display())));
    }
    fs::set_permissions(path, Permissions::from_mode(PRIVATE))
}

/// The file is private, and appears complete or not at all.
fn write_whole(folder: &Path, name: &str, bytes: &[u8]) -> io::Result<PathBuf> {
    let mut file = tempfile::Builder::new().prefix(UNFINISHED).tempfile_in(folder)?;
    file.write_all(bytes)?;
    file.persist(folder.join(name))?;
    Ok(folder.join(name))
}

fn remove(path: &Path) -> io::Result<()> {
    fs::remove_file(path).or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
