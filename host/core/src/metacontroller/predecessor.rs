//! Recognises the parents and children that Metacontroller managed, from the metadata that it left on them.

use serde_json::{Value, json};

use super::Original;
use crate::{
    json::{self, JsonMap},
    k8s::{object::Object, selector::LabelSelector},
    sync::predecessor::Predecessor,
};

pub const FIELD_MANAGER: &str = "metacontroller";
/// On a child: the JSON that Metacontroller last wrote to it.
pub const LAST_APPLIED: &str = "metacontroller.k8s.io/last-applied-configuration";
/// On a DecoratorController's child, which Metacontroller calls an attachment: the controller's name.
pub const DECORATOR_ANNOTATION: &str = "metacontroller.k8s.io/decorator-controller";
/// On a child of a CompositeController with `generateSelector`: the parent's uid.
pub const UID_LABEL: &str = "controller-uid";

impl Original {
    /// Whether a child matches the selector by which a CompositeController finds a parent's children.
    fn selects(&self, parent: &Object, child: &Object) -> bool {
        if self.generates_selector {
            return child.label(UID_LABEL) == Some(&parent.meta.uid);
        }
        let selector = parent.value()["spec"]["selector"].clone();
        let Ok(selector) = serde_json::from_value::<LabelSelector>(selector) else { return false };
        let Ok(selector) = selector.compile() else { return false };
        !selector.is_empty() && selector.matches(&child.meta.labels)
    }
}

impl Predecessor for Original {
    fn manager(&self) -> &'static str {
        FIELD_MANAGER
    }

    fn finalizer(&self) -> String {
        let controller_kind = if self.decorates { "decoratorcontroller" } else { "compositecontroller" };
        format!("metacontroller.io/{controller_kind}-{}", self.name)
    }

    fn made(&self, parent: &Object, child: &Object) -> bool {
        let decorator = child.annotation(DECORATOR_ANNOTATION);
        if self.decorates {
            return decorator == Some(&self.name);
        }
        // The annotation usually means that a DecoratorController made the child. But if the parent has the same one,
        // the parent is the attachment, and the hook has copied its annotations to the child.
        if decorator.is_some() && decorator != parent.annotation(DECORATOR_ANNOTATION) {
            return false;
        }
        child.annotation(LAST_APPLIED).is_some() || self.selects(parent, child)
    }

    fn adopts(&self, parent: &Object, orphan: &Object) -> bool {
        !self.decorates && self.selects(parent, orphan)
    }

    fn last_applied_annotation(&self) -> &'static str {
        LAST_APPLIED
    }

    fn last_applied(&self, child: &Object) -> Option<JsonMap> {
        let mut written: JsonMap = serde_json::from_str(child.annotation(LAST_APPLIED)?).ok()?;
        let metadata = written.remove("metadata").unwrap_or_default();
        written.retain(|key, _| !["apiVersion", "kind", "status"].contains(&key.as_str()));
        let mut labels_and_annotations = json!({"labels": metadata["labels"], "annotations": metadata["annotations"]});
        // In a merge patch, null removes the key.
        json::merge(&mut labels_and_annotations, &json!({"annotations": {LAST_APPLIED: Value::Null}}));
        written.insert("metadata".into(), labels_and_annotations);
        Some(written)
    }
}
