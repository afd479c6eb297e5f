//! Limits the depth of a script's syntax tree, because everything that processes the tree is recursive.

use oxc::{
    ast::{AstKind, ast::Program},
    ast_visit::Visit,
    span::GetSpan,
};

use crate::limits::SCRIPT_NESTING;

/// The byte offset of the first node that is nested deeper than [`SCRIPT_NESTING`], if there is one.
pub fn first_node_too_deep(program: &Program<'_>) -> Option<u32> {
    let mut visitor = DepthVisitor::default();
    visitor.visit_program(program);
    visitor.first_too_deep
}

#[derive(Default)]
struct DepthVisitor {
    depth: usize,
    first_too_deep: Option<u32>,
}

impl<'a> Visit<'a> for DepthVisitor {
    fn enter_node(&mut self, node: AstKind<'a>) {
        self.depth += 1;
        if self.depth > SCRIPT_NESTING {
            self.first_too_deep.get_or_insert(node.span().start);
        }
    }

    fn leave_node(&mut self, _: AstKind<'a>) {
        self.depth -= 1;
    }
}
