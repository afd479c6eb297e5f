//! A process under measurement.

use std::{
    fs::{self, File},
    path::PathBuf,
    process::{Child, Command},
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use nix::{
    sys::signal::{Signal, kill},
    time::clock_getcpuclockid,
    unistd::Pid,
};
use wasmcontroller_control_plane::ProcessGroup;

/// The unit of the times in /proc, on every Linux.
const TICKS_PER_SECOND: f64 = 100.0;

/// Killed when dropped.
pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    pub fn start(process_group: &ProcessGroup, command: &mut Command) -> Result<Self> {
        static STARTED: AtomicUsize = AtomicUsize::new(0);
        let log = process_group.dir().join(format!("contender-{}.log", STARTED.fetch_add(1, Ordering::Relaxed)));
        let file = File::create(&log)?;
        Ok(Self { child: process_group.spawn(command.stdout(file.try_clone()?).stderr(file))?, log })
    }

    /// All that it has printed.
    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap_or_default()
    }

    pub fn last_words(&self) -> String {
        let log = self.log();
        let lines: Vec<&str> = log.lines().collect();
        lines[lines.len().saturating_sub(20)..].join("\n")
    }

    pub fn check_running(&mut self) -> Result<()> {
        match self.child.try_wait()? {
            Some(status) => bail!("it stopped ({status}):\n{}", self.last_words()),
            None => Ok(()),
        }
    }

    /// Sends SIGTERM, and waits for the exit.
    pub fn terminate(mut self) -> Result<()> {
        kill(Pid::from_raw(self.child.id().try_into()?), Signal::SIGTERM)?;
        self.child.wait()?;
        Ok(())
    }

    /// User and system time, of every thread and of the processes that it has waited for.
    pub fn cpu_seconds(&self) -> Result<f64> {
        let stat = self.read("stat")?;
        let fields = stat.rsplit_once(')').context("/proc gives no name")?.1.split_whitespace();
        let children = fields.skip(13).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()?;
        Ok(cpu_seconds_of(self.child.id())? + children / TICKS_PER_SECOND)
    }

    /// The most that was ever resident, the program's own file included.
    pub fn peak_mebibytes(&self) -> Result<f64> {
        mebibytes(&self.read("status")?, "VmHWM:").context("/proc gives no VmHWM")
    }

    /// What is resident now and is no file's: the heap, the stacks and the instances' memories.
    pub fn anonymous_mebibytes(&self) -> Result<f64> {
        mebibytes(&self.read("status")?, "RssAnon:").context("/proc gives no RssAnon")
    }

    /// What is resident now, in the process and in those that it has started.
    pub fn mebibytes_with_children(&self) -> Result<f64> {
        let mut total = mebibytes(&self.read("status")?, "VmRSS:").context("/proc gives no VmRSS")?;
        let parent_line = format!("\nPPid:\t{}\n", self.child.id());
        for process in fs::read_dir("/proc")?.flatten() {
            // Not every entry is a process, and one may end at any moment.
            let status = fs::read_to_string(process.path().join("status")).unwrap_or_default();
            if status.contains(&parent_line) {
                total += mebibytes(&status, "VmRSS:").unwrap_or_default();
            }
        }
        Ok(total)
    }

    pub fn threads(&self) -> Result<usize> {
        Ok(fs::read_dir(format!("/proc/{}/task", self.child.id()))?.count())
    }

    fn read(&self, file: &str) -> Result<String> {
        Ok(fs::read_to_string(format!("/proc/{}/{file}", self.child.id()))?)
    }
}

pub fn total(processes: &[Process], measure: fn(&Process) -> Result<f64>) -> Result<f64> {
    processes.iter().map(measure).sum()
}

/// User and system time, of every thread of the process with this id.
pub fn cpu_seconds_of(id: u32) -> Result<f64> {
    Ok(Duration::from(clock_getcpuclockid(Pid::from_raw(id.try_into()?))?.now()?).as_secs_f64())
}

fn mebibytes(status: &str, key: &str) -> Option<f64> {
    let line = status.lines().find_map(|line| line.strip_prefix(key))?;
    Some(line.trim_end_matches("kB").trim().parse::<f64>().ok()? / 1024.0)
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
