//! Keeps a deeply nested script from overflowing the host's stack, as oxc recurses without limit.
//!
//! The parser gets a stack that suffices even if every token opens a level. That is only address
//! space until it is touched, and the commonest deep scripts are refused before then. The passes
//! after the parser see only trees of bounded depth.

use oxc::{
    ast::{AstKind, ast::Program},
    ast_visit::Visit,
    span::GetSpan,
};
use wasmcontroller_core::yaml::SourceError;

use super::lines::line_at;
use crate::limits::{OPEN_ANGLES, SCRIPT_NESTING};

/// Enough for any pass over a tree within the limit.
const BASE_STACK_BYTES: usize = 64 << 20;
/// Above the most that the parser uses for one token in an unoptimised build.
const STACK_BYTES_PER_TOKEN: usize = 4 << 10;

pub fn stack_bytes(source: &str) -> usize {
    // At least the number of tokens: each word, and each other byte that is not a space.
    let words = source.split(|character: char| !character.is_ascii_alphabetic()).filter(|word| !word.is_empty());
    let symbols = source.bytes().filter(|byte| !byte.is_ascii_alphanumeric() && !byte.is_ascii_whitespace());
    BASE_STACK_BYTES + (words.count() + symbols.count()) * STACK_BYTES_PER_TOKEN
}

/// Counts brackets in strings and comments too, so it allows them much slack.
pub fn check_brackets(file: &str, source: &str) -> Result<(), SourceError> {
    let mut depth = 0_usize;
    for (offset, byte) in source.bytes().enumerate() {
        match byte {
            b'(' | b'[' | b'{' => depth += 1,
            b')' | b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth > 5 * SCRIPT_NESTING {
            return Err(SourceError::new(file, Some(line_at(source, offset).into()), too_deep()));
        }
    }
    Ok(())
}

/// In TypeScript each `<` may open type arguments, so a run of them takes the parser quadratic time and memory.
pub fn check_angles(file: &str, source: &str) -> Result<(), SourceError> {
    let mut open = 0;
    for (offset, mark) in source.match_indices(['<', '>', ';']) {
        open = if mark == "<" { open + 1 } else { 0 };
        if open > OPEN_ANGLES {
            let message = format!("the script has more than {OPEN_ANGLES} `<` with no `>` or `;` between them");
            return Err(SourceError::new(file, Some(line_at(source, offset).into()), message));
        }
    }
    Ok(())
}

/// Where the tree first goes past the limit.
pub fn find_excess(program: &Program<'_>) -> Option<u32> {
    let mut gauge = Gauge::default();
    gauge.visit_program(program);
    gauge.excess
}

pub fn too_deep() -> String {
    format!("the script is nested deeper than the limit of {SCRIPT_NESTING} levels")
}

#[derive(Default)]
struct Gauge {
    depth: usize,
    excess: Option<u32>,
}

impl<'a> Visit<'a> for Gauge {
    fn enter_node(&mut self, node: AstKind<'a>) {
        self.depth += 1;
        if self.depth > SCRIPT_NESTING {
            self.excess.get_or_insert(node.span().start);
        }
    }

    fn leave_node(&mut self, _: AstKind<'a>) {
        self.depth -= 1;
    }
}
