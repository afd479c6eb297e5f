//! What the planner must know about a rule's predecessor: another controller, whose objects the rule takes over.

use crate::{json::JsonMap, k8s::object::Object};

/// A controller that managed a rule's parents before the rule did. For an imported rule, that is Metacontroller.
pub trait Predecessor {
    /// The name of its field manager.
    fn manager(&self) -> &'static str;

    /// The finalizer that it puts on parents. The rule treats this as its own until it has replaced it.
    fn finalizer(&self) -> String;

    /// Whether it made `child`, whose controller owner reference points to `parent`.
    fn made(&self, parent: &Object, child: &Object) -> bool;

    /// Whether it would let `parent` adopt `orphan`, which has no other controller.
    fn adopts(&self, parent: &Object, orphan: &Object) -> bool;

    /// The key of the annotation in which it records what it last wrote to a child.
    fn last_applied_annotation(&self) -> &'static str;

    /// What it last wrote to `child`, in the shape of [`Child::content`](crate::hook::response::Child::content).
    fn last_applied(&self, child: &Object) -> Option<JsonMap>;
}
