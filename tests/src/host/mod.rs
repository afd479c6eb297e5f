//! `wasmcontroller run`, as a process.

mod process;

use std::{
    ffi::{OsStr, OsString},
    fs,
    io::{Read, Write},
    net::TcpStream,
    path::{Path, PathBuf},
    process::{Command, ExitStatus},
    sync::Arc,
};

use process::Process;
pub(crate) use process::Processes;
use rustix::process::Signal;

use crate::{Api, Proxy, Test, binary, binary::isolated, eventually};

/// How to start a host. By default it is the test's user, and takes rules from the test's ConfigMaps and folders.
#[derive(Clone)]
#[must_use]
pub struct HostBuilder {
    api: Api,
    dir: PathBuf,
    kubeconfig: PathBuf,
    controllers: Option<PathBuf>,
    args: Vec<OsString>,
    variables: Vec<(OsString, OsString)>,
    soft_open_file_limit: Option<usize>,
}

impl Test {
    pub fn host(&self) -> HostBuilder {
        HostBuilder {
            api: self.in_namespace(&self.host_namespace),
            dir: self.dir().to_owned(),
            kubeconfig: self.kubeconfig(),
            controllers: Some(self.controllers_dir()),
            args: Vec::new(),
            variables: Vec::new(),
            soft_open_file_limit: None,
        }
    }
}

impl HostBuilder {
    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.args.extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
        self
    }

    /// Takes its rules from another namespace than the test's own for hosts.
    pub fn in_namespace(self, namespace: &str) -> Self {
        Self { api: self.api.in_namespace(namespace), ..self }
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name.into(), value.as_ref().to_owned()));
        self
    }

    /// With the test's own cache, empty at first, instead of the shared one. It is `cache` in [`Test::dir`].
    pub fn private_cache(self) -> Self {
        let cache = self.dir.join("cache");
        self.env("WASMCONTROLLER_CACHE_DIR", cache)
    }

    pub fn soft_open_file_limit(self, limit: usize) -> Self {
        Self { soft_open_file_limit: Some(limit), ..self }
    }

    pub fn through(self, proxy: &Proxy) -> Self {
        self.kubeconfig(proxy.kubeconfig())
    }

    pub fn kubeconfig(self, path: &Path) -> Self {
        Self { kubeconfig: path.to_owned(), ..self }
    }

    /// Another folder for `--controllers`, or none.
    pub fn controllers(self, dir: Option<&Path>) -> Self {
        Self { controllers: dir.map(Path::to_owned), ..self }
    }

    /// Returns at once. Wait for a rule's state or a log line to know that the host is up.
    pub fn start(self) -> Host {
        Host { process: self.spawn(), builder: self }
    }

    fn spawn(&self) -> Arc<Process> {
        let mut command = Command::new(binary());
        if let Some(limit) = self.soft_open_file_limit {
            command = Command::new("sh");
            command.args(["-c", &format!(r#"ulimit -Sn {limit} && exec "$0" "$@""#)]).arg(binary());
        }
        let mut command = isolated(command, &self.dir);
        command.args(["run", "--namespace", self.api.namespace(), "--kubeconfig"]).arg(&self.kubeconfig);
        if let Some(controllers) = &self.controllers {
            command.arg("--controllers").arg(controllers);
        }
        command.args(&self.args).envs(self.variables.iter().cloned()).current_dir(&self.dir);
        self.api.hosts.spawn(self.api.cluster.plane.process_group(), &mut command, &self.dir)
    }
}

#[must_use = "a host is killed when it is dropped"]
pub struct Host {
    builder: HostBuilder,
    process: Arc<Process>,
}

impl Host {
    /// All that it has printed since it last started.
    pub fn log(&self) -> String {
        self.process.log()
    }

    /// Returns the first line that contains `text`.
    #[track_caller]
    pub fn wait_for_log(&self, text: &str) -> String {
        let api = &self.builder.api;
        let text = api.expand(text);
        let line = || self.log().lines().find(|line| line.contains(&text)).map(str::to_owned);
        api.eventually(&format!("{text:?} in the host's log"), line, Option::is_some).unwrap()
    }

    /// The status code and body of a GET. The host must have been started with `--listen 127.0.0.1:0`.
    #[track_caller]
    pub fn http_get(&self, path: &str) -> (u16, String) {
        let line = self.wait_for_log("listening on");
        let address = line.rsplit(' ').next().unwrap().trim();
        let mut stream = TcpStream::connect(address).unwrap();
        write!(stream, "GET {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n").unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).unwrap();
        let (head, body) = reply.split_once("\r\n\r\n").unwrap();
        (head.split(' ').nth(1).unwrap().parse().unwrap(), body.to_owned())
    }

    /// Sends SIGTERM, and waits for the exit.
    #[track_caller]
    pub fn terminate(&self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.wait_for_exit()
    }

    /// `kill -9`.
    pub fn kill(&self) {
        self.process.kill();
    }

    pub fn signal(&self, signal: Signal) {
        self.process.signal(signal);
    }

    #[track_caller]
    pub fn wait_for_exit(&self) -> ExitStatus {
        self.process.expect_exit();
        eventually("the host to exit", || self.process.exit_status(), Option::is_some).unwrap()
    }

    pub fn is_running(&self) -> bool {
        self.process.exit_status().is_none()
    }

    /// Kills it if it is still running, and starts it again in the same way.
    pub fn restart(&mut self) {
        self.kill();
        self.process = self.builder.spawn();
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    /// Resident memory, in bytes.
    pub fn memory(&self) -> u64 {
        self.proc_status_bytes("VmRSS:")
    }

    /// The most resident memory that it has had, in bytes.
    pub fn peak_memory(&self) -> u64 {
        self.proc_status_bytes("VmHWM:")
    }

    /// Makes [`Self::peak_memory`] start again from what is resident now.
    pub fn reset_peak_memory(&self) {
        fs::write(format!("/proc/{}/clear_refs", self.pid()), "5").unwrap();
    }

    /// The ids of the processes that it has started and that are still running.
    pub fn child_processes(&self) -> Vec<u32> {
        let parent_line = format!("\nPPid:\t{}\n", self.pid());
        let id_if_child = |entry: fs::DirEntry| {
            let status = fs::read_to_string(entry.path().join("status")).ok()?;
            let is_running_child = status.contains(&parent_line) && status.contains("VmRSS:");
            entry.file_name().to_str()?.parse().ok().filter(|_| is_running_child)
        };
        fs::read_dir("/proc").unwrap().flatten().filter_map(id_if_child).collect()
    }

    /// A metric that has no labels.
    #[track_caller]
    pub fn gauge(&self, name: &str) -> u64 {
        let (_, metrics) = self.http_get("/metrics");
        let value = metrics.lines().find_map(|line| line.strip_prefix(&format!("wasmcontroller_{name} ")));
        value.expect("the host has that metric").parse().unwrap()
    }

    fn proc_status_bytes(&self, key: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let value = status.lines().find_map(|line| line.strip_prefix(key)).expect("a running host");
        1024 * value.trim_end_matches("kB").trim().parse::<u64>().unwrap()
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        self.kill();
    }
}
