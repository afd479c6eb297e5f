//! Prepares a CRD from a rule's crd.yaml for applying, and decides whether to update the stored one.

use serde_json::{Value, json};

use crate::{
    digest,
    json::{self, JsonMap},
    k8s::{
        object::{Object, Part},
        schema::Schema,
    },
    marks,
};

/// A CRD as a rule wants it to be.
pub struct DesiredCrd {
    rule: String,
    hash: String,
    conversion: Option<Value>,
    /// What to apply. It includes the host's label and hash annotation, but not the CRD's name.
    pub content: JsonMap,
}

impl DesiredCrd {
    pub fn new(rule: &str, crd: &Value) -> Self {
        // The file may be the output of `kubectl get`, so the fields that the API server sets are left out.
        let mut content = json::into_map(json!({
            "metadata": {"labels": crd["metadata"]["labels"], "annotations": crd["metadata"]["annotations"]},
            "spec": crd["spec"],
        }));
        json::drop_nulls(&mut content);
        let hash = digest::hash_annotation(content.clone().into());
        content["metadata"]["labels"][marks::INSTALLED_BY_LABEL] = json!(rule);
        content["metadata"]["annotations"][marks::HASH_ANNOTATION] = json!(hash);
        Self { rule: rule.to_owned(), hash, conversion: None, content }
    }

    /// Adds the host's conversion webhook. The hash stays that of crd.yaml.
    pub fn with_conversion(mut self, conversion: Option<Value>) -> Self {
        if let Some(conversion) = &conversion {
            self.content["spec"]["conversion"] = conversion.clone();
        }
        Self { conversion, ..self }
    }

    /// Whether this rule installed the stored CRD.
    pub fn may_update(&self, stored: &Object) -> bool {
        is_installed_by(stored, &self.rule)
    }

    /// Whether crd.yaml has changed since the stored CRD was applied, or the stored CRD has drifted.
    pub fn differs_from(&self, stored: &Object) -> bool {
        let applied = stored.applied_fields(&marks::field_manager(&self.rule), Part::Main);
        stored.annotation(marks::HASH_ANNOTATION) != Some(&self.hash)
            || self.conversion.as_ref().is_some_and(|wanted| stored.value()["spec"]["conversion"] != *wanted)
            || applied.first_drifted(&self.content, &stored.value(), Schema::of_unknown_kind()).is_some()
    }
}

/// A label can be copied, so the field manager must match too.
pub fn is_installed_by(stored: &Object, rule: &str) -> bool {
    stored.label(marks::INSTALLED_BY_LABEL) == Some(rule) && stored.was_written_by(rule)
}
