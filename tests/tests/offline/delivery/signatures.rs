//! What the real cosign stores in real registries, and what the host makes of it.

use std::fs;

use wasmcontroller_core::digest::sha256;
use wasmcontroller_tests::*;

use super::puller::Puller;

/// `tag_suffix` follows `sha256-HEX` in the tag that cosign is expected to add, if it adds one.
fn only_a_signature_of_the_digest_by_the_key_counts(cosign: Cosign, registry: Registry, tag_suffix: Option<&str>) {
    let (key, other_key) = (cosign.generate_key(), cosign.generate_key());
    let mut puller = Puller::new(&[&registry.host]);
    puller.trust(&[&key]);

    let (tagged, signed) = registry.push("1");
    let unsigned = puller.pull(&tagged).fails("is not signed with a key of --verify-key: found no signature");
    assert!(unsigned.is_transient());
    key.sign(&registry, &signed);
    puller.pull(&tagged).gives("1");
    let tags = registry.oras(&repository(), &["repo", "tags", &format!("{}/team/site", registry.host)]);
    let added_tag = tags.lines().find_map(|tag| tag.strip_prefix(&signed.replace(':', "-")));
    assert_eq!(added_tag, tag_suffix);

    let (_, digest) = registry.push("2");
    key.attest(&registry, &digest);
    // cosign 2 keeps an attestation under a tag of its own, where the host does not look.
    puller.pull(&tagged).fails(if cosign == Cosign::V2 { "found no signature" } else { "found an attestation" });
    key.copy_signature(&registry, &signed, &digest);
    puller.pull(&tagged).fails("a signature of another digest");
    other_key.sign(&registry, &digest);
    puller.pull(&registry.pinned(&digest)).fails("a signature that none of the keys verifies");
    assert!(!puller.cached("blobs", &sha256(versioned_module("2"))).exists(), "a refused module was downloaded");

    puller.trust(&[&key, &other_key]);
    puller.pull(&tagged).gives("2");
}

#[test]
fn cosign_2_without_the_referrers_api() {
    only_a_signature_of_the_digest_by_the_key_counts(Cosign::V2, Registry::start(), Some(".sig"));
}

#[test]
fn cosign_2_with_the_referrers_api() {
    only_a_signature_of_the_digest_by_the_key_counts(Cosign::V2, Registry::with_referrers_api(), Some(".sig"));
}

#[test]
fn cosign_3_without_the_referrers_api() {
    only_a_signature_of_the_digest_by_the_key_counts(Cosign::V3, Registry::start(), Some(""));
}

#[test]
fn cosign_3_with_the_referrers_api() {
    only_a_signature_of_the_digest_by_the_key_counts(Cosign::V3, Registry::with_referrers_api(), None);
}

#[test]
fn imported_keys_work_in_a_private_registry_except_for_ed25519ph() {
    let registry = Registry::with_password();
    let mut puller = Puller::new(&[&registry.host]);
    let mut pull_signed = |version, cosign: Cosign, algorithm| {
        let (key, (tagged, digest)) = (cosign.import_key(algorithm), registry.push(version));
        key.sign(&registry, &digest);
        puller.trust(&[&key]);
        puller.pull(&tagged)
    };
    pull_signed("1", Cosign::V2, &rcgen::PKCS_ECDSA_P384_SHA384).gives("1");
    pull_signed("2", Cosign::V3, &rcgen::PKCS_ECDSA_P384_SHA384).gives("2");
    pull_signed("3", Cosign::V2, &rcgen::PKCS_ED25519).gives("3");
    pull_signed("4", Cosign::V3, &rcgen::PKCS_ED25519).fails("sign as Ed25519ph, which is not supported");
}

#[test]
fn the_cache_is_verified_like_the_registry() {
    let (mut registry, key, other_key) = (Registry::start(), Cosign::V3.generate_key(), Cosign::V3.generate_key());
    let mut puller = Puller::new(&[&registry.host]);
    let (tagged, unsigned) = registry.push("unsigned");
    puller.pull(&tagged).gives("unsigned");
    let (_, signed) = registry.push("signed");
    puller.pull(&tagged).gives("signed");

    // Both modules were cached before the host had a key.
    puller.trust(&[&key]);
    puller.pull(&registry.pinned(&unsigned)).fails("found no signature");
    key.sign(&registry, &signed);
    puller.pull(&registry.pinned(&signed)).gives("signed");
    let signature = puller.cached("signatures", &signed);
    fs::write(&signature, "damaged").unwrap();
    puller.pull(&registry.pinned(&signed)).gives("signed");

    registry.stop();
    for reference in [&tagged, &registry.pinned(&signed)] {
        puller.trust(&[&other_key]);
        puller.pull(reference).fails("the cached module is refused: it has a signature that none of the keys verifies");
        puller.trust(&[&key]);
        puller.pull(reference).gives("signed");
    }

    let module = puller.cached("blobs", &sha256(versioned_module("signed")));
    fs::write(module, versioned_module("unsigned")).unwrap();
    puller.pull(&tagged).fails("cannot reach the registry");
    fs::write(puller.cached("references", &sha256(tagged.trim_start_matches("oci://"))), &unsigned).unwrap();
    puller.pull(&tagged).fails("the cached module is refused: it has no signature");
    fs::copy(signature, puller.cached("signatures", &unsigned)).unwrap();
    puller.pull(&tagged).fails("the cached module is refused: it has a signature of another digest");
}

#[test]
fn a_tag_that_moves_during_a_pull_changes_neither_the_module_nor_the_verdict() {
    let (registry, key) = (Registry::start(), Cosign::V2.generate_key());
    let ((_, signed), (_, unsigned)) = (registry.push("signed"), registry.push("unsigned"));
    key.sign(&registry, &signed);
    let pull = |first, later| {
        let front = registry.with_moving_tag(first, later);
        let mut puller = Puller::new(&[&front.address.to_string()]);
        puller.trust(&[&key]);
        puller.pull(&format!("{}/team/site:v1", front.address))
    };
    pull(&signed, &unsigned).gives("signed");
    pull(&unsigned, &signed).fails(&format!("{unsigned} is not signed"));
}

#[test]
fn push_prints_the_module_on_stdout_and_the_command_that_signs_it_on_stderr() {
    let (offline, registry, key) = (Offline::new(), Registry::start(), Cosign::V3.generate_key());
    offline.write("site.wasm", versioned_module("1"));
    let push =
        offline.run(["push", "site.wasm", &format!("{}/site:v1", registry.host), "--plain-http", &registry.host]);
    let command = push.stderr.strip_prefix("To sign it: cosign ").unwrap().replace('\'', "");
    key.run_on_registry(&command.split_whitespace().collect::<Vec<_>>());

    let module = push.succeeds();
    assert_eq!(module.lines().count(), 1);
    let mut puller = Puller::new(&[&registry.host]);
    puller.trust(&[&key]);
    puller.pull(module.trim()).gives("1");
}

#[test]
fn run_does_not_start_with_a_missing_or_a_private_key() {
    let offline = Offline::new();
    offline.run(["run", "--require-signed"]).fails(2, "--verify-key <FILE>");
    offline.run(["run", "--verify-key", "cosign.pub"]).fails(2, "cosign.pub: there is no such file");
    let private = fs::read_to_string(Cosign::V3.generate_key().private_file()).unwrap();
    offline.write("cosign.key", &private);
    for (argument, cause) in [("cosign.key", "cosign.key: this is a private key"), (&private, "not the key itself")] {
        let stderr = offline.run(["run", "--verify-key", argument]).fails(2, cause);
        assert!(!private.lines().any(|line| stderr.contains(line)), "{stderr}");
    }
}
