//! The real cosign, with keys of its own making, kept from reaching anything but a registry on loopback.

use std::{
    fs,
    path::PathBuf,
    process::Command,
    sync::{Arc, OnceLock},
};

use serde_json::{Value, json};
use tempfile::TempDir;
use wasmcontroller_control_plane::{
    cache_dir,
    tools::{COSIGN_2, COSIGN_3},
};

use crate::{Listener, Registry, json_response};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cosign {
    /// Signs under the tag `sha256-HEX.sig`.
    V2,
    /// Signs with a bundle that refers to the module.
    V3,
}

/// A folder with `cosign.key` and `cosign.pub`, and the cosign that signs with them.
pub struct CosignKey {
    cosign: Cosign,
    dir: TempDir,
}

impl Cosign {
    pub fn generate_key(self) -> CosignKey {
        let key = CosignKey { cosign: self, dir: TempDir::new().unwrap() };
        key.run(&["generate-key-pair"]);
        key
    }

    pub fn import_key(self, algorithm: &'static rcgen::SignatureAlgorithm) -> CosignKey {
        let key = CosignKey { cosign: self, dir: TempDir::new().unwrap() };
        let pem = rcgen::KeyPair::generate_for(algorithm).unwrap().serialize_pem();
        fs::write(key.dir.path().join("private.pem"), pem).unwrap();
        key.run(&["import-key-pair", "--key=private.pem", "--output-key-prefix=cosign"]);
        key
    }
}

impl CosignKey {
    pub fn public_file(&self) -> PathBuf {
        self.dir.path().join("cosign.pub")
    }

    pub fn private_file(&self) -> PathBuf {
        self.dir.path().join("cosign.key")
    }

    pub fn sign(&self, registry: &Registry, digest: &str) {
        self.run_on_registry(&["sign", "--key=cosign.key", &registry.pinned(digest)]);
    }

    pub fn attest(&self, registry: &Registry, digest: &str) {
        fs::write(self.dir.path().join("predicate.json"), "{}").unwrap();
        self.run_on_registry(&["attest", "--key=cosign.key", "--predicate=predicate.json", &registry.pinned(digest)]);
    }

    /// Stores the signature of `signed` where one of `unsigned` would be, as anybody who may push there can.
    pub fn copy_signature(&self, registry: &Registry, signed: &str, unsigned: &str) {
        let oras = |args: &[&str]| registry.oras(self.dir.path(), args);
        if self.cosign == Cosign::V2 {
            let tag = |digest: &str| digest.replace(':', "-") + ".sig";
            oras(&["tag", &format!("{}/team/site:{}", registry.host, tag(signed)), &tag(unsigned)]);
            return;
        }
        let json_of = |args: &[&str]| serde_json::from_str::<Value>(&oras(args)).unwrap();
        let pinned = |descriptor: &Value| registry.pinned(descriptor["digest"].as_str().unwrap());
        let referrers = json_of(&["discover", "--format=json", &registry.pinned(signed)]);
        let bundle = &json_of(&["manifest", "fetch", &pinned(&referrers["manifests"][0])])["layers"][0];
        oras(&["blob", "fetch", "--output=bundle", &pinned(bundle)]);
        let media_type = bundle["mediaType"].as_str().unwrap();
        oras(&["attach", "--artifact-type", media_type, &registry.pinned(unsigned), &format!("bundle:{media_type}")]);
    }

    /// Runs `sign` or `attest`, with the flags that keep it from Sigstore's public services.
    pub fn run_on_registry(&self, args: &[&str]) {
        let mut args = args.to_vec();
        args.extend(["--tlog-upload=false", "--registry-username=me", "--registry-password", Registry::PASSWORD]);
        if self.cosign == Cosign::V3 {
            args.push("--use-signing-config=false");
        }
        self.run(&args);
    }

    fn run(&self, args: &[&str]) {
        // Go sends a proxy every request that is not for loopback. This one passes nothing on.
        let stray_request = Arc::new(OnceLock::new());
        let proxy = Listener::start(None, {
            let stray_request = stray_request.clone();
            move |request| {
                stray_request.get_or_init(|| request.uri().clone());
                std::future::ready(json_response(403, &json!({})))
            }
        });
        let tool = if self.cosign == Cosign::V2 { COSIGN_2 } else { COSIGN_3 };
        let program = tool.program(&cache_dir().unwrap(), "cosign").unwrap_or_else(|error| panic!("{error}"));
        let mut command = Command::new(program);
        command.env_clear().env("HOME", self.dir.path()).env("COSIGN_PASSWORD", "");
        command.envs(["HTTP_PROXY", "HTTPS_PROXY"].map(|name| (name, format!("http://{}", proxy.address))));
        let output = command.current_dir(self.dir.path()).args(args).output().unwrap();
        assert_eq!(stray_request.get(), None, "cosign {args:?} tried to leave loopback");
        assert!(output.status.success(), "cosign {args:?}: {}", String::from_utf8_lossy(&output.stderr));
    }
}
