//! Processes and files that cannot outlive their owner.
//!
//! Destructors do not run on a signal, on `exit` or for a static, but the kernel always closes a dead process's
//! pipes. So two shells wait in a chain: `owner | killer | sweeper`. The killer leads the process group of everything
//! tethered, and at the end of its input kills that group, itself included. That ends the sweeper's input, and it
//! removes the folder.

use std::{
    fs::Permissions,
    io::{self, PipeWriter},
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::{self, Path, PathBuf},
    process::{Child, Command, Stdio},
};

use rustix::process::{Pid, Signal, kill_process_group};

use crate::{Error, error::cannot};

const KILLER: &str = "trap '' HUP INT TERM; read -r _; kill -KILL 0";
// A process that is still dying may add a file under the first attempt.
const SWEEPER: &str = r#"trap '' HUP INT TERM; read -r _; rm -rf -- "$1" || { sleep 2; rm -rf -- "$1"; }"#;

/// A private folder and a group of processes. Both go when this is dropped, or however this process ends.
pub struct Tether {
    dir: PathBuf,
    lifeline: PipeWriter,
    killer: Child,
    sweeper: Child,
}

impl Tether {
    pub fn new() -> Result<Self, Error> {
        let parent = path::absolute(std::env::temp_dir()).map_err(cannot("find", "the temporary folder"))?;
        let dir = tempfile::Builder::new()
            .prefix("wasmcontroller-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(&parent)
            .map_err(cannot("create a folder in", &parent))?;
        let start = || {
            let ((killer_input, lifeline), (sweeper_input, killer_output)) = (io::pipe()?, io::pipe()?);
            let killer = shell(KILLER).stdin(killer_input).stdout(killer_output).spawn()?;
            let sweeper = shell(SWEEPER).arg(dir.path()).stdin(sweeper_input).spawn()?;
            Ok((lifeline, killer, sweeper))
        };
        let (lifeline, killer, sweeper) = start().map_err(cannot("run", "sh"))?;
        Ok(Self { dir: dir.keep(), lifeline, killer, sweeper })
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Starts a process that goes with the tether. It has no input, and does not get the terminal's Ctrl-C.
    pub fn spawn(&self, command: &mut Command) -> Result<Child, Error> {
        let group = Pid::from_child(&self.killer).as_raw_pid();
        command.process_group(group).stdin(Stdio::null()).spawn().map_err(cannot("run", command.get_program()))
    }

    /// Starts an idle process that keeps everything alive after this one has gone, and returns its id.
    pub(crate) fn start_keeper(&self) -> Result<u32, Error> {
        let start = || shell("exec sleep 2147483647").stdin(Stdio::null()).stdout(self.lifeline.try_clone()?).spawn();
        Ok(start().map_err(cannot("run", "sh"))?.id())
    }
}

impl Drop for Tether {
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.killer), Signal::KILL);
        let _ = self.killer.wait();
        let _ = self.sweeper.wait();
    }
}

fn shell(script: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", script, "wasmcontroller-tether"]).process_group(0).stdout(Stdio::null()).stderr(Stdio::null());
    command
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use super::*;

    fn busy_tether() -> (Tether, Child) {
        let tether = Tether::new().unwrap();
        std::fs::write(tether.dir().join("file"), "").unwrap();
        let child = tether.spawn(Command::new("sleep").arg("600")).unwrap();
        (tether, child)
    }

    #[test]
    fn dropping_it_ends_the_processes_and_removes_the_private_folder() {
        let (tether, mut child) = busy_tether();
        let dir = tether.dir().to_owned();
        assert_eq!(dir.metadata().unwrap().permissions().mode() & 0o777, 0o700);
        drop(tether);
        assert_eq!(child.wait().unwrap().signal(), Some(9));
        assert!(!dir.exists());
    }

    #[test]
    fn so_does_killing_the_last_owner() {
        let (mut tether, mut child) = busy_tether();
        let keeper = Pid::from_raw(tether.start_keeper().unwrap() as i32).unwrap();
        tether.lifeline = io::pipe().unwrap().1;
        assert!(child.try_wait().unwrap().is_none());

        rustix::process::kill_process(keeper, Signal::KILL).unwrap();
        assert_eq!(child.wait().unwrap().signal(), Some(9));
        tether.sweeper.wait().unwrap();
        assert!(!tether.dir().exists());
    }
}
