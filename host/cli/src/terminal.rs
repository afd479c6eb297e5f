//! Formats text for the terminal: colours, paths that are safe to print, and shell quoting.

use std::{env, io::IsTerminal, path::Path};

use wasmcontroller_core::text::one_line;

/// A colour or other text style. Each value is the number in its ANSI escape sequence.
#[derive(Clone, Copy)]
pub enum Style {
    Plain = 0,
    Bold = 1,
    Dim = 2,
    Red = 31,
    Green = 32,
    Yellow = 33,
    Cyan = 36,
}

/// Applies a [`Style`] to text, if colours are turned on.
#[derive(Clone, Copy, Default)]
pub struct Palette {
    colours: bool,
}

impl Palette {
    /// Turns colours on if `stream` is a terminal, unless `NO_COLOR` is set or `TERM` is `dumb`.
    pub fn of(stream: &impl IsTerminal) -> Self {
        let has_no_color = env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        let is_dumb = env::var_os("TERM").is_some_and(|term| term == "dumb");
        Self { colours: stream.is_terminal() && !has_no_color && !is_dumb }
    }

    /// Also escapes the control characters in `text`, so that it cannot send commands to the terminal or start a line.
    pub fn paint(self, style: Style, text: &str) -> String {
        let text = one_line(text);
        if !self.colours || matches!(style, Style::Plain) {
            return text;
        }
        format!("\x1b[{}m{text}\x1b[0m", style as u8)
    }
}

/// A path for a message, with its control characters escaped.
pub fn printable(path: &Path) -> String {
    one_line(&path.to_string_lossy())
}

/// Quotes `text`, if it needs it, so that a shell reads it as one word.
pub fn shell_quote(text: &str) -> String {
    if text.chars().all(|character| character.is_alphanumeric() || "/._-".contains(character)) {
        return text.to_owned();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}
