//! The chart's alerts and dashboard, as docs/how-to/monitor.md turns them on, checked by promtool.

use wasmcontroller_control_plane::{cache_dir, debian::PROMTOOL, tools};

use super::*;
use crate::{
    host::{CONFIG_MAPS, config_map, puppet, respond, wait_until_synced, want, widget},
    manual::blocks,
};

const PAGE: &str = "docs/how-to/monitor.md";

/// Each alert, with series that make it fire and values for them that do not.
const ALERTS: [(&str, &str, &str, &str); 9] = [
    ("Down", "leader{", "0", "1"),
    ("ShardWithoutHolder", "shards_without_holder{", "1", "0"),
    ("RuleNotRunning", r#"rule_state{state="Waiting","#, "1", "0"),
    ("RuleHeld", r#"rule_state{state="Held","#, "1", "0"),
    ("LeftPaused", r#"parents{state="Paused","#, "2", "0"),
    ("ParentsFailing", r#"parents{state="Failing","#, "2", "0"),
    ("ParentsNotReady", r#"parents{state="NotReady","#, "2", "0"),
    ("DeletionStuck", r#"parents{state="Finalizing","#, "2", "0"),
    ("SyncsStalled", "queue_depth{", "2", "0"),
];

/// The object of this kind that the page's command prints.
fn rendered(offline: &Offline, kind: &str) -> Value {
    let page = fs::read_to_string(repository().join(PAGE)).unwrap();
    let values = offline.write("monitoring.yaml", page.split("```").nth(1).unwrap().strip_prefix("yaml").unwrap());
    let command = blocks(PAGE, "Turn it on", "sh");
    let args = command
        .split_whitespace()
        .skip(1)
        .map(|arg| if arg == "monitoring.yaml" { values.to_str().unwrap() } else { arg });
    let mut helm = Command::new(tools::HELM.program(&cache_dir().unwrap(), "helm").unwrap());
    let printed = succeed(helm.env_clear().env("HOME", offline.dir()).current_dir(repository()).args(args));
    let object = printed.split("---\n").skip(1).map(yaml).find(|object| object["kind"] == kind).unwrap();
    assert_eq!(object["metadata"]["labels"]["release"], "prometheus");
    object
}

#[track_caller]
fn promtool_test(offline: &Offline, file: &Value) {
    let mut promtool = Command::new(PROMTOOL.path(&cache_dir().unwrap()).unwrap());
    let output = promtool.args(["test", "rules"]).arg(offline.write("test.json", file.to_string())).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
}

fn has_result(query: &str, at: &str, expected: bool) -> Value {
    let samples = if expected { json!([{"labels": "{}", "value": 1}]) } else { json!([]) };
    json!({"expr": format!("count({query}) > bool 0"), "eval_time": at, "exp_samples": samples})
}

fn alerts(rules: &Value) -> &Vec<Value> {
    rules["spec"]["groups"][0]["rules"].as_array().unwrap()
}

#[test]
fn each_alert_fires_only_for_lasting_trouble_and_links_to_its_entry() {
    let offline = Offline::new();
    let rules = rendered(&offline, "PrometheusRule");
    let names: Vec<_> = alerts(&rules).iter().map(|alert| alert["alert"].as_str().unwrap()).collect();
    assert_eq!(names, ALERTS.map(|(name, ..)| format!("Wasmcontroller{name}")));
    let entries = fs::read_to_string(repository().join("docs/troubleshooting.md")).unwrap().to_lowercase();
    for alert in alerts(&rules) {
        let (_, entry) =
            alert["annotations"]["runbook_url"].as_str().unwrap().split_once("troubleshooting.md#").unwrap();
        assert!(entries.contains(&format!("\n## {}\n", entry.replace('-', " "))), "there is no entry {entry}");
    }

    let mut tests = Vec::new();
    for (name, series, bad, good) in ALERTS {
        let firing = format!(r#"ALERTS{{alertname="Wasmcontroller{name}", alertstate="firing"}}"#);
        let input = |series: &str, value: &str| json!({"series": format!(r#"wasmcontroller_{series}namespace="wasmcontroller",rule="a"}}"#), "values": format!("{value}+0x300")});
        for value in [bad, good] {
            let last_successes = [
                input("last_successful_sync_timestamp_seconds{", "1"),
                input(r#"last_successful_sync_timestamp_seconds{instance="healthy","#, "99999"),
            ];
            tests.push(json!({
                "interval": "1m",
                "input_series": [input(series, value), last_successes[0], last_successes[1]],
                "promql_expr_test": [has_result(&firing, "1m", false), has_result(&firing, "5h", value == bad)],
            }));
        }
    }
    let rule_file = offline.write("rules.json", rules["spec"].to_string());
    promtool_test(&offline, &json!({"rule_files": [rule_file], "tests": tests}));
}

#[test]
fn each_query_of_the_dashboard_and_each_metric_of_the_alerts_is_in_a_running_hosts_metrics() {
    let (test, offline) = (Test::start(), Offline::new());
    test.rule().put(puppet(CONFIG_MAPS));
    let host = test.host().args(["--listen=127.0.0.1:0"]).start();
    want(&test, &[&config_map("c", "a: b")]);
    wait_until_synced(&test);
    respond(&test, "childs: []");
    test.wait_for_warning(widget(), "childs");
    let metrics = host.http_get("/metrics").1;
    assert!(metrics.contains(&test.expand(r#"wasmcontroller_parents{rule="$RULE",state="Failing"} 1"#)), "{metrics}");

    // Prometheus adds the namespace of what it scrapes.
    let as_scraped = |line: &str| {
        let (series, value) = line.rsplit_once(' ').unwrap();
        let (name, labels) = series.split_once('{').unwrap_or((series, "}"));
        json!({"series": format!(r#"{name}{{namespace="wasmcontroller",{labels}"#), "values": format!("{value}+0x10")})
    };
    let scraped: Vec<_> = metrics.lines().filter(|line| !line.starts_with('#')).map(as_scraped).collect();

    let dashboard = yaml(rendered(&offline, "ConfigMap")["data"]["wasmcontroller.json"].as_str().unwrap());
    let targets = dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    let mut queries: Vec<&str> = targets.map(|target| target["expr"].as_str().unwrap()).collect();
    for variable in dashboard["templating"]["list"].as_array().unwrap().iter().filter(|it| it["type"] == "query") {
        queries.push(
            variable["query"].as_str().unwrap().strip_prefix("label_values(").unwrap().rsplit_once(',').unwrap().0,
        );
    }
    let rules = rendered(&offline, "PrometheusRule");
    for expression in alerts(&rules).iter().map(|alert| alert["expr"].as_str().unwrap()) {
        let selectors = expression.match_indices("wasmcontroller_").map(|(start, _)| &expression[start..]);
        queries.extend(selectors.map(|rest| rest.split_inclusive('}').next().unwrap()));
    }
    assert!(queries.len() > 20, "{queries:?}");
    let fill_in = |query: &&str| {
        query.replace("$namespace", "wasmcontroller").replace("$rule", ".*").replace("$__rate_interval", "5m")
    };
    let checks: Vec<_> = queries.iter().map(fill_in).map(|query| has_result(&query, "10m", true)).collect();
    promtool_test(
        &offline,
        &json!({"tests": [{"interval": "1m", "input_series": scraped, "promql_expr_test": checks}]}),
    );
}

#[test]
fn the_service_monitor_selects_the_metrics_service_and_its_port() {
    let monitor = rendered(&Offline::new(), "ServiceMonitor");
    let manifest = fs::read_to_string(repository().join("deploy/wasmcontroller.yaml")).unwrap();
    let service = manifest.split("---\n").map(yaml).find(|object| object["kind"] == "Service").unwrap();
    assert!(contains(&service["metadata"]["labels"], &monitor["spec"]["selector"]["matchLabels"]));
    assert_eq!(service["spec"]["ports"][0]["name"], monitor["spec"]["endpoints"][0]["port"]);
}
