//! Caches pulled manifests, modules and signatures on disk, so that a host can restart while a registry is down.
//!
//! - `blobs/HEX` is a manifest or a module. `HEX` is its SHA-256, which is checked on every read.
//! - `references/HEX` contains the digest of the manifest that a reference last resolved to. `HEX` is the SHA-256 of
//!   the reference.
//! - `signatures/HEX` is a signature of the manifest with that SHA-256. It is verified on every read.
//! - `tenants/HEX/` has the same three folders for one tenant. `HEX` is the SHA-256 of its namespace's name.
//!
//! A tenant shares no file with anybody. Otherwise it could name the digest of another's private module in a manifest of
//! its own, and get the module from the cache.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    time::SystemTime,
};

use bytes::Bytes;
use oci_client::Reference;
use tempfile::NamedTempFile;
use wasmcontroller_core::{budget::Reservation, digest, limits};

use super::{digest_of, eviction, hex_of, layout, reference};
use crate::{file, signature::Signature};

const BLOBS: &str = "blobs";
const REFERENCES: &str = "references";
const SIGNATURES: &str = "signatures";

#[derive(Clone)]
pub struct Cache {
    root: PathBuf,
    is_bounded: bool,
}

impl Cache {
    /// The cache of the tenant with this namespace, or else that of the administrators.
    pub fn new(cache_dir: &Path, tenant: Option<&str>) -> Self {
        let mut root = cache_dir.join("oci");
        if let Some(namespace) = tenant {
            root.extend(["tenants", &digest::sha256(namespace)]);
        }
        Self { root, is_bounded: tenant.is_some() }
    }

    /// `None` if the blob is missing or damaged.
    pub fn blob(&self, digest: &str) -> Option<Bytes> {
        let bytes = self.read(BLOBS, hex_of(digest)?, limits::MODULE_BYTES)?;
        (digest_of(&bytes) == digest).then_some(bytes)
    }

    /// The manifest's digest at the last pull of this exact reference.
    ///
    /// Even a reference with a digest is looked up by its whole text. Otherwise anyone who knew the digest of a private
    /// module could get it from the cache without credentials.
    pub fn last_digest(&self, reference: &Reference) -> Option<String> {
        let digest = String::from_utf8(self.read(REFERENCES, &reference_file_name(reference), 100)?.into()).ok()?;
        let is_wanted = hex_of(&digest).is_some() && reference.digest().is_none_or(|wanted| wanted == digest);
        is_wanted.then_some(digest)
    }

    /// The module of the manifest with this digest.
    pub fn module(&self, digest: &str, memory: &Reservation) -> Option<Bytes> {
        let layer = layout::module_layer(&self.blob(digest)?).ok()?;
        memory.keep(layer.size).ok()?;
        self.blob(&layer.digest)
    }

    /// What was stored as the signature of the manifest with this digest. The caller must verify it.
    pub fn signature(&self, digest: &str) -> Option<Signature> {
        serde_json::from_slice(&self.read(SIGNATURES, hex_of(digest)?, layout::MANIFEST_BYTES)?).ok()
    }

    pub fn store(
        &self,
        reference: &Reference,
        blobs: &[Bytes],
        digest: &str,
        signature: Option<&Signature>,
    ) -> io::Result<()> {
        let written = self.write_pull(reference, blobs, digest, signature);
        // A pull that was written only in part takes up room too.
        if self.is_bounded {
            eviction::trim(&[BLOBS, REFERENCES, SIGNATURES].map(|folder| self.root.join(folder)))?;
        }
        written
    }

    pub fn remove(&self) -> io::Result<()> {
        match fs::remove_dir_all(&self.root) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            result => result,
        }
    }

    /// Writes the reference last, so that it never points to something that is not there yet.
    fn write_pull(
        &self,
        reference: &Reference,
        blobs: &[Bytes],
        digest: &str,
        signature: Option<&Signature>,
    ) -> io::Result<()> {
        for blob in blobs {
            self.write(BLOBS, &digest::sha256(blob), blob)?;
        }
        if let (Some(signature), Some(hex)) = (signature, hex_of(digest)) {
            self.write(SIGNATURES, hex, &serde_json::to_vec(signature)?)?;
        }
        // A rule's accepted copy names the module by its digest in place of its tag.
        if reference.digest().is_none() {
            self.write(REFERENCES, &reference_file_name(&reference::pinned(reference, digest)), digest.as_bytes())?;
        }
        self.write(REFERENCES, &reference_file_name(reference), digest.as_bytes())
    }

    fn read(&self, folder: &str, name: &str, limit: usize) -> Option<Bytes> {
        let path = self.root.join(folder).join(name);
        let bytes = file::read(&path, limit).ok()?;
        if self.is_bounded {
            // A file that is in use counts as new. If this fails, it is only removed sooner.
            _ = File::open(&path).and_then(|file| file.set_modified(SystemTime::now()));
        }
        Some(bytes)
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

fn reference_file_name(reference: &Reference) -> String {
    digest::sha256(reference.whole())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn store(cache: &Cache, blob: &'static str) -> PathBuf {
        let (reference, digest) = (reference::parse("r.example/a:1").unwrap(), digest_of(blob.as_bytes()));
        cache.store(&reference, &[blob.into()], &digest, None).unwrap();
        cache.root.join(BLOBS).join(hex_of(&digest).unwrap())
    }

    #[test]
    fn only_a_tenants_cache_is_trimmed_and_what_it_has_just_read_stays() {
        let dir = tempfile::tempdir().unwrap();
        for (tenant, unused_stays) in [(None, true), (Some("team"), false)] {
            let cache = Cache::new(dir.path(), tenant);
            let (used, unused) = (store(&cache, "used"), store(&cache, "unused"));
            let open = |path| File::options().write(true).open(path).unwrap();
            // The file is sparse, so it takes no room on the disk.
            open(&unused).set_len(eviction::MAX_BYTES).unwrap();
            open(&unused).set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(1)).unwrap();
            open(&used).set_modified(SystemTime::UNIX_EPOCH).unwrap();
            assert!(cache.blob(&digest_of(b"used")).is_some());

            let new = store(&cache, "new");
            assert_eq!([used.exists(), unused.exists(), new.exists()], [true, unused_stays, true], "{tenant:?}");
        }
    }
}
