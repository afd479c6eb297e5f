//! The commands and manifests of the README and the docs, run as they are printed.

use std::{collections::HashMap, env, fs};

use wasmcontroller_tests::*;

/// The fenced blocks of one language in one section of a page.
pub fn blocks(page: &str, heading: &str, language: &str) -> String {
    let page = fs::read_to_string(repository().join(page)).unwrap();
    let section = page.split("\n## ").find(|section| section.starts_with(heading)).unwrap();
    section.split("```").skip(1).step_by(2).filter_map(|block| block.strip_prefix(language)).collect()
}

/// Runs a script in `offline`'s folder, as the test's user, with kubectl and wasmcontroller on its `PATH`.
#[track_caller]
pub fn run_script(test: &Test, offline: &Offline, script: &str) {
    let kubectl = test.control_plane().kubectl().unwrap();
    let programs = [binary(), kubectl.get_program().into()].map(|program| program.parent().unwrap().to_owned());
    let path = env::join_paths(programs.into_iter().chain(env::split_paths(&env::var_os("PATH").unwrap()))).unwrap();
    let output = std::process::Command::new("bash")
        .args(["-e", "-o", "pipefail", "-c", &test.expand(script)])
        .current_dir(offline.dir())
        .env_clear()
        .envs([("PATH", path), ("HOME", offline.dir().into()), ("KUBECONFIG", test.kubeconfig().into())])
        .env("WASMCONTROLLER_CACHE_DIR", shared_cache())
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
}

#[test]
fn the_tutorial_goes_from_new_to_a_live_controller_and_the_first_example_works() {
    let test = Test::start_private();
    let offline = Offline::new();
    offline.write("free-tier.yaml", blocks("README.md", "A controller", "yaml"));
    let first_example = "kubectl apply -f free-tier.yaml
        kubectl label namespace $NAMESPACE tier=free
        kubectl wait --for=create --namespace $NAMESPACE resourcequota/free-tier --timeout=2m";
    let tutorial = blocks("README.md", "Tutorial", "sh");
    run_script(&test, &offline, &format!("trap 'kill $!' EXIT\n{tutorial}\n{first_example}"));
    assert_eq!(test.in_namespace("default").get(DEPLOYMENT.named("sample"))["spec"]["replicas"], 2);
}

/// Every shell command of a page, in order.
fn all_commands(page: &str) -> String {
    let page = fs::read_to_string(repository().join(page)).unwrap();
    page.split("```").skip(1).step_by(2).filter_map(|block| block.strip_prefix("sh")).collect()
}

/// The tutorial as one script. A block that is not shell writes or edits the last file that the text above it names.
fn tutorial() -> String {
    let page = fs::read_to_string(repository().join("docs/tutorial.md")).unwrap();
    let parts: Vec<&str> = page.split("```").collect();
    let (mut script, mut files) = (String::new(), HashMap::<&str, String>::new());
    for pair in parts.chunks_exact(2) {
        let (language, block) = pair[1].split_once('\n').unwrap();
        if language == "sh" {
            script += block;
            continue;
        }
        let name = pair[0].rsplit('`').find(|word| word.starts_with("greeter/")).unwrap();
        let content = if language == "diff" { with_diff(&files[name], block) } else { block.to_owned() };
        script += &format!("cat > {name} <<'END'\n{content}END\n");
        files.insert(name, content);
    }
    script
}

/// The hunks have no line numbers, so each must fit in exactly one place.
fn with_diff(original: &str, diff: &str) -> String {
    let mut text = format!("\n{original}");
    for hunk in diff.split("@@\n") {
        let without = |sign: char| -> String {
            hunk.lines().filter(|line| !line.starts_with(sign)).map(|line| format!("\n{}", &line[1..])).collect()
        };
        let (old, new) = (without('+') + "\n", without('-') + "\n");
        assert_eq!(text.matches(&old).count(), 1, "{hunk}");
        text = text.replace(&old, &new);
    }
    text.split_off(1)
}

#[test]
fn the_manuals_tutorial_and_the_how_tos_that_carry_on_from_it_run() {
    let (test, offline) = (Test::start_private(), Offline::new());
    let how_tos = ["investigate", "pause", "approve-deletes", "rename"];
    let script = tutorial() + &how_tos.map(|page| all_commands(&format!("docs/how-to/{page}.md"))).concat();
    run_script(&test, &offline, &format!("trap 'kill $!' EXIT\nset -x\n{script}"));
}

#[test]
fn the_gitops_example_is_applied_edited_reverted_approved_and_deleted() {
    let (test, offline) = (Test::start_private(), Offline::new());
    let set_up = format!(
        "trap 'kill $!' EXIT
         set -x
         git config --global user.name test && git config --global user.email test@example.com
         kubectl create namespace wasmcontroller
         wasmcontroller run --namespace wasmcontroller &
         cp -R '{}' repository && cd repository",
        repository().join("examples/gitops").display()
    );
    // In a list joined by `&&`, a failure would not end the script.
    run_script(&test, &offline, &format!("{set_up}\n{}", all_commands("docs/how-to/gitops.md")).replace(" && ", "\n"));
}

const OUTSIDE: &str = "docs/how-to/outside.md";

/// The controller of that page, with the hook of one of its sections.
fn write_record_controller(offline: &Offline, hook_section: &str) {
    offline.write("record/rule.yaml", blocks(OUTSIDE, "Name the service", "yaml"));
    offline.write("record/crd.yaml", blocks(OUTSIDE, "Define the kind", "yaml"));
    offline.write("record/hook.js", blocks(OUTSIDE, hook_section, "js"));
}

#[test]
fn the_controller_for_something_outside_passes_its_case_renders_and_is_applied() {
    let (test, offline) = (Test::start_private(), Offline::new());
    write_record_controller(&offline, "Write the hook");
    offline.write("record/tests/life-cycle.yaml", blocks(OUTSIDE, "Test it", "yaml"));
    let set_up = "kubectl create namespace wasmcontroller\nTOKEN=token\nexec >output";
    let may_read_token = "kubectl auth can-i get secret/dns --namespace wasmcontroller \
        --as system:serviceaccount:wasmcontroller:wasmcontroller";
    let wait_for_right = format!("timeout 60 sh -c 'until {may_read_token}; do sleep 0.1; done'");
    run_script(&test, &offline, &format!("{set_up}\n{}\n{wait_for_right}", all_commands(OUTSIDE)));

    let output = fs::read_to_string(offline.dir().join("output")).unwrap();
    assert!(output.contains("ok   record/life-cycle") && output.contains("PUT dns/records/www.default"), "{output}");
}

#[test]
fn the_hook_for_a_service_with_its_own_ids_deletes_even_a_record_whose_id_it_never_saw() {
    const CASE: &str = "
steps:
  - apply: {apiVersion: dns.example.com/v1, kind: Record, metadata: {name: www}, spec: {ip: 192.0.2.1}}
    answers: {POST dns/records: {status: 201, json: {id: 7}}}
    requests: [POST dns/records]
    expect: {Record/www: {status: {id: '7'}}}
  - delete: Record/www
    requests: [DELETE dns/records/7]
    absent: Record/www
  - apply: {apiVersion: dns.example.com/v1, kind: Record, metadata: {name: mail}, spec: {ip: 192.0.2.2}}
    answers: {POST dns/records: {error: the connection was reset}}
    error: the connection was reset
  - delete: Record/mail
    answers: {POST dns/records: {status: 201, json: {id: 8}}}
    requests: [POST dns/records, DELETE dns/records/8]
    absent: Record/mail
  - apply: {apiVersion: dns.example.com/v1, kind: Record, metadata: {name: typo}, spec: {ip: '192'}}
    answers: {POST dns/records: {status: 422}}
    error: status 422
  - delete: Record/typo
    absent: Record/typo";
    let offline = Offline::new();
    write_record_controller(&offline, "If the service makes up its own ids");
    offline.write("record/tests/ids.yaml", CASE);
    let report = offline.run(["test", "record"]).succeeds();
    assert!(report.contains("ok   record/ids"), "{report}");
}

#[test]
fn the_how_tos_for_webhooks_run() {
    let (test, offline) = (Test::start_private(), Offline::new());
    let pages = ["admission", "versions", "computed"].map(|page| format!("docs/how-to/{page}.md"));
    for (page, file, section, language) in [
        (0, "replicas/rule.yaml", "Write the policy", "yaml"),
        (0, "replicas/hook.js", "Write the policy", "js"),
        (1, "pool/rule.yaml", "Add the version", "yaml"),
        (1, "pool/crd.yaml", "Define both", "yaml"),
        (1, "pool/hook.js", "Convert between", "js"),
        (2, "census/rule.yaml", "Write it", "yaml"),
        (2, "census/hook.js", "Write it", "js"),
    ] {
        offline.write(file, blocks(&pages[page], section, language));
    }
    test.apply(NAMESPACE.object("wasmcontroller", ""));
    let balancer = Balancer::start();
    let host = test.host().in_namespace("wasmcontroller").args(balancer.flags()).args(["--allow-api"]).start();
    balancer.send_to(&[&host]);
    run_script(&test, &offline, &format!("exec >output\n{}", pages.map(|page| all_commands(&page)).concat()));

    let output = fs::read_to_string(offline.dir().join("output")).unwrap();
    for expected in [
        "spec.replicas: must be at most 10",
        r#"{"replicas":3}"#,
        "kubectl patch crd pools.example.com",
        "PODS\ndefault ",
        "removed the APIService of census.example.com/v1",
    ] {
        assert!(output.contains(expected), "{expected} is not in {output}");
    }
}

/// The smoke test runs the `helm upgrade` before these.
#[test]
fn the_how_to_for_tenants_runs_and_the_team_needs_only_the_role_edit() {
    const PAGE: &str = "docs/how-to/tenants.md";
    let (test, offline) = (Test::start_private(), Offline::new());
    let _host = test.host().args(["--tenant-namespaces=wasmcontroller.dev/tenant=true"]).start();
    offline.write("budgets.yaml", blocks(PAGE, "Run a controller", "yaml"));
    let as_member = format!(
        "kubectl create rolebinding team --namespace team-a --clusterrole edit --user member
         account=system:serviceaccount:team-a:wasmcontroller-tenant
         timeout 60 sh -c \"until kubectl auth can-i create events.events.k8s.io -n team-a --as $account; do sleep 0.1; done\"
         kubectl config view --raw -o json | sed 's/\"user\": {{/&\"as\": \"member\",/' >member.kubeconfig
         export KUBECONFIG=member.kubeconfig
         timeout 60 sh -c 'until kubectl auth can-i create deployments --namespace team-a; do sleep 0.1; done'
         if kubectl get configmaps --namespace {}; then exit 1; fi",
        test.host_namespace
    );
    let script = [blocks(PAGE, "Add a tenant", "sh"), as_member, blocks(PAGE, "Run a controller", "sh")];
    run_script(&test, &offline, &script.join("\n"));
}
