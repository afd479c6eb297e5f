//! The cost of one hook call in each language, beside an HTTP round trip to the same logic on Node.

use std::{
    fs,
    io::{BufRead, BufReader},
    process::{Command, Stdio},
    sync::Arc,
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use http::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use wasmcontroller_bench as job;
use wasmcontroller_control_plane::ProcessGroup;
use wasmcontroller_core::hook::call::{Call, Hook, HookName, LookupError, NoLookups, Seed};

use super::percentile;
use crate::{
    http::Connection,
    kit::{self, JAVASCRIPT, Kit, PYTHON},
    stage,
};

/// The job's parent, with its three children as the API server returns them.
const REQUEST: &str = include_str!("../../controllers/request.json");
const LARGE_SCRIPT_BYTES: usize = 50_000;
const TIMED_TURNS: usize = 5;

pub const RUST: &str = "Rust";
pub const GO: &str = "Go";
pub const JAVASCRIPT_SCRIPT: &str = "JavaScript, 1 KB script";
pub const PYTHON_SCRIPT: &str = "Python, 1 KB script";
pub const NODE: &str = "Node, over loopback HTTP";

#[derive(Debug, Serialize, Deserialize)]
pub struct Cost {
    pub hook: String,
    pub median_microseconds: f64,
}

enum Callee {
    Hook(Arc<dyn Hook>),
    Webhook(Connection),
}

impl Callee {
    async fn call(&mut self, call: &Call) -> Result<String> {
        match self {
            Self::Hook(hook) => {
                let no_lookups = Arc::new(NoLookups(LookupError::Undeclared("the job has no lookups".into())));
                Ok(hook.call(call, no_lookups).await.result?)
            }
            Self::Webhook(connection) => connection.send(Method::POST, "/sync", call.request.clone()).await,
        }
    }
}

pub async fn run(kit: &Kit, calls: usize) -> Result<Vec<Cost>> {
    let sandbox = kit.sandbox()?;
    sandbox.install_python_engine().await?;
    let modules = [
        (RUST, "hook.wasm", kit.built("rust")?),
        (GO, "hook.wasm", kit.built("go")?),
        (JAVASCRIPT_SCRIPT, "hook.js", JAVASCRIPT.into()),
        ("JavaScript, 50 KB script", "hook.js", padded(JAVASCRIPT, javascript_helper)),
        (PYTHON_SCRIPT, "hook.py", PYTHON.into()),
        ("Python, 50 KB script", "hook.py", padded(PYTHON, python_helper)),
        ("Python, built as a module", "hook.wasm", kit.built("python")?),
    ];
    // These still get a fresh instance and a parsed request, so no hook in their language is quicker.
    let empty_hooks = [
        ("Go, an empty hook", "hook.wasm", kit.built("go/empty")?),
        ("JavaScript, an empty hook", "hook.js", "export const sync = () => ({});".into()),
        ("Python, an empty hook", "hook.py", "def sync(request, context): return {}".into()),
    ];
    let call = Call {
        hook: HookName::Sync,
        request: serde_json::from_str::<Value>(REQUEST)?.to_string(),
        now: 0,
        seed: Seed::default(),
        memory: Default::default(),
    };
    let (full_response, empty_response) = (job_response(), json!({}));
    let mut callees = Vec::new();
    for (modules, wanted) in [(Vec::from(modules), &full_response), (Vec::from(empty_hooks), &empty_response)] {
        for (name, file, bytes) in modules {
            callees.push((name, Callee::Hook(sandbox.load(job::module(file, bytes)).await?), wanted));
        }
    }
    let process_group = ProcessGroup::new()?;
    callees.push((NODE, Callee::Webhook(Connection::open(start_webhook(&process_group)?).await?), &full_response));
    for (name, callee, wanted) in &mut callees {
        let answer: Value = serde_json::from_str(&callee.call(&call).await.context(*name)?)?;
        ensure!(answer == **wanted, "{name} answered {answer}, and not {wanted}");
    }

    // They take turns, so that a slow spell of the machine falls on all alike. The first half of the turns warms up.
    let mut microseconds = vec![Vec::new(); callees.len()];
    for turn in 0..2 * TIMED_TURNS {
        for ((_, callee, _), timed) in callees.iter_mut().zip(&mut microseconds) {
            for _ in 0..calls / TIMED_TURNS {
                let started = Instant::now();
                callee.call(&call).await?;
                timed.extend((turn >= TIMED_TURNS).then(|| started.elapsed().as_secs_f64() * 1e6));
            }
        }
    }
    let mut costs = Vec::new();
    for ((name, ..), timed) in callees.into_iter().zip(microseconds) {
        costs.push(Cost { hook: name.into(), median_microseconds: percentile(timed, 50) });
    }
    eprintln!("{costs:.0?}");
    Ok(costs)
}

fn job_response() -> Value {
    let name = stage::parent_name(0);
    let status = json!({"url": format!("http://{name}.{}.svc", job::NAMESPACE)});
    json!({"children": job::children(&name, &stage::spec(2)), "status": status})
}

fn start_webhook(process_group: &ProcessGroup) -> Result<u16> {
    let hook = process_group.dir().join("hook.mjs");
    fs::write(&hook, JAVASCRIPT)?;
    let mut node = Command::new("node");
    let node = process_group.spawn(node.arg(kit::controller("node/webhook.mjs")).arg(hook).stdout(Stdio::piped()))?;
    let port = node.stdout.and_then(|output| BufReader::new(output).lines().next());
    Ok(port.context("the webhook did not start")??.parse()?)
}

/// Adds functions that the hook does not call, as bundling a library does.
fn padded(script: &str, helper: fn(usize) -> String) -> Vec<u8> {
    let (mut script, mut helpers) = (script.to_owned(), (0..).map(helper));
    while script.len() < LARGE_SCRIPT_BYTES {
        script.extend(helpers.next());
    }
    script.into()
}

fn javascript_helper(n: usize) -> String {
    format!(
        "
function ports{n}(containers, offset = {n}) {{
  const found = {{}};
  for (const {{ name, ports = [] }} of containers) {{
    if (!name.startsWith('side{n}')) found[name] = ports.map((port) => port.containerPort + offset);
  }}
  return Object.entries(found).filter(([, ports]) => ports.length > 0);
}}
"
    )
}

fn python_helper(n: usize) -> String {
    format!(
        "
def ports{n}(containers, offset={n}):
    found = {{}}
    for container in containers:
        if not container['name'].startswith('side{n}'):
            found[container['name']] = [port['containerPort'] + offset for port in container.get('ports', [])]
    return [(name, ports) for name, ports in found.items() if ports]
"
    )
}
