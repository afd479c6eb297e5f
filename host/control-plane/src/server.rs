//! A running etcd, kube-apiserver or kube-controller-manager process, and its log file.

use std::{
    env,
    fs::{self, File},
    io,
    path::PathBuf,
    process::{Child, Command},
    time::Duration,
};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};

use crate::{Error, ProcessGroup, error::cannot};

const LOG_LINES_SHOWN: usize = 15;

pub(crate) struct Server {
    name: &'static str,
    log: PathBuf,
    child: Child,
}

impl Server {
    /// Runs `command` in the process group's folder, with its output in `NAME.log`.
    pub fn start(process_group: &ProcessGroup, name: &'static str, command: &mut Command) -> Result<Self, Error> {
        let log = process_group.dir().join(format!("{name}.log"));
        let output = File::create(&log).map_err(cannot("create", &log))?;
        let errors = output.try_clone().map_err(cannot("share", &log))?;
        // The environment is cleared because etcd would read ETCD_* variables, and Go's HTTP client the proxy
        // variables.
        command.env_clear().current_dir(process_group.dir()).stdout(output).stderr(errors);
        // A higher GOGC trades the servers' memory for CPU, which a long test may want.
        command.envs(env::var_os("GOGC").map(|percent| ("GOGC", percent)));
        Ok(Self { name, log, child: process_group.spawn(command)? })
    }

    pub fn process_id(&self) -> u32 {
        self.child.id()
    }

    /// Fails if the process has exited.
    pub fn check_running(&mut self) -> Result<(), Error> {
        match self.child.try_wait().map_err(cannot("wait for", self.name))? {
            Some(status) => Err(Error::ServerStopped { program: self.name, status, log: self.log_tail() }),
            None => Ok(()),
        }
    }

    /// Does `work` while the process is stopped by SIGSTOP.
    pub fn while_paused<T>(&mut self, work: impl FnOnce() -> T) -> Result<T, Error> {
        // Once an exited process has been waited for, its id may be another's.
        self.check_running()?;
        let pid = Pid::from_child(&self.child);
        // A signal takes effect some time after it is sent. NOWAIT leaves an exit for `check_running` to find.
        let stopped_or_exited = WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        let paused = kill_process(pid, Signal::STOP).and_then(|()| waitid(WaitId::Pid(pid), stopped_or_exited));
        paused.map_err(io::Error::from).map_err(cannot("pause", self.name))?;
        let result = work();
        kill_process(pid, Signal::CONT).map_err(io::Error::from).map_err(cannot("resume", self.name))?;
        Ok(result)
    }

    pub fn not_ready_error(&self, waited: Duration) -> Error {
        Error::ServerNotReady { program: self.name, waited, log: self.log_tail() }
    }

    fn log_tail(&self) -> String {
        let log = fs::read(&self.log).unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join("\n")
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
