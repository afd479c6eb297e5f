//! A child's wave, update strategy and deletion policy: from its own annotations, or else from its kind in the rule.

use serde::de::DeserializeOwned;
use serde_json::json;

use crate::{
    k8s::{
        kind::Kind,
        object::{Object, StringMap},
    },
    marks,
    rule::{ChildRule, Deletion, Update, resolved::ResolvedRule},
    yaml,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ChildSettings {
    pub wave: i32,
    pub update: Update,
    pub deletion: Deletion,
}

impl ChildSettings {
    /// The settings of a stored child. If someone has made its annotations invalid, they are ones that never delete it.
    pub fn of(rule: &ResolvedRule, child: &Object) -> Self {
        let kind = &child.address.kind;
        let settings = rule.child_rule(kind).and_then(|spec| Self::parse(kind, spec, &child.meta.annotations).ok());
        settings.unwrap_or(Self { wave: 0, update: Update::InPlace, deletion: Deletion::Never })
    }

    pub(super) fn parse(kind: &Kind, spec: &ChildRule, annotations: &StringMap) -> Result<Self, String> {
        let not_a_number = |_| format!("the annotation {} must be a whole number", marks::WAVE_ANNOTATION);
        let wave = match annotations.get(marks::WAVE_ANNOTATION) {
            Some(wave) => wave.parse().map_err(not_a_number)?,
            None => 0,
        };
        let update = parse_annotation(annotations, marks::UPDATE_ANNOTATION)?.unwrap_or(spec.update);
        // Deleting a Namespace or a CRD deletes everything in it, so that must be asked for.
        let default_deletion = if kind.contains_other_objects() { Deletion::Never } else { Deletion::WithParent };
        let deletion =
            parse_annotation(annotations, marks::DELETION_ANNOTATION)?.or(spec.deletion).unwrap_or(default_deletion);
        Ok(Self { wave, update, deletion })
    }

    /// Whether a change deletes the child and creates it again. One whose `deletion` is `Never` is updated in place.
    pub(crate) fn is_replaced_on_change(self) -> bool {
        self.update.recreates() && self.deletion != Deletion::Never
    }
}

/// Reads an annotation whose value is a variant of an enum, spelt as in rule.yaml.
fn parse_annotation<T: DeserializeOwned>(annotations: &StringMap, key: &str) -> Result<Option<T>, String> {
    let Some(value) = annotations.get(key) else { return Ok(None) };
    match serde_json::from_value(json!(value)) {
        Ok(variant) => Ok(Some(variant)),
        Err(error) => Err(format!("the annotation {key}: {}", yaml::explain(&error.to_string()))),
    }
}
