//! What a tenant's rule may say, and whose rights and credentials it has.

use super::*;
use crate::host::{config_map, controller, respond, wait_for_condition, wait_until_synced, want, widget};

#[test]
fn two_tenants_and_the_administrator_use_one_name_and_each_acts_only_at_home() {
    let test = Test::start();
    let files = |owner: &str, rest: &str| {
        let rule = widget_rule(&format!("{CONFIG_MAPS}\n{rest}"));
        controller(&rule, &format!("return {{children: [configMap('by-{owner}', {{}})]}}"))
    };
    let tenants = ["shop", "bank"].map(|name| (name, add_tenant(&test, name)));
    test.rule().put(files("admin", "namespaces: [$NAMESPACE, $NAMESPACE-shop]"));
    for (name, tenant) in &tenants {
        test.rule().of_tenant(tenant).put(files(name, "serviceAccount: default"));
        tenant.apply(WIDGET.object("w", ""));
    }
    test.apply(WIDGET.object("w", ""));
    let host = host(&test).args(["--listen=127.0.0.1:0"]).start();

    let [(_, shop), (_, bank)] = &tenants;
    let child = |api: &Api, name: &str| api.wait_for(CONFIG_MAP.named(name));
    let children = [child(shop, "by-admin"), child(shop, "by-shop"), child(bank, "by-bank")];
    let [by_admin, by_shop, by_bank] = children.each_ref().map(managed_by);
    assert_eq!(by_admin, test.rule().name);
    assert!(by_shop != by_bank && [by_shop, by_bank].iter().all(|it| it.starts_with(&test.expand("$RULE."))));
    child(&test, "by-admin");
    assert_eq!(test.names(CONFIG_MAP), ["by-admin"]);
    assert_eq!([shop.find(CONFIG_MAP.named("by-bank")), bank.find(CONFIG_MAP.named("by-shop"))], [None, None]);

    let status = test.rule().of_tenant(bank).wait_for("Running");
    assert!(status.message.contains("`serviceAccount` is ignored"), "{status:?}");
    let requests = test.requests_since(Mark::START);
    let as_bank: Vec<_> = requests.iter().filter(|it| it.impersonated == user_of(bank)).collect();
    assert!(as_bank.iter().any(|it| **it == "patch configmaps by-bank 201"), "{as_bank:?}");
    let is_discovery = |request: &Audited| ["", "customresourcedefinitions"].contains(&request.resource.as_str());
    assert!(as_bank.iter().all(|it| is_discovery(it) || it.namespace == bank.namespace()), "{as_bank:?}");
    let as_host = requests.iter().filter(|it| it.namespace == bank.namespace() && it.impersonated.is_empty());
    assert!(as_host.clone().all(|it| it.resource == "configmaps" && it.name != "by-bank"), "{as_host:?}");

    let series = test.expand(r#"wasmcontroller_syncs_total{rule="$NAMESPACE-bank/$RULE"}"#);
    assert!(host.http_get("/metrics").1.contains(&series));
}

#[test]
fn what_a_tenant_may_not_have_is_refused_at_load_by_its_key() {
    let test = Test::start();
    let tenant = add_tenant(&test, "shop");
    let balancer = Balancer::start();
    let _host = host(&test).args(balancer.flags()).args(["--allow-api", "--allow-http=dns.example.com"]).start();
    let rule = test.rule().of_tenant(&tenant);

    let with_rule = |text: &str| puppet("").with("rule.yaml", text);
    let api = "api: {apiVersion: $GROUP/v1, kind: Census, scope: Cluster}\nmodule: hook.js";
    let schema = "parent: {apiVersion: $GROUP/v1, kind: Gadget, schema: {spec: {size: integer}}}\nmodule: hook.js";
    for (files, expected) in [
        (puppet("admission: {validate: {}}"), "rule.yaml:3: a tenant's rule may not have `admission`"),
        (puppet("conversion: true"), "`conversion` needs the CRD"),
        (
            puppet("children: [{apiVersion: v1, kind: Namespace}]"),
            "`children`: a tenant's rule may not use Namespace.v1",
        ),
        (with_rule("parent: {apiVersion: v1, kind: Node}\nmodule: hook.js"), "`parent`: a tenant's rule may not use"),
        (with_rule(api), "may not have `api`"),
        (with_rule(schema), "may not have `parent.schema`"),
        (puppet("").with("crd.yaml", test.crd("Gadget").to_string()), "crd.yaml: a tenant's controller may not have"),
        (with_rule(&widget_rule("").replace("hook.js", "file:a.wasm")), "a `module` that starts with `file:`"),
        (puppet("children: [{apiVersion: v1, kind: Secret, anyNamespace: true}]"), "may not have `anyNamespace`"),
        (puppet("namespaces: [$NAMESPACE]"), "than its own under `namespaces`"),
        (puppet("reads: [{apiVersion: v1, kind: Secret, anyNamespace: true}]"), "may not have `anyNamespace`"),
        (puppet("reads: [{apiVersion: v1, kind: Node}]"), "`reads`: a tenant's rule may not use Node.v1"),
        (puppet("endpoints: {dns: {url: 'https://dns.example.com'}}"), "`endpoints` needs a host that runs with"),
    ] {
        rule.put(files);
        assert_eq!(rule.wait_for_message(expected).state, "Failed");
    }
    let writes = test.writes_since(Mark::START);
    assert!(writes.iter().all(|it| !it.namespace.is_empty()), "{writes:?}");
}

#[test]
fn a_rule_has_the_rights_of_its_namespaces_account_and_only_in_that_namespace() {
    let test = Test::start();
    let (shop, bank) = (add_tenant(&test, "shop"), add_tenant(&test, "bank"));
    // Even a generous administrator's binding does not take the rule out of its namespace.
    let subject = json!({"kind": "ServiceAccount", "name": ACCOUNT, "namespace": shop.namespace()});
    let binding = json!({"subjects": [subject], "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"}});
    bank.apply(ROLE_BINDING.object("shop", binding));
    bank.apply(SECRET.object("s", "stringData: {a: of-bank}"));

    // The administrator's rule fills the host's cache with the very Secrets.
    const READS: &str = "children: [{apiVersion: v1, kind: ConfigMap}]\nreads: [{apiVersion: v1, kind: Secret}]";
    test.rule_named("$RULE-admin").put(controller(&widget_rule(READS), "return {}"));
    let body = "return spec.peek ? {status: {seen: cluster.get('v1', 'Secret', 's', spec.peek)}} : spec";
    let rule = test.rule().of_tenant(&shop);
    rule.put(controller(&widget_rule(READS), body));
    let _host = host(&test).start();
    test.rule_named("$RULE-admin").wait_for("Running");
    assert!(rule.wait_for("Failed").message.contains("cannot list secrets"));

    test.rule_named("$RULE-admin").remove();
    grant(&shop, "widgets, widgets/status, configmaps, events, secrets");
    rule.wait_for("Running");
    respond(&shop, json!({"peek": bank.namespace()}));
    shop.wait_for_warning(widget(), "anyNamespace");
    assert_eq!(shop.get(widget())["status"]["seen"], Value::Null);

    let mut abroad = config_map("abroad", "{}");
    abroad["metadata"]["namespace"] = bank.namespace().into();
    want(&shop, &[&abroad]);
    wait_for_condition(&shop, widget(), "Synced", "False");
    want(&shop, &[&config_map("at-home", "{}")]);
    wait_until_synced(&shop);
    let requests = test.requests_since(Mark::START);
    assert!(!requests.iter().any(|it| it.impersonated == user_of(&shop) && it.namespace == bank.namespace()));
}

#[test]
fn an_endpoint_needs_the_tenants_own_allow_list_and_gets_only_the_tenants_secrets() {
    let (test, service, admins_service) = (Test::start(), Service::start(), Service::start());
    let tenant = add_tenant(&test, "shop");
    grant(&tenant, "widgets, widgets/status, configmaps, events, secrets");
    test.in_namespace(&test.host_namespace).apply(SECRET.object("dns", "stringData: {token: of-admin}"));
    tenant.apply(SECRET.object("dns", "stringData: {token: of-tenant}"));
    let flags = [format!("--allow-tenant-http={}", service.address()), admins_service.allow_flag()];
    let _host = host(&test).args(flags).start();
    let calling = |service: &Service| {
        let endpoint = format!("{{url: '{}', headers: {{X-Token: {{secret: dns, key: token}}}}}}", service.url());
        let body = "return {status: {code: context.http.get('dns', 'records/w').status}}";
        controller(&widget_rule(&format!("endpoints: {{dns: {endpoint}}}")), body)
    };
    let rule = test.rule().of_tenant(&tenant);
    tenant.apply(WIDGET.object("w", ""));

    rule.put(calling(&admins_service));
    assert_eq!(rule.wait_for_message("--allow-tenant-http").state, "Failed");
    rule.put(calling(&service));
    tenant.wait_for_match(widget(), "status: {code: 404}");
    assert_eq!(service.calls()[0].headers["x-token"], "of-tenant");
    assert!(admins_service.calls().is_empty());
}

#[test]
fn a_private_module_that_others_have_pulled_needs_the_tenants_own_credentials() {
    let (test, registry, offline) = (Test::start(), Registry::with_password(), Offline::new());
    let login = registry.docker_config(Registry::PASSWORD);
    offline.write("config.json", &login);
    offline.write("site.wasm", versioned_module("1"));
    let docker_config = offline.dir().to_owned();
    let push = ["push", "site.wasm", &format!("{}/team/site:v1", registry.host), "--plain-http", &registry.host];
    let offline = offline.env("DOCKER_CONFIG", ".");
    let pinned = offline.run(push).succeeds();
    let rule_yaml = widget_rule(CONFIG_MAPS).replace("hook.js", pinned.trim());

    // The administrator pulls it with the host's own login, and one tenant with its Secret.
    let (shop, bank) = (add_tenant(&test, "shop"), add_tenant(&test, "bank"));
    grant(&bank, "widgets, widgets/status, configmaps, events, secrets");
    let secret = json!({"type": "kubernetes.io/dockerconfigjson", "stringData": {".dockerconfigjson": login}});
    for api in [&bank, &test.in_namespace(&test.host_namespace)] {
        api.apply(SECRET.object("login", &secret));
    }
    test.rule().put([("rule.yaml", &rule_yaml)]);
    test.rule().of_tenant(&bank).put([("rule.yaml", format!("{rule_yaml}\npullSecret: login"))]);
    let host = host(&test).private_cache().env("DOCKER_CONFIG", docker_config);
    let _host = host.args(["--plain-http", &registry.host]).start();
    test.rule().wait_for("Running");
    test.rule().of_tenant(&bank).wait_for("Running");

    let rule = test.rule().of_tenant(&shop);
    rule.put([("rule.yaml", &rule_yaml)]);
    assert_eq!(rule.wait_for_message("denied access").revision, "");
    grant(&shop, "widgets, widgets/status, configmaps, events, secrets");
    rule.put([("rule.yaml", format!("{rule_yaml}\npullSecret: login"))]);
    assert_eq!(rule.wait_for_message("Secret $NAMESPACE-shop/login: it does not exist").revision, "");
}
