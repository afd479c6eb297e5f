//! One subfolder or module of the controllers folder.

use std::{
    collections::BTreeMap,
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use wasmcontroller_core::limits;

use crate::{CRD_FILE, Error, RULE_FILE, Source, file, folder, source};

/// The metadata of the files that an entry is read from. It is empty for what is neither controller nor module.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stamps(BTreeMap<PathBuf, Result<Stamp, io::ErrorKind>>);

#[derive(Clone, Debug, PartialEq)]
struct Stamp {
    inode: (u64, u64),
    length: u64,
    modified: (i64, i64),
    /// No copy tool can preserve this one.
    changed: (i64, i64),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Content {
    Controller(Result<Source, Error>),
    /// A module with no rule inside.
    PlainModule,
}

impl Content {
    pub fn may_read_later(&self) -> bool {
        match self {
            Self::Controller(Ok(source)) => source.define().is_err_and(|error| error.is_transient()),
            Self::Controller(Err(error)) => error.is_transient(),
            Self::PlainModule => false,
        }
    }
}

impl Stamps {
    pub fn of(entry: &Path) -> Self {
        let mut stamps = Self::default();
        let name = source::name_of(entry);
        if entry.is_dir() {
            if stamps.add(entry.join(RULE_FILE)) || stamps.add(entry.join("rule.yml")) {
                let rule = file::read(&entry.join(RULE_FILE), limits::FILE_BYTES).ok();
                let module = rule.and_then(|rule| folder::module_beside(&rule));
                let others = module.iter().flat_map(|module| file::module_names(module));
                for name in others.chain([CRD_FILE.into(), "crd.yml".into()]) {
                    stamps.add(entry.join(name));
                }
            }
        } else if file::wasm_stem(&name).is_some() || name == RULE_FILE || (entry.is_symlink() && !entry.exists()) {
            stamps.add(entry.to_owned());
        }
        stamps
    }

    /// Returns whether there may be anything at `path`.
    fn add(&mut self, path: PathBuf) -> bool {
        let stamp = path.metadata().map_err(|error| error.kind()).map(|metadata| Stamp {
            inode: (metadata.dev(), metadata.ino()),
            length: metadata.len(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
        });
        let present = stamp != Err(io::ErrorKind::NotFound) || path.is_symlink();
        if present {
            self.0.insert(path, stamp);
        }
        present
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether a file has gone or been emptied, as happens for a moment when it is saved or replaced.
    pub fn lost_a_file_of(&self, earlier: &Self) -> bool {
        self.filled() < earlier.filled() || self.is_empty()
    }

    fn filled(&self) -> usize {
        self.0.values().flatten().filter(|stamp| stamp.length > 0).count()
    }

    /// Where the files really are, links followed.
    pub fn real_paths(&self) -> impl Iterator<Item = PathBuf> {
        self.0.keys().filter_map(|path| path.canonicalize().ok())
    }
}

pub fn read(entry: &Path) -> Content {
    if entry.is_dir() {
        return Content::Controller(folder::read(entry));
    }
    if entry.ends_with(RULE_FILE) {
        let cause = "a rule must be in a subfolder of the controllers folder, with its module";
        return Content::Controller(Err(Error::invalid(entry.display(), cause)));
    }
    let source = file::read(entry, limits::MODULE_BYTES).and_then(|bytes| Source::from_module(entry, bytes));
    source.transpose().map_or(Content::PlainModule, Content::Controller)
}
