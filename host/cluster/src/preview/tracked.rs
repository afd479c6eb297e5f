//! What a rehearsal has done to one object.

use std::sync::Arc;

use serde_json::{Value, json};
use wasmcontroller_core::{
    k8s::{
        kind::Address,
        object::{Object, Part},
    },
    marks,
    model::change::{Effect, ObjectChange},
    sync::action::{Action, Verb},
};

use super::imitation;

#[derive(Clone, Default)]
pub struct Trace {
    /// What the server holds.
    pub live: Option<Arc<Object>>,
    /// What it would hold by now.
    pub current: Option<Arc<Object>>,
    /// The server holds something newer than `live`.
    pub stale: bool,
    /// Another manager's fields have become ours, which the server does not know.
    pub taken_over: bool,
    /// The merge patches so far, which the server's replies lack.
    pub edits: Vec<Value>,
    pub unchecked: Option<String>,
    /// Where the change that is being gathered started.
    before: Option<Arc<Object>>,
    /// When the change was first written to, in the order of all writes.
    pub position: Option<usize>,
    /// The last body that was applied.
    body: Value,
}

impl Trace {
    pub fn new(live: Option<Arc<Object>>) -> Self {
        Self { current: live.clone(), before: live.clone(), live, ..Self::default() }
    }

    /// Whether the object is still the one that the server holds, so that a dry run can reach it.
    pub fn is_on_server(&self) -> bool {
        self.live.as_ref().zip(self.current.as_ref()).is_some_and(|(live, current)| live.meta.uid == current.meta.uid)
    }

    pub fn record(&mut self, action: &Action, result: Option<Arc<Object>>, position: usize) {
        match &action.verb {
            Verb::Create { body } | Verb::Update { body, .. } => self.body = body.clone(),
            Verb::PatchMetadata { patch, .. } | Verb::Claim { patch, takeover: None } => self.edits.push(patch.clone()),
            Verb::Claim { takeover: Some(_), .. } => self.taken_over = true,
            _ => {}
        }
        self.current = result;
        self.position.get_or_insert(position);
    }

    /// Changes the object as somebody else would, which is no part of any change.
    pub fn set_aside(&mut self, object: Option<Arc<Object>>) {
        (self.before, self.current) = (object.clone(), object);
    }

    /// What the writes since the last call add up to.
    pub fn take_change(
        &mut self,
        address: &Address,
        is_parent: bool,
        manager: &str,
        waits: bool,
    ) -> Option<ObjectChange> {
        self.position.take()?;
        let (old, new) = (std::mem::replace(&mut self.before, self.current.clone()), &self.current);
        let is_record = old.iter().chain(new).any(|object| object.annotation(marks::MEMBERS_ANNOTATION).is_some());
        let effect = match (&old, new) {
            (None, None) => return None,
            (_, Some(_)) if is_parent => Effect::Parent,
            (_, None) if is_parent => Effect::Release,
            _ if is_record => Effect::ControllerRevision,
            (None, _) => Effect::Create,
            (_, None) => Effect::Delete,
            (Some(old), Some(new)) if old.meta.uid != new.meta.uid => Effect::Replace,
            (Some(old), _) if !old.has_manager(manager) => Effect::Adopt,
            _ => Effect::Update,
        };
        let before = old.as_ref().map(|old| old.value()).unwrap_or_default();
        let after = match (effect, old) {
            // What the server fills in, such as a cluster IP, would be different when it is really made.
            (Effect::Create, _) => self.body.clone(),
            // Laid over the old one, so that the server's defaults do not look as if they were removed.
            (Effect::Replace, Some(old)) => {
                let (mut after, fields) = (before.clone(), json!(old.applied_fields(manager, Part::Main)));
                imitation::apply(&address.kind, &mut after, &fields, &self.body);
                after
            }
            _ => new.as_ref().map(|new| new.value()).unwrap_or_default(),
        };
        Some(ObjectChange { address: address.clone(), effect, before, after, waits, unchecked: self.unchecked.take() })
    }
}
