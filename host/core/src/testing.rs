//! What this crate's tests share.

use std::{
    env, panic,
    pin::pin,
    sync::Arc,
    task::{Context, Poll, Waker},
};

use fastrand::Rng;
use serde_json::{Value, json};

use crate::{
    json,
    k8s::{kind::Kind, object::Object, status_schema::StatusSchema},
    rule::{
        Rule,
        resolved::{ResolveContext, ResolveError, ResolvedRule},
    },
    sync::observed::Observed,
};

pub fn kinds() -> Vec<Arc<Kind>> {
    vec![
        Kind::new("example.com/v1", "Widget", "widgets", true),
        Kind::new("example.com/v1", "Thing", "things", true),
        Kind::new("v1", "Namespace", "namespaces", false),
        Kind::new("rbac.authorization.k8s.io/v1", "ClusterRole", "clusterroles", false),
        Kind::config_map(),
        Kind::secret(),
    ]
}

pub fn kind(name: &str) -> Arc<Kind> {
    kinds().into_iter().find(|kind| kind.kind == name).unwrap()
}

/// As the rule `ours`, of a host in the namespace `host`.
pub fn resolve(rule: Rule) -> Result<ResolvedRule, ResolveError> {
    let status = StatusSchema::of_kind(&json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true}));
    let around = ResolveContext { host_namespace: "host", kinds: &kinds(), status, finalizes: false };
    ResolvedRule::new("ours", &Arc::new(rule), around)
}

/// A rule for Widgets, with `rest` laid over it.
pub fn rule(rest: Value) -> ResolvedRule {
    let mut rule = json!({"parent": {"apiVersion": "example.com/v1", "kind": "Widget"}, "module": "hook.js"});
    json::merge(&mut rule, &rest);
    resolve(Rule::parse("rule.yaml", rule.to_string().as_bytes()).unwrap()).unwrap()
}

/// The parent `p`, in the namespace `home` if its kind has one, with no children.
pub fn lone_parent(rule: &ResolvedRule) -> Observed {
    let parent = json!({"metadata": {"name": "p", "namespace": "home", "uid": "parent-uid"}});
    Observed::new(Arc::new(Object::from_value(&rule.parent, &parent).unwrap()), [])
}

/// The result of a future that never has to wait.
pub fn at_once<T>(future: impl Future<Output = T>) -> T {
    let Poll::Ready(result) = pin!(future).poll(&mut Context::from_waker(Waker::noop())) else { panic!("it waits") };
    result
}

pub fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

/// Tries the seeds below `count`, or those of `WASMCONTROLLER_TEST_SEEDS=FIRST..END`, and names the one that fails.
pub fn for_each_seed(count: u64, mut case: impl FnMut(Rng)) {
    let range = |text: String| {
        let (first, end) = text.split_once("..")?;
        Some(first.parse().ok()?..end.parse().ok()?)
    };
    let seeds = env::var("WASMCONTROLLER_TEST_SEEDS").map_or(Some(0..count), range).expect("seeds such as 0..10000");
    for seed in seeds {
        let outcome = panic::catch_unwind(panic::AssertUnwindSafe(|| case(Rng::with_seed(seed))));
        assert!(outcome.is_ok(), "repeat this with WASMCONTROLLER_TEST_SEEDS={seed}..{}", seed + 1);
    }
}
