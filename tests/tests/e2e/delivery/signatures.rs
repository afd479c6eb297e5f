//! A host with `--verify-key`: what it refuses, and what runs on meanwhile.

use std::fs;

use wasmcontroller_control_plane::{cache_dir, tools::COSIGN_3};
use wasmcontroller_tests::*;

use super::{assert_still_running, rule, start, wait_for_version};
use crate::manual::{blocks, run_script};

fn host_with_key(test: &Test, registry: &str, key: &CosignKey) -> HostBuilder {
    test.host().private_cache().args(["--plain-http", registry, "--verify-key"]).args([key.public_file()])
}

fn refusals_leave_the_accepted_revision_running(cosign: Cosign, mut registry: Registry) {
    let (test, key, other_key) = (start(), cosign.generate_key(), cosign.generate_key());
    let [first, wrong_key, copied, attested] = ["1", "2", "3", "4"].map(|version| registry.push(version).1);
    key.sign(&registry, &first);
    other_key.sign(&registry, &wrong_key);
    key.copy_signature(&registry, &first, &copied);
    key.attest(&registry, &attested);
    let address = registry.host.clone();
    let use_module =
        |digest: &str| test.rule().put([("rule.yaml", rule(&format!("oci://{address}/team/site@{digest}")))]);
    use_module(&first);
    let mut host = host_with_key(&test, &address, &key).args(["--require-signed"]).start();
    wait_for_version(&test, "1");

    for (digest, found) in [
        (&wrong_key, "a signature that none of the keys verifies"),
        (&copied, "a signature of another digest"),
        (&attested, if cosign == Cosign::V2 { "no signature" } else { "an attestation" }),
    ] {
        use_module(digest);
        test.rule().wait_for_message(&format!("{digest} is not signed with a key of --verify-key: found {found}"));
        assert_still_running(&test, "1");
    }
    // Nobody edits the rule: a retry finds the new signature.
    key.sign(&registry, &attested);
    wait_for_version(&test, "4");
    let copy = || test.get(test.rule().accepted_copy()).to_string();
    test.eventually("the accepted copy", copy, |copy| copy.contains(&attested));

    host.kill();
    registry.stop();
    let signature = |digest: &str| test.dir().join("cache/oci/signatures").join(digest.trim_start_matches("sha256:"));
    fs::copy(signature(&attested), signature(&first)).unwrap();
    use_module(&first);
    host.restart();
    test.rule().wait_for_message("the cached module is refused: it has a signature of another digest");
    assert_still_running(&test, "4");

    drop(host);
    let _host = host_with_key(&test, &address, &other_key).start();
    let status = test.rule().wait_for_message("the accepted revision does not load either");
    assert_eq!(status.message.matches("a signature that none of the keys verifies").count(), 2, "{status:?}");
}

#[test]
fn with_cosign_2_and_no_referrers_api_refusals_leave_the_accepted_revision_running() {
    refusals_leave_the_accepted_revision_running(Cosign::V2, Registry::start());
}

#[test]
fn with_cosign_3_and_the_referrers_api_refusals_leave_the_accepted_revision_running() {
    refusals_leave_the_accepted_revision_running(Cosign::V3, Registry::with_referrers_api());
}

#[test]
fn a_tag_that_moves_after_its_check_runs_the_module_that_was_checked() {
    let (test, registry, key) = (start(), Registry::start(), Cosign::V3.generate_key());
    let ((_, signed), (_, unsigned)) = (registry.push("signed"), registry.push("unsigned"));
    key.sign(&registry, &signed);
    let front = registry.with_moving_tag(&signed, &unsigned);
    test.rule().put([("rule.yaml", rule(&format!("oci://{}/team/site:v1", front.address)))]);
    let mut host = host_with_key(&test, &front.address.to_string(), &key).start();
    wait_for_version(&test, "signed");
    test.wait_for(test.rule().accepted_copy());

    host.restart();
    test.rule().wait_for_message(&format!("{unsigned} is not signed"));
    assert_still_running(&test, "signed");
}

#[test]
fn require_signed_refuses_every_source_but_a_registry_and_a_key_alone_does_not() {
    let (test, key, module) = (start(), Cosign::V3.generate_key(), versioned_module("1"));
    let files = || Files::new().with("rule.yaml", rule("site.wasm")).with("site.wasm", &module);
    let with_key = test.host().args(["--verify-key"]).args([key.public_file()]);
    test.rule().put(files());
    let host = with_key.clone().start();
    wait_for_version(&test, "1");
    test.wait_for(test.rule().accepted_copy());
    drop(host);

    let [script, folder, file, self_contained] =
        ["script", "folder", "file", "whole"].map(|form| test.rule_named(&format!("$RULE-{form}")));
    script.put([("rule.yaml", rule("hook.js")), ("hook.js", "export const sync = () => ({})".into())]);
    folder.put_folder(files());
    file.put([("rule.yaml", rule("file:site.wasm"))]);
    fs::write(test.controllers_dir().join("site.wasm"), &module).unwrap();
    let rule_yaml = fs::read(folder.folder().join("rule.yaml")).unwrap();
    let whole = wasmcontroller_bundle::embed(&module, &rule_yaml, None).unwrap();
    fs::write(test.controllers_dir().join(format!("{}.wasm", self_contained.name)), whole).unwrap();

    let host = with_key.args(["--require-signed"]).start();
    for rule in [test.rule(), script, folder, file, self_contained] {
        assert_eq!(rule.wait_for_message("this host runs only signed modules").state, "Failed", "{}", rule.name);
    }
    host.wait_for_log("ConfigMap $RULE.accepted: this host runs only signed modules");
}

#[test]
fn the_how_to_runs_as_it_is_printed() {
    let (test, offline, registry) = (start(), Offline::new(), Registry::with_tls());
    offline.write("website/rule.yaml", test.expand(&(rule("website.wasm") + "name: $RULE\n")));
    offline.write("website/website.wasm", versioned_module("1"));
    // With the registry for a proxy, cosign could reach nothing else even if it tried.
    let set_up = format!(
        r#"trap 'kill $!' EXIT
           export COSIGN_PASSWORD= SSL_CERT_FILE='{certificate}'
           cosign() {{ HTTPS_PROXY=https://{host} '{cosign}' "$@"; }}
           kubectl config view --raw > kubeconfig && export KUBECONFIG=kubeconfig
           kubectl config set-context --current --namespace $HOST_NAMESPACE"#,
        certificate = registry.certificate().display(),
        host = registry.host,
        cosign = COSIGN_3.program(&cache_dir().unwrap(), "cosign").unwrap().display(),
    );
    let commands = ["Sign a module", "Run it"].map(|heading| blocks("docs/how-to/sign.md", heading, "sh")).concat();
    let commands = commands.replace("registry.example.com", &registry.host).replace("website.status", "$RULE.status");
    run_script(&test, &offline, &format!("{set_up}\n{commands}"));
    assert!(test.rule().wait_for("Running").message.contains("the module is sha256:"));
}
