//! What a call logs and prints, within its limits.

use std::{mem, sync::Arc};

use parking_lot::Mutex;
use wasmcontroller_core::{
    hook::call::{Level, LogLine},
    text::clip,
};

use super::Fault;
use crate::limits;

/// Passing on all of a flood would flood the host's log at every retry.
const LINES_KEPT_OF_A_FLOOD: usize = 20;

#[derive(Clone, Copy)]
pub enum Stream {
    Stdout,
    Stderr,
}

#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    lines: Vec<LogLine>,
    bytes: usize,
    /// Each stream's line so far.
    unfinished: [Vec<u8>; 2],
}

impl Log {
    pub fn add(&self, level: Level, message: &str) -> Result<(), Fault> {
        let mut state = self.0.lock();
        state.charge(message.len())?;
        state.push(level, message)
    }

    pub fn print(&self, stream: Stream, bytes: &[u8]) -> Result<(), Fault> {
        let mut state = self.0.lock();
        state.charge(bytes.len())?;
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            state.unfinished[stream as usize].extend_from_slice(piece);
            if piece.ends_with(b"\n") {
                state.finish_line(stream)?;
            }
        }
        Ok(())
    }

    /// The likeliest explanation of a crash: a panic's message, or else the last complaint.
    pub fn last_words(&self) -> Option<String> {
        let mut state = self.0.lock();
        state.flush();
        let complaints: Vec<_> =
            state.lines.iter().filter(|line| line.level >= Level::Warn).map(|line| line.message.as_str()).collect();
        let is_panic = |line: &&str| {
            line.starts_with("panic") || line.starts_with("fatal error") || line.contains(" panicked at ")
        };
        match complaints.iter().position(is_panic).map(|at| &complaints[at..]) {
            // Rust prints the place, and the message on the next line.
            Some([place, message, ..]) if place.ends_with(':') => Some(format!("{place} {message}")),
            Some([panic, ..]) => Some((*panic).to_owned()),
            _ => complaints.last().map(|&line| line.to_owned()),
        }
    }

    pub fn take(&self) -> Vec<LogLine> {
        let mut state = self.0.lock();
        state.flush();
        mem::take(&mut state.lines)
    }
}

impl State {
    fn charge(&mut self, bytes: usize) -> Result<(), Fault> {
        self.bytes += bytes;
        if self.bytes > limits::LOG_BYTES { Err(self.flood()) } else { Ok(()) }
    }

    fn push(&mut self, level: Level, message: &str) -> Result<(), Fault> {
        if self.lines.len() == limits::LOG_LINES {
            return Err(self.flood());
        }
        self.lines.push(LogLine { level, message: clip(message, limits::MESSAGE_BYTES) });
        Ok(())
    }

    fn flood(&mut self) -> Fault {
        self.lines.truncate(LINES_KEPT_OF_A_FLOOD);
        Fault::LogFlood
    }

    fn finish_line(&mut self, stream: Stream) -> Result<(), Fault> {
        let bytes = mem::take(&mut self.unfinished[stream as usize]);
        let level = match stream {
            Stream::Stdout => Level::Info,
            Stream::Stderr => Level::Warn,
        };
        match String::from_utf8_lossy(&bytes).trim_end() {
            "" => Ok(()),
            line => self.push(level, line),
        }
    }

    fn flush(&mut self) {
        for stream in [Stream::Stdout, Stream::Stderr] {
            if self.lines.len() < limits::LOG_LINES {
                // There is room for the line.
                let _ = self.finish_line(stream);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn last_words(stderr: &str) -> Option<String> {
        let log = Log::default();
        log.print(Stream::Stdout, b"panic: only on stdout\n").unwrap();
        stderr.as_bytes().chunks(3).for_each(|chunk| log.print(Stream::Stderr, chunk).unwrap());
        log.last_words()
    }

    #[test]
    fn last_words_are_the_panic_and_not_its_stack_trace() {
        let go = "starting\npanic: é is nil\n\ngoroutine 1 [running]:\nmain.main()\n";
        assert_eq!(last_words(go).unwrap(), "panic: é is nil");
        let rust = "thread 'main' panicked at main.rs:2:5:\nno spec\nnote: run with a backtrace\n";
        assert_eq!(last_words(rust).unwrap(), "thread 'main' panicked at main.rs:2:5: no spec");
        assert_eq!(last_words("one\r\nunfinished").unwrap(), "unfinished");
        assert_eq!(last_words(""), None);
    }
}
