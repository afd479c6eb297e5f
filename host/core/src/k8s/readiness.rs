//! Whether a child is ready. docs/children.md has the same table.

use serde::Deserialize;
use serde_json::Value;

use crate::{json, k8s::object::Object, rule::ConditionCheck};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Readiness {
    Ready,
    NotYet,
    /// It will not become ready by itself, for the reason given.
    Failed(String),
}

pub fn readiness(child: &Object, ready_when: Option<&[ConditionCheck]>) -> Readiness {
    let status = Status { value: &child.status(), generation: child.meta.generation };
    let kind = child.address.kind.group_kind();
    if child.is_terminating() || status.is_behind(status.value) {
        return Readiness::NotYet;
    }
    let ready = match ready_when {
        Some(checks) => checks.iter().all(|check| status.has(&check.r#type, &check.status, check.reason.as_deref())),
        None => ready_by_default(child, &status),
    };
    if ready {
        return Readiness::Ready;
    }
    failure(kind, &status).map_or(Readiness::NotYet, Readiness::Failed)
}

/// The little of a workload's spec that its readiness depends on. Parsing the rest would be most of a sync's planning.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    replicas: Value,
    update_strategy: Value,
}

impl Spec {
    fn of(workload: &Object) -> Self {
        #[derive(Deserialize)]
        struct Outline {
            spec: Spec,
        }
        serde_json::from_str(workload.json().get()).map_or_else(|_| Self::default(), |Outline { spec }| spec)
    }
}

fn ready_by_default(child: &Object, status: &Status<'_>) -> bool {
    let (kind, seen) = (child.address.kind.group_kind(), status.value.get("observedGeneration").is_some());
    let spec = if seen { Spec::of(child) } else { Spec::default() };
    let replicas = spec.replicas.as_i64().unwrap_or(1);
    let updates_itself = spec.update_strategy["type"] != "OnDelete";
    let count = |key: &str| status.value[key].as_i64().unwrap_or_default();
    match kind {
        ("apps", "Deployment") => {
            let updated = count("updatedReplicas");
            seen && updated >= replicas && count("replicas") <= updated && count("availableReplicas") >= replicas
        }
        ("apps", "StatefulSet") => {
            let partition = spec.update_strategy["rollingUpdate"]["partition"].as_i64().unwrap_or_default();
            seen && count("readyReplicas") >= replicas
                && count("replicas") <= replicas
                && (!updates_itself || count("updatedReplicas") >= replicas - partition)
        }
        ("apps", "DaemonSet") => {
            let nodes = count("desiredNumberScheduled");
            seen && count("numberReady") >= nodes && (!updates_itself || count("updatedNumberScheduled") >= nodes)
        }
        ("apps", "ReplicaSet") | ("", "ReplicationController") => seen && count("readyReplicas") >= replicas,
        ("batch", "Job") => status.is_true("Complete"),
        ("", "Pod") => {
            status.value["phase"] == "Succeeded" || (status.value["phase"] != "Failed" && status.is_true("Ready"))
        }
        // A Pending claim may be waiting for the very Pod that a later wave makes.
        ("", "PersistentVolumeClaim") => status.value["phase"] != "Lost",
        ("apiextensions.k8s.io", "CustomResourceDefinition") => status.is_true("Established"),
        ("apiregistration.k8s.io", "APIService") => status.is_true("Available"),
        _ => status.condition("Ready").is_none() || status.is_true("Ready"),
    }
}

fn failure(kind: (&str, &str), status: &Status<'_>) -> Option<String> {
    let phase = status.value["phase"].as_str();
    let cause = match kind {
        ("batch", "Job") => status.condition("Failed").filter(|failed| failed["status"] == "True")?,
        ("apps", "Deployment") => {
            status.condition("Progressing").filter(|it| it["reason"] == "ProgressDeadlineExceeded")?
        }
        ("", "Pod") if phase == Some("Failed") => status.value,
        ("", "PersistentVolumeClaim") if phase == Some("Lost") => return Some("its volume is lost".into()),
        _ => return None,
    };
    let parts: Vec<&str> =
        ["reason", "message"].iter().filter_map(|key| cause[key].as_str()).filter(|part| !part.is_empty()).collect();
    Some(if parts.is_empty() { "no reason was given".into() } else { parts.join(": ") })
}

struct Status<'a> {
    value: &'a Value,
    generation: Option<i64>,
}

impl Status<'_> {
    /// Whether a status or a condition says that it describes an earlier spec.
    fn is_behind(&self, report: &Value) -> bool {
        report["observedGeneration"].as_i64().zip(self.generation).is_some_and(|(seen, current)| seen < current)
    }

    fn condition(&self, name: &str) -> Option<&Value> {
        json::items(&self.value["conditions"]).iter().find(|condition| condition["type"] == name)
    }

    fn has(&self, name: &str, status: &str, reason: Option<&str>) -> bool {
        self.condition(name).is_some_and(|condition| {
            condition["status"] == status
                && reason.is_none_or(|reason| condition["reason"] == reason)
                && !self.is_behind(condition)
        })
    }

    fn is_true(&self, name: &str) -> bool {
        self.has(name, "True", None)
    }
}

#[cfg(test)]
mod tests {
    use Readiness::*;
    use serde_json::json;

    use super::*;
    use crate::k8s::kind::Kind;

    fn of(kind: &str, status: Value, checks: Option<&[ConditionCheck]>) -> Readiness {
        let (kind, api_version) = kind.split_once('.').unwrap();
        let value = json!({"metadata": {"name": "a", "generation": 2}, "spec": {"replicas": 2}, "status": status});
        readiness(&Object::from_value(&Kind::new(api_version, kind, "", true), &value).unwrap(), checks)
    }

    fn condition(name: &str, status: &str) -> Value {
        json!({"conditions": [{"type": name, "status": status, "reason": "Why"}]})
    }

    #[test]
    fn each_kind_has_its_default() {
        let deployment = |seen, total| json!({"observedGeneration": seen, "replicas": total, "updatedReplicas": 2, "availableReplicas": 2});
        let set = |updated| json!({"observedGeneration": 2, "readyReplicas": 2, "updatedReplicas": updated});
        let shrinking = json!({"observedGeneration": 2, "replicas": 3, "readyReplicas": 2, "updatedReplicas": 2});
        let daemons = |ready| json!({"observedGeneration": 2, "desiredNumberScheduled": 3, "numberReady": ready, "updatedNumberScheduled": 3});
        let stale = json!({"conditions": [{"type": "Ready", "status": "True", "observedGeneration": 1}]});
        for (kind, status, expected) in [
            ("Deployment.apps/v1", deployment(2, 2), Ready),
            ("Deployment.apps/v1", deployment(1, 2), NotYet),
            ("Deployment.apps/v1", deployment(2, 3), NotYet),
            ("StatefulSet.apps/v1", set(2), Ready),
            ("StatefulSet.apps/v1", set(1), NotYet),
            ("StatefulSet.apps/v1", shrinking, NotYet),
            ("DaemonSet.apps/v1", daemons(3), Ready),
            ("DaemonSet.apps/v1", daemons(2), NotYet),
            ("DaemonSet.apps/v1", json!({"desiredNumberScheduled": 0}), NotYet),
            ("ReplicaSet.apps/v1", set(0), Ready),
            ("Job.batch/v1", json!({}), NotYet),
            ("Job.batch/v1", condition("Complete", "True"), Ready),
            ("Job.batch/v1", condition("Failed", "True"), Failed("Why".into())),
            ("Pod.v1", json!({"phase": "Running"}), NotYet),
            ("Pod.v1", condition("Ready", "True"), Ready),
            ("Pod.v1", json!({"phase": "Succeeded"}), Ready),
            ("Pod.v1", json!({"phase": "Failed", "reason": "Evicted"}), Failed("Evicted".into())),
            ("PersistentVolumeClaim.v1", json!({"phase": "Pending"}), Ready),
            ("CustomResourceDefinition.apiextensions.k8s.io/v1", json!({}), NotYet),
            ("CustomResourceDefinition.apiextensions.k8s.io/v1", condition("Established", "True"), Ready),
            ("Thing.example.com/v1", json!({}), Ready),
            ("Thing.example.com/v1", condition("Ready", "False"), NotYet),
            ("Thing.example.com/v1", stale, NotYet),
        ] {
            assert_eq!(of(kind, status.clone(), None), expected, "{kind} {status}");
        }
    }

    #[test]
    fn ready_when_replaces_the_default() {
        let checks = [ConditionCheck { r#type: "Bound".into(), status: "True".into(), reason: None }];
        assert_eq!(of("Thing.example.com/v1", json!({}), Some(&checks)), NotYet);
        assert_eq!(of("Job.batch/v1", condition("Bound", "True"), Some(&checks)), Ready);
        assert_eq!(of("Job.batch/v1", json!({}), Some(&[])), Ready);
    }
}
