//! One of the control plane's programs.

use std::{
    fs::{self, File},
    path::PathBuf,
    process::{Child, Command},
};

use crate::{Error, Tether, error::cannot};

const LOG_LINES_SHOWN: usize = 15;

pub(crate) struct Server {
    name: &'static str,
    log: PathBuf,
    child: Child,
}

impl Server {
    /// Runs `command` in the tether's folder, with its output in `NAME.log`.
    pub fn start(tether: &Tether, name: &'static str, command: &mut Command) -> Result<Self, Error> {
        let log = tether.dir().join(format!("{name}.log"));
        let output = File::create(&log).map_err(cannot("create", &log))?;
        let errors = output.try_clone().map_err(cannot("share", &log))?;
        // etcd takes settings from ETCD_* variables, and Go's HTTP client a proxy from others.
        command.env_clear().current_dir(tether.dir()).stdout(output).stderr(errors);
        Ok(Self { name, log, child: tether.spawn(command)? })
    }

    pub fn check_running(&mut self) -> Result<(), Error> {
        match self.child.try_wait().map_err(cannot("wait for", self.name))? {
            Some(status) => Err(self.failure(format!("stopped ({status})"))),
            None => Ok(()),
        }
    }

    pub fn failure(&self, what: String) -> Error {
        let log = fs::read(&self.log).unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        let lines: Vec<_> = log.lines().collect();
        let log = lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join("\n");
        Error::Server { program: self.name.to_owned(), what, log }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
