//! The steps of retiring a rule that no source defines any more.
//!
//! The rule's status and its ConfigMap's finalizer are removed last, once no parent has the rule's finalizer.
//! No child is deleted.

use crate::{
    k8s::object::Object,
    lifecycle::{findings::Findings, managed::ManagedResources, status::State},
    tenant::RuleNamespace,
};

/// What the controller of a retiring rule has in its cache.
#[derive(Clone, Copy, Debug, Default)]
pub struct ControllerProgress {
    /// The controller was started in retiring mode, in which it releases parents and adds no finalizer.
    pub is_retiring: bool,
    pub watches_synced: bool,
    pub parents_with_finalizer: usize,
    /// How many of those parents are waiting for `finalize`.
    pub finalizing_parents: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step<'a> {
    /// Nothing can be done in this pass.
    Wait,
    /// No revision can run, so the supervisor itself releases the parents. [`after_release`] gives the step after that.
    ReleaseParents(&'a ManagedResources),
    /// Delete the rule's status, then remove the finalizer from its ConfigMaps.
    Finish,
}

/// `controller` is None if no revision runs, because none loads or the one that does was never accepted.
pub fn next_step<'a>(
    is_syncing: bool,
    controller: Option<ControllerProgress>,
    managed: Option<&'a ManagedResources>,
    findings: &mut Findings,
) -> Step<'a> {
    if let Some(controller) = controller {
        // Releasing is usually over at once, so only a wait for `finalize` is reported.
        let finalizing = controller.finalizing_parents;
        if finalizing > 0 {
            let message = format!("the rule is being removed, and is still finalizing {finalizing} of its parents");
            findings.problem(State::Waiting, message);
        }
        findings.requeue();
        let is_done = !is_syncing && has_released_all_parents(controller, managed);
        return if is_done { Step::Finish } else { Step::Wait };
    }
    // A sync that is still running could add a finalizer.
    if is_syncing {
        findings.requeue();
        return Step::Wait;
    }
    match managed {
        Some(managed) => Step::ReleaseParents(managed),
        None => Step::Finish,
    }
}

fn has_released_all_parents(controller: ControllerProgress, managed: Option<&ManagedResources>) -> bool {
    if controller.parents_with_finalizer > 0 {
        return false;
    }
    // A count of zero is final only if the cache is complete and the controller adds no more finalizers. A rule that
    // never used finalizers does not wait for that.
    let uses_finalizers = managed.is_some_and(|managed| managed.finalizers);
    !uses_finalizers || (controller.is_retiring && controller.watches_synced)
}

/// Whether the supervisor may remove a parent's finalizer in [`Step::ReleaseParents`].
///
/// `source_was_seen` is false if this leader knows the rule only from its status. The host may then just have been
/// started without its controllers folder, so no parent is released.
pub fn may_release(parent: &Object, source_was_seen: bool) -> bool {
    // A parent that is being deleted is waiting for `finalize`, which only the user may decide to skip.
    source_was_seen && !parent.is_terminating()
}

/// Whether retiring goes on although RBAC forbids listing or releasing the parents.
///
/// In a rule that uses no finalizers, only a child's deletion annotation could have put one on a parent. That is too
/// unlikely to wait for permissions.
pub fn may_skip_forbidden_parents(managed: &ManagedResources) -> bool {
    !managed.finalizers
}

/// The step after [`Step::ReleaseParents`], given how many parents still have the finalizer of `rule`.
pub fn after_release(
    rules_in: RuleNamespace<'_>,
    rule: &str,
    remaining: usize,
    findings: &mut Findings,
) -> Step<'static> {
    if remaining == 0 {
        return Step::Finish;
    }
    // Without the flags, an administrator would release their own rule of that name.
    let flags = if rules_in.is_tenant { format!(" {}", rules_in.flags()) } else { String::new() };
    findings.lasting_failure(format!(
        "the rule is removed, and {remaining} of its parents still have its finalizer: \
         `wasmcontroller release {rule}{flags}` removes it"
    ));
    Step::Wait
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing;

    const DONE: ControllerProgress = ControllerProgress {
        is_retiring: true,
        watches_synced: true,
        parents_with_finalizer: 0,
        finalizing_parents: 0,
    };

    fn managed(finalizers: bool) -> ManagedResources {
        ManagedResources { finalizers, ..ManagedResources::of(&testing::rule(json!({})), None) }
    }

    fn finishes(is_syncing: bool, controller: ControllerProgress, uses_finalizers: bool) -> bool {
        next_step(is_syncing, Some(controller), Some(&managed(uses_finalizers)), &mut Findings::default())
            == Step::Finish
    }

    #[test]
    fn a_rule_is_removed_once_no_sync_runs_and_no_parent_has_its_finalizer() {
        for uses_finalizers in [true, false] {
            assert!(finishes(false, DONE, uses_finalizers));
            assert!(!finishes(true, DONE, uses_finalizers));
            assert!(!finishes(false, ControllerProgress { parents_with_finalizer: 1, ..DONE }, uses_finalizers));
        }
    }

    #[test]
    fn a_rule_with_finalizers_trusts_only_the_synced_cache_of_a_retiring_controller() {
        let unsynced = ControllerProgress { watches_synced: false, ..DONE };
        let not_retiring = ControllerProgress { is_retiring: false, ..DONE };
        for controller in [unsynced, not_retiring] {
            assert!(!finishes(false, controller, true));
            assert!(finishes(false, controller, false));
        }
    }

    #[test]
    fn only_a_wait_for_finalize_is_reported() {
        let wait = |finalizing_parents| {
            let controller = ControllerProgress { parents_with_finalizer: 3, finalizing_parents, ..DONE };
            let mut findings = Findings::default();
            assert_eq!(next_step(false, Some(controller), Some(&managed(true)), &mut findings), Step::Wait);
            assert!(findings.needs_requeue());
            findings.summary()
        };
        assert_eq!(wait(0), None);
        let message = "the rule is being removed, and is still finalizing 2 of its parents";
        assert_eq!(wait(2), Some((State::Waiting, message.into())));
    }

    #[test]
    fn without_a_controller_parents_are_released_after_the_last_sync() {
        let (managed, mut findings) = (managed(true), Findings::default());
        assert_eq!(next_step(false, None, Some(&managed), &mut findings), Step::ReleaseParents(&managed));
        assert!(!findings.needs_requeue());
        assert_eq!(next_step(true, None, Some(&managed), &mut findings), Step::Wait);
        assert!(findings.needs_requeue());
    }

    #[test]
    fn a_rule_that_never_ran_is_removed_at_once() {
        assert_eq!(next_step(false, None, None, &mut Findings::default()), Step::Finish);
    }

    #[test]
    fn the_supervisor_releases_neither_a_deleted_parent_nor_those_of_a_rule_that_it_never_saw() {
        let parent = |deleted: Option<&str>| {
            let parent = json!({"metadata": {"name": "p", "deletionTimestamp": deleted}});
            Object::from_value(&testing::kind("Widget"), &parent).unwrap()
        };
        assert!(may_release(&parent(None), true));
        assert!(!may_release(&parent(None), false));
        assert!(!may_release(&parent(Some("2026-01-01T00:00:00Z")), true));
    }

    #[test]
    fn missing_permissions_block_only_a_rule_with_finalizers() {
        assert!(may_skip_forbidden_parents(&managed(false)));
        assert!(!may_skip_forbidden_parents(&managed(true)));
    }

    #[test]
    fn parents_that_keep_the_finalizer_fail_the_rule_and_the_status_names_the_remedy() {
        let mut findings = Findings::default();
        let own = RuleNamespace { name: "host", is_tenant: false };
        assert_eq!(after_release(own, "ours", 0, &mut findings), Step::Finish);
        assert_eq!(findings, Findings::default());

        assert_eq!(after_release(own, "ours", 2, &mut findings), Step::Wait);
        let message = "the rule is removed, and 2 of its parents still have its finalizer: \
                       `wasmcontroller release ours` removes it";
        assert_eq!(findings.summary(), Some((State::Failed, message.into())));
        assert!(!findings.needs_requeue());

        let mut findings = Findings::default();
        after_release(RuleNamespace { name: "shop", is_tenant: true }, "ours", 2, &mut findings);
        assert!(findings.summary().unwrap().1.contains("release ours --namespace shop --tenant`"));
    }
}
