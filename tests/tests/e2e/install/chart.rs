use std::{
    fs::File,
    io::{Read, Write},
    net::TcpStream,
    thread,
};

use wasmcontroller_control_plane::{cache_dir, tools};

use super::*;
use crate::{
    host::{complete, wait_until_synced},
    tenants::{add_tenant, finalizing_puppet},
};

const HOST: &str = "wasmcontroller";

fn helm(test: &Test, args: &[&str]) -> Command {
    let mut helm = Command::new(tools::HELM.program(&cache_dir().unwrap(), "helm").unwrap());
    helm.env_clear().env("HOME", test.dir()).current_dir(repository());
    helm.args(args).args(["--namespace", &test.host_namespace, "--kubeconfig"]).arg(test.control_plane().kubeconfig());
    helm
}

fn install(test: &Test, values: &[&str]) -> Value {
    test.apply(
        NAMESPACE.object(&test.host_namespace, "metadata: {labels: {pod-security.kubernetes.io/enforce: restricted}}"),
    );
    succeed(helm(test, &["install", HOST, "deploy/chart"]).args(values));
    test.get(DEPLOYMENT.named(HOST).in_namespace(&test.host_namespace))
}

/// The kubeconfig and the arguments of a Deployment's or a Job's Pod, which must pass the `restricted` level.
fn admit(test: &Test, workload: &Value) -> (PathBuf, Vec<String>) {
    let spec = &workload["spec"]["template"]["spec"];
    let create = |spec: &Value| {
        let path = format!("/api/v1/namespaces/{}/pods?dryRun=All", test.host_namespace);
        test.write("POST", &path, "application/json", POD.object("trial", json!({"spec": spec})))
    };
    let mut lax = spec.clone();
    lax["securityContext"] = json!({});
    test.eventually(
        "Pod Security to refuse",
        || create(&lax).body.to_string(),
        |reply| reply.contains("restricted:latest"),
    );
    create(spec).ok();

    let container = &spec["containers"][0];
    assert_eq!(container["securityContext"]["readOnlyRootFilesystem"], true);
    let args = serde_json::from_value(container["args"].clone()).unwrap();
    (kubeconfig_of(test, spec["serviceAccountName"].as_str().unwrap()), args)
}

fn start(test: &Test, deployment: &Value) -> Host {
    let (kubeconfig, args) = admit(test, deployment);
    let port = &deployment["spec"]["template"]["spec"]["containers"][0]["ports"][0]["containerPort"];
    // The builder gives the first two itself.
    assert_eq!(
        args[..3],
        ["run".to_owned(), format!("--namespace={}", test.host_namespace), format!("--listen=:{port}")]
    );
    test.host().kubeconfig(&kubeconfig).controllers(None).args(["--listen=127.0.0.1:0"]).args(&args[3..]).start()
}

/// Runs the command of the chart's Job while Helm waits for that. Returns the Job.
fn uninstall(test: &Test) -> Value {
    let mut uninstall = helm(test, &["uninstall", HOST]);
    let uninstall = thread::spawn(move || succeed(&mut uninstall));
    let job = test.wait_for(JOB.named("wasmcontroller-uninstall").in_namespace(&test.host_namespace));
    let (kubeconfig, args) = admit(test, &job);
    Offline::new().env("KUBECONFIG", kubeconfig).run(args).succeeds();
    complete(test, &job);
    uninstall.join().unwrap();
    job
}

fn probe(host: &Host, path: &str) -> String {
    let line = host.wait_for_log("listening");
    let port: String = line.split_once("127.0.0.1:").unwrap().1.chars().take_while(char::is_ascii_digit).collect();
    let (mut stream, mut reply) = (TcpStream::connect(format!("127.0.0.1:{port}")).unwrap(), String::new());
    stream
        .write_all(format!("GET {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n").as_bytes())
        .unwrap();
    stream.read_to_string(&mut reply).unwrap();
    reply
}

fn finalizers(object: &Value) -> usize {
    object["metadata"]["finalizers"].as_array().map_or(0, Vec::len)
}

#[test]
fn the_chart_runs_controllers_and_uninstalling_releases_their_parents() {
    let test = Test::start();
    let deployment = install(&test, &[]);
    let host = start(&test, &deployment);
    for kind in ["livenessProbe", "readinessProbe"] {
        let path = deployment["spec"]["template"]["spec"]["containers"][0][kind]["httpGet"]["path"].as_str().unwrap();
        test.eventually(kind, || probe(&host, path), |reply| reply.starts_with("HTTP/1.1 200"));
    }
    for (request, namespace) in [
        ("get /secrets", "$HOST_NAMESPACE"),
        ("create /pods", "$HOST_NAMESPACE"),
        ("update coordination.k8s.io/leases another", "$HOST_NAMESPACE"),
        ("list /configmaps", "$NAMESPACE"),
        ("impersonate /serviceaccounts", "$NAMESPACE"),
        ("impersonate /groups", ""),
        ("patch apiextensions.k8s.io/customresourcedefinitions", ""),
    ] {
        assert!(!may(&test, HOST, request, namespace), "{request} in {namespace}");
    }

    let rules = [test.rule(), test.rule_named("$RULE-own")];
    grant_and_put(&test, &rules[0], finalizing("config: {suffix: a}"));
    grant_and_put(&test, &rules[1], finalizing("config: {suffix: b}\nserviceAccount: own"));
    let broken = test.rule_named("$RULE-broken");
    broken.put([("rule.yaml", "parnt: {}")]);
    broken.wait_for("Failed");
    let parent = test.apply(WIDGET.object("w", ""));
    let children = ["w-a", "w-b"].map(|name| test.wait_for(CONFIG_MAP.named(name)));
    assert_eq!(finalizers(&test.get(&parent)), 2);
    for rule in &rules {
        rule.wait_for("Running");
        assert_eq!(finalizers(&test.get(rule.config_map())), 1);
    }

    // The host runs on, like a Pod that is slow to stop, and has lost the right to give up its Lease.
    let job = uninstall(&test);

    assert_eq!(finalizers(&test.get(&parent)), 0);
    for rule in rules.iter().chain([&broken]) {
        assert_eq!((finalizers(&test.get(rule.config_map())), rule.status()), (0, None));
    }
    assert!(children.iter().all(|child| test.find(child).is_some()));
    assert_eq!(test.find(CLUSTER_ROLE.named("wasmcontroller:$HOST_NAMESPACE")), None);
    test.wait_until_gone(&job);
}

#[test]
fn with_webhooks_the_charts_rights_serve_a_policy_and_uninstalling_removes_it() {
    let test = Test::start();
    let deployment = install(&test, &["--set=webhooks.enabled=true"]);
    let service = test.get(SERVICE.named("wasmcontroller-webhooks").in_namespace(&test.host_namespace));
    let (kubeconfig, mut args) = admit(&test, &deployment);
    assert_eq!(args.pop(), Some(format!("--webhook-listen=:{}", service["spec"]["ports"][0]["targetPort"])));
    assert_eq!(deployment["spec"]["replicas"], 2);
    let balancer = Balancer::start();
    let host = test.host().kubeconfig(&kubeconfig).controllers(None).args(balancer.flags()).args(&args[3..]).start();
    balancer.send_to(&[&host]);
    assert!(!may(&test, HOST, "patch admissionregistration.k8s.io/validatingwebhookconfigurations another", ""));

    let rule = widget_rule(
        "admission: {validate: {}}\nhooks: [validate]\nreads: [{apiVersion: v1, kind: Secret}]\nserviceAccount: own",
    );
    let hook =
        "export const validate = (request, {cluster, reject}) => cluster.get('v1', 'Secret', 'absent') ?? reject('no')";
    grant_and_put(&test, &test.rule(), [("rule.yaml", rule.as_str()), ("hook.js", hook)].into());
    assert!(!may(&test, "own", "patch test.example.com/widgets", "$NAMESPACE"));
    let wait_for_code =
        |code| test.eventually("a create", || test.dry_run_create(WIDGET.object("w", "")), |it| it.code == code);
    wait_for_code(422);
    test.rule().wait_for("Running");
    host.terminate();

    uninstall(&test);
    wait_for_code(201);
    assert_eq!(test.find(SECRET.named("wasmcontroller-ca").in_namespace(&test.host_namespace)), None);
}

#[test]
fn the_charts_rights_run_tenants_and_let_their_namespaces_go_and_uninstalling_releases_them() {
    let test = Test::start();
    let selector = test.expand("--set=tenants.namespaceSelector=$GROUP/tenant");
    let deployment = install(&test, &[&selector, "--set=tenants.parents={widgets.test.example.com}"]);
    let host = start(&test, &deployment);
    for request in ["get /secrets", "impersonate /serviceaccounts default", "create test.example.com/widgets"] {
        assert!(!may(&test, HOST, request, "$NAMESPACE"), "{request}");
    }
    let [deleted, kept] = ["deleted", "kept"].map(|name| {
        let tenant = add_tenant(&test, name);
        test.rule().of_tenant(&tenant).put(finalizing_puppet());
        tenant.apply(WIDGET.object("w", ""));
        wait_until_synced(&tenant);
        assert_eq!(finalizers(&tenant.get(WIDGET.named("w"))), 1);
        tenant
    });
    test.delete(NAMESPACE.named(deleted.namespace()));
    test.wait_until_gone(NAMESPACE.named(deleted.namespace()));

    host.terminate();
    uninstall(&test);
    let rule = test.rule().of_tenant(&kept);
    assert_eq!([kept.get(WIDGET.named("w")), kept.get(rule.config_map())].each_ref().map(finalizers), [0, 0]);
    assert_eq!(rule.status(), None);
}

#[test]
fn the_charts_rights_run_shards_and_are_enough_to_turn_them_off() {
    let test = Test::start();
    let deployment = install(&test, &["--set=replicas=2,shards=2"]);
    let sharded = [(); 2].map(|()| start(&test, &deployment));
    grant_and_put(&test, &test.rule(), finalizing("config: {suffix: a}\nserviceAccount: own"));
    test.apply(WIDGET.object("w", ""));
    assert!(test.wait_for(CONFIG_MAP.named("w-a"))["metadata"]["labels"]["wasmcontroller.dev/bucket"].is_string());
    sharded.iter().for_each(|replica| drop(replica.wait_for_log("took shard")));

    succeed(&mut helm(&test, &["upgrade", HOST, "deploy/chart", "--reuse-values", "--set=shards=0"]));
    let _host = start(&test, &test.get(&deployment));
    sharded.iter().for_each(|replica| assert!(replica.terminate().success()));
    assert!(sharded.iter().all(|replica| !replica.log().contains("forbidden")));
    assert_eq!(crate::shards::holders(&test, 2), [""; 2]);
    test.apply(WIDGET.object("x", ""));
    assert!(test.wait_for(CONFIG_MAP.named("x-a"))["metadata"]["labels"]["wasmcontroller.dev/bucket"].is_null());
}

#[test]
fn the_strictest_values_need_nothing_cluster_wide() {
    let test = Test::start();
    let values = "--set=watchCRDs=false,requireServiceAccount=true,logFormat=json,extraArgs={--max-timeout=9s}";
    let deployment = install(&test, &[values]);
    assert_eq!(test.find(CLUSTER_ROLE.named("wasmcontroller:$HOST_NAMESPACE")), None);
    let host = start(&test, &deployment);

    test.rule_named("$RULE-bare").put(finalizing(""));
    test.rule_named("$RULE-bare").wait_for_message("serviceAccount");
    grant_and_put(&test, &test.rule(), finalizing("config: {suffix: a}\nserviceAccount: own"));
    test.apply(WIDGET.object("w", ""));
    test.wait_for(CONFIG_MAP.named("w-a"));
    assert!(serde_json::from_str::<Value>(&host.wait_for_log("listening")).unwrap().is_object());

    let typo = helm(&test, &["template", "deploy/chart", "--set=replica=2"]).output().unwrap();
    assert!(!typo.status.success() && String::from_utf8_lossy(&typo.stderr).contains("replica"), "{typo:?}");
}

#[test]
fn the_charts_keys_reach_the_host_through_its_pod_and_a_private_one_is_refused() {
    let (test, registry, key) = (Test::start(), Registry::start(), Cosign::V3.generate_key());
    let set_key = |index, file: PathBuf| format!("--set-file=verifyKeys[{index}]={}", file.display());
    for (value, cause) in [
        (set_key(0, key.private_file()), "verifyKeys has a private key"),
        ("--set=verifyKeys={cosign.pub}".into(), "--set-file"),
        ("--set=requireSigned=true".into(), "requireSigned needs verifyKeys"),
    ] {
        let refusal = helm(&test, &["template", "deploy/chart", &value]).output().unwrap();
        assert!(!refusal.status.success() && String::from_utf8_lossy(&refusal.stderr).contains(cause), "{refusal:?}");
    }

    let older_key = Cosign::V3.generate_key();
    let keys = [set_key(0, older_key.public_file()), set_key(1, key.public_file())];
    let deployment = install(&test, &[&keys[0], &keys[1], "--set=requireSigned=true"]);
    let (kubeconfig, args) = admit(&test, &deployment);
    // There is no kubelet, so the test writes the file that the volume describes.
    let pod = &deployment["spec"]["template"];
    let (volume, mount) = (&pod["spec"]["volumes"][1], &pod["spec"]["containers"][0]["volumeMounts"][1]);
    assert_eq!(volume["name"], mount["name"]);
    let item = &volume["downwardAPI"]["items"][0];
    let annotation = item["fieldRef"]["fieldPath"].as_str().unwrap().split('\'').nth(1).unwrap();
    let content = pod["metadata"]["annotations"][annotation].as_str().unwrap();
    std::fs::write(test.dir().join(item["path"].as_str().unwrap()), content).unwrap();
    let args = args[3..].iter().map(|arg| arg.replace(mount["mountPath"].as_str().unwrap(), "."));
    let host = test.host().kubeconfig(&kubeconfig).controllers(None).private_cache();
    let _host = host.args(args).args(["--plain-http", &registry.host]).start();

    test.rule_named("$RULE-script").put(finalizing(""));
    test.rule_named("$RULE-script").wait_for_message("only signed modules");
    let (module, digest) = registry.push("1");
    key.sign(&registry, &digest);
    let rule = widget_rule("namespaces: [$NAMESPACE]").replace("hook.js", &module);
    grant_and_put(&test, &test.rule(), Files::new().with("rule.yaml", rule));
    assert_eq!(test.rule().wait_for("Running").message, format!("the module is {digest}"));
}

#[test]
fn an_endpoint_works_with_the_charts_allow_list_and_the_rights_that_rbac_prints() {
    let (test, service) = (Test::start(), Service::start());
    let deployment = install(&test, &[&format!("--set=allowHttp={{*.svc,{}}}", service.address())]);
    let _host = start(&test, &deployment);
    test.in_namespace(&test.host_namespace).apply(SECRET.object("dns", "stringData: {token: of-rule}"));
    test.apply(SECRET.object("w-login", "stringData: {user: of-parent}"));
    let headers = "{X-Token: {secret: dns, key: token}, X-User: {parentSecret: '{name}-login', key: user}}";
    let endpoints = format!("endpoints: {{dns: {{url: '{}', headers: {headers}}}}}", service.url());
    let rule = widget_rule(&format!("namespaces: [$NAMESPACE]\nserviceAccount: own\n{endpoints}"));
    let body = "return {status: {code: context.http.get('dns', 'records/w').status}}";
    grant_and_put(&test, &test.rule(), controller(&rule, body));

    test.apply(WIDGET.object("w", ""));
    test.wait_for_match(WIDGET.named("w"), "status: {code: 404}");
    let headers = &service.calls()[0].headers;
    assert_eq!([&headers["x-token"], &headers["x-user"]], ["of-rule", "of-parent"]);
    assert!(!may(&test, "own", "get /secrets other", &test.host_namespace));
}

#[test]
fn after_the_plain_manifest_and_all_rights_are_deleted_release_frees_the_namespace() {
    let mut test = Test::start();
    test.host_namespace = HOST.into();
    let manifest = repository().join("deploy/wasmcontroller.yaml");
    succeed(kubectl(&test).args(["apply", "--filename"]).arg(&manifest));
    let host = start(&test, &test.get(DEPLOYMENT.named(HOST).in_namespace(HOST)));
    let granted = grant_and_put(&test, &test.rule(), finalizing("config: {suffix: a}\nserviceAccount: own"));
    let parent = test.apply(WIDGET.object("w", ""));
    test.wait_for(CONFIG_MAP.named("w-a"));
    test.rule().wait_for("Running");

    host.kill();
    granted.iter().for_each(|object| test.delete(object));
    succeed(kubectl(&test).args(["delete", "--wait=false", "--ignore-not-found", "--filename"]).arg(&manifest));
    test.delete(&parent);
    test.wait_until_gone(test.rule().status_config_map());
    assert_eq!([test.get(&parent), test.get(test.rule().config_map())].each_ref().map(finalizers), [1, 1]);

    Offline::new().env("KUBECONFIG", test.kubeconfig()).run(["release", "--all", "--namespace", HOST]).succeeds();
    test.wait_until_gone(&parent);
    test.wait_until_gone(NAMESPACE.named(HOST));
}

#[test]
fn releasing_all_waits_for_the_leader_and_names_a_rule_that_it_may_not_release() {
    let test = Test::start();
    test.rule().put(finalizing("config: {suffix: a}"));
    let host = test.host().args(["--leader-elect"]).start();
    let parent = test.apply(WIDGET.object("w", ""));
    test.wait_for(CONFIG_MAP.named("w-a"));
    test.rule().wait_for("Running");

    test.allow_only("[]");
    let (args, log) = (["release", "--all", "--namespace", &test.host_namespace], test.dir().join("release.log"));
    let user = Offline::new().env("KUBECONFIG", test.kubeconfig());
    let mut without_rights = user.command();
    without_rights.args(args).stderr(File::create(&log).unwrap());
    let mut waiting = test.control_plane().process_group().spawn(&mut without_rights).unwrap();
    let said = || fs::read_to_string(&log).unwrap();
    test.eventually("release to wait", said, |said| said.contains("waiting for the host"));
    assert!(host.terminate().success());
    assert_eq!(waiting.wait().unwrap().code(), Some(1));
    assert!(said().contains(&test.expand("could not release the rule $RULE: widgets")), "{}", said());
    assert_eq!(finalizers(&test.get(&parent)), 1);

    Offline::new().env("KUBECONFIG", test.control_plane().kubeconfig()).run(args).succeeds();
    assert_eq!([test.get(&parent), test.get(test.rule().config_map())].each_ref().map(finalizers), [0, 0]);
}
