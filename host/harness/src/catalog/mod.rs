//! What discovery would say of each kind, with no server to ask.

mod admission;
mod built_in;

use std::sync::Arc;

pub(crate) use admission::Schema;
pub use built_in::BUILT_IN;
use serde_json::{Value, json};
use wasmcontroller_core::{
    hook::call::HookName,
    json,
    k8s::{
        kind::{Kind, group_of, regular_plural},
        status_schema::StatusSchema,
    },
    rule::{
        KindRef, Rule,
        resolved::{ResolveContext, ResolveError, ResolvedRule},
    },
};

use crate::{Controller, HOST_NAMESPACE};

/// The built-in kinds and those of some CRDs. Any other kind is taken to be namespaced, with a status and no schema.
pub struct Catalog {
    crds: Vec<Value>,
    custom: Vec<(Arc<Kind>, Schema)>,
    /// The kinds that the rule or the objects name and that nothing defines.
    guessed: Vec<Arc<Kind>>,
}

impl Catalog {
    /// The controller's own CRDs win over those among `objects`, as the host would apply them.
    pub fn new<'a>(controller: &'a Controller, objects: impl Iterator<Item = &'a Value> + Clone) -> Self {
        Self::of_rule(&controller.rule, &controller.crds, objects)
    }

    /// The same, for a rule whose module has not been loaded.
    pub fn of_rule<'a>(rule: &'a Rule, crds: &'a [Value], objects: impl Iterator<Item = &'a Value> + Clone) -> Self {
        let mut catalog = Self { crds: Vec::new(), custom: Vec::new(), guessed: Vec::new() };
        let given = objects.clone().filter(|object| object["kind"] == Kind::crd().kind.as_str());
        crds.iter().chain(given).for_each(|crd| catalog.define(crd));

        let used = objects.map(|object| KindRef {
            api_version: text(&object["apiVersion"]),
            kind: Some(text(&object["kind"])),
            resource: None,
        });
        // A kind is spelt better by an object than by a guess from its plural.
        let (by_kind, by_plural): (Vec<_>, Vec<_>) = rule.kind_refs().partition(|name| name.kind.is_some());
        for name in by_kind.into_iter().chain(used).chain(by_plural) {
            if catalog.find(name).is_none() {
                catalog.guessed.push(guess(name));
            }
        }
        catalog
    }

    fn define(&mut self, crd: &Value) {
        if self.crds.iter().any(|earlier| earlier["metadata"]["name"] == crd["metadata"]["name"]) {
            return;
        }
        let (spec, names) = (&crd["spec"], &crd["spec"]["names"]);
        for version in json::items(&spec["versions"]) {
            let api_version = format!("{}/{}", text(&spec["group"]), text(&version["name"]));
            let kind =
                Kind::new(&api_version, text(&names["kind"]), text(&names["plural"]), spec["scope"] != "Cluster");
            self.custom.push((kind, Schema::new(version)));
        }
        self.crds.push(crd.clone());
    }

    fn find(&self, name: KindRef<'_>) -> Option<Arc<Kind>> {
        let group = group_of(name.api_version);
        let known = self.known().filter(|kind| kind.group() == group);
        let mut at_version = known.map(|kind| Kind::new(name.api_version, &kind.kind, &kind.plural, kind.namespaced));
        at_version.find(|kind| kind.is_named_by(name))
    }

    fn known(&self) -> impl Iterator<Item = &Arc<Kind>> {
        let custom = self.custom.iter().map(|(kind, _)| kind);
        custom.chain(&self.guessed).chain(BUILT_IN.iter().map(|(kind, _)| kind))
    }

    pub fn kind(&self, name: KindRef<'_>) -> Arc<Kind> {
        self.find(name).unwrap_or_else(|| guess(name))
    }

    pub fn kind_of(&self, object: &Value) -> Arc<Kind> {
        self.kind(KindRef {
            api_version: text(&object["apiVersion"]),
            kind: Some(text(&object["kind"])),
            resource: None,
        })
    }

    pub(crate) fn schema(&self, kind: &Kind) -> Option<&Schema> {
        self.custom.iter().find(|(custom, _)| **custom == *kind).map(|(_, schema)| schema)
    }

    /// The kinds whose plural and scope are only guesses.
    pub fn guessed(&self) -> &[Arc<Kind>] {
        &self.guessed
    }

    pub fn has_status(&self, kind: &Kind) -> bool {
        let built_in = || BUILT_IN.iter().find(|(known, _)| known.group_kind() == kind.group_kind());
        self.schema(kind).map_or_else(|| built_in().is_none_or(|(_, status)| *status), |schema| schema.has_status)
    }

    /// The CRDs that make a real API server serve what this catalog says.
    pub fn crds(&self) -> Vec<Value> {
        let made_up = self.guessed.iter().filter(|kind| !kind.is_built_in()).map(|kind| {
            let version = json!({
                "name": kind.version(), "served": true, "storage": true, "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": anything()},
            });
            let names = json!({"kind": kind.kind, "plural": kind.plural});
            // Without this, groups such as gateway.networking.k8s.io are refused.
            let approval = json!({"api-approved.kubernetes.io": "unapproved, a stand-in for a test"});
            json!({
                "apiVersion": Kind::crd().api_version, "kind": Kind::crd().kind,
                "metadata": {"name": kind.resource(), "annotations": approval},
                "spec": {"group": kind.group(), "scope": "Namespaced", "names": names, "versions": [version]},
            })
        });
        self.crds.iter().cloned().chain(made_up).collect()
    }

    /// The rule for objects in memory, where every list is atomic.
    pub(crate) fn resolve(&self, controller: &Controller) -> Result<ResolvedRule, ResolveError> {
        let kinds: Vec<_> = controller.rule.kind_refs().map(|name| self.kind(name)).collect();
        let parent = self.kind(controller.rule.parent.kind_ref());
        let mut status = match self.schema(&parent) {
            _ if !self.has_status(&parent) => StatusSchema::Missing,
            Some(schema) => StatusSchema::of_kind(&schema.open_api),
            None => StatusSchema::Declared(anything()),
        };
        if let StatusSchema::Declared(schema) = &mut status
            && let Some(Value::Object(conditions)) = schema.pointer_mut("/properties/conditions")
        {
            conditions.remove("x-kubernetes-list-type");
        }
        let finalizes = controller.hook.implements(HookName::Finalize);
        let around = ResolveContext { host_namespace: HOST_NAMESPACE, kinds: &kinds, status, finalizes };
        ResolvedRule::new(&controller.name, &controller.rule, around)
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn anything() -> Value {
    json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

fn guess(name: KindRef<'_>) -> Arc<Kind> {
    let kind = name.kind.map_or_else(|| singular(name.resource.unwrap_or_default()), str::to_owned);
    Kind::new(name.api_version, &kind, &name.resource.map_or_else(|| regular_plural(&kind), str::to_owned), true)
}

fn singular(plural: &str) -> String {
    let endings = [("ies", "y"), ("sses", "ss"), ("xes", "x"), ("shes", "sh"), ("s", "")];
    let word = endings.iter().find_map(|(many, one)| Some(format!("{}{one}", plural.strip_suffix(many)?)));
    let mut word = word.unwrap_or_else(|| plural.to_owned());
    word.get_mut(..1).into_iter().for_each(str::make_ascii_uppercase);
    word
}
