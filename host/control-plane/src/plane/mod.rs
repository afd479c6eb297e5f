//! Starts and restarts etcd, kube-apiserver and kube-controller-manager.

mod flags;
mod network;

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

use crate::{Authority, Error, Identity, Tether, error::cannot, server::Server, tools};

/// An idle machine needs a few seconds.
const START_DEADLINE: Duration = Duration::from_secs(240);
const PORT_ATTEMPTS: usize = 5;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Record requests in [`ControlPlane::audit_log`], apart from the administrator's and the controllers'.
    pub audit: bool,
    /// Run no garbage collector or other controller.
    pub without_controllers: bool,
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
    tether: Tether,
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
        Self::start_at(cache, options, network::free_address)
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
            tether: Tether::new()?,
        };
        for (name, text) in flags::files(&plane.authority)? {
            plane.write(name, &text)?;
        }
        plane.servers().etcd = Some(plane.launch("etcd", flags::etcd())?);
        let mut attempts = 1..PORT_ATTEMPTS;
        while let Err(error) = plane.restart_api_server() {
            let lost_the_port = matches!(&error, Error::Server { log, .. } if log.contains("address already in use"));
            if !lost_the_port || attempts.next().is_none() {
                return Err(error);
            }
            plane.address = next_address()?;
        }
        plane.write("kubeconfig", &plane.kubeconfig_for(&plane.admin))?;
        if !plane.options.without_controllers {
            plane.restart_controller_manager()?;
        }
        Ok(plane)
    }

    /// The administrator's kubeconfig file.
    pub fn kubeconfig(&self) -> PathBuf {
        self.tether.dir().join("kubeconfig")
    }

    /// The text of a kubeconfig for a user made by [`Self::authority`].
    pub fn kubeconfig_for(&self, user: &Identity) -> String {
        let data = |pem: String| BASE64_STANDARD.encode(pem);
        let server = format!("https://{}", self.address);
        let cluster = json!({"server": server, "certificate-authority-data": data(self.authority.pem())});
        let user =
            json!({"client-certificate-data": data(user.certificate_pem()), "client-key-data": data(user.key_pem())});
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
        command.env("KUBECONFIG", self.kubeconfig()).env("KUBECACHEDIR", self.tether.dir().join("kubectl-cache"));
        Ok(command)
    }

    /// Where the API server listens, for HTTPS.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Signs the API server's certificate and its users'.
    pub fn authority(&self) -> &Authority {
        &self.authority
    }

    /// One JSON event a line, when a request arrives and when it is answered, if [`Options::audit`] is set.
    pub fn audit_log(&self) -> PathBuf {
        self.tether.dir().join(flags::AUDIT_LOG)
    }

    /// The folder that holds the data and logs. Other processes that should stop with the control plane can join it.
    pub fn tether(&self) -> &Tether {
        &self.tether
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
            servers.etcd.as_mut().map_or(Ok(()), Server::check_running)?;
            api_server.check_running()?;
            if network::is_ready(self.address, &tls) {
                return Ok(());
            }
            if Instant::now() > deadline {
                return Err(api_server.failure(format!("was not ready after {START_DEADLINE:?}")));
            }
        }
    }

    /// A restarted garbage collector notices a new CRD in about two seconds. Left alone, it can take forty.
    pub fn restart_controller_manager(&self) -> Result<(), Error> {
        let mut servers = self.servers();
        servers.controller_manager = None;
        servers.controller_manager = Some(self.launch("kube-controller-manager", flags::controller_manager())?);
        Ok(())
    }

    /// Lets everything on the tether outlive this process. Killing the process with the returned id cleans it all up.
    pub fn leave_running(self) -> Result<u32, Error> {
        let keeper = self.tether.start_keeper()?;
        mem::forget(self);
        Ok(keeper)
    }

    fn launch(&self, program: &'static str, flags: Vec<String>) -> Result<Server, Error> {
        Server::start(&self.tether, program, Command::new(tools::kubernetes(&self.cache, program)?).args(flags))
    }

    fn write(&self, name: &str, text: &str) -> Result<(), Error> {
        let path = self.tether.dir().join(name);
        fs::write(&path, text).map_err(cannot("write", &path))
    }

    fn servers(&self) -> MutexGuard<'_, Servers> {
        self.servers.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn it_survives_a_lost_port_and_a_restart_and_leaves_nothing_behind() {
        let taken = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut first = Some(taken.local_addr().unwrap());
        let addresses = || first.take().map_or_else(network::free_address, Ok);
        let plane = ControlPlane::start_at(&crate::cache_dir().unwrap(), Options::default(), addresses).unwrap();
        let kubectl = |args: &[&str]| {
            let output = plane.kubectl().unwrap().args(args).output().unwrap();
            assert!(output.status.success(), "{output:?}");
        };

        kubectl(&["create", "namespace", "kept"]);
        kubectl(&["wait", "--for=create", "--timeout=120s", "--namespace=kept", "serviceaccount/default"]);
        plane.restart_api_server().unwrap();
        kubectl(&["get", "namespace", "kept"]);

        let (address, dir) = (plane.address(), plane.tether().dir().to_owned());
        drop(plane);
        assert!(TcpStream::connect(address).is_err());
        assert!(!dir.exists());
    }

    #[test]
    fn a_server_that_will_not_start_is_reported_in_its_own_words() {
        let options = Options { api_server_flags: vec!["--no-such-flag".into()], ..Options::default() };
        let error = ControlPlane::start(&crate::cache_dir().unwrap(), options).err().unwrap().to_string();
        assert!(
            error.starts_with("kube-apiserver stopped") && error.contains("unknown flag: --no-such-flag"),
            "{error}"
        );
    }
}
