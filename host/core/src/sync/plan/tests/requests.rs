//! When a response's requests are sent, what waits for them, and how long their replies are offered.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use async_trait::async_trait;
use fastrand::Rng;
use serde_json::{Value, json};

use super::world::World;
use crate::{
    endpoint::{Answer, Delivery, Endpoints, NoAnswer, request::HttpRequest},
    json,
    k8s::kind::{Address, Kind},
    sync::{action::Step, driver::Report, problem::Reason},
    testing::{Coverage, for_each_seed, rule},
};

/// Answers 200, unless it has another status for the path. It does not answer where that is 0.
#[derive(Default)]
pub struct Service {
    statuses: Mutex<BTreeMap<String, u16>>,
    /// The paths of the last sync's requests.
    pub sent: Mutex<Vec<String>>,
}

#[async_trait]
impl Endpoints for Service {
    async fn read(&self, request: &HttpRequest) -> Result<Answer, NoAnswer> {
        match self.statuses.lock().unwrap().get(&request.path).copied().unwrap_or(200) {
            0 => Err(request.unanswered("connection refused")),
            status => Ok(Answer { status, headers: BTreeMap::new(), body: String::new(), duration: Duration::ZERO }),
        }
    }

    async fn send(&self, request: &HttpRequest) -> Delivery {
        self.sent.lock().unwrap().push(request.path.clone());
        Delivery::Attempted(self.read(request).await)
    }
}

fn world_with(spec: Value) -> World {
    let children = json!([{"apiVersion": "v1", "kind": "ConfigMap"}]);
    let mut rule = rule(json!({"endpoints": {"dns": {"url": "https://a.test/"}}, "children": children}));
    rule.finalizes = true;
    let mut world = World::new(rule, Rng::with_seed(0));
    world.set_spec(spec);
    world
}

fn put(name: &str) -> Value {
    json!({"name": name, "endpoint": "dns", "method": "PUT", "path": name})
}

fn child() -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}})
}

impl World {
    fn answer(&self, path: &str, status: u16) {
        self.service.statuses.lock().unwrap().insert(path.into(), status);
    }

    /// Syncs once, and returns the paths of what that sent.
    fn sync_and_send(&mut self) -> Vec<String> {
        self.sync();
        self.service.sent.lock().unwrap().clone()
    }

    fn has_child(&self) -> bool {
        self.store.get(&Address::new(&Kind::config_map(), Some("home"), "c")).is_some()
    }

    fn condition(&self, condition_type: &str) -> Value {
        let status = self.parent().unwrap().status();
        json::items(&status["conditions"]).iter().find(|it| it["type"] == condition_type).unwrap().clone()
    }

    fn reply_names(&self) -> Vec<&str> {
        self.requests.replies().map(|(name, _)| name).collect()
    }
}

fn reasons(report: &Report) -> Vec<Reason> {
    report.problems.iter().map(|problem| problem.reason).collect()
}

#[test]
fn requests_go_in_order_and_stop_at_the_first_status_that_is_not_accepted() {
    let mut gone = put("b");
    gone["accept"] = json!([404]);
    let mut world = world_with(json!({"sync": {"requests": [put("a"), gone, put("c"), put("d")]}}));
    world.answer("b", 404);
    world.answer("c", 404);
    assert_eq!(world.sync_and_send(), ["a", "b", "c"]);
    assert_eq!(world.reply_names(), ["a", "b", "c"]);
    assert!(world.requests.has_new_replies());
    assert_eq!(world.condition("Synced")["message"], "the request c (PUT dns/c) was answered with status 404");
    assert_eq!(world.condition("Ready")["reason"], "WaitingForRequests");
}

#[test]
fn nothing_is_sent_before_everything_else_is_stored_and_no_reply_is_dropped_before_that() {
    let coverage = Coverage::of(&["sent", "held back by a refusal", "a reply is offered again", "a reply is dropped"]);
    for_each_seed(200, |rng| {
        let sync = json!({"children": [child()], "status": {"asked": true}, "requests": [put("a")]});
        let mut world = world_with(json!({"sync": sync, "replied": {"children": [child()], "status": {"id": 7}}}));
        (world.rng, world.refusals) = (rng, 0.3);
        if world.sync_and_send().is_empty() {
            return coverage.count("held back by a refusal");
        }
        coverage.count("sent");
        let parent = world.parent().unwrap();
        assert!(parent.has_finalizer(&world.rule.finalizer()) && world.has_child() && parent.status()["asked"] == true);

        while world.parent().unwrap().status()["id"] != 7 {
            assert_eq!(world.reply_names(), ["a"]);
            assert_eq!(world.sync_and_send(), [""; 0]);
            coverage.count(if world.reply_names().is_empty() {
                "a reply is dropped"
            } else {
                "a reply is offered again"
            });
        }
    });
    coverage.assert_complete();
}

#[test]
fn an_unwanted_child_is_deleted_only_once_the_requests_have_succeeded() {
    let mut world = world_with(json!({"sync": {"children": [child()]}}));
    world.sync();
    world.set_spec(json!({"sync": {"children": [], "requests": [put("a")]}}));
    world.answer("a", 0);
    assert_eq!(world.sync_and_send(), ["a"]);
    assert!(world.has_child());

    world.answer("a", 200);
    world.now += 500;
    assert_eq!(world.sync_and_send(), ["a"]);
    assert!(!world.has_child());
    assert_eq!(world.condition("Synced")["status"], "True");
}

#[test]
fn a_read_with_no_answer_fails_the_sync_and_changes_no_child() {
    let mut world = world_with(json!({"sync": {"children": [child()]}}));
    world.sync();
    world.set_spec(json!({"read": "a", "sync": {"children": []}}));
    world.answer("a", 0);
    assert_eq!(reasons(&world.sync().unwrap()), [Reason::EndpointFailed]);
    assert_eq!(world.condition("Synced")["message"], "sync could not read endpoint dns: connection refused");
    assert!(world.has_child());
}

#[test]
fn a_parent_is_released_only_once_the_requests_of_finalize_have_succeeded() {
    let mut world = world_with(json!({"sync": {}, "finalize": {"requests": [put("a")], "finalized": true}}));
    world.sync();
    world.delete(&world.parent_address());
    world.answer("a", 503);
    world.sync();
    assert_eq!(world.condition("Synced")["reason"], "RequestFailed");
    assert_eq!(world.condition("Ready")["message"], "waiting for the request a");

    world.answer("a", 204);
    world.now += 500;
    world.sync();
    assert!(world.parent().is_none());
}

#[test]
fn the_requests_of_finalize_are_not_repeated_while_children_take_time_to_go() {
    let mut slow = child();
    slow["metadata"]["annotations"] = json!({"wasmcontroller.dev/deletion": "AfterFinalize"});
    let finalize = json!({"requests": [put("a")], "finalized": true});
    let mut world = world_with(json!({"sync": {"children": [slow]}, "finalize": finalize}));
    world.sync();
    let address = Address::new(&Kind::config_map(), Some("home"), "c");
    world.patch(&address, &json!({"metadata": {"finalizers": ["example.com/slow"]}}));
    world.delete(&world.parent_address());
    assert_eq!(world.sync_and_send(), ["a"]);

    world.now += 60_000;
    assert_eq!(world.sync_and_send(), [""; 0]);
    world.patch(&address, &json!({"metadata": {"finalizers": null}}));
    assert_eq!(world.sync_and_send(), [""; 0]);
    assert!(world.parent().is_none());
}

#[test]
fn a_repeated_request_is_backed_off_and_shows_on_the_parent_with_one_write() {
    let mut world = world_with(json!({"sync": {"requests": [put("a")]}}));
    let (mut waits, mut status_writes) = (Vec::new(), 0);
    for _ in 0..6 {
        assert_eq!(world.sync_and_send(), ["a"]);
        status_writes += world.actions().iter().filter(|it| it.verb.step() >= Step::Status).count();
        let follow_up = world.sync().unwrap();
        assert!(follow_up.requests.is_empty());
        status_writes += follow_up.writes.len();
        waits.push(follow_up.resync_after.unwrap().as_millis() as u64);
        world.now += waits.last().unwrap();
    }
    assert_eq!(waits, [500, 1000, 2000, 4000, 8000, 16000]);
    assert_eq!(world.condition("Synced")["reason"], "RequestRepeated");
    assert_eq!(status_writes, 2, "the first, and the one that reports the repeat");
}

#[test]
fn an_edit_of_the_parent_ends_the_wait() {
    let mut world = world_with(json!({"sync": {"requests": [put("a")]}}));
    world.answer("a", 400);
    world.sync();
    assert_eq!(world.sync_and_send(), [""; 0]);
    world.set_spec(json!({"sync": {"requests": [put("a")]}, "corrected": true}));
    assert_eq!(world.sync_and_send(), ["a"]);
}

#[test]
fn requests_whose_names_keep_changing_are_backed_off_in_the_end() {
    let mut world = world_with(json!({"sync": {}}));
    world.sync();
    let (parent, rule) = (world.parent().unwrap(), Arc::clone(&world.rule));
    let observed = world.observe().unwrap();
    let mut rounds = 0;
    loop {
        let text = json!({"requests": [put(&format!("r{rounds}"))]}).to_string();
        let requests = crate::hook::response::check(&rule, &observed, &text).unwrap().requests;
        if world.requests.wait(&requests, 0).is_some() {
            break;
        }
        world.requests.begin_round(&parent, None, &requests, false);
        world.requests.record(&requests[0], Err(requests[0].http.unanswered("down")), 0);
        rounds += 1;
        assert!(rounds <= 100);
    }
    assert_eq!(rounds, 100);
}

#[test]
fn a_hook_that_sends_once_in_each_sync_leaves_a_ready_parent_unwritten() {
    let mut world = world_with(json!({"sync": {"requests": [put("a")]}, "replied": {}}));
    world.sync();
    assert_eq!(world.condition("Ready")["status"], "False");
    world.sync();
    assert_eq!(world.condition("Ready")["status"], "True");
    for _ in 0..5 {
        world.now += 60_000;
        assert_eq!(world.sync_and_send(), ["a"]);
        assert!(world.writes.is_empty() && world.sync().unwrap().writes.is_empty());
    }
}

#[test]
fn a_request_that_comes_back_once_its_reply_has_gone_is_backed_off_too() {
    for status in [200, 422] {
        let mut world = world_with(json!({"sync": {"requests": [put("a")]}, "replied": {"status": {"seen": true}}}));
        world.answer("a", status);
        let mut sent = 0;
        for _ in 0..400 {
            sent += world.sync_and_send().len();
            world.now += 50;
        }
        assert_eq!(sent, 6, "after 0, 0.5, 1.5, 3.5, 7.5 and 15.5 s");
    }
}

#[test]
fn a_hook_that_fails_on_the_reply_to_a_failed_request_gets_to_send_it_again() {
    let mut world = world_with(json!({"sync": {"requests": [put("a"), put("b")]}, "replied": "not a response"}));
    world.answer("b", 422);
    world.sync();
    assert_eq!(reasons(&world.sync().unwrap()), [Reason::InvalidResponse]);
    assert_eq!(world.reply_names(), ["a"], "the other may have an id that is stored nowhere else");
}

#[test]
fn a_reply_says_which_generation_it_is_for() {
    let mut world = world_with(json!({"sync": {"requests": [put("a")]}}));
    world.sync();
    let (_, reply) = world.requests.replies().next().unwrap();
    assert_eq!(json!(reply), json!({"status": 200, "headers": {}, "body": "", "generation": 1}));
}

#[test]
fn a_paused_parent_keeps_its_replies() {
    let mut world = world_with(json!({"sync": {"requests": [put("a")]}, "replied": {}}));
    world.sync();
    world.patch(&world.parent_address(), &json!({"metadata": {"annotations": {"wasmcontroller.dev/paused": "true"}}}));
    world.sync();
    assert_eq!(world.reply_names(), ["a"]);
}

#[test]
fn an_invalid_request_fails_the_whole_response() {
    for (requests, cause) in [
        (json!([put("a"), put("a")]), "requests[1]: an earlier request has the name \"a\""),
        (json!([{"name": "a", "endpoint": "dsn", "method": "PUT"}]), "no endpoint \"dsn\"; did you mean \"dns\"?"),
        (json!([{"name": "a", "endpoint": "dns", "method": "PUT", "path": "../a"}]), "endpoint dns: the path has a ."),
        (json!([{"name": "a", "endpoint": "dns"}]), "requests[0]: missing key `method`"),
        (json!(vec![put("a"); 101]), "it has 101 requests, and the limit is 100"),
    ] {
        let mut world = world_with(json!({"sync": {"children": [child()], "requests": requests}}));
        let report = world.sync().unwrap();
        assert!(report.problems[0].message.contains(cause), "{}", report.problems[0].message);
        assert!(report.requests.is_empty() && !world.has_child());
    }
}
