//! Looking for a signature in a stand-in, for what the real registries cannot be made to do.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use wasmcontroller_bundle::read_public_keys;
use wasmcontroller_core::digest::sha256;
use wasmcontroller_tests::*;

use super::{
    misbehaving::{Answer, endless, honest, ok, serve, status},
    puller::{Pull, Puller},
};

/// Pulls from a registry with one module and no signature, except where `answer` says otherwise.
fn pull(answer: impl Fn(&str) -> Option<Answer> + Send + 'static) -> Pull {
    let host = serve(move |request, _| {
        answer(request).unwrap_or_else(|| if request.contains("/v1 ") { honest(request) } else { status("404 No") })
    });
    let offline = Offline::new();
    let key = offline.write("key.pub", rcgen::KeyPair::generate().unwrap().public_key_pem());
    let mut puller = Puller::new(&[&host]);
    puller.restart(|options| options.verify_keys = read_public_keys(&key).unwrap());
    puller.pull(&format!("{host}/site:v1"))
}

fn digest(content: &str) -> String {
    format!("sha256:{}", sha256(content))
}

/// A manifest that lists the malformed bundle `{}` this many times.
fn manifest(layers: usize) -> String {
    let layer =
        json!({"mediaType": "application/vnd.dev.sigstore.bundle.v0.3+json", "digest": digest("{}"), "size": 2});
    json!({"layers": vec![layer; layers]}).to_string()
}

fn index(digests: impl IntoIterator<Item = String>) -> Answer {
    let entries: Vec<_> = digests.into_iter().map(|digest| json!({"digest": digest})).collect();
    ok(json!({"manifests": entries}).to_string())
}

#[test]
fn a_referrer_on_a_later_page_is_read_even_after_others_that_are_gone_or_forbidden() {
    let found = pull(|request| match request {
        _ if request.contains("/page-2 ") => Some(index([digest("gone"), digest("forbidden"), digest(&manifest(1))])),
        _ if request.contains("/referrers/") => Some(("200 OK\r\nlink: </page-2>; rel=\"next\"".into(), index([]).1)),
        _ if request.contains(&digest("forbidden")) => Some(status("403 Forbidden")),
        _ if request.contains(&digest(&manifest(1))) => Some(ok(manifest(1))),
        _ => request.contains("/blobs/").then(|| ok("{}")),
    });
    found.fails("found a malformed signature; that the registry denied access");
}

#[test]
fn a_search_ends_at_its_limits() {
    type Answers = fn(&str) -> Option<Answer>;
    let endless_pages: Answers =
        |request| request.contains("/referrers/").then(|| status("200 OK\r\nlink: <?more>; rel=next"));
    let many_referrers: Answers =
        |request| request.contains("/referrers/").then(|| index((0..500).map(|number| digest(&number.to_string()))));
    let many_signatures: Answers = |request| request.contains(".sig ").then(|| ok(manifest(500)));
    let endless_list: Answers = |request| request.contains("/referrers/").then(endless);
    for (answers, counted, expected_requests, finding) in [
        (endless_pages, "/referrers/", 10, "no signature"),
        (many_referrers, "/manifests/sha256:", 100, "more than 100 referrers"),
        (many_signatures, "/blobs/", 100, "more than 100 signatures"),
        (endless_list, "/referrers/", 1, "list of referrers is longer than 1048576 bytes"),
    ] {
        let requests = Arc::new(AtomicUsize::new(0));
        let counter = requests.clone();
        let counting = move |request: &str| {
            counter.fetch_add(request.contains(counted).into(), Ordering::SeqCst);
            answers(request)
        };
        pull(counting).fails(finding);
        assert_eq!(requests.load(Ordering::SeqCst), expected_requests, "{finding}");
    }
}

#[test]
fn an_outage_is_not_taken_for_a_missing_signature_nor_a_missing_api_for_an_outage() {
    pull(|request| request.contains(".sig ").then(|| status("503 Busy"))).fails("v1: the registry answered with");
    pull(|request| request.contains("/referrers/").then(|| status("501 Not Implemented"))).fails("found no signature");
}
