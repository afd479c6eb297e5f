//! Colour, for a terminal whose user wants it.

use std::{env, io::IsTerminal};

#[derive(Clone, Copy)]
pub enum Tint {
    Plain = 0,
    Bold = 1,
    Dim = 2,
    Red = 31,
    Green = 32,
    Yellow = 33,
    Cyan = 36,
}

#[derive(Clone, Copy, Default)]
pub struct Palette {
    colours: bool,
}

impl Palette {
    pub fn of(stream: &impl IsTerminal) -> Self {
        let is_declined = env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        let is_dumb = env::var_os("TERM").is_some_and(|term| term == "dumb");
        Self { colours: stream.is_terminal() && !is_declined && !is_dumb }
    }

    /// Escapes whatever in `text` could drive the terminal or start a line.
    pub fn paint(self, tint: Tint, text: &str) -> String {
        let text = wasmcontroller_core::text::one_line(text);
        match tint as u8 {
            code @ 1.. if self.colours => format!("\x1b[{code}m{text}\x1b[0m"),
            _ => text,
        }
    }
}
