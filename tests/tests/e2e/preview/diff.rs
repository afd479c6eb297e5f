use wasmcontroller_tests::*;

use super::{controller, diff, headings, run, settle};

const SYNCED: &str = "status: {conditions: [{type: Synced, status: 'True'}]}";
const CONFIG_MAPS: &str = "children: [{apiVersion: v1, kind: ConfigMap}]";

#[test]
fn it_changes_nothing_and_the_candidate_then_does_what_it_printed() {
    let test = Test::start();
    let rule = "children: [{apiVersion: v1, kind: ConfigMap}, {apiVersion: batch/v1, kind: Job, update: Recreate}]";
    let job = "const job = image => child('Job', name,
        {spec: {template: {spec: {restartPolicy: 'Never', containers: [{name: 'c', image}]}}}});";
    let old = controller(
        rule,
        &format!(
            "{job} return {{status: {{version: 1}}, children: [job('old'), child('ConfigMap', 'same'),
            child('ConfigMap', 'dropped'), child('ConfigMap', 'edited', {{data: {{a: '1', b: '1', c: '1'}}}})]}}"
        ),
    );
    let new = controller(
        rule,
        &format!(
            "{job} return {{status: {{version: 2}}, patch: {{metadata: {{labels: {{seen: 'true'}}}}}},
            children: [job('new'), child('ConfigMap', 'same'), child('ConfigMap', 'added', {{data: {{x: 'z'}}}}),
            child('ConfigMap', 'edited', {{data: {{a: '1', b: '2'}}}})]}}"
        ),
    );
    let kinds = [WIDGET, CONFIG_MAP, JOB];
    test.apply(WIDGET.object("a", "spec: {}"));
    test.rule().put_folder(&old);
    settle(&test, &["a"], SYNCED);
    test.merge_patch(CONFIG_MAP.named("edited"), "data: {theirs: kept}");
    assert_eq!(diff(&test, old, &kinds), (0, "1 parent: 0 updates, 0 deletes, 0 failures\n".into()));

    let (code, printed) = diff(&test, new.clone(), &kinds);
    let expected = r#"Widget NS/a
  create ConfigMap added
    + data:
    +   x: z
  update ConfigMap edited
      data:
        a: "1"
    -   b: "1"
    -   c: "1"
    +   b: "2"
        theirs: kept
      metadata:
        annotations:
  replace Job a
    @@ spec.template.spec.containers
"#;
    assert!(code == 1 && printed.starts_with(expected), "{printed}");
    let changed: Vec<_> =
        printed[expected.len()..].lines().filter(|it| it.starts_with("    +") || it.starts_with("    -")).collect();
    let changed: Vec<_> = changed.iter().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    let expected = [
        "- - image: old",
        "+ - image: new",
        "+ metadata:",
        "+ labels:",
        "+ seen: \"true\"",
        "- version: 1",
        "+ version: 2",
    ];
    assert_eq!(changed, expected, "{printed}");
    let summary = "1 parent: 1 create, 1 update, 1 replacement, 1 delete, 1 parent change, 0 failures";
    assert_eq!(headings(&printed)[4..], ["delete ConfigMap dropped", "update Widget a", summary]);

    let (mark, old_job) = (test.mark(), test.get(JOB.named("a")));
    settle(&test, &["a"], "status: {version: 2}");
    let writes = [
        "patch configmaps added 201",
        "patch configmaps edited 200",
        "delete jobs a 200",
        "patch jobs a 201",
        "patch widgets a 200",
        "patch widgets/status a 200",
        "delete configmaps dropped 200",
    ];
    let sorted = |mut lines: Vec<String>| {
        lines.sort();
        lines
    };
    let sent = test.object_writes_since(mark).iter().map(ToString::to_string).collect();
    assert_eq!(sorted(sent), sorted(writes.map(String::from).into()));
    assert_eq!(test.get(CONFIG_MAP.named("edited"))["data"], yaml("{a: '1', b: '2', theirs: kept}"));
    assert_ne!(test.get(JOB.named("a"))["metadata"]["uid"], old_job["metadata"]["uid"]);
    assert_eq!(diff(&test, new, &kinds).0, 0);
}

#[test]
fn secret_values_are_hidden_wherever_they_are_and_a_change_still_shows() {
    let test = Test::start();
    let rule = "children: [{apiVersion: v1, kind: Secret}, {apiVersion: v1, kind: ConfigMap}]
reads: [{apiVersion: v1, kind: Secret}]";
    let with = |password: &str, more: &str| {
        let secret = format!("child('Secret', name, {{stringData: {{password: '{password}', pin: 'q7~x'}}}})");
        controller(rule, &format!("const wanted = [{secret}]; {more}; return {{children: wanted}}"))
    };
    test.apply(WIDGET.object("a", "spec: {}"));
    test.apply(SECRET.object("source", "stringData: {token: looked-up-token}"));
    test.rule().put_folder(with("old-password", ""));
    settle(&test, &["a"], SYNCED);
    let applied = json!({"kubectl.kubernetes.io/last-applied-configuration": "{\"stringData\":{\"pin\":\"q7~x\"}}"});
    test.merge_patch(SECRET.named("a"), json!({"metadata": {"annotations": applied}}));

    let copies = "const token = atob(cluster.get('v1', 'Secret', 'source').data.token);
        wanted.push(child('ConfigMap', 'copy', {data: {url: `db://${token}@host`}}));
        wanted.push(child('ConfigMap', 'refused', {metadata: {labels: {bad: `${token}!`}}}))";
    let (_, printed) = diff(&test, with("new-password", copies), &[SECRET]);
    for value in ["old-password", "new-password", "q7~x", "looked-up-token", "LXBhc3N3b3Jk", "cTd+eA"] {
        assert!(!printed.contains(value), "{value} in {printed}");
    }
    let change = "    -   password: \"(hidden 2)\"\n    +   password: \"(hidden 4)\"\n        pin: \"(hidden 3)\"\n";
    assert!(printed.replace('"', "").contains(&change.replace('"', "")), "{printed}");
    assert!(printed.contains("db://(hidden 5)@host") && printed.contains("\"(hidden 5)!\""), "{printed}");
}

#[test]
fn a_secret_value_is_hidden_where_the_api_server_escapes_it_as_json() {
    let test = Test::start();
    test.apply(WIDGET.object("a", "spec: {}"));
    test.apply(SECRET.object("source", "stringData: {token: 'Open&Sesame'}"));
    let rule = "children: [{apiVersion: v1, kind: Service}]\nreads: [{apiVersion: v1, kind: Secret}]";
    // The API server quotes a list that it refuses as Go's JSON, which has `\u0026` for `&`.
    let body = "const token = atob(cluster.get('v1', 'Secret', 'source').data.token);
        return {children: [child('Service', name, {spec: {clusterIPs: [token], ports: [{port: 80}]}})]}";
    let (_, printed) = diff(&test, controller(rule, body), &[SECRET]);
    assert!(
        printed.contains(r#"spec.clusterIPs[0]: Invalid value: "(hidden 1)""#) && !printed.contains("Sesame"),
        "{printed}"
    );
}

#[test]
fn a_failure_is_shown_with_its_parent_and_cannot_drive_the_terminal() {
    let test = Test::start();
    for name in ["fine", "invalid", "rejected", "taken"] {
        test.apply(WIDGET.object(name, "spec: {}"));
    }
    test.apply(CONFIG_MAP.object("taken", ""));
    let body = r"if (name == 'rejected') reject('no\x1b[2J\nway');
        return {children: [child('ConfigMap', name, {data: {[name == 'invalid' ? '!' : 'text']: 'a\x1b[31m\u202e'}})]}";
    let (code, printed) = diff(&test, controller(CONFIG_MAPS, body), &[WIDGET, CONFIG_MAP]);
    assert!(!printed.contains(['\x1b', '\u{202e}']), "{printed:?}");
    let failures: Vec<_> = headings(&printed).into_iter().filter(|line| line.starts_with("failed")).collect();
    assert!(failures[0].starts_with("failed: WriteFailed: could not create ConfigMap NS/invalid"), "{printed}");
    assert_eq!(failures[1], r"failed: Rejected: no\u{1b}[2J\nway");
    assert!(failures[2].starts_with("failed: NameTaken: ConfigMap NS/taken exists"), "{printed}");
    assert!(
        code == 1 && printed.ends_with("4 parents: 1 create, 0 updates, 0 deletes, 4 parent changes, 3 failures\n")
    );
}

#[test]
fn reads_do_not_grow_with_the_parents() {
    let test = Test::start();
    for number in 0..60 {
        test.apply(WIDGET.object(&format!("w{number}"), "spec: {}"));
    }
    test.apply(SECRET.object("w59", "metadata: {labels: {for: w59}}"));
    let body = "cluster.get('v1', 'Secret', 'shared');
        const found = cluster.list('v1', 'Secret', {labelSelector: `for=${name}`}).length;
        return {children: found && cluster.get('v1', 'Secret', name) ? [child('ConfigMap', name)] : []}";
    let mark = test.mark();
    let (_, printed) =
        diff(&test, controller(&format!("{CONFIG_MAPS}\nreads: [{{apiVersion: v1, kind: Secret}}]"), body), &[]);
    assert!(printed.contains("create ConfigMap w59") && printed.contains("60 parents: 1 create,"), "{printed}");
    let requests = test.requests_since(mark);
    let reads = |resource: &str| requests.iter().filter(|it| it.resource == resource && it.verb != "patch").count();
    // One read of ConfigMaps is for the children, and the other looks for a tenant's status.
    assert_eq!(["widgets", "configmaps", "secrets"].map(reads), [1, 2, 33]);
}

#[test]
fn what_prevents_any_comparison_is_bad_input() {
    let test = Test::start();
    let folder = test.rule().folder();
    test.rule().put_folder(
        controller("", "").with("rule.yaml", "{parent: {apiVersion: $GROUP/v1, kind: Absent}, module: hook.js}"),
    );
    run(&test, &["diff", folder.to_str().unwrap()]).fails(2, "is not served");
    test.rule().put_folder(controller(CONFIG_MAPS, ""));
    test.allow_only("[]");
    run(&test, &["diff", folder.to_str().unwrap()]).fails(2, "could not list widgets.test.example.com");
}

#[test]
fn it_foretells_the_adoption_of_an_object_that_has_no_managed_fields() {
    let test = Test::start();
    let account =
        SERVICE_ACCOUNT.object("old", "{automountServiceAccountToken: true, imagePullSecrets: [{name: theirs}]}");
    test.create(&account);
    // One empty entry is how a client clears them.
    assert_eq!(test.merge_patch(&account, "metadata: {managedFields: [{}]}")["metadata"].get("managedFields"), None);
    let files = controller(
        "children: [{apiVersion: v1, kind: ServiceAccount, adopt: true}]",
        "return {children: [child('ServiceAccount', 'old', {automountServiceAccountToken: false})]}",
    );
    test.apply(WIDGET.object("a", "spec: {}"));

    let (_, printed) = diff(&test, files.clone(), &[SERVICE_ACCOUNT]);
    let changed: Vec<_> =
        printed.lines().filter(|line| line.starts_with("    - ") || line.starts_with("    + a")).collect();
    assert_eq!(
        changed,
        ["    - automountServiceAccountToken: true", "    + automountServiceAccountToken: false"],
        "{printed}"
    );

    settle(&test, &["a"], SYNCED);
    test.wait_for_match(&account, "{automountServiceAccountToken: false, imagePullSecrets: [{name: theirs}]}");
    assert_eq!(diff(&test, files, &[SERVICE_ACCOUNT]).0, 0);
}
