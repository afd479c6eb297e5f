//! Decides the order of children: which must wait for an earlier wave, and which kinds go first within a wave.

use super::children::{ChildState, DesiredChild};
use crate::k8s::kind::Kind;

/// The lowest wave with a child that is not yet in sync and ready, or `i32::MAX` if there is no such child.
pub(super) fn current_wave(desired: &[DesiredChild<'_>]) -> i32 {
    // A child that was garbage collected will never be ready, so nothing waits for it.
    let is_pending =
        |desired: &&DesiredChild<'_>| !desired.is_in_sync_and_ready() && desired.state != ChildState::GarbageCollected;
    desired.iter().filter(is_pending).map(|desired| desired.wave).min().unwrap_or(i32::MAX)
}

/// Keeps every child from being created or changed until all children of earlier waves are in sync and ready.
pub(super) fn defer_later_waves(desired: &mut [DesiredChild<'_>]) {
    let current_wave = current_wave(desired);
    for desired in desired {
        if desired.wave > current_wave {
            desired.deferred = true;
        }
    }
}

/// A kind's place within a wave. Kinds that others depend on are lower, and are written first and deleted last.
pub(super) fn kind_order(kind: &Kind) -> u8 {
    // Namespaces and CRDs.
    if kind.contains_other_objects() {
        return 0;
    }
    match kind.group_kind() {
        ("", "ServiceAccount" | "ConfigMap" | "Secret" | "ResourceQuota" | "LimitRange")
        | ("rbac.authorization.k8s.io", "Role" | "ClusterRole")
        | ("scheduling.k8s.io", "PriorityClass")
        | ("storage.k8s.io", "StorageClass") => 1,
        // Bindings refer to roles and accounts, and claims to storage classes.
        ("rbac.authorization.k8s.io", _) | ("", "PersistentVolumeClaim") => 2,
        _ => 3,
    }
}
