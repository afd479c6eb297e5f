//! What one pass of a supervisor found.

use wasmcontroller_core::{k8s::status_schema::StatusSchema, rule::resolved::ResolvedRule};

use super::State;

#[derive(Default)]
pub struct Findings {
    /// Absent while the rule is starting, which is not worth a write.
    pub state: Option<State>,
    pub messages: Vec<String>,
    /// Something may change with nothing to announce it.
    pub unsettled: bool,
    /// The controller's reach is in the status.
    pub may_start: bool,
}

impl Findings {
    pub fn amiss(&mut self, state: State, message: String) {
        self.state = if self.state == Some(State::Failed) { self.state } else { Some(state) };
        self.messages.push(message);
        // Only an edit ends a hold.
        self.unsettled |= state != State::Held;
    }

    pub fn note_unserved_kinds(&mut self, rule: &ResolvedRule) {
        for kind in rule.missing_kinds() {
            self.amiss(State::Waiting, format!("{kind} is not served"));
        }
        for child in rule.children.iter().filter(|child| child.kind.is_none() && child.spec.optional) {
            self.messages.push(format!("the optional {} is not served", child.spec.kind_ref()));
            self.unsettled = true;
        }
        self.unsettled |= !rule.parent.is_built_in() && !matches!(rule.status, StatusSchema::Declared(_));
    }
}
