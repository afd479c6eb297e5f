//! What the planner must know of another controller to take over what it has left in a cluster.

use crate::{json::JsonMap, k8s::object::Object};

pub trait Predecessor {
    /// Its field manager.
    fn manager(&self) -> &'static str;

    /// What it holds parents with. The rule honours this as its own until it has replaced it.
    fn finalizer(&self) -> String;

    /// Whether it made this child, which `parent` controls.
    fn made(&self, parent: &Object, child: &Object) -> bool;

    /// Whether it would give `parent` this object, which nothing controls.
    fn adopts(&self, parent: &Object, orphan: &Object) -> bool;

    /// The annotation in which it noted what it last wrote to a child.
    fn record_annotation(&self) -> &'static str;

    /// That note, in the form of a returned child's content.
    fn last_written(&self, child: &Object) -> Option<JsonMap>;
}
