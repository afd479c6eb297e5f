//! A real OCI registry on loopback, and small modules to put in it.

use std::{
    fs::{self, File},
    net::SocketAddr,
    path::{Path, PathBuf},
    process::{Child, Command},
    sync::{Arc, LazyLock},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpSocket;
use wasmcontroller_control_plane::{ProcessGroup, cache_dir, debian, tools::ORAS};

use crate::{Listener, Offline, eventually, json_response, repository, shared_cache};

/// The user `me`, with a bcrypt hash of [`Registry::PASSWORD`].
const HTPASSWD: &str = "me:$2b$04$At./ExU0j.TlCn.hVWQNled/2RFJnx5nDCjo8Yi8byFOXjbM6Hkne\n";

pub struct Registry {
    /// `127.0.0.1:PORT`
    pub host: String,
    process: Child,
    process_group: ProcessGroup,
    reserved_port: Option<TcpSocket>,
}

impl Registry {
    pub const PASSWORD: &str = "open:sesame";

    /// Plain HTTP, open to all. It is docker-registry, which has no referrers API.
    pub fn start() -> Self {
        Self::configured(|_, _| {})
    }

    /// Plain HTTP, open to all, with the referrers API. It keeps everything in memory.
    pub fn with_referrers_api() -> Self {
        static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
            let program = shared_cache().join("referrers-registry");
            let mut go = Command::new("go");
            go.current_dir(repository().join("tests/referrers-registry")).args(["build", "-o"]).arg(&program);
            let output = go.output().expect("go is on PATH");
            assert!(output.status.success(), "go build: {}", String::from_utf8_lossy(&output.stderr));
            program
        });
        Self::serve(ProcessGroup::new().unwrap(), &mut Command::new(&*PROGRAM))
    }

    /// Plain HTTP, with basic authentication.
    pub fn with_password() -> Self {
        Self::configured(|config, write| {
            config["auth"] = json!({"htpasswd": {"realm": "test", "path": write("htpasswd", HTPASSWD)}});
        })
    }

    /// Open to those who trust [`Registry::certificate`].
    pub fn with_tls() -> Self {
        let signed = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        Self::configured(|config, write| {
            let key = write("key.pem", &signed.signing_key.serialize_pem());
            config["http"]["tls"] = json!({"certificate": write("certificate.pem", &signed.cert.pem()), "key": key});
        })
    }

    fn configured(adjust: impl FnOnce(&mut Value, &dyn Fn(&str, &str) -> PathBuf)) -> Self {
        let process_group = ProcessGroup::new().unwrap();
        let dir = process_group.dir();
        let write = |name: &str, text: &str| fs::write(dir.join(name), text).map(|()| dir.join(name)).unwrap();
        let storage = json!({"filesystem": {"rootdirectory": dir}});
        let mut config = json!({"version": "0.1", "storage": storage, "http": {"addr": "127.0.0.1:0"}});
        adjust(&mut config, &write);

        let program = debian::DOCKER_REGISTRY.path(&cache_dir().unwrap()).unwrap_or_else(|error| panic!("{error}"));
        let config_file = write("config.yaml", &config.to_string());
        Self::serve(process_group, Command::new(program).arg("serve").arg(config_file))
    }

    fn serve(process_group: ProcessGroup, command: &mut Command) -> Self {
        let dir = process_group.dir();
        let log = File::create(dir.join("log")).unwrap();
        let mut process = process_group.spawn(command.stdout(log.try_clone().unwrap()).stderr(log)).unwrap();
        let listening = || {
            let log = fs::read_to_string(dir.join("log")).unwrap();
            assert!(process.try_wait().unwrap().is_none(), "the registry stopped:\n{log}");
            Some(log.split_once("listening on ")?.1.split_once(['"', ','])?.0.to_owned())
        };
        let host = eventually("the registry to listen", listening, Option::is_some).unwrap();
        Self { host, process, process_group, reserved_port: None }
    }

    /// Pushes a [`versioned_module`] as `team/site:v1`. Returns `oci://HOST/team/site:v1`, and the digest.
    pub fn push(&self, version: &str) -> (String, String) {
        let offline = Offline::new();
        offline.write("config.json", self.docker_config(Self::PASSWORD));
        offline.write("site.wasm", versioned_module(version));
        let push = ["push", "site.wasm", &format!("{}/team/site:v1", self.host), "--plain-http", &self.host];
        let pinned = offline.env("DOCKER_CONFIG", ".").run(push).succeeds();
        let (tagged, digest) = pinned.trim().split_once('@').unwrap();
        (tagged.to_owned(), digest.to_owned())
    }

    /// `HOST/team/site@DIGEST`
    pub fn pinned(&self, digest: &str) -> String {
        format!("{}/team/site@{digest}", self.host)
    }

    /// A server that redirects to this registry. There the tag `v1` is at `first` once, and from then on at `later`.
    pub fn with_moving_tag(&self, first: &str, later: &str) -> Listener {
        let (host, later) = (self.host.clone(), later.to_owned());
        let first = Arc::new(Mutex::new(Some(first.to_owned())));
        Listener::start(None, move |request| {
            let path = match request.uri().path().strip_suffix("/manifests/v1") {
                Some(repository) => format!("{repository}/manifests/{}", first.lock().take().unwrap_or(later.clone())),
                None => request.uri().path().to_owned(),
            };
            let mut response = json_response(307, &json!({})).unwrap();
            response.headers_mut().insert("location", format!("http://{host}{path}").parse().unwrap());
            std::future::ready(Ok(response))
        })
    }

    /// From now on, connections are refused.
    pub fn stop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
        // So that no other test's server is given the port.
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_reuseaddr(true).unwrap();
        socket.bind(self.host.parse::<SocketAddr>().unwrap()).unwrap();
        self.reserved_port = Some(socket);
    }

    pub fn certificate(&self) -> PathBuf {
        self.process_group.dir().join("certificate.pem")
    }

    /// What `docker login` would write.
    pub fn docker_config(&self, password: &str) -> String {
        json!({"auths": {&self.host: {"auth": BASE64_STANDARD.encode(format!("me:{password}"))}}}).to_string()
    }

    /// The file in which the registry keeps a blob or a manifest.
    pub fn stored(&self, digest: &str) -> PathBuf {
        let hex = digest.strip_prefix("sha256:").unwrap();
        self.process_group.dir().join(format!("docker/registry/v2/blobs/sha256/{}/{hex}/data", &hex[..2]))
    }

    /// Runs oras in `dir`, and returns what it printed.
    #[track_caller]
    pub fn oras(&self, dir: &Path, args: &[&str]) -> String {
        let oras = ORAS.program(&cache_dir().unwrap(), "oras").unwrap_or_else(|error| panic!("{error}"));
        let mut command = Command::new(oras);
        command.env_clear().env("HOME", self.process_group.dir()).current_dir(dir).args(args).arg("--plain-http");
        let output = command.output().unwrap();
        assert!(output.status.success(), "oras {args:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

/// A WASI command whose one child is the ConfigMap `child`, with `data: {version: VERSION}`.
pub fn versioned_module(version: &str) -> Vec<u8> {
    let child =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "child"}, "data": {"version": version}});
    let response = json!({"children": [child]}).to_string();
    let text = format!(
        r#"(module
            (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
            (memory (export "memory") 1)
            (data (i32.const 16) {response:?})
            (func (export "_start")
                (i32.store (i32.const 0) (i32.const 16))
                (i32.store (i32.const 4) (i32.const {length}))
                (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8)))))"#,
        length = response.len()
    );
    wat::parse_str(text).unwrap()
}
