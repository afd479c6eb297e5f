//! One healthy rule beside ten of the worst modules that the limits allow, in a host that may use 2 GiB.

use std::{
    collections::BTreeMap,
    io::Write,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use flate2::{Compression, write::GzEncoder};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::sleep;
use wasmcontroller_bench::GROUP;
use wasmcontroller_core::{budget, limits::MODULE_BYTES};

use super::resync::{Latency, time_edits};
use crate::{
    contender::{self, Rule},
    kit::{self, Kit},
    process::Process,
    stage::{Stage, parent_name},
};

pub const CAP_MEBIBYTES: u64 = 2048;
const CALL_MEBIBYTES: u64 = 512;
const PARENTS_PER_RULE: usize = 12;
const SAMPLE_INTERVAL: Duration = Duration::from_millis(100);

pub const SCRIPT: &str = include_str!("../../controllers/worst/hook.js");
const SCRIPTED: [&str; 8] = [
    "spins",
    "fills-memory",
    "returns-most-values",
    "returns-most-children",
    "returns-too-much",
    "looks-up-most",
    "logs-most",
    "records-most-events",
];

#[derive(Debug, Serialize, Deserialize)]
pub struct Run {
    pub idle: Latency,
    pub busy: Latency,
    /// Of the host and its child processes together.
    pub peak_mebibytes: f64,
    /// How many syncs each rule finished.
    pub syncs: BTreeMap<String, usize>,
}

/// The healthy rule has `parents`, which are edited one after another: once idle, and then again and again.
pub async fn run(kit: &Kit, parents: usize, busy_for: Duration) -> Result<Run> {
    let mut stage = Stage::start(&kit.cache).await?;
    let worst = worst_rules()?;
    for (index, rule) in worst.iter().enumerate() {
        let first = parents + index * PARENTS_PER_RULE;
        stage.install_crd(&rule.group).await?;
        stage.create_parents(&rule.group, (first..first + PARENTS_PER_RULE).map(parent_name), 1).await?;
    }
    stage.install_crd(GROUP).await?;
    stage.create_parents(GROUP, (0..parents).map(parent_name), 2).await?;
    Rule::script(kit::JAVASCRIPT).install(&stage)?;

    // Making a cgroup needs root. So the host is given the budget that it would choose in one, and the cap is checked here.
    let call_memory = budget::default_size(Some(CAP_MEBIBYTES << 20), CALL_MEBIBYTES << 20);
    let mut host = contender::start_host(&stage, &[&format!("--call-memory={}Mi", call_memory >> 20)])?;
    stage.until(&mut host, |sent| sent.parents_with_status.len() >= parents).await?;
    stage.until_at_rest(&mut host).await?;
    let mut made = 0;
    let mut edit_each_parent = async || {
        made += 1;
        time_edits(&stage, &format!("Hello {made}"), parents, parents).await
    };
    let idle = edit_each_parent().await?;

    worst.iter().try_for_each(|rule| rule.install(&stage))?;
    let (started, mut busy, mut peak_mebibytes) = (Instant::now(), Vec::new(), 0.0);
    while busy.is_empty() || started.elapsed() < busy_for {
        tokio::select! {
            timed = edit_each_parent() => busy.extend(timed?),
            Err(error) = watch_memory(&mut host, &mut peak_mebibytes) => return Err(error),
        }
    }
    let syncs = contender::by_rule(&host, "wasmcontroller_syncs_total").await?;
    let run = Run { idle: Latency::of(idle), busy: Latency::of(busy), peak_mebibytes, syncs };
    eprintln!("{run:.1?}");
    Ok(run)
}

/// Returns only once the host has stopped or is over the cap.
async fn watch_memory(host: &mut Process, peak: &mut f64) -> Result<()> {
    loop {
        host.check_running()?;
        *peak = peak.max(host.mebibytes_with_children()?).max(host.peak_mebibytes()?);
        ensure!(*peak <= CAP_MEBIBYTES as f64, "the host has reached {peak:.0} MiB");
        sleep(SAMPLE_INTERVAL).await;
    }
}

fn worst_rules() -> Result<Vec<Rule>> {
    // A minute of the largest module would leave the other large calls waiting for memory, and idle, for most of the run.
    let rule = |name: &str, file, module: Vec<u8>| Rule {
        name: name.to_owned(),
        group: format!("{name}.{GROUP}"),
        file,
        module,
        further_keys: json!({
            "limits": {"memory": format!("{CALL_MEBIBYTES}Mi"), "timeout": if name == "is-largest" { "5s" } else { "60s" }},
            "reads": [{"apiVersion": "v1", "kind": "ConfigMap"}],
            "config": {"does": name},
        }),
    };
    let mut rules: Vec<Rule> = SCRIPTED.iter().map(|name| rule(name, "hook.js", SCRIPT.into())).collect();
    rules.push(rule("compiles-worst", "hook.wasm", costly_to_compile(0)?));
    rules.push(rule("is-largest", "hook.wasm.gz", largest_module()?));
    Ok(rules)
}

/// The compiler's memory grows with the number of loops times the number of locals. The constant makes a new module each
/// time, because the host remembers one that has failed.
pub fn costly_to_compile(number: u32) -> Result<Vec<u8>> {
    const LOCALS: usize = 10_000;
    let (locals, loops) = (" i32".repeat(LOCALS), "(loop)".repeat(12_000));
    let constant = (std::process::id() << 8).wrapping_add(number);
    let sets: String = (0..LOCALS).map(|index| format!("(local.set {index} (i32.const {constant}))")).collect();
    Ok(wat::parse_str(format!(r#"(module (func (export "_start") (local{locals}) {loops} {sets}))"#))?)
}

/// It has the most memories and tables, is padded to the most bytes, and spins.
fn largest_module() -> Result<Vec<u8>> {
    let (memories, tables) = ("(memory 256)".repeat(4), "(table 12500 funcref)".repeat(16));
    let mut module = wat::parse_str(format!(r#"(module {memories} {tables} (func (export "_start") (loop (br 0))))"#))?;
    // A custom section with an empty name: its id, its size as four bytes of LEB128, and then zeros.
    let size = MODULE_BYTES - module.len() - 5;
    let seven_bits = |shift: usize| (size >> shift) as u8 & 0x7f;
    module.extend([0, seven_bits(0) | 0x80, seven_bits(7) | 0x80, seven_bits(14) | 0x80, seven_bits(21)]);
    module.resize(MODULE_BYTES, 0);

    let mut compressed = GzEncoder::new(Vec::new(), Compression::fast());
    compressed.write_all(&module)?;
    Ok(compressed.finish()?)
}
