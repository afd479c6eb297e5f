use super::*;

const BOTH: &str = "admission: {validate: {}, mutate: {}}";

#[test]
fn kubectl_shows_a_refusal_with_its_field_and_a_warning_and_a_default_is_stored() {
    let test = Test::start();
    let hooks = "export function mutate({object}) { object.spec.colour ??= 'red'; return {object} }
        export function validate({object, user, operation}, {cluster}) {
          const limit = Number(cluster.get('v1', 'ConfigMap', 'limits').data.size);
          const errors = object.spec.size > limit ? [{field: 'spec.size', message: `${object.spec.colour} is at most ${limit}`}] : [];
          return {errors, warnings: [`${operation} by ${user.groups[0]}`]};
        }
        export const sync = ({parent}) => ({status: {colour: parent.spec.colour}});";
    test.apply(CONFIG_MAP.object("limits", "data: {size: '3'}"));
    let (host, _balancer) =
        serve(&test, widget_webhooks(&format!("{BOTH}\nreads: [{{apiVersion: v1, kind: ConfigMap}}]"), hooks));
    test.eventually(
        "both hooks",
        || test.dry_run_create(sized("w", 4)).body.to_string(),
        |it| it.contains("red is at most 3"),
    );

    std::fs::write(test.dir().join("w.json"), sized("w", 4).to_string()).unwrap();
    let expected = "Warning: CREATE by system:masters\nThe Widget \"w\" is invalid: spec.size: red is at most 3\n";
    assert_eq!(kubectl(&test, "apply -f w.json"), (false, expected.to_owned()));

    let stored = test.apply(WIDGET.object("w", json!({"spec": {"size": 1, "id": 9_007_199_254_740_993_u64}})));
    assert_eq!(stored["spec"], json!({"size": 1, "id": 9_007_199_254_740_993_u64, "colour": "red"}));
    test.wait_for_match(&stored, "status: {colour: red}");
    assert_eq!(test.try_apply(sized("w", 4)).code, 422);

    let metrics = host.http_get("/metrics").1;
    for series in [
        r#"requests_total{rule="$RULE",hook="validate",result="refused"}"#,
        r#"duration_seconds_count{rule="$RULE",hook="mutate"}"#,
    ] {
        assert!(metrics.contains(&test.expand(&format!("wasmcontroller_webhook_{series}"))), "{metrics}");
    }
    let status = run(&test, &["status", &test.rule().name]).succeeds();
    assert!(status.contains("failurePolicy: Fail") && status.contains(": admission\n"), "{status}");
}

#[test]
fn a_hook_that_throws_or_spins_names_its_rule_and_leaves_other_rules_their_workers() {
    let test = Test::start();
    let hooks = "export function validate({object}) { while (object.spec.size === 1) {} throw new Error('oops') }";
    let selected = |label: &str, rest: &str, hooks| {
        let parent = format!(
            "{{apiVersion: test.example.com/v1, kind: Widget, labelSelector: {{matchLabels: {{for: {label}}}}}}}"
        );
        Files::from([
            ("rule.yaml", format!("parent: {parent}\nmodule: hook.js\nadmission: {{validate: {rest}}}")),
            ("hook.js", String::from(hooks)),
        ])
    };
    let labelled = |label: &str, size: u32| {
        WIDGET.object("w", json!({"metadata": {"labels": {"for": label}}, "spec": {"size": size}}))
    };
    let (_host, _balancer) = serve(&test, selected("broken", "{timeout: 3s}", hooks));
    test.rule_named("$RULE-ignored").put(selected("ignored", "{failurePolicy: Ignore}", hooks));
    test.rule_named("$RULE-sound").put(selected("sound", "{}", VALIDATE));
    test.rule_named("$RULE-ignored").wait_for("Running");
    wait_for_answer(&test, &labelled("sound", 2), 422);

    let message = wait_for_answer(&test, &labelled("broken", 2), 500)["message"].to_string();
    assert!(message.contains(&test.expand("the rule $RULE: validate failed")) && message.contains("oops"), "{message}");
    std::fs::write(test.dir().join("w.json"), labelled("ignored", 2).to_string()).unwrap();
    let warning = test.expand("Warning: the rule $RULE-ignored: validate failed");
    test.eventually(
        "a warning",
        || kubectl(&test, "create --dry-run=server -f w.json"),
        |(ok, text)| *ok && text.contains(&warning),
    );

    std::thread::scope(|scope| {
        let spinning: Vec<_> = (0..40).map(|_| scope.spawn(|| test.dry_run_create(labelled("broken", 1)))).collect();
        while !spinning.iter().all(|request| request.is_finished()) {
            test.dry_run_create(labelled("sound", 1)).ok();
        }
        for request in spinning {
            let message = request.join().unwrap().body["message"].to_string();
            assert!(message.contains(&test.rule().name), "{message}");
        }
    });
}

#[test]
fn a_malformed_or_oversized_review_is_refused_at_once() {
    let test = Test::start();
    let (host, _balancer) = serve(&test, widget_webhooks("admission: {validate: {}}", VALIDATE));
    for (path, length, body, status, cause) in [
        ("validate/$RULE", 3, "{{{", 400, "this is not a review: key must be a string"),
        ("validate/$RULE", 29, r#"{"apiVersion":"v1","kind":""}"#, 400, "this is not a review: it has no request"),
        ("validate/$RULE", 9 << 20, "", 413, "over the limit of 8 MiB"),
        ("convert/$RULE/0", 65 << 20, "", 413, "over the limit of 64 MiB"),
        ("validate/$RULE?timeout=1s", 10, "{", 408, "could not be read in time"),
        ("other", 0, "", 404, "nothing at this path"),
    ] {
        let reply =
            ask_directly(&test, &host, None, &format!("POST /{path} HTTP/1.1\r\nContent-Length: {length}"), body);
        assert!(reply.starts_with(&format!("HTTP/1.1 {status}")) && reply.contains(cause), "{reply}");
    }
}

#[test]
fn registrations_follow_the_accepted_revision_and_go_with_the_rule() {
    let test = Test::start();
    let revision = |admission: &str, children: &str, validate: &str| {
        let sync = format!("export const mutate = () => ({{}}), sync = ({{parent}}) => ({{children: [{children}]}});");
        widget_webhooks(
            &format!(
                "children: [{{apiVersion: v1, kind: ConfigMap}}]\ndeleteGuard: {{count: 0, percent: 0}}\n{admission}"
            ),
            &(sync + validate),
        )
    };
    let child = "{apiVersion: 'v1', kind: 'ConfigMap', metadata: {name: parent.metadata.name}}";
    let (mut host, balancer) = serve(&test, revision(BOTH, child, VALIDATE));
    test.apply(sized("w", 1));
    test.wait_for(CONFIG_MAP.named("w"));

    test.rule().put(revision(BOTH, "", "export const validate = () => ({})"));
    let held = test.rule().wait_for("Held");
    let mark = test.mark();
    host.restart();
    balancer.send_to(&[&host]);
    host.wait_for_log("Held");
    wait_for_answer(&test, &sized("a", 2), 422);
    assert_eq!(test.object_writes_since(mark), NO_WRITES);

    test.rule().put(revision("admission: {validate: {}}", child, VALIDATE));
    test.rule().wait_for_new_revision(&held);
    assert_eq!(test.find(MUTATING.named(CONFIGURATION)), None);
    test.rule().remove();
    test.wait_until_gone(test.rule().config_map());
    assert_eq!(test.find(VALIDATING.named(CONFIGURATION)), None);
}

#[test]
fn an_edit_whose_parent_is_not_served_leaves_the_earlier_revision_answering() {
    let test = Test::start();
    let policy = widget_webhooks("admission: {validate: {}}", VALIDATE);
    let (_host, _balancer) = serve(&test, policy.clone());
    test.rule().put(
        policy.with("rule.yaml", crate::host::widget_rule("admission: {validate: {}}").replace("Widget", "Wigdet")),
    );
    test.rule().wait_for_message("is not served");
    wait_for_answer(&test, &sized("w", 2), 422);
    test.dry_run_create(sized("w", 1)).ok();
}

#[test]
fn a_rule_fails_and_names_the_flag_that_its_host_lacks() {
    let test = Test::start();
    test.rule().put(widget_webhooks("admission: {validate: {}}", VALIDATE));
    let host = test.host().start();
    assert!(
        test.rule().wait_for("Failed").message.starts_with("`admission` needs a host that runs with --webhook-listen")
    );
    host.kill();

    test.rule().put([
        ("rule.yaml", "api: {apiVersion: $GROUP/v1, kind: Sum, scope: Cluster}\nmodule: hook.js"),
        ("hook.js", ""),
    ]);
    let _host = test.host().args(Balancer::start().flags()).start();
    test.rule().wait_for_message("`api` needs a host that runs with --allow-api");
}

#[test]
fn diff_lists_the_objects_that_a_new_validate_would_refuse() {
    let test = Test::start();
    for (name, size) in [("even", 2), ("odd", 3)] {
        test.apply(sized(name, size));
    }
    test.apply(WIDGET.object("defaulted", "spec: {}"));
    let hooks = format!(
        "{VALIDATE} export const mutate = ({{object}}) => ({{object: {{...object, spec: {{size: 4, ...object.spec}}}}}})"
    );
    test.rule().put_folder(widget_webhooks(BOTH, &hooks));
    let mark = test.mark();
    let Output { code, stdout, stderr } = run(&test, &["diff", test.rule().folder().to_str().unwrap()]);
    let refused = |name| format!("Widget $NAMESPACE/{name}\n  would be refused: spec.size: must be odd\n\n");
    let expected =
        refused("defaulted") + &refused("even") + "0 parents: 0 updates, 0 deletes, 2 refusals, 0 failures\n";
    assert_eq!((code, stdout), (Some(1), test.expand(&expected)), "{stderr}");
    assert_eq!(test.writes_since(mark), NO_WRITES);
}

#[test]
fn a_call_that_fails_on_a_host_is_recorded_and_replays_with_what_it_looked_up() {
    let test = Test::start();
    test.apply(CONFIG_MAP.object("limits", "data: {size: three}"));
    let hook = "export function validate(request, {cluster}) { throw new Error(cluster.get('v1', 'ConfigMap', 'limits').data.size) }";
    test.rule().put(widget_webhooks("admission: {validate: {}}\nreads: [{apiVersion: v1, kind: ConfigMap}]", hook));
    let (balancer, recordings) = (Balancer::start(), test.dir().join("recordings"));
    let host = test.host().args(balancer.flags()).args(["--record".as_ref(), recordings.as_os_str()]).start();
    balancer.send_to(&[&host]);
    wait_for_answer(&test, &sized("w", 1), 500);
    assert!(host.terminate().success());

    let entries = |folder| std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let recording = entries(recordings)
        .filter(|path| path.is_dir())
        .flat_map(entries)
        .find(|path| path.to_str().unwrap().contains("-validate-w-"))
        .unwrap();
    let Output { stdout, stderr, .. } = Offline::new().run(["replay".as_ref(), recording.as_os_str()]);
    assert!(format!("{stdout}{stderr}").contains("Error: three"), "{stdout}{stderr}");
}
