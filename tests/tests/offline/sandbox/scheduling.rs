//! Many calls at once. Each test fills the instance pool, so each has a sandbox of its own.

use std::{task::Poll, thread, time::Duration};

use futures::future::join_all;
use tokio::{sync::watch, task::JoinSet, time::timeout};

use super::*;

/// How many JavaScript calls fit in the instance pool.
const POOL: usize = 256;
/// How many more fit if they are webhooks.
const WEBHOOK_POOL: usize = 64;

/// Counts lookups and reads of endpoints, and answers them only while `open` is true.
struct Gate {
    arrived: watch::Sender<usize>,
    open: watch::Sender<bool>,
}

impl Gate {
    fn new(open: bool) -> Arc<Self> {
        Arc::new(Self { arrived: watch::Sender::new(0), open: watch::Sender::new(open) })
    }

    async fn pass(&self) {
        self.arrived.send_modify(|arrived| *arrived += 1);
        self.open.subscribe().wait_for(|&open| open).await.unwrap();
    }

    async fn wait_for(&self, lookups: usize) {
        let mut arrived = self.arrived.subscribe();
        let waited = timeout(Duration::from_secs(120), arrived.wait_for(|&arrived| arrived >= lookups)).await.is_ok();
        assert!(waited, "only {} of {lookups} calls started", *self.arrived.borrow());
    }
}

#[async_trait]
impl Lookup for Gate {
    async fn get(&self, _: &str, _: &str, _: &str, _: Option<&str>) -> Result<Option<String>, LookupError> {
        unreachable!("these guests only list")
    }

    async fn list(&self, _: &str, _: &str, _: &str) -> Result<String, LookupError> {
        self.pass().await;
        Ok("[]".into())
    }

    async fn read_endpoint(&self, _: &str, _: &str, _: &str) -> Result<String, LookupError> {
        self.pass().await;
        Ok(json!({"status": 204, "headers": {}, "body": ""}).to_string())
    }
}

/// A hook that makes one lookup, which shows the test that it has started, and then runs `rest`.
async fn look_up_then(sandbox: &Sandbox, rest: &str, timeout: &str) -> Arc<dyn Hook> {
    let source = format!("export function sync(_, {{cluster}}) {{ cluster.list('v1', 'Pod'); {rest} }}");
    sandbox.load(with_limits(module("hook.js", source), "64Mi", timeout)).await.unwrap()
}

#[tokio::test]
async fn waiting_for_the_pool_or_a_lookup_does_not_count_towards_the_deadline() {
    let hook = look_up_then(&new_sandbox(&shared_cache()), "return {}", "500ms").await;
    let (gate, request) = (Gate::new(false), sync_call());
    let calls = join_all((0..POOL + 20).map(|_| hook.call(&request, gate.clone())));
    let outlast_the_deadline = async {
        gate.wait_for(POOL).await;
        tokio::time::sleep(Duration::from_secs(1)).await;
        assert_eq!(*gate.arrived.borrow(), POOL);
        gate.open.send_replace(true);
    };

    let (outcomes, ()) = tokio::join!(calls, outlast_the_deadline);

    for outcome in outcomes {
        assert_eq!(outcome.result, Ok("{}".into()));
    }
}

#[tokio::test]
async fn waiting_for_an_endpoint_takes_no_thread_no_permit_and_none_of_the_deadline() {
    // The loop makes each call a long one, and there are more calls than threads or permits.
    let source = "export function sync(_, {http}) { for (let n = 0; n < 1e6; n++); return http.get('dns', 'a') }";
    let calls = 2 * thread::available_parallelism().unwrap().get().min(POOL / 4) + 1;
    let hook = new_sandbox(&shared_cache()).load(with_limits(module("hook.js", source), "64Mi", "2s")).await.unwrap();
    let (gate, request) = (Gate::new(false), sync_call());
    let outlast_the_deadline = async {
        gate.wait_for(calls).await;
        tokio::time::sleep(Duration::from_millis(2500)).await;
        gate.open.send_replace(true);
    };

    let (outcomes, ()) =
        tokio::join!(join_all((0..calls).map(|_| hook.call(&request, gate.clone()))), outlast_the_deadline);

    for outcome in outcomes {
        assert_contains(&outcome.result.unwrap(), r#""status":204"#);
    }
}

#[tokio::test]
async fn endless_loops_do_not_block_another_rule_and_stop_when_their_calls_are_dropped() {
    let sandbox = new_sandbox(&shared_cache());
    let spinner = look_up_then(&sandbox, "for (;;);", "1h").await;
    let other_rule = look_up_then(&sandbox, "for (let n = 0; n < 3e5; n++); return {}", "1s").await;
    let gate = Gate::new(true);

    // The second round fits in the pool only if dropping the first round's calls has freed their slots.
    for round in 1..=2 {
        let mut spinning = JoinSet::new();
        for _ in 1..POOL {
            let (spinner, gate) = (spinner.clone(), gate.clone());
            spinning.spawn(async move { spinner.call(&sync_call(), gate).await });
        }
        gate.wait_for(round * (POOL - 1)).await;

        assert_eq!(call(&other_rule, sync_call()).await.result, Ok("{}".into()));
        assert!(spinning.try_join_next().is_none());
    }
}

/// Makes short calls until one has ended on the caller's thread, which shows in its not having had to wait.
async fn until_a_call_ends_at_once(hook: &Arc<dyn Hook>) {
    for _ in 0..5000 {
        let request = sync_call();
        let mut calling = hook.call(&request, Arc::new(EchoLookup));
        match futures::poll!(&mut calling) {
            Poll::Ready(outcome) => return assert_eq!(outcome.result, Ok("{}".into())),
            Poll::Pending => assert_eq!(calling.await.result, Ok("{}".into())),
        }
    }
    panic!("every call went to another thread");
}

/// The test's runtime has one thread, so a guest that kept it would also keep the other calls from ending.
#[tokio::test]
async fn a_module_whose_calls_were_short_gives_its_callers_thread_back_when_one_is_not() {
    let spins_on_an_empty_request =
        "(loop $again (br_if $again (i32.eqz (local.get $length)))) (return (call $ok (i32.const 64) (i32.const 2)))";
    let hook = load(with_limits(wat::component("sync", spins_on_an_empty_request), "64Mi", "300ms")).await;
    until_a_call_ends_at_once(&hook).await;

    let empty = Call { request: String::new(), ..sync_call() };
    let mut spinning = hook.call(&empty, Arc::new(EchoLookup));
    assert!(futures::poll!(&mut spinning).is_pending());
    assert_eq!(call(&hook, sync_call()).await.result, Ok("{}".into()));

    assert_contains(&spinning.await.result.unwrap_err().to_string(), "ran past its deadline of 300ms");
    until_a_call_ends_at_once(&hook).await;
}

/// A module whose `sync` and `mutate` make one lookup and then never end, and whose `validate` is long but ends.
async fn spinning_beside_validate() -> Arc<dyn Hook> {
    let source = "export function sync(_, {cluster}) { cluster.list('v1', 'Pod'); for (;;); }
        export const mutate = sync;
        export function validate() { for (let n = 0; n < 3e5; n++); }";
    let module = requiring(&[HookName::Validate, HookName::Mutate], module("hook.js", source));
    new_sandbox(&shared_cache()).load(with_limits(module, "64Mi", "1h")).await.unwrap()
}

fn spawn_calls(hook: &Arc<dyn Hook>, name: HookName, count: usize, gate: &Arc<Gate>) -> JoinSet<Outcome> {
    let mut calls = JoinSet::new();
    for _ in 0..count {
        let (hook, gate) = (hook.clone(), gate.clone());
        calls.spawn(async move { hook.call(&Call { hook: name, ..sync_call() }, gate).await });
    }
    calls
}

async fn assert_validate_answers(hook: &Arc<dyn Hook>) {
    let validate = call(hook, Call { hook: HookName::Validate, ..sync_call() });
    let outcome = timeout(Duration::from_secs(120), validate).await.expect("validate is still waiting");
    assert_eq!(outcome.result, Ok("{}".into()));
}

#[tokio::test]
async fn a_webhook_runs_while_spinning_syncs_fill_the_pool() {
    let (hook, gate) = (spinning_beside_validate().await, Gate::new(false));
    let mut syncs = spawn_calls(&hook, HookName::Sync, POOL + 20, &gate);
    gate.wait_for(POOL).await;
    gate.open.send_replace(true);

    assert_validate_answers(&hook).await;

    assert!(syncs.try_join_next().is_none());
}

#[tokio::test]
async fn a_webhook_runs_on_its_callers_thread_until_its_deadline() {
    let spinner = requiring(&[HookName::Validate], module("hook.js", "export function validate() { for (;;); }"));
    let hook = load(with_limits(spinner, "64Mi", "500ms")).await;
    let validate = Call { hook: HookName::Validate, ..sync_call() };
    let mut calling = hook.call(&validate, Arc::new(EchoLookup));
    assert!(futures::poll!(&mut calling).is_pending());

    // On any other thread, the guest would use up its time during this sleep.
    tokio::time::sleep(Duration::from_secs(2)).await;

    assert!(futures::poll!(&mut calling).is_pending());
    assert_contains(&calling.await.result.unwrap_err().to_string(), "ran past its deadline of 500ms");
}

/// The test's runtime has one thread, which all of these calls share.
#[tokio::test]
async fn spinning_webhooks_yield_to_others_and_stop_when_their_calls_are_dropped() {
    let (hook, gate) = (spinning_beside_validate().await, Gate::new(true));

    // The second round fits in the pool only if dropping the first round's calls has freed their slots.
    for round in 1..=2 {
        let mut spinning = spawn_calls(&hook, HookName::Mutate, WEBHOOK_POOL - 1, &gate);
        gate.wait_for(round * (WEBHOOK_POOL - 1)).await;

        assert_validate_answers(&hook).await;
        assert!(spinning.try_join_next().is_none());
    }
}
