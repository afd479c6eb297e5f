//! Maps positions in the text that the engine runs back to lines in the user's file, for error messages.

use serde::{Deserialize, Serialize};

/// In a QuickJS stack trace, this comes before the `LINE:COLUMN` of a frame in the script.
const SCRIPT_FRAME_PREFIX: &str = "<input>:";
const CALLERS_SHOWN: usize = 3;

/// A line and a column, both counted from 1.
pub type Position = (u32, u32);

/// A source map that keeps only lines. Each entry is a position in the generated text and the source line that starts
/// there, in order of position. The map is empty if no line moved, as in plain JavaScript.
#[derive(Default, Serialize, Deserialize)]
pub struct LineMap(Vec<(Position, u32)>);

impl LineMap {
    pub fn new(mut entries: Vec<(Position, u32)>) -> Self {
        entries.dedup_by_key(|((generated_line, _), source_line)| (*generated_line, *source_line));
        Self(entries)
    }

    /// The line of the user's file that the text at `position` came from.
    pub fn source_line(&self, position: Position) -> u32 {
        let (generated_line, _) = position;
        let next_index = self.0.partition_point(|(start, _)| *start <= position);
        let previous = self.0.get(next_index.saturating_sub(1));
        let next = self.0.get(next_index);

        // An entry on the same generated line is the best guide, even if it comes after the position.
        for ((line, _), source_line) in [previous, next].into_iter().flatten() {
            if *line == generated_line {
                return *source_line;
            }
        }
        previous.map_or(generated_line, |(_, source_line)| *source_line)
    }

    /// Returns `FILE:LINE: message (called from FILE:LINE, ...)`, or `None` if the trace has no frame in the script.
    pub fn add_location(&self, file: &str, message: &str, stack_trace: &str) -> Option<String> {
        // When JSON.parse fails, the first frame is a position in the JSON text, yet it looks like one in the script.
        let is_json_error = message.starts_with("SyntaxError")
            && stack_trace.lines().nth(1).is_some_and(|frame| frame.ends_with("at parse (native)"));
        let frames = stack_trace.lines().skip(usize::from(is_json_error));
        let mut lines: Vec<u32> = frames.filter_map(frame_position).map(|at| self.source_line(at)).collect();
        lines.dedup();

        let (innermost, callers) = lines.split_first()?;
        if callers.is_empty() {
            return Some(format!("{file}:{innermost}: {message}"));
        }
        let callers: Vec<_> = callers.iter().take(CALLERS_SHOWN).map(|line| format!("{file}:{line}")).collect();
        Some(format!("{file}:{innermost}: {message} (called from {})", callers.join(", ")))
    }
}

/// Reads a line of a stack trace, such as `at sync (<input>:3:14)`. `None` if the frame is not in the script.
fn frame_position(frame: &str) -> Option<Position> {
    let (_, position) = frame.rsplit_once(SCRIPT_FRAME_PREFIX)?;
    let (line, column) = position.trim_end_matches(')').split_once(':')?;
    Some((line.parse().ok()?, column.parse().ok()?))
}

/// The position of a byte offset in `text`.
pub fn position_at(text: &str, offset: usize) -> Position {
    let before = &text.as_bytes()[..offset.min(text.len())];
    let line_breaks = before.iter().filter(|&&byte| byte == b'\n').count();
    let line_start = before.iter().rposition(|&byte| byte == b'\n').map_or(0, |index| index + 1);
    (line_breaks as u32 + 1, (before.len() - line_start) as u32 + 1)
}
