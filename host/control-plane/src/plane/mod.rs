//! Starts and restarts etcd, kube-apiserver and kube-controller-manager.

mod flags;
mod network;
mod snapshot;

use std::{
    fs, mem,
    net::SocketAddr,
    path::{Path, PathBuf},
    process::Command,
    sync::{Mutex, MutexGuard, PoisonError},
    thread,
    time::{Duration, Instant},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;

pub use self::{network::free_address, snapshot::EtcdSnapshot};
use crate::{Authority, Error, Identity, ProcessGroup, error::cannot, server::Server, tools};

/// The API server starts in a few seconds on an idle machine. This allows for a very busy one.
const START_DEADLINE: Duration = Duration::from_secs(240);
/// How many ports to try, if other processes take each between its being chosen and the API server's listening on it.
const PORT_ATTEMPTS: usize = 5;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Record requests in [`ControlPlane::audit_log`], apart from the administrator's and the controllers'.
    pub audit: bool,
    /// Run no garbage collector or other controller.
    pub without_controllers: bool,
    /// Added to the usual flags of kube-apiserver.
    pub api_server_flags: Vec<String>,
}

/// A running control plane. It has no kubelet, so no Pod runs. It stops when dropped, or however this process ends.
pub struct ControlPlane {
    cache: PathBuf,
    options: Options,
    authority: Authority,
    admin: Identity,
    address: SocketAddr,
    servers: Mutex<Servers>,
    process_group: ProcessGroup,
}

#[derive(Default)]
struct Servers {
    controller_manager: Option<Server>,
    api_server: Option<Server>,
    etcd: Option<Server>,
}

impl ControlPlane {
    /// Returns when the API server is ready. Installs the programs into `cache` if they are not there.
    pub fn start(cache: &Path, options: Options) -> Result<Self, Error> {
        Self::start_at(cache, options, free_address)
    }

    fn start_at(
        cache: &Path,
        options: Options,
        mut next_address: impl FnMut() -> Result<SocketAddr, Error>,
    ) -> Result<Self, Error> {
        let authority = Authority::new("wasmcontroller")?;
        let mut plane = Self {
            cache: cache.to_owned(),
            options,
            admin: authority.user("admin", Some("system:masters"))?,
            authority,
            address: next_address()?,
            servers: Mutex::default(),
            process_group: ProcessGroup::new()?,
        };
        for (name, text) in flags::files(&plane.authority)? {
            plane.write(name, &text)?;
        }
        plane.servers().etcd = Some(plane.launch("etcd", flags::etcd())?);
        let mut attempts = 1;
        while let Err(error) = plane.restart_api_server() {
            if !is_port_taken(&error) || attempts == PORT_ATTEMPTS {
                return Err(error);
            }
            attempts += 1;
            plane.address = next_address()?;
        }
        plane.write("kubeconfig", &plane.kubeconfig_for(&plane.admin))?;
        // It has its usual name, because webhooks are not asked about the deletes with which it empties a namespace.
        let controllers = plane.authority.user("system:kube-controller-manager", Some("system:masters"))?;
        plane.write("controllers.kubeconfig", &plane.kubeconfig_for(&controllers))?;
        if !plane.options.without_controllers {
            plane.restart_controller_manager()?;
        }
        Ok(plane)
    }

    /// The administrator's kubeconfig file.
    pub fn kubeconfig(&self) -> PathBuf {
        self.process_group.dir().join("kubeconfig")
    }

    /// The text of a kubeconfig for a user made by [`Self::authority`].
    pub fn kubeconfig_for(&self, user: &Identity) -> String {
        let base64 = |pem: String| BASE64_STANDARD.encode(pem);
        let server = format!("https://{}", self.address);
        let cluster = json!({"server": server, "certificate-authority-data": base64(self.authority.pem())});
        let user = json!({
            "client-certificate-data": base64(user.certificate_pem()),
            "client-key-data": base64(user.key_pem()),
        });
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "local",
            "clusters": [{"name": "local", "cluster": cluster}],
            "users": [{"name": "local", "user": user}],
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": "local"}}],
        });
        format!("{config:#}\n")
    }

    /// kubectl, as the administrator of this control plane.
    pub fn kubectl(&self) -> Result<Command, Error> {
        let mut command = Command::new(tools::kubernetes(&self.cache, "kubectl")?);
        command
            .env("KUBECONFIG", self.kubeconfig())
            .env("KUBECACHEDIR", self.process_group.dir().join("kubectl-cache"));
        Ok(command)
    }

    /// Where the API server listens, for HTTPS.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// `None` after a restart that could not launch it.
    pub fn api_server_process_id(&self) -> Option<u32> {
        self.servers().api_server.as_ref().map(Server::process_id)
    }

    /// The authority that issued the API server's certificate, and whose client certificates the server accepts.
    pub fn authority(&self) -> &Authority {
        &self.authority
    }

    /// The audit log, if [`Options::audit`] is set. Each line is a JSON event, and each request has one for its arrival
    /// and one for its response.
    pub fn audit_log(&self) -> PathBuf {
        self.process_group.dir().join(flags::AUDIT_LOG)
    }

    /// The servers' process group, whose folder contains their data and logs. A process that is started in it stops
    /// with the control plane.
    pub fn process_group(&self) -> &ProcessGroup {
        &self.process_group
    }

    /// Kills the API server, starts it again at the same address, and waits until it is ready.
    pub fn restart_api_server(&self) -> Result<(), Error> {
        let servers = &mut *self.servers();
        servers.api_server = None;
        let api_server = self.launch("kube-apiserver", flags::api_server(self.address, &self.options))?;
        let api_server = servers.api_server.insert(api_server);
        let tls = self.authority.client_tls(&self.admin)?;
        let deadline = Instant::now() + START_DEADLINE;
        loop {
            thread::sleep(Duration::from_millis(100));
            if let Some(etcd) = &mut servers.etcd {
                etcd.check_running()?;
            }
            api_server.check_running()?;
            if network::is_ready(self.address, &tls) {
                return Ok(());
            }
            if Instant::now() > deadline {
                return Err(api_server.not_ready_error(START_DEADLINE));
            }
        }
    }

    /// Starts or restarts kube-controller-manager. After a restart its garbage collector notices a new CRD in about two
    /// seconds. Without one, that can take forty.
    pub fn restart_controller_manager(&self) -> Result<(), Error> {
        let mut servers = self.servers();
        servers.controller_manager = None;
        servers.controller_manager = Some(self.launch("kube-controller-manager", flags::controller_manager())?);
        Ok(())
    }

    /// Lets the process group outlive this process. Returns the id of a process to kill in order to clean it all up.
    pub fn leave_running(self) -> Result<u32, Error> {
        let process_id = self.process_group.start_keep_alive_process()?;
        mem::forget(self);
        Ok(process_id)
    }

    fn launch(&self, program: &'static str, flags: Vec<String>) -> Result<Server, Error> {
        Server::start(&self.process_group, program, Command::new(tools::kubernetes(&self.cache, program)?).args(flags))
    }

    fn write(&self, name: &str, text: &str) -> Result<(), Error> {
        let path = self.process_group.dir().join(name);
        fs::write(&path, text).map_err(cannot("write", &path))
    }

    fn servers(&self) -> MutexGuard<'_, Servers> {
        self.servers.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// kube-apiserver exits with the same status for every error, so its log is the only way to tell.
fn is_port_taken(error: &Error) -> bool {
    matches!(error, Error::ServerStopped { log, .. } if log.contains("address already in use"))
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn it_tries_another_port_keeps_data_across_a_restart_and_cleans_up() {
        let taken = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut first = Some(taken.local_addr().unwrap());
        let addresses = || first.take().map_or_else(free_address, Ok);
        let plane = ControlPlane::start_at(&crate::cache_dir().unwrap(), Options::default(), addresses).unwrap();
        let kubectl = |args: &[&str]| {
            let output = plane.kubectl().unwrap().args(args).output().unwrap();
            assert!(output.status.success(), "{output:?}");
        };

        kubectl(&["create", "namespace", "kept"]);
        kubectl(&["wait", "--for=create", "--timeout=120s", "--namespace=kept", "serviceaccount/default"]);
        plane.restart_api_server().unwrap();
        kubectl(&["get", "namespace", "kept"]);

        let (address, dir) = (plane.address(), plane.process_group().dir().to_owned());
        drop(plane);
        assert!(TcpStream::connect(address).is_err());
        assert!(!dir.exists());
    }

    #[test]
    fn a_server_that_will_not_start_is_reported_with_its_log() {
        let options = Options { api_server_flags: vec!["--no-such-flag".into()], ..Options::default() };
        let error = ControlPlane::start(&crate::cache_dir().unwrap(), options).err().unwrap().to_string();
        assert!(
            error.starts_with("kube-apiserver stopped") && error.contains("unknown flag: --no-such-flag"),
            "{error}"
        );
    }
}
