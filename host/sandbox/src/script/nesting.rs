//! The depth of a script's syntax tree.

use oxc::{
    ast::{AstKind, ast::Program},
    ast_visit::Visit,
    span::GetSpan,
};

use crate::limits::SCRIPT_NESTING;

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
