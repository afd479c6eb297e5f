//! What one pass of a rule's supervisor found, and the status that follows from it.

use std::fmt::Display;

use crate::{
    explain::parent_state::FailingParents,
    guard::{GuardState, window::DeleteWindow},
    k8s::status_schema::StatusSchema,
    lifecycle::{
        managed::ManagedResources,
        status::{State, Status},
    },
    marks::PAUSED_ANNOTATION,
    rule::resolved::{ResolveError, ResolvedRule},
    tenant::RuleNamespace,
    text,
    webhook::registration::Registered,
};

const MAX_MESSAGE_BYTES: usize = 4096;

/// Each step of a pass adds to this. A pass starts with none, so the status never describes an earlier pass.
#[derive(Debug, Default, PartialEq)]
pub struct Findings {
    /// None while the rule is starting. The status is not written for such a pass.
    state: Option<State>,
    messages: Vec<String>,
    /// Something may change without a watch event, so the next pass should come soon.
    requeue: bool,
    lacks_rights: bool,
    window_hold: Option<String>,
    pub failing_parents: Option<FailingParents>,
    pub registered: Registered,
}

/// A status to publish.
#[derive(Debug, PartialEq)]
pub struct Report {
    pub status: Status,
    /// Whether a change to this status is also a Warning event.
    pub is_warning: bool,
}

impl Findings {
    pub fn needs_requeue(&self) -> bool {
        self.requeue
    }

    /// Asks for another pass soon.
    pub fn requeue(&mut self) {
        self.requeue = true;
    }

    /// Adds a message that does not affect the state.
    pub fn note(&mut self, message: impl Display) {
        self.messages.push(message.to_string());
    }

    /// The revision's watches have synced.
    pub fn running(&mut self) {
        self.state = Some(State::Running);
    }

    /// Records why the rule is in `state`. This replaces the state that an earlier step found, unless that is `Failed`.
    pub fn problem(&mut self, state: State, message: impl Display) {
        if self.state != Some(State::Failed) {
            self.state = Some(state);
        }
        self.note(message);
        // Only an edit lifts a hold, and an edit starts a pass by itself.
        if state != State::Held {
            self.requeue();
        }
    }

    /// The rule is paused. Any trouble that an earlier step found matters more, and keeps its state.
    pub fn paused(&mut self) {
        if self.state == Some(State::Running) {
            self.state = Some(State::Paused);
        }
        self.note(format!("nothing is synced until the annotation {PAUSED_ANNOTATION} is removed from its ConfigMap"));
    }

    /// Records the window's hold, if it has one. The next pass comes soon, to see whether it can end.
    pub fn check_window(&mut self, window: &DeleteWindow) {
        let Some(message) = window.message() else { return };
        self.window_hold = window.hold().map(str::to_owned);
        if matches!(self.state, Some(State::Running | State::Paused)) {
            self.state = Some(State::Held);
        }
        self.note(message);
        self.requeue();
    }

    /// The API server has answered one of the rule's requests with 403 Forbidden.
    pub fn forbidden(&mut self) {
        self.lacks_rights = true;
    }

    /// If the rule lacks a right, adds the command that gets it going again. This comes after every other step.
    pub fn advise_on_rights(&mut self, rule: &str, namespace: RuleNamespace<'_>, is_removed: bool) {
        if !self.lacks_rights {
            return;
        }
        let flags = namespace.flags();
        self.note(if is_removed {
            format!(
                "the rule cannot be removed without its rights: apply them again, or skip `finalize` with \
                 `wasmcontroller release {rule} {flags}`"
            )
        } else {
            format!("`wasmcontroller rbac CONTROLLER {flags}` prints the rights that it needs")
        });
    }

    /// Records a failure that trying again soon would not fix.
    pub fn lasting_failure(&mut self, message: impl Display) {
        self.state = Some(State::Failed);
        self.note(message);
    }

    /// The rule's latest edit does not load. That comes first in the message, whatever else was found.
    pub fn load_failed(&mut self, error: impl Display, is_transient: bool, earlier_revision_runs: bool) {
        self.state = Some(State::Failed);
        self.messages.insert(0, error.to_string());
        if earlier_revision_runs {
            self.messages.insert(1, "the last revision that loaded runs on".to_owned());
        }
        if is_transient {
            self.requeue();
        }
    }

    /// The rule does not fit the kinds that the cluster serves.
    pub fn resolve_failed(&mut self, error: &ResolveError) {
        self.problem(State::after_resolve_error(error), error);
    }

    pub fn check_missing_kinds(&mut self, rule: &ResolvedRule) {
        for kind in rule.missing_kinds() {
            self.problem(State::Waiting, format!("{kind} is not served"));
        }
    }

    /// Records the rule's kinds that the cluster does not serve, and keeps polling discovery for them.
    pub fn check_served_kinds(&mut self, rule: &ResolvedRule) {
        self.check_missing_kinds(rule);
        for child in &rule.children {
            if child.kind.is_none() && child.spec.optional {
                self.note(format!("the optional {} is not served", child.spec.kind_ref()));
                self.requeue();
            }
        }
        // A custom kind may get its status subresource later, or its OpenAPI schema may not be published yet.
        if !rule.parent.is_built_in() && !matches!(rule.status, StatusSchema::Declared(_)) {
            self.requeue();
        }
    }

    /// Leaves the stored status as it is, and asks for another pass soon.
    pub fn still_starting(&mut self) {
        self.state = None;
        self.requeue();
    }

    /// Discovery does not show the rule's own CRDs yet. That is part of starting, so it is not reported as `Waiting`.
    pub fn crds_not_yet_discovered(&mut self) {
        if self.state == Some(State::Waiting) {
            self.state = None;
        }
    }

    /// The status to publish, or None while the rule is starting.
    ///
    /// `clashes` name the other sources that define this rule. `notes` are about the revision and its CRDs.
    pub fn report(
        &self,
        clashes: &[String],
        notes: &[String],
        guard: &GuardState,
        managed: Option<&ManagedResources>,
    ) -> Option<Report> {
        let state = self.state?;
        let message = [self.messages.as_slice(), clashes, notes].concat().join("; ");
        let status = Status {
            state,
            message: text::clip(&text::one_line(&message), MAX_MESSAGE_BYTES),
            revision: guard.accepted.clone(),
            managed: managed.cloned(),
            hold: guard.hold.clone(),
            window_hold: self.window_hold.clone(),
            failing_parents: self.failing_parents.clone(),
            registered: self.registered.clone(),
        };
        Some(Report { status, is_warning: state != State::Running || !clashes.is_empty() })
    }

    /// The state and the message that these findings alone would give.
    #[cfg(test)]
    pub(super) fn summary(&self) -> Option<(State, String)> {
        let Report { status, .. } = self.report(&[], &[], &GuardState::default(), None)?;
        Some((status.state, status.message))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{guard::Hold, testing};

    fn running() -> Findings {
        let mut findings = Findings::default();
        findings.running();
        findings
    }

    fn running_with_kinds_of(rule: &ResolvedRule) -> Findings {
        let mut findings = running();
        findings.check_served_kinds(rule);
        findings
    }

    #[test]
    fn a_starting_rule_has_no_status_to_write() {
        let mut findings = Findings::default();
        findings.note("a note");
        assert_eq!(findings.summary(), None);

        let mut findings = running();
        findings.still_starting();
        assert_eq!(findings.summary(), None);
        assert!(findings.needs_requeue());
    }

    #[test]
    fn the_last_problem_sets_the_state_unless_an_earlier_one_failed() {
        let mut findings = running();
        findings.problem(State::Waiting, "a");
        assert_eq!(findings.summary(), Some((State::Waiting, "a".into())));
        findings.problem(State::Failed, "b");
        findings.problem(State::Waiting, "c");
        assert_eq!(findings.summary(), Some((State::Failed, "a; b; c".into())));
    }

    #[test]
    fn every_problem_but_a_hold_is_checked_again_soon() {
        let requeues = |state| {
            let mut findings = Findings::default();
            findings.problem(state, "why");
            findings.needs_requeue()
        };
        assert_eq!([State::Waiting, State::Failed, State::Held].map(requeues), [true, true, false]);
    }

    #[test]
    fn an_edit_that_does_not_load_comes_first_and_is_retried_only_if_transient() {
        let mut findings = running();
        findings.note("a note");
        findings.load_failed("bad YAML", false, true);
        let message = "bad YAML; the last revision that loaded runs on; a note";
        assert_eq!(findings.summary(), Some((State::Failed, message.into())));
        assert!(!findings.needs_requeue());

        let mut findings = Findings::default();
        findings.load_failed("no registry", true, false);
        assert_eq!(findings.summary(), Some((State::Failed, "no registry".into())));
        assert!(findings.needs_requeue());
    }

    #[test]
    fn a_missing_parent_kind_is_waited_for_and_an_invalid_rule_fails() {
        let state = |error| {
            let mut findings = Findings::default();
            findings.resolve_failed(&error);
            findings.state
        };
        assert_eq!(state(ResolveError::ParentMissing("Widget".into())), Some(State::Waiting));
        assert_eq!(state(ResolveError::Invalid("why".into())), Some(State::Failed));
    }

    #[test]
    fn a_missing_kind_makes_the_rule_wait_unless_it_is_optional() {
        let with_gadgets = |optional: bool| {
            let children = json!([{"apiVersion": "example.com/v1", "kind": "Gadget", "optional": optional}]);
            running_with_kinds_of(&testing::rule(json!({"children": children})))
        };
        let required = with_gadgets(false);
        assert_eq!(required.summary(), Some((State::Waiting, "Gadget.example.com/v1 is not served".into())));
        let optional = with_gadgets(true);
        let note = "the optional Gadget.example.com/v1 is not served";
        assert_eq!(optional.summary(), Some((State::Running, note.into())));
        assert!(required.needs_requeue() && optional.needs_requeue());
    }

    #[test]
    fn discovery_is_polled_while_a_custom_parent_has_no_status_schema() {
        let mut custom = testing::rule(json!({}));
        assert_eq!(running_with_kinds_of(&custom), running());
        custom.status = StatusSchema::Missing;
        assert!(running_with_kinds_of(&custom).needs_requeue());

        let mut built_in = testing::rule(json!({"parent": {"apiVersion": "v1", "kind": "Secret"}}));
        built_in.status = StatusSchema::Missing;
        assert_eq!(running_with_kinds_of(&built_in), running());
    }

    #[test]
    fn a_crd_that_was_just_applied_hides_waiting_but_not_failure() {
        let state_after = |state| {
            let mut findings = Findings::default();
            findings.problem(state, "why");
            findings.crds_not_yet_discovered();
            findings.state
        };
        assert_eq!([State::Waiting, State::Failed].map(state_after), [None, Some(State::Failed)]);
    }

    #[test]
    fn the_status_has_the_findings_then_clashes_then_notes_and_what_the_next_leader_needs() {
        let hold = Hold { revision: "sha256:new".into(), deletes: 12, children: 20, dropped: None };
        let guard = GuardState { accepted: "sha256:old".into(), hold: Some(hold.clone()) };
        let managed = ManagedResources::of(&testing::rule(json!({})), None);
        let mut findings = Findings::default();
        findings.problem(State::Held, "held");

        let report = findings.report(&["clash".into()], &["note".into()], &guard, Some(&managed)).unwrap();
        let expected = Status {
            state: State::Held,
            message: "held; clash; note".into(),
            revision: "sha256:old".into(),
            managed: Some(managed),
            hold: Some(hold),
            window_hold: None,
            failing_parents: None,
            registered: Registered::default(),
        };
        assert_eq!(report.status, expected);
    }

    #[test]
    fn a_running_rule_is_a_warning_only_if_it_has_a_clash() {
        let is_warning = |findings: Findings, clashes: &[String]| {
            findings.report(clashes, &["note".into()], &GuardState::default(), None).unwrap().is_warning
        };
        assert!(!is_warning(running(), &[]));
        assert!(is_warning(running(), &["clash".into()]));

        let mut waiting = Findings::default();
        waiting.problem(State::Waiting, "why");
        assert!(is_warning(waiting, &[]));
    }

    #[test]
    fn the_message_is_one_line_of_limited_length() {
        let mut findings = running();
        findings.note(format!("a\nb{}", "c".repeat(5000)));
        let (_, message) = findings.summary().unwrap();
        assert!(message.starts_with("a\\nbc") && message.ends_with('…'));
        assert_eq!(message.len(), 4096);
    }
}
