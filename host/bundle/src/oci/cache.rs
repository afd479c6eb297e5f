//! Pulled manifests and modules on disk.
//!
//! `blobs/HEX` holds content by its SHA-256, which is checked on every read. `references/HEX`, by the SHA-256 of a
//! reference, holds the manifest's digest that it last had.

use std::{
    fs::DirBuilder,
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use bytes::Bytes;
use oci_client::Reference;
use tempfile::NamedTempFile;
use wasmcontroller_core::{digest, limits};

use super::{digest_of, hex_of, layout, pull::Pulled};
use crate::file;

#[derive(Clone)]
pub struct Cache {
    root: PathBuf,
}

impl Cache {
    pub fn new(cache_dir: &Path) -> Self {
        Self { root: cache_dir.join("oci") }
    }

    /// None if it is absent or damaged.
    pub fn blob(&self, digest: &str) -> Option<Bytes> {
        let bytes = file::read(&self.root.join("blobs").join(hex_of(digest)?), limits::MODULE_BYTES).ok()?;
        (digest_of(&bytes) == digest).then_some(bytes)
    }

    /// What this very reference last gave. Knowing a digest is not enough to get another repository's module.
    pub fn last_pull(&self, reference: &Reference) -> Option<Pulled> {
        let digest = file::read(&self.root.join("references").join(key(reference)), 100).ok()?;
        let digest = String::from_utf8(digest.into()).ok()?;
        if reference.digest().is_some_and(|wanted| wanted != digest) {
            return None;
        }
        let layer = layout::module_layer(&self.blob(&digest)?).ok()?;
        Some(Pulled { module: self.blob(&layer.digest)?, digest })
    }

    /// The reference goes last, so that it never leads to what is not there.
    pub fn remember(&self, reference: &Reference, blobs: &[Bytes], digest: &str) -> io::Result<()> {
        blobs.iter().try_for_each(|blob| self.write("blobs", &digest::sha256(blob), blob))?;
        self.write("references", &key(reference), digest.as_bytes())
    }

    fn write(&self, folder: &str, name: &str, bytes: &[u8]) -> io::Result<()> {
        let folder = self.root.join(folder);
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let mut file = NamedTempFile::new_in(&folder)?;
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        file.persist(folder.join(name))?;
        Ok(())
    }
}

fn key(reference: &Reference) -> String {
    digest::sha256(reference.whole())
}
