//! A group of processes and a temporary folder that are cleaned up however this process ends.
//!
//! Destructors do not run on a signal, on `exit` or for a static, but the kernel always closes a dead process's
//! pipes. So two shells are started, connected as in `this process | killer | remover`, and each waits for its input to
//! close. The killer is the leader of the process group. When its input closes it kills the group, itself included.
//! That closes the remover's input, and the remover deletes the folder.

use std::{
    fs::Permissions,
    io::{self, PipeWriter},
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::{self, Path, PathBuf},
    process::{Child, Command, Stdio},
};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tempfile::TempDir;

use crate::{Error, error::cannot};

const KILLER_SCRIPT: &str = "trap '' HUP INT TERM; read -r _; kill -KILL 0";
// It tries twice, because a process that has not finished dying may create a file during the first attempt.
const REMOVER_SCRIPT: &str = r#"trap '' HUP INT TERM; read -r _; rm -rf -- "$1" || { sleep 2; rm -rf -- "$1"; }"#;

/// A process group with a temporary folder. When this is dropped, or this process ends in any way, the processes are
/// killed and the folder is removed.
pub struct ProcessGroup {
    dir: PathBuf,
    pipe_to_killer: PipeWriter,
    killer: Child,
    remover: Child,
}

/// Pauses and resumes the processes of a group. It must not be used once the group has been dropped.
#[derive(Clone, Copy)]
pub struct PauseSwitch {
    killer: Pid,
}

impl PauseSwitch {
    pub fn pause(self) -> io::Result<()> {
        kill_process_group(self.killer, Signal::STOP)?;
        // A killer that was paused would not notice the end of this process.
        Ok(kill_process(self.killer, Signal::CONT)?)
    }

    pub fn resume(self) -> io::Result<()> {
        Ok(kill_process_group(self.killer, Signal::CONT)?)
    }
}

impl ProcessGroup {
    pub fn new() -> Result<Self, Error> {
        let parent = path::absolute(std::env::temp_dir()).map_err(cannot("find", "the temporary folder"))?;
        let dir = tempfile::Builder::new()
            .prefix("wasmcontroller-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(&parent)
            .map_err(cannot("create a folder in", &parent))?;
        Self::start_shells(dir).map_err(cannot("run", "sh"))
    }

    fn start_shells(dir: TempDir) -> io::Result<Self> {
        let (killer_input, pipe_to_killer) = io::pipe()?;
        let (remover_input, killer_output) = io::pipe()?;
        let killer = shell(KILLER_SCRIPT).stdin(killer_input).stdout(killer_output).spawn()?;
        let remover = shell(REMOVER_SCRIPT).arg(dir.path()).stdin(remover_input).spawn()?;
        Ok(Self { dir: dir.keep(), pipe_to_killer, killer, remover })
    }

    /// The temporary folder, which only this user can read.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Starts a process in the group. It has no stdin, and does not get the terminal's Ctrl-C.
    pub fn spawn(&self, command: &mut Command) -> Result<Child, Error> {
        let group = Pid::from_child(&self.killer).as_raw_pid();
        command.process_group(group).stdin(Stdio::null()).spawn().map_err(cannot("run", command.get_program()))
    }

    pub fn pause_switch(&self) -> PauseSwitch {
        PauseSwitch { killer: Pid::from_child(&self.killer) }
    }

    /// Starts an idle process that inherits the pipe to the killer, and returns its id. The group then outlives this
    /// process, and is cleaned up when the idle process is killed.
    pub(crate) fn start_keep_alive_process(&self) -> Result<u32, Error> {
        let pipe = self.pipe_to_killer.try_clone().map_err(cannot("run", "sh"))?;
        let process = shell("exec sleep 2147483647").stdin(Stdio::null()).stdout(pipe).spawn();
        Ok(process.map_err(cannot("run", "sh"))?.id())
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.killer), Signal::KILL);
        let _ = self.killer.wait();
        let _ = self.remover.wait();
    }
}

fn shell(script: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", script, "wasmcontroller-cleanup"]).process_group(0).stdout(Stdio::null()).stderr(Stdio::null());
    command
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use rustix::process::{WaitOptions, waitpid};

    use super::*;

    fn group_with_a_file_and_a_process() -> (ProcessGroup, Child) {
        let process_group = ProcessGroup::new().unwrap();
        std::fs::write(process_group.dir().join("file"), "").unwrap();
        let child = process_group.spawn(Command::new("sleep").arg("600")).unwrap();
        (process_group, child)
    }

    #[test]
    fn dropping_it_ends_the_processes_and_removes_the_private_folder() {
        let (process_group, mut child) = group_with_a_file_and_a_process();
        let dir = process_group.dir().to_owned();
        assert_eq!(dir.metadata().unwrap().permissions().mode() & 0o777, 0o700);
        drop(process_group);
        assert_eq!(child.wait().unwrap().signal(), Some(9));
        assert!(!dir.exists());
    }

    #[test]
    fn a_paused_group_is_still_cleaned_up_when_this_process_ends() {
        let (mut process_group, mut child) = group_with_a_file_and_a_process();
        process_group.pause_switch().pause().unwrap();
        let (_, status) = waitpid(Some(Pid::from_child(&child)), WaitOptions::UNTRACED).unwrap().unwrap();
        assert!(status.stopped());

        // Closes this process's end of the pipe, as exiting would.
        process_group.pipe_to_killer = io::pipe().unwrap().1;
        assert_eq!(child.wait().unwrap().signal(), Some(9));
    }

    #[test]
    fn killing_the_keep_alive_process_ends_the_processes_and_removes_the_folder() {
        let (mut process_group, mut child) = group_with_a_file_and_a_process();
        let keep_alive = Pid::from_raw(process_group.start_keep_alive_process().unwrap() as i32).unwrap();
        // Closes this process's end of the pipe, as exiting would.
        process_group.pipe_to_killer = io::pipe().unwrap().1;
        assert!(child.try_wait().unwrap().is_none());

        kill_process(keep_alive, Signal::KILL).unwrap();
        assert_eq!(child.wait().unwrap().signal(), Some(9));
        process_group.remover.wait().unwrap();
        assert!(!process_group.dir().exists());
    }
}
