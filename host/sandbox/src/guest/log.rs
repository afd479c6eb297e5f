//! Collects what a guest logs and prints during one call, and limits how much that may be.

use std::{mem, sync::Arc};

use parking_lot::Mutex;
use wasmcontroller_core::{
    hook::call::{Level, LogLine},
    text::clip,
};

use super::GuestError;
use crate::limits;

/// How many lines are kept when a call exceeds a log limit. Keeping all would flood the host's log at every retry.
const LINES_KEPT_OVER_LIMIT: usize = 20;

#[derive(Clone, Copy)]
pub enum Stream {
    Stdout,
    Stderr,
}

/// Clones share their lines.
#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    lines: Vec<LogLine>,
    bytes: usize,
    /// For each stream, what it has printed since its last line break.
    partial_lines: [Vec<u8>; 2],
}

impl Log {
    /// Adds a line that the guest logged.
    pub fn add(&self, level: Level, message: &str) -> Result<(), GuestError> {
        let mut state = self.0.lock();
        state.count_bytes(message.len())?;
        state.push(level, message)
    }

    /// Adds bytes that the guest printed. Lines of stdout are logged as info, and lines of stderr as warnings.
    pub fn print(&self, stream: Stream, bytes: &[u8]) -> Result<(), GuestError> {
        let mut state = self.0.lock();
        state.count_bytes(bytes.len())?;
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            state.partial_lines[stream as usize].extend_from_slice(piece);
            if piece.ends_with(b"\n") {
                state.finish_line(stream)?;
            }
        }
        Ok(())
    }

    /// The line most likely to explain a crash: a panic's message, or else the last warning or error.
    pub fn crash_message(&self) -> Option<String> {
        let mut state = self.0.lock();
        state.flush();
        let warnings: Vec<&str> =
            state.lines.iter().filter(|line| line.level >= Level::Warn).map(|line| line.message.as_str()).collect();

        let Some(index) = warnings.iter().position(|line| starts_panic(line)) else {
            return warnings.last().map(|&line| line.to_owned());
        };
        let panic = warnings[index];
        match warnings.get(index + 1) {
            // Rust prints the panic's location on one line, and its message on the next.
            Some(message) if panic.ends_with(':') => Some(format!("{panic} {message}")),
            _ => Some(panic.to_owned()),
        }
    }

    pub fn take(&self) -> Vec<LogLine> {
        let mut state = self.0.lock();
        state.flush();
        mem::take(&mut state.lines)
    }
}

/// Whether a line starts the report of a panic in Go or Rust.
fn starts_panic(line: &str) -> bool {
    line.starts_with("panic") || line.starts_with("fatal error") || line.contains(" panicked at ")
}

impl State {
    fn count_bytes(&mut self, bytes: usize) -> Result<(), GuestError> {
        self.bytes += bytes;
        if self.bytes > limits::LOG_BYTES {
            return Err(self.limit_exceeded());
        }
        Ok(())
    }

    fn push(&mut self, level: Level, message: &str) -> Result<(), GuestError> {
        if self.lines.len() == limits::LOG_LINES {
            return Err(self.limit_exceeded());
        }
        self.lines.push(LogLine { level, message: clip(message, limits::MESSAGE_BYTES) });
        Ok(())
    }

    fn limit_exceeded(&mut self) -> GuestError {
        self.lines.truncate(LINES_KEPT_OVER_LIMIT);
        GuestError::LogTooLarge
    }

    fn finish_line(&mut self, stream: Stream) -> Result<(), GuestError> {
        let bytes = mem::take(&mut self.partial_lines[stream as usize]);
        let level = match stream {
            Stream::Stdout => Level::Info,
            Stream::Stderr => Level::Warn,
        };
        match String::from_utf8_lossy(&bytes).trim_end() {
            "" => Ok(()),
            line => self.push(level, line),
        }
    }

    /// Adds each stream's last line, which may lack a line break.
    fn flush(&mut self) {
        for stream in [Stream::Stdout, Stream::Stderr] {
            if self.lines.len() < limits::LOG_LINES {
                // This cannot fail, as the line limit has not been reached.
                let _ = self.finish_line(stream);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn crash_message(stderr: &str) -> Option<String> {
        let log = Log::default();
        log.print(Stream::Stdout, b"panic: only on stdout\n").unwrap();
        for chunk in stderr.as_bytes().chunks(3) {
            log.print(Stream::Stderr, chunk).unwrap();
        }
        log.crash_message()
    }

    #[test]
    fn the_crash_message_is_the_panic_and_not_its_stack_trace() {
        let go = "starting\npanic: é is nil\n\ngoroutine 1 [running]:\nmain.main()\n";
        assert_eq!(crash_message(go).unwrap(), "panic: é is nil");
        let rust = "thread 'main' panicked at main.rs:2:5:\nno spec\nnote: run with a backtrace\n";
        assert_eq!(crash_message(rust).unwrap(), "thread 'main' panicked at main.rs:2:5: no spec");
        assert_eq!(crash_message("one\r\nunfinished").unwrap(), "unfinished");
        assert_eq!(crash_message(""), None);
    }
}
