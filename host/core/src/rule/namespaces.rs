//! Which namespaces a rule covers. Watches, lists and the permissions that `rbac` prints are all derived from this.

use serde::{Deserialize, Serialize};

use crate::k8s::kind::Kind;

/// A rule's `namespaces`. An empty list means every namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Namespaces(Vec<String>);

impl Namespaces {
    pub fn only(namespace: &str) -> Self {
        Self(vec![namespace.to_owned()])
    }

    pub fn is_all(&self) -> bool {
        self.0.is_empty()
    }

    /// The namespaces that the rule lists.
    pub fn names(&self) -> &[String] {
        &self.0
    }

    /// Whether the rule covers a namespace. `None` stands for the whole cluster.
    pub fn contains(&self, namespace: Option<&str>) -> bool {
        self.is_all() || self.0.iter().any(|listed| Some(listed.as_str()) == namespace)
    }

    /// Where to list or watch a kind: in each of the rule's namespaces, or once in the whole cluster (`None`).
    ///
    /// `any_namespace` is the `anyNamespace` of the kind's entry in the rule, which lifts the limit for that kind.
    pub fn scopes(&self, kind: &Kind, any_namespace: bool) -> Vec<Option<&str>> {
        if self.is_all() || any_namespace || !kind.namespaced {
            return vec![None];
        }
        self.0.iter().map(|namespace| Some(namespace.as_str())).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_empty_list_covers_the_whole_cluster() {
        let all = Namespaces::default();
        assert!(all.contains(Some("a")) && all.contains(None));
        assert_eq!(all.scopes(&Kind::secret(), false), [None]);
    }

    #[test]
    fn a_list_limits_only_namespaced_kinds_without_any_namespace() {
        let two = Namespaces(vec!["a".into(), "b".into()]);
        assert_eq!([Some("a"), Some("c"), None].map(|namespace| two.contains(namespace)), [true, false, false]);
        assert_eq!(two.scopes(&Kind::secret(), false), [Some("a"), Some("b")]);
        assert_eq!(two.scopes(&Kind::secret(), true), [None]);
        assert_eq!(two.scopes(&Kind::crd(), false), [None]);
    }
}
