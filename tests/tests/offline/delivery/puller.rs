//! The host's loader with no cluster around it, for what only `run` asks of a pull.

use std::path::PathBuf;

use tempfile::TempDir;
use tokio::runtime::Runtime;
use wasmcontroller_bundle::{Credentials, Error, Loader, Options, Source, read_public_keys};
use wasmcontroller_tests::*;

use super::rule;

pub struct Puller {
    cache: TempDir,
    options: Options,
    loader: Loader,
    runtime: Runtime,
}

impl Puller {
    /// With an empty cache and no keys. It reaches these registries without TLS.
    pub fn new(hosts: &[&str]) -> Self {
        let cache = TempDir::new().unwrap();
        let plain_http = hosts.iter().map(ToString::to_string).collect();
        let options = Options { cache_dir: cache.path().into(), plain_http, ..Options::default() };
        Self { cache, loader: Loader::new(options.clone()), options, runtime: Runtime::new().unwrap() }
    }

    /// Keeps only the cache, as a restart with other flags does.
    pub fn restart(&mut self, change: impl FnOnce(&mut Options)) {
        change(&mut self.options);
        self.loader = Loader::new(self.options.clone());
    }

    pub fn trust(&mut self, keys: &[&CosignKey]) {
        let keys = keys.iter().flat_map(|key| read_public_keys(&key.public_file()).unwrap());
        self.restart(|options| options.verify_keys = keys.collect());
    }

    /// The file in a folder of the administrators' cache that is named after this digest.
    pub fn cached(&self, folder: &str, digest: &str) -> PathBuf {
        self.cache.path().join("oci").join(folder).join(digest.trim_start_matches("sha256:"))
    }

    /// As an administrator. The Secret has an entry for `reference`, so that nobody's Docker config is read.
    pub fn pull(&self, reference: &str) -> Pull {
        let host = reference.trim_start_matches("oci://").split('/').next().unwrap();
        self.pull_as(Credentials::PullSecret(pull_secret(host)), reference)
    }

    pub fn pull_as(&self, credentials: Credentials, reference: &str) -> Pull {
        let rule = rule(&format!("oci://{}", reference.trim_start_matches("oci://")));
        let source = Source::from_config_map(&json!({"metadata": {"name": "site"}, "data": {"rule.yaml": rule}}));
        let bundle = self.runtime.block_on(self.loader.load(&source.define().unwrap(), credentials));
        Pull(bundle.map(|bundle| bundle.module.bytes.to_vec()))
    }

    pub fn forget_tenant(&self, namespace: &str) {
        self.runtime.block_on(self.loader.forget_tenant(namespace));
    }
}

pub fn pull_secret(host: &str) -> Value {
    use base64::{Engine, prelude::BASE64_STANDARD};
    let auths = json!({host: {"username": "me", "password": Registry::PASSWORD}});
    json!({"metadata": {"name": "login"}, "data": {".dockercfg": BASE64_STANDARD.encode(auths.to_string())}})
}

#[must_use = "check how it ended"]
pub struct Pull(Result<Vec<u8>, Error>);

impl Pull {
    #[track_caller]
    pub fn gives(self, version: &str) {
        assert!(self.0.unwrap() == versioned_module(version), "the module is not version {version}");
    }

    #[track_caller]
    pub fn fails(self, text: &str) -> Error {
        let Err(error) = self.0 else { panic!("the pull succeeded, and was to fail with {text:?}") };
        assert!(error.to_string().contains(text), "expected {text:?} in: {error}");
        error
    }
}
