//! Many tenants in one host, and one tenant at every limit beside another and the administrator.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use kube::api::ListParams;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::sleep;
use wasmcontroller_bench::{GROUP, NAMESPACE};
use wasmcontroller_core::tenant::limits;

use super::{
    resync::{Latency, time_edits_in},
    worst,
};
use crate::{
    contender::{self, Rule, Running},
    kit::{JAVASCRIPT, Kit},
    stage::{Stage, parent_name},
};

const FLAG: &str = "--tenant-namespaces=tenant";
const QUIET_TENANT: &str = "quiet";
const GREEDY_TENANT: &str = "greedy";
/// The parents of each healthy rule.
const HEALTHY_PARENTS: usize = 20;
/// This keeps the quiet tenant within its own rate of syncs.
const BETWEEN_EDITS: Duration = Duration::from_millis(50);
const EDIT_OF_MODULE_EVERY: Duration = Duration::from_secs(5);

/// A tenant runs only four syncs at once, so slow ones keep it from its limits on rates. Each load has a turn.
pub const LOADS: [(&str, &[&str]); 2] = [
    ("costly calls", &["spins", "fills-memory", "returns-most-values", "returns-most-children", "looks-up-most"]),
    ("floods of syncs, writes and logs", &["logs-most", "records-most-events", "writes-most"]),
];
/// With the three kinds of children, these make up a rule's limit.
const READS: [(&str, &str); limits::KINDS - 3] = [
    ("v1", "ConfigMap"),
    ("v1", "Secret"),
    ("v1", "Pod"),
    ("v1", "ServiceAccount"),
    ("v1", "PersistentVolumeClaim"),
    ("v1", "LimitRange"),
    ("v1", "ResourceQuota"),
    ("apps/v1", "StatefulSet"),
    ("apps/v1", "DaemonSet"),
    ("batch/v1", "Job"),
    ("batch/v1", "CronJob"),
    ("networking.k8s.io/v1", "Ingress"),
    ("networking.k8s.io/v1", "NetworkPolicy"),
];

#[derive(Debug, Serialize, Deserialize)]
pub struct Run {
    /// With many tenants that have one small rule each.
    pub peak_mebibytes_of_many: f64,
    pub idle: Edits,
    /// For each of [`LOADS`].
    pub beside_greedy: Vec<Edits>,
    pub peak_mebibytes_with_greedy: f64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Edits {
    pub of_administrator: Latency,
    pub of_tenant: Latency,
}

/// The greedy tenant has `parents` for each of its rules.
pub async fn run(kit: &Kit, tenants: usize, parents: usize, time_for: Duration) -> Result<Run> {
    let peak_mebibytes_of_many = run_many(kit, tenants).await?;

    let stage = start_stage(kit).await?;
    add_tenant(&stage, QUIET_TENANT).await?;
    Rule::script(JAVASCRIPT).install_in(&stage, QUIET_TENANT).await?;
    Rule { further_keys: json!({"namespaces": [NAMESPACE]}), ..Rule::script(JAVASCRIPT) }.install(&stage)?;
    for namespace in [NAMESPACE, QUIET_TENANT] {
        stage.create_parents_in(namespace, GROUP, (0..HEALTHY_PARENTS).map(parent_name), 2).await?;
    }
    fill_greedy_tenant(&stage, parents).await?;
    let mut host = Running::without_manager(contender::start_host(&stage, &[FLAG])?);
    host.until("both healthy rules run", async |_| have_statuses(&stage, &[NAMESPACE, QUIET_TENANT]).await).await?;

    let idle = time_both(&stage, "Idle", time_for).await?;
    let mut beside_greedy = Vec::new();
    for (name, behaviours) in LOADS {
        install_greedy_rules(&stage, behaviours).await?;
        let syncs_before = syncs_of_greedy_tenant(&host).await?;
        host.until("the greedy tenant syncs", async |it| Ok(syncs_of_greedy_tenant(it).await? > syncs_before)).await?;
        tokio::select! {
            edits = time_both(&stage, name, time_for) => beside_greedy.push(edits?),
            Err(error) = keep_the_compiler_busy(&stage) => return Err(error),
        }
    }
    ensure!(!host.process.log().contains("over the limit"), "the greedy tenant's rules were stopped for its caches");
    let run =
        Run { peak_mebibytes_of_many, idle, beside_greedy, peak_mebibytes_with_greedy: host.process.peak_mebibytes()? };
    eprintln!("{run:.1?}");
    Ok(run)
}

/// Each tenant has a script of its own, and one parent. Returns the host's peak memory.
async fn run_many(kit: &Kit, tenants: usize) -> Result<f64> {
    let stage = start_stage(kit).await?;
    let names: Vec<String> = (0..tenants).map(|number| format!("tenant-{number}")).collect();
    for name in &names {
        add_tenant(&stage, name).await?;
        Rule::script(&format!("{JAVASCRIPT}export const tenant = '{name}';\n")).install_in(&stage, name).await?;
        stage.create_parents_in(name, GROUP, (0..1).map(parent_name), 2).await?;
    }
    let mut host = Running::without_manager(contender::start_host(&stage, &[FLAG])?);
    let names: Vec<&str> = names.iter().map(String::as_str).collect();
    host.until("every tenant's rule runs", async |_| have_statuses(&stage, &names).await).await?;
    contender::syncs(&host.process).await?;
    host.process.peak_mebibytes()
}

async fn start_stage(kit: &Kit) -> Result<Stage> {
    let stage = Stage::start(&kit.cache).await?;
    stage.install_crd(GROUP).await?;
    Ok(stage)
}

/// Its account may do anything in its namespace.
async fn add_tenant(stage: &Stage, name: &str) -> Result<()> {
    let metadata = json!({"name": name, "labels": {"tenant": "true"}});
    stage.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})).await?;
    let binding = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "RoleBinding",
        "metadata": {"name": "tenant", "namespace": name},
        "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "name": wasmcontroller_core::tenant::ACCOUNT}],
    });
    stage.apply(binding).await
}

async fn have_statuses(stage: &Stage, namespaces: &[&str]) -> Result<bool> {
    for namespace in namespaces.iter().rev() {
        let sites = stage.sites_in(namespace, GROUP).list(&ListParams::default()).await?;
        if sites.iter().any(|site| site.status.is_none()) {
            return Ok(false);
        }
    }
    Ok(true)
}

fn greedy_group(rule: usize) -> String {
    format!("r{rule}.{GROUP}")
}

/// Its Secrets take two thirds of what it may cache, and leave room for its parents and children.
async fn fill_greedy_tenant(stage: &Stage, parents: usize) -> Result<()> {
    const SECRET_BYTES: usize = 1 << 19;
    add_tenant(stage, GREEDY_TENANT).await?;
    for rule in 0..limits::RULES {
        stage.install_crd(&greedy_group(rule)).await?;
        let names = (rule * parents..).take(parents).map(parent_name);
        stage.create_parents_in(GREEDY_TENANT, &greedy_group(rule), names, 1).await?;
    }
    for number in 0..limits::CACHE_BYTES / 2 / SECRET_BYTES {
        let metadata = json!({"name": format!("secret-{number}"), "namespace": GREEDY_TENANT});
        let data = json!({"a": "x".repeat(SECRET_BYTES)});
        stage.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data})).await?;
    }
    Ok(())
}

/// The first rule is left to [`keep_the_compiler_busy`]. As many again as may run are refused.
async fn install_greedy_rules(stage: &Stage, behaviours: &[&str]) -> Result<()> {
    for (number, behaviour) in (0..limits::RULES_WITH_A_STATUS).zip(behaviours.iter().cycle()) {
        Rule { further_keys: greedy_keys(behaviour), ..greedy_rule(number) }.install_in(stage, GREEDY_TENANT).await?;
    }
    Ok(())
}

fn greedy_rule(number: usize) -> Rule {
    Rule {
        name: format!("rule-{number:02}"),
        group: greedy_group(number % limits::RULES),
        ..Rule::script(worst::SCRIPT)
    }
}

fn greedy_keys(behaviour: &str) -> Value {
    json!({
        "limits": {"memory": limits::CALL.memory.to_string(), "timeout": limits::CALL.timeout.to_string()},
        "reads": READS.map(|(api_version, kind)| json!({"apiVersion": api_version, "kind": kind})),
        "config": {"does": behaviour, "mebibytes": 100},
        "deleteGuard": {"count": 1_000_000},
    })
}

async fn syncs_of_greedy_tenant(host: &Running) -> Result<usize> {
    let syncs = contender::by_rule(&host.process, "wasmcontroller_syncs_total").await?;
    Ok(syncs.iter().filter(|(rule, _)| rule.starts_with(GREEDY_TENANT)).map(|(_, count)| count).sum())
}

/// Returns only if an edit fails.
async fn keep_the_compiler_busy(stage: &Stage) -> Result<()> {
    for edit in 1.. {
        let rule = Rule { file: "hook.wasm", module: worst::costly_to_compile(edit)?, ..greedy_rule(0) };
        rule.install_in(stage, GREEDY_TENANT).await?;
        sleep(EDIT_OF_MODULE_EVERY).await;
    }
    Ok(())
}

/// Edits the parents of the two healthy rules in turn.
async fn time_both(stage: &Stage, load: &str, time_for: Duration) -> Result<Edits> {
    let (started, mut timed) = (Instant::now(), [Vec::new(), Vec::new()]);
    while timed[0].is_empty() || started.elapsed() < time_for {
        for (namespace, milliseconds) in [NAMESPACE, QUIET_TENANT].into_iter().zip(&mut timed) {
            let (greeting, names) = (format!("{load} {}", milliseconds.len()), (0..HEALTHY_PARENTS).map(parent_name));
            milliseconds.extend(time_edits_in(stage, namespace, &greeting, names, BETWEEN_EDITS).await?);
        }
    }
    let [of_administrator, of_tenant] = timed.map(Latency::of);
    Ok(Edits { of_administrator, of_tenant })
}
