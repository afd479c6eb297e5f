//! Passes a hook's own lines on to the host's log. `wasmcontroller dev` selects them by this module's path.

use wasmcontroller_core::{
    hook::call::{Level, LogLine},
    text::one_line,
};

pub fn write(lines: &[LogLine]) {
    for LogLine { level, message } in lines {
        let message = one_line(message);
        match level {
            Level::Debug => tracing::debug!("hook: {message}"),
            Level::Info => tracing::info!("hook: {message}"),
            Level::Warn => tracing::warn!("hook: {message}"),
            Level::Error => tracing::error!("hook: {message}"),
        }
    }
}
