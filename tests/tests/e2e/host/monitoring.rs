//! Probes, metrics and logs.

use std::{
    fs::{self, File},
    io::{Read, Write},
    net::TcpStream,
    process::Command,
};

use wasmcontroller_control_plane::{cache_dir, debian::PROMTOOL};

use super::*;

fn get(host: &Host, path: &str) -> (u16, String) {
    let line = host.wait_for_log("listening on");
    let mut stream = TcpStream::connect(line.rsplit(' ').next().unwrap().trim()).unwrap();
    write!(stream, "GET {path} HTTP/1.1\r\nHost: host\r\n\r\n").unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).unwrap();
    (reply[9..12].parse().unwrap(), reply.split_once("\r\n\r\n").unwrap().1.to_owned())
}

#[test]
fn probes_and_metrics_follow_the_host_and_its_rules() {
    let test = Test::start();
    let proxy = test.proxy();
    let outage = proxy.inject(Action::Answer(500), |_| true);
    test.rule().put(puppet(CONFIG_MAPS));
    let host = test.host().through(&proxy).args(["--listen", "127.0.0.1:0"]).start();
    assert_eq!(["/healthz", "/readyz", "/other"].map(|path| get(&host, path).0), [200, 503, 404]);
    outage.release();
    test.eventually("readiness", || get(&host, "/readyz").0, |code| *code == 200);

    test.rule().wait_for("Running");
    want(&test, &[&config_map("private-name", "a: b")]);
    wait_until_synced(&test);
    sync_now(&test, &host, widget());
    respond(&test, "childs: []");
    test.wait_for_warning(widget(), "childs");
    let metrics = get(&host, "/metrics").1;
    let value = |series: &str| {
        let prefix = test.expand(&format!("wasmcontroller_{series} "));
        let line = metrics.lines().find_map(|line| line.strip_prefix(&prefix));
        line.unwrap_or_else(|| panic!("no {prefix} in\n{metrics}")).parse::<f64>().unwrap()
    };
    for one in [
        "leader",
        r#"rule_state{rule="$RULE",state="Running"}"#,
        r#"writes_total{rule="$RULE",verb="create"}"#,
        r#"cache_objects{resource="widgets.test.example.com"}"#,
    ] {
        assert_eq!(value(one), 1.0, "{one}");
    }
    for name in ["syncs_total", "hook_duration_seconds_count", "queue_wait_seconds_count", "writes_skipped_total"] {
        assert!(value(&format!(r#"{name}{{rule="$RULE"}}"#)) >= 2.0, "{name}");
    }
    assert!(value(r#"sync_failures_total{rule="$RULE",reason="InvalidResponse"}"#) >= 1.0);
    assert!(value(r#"queue_depth{rule="$RULE"}"#) <= 1.0 && value(r#"cache_bytes{resource="configmaps"}"#) > 100.0);
    assert!(!metrics.contains("private-name"));

    let file = test.dir().join("metrics");
    fs::write(&file, &metrics).unwrap();

    let promtool = PROMTOOL.path(&cache_dir().unwrap()).unwrap_or_else(|error| panic!("{error}"));
    let checked = Command::new(promtool).args(["check", "metrics"]).stdin(File::open(file).unwrap()).output().unwrap();
    assert!(checked.status.success(), "{}", String::from_utf8_lossy(&checked.stderr));

    test.rule().remove();
    test.eventually(
        "the rule's series to go",
        || get(&host, "/metrics").1,
        |metrics| !metrics.contains(&test.rule().name),
    );
}

#[test]
fn logs_can_be_json_and_a_guest_cannot_forge_a_line() {
    for format in ["text", "json"] {
        let test = Test::start();
        test.rule().put(controller(
            &widget_rule(""),
            r"context.log('one\nFORGED \x1b[2J\u009b\r'); throw new Error('two\nFORGED')",
        ));
        let host = test.host().args(["--log-format", format]).start();
        respond(&test, "{}");
        let failure = host.wait_for_log("two");
        let log = host.log();
        assert!(!log.contains(['\x1b', '\u{9b}', '\r']) && !log.contains("\nFORGED"));
        if format == "json" {
            let line: Value = serde_json::from_str(&failure).unwrap();
            assert!(
                contains(&line, &json!({"level": "WARN", "reason": "HookFailed", "span": {"rule": test.rule().name}})),
                "{line}"
            );
        }
    }
}

#[test]
fn no_secret_value_is_in_the_hosts_own_words() {
    let test = Test::start();
    test.apply(SECRET.object("s", "stringData: {password: Read_Sesame}"));
    let rule = widget_rule(
        "children: [{apiVersion: v1, kind: Secret}, {apiVersion: v1, kind: Service}]\nreads: [{apiVersion: v1, kind: Secret}]",
    );
    let body = "const read = atob(cluster.get('v1', 'Secret', 's').data.password), made = 'Made_' + 'Sesame';
        const secret = rest => ({apiVersion: 'v1', kind: 'Secret', metadata: {name}, ...rest});
        const service = port => ({apiVersion: 'v1', kind: 'Service', metadata: {name}, spec: {ports: [{name: port, port: 80}]}});
        return {children: {
          read: [service(read)], made: [secret({stringData: {made}}), service(made)],
          plain: [secret({data: {made}})], text: [`password: ${made}`],
        }[name]}";
    let host = test.run(controller(&rule, body));
    for (name, cause) in [("read", "(hidden)"), ("made", "(hidden)"), ("plain", "not base64"), ("text", "found text")] {
        let parent = test.apply(WIDGET.object(name, "{}"));
        let warning = test.wait_for_warning(&parent, cause);
        let said = format!("{warning:?} {} {}", wait_for_condition(&test, &parent, "Synced", "False"), host.log());
        assert!(!said.contains("Sesame"), "{said}");
    }
}
