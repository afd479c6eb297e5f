//! When a rule's ConfigMap needs [`crate::marks::RULE_FINALIZER`].
//!
//! That finalizer keeps a deleted ConfigMap, and so the rule's module, available until no parent has the rule's own
//! finalizer, and its webhooks are no longer registered. It is added before either.

use crate::{lifecycle::managed::ManagedResources, rule::Rule, webhook::registration::Registered};

/// The part that a ConfigMap plays in a rule which some source still defines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SourceRole {
    /// The rule is loaded from it.
    Active,
    /// It defines the rule too, and another source takes precedence.
    Overridden,
    /// It was deleted or lost its label.
    BeingRemoved,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FinalizerChange {
    Add,
    Remove,
    Leave,
}

/// What is known of a loaded revision before its kinds are resolved.
#[derive(Clone, Copy)]
pub struct LoadedRevision<'a> {
    pub rule: &'a Rule,
    pub has_finalize_hook: bool,
}

/// Whether parents may have the rule's finalizer, from an earlier revision or once the loaded one runs.
pub fn parents_may_have_finalizer(managed: Option<&ManagedResources>, revision: Option<LoadedRevision<'_>>) -> bool {
    if managed.is_some_and(|managed| managed.finalizers) {
        return true;
    }
    revision.is_some_and(|revision| revision.has_finalize_hook || revision.rule.has_host_deleted_children())
}

/// Whether the API server may be calling the rule, which must end before its module goes.
pub fn may_be_registered(registered: &Registered, rule: Option<&Rule>) -> bool {
    !registered.is_empty() || rule.is_some_and(|rule| !rule.webhooks().is_empty())
}

/// What to do with the finalizer of one ConfigMap. For a rule that no source defines any more, see [`super::retire`].
pub fn config_map_finalizer(role: SourceRole, is_needed: bool) -> FinalizerChange {
    match role {
        SourceRole::Active if is_needed => FinalizerChange::Add,
        SourceRole::Active | SourceRole::Overridden => FinalizerChange::Leave,
        // The rule runs on from another source, so this ConfigMap has nothing to wait for.
        SourceRole::BeingRemoved => FinalizerChange::Remove,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{FinalizerChange::*, SourceRole::*, *};
    use crate::testing;

    #[test]
    fn parents_get_a_finalizer_for_a_finalize_hook_or_for_children_that_the_host_deletes() {
        let plain = testing::rule(json!({"children": [{"apiVersion": "v1", "kind": "Secret"}]}));
        let spread = testing::rule(json!({"children": [{"apiVersion": "v1", "kind": "Secret", "anyNamespace": true}]}));
        let gets_finalizer = |rule: &Rule, has_finalize_hook| {
            parents_may_have_finalizer(None, Some(LoadedRevision { rule, has_finalize_hook }))
        };
        assert!(!gets_finalizer(&plain.spec, false));
        assert!(gets_finalizer(&plain.spec, true));
        assert!(gets_finalizer(&spread.spec, false));
    }

    #[test]
    fn an_earlier_revisions_finalizers_count_even_if_nothing_loads() {
        let mut managed = ManagedResources::of(&testing::rule(json!({})), None);
        assert!(!parents_may_have_finalizer(None, None));
        assert!(!parents_may_have_finalizer(Some(&managed), None));
        managed.finalizers = true;
        assert!(parents_may_have_finalizer(Some(&managed), None));
    }

    #[test]
    fn only_the_active_config_map_gets_the_finalizer_and_only_a_removed_one_loses_it() {
        let roles = [Active, Overridden, BeingRemoved];
        assert_eq!(roles.map(|role| config_map_finalizer(role, true)), [Add, Leave, Remove]);
        assert_eq!(roles.map(|role| config_map_finalizer(role, false)), [Leave, Leave, Remove]);
    }
}
