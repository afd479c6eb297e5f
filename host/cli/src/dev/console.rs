//! Prints the host's log for `dev`, with one short line for each event: the time, the parent and what happened.

use std::{
    fmt,
    io::{self, Write},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use tracing::{Event, Level, Subscriber, field::Field, span};
use tracing_subscriber::{EnvFilter, Layer, layer::Context, prelude::*, registry::LookupSpan};

use crate::terminal::{Palette, Style};

/// Used unless `RUST_LOG` is set. Unlike `run`'s default, it shows syncs that write nothing, and the hook's debug
/// lines.
const DEFAULT_FILTER: &str = "error,kube_client=off,kube_runtime=off,wasmcontroller=info,wasmcontroller_cluster::controller::sync=debug,\
     wasmcontroller_cluster::hook_log=debug";

/// How many characters of a revision's digest are shown.
const SHORT_REVISION_LENGTH: usize = "sha256:".len() + 12;

#[derive(Clone)]
pub struct Console {
    palette: Palette,
    muted: Arc<AtomicBool>,
}

/// The name of the parent that is being synced. It is stored on the sync's tracing span.
struct Parent(String);

/// Makes a console the process's tracing subscriber.
pub fn install() -> Console {
    let console = Console { palette: Palette::of(&io::stderr()), muted: Arc::default() };
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new(DEFAULT_FILTER));
    tracing_subscriber::registry().with(filter).with(console.clone()).init();
    console
}

impl Console {
    /// Stops all output. While the control plane is being removed, the host would log errors about losing its API
    /// server.
    pub fn mute(&self) {
        self.muted.store(true, Ordering::Relaxed);
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Console {
    fn on_new_span(&self, attributes: &span::Attributes<'_>, id: &span::Id, context: Context<'_, S>) {
        attributes.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            if field.name() == "parent"
                && let Some(span) = context.span(id)
            {
                span.extensions_mut().replace(Parent(format!("{value:?}")));
            }
        });
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        if self.muted.load(Ordering::Relaxed) {
            return;
        }
        let mut spans = context.event_scope(event).into_iter().flatten();
        let mut subject = spans.find_map(|span| Some(span.extensions().get::<Parent>()?.0.clone()));
        let mut message = String::new();
        let mut detail = String::new();
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| match field.name() {
            "message" => message = format!("{value:?}"),
            "rule" if subject.is_none() => subject = Some(format!("rule {value:?}")),
            "revision" => detail = format!("{value:?}").chars().take(SHORT_REVISION_LENGTH).collect(),
            "error" | "reason" => detail = format!("{value:?}"),
            _ => {}
        });
        if !detail.is_empty() {
            message += &format!(" ({detail})");
        }

        let (style, level) = match *event.metadata().level() {
            Level::ERROR => (Style::Red, "error: "),
            Level::WARN => (Style::Yellow, "warning: "),
            Level::INFO => (Style::Plain, ""),
            _ => (Style::Dim, ""),
        };
        let time = self.palette.paint(Style::Dim, &jiff::ZonedDateTime::now().strftime("%H:%M:%S").to_string());
        let subject = subject.map(|subject| self.palette.paint(Style::Bold, &subject) + "  ").unwrap_or_default();
        let line = format!("{time}  {subject}{}\n", self.palette.paint(style, &format!("{level}{message}")));
        let _ = io::stderr().write_all(line.as_bytes());
    }
}
