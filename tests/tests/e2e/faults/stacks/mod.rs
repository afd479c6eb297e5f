//! A second rule, for what depends on the order of writes. Its parents, the stacks, change only when the run says so.
//!
//! A stack's children are Configs, which are ready at once, and Servers, which are ready when the run reports it.

mod reverts;
mod waves;

use std::collections::BTreeMap;

use wasmcontroller_tests::*;

use self::{reverts::Rollout, waves::Waves};
use super::{Run, model::name_of};

pub const SERVER: Kind = Kind::new("$GROUP/v1", "Server");
pub const CONFIG: Kind = Kind::new("$GROUP/v1", "Config");

const RULE: &str = "
parent: {apiVersion: test.example.com/v1, kind: ClusterWidget}
children:
  - {apiVersion: $GROUP/v1, kind: Server, update: RollingRecreate, readyWhen: [{type: Ready}]}
  - {apiVersion: $GROUP/v1, kind: Config, update: RollingRecreate}
module: hook.js";

/// The model of the stacks.
#[derive(Clone, Default)]
pub struct Stacks {
    pub specs: BTreeMap<&'static str, Stack>,
    /// The uids of the children that must not be replaced before the cluster settles.
    pub uids: BTreeMap<String, Value>,
    waves: Option<Waves>,
    rollout: Option<Rollout>,
}

#[derive(Clone)]
pub struct Stack {
    pub version: String,
    pub children: Vec<Child>,
}

#[derive(Clone)]
pub struct Child {
    pub kind: Kind,
    pub name: String,
    pub wave: usize,
    pub update: &'static str,
}

impl Run<'_> {
    pub(super) fn create_stacks(&mut self) {
        for kind in [SERVER, CONFIG] {
            self.test.install_crd(self.test.crd(kind.kind));
        }
        self.test.rule_named("$RULE-stacks").put([("rule.yaml", RULE), ("hook.js", include_str!("hook.js"))]);
        self.begin_waves();
        self.create_rolling_stacks();
        self.create_refused_stack();
    }

    pub(super) fn put_stack(&mut self, name: &'static str, stack: Stack) {
        let child = |it: &Child| json!({"kind": it.kind.kind, "name": it.name, "wave": it.wave, "update": it.update});
        let spec = json!({"version": stack.version, "children": Vec::from_iter(stack.children.iter().map(child))});
        self.ownership.add_parent(CLUSTER_WIDGET, "", name, stack.children.iter().map(|child| child.name.as_str()));
        self.test.apply(CLUSTER_WIDGET.object(name, json!({"spec": spec})));
        self.note(format!("the stack {name} is at {}", stack.version));
        self.model.stacks.specs.insert(name, stack);
    }

    /// Returns the version that the stack had.
    pub(super) fn set_version(&mut self, name: &'static str, version: String) -> String {
        let old = self.model.stacks.specs[name].clone();
        self.put_stack(name, Stack { version, children: old.children });
        old.version
    }

    /// Does what the Servers' controller and the stacks' owners would do next.
    pub(super) fn advance_stacks(&mut self) {
        let servers = self.stored(SERVER);
        self.advance_waves(&servers);
        self.advance_rollout(&servers);
    }

    /// The objects of a kind, by name.
    fn stored(&self, kind: Kind) -> BTreeMap<String, Value> {
        self.test.list(kind).into_iter().map(|object| (name_of(&object), object)).collect()
    }

    /// Returns false if the Server has changed since it was read.
    fn report_ready(&self, server: &Value) -> bool {
        let metadata = &server["metadata"];
        let conditions = json!([{"type": "Ready", "status": "True"}]);
        let status = json!({"observedGeneration": metadata["generation"], "conditions": conditions});
        let patch = json!({"metadata": {"resourceVersion": metadata["resourceVersion"]}, "status": status});
        let path = format!("{}/status", self.test.path(SERVER.named(&name_of(server))));
        let code = self.test.write("PATCH", &path, "application/merge-patch+json", patch).code;
        self.note(format!("{} is reported ready at {}: {code}", name_of(server), server["spec"]["version"]));
        code == 200
    }

    /// Fails at once if a child was replaced that should have stayed.
    pub(super) fn wrong_stacks(&mut self) -> Vec<String> {
        let mut objects = self.stored(SERVER);
        objects.extend(self.stored(CONFIG));
        for (name, uid) in &self.model.stacks.uids {
            let found = objects.get(name).map(|object| &object["metadata"]["uid"]);
            assert_eq!(found, Some(uid), "{name} was replaced, though its rollout was reverted before its turn");
        }

        let Stacks { specs, waves, rollout, .. } = &self.model.stacks;
        let mut wrong = Vec::new();
        wrong.extend(waves.iter().map(|waves| format!("the waves have only got to {waves:?}")));
        wrong.extend(rollout.iter().map(|rollout| format!("the rollout has only got to {rollout:?}")));
        for (name, parent) in self.stored(CLUSTER_WIDGET) {
            let conditions = json!([{"type": "Ready", "status": "True"}, {"type": "Synced", "status": "True"}]);
            let expected = json!({"observedGeneration": parent["metadata"]["generation"], "conditions": conditions});
            if !contains(&parent["status"], &expected) {
                wrong.push(format!("{name} should have {expected}, and has {}", parent["status"]));
            }
        }
        for Stack { version, children } in specs.values() {
            for child in children {
                if objects.remove(&child.name).is_none_or(|object| object["spec"]["version"] != *version) {
                    wrong.push(format!("{} should be at {version}", child.name));
                }
            }
        }
        wrong.extend(objects.keys().map(|name| format!("{name} should not exist")));
        wrong
    }
}

fn is_ready(server: &Value) -> bool {
    server["status"]["observedGeneration"] == server["metadata"]["generation"]
}
