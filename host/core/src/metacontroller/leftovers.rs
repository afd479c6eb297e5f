//! The marks that Metacontroller leaves on parents and children.

use serde_json::{Value, json};

use super::Original;
use crate::{
    json::{self, JsonMap},
    k8s::{object::Object, selector::LabelSelector},
    sync::predecessor::Predecessor,
};

pub const FIELD_MANAGER: &str = "metacontroller";
pub const LAST_APPLIED: &str = "metacontroller.k8s.io/last-applied-configuration";
/// On an attachment: its DecoratorController's name.
pub const DECORATOR_ANNOTATION: &str = "metacontroller.k8s.io/decorator-controller";
/// On a child, with `generateSelector`: its parent's uid.
pub const UID_LABEL: &str = "controller-uid";

impl Original {
    fn selects(&self, parent: &Object, child: &Object) -> bool {
        if self.generates_selector {
            return child.label(UID_LABEL) == Some(&parent.meta.uid);
        }
        let selector = serde_json::from_value::<LabelSelector>(parent.value()["spec"]["selector"].clone());
        let selector = selector.ok().and_then(|selector| selector.compile().ok());
        selector.is_some_and(|selector| !selector.is_empty() && selector.matches(&child.meta.labels))
    }
}

impl Predecessor for Original {
    fn manager(&self) -> &'static str {
        FIELD_MANAGER
    }

    fn finalizer(&self) -> String {
        format!("metacontroller.io/{}controller-{}", if self.decorates { "decorator" } else { "composite" }, self.name)
    }

    fn made(&self, parent: &Object, child: &Object) -> bool {
        match child.annotation(DECORATOR_ANNOTATION) {
            Some(decorator) if self.decorates => decorator == self.name,
            // A hook may have copied the annotation from a parent that is itself an attachment.
            Some(decorator) if parent.annotation(DECORATOR_ANNOTATION) != Some(decorator) => false,
            _ => !self.decorates && (child.annotation(LAST_APPLIED).is_some() || self.selects(parent, child)),
        }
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
        let mut kept = json!({"labels": metadata["labels"], "annotations": metadata["annotations"]});
        json::merge(&mut kept, &json!({"annotations": {LAST_APPLIED: Value::Null}}));
        written.insert("metadata".into(), kept);
        Some(written)
    }
}
