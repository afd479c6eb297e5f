//! From places in the text that the engine runs, back to lines in the user's file.

use serde::{Deserialize, Serialize};

/// What QuickJS calls evaluated text in a stack trace, before `LINE:COLUMN`.
const EVALUATED: &str = "<input>:";
const CALLERS_SHOWN: usize = 3;

/// A line and a column, both from 1.
pub type Place = (u32, u32);

/// The source line that starts at each place, in order. Empty if lines did not move.
#[derive(Default, Serialize, Deserialize)]
pub struct LineMap(Vec<(Place, u32)>);

impl LineMap {
    pub fn new(mut starts: Vec<(Place, u32)>) -> Self {
        starts.dedup_by_key(|(place, line)| (place.0, *line));
        Self(starts)
    }

    pub fn source_line(&self, place: Place) -> u32 {
        let after = self.0.partition_point(|(start, _)| *start <= place);
        let on_this_line = |index: usize| self.0.get(index).filter(|(start, _)| start.0 == place.0);
        let before = after.saturating_sub(1);
        on_this_line(before).or(on_this_line(after)).or(self.0.get(before)).map_or(place.0, |(_, line)| *line)
    }

    /// Puts the file and line of the script's innermost frame before a message, and its callers after.
    pub fn locate(&self, file: &str, message: String, stack: &str) -> String {
        // JSON.parse starts the trace with a place in its own input, which it names as the script is named.
        let in_json = stack.lines().nth(1).is_some_and(|frame| frame.ends_with("at parse (native)"));
        let frames = stack.lines().skip(usize::from(in_json && message.starts_with("SyntaxError")));
        let mut lines: Vec<_> = frames.filter_map(frame).map(|place| self.source_line(place)).collect();
        lines.dedup();
        let Some((line, callers)) = lines.split_first() else { return message };
        let callers: Vec<_> = callers.iter().take(CALLERS_SHOWN).map(|line| format!("{file}:{line}")).collect();
        if callers.is_empty() {
            return format!("{file}:{line}: {message}");
        }
        format!("{file}:{line}: {message} (called from {})", callers.join(", "))
    }
}

fn frame(text: &str) -> Option<Place> {
    let (line, column) = text.rsplit_once(EVALUATED)?.1.trim_end_matches(')').split_once(':')?;
    Some((line.parse().ok()?, column.parse().ok()?))
}

pub fn place_at(text: &str, offset: usize) -> Place {
    let lines = text.as_bytes()[..offset.min(text.len())].split(|&byte| byte == b'\n');
    lines.fold((0, 0), |(line, _), bytes| (line + 1, bytes.len() as u32 + 1))
}
