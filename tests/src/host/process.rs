use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};
use wasmcontroller_control_plane::ProcessGroup;

use crate::fixture::unique_number;

const LOG_LINES_SHOWN: usize = 80;

/// Every run of a host that one test has started.
#[derive(Default)]
pub(crate) struct Processes(Mutex<Vec<Arc<Process>>>);

pub(crate) struct Process {
    child: Mutex<Child>,
    log: PathBuf,
    may_exit: AtomicBool,
}

impl Processes {
    pub fn spawn(&self, process_group: &ProcessGroup, command: &mut Command, log_dir: &Path) -> Arc<Process> {
        let log = log_dir.join(format!("host-{}.log", unique_number()));
        let file = File::create(&log).unwrap();
        let child = process_group.spawn(command.stdout(file.try_clone().unwrap()).stderr(file)).unwrap();
        let process = Arc::new(Process { child: Mutex::new(child), log, may_exit: AtomicBool::new(false) });
        self.0.lock().push(process.clone());
        process
    }

    /// Exit statuses 0 and 1 are the host's own choice, which a test may be about to check.
    pub fn assert_none_crashed(&self) {
        for process in self.0.lock().iter().filter(|process| !process.may_exit.load(Ordering::SeqCst)) {
            if let Some(status) = process.exit_status() {
                assert!(matches!(status.code(), Some(0 | 1)), "the host stopped ({status})");
            }
        }
    }

    /// A task can panic and leave the process running.
    pub fn any_panicked(&self) -> bool {
        let is_panic = |line: &str| line.starts_with("thread '") && line.contains(" panicked at ");
        self.0.lock().iter().any(|process| process.log().lines().any(is_panic))
    }

    pub fn print_logs(&self) {
        for (index, process) in self.0.lock().iter().enumerate() {
            let log = process.log();
            let lines: Vec<_> = log.lines().collect();
            let skipped = lines.len().saturating_sub(LOG_LINES_SHOWN);
            eprintln!("---- log of host run {}, from line {} ----", index + 1, skipped + 1);
            lines[skipped..].iter().for_each(|line| eprintln!("{line:.1000}"));
        }
    }
}

impl Process {
    pub fn id(&self) -> u32 {
        self.child.lock().id()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.child.lock().try_wait().unwrap()
    }

    pub fn expect_exit(&self) {
        self.may_exit.store(true, Ordering::SeqCst);
    }

    pub fn signal(&self, signal: Signal) {
        self.expect_exit();
        let mut child = self.child.lock();
        // Once it has been waited for, its id may be another process's.
        assert_eq!(child.try_wait().unwrap(), None, "the host has already stopped");
        kill_process(Pid::from_child(&child), signal).unwrap();
    }

    pub fn kill(&self) {
        self.expect_exit();
        let mut child = self.child.lock();
        child.kill().and_then(|()| child.wait()).unwrap();
    }
}
