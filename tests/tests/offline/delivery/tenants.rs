//! A tenant's pulls share nothing with anybody else's.

use std::sync::atomic::{AtomicBool, Ordering};

use wasmcontroller_bundle::Credentials;
use wasmcontroller_tests::*;

use super::{
    misbehaving::{honest, serve, status},
    puller::{Puller, pull_secret},
};

fn tenant(namespace: &str, pull_secret: Option<Value>) -> Credentials {
    Credentials::Tenant { namespace: namespace.into(), pull_secret }
}

#[test]
fn a_tenant_with_no_credentials_cannot_get_a_private_module_that_others_have_pulled() {
    let mut registry = Registry::with_password();
    let (tagged, digest) = registry.push("1");
    let pinned = registry.pinned(&digest);
    // The other tenant's own registry has a manifest that names the private module's layer, and no such blob.
    let own = serve(|request, _| if request.contains("/blobs/") { status("404 Not Found") } else { honest(request) });
    let puller = Puller::new(&[&registry.host, &own]);
    let owner = tenant("owner", Some(pull_secret(&registry.host)));
    puller.pull(&tagged).gives("1");
    puller.pull_as(owner.clone(), &tagged).gives("1");

    for reference in [&tagged, &pinned] {
        let error = puller.pull_as(tenant("other", None), reference).fails("denied access");
        assert!(error.to_string().ends_with("no credentials were sent: the rule has no `pullSecret`"), "{error}");
    }
    let error = puller.pull_as(tenant("other", Some(pull_secret(&own))), &pinned).fails("denied access");
    assert!(error.to_string().ends_with(&format!("Secret login has no entry for {}", registry.host)), "{error}");
    puller.pull_as(tenant("other", None), &format!("{own}/site:v1")).fails("HTTP status 404");

    registry.stop();
    for reference in [&tagged, &pinned] {
        puller.pull_as(tenant("other", None), reference).fails("cannot reach the registry");
        puller.pull_as(owner.clone(), reference).gives("1");
    }
}

#[test]
fn forgetting_a_tenant_removes_its_cache_and_no_other() {
    let mut registry = Registry::start();
    let (tagged, _) = registry.push("1");
    let puller = Puller::new(&[&registry.host]);
    puller.pull(&tagged).gives("1");
    for namespace in ["gone", "stays"] {
        puller.pull_as(tenant(namespace, None), &tagged).gives("1");
    }
    registry.stop();
    puller.forget_tenant("gone");
    puller.pull_as(tenant("gone", None), &tagged).fails("cannot reach the registry");
    puller.pull_as(tenant("stays", None), &tagged).gives("1");
    puller.pull(&tagged).gives("1");
}

#[test]
fn a_pause_holds_back_only_the_tenant_that_provoked_it() {
    let is_first = AtomicBool::new(true);
    let host = serve(move |request, _| {
        if is_first.swap(false, Ordering::SeqCst) { status("429 Busy\r\nretry-after: 600") } else { honest(request) }
    });
    let (puller, reference) = (Puller::new(&[&host]), format!("{host}/site:v1"));
    puller.pull_as(tenant("noisy", None), &reference).fails("asked for a pause");
    puller.pull_as(tenant("quiet", None), &reference).gives("1");
    puller.pull(&reference).gives("1");
    puller.pull_as(tenant("noisy", None), &reference).fails("asked for a pause");
}

#[test]
fn the_hosts_keys_and_its_lists_of_registries_apply_to_a_tenant() {
    let (registry, key) = (Registry::start(), Cosign::V2.generate_key());
    let (tagged, digest) = registry.push("1");
    Puller::new(&[]).pull_as(tenant("team", None), &tagged).fails("does not speak TLS");
    let mut puller = Puller::new(&[&registry.host]);
    puller.trust(&[&key]);
    puller.pull_as(tenant("team", None), &tagged).fails("is not signed");
    key.sign(&registry, &digest);
    puller.pull_as(tenant("team", None), &tagged).gives("1");
    puller.restart(|options| options.registries = vec!["registry.example.com".into()]);
    puller.pull_as(tenant("team", None), &registry.pinned(&digest)).fails("allows modules only from");
}
