//! Stores recordings on disk, and removes the oldest to stay within the limits.
//!
//! A recording is `RULE.DIGEST/TIME-PARENT-HASH.json`, next to a copy of its module. Other files are never touched.

use std::{
    collections::BTreeMap,
    fs::{self, DirBuilder, Permissions},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::{Path, PathBuf},
};

use serde_json::{Value, json};
use wasmcontroller_core::{digest, limits::FILE_BYTES};

use super::{
    format::{MODULE_FILE, Recording},
    webhooks::WebhookRequest,
};
use crate::limits::RECORDINGS;

const PRIVATE_FOLDER_MODE: u32 = 0o700;
/// The length of DIGEST and of HASH.
const HASH_DIGITS: usize = 12;
/// Starts the name of a file that is still being written, or that a crash left behind.
const TEMPORARY_PREFIX: &str = ".unfinished-";

pub struct Folder {
    root: PathBuf,
    max_bytes: u64,
    /// Whether a call is left out if it differs from a saved one only in its time and its seed.
    skips_repeats: bool,
    /// The size of each recording, oldest first.
    recordings: BTreeMap<RecordingFile, u64>,
    /// The size of the module in each subfolder.
    modules: BTreeMap<PathBuf, u64>,
}

/// These sort by name first, and a name starts with the time of its call.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct RecordingFile {
    name: String,
    subfolder: PathBuf,
}

impl RecordingFile {
    fn path(&self) -> PathBuf {
        self.subfolder.join(&self.name)
    }
}

impl Folder {
    /// Creates the folder if needed. Recordings that an earlier run left there count towards the limits.
    pub fn open(root: &Path, max_bytes: u64, skips_repeats: bool) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(PRIVATE_FOLDER_MODE).create(root)?;
        // A folder that cannot be written is reported at startup, and not when the first call fails.
        tempfile::tempfile_in(root)?;
        let (recordings, modules) = (BTreeMap::new(), BTreeMap::new());
        let mut folder = Self { root: root.to_owned(), max_bytes, skips_repeats, recordings, modules };
        for entry in fs::read_dir(root)? {
            let entry = entry?;
            if is_subfolder_name(&entry.file_name().to_string_lossy()) && entry.file_type()?.is_dir() {
                folder.scan(&entry.path())?;
            }
        }
        folder.enforce_limits()?;
        Ok(folder)
    }

    /// Notes the sizes of a subfolder's module and recordings, and removes its temporary files.
    fn scan(&mut self, subfolder: &Path) -> io::Result<()> {
        for entry in fs::read_dir(subfolder)? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            let size = entry.metadata()?.len();
            if name == MODULE_FILE {
                self.modules.insert(subfolder.to_owned(), size);
            } else if name.starts_with(TEMPORARY_PREFIX) {
                remove_if_present(&entry.path())?;
            } else if hash_in_file_name(&name).is_some() {
                self.recordings.insert(RecordingFile { name, subfolder: subfolder.to_owned() }, size);
            }
        }
        Ok(())
    }

    /// Returns the path of the new file, or `None` if the call is a repeat or too old to keep.
    pub fn save(&mut self, recording: &Recording, module: &[u8]) -> io::Result<Option<PathBuf>> {
        let hash = self.hash_of(recording);
        if self.skips_repeats && self.has_recording_with(&hash) {
            return Ok(None);
        }
        let text = serde_json::to_string_pretty(recording)? + "\n";
        let size = text.len() + module.len();
        if text.len() > FILE_BYTES || size as u64 > self.max_bytes {
            return Err(io::Error::other(format!("with its module it takes {size} bytes, which is over the limit")));
        }

        // The new files are counted before they are written, so that the folder is never over its limits.
        let subfolder = self.root.join(subfolder_name(recording));
        let file = RecordingFile { name: file_name(recording, &hash), subfolder: subfolder.clone() };
        self.recordings.insert(file.clone(), text.len() as u64);
        self.modules.insert(subfolder.clone(), module.len() as u64);
        self.enforce_limits()?;
        // If the clock was set back, the new recording may be the oldest, and so the one that was dropped.
        if !self.recordings.contains_key(&file) {
            return Ok(None);
        }

        create_private_folder(&subfolder)?;
        if !subfolder.join(MODULE_FILE).exists() {
            write_atomically(&subfolder, MODULE_FILE, module)?;
        }
        write_atomically(&subfolder, &file.name, text.as_bytes())?;
        Ok(Some(file.path()))
    }

    /// The HASH of a recording's name. It covers the seed only if repeats are saved, so that they get different names.
    fn hash_of(&self, recording: &Recording) -> String {
        let Recording { module, request, lookups, result, seed, .. } = recording;
        let seed = if self.skips_repeats { None } else { Some(seed) };
        let hashed = json!([module.digest, request, lookups, result, seed]);
        digest::sha256(hashed.to_string())[..HASH_DIGITS].to_owned()
    }

    /// A recording that the user has deleted does not count, so its call is saved again.
    fn has_recording_with(&self, hash: &str) -> bool {
        self.recordings.keys().any(|file| hash_in_file_name(&file.name) == Some(hash) && file.path().exists())
    }

    /// Removes the oldest recordings until the rest are within the limits on size and number.
    fn enforce_limits(&mut self) -> io::Result<()> {
        self.remove_unused_modules()?;
        while self.is_over_limits()
            && let Some((oldest, _)) = self.recordings.pop_first()
        {
            remove_if_present(&oldest.path())?;
            self.remove_unused_modules()?;
        }
        Ok(())
    }

    fn is_over_limits(&self) -> bool {
        let size: u64 = self.recordings.values().chain(self.modules.values()).sum();
        size > self.max_bytes || self.recordings.len() > RECORDINGS
    }

    /// Removes each module that has no recording left, and its subfolder.
    fn remove_unused_modules(&mut self) -> io::Result<()> {
        let is_unused =
            |subfolder: &PathBuf, _: &mut u64| self.recordings.keys().all(|file| file.subfolder != *subfolder);
        for (subfolder, _) in self.modules.extract_if(.., is_unused) {
            remove_if_present(&subfolder.join(MODULE_FILE))?;
            // This fails, and the subfolder stays, if someone else has put files in it.
            let _ = fs::remove_dir(subfolder);
        }
        Ok(())
    }
}

/// `RULE.DIGEST`
fn subfolder_name(recording: &Recording) -> String {
    let digits = &recording.module.digest["sha256:".len()..];
    format!("{}.{}", recording.rule, &digits[..HASH_DIGITS])
}

fn is_subfolder_name(name: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(_, digest)| is_hash(digest))
}

/// `TIME-PARENT-HASH.json`. The parent's name is shortened, and each character but letters and digits becomes `-`.
fn file_name(recording: &Recording, hash: &str) -> String {
    let time = jiff::Timestamp::from_millisecond(recording.now as i64).unwrap_or_default();
    let safe = |letter: char| if letter.is_ascii_alphanumeric() { letter } else { '-' };
    let parent: String = subject_of(recording).chars().take(63).map(safe).collect();
    format!("{}-{parent}-{hash}.json", time.strftime("%Y%m%dT%H%M%S%.3fZ"))
}

/// The parent's name. A call that has no parent goes by its hook, and by its object if that has a name.
fn subject_of(recording: &Recording) -> String {
    let hook = recording.hook;
    if hook.is_webhook() {
        let request: WebhookRequest = serde_json::from_str(&recording.request).unwrap_or_default();
        return request.subject().map_or(hook.to_string(), |name| format!("{hook}-{name}"));
    }
    let request: Value = serde_json::from_str(&recording.request).unwrap_or_default();
    request["parent"]["metadata"]["name"].as_str().unwrap_or_default().to_owned()
}

/// `None` if this is not the name of a recording.
fn hash_in_file_name(name: &str) -> Option<&str> {
    let (_, hash) = name.strip_suffix(".json")?.rsplit_once('-')?;
    is_hash(hash).then_some(hash)
}

fn is_hash(text: &str) -> bool {
    text.len() == HASH_DIGITS && text.bytes().all(|digit| digit.is_ascii_hexdigit())
}

/// Creates a folder that only its owner can read, or makes an existing one so.
///
/// Other users may be able to write to the folder above it, as on many mounted volumes, so a symbolic link is refused.
fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(PRIVATE_FOLDER_MODE).create(path)?;
    if path.symlink_metadata()?.is_symlink() {
        return Err(io::Error::other(format!("{} is a link", path.display())));
    }
    fs::set_permissions(path, Permissions::from_mode(PRIVATE_FOLDER_MODE))
}

/// Writes a file that only its owner can read. It appears complete or not at all.
fn write_atomically(folder: &Path, name: &str, bytes: &[u8]) -> io::Result<()> {
    let mut file = tempfile::Builder::new().prefix(TEMPORARY_PREFIX).tempfile_in(folder)?;
    file.write_all(bytes)?;
    file.persist(folder.join(name))?;
    Ok(())
}

fn remove_if_present(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result,
    }
}
