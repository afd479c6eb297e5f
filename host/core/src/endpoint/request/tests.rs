//! Tests of the URL, the headers and the body that a hook's arguments become.

use serde_json::json;

use super::*;
use crate::testing::{Coverage, for_each_seed, kind, pick, rule};

fn request_for(parent_name: &str, url: &str, path: &str, options: Value) -> Result<HttpRequest, RequestError> {
    let rule = rule(json!({"endpoints": {"dns": {"url": url, "headers": {"X-Token": "plain"}}}}));
    let parent = Address::new(&kind("Widget"), Some("home"), parent_name);
    HttpRequest::new(&rule.spec, &parent, "dns", path, serde_json::from_value(options).unwrap())
}

fn url_of(url: &str, path: &str, options: Value) -> String {
    request_for("p", url, path, options).unwrap().url.to_string()
}

fn refusal(options: Value) -> String {
    request_for("p", "https://{pod}.example.com/", "", options).unwrap_err().to_string()
}

#[test]
fn a_path_goes_under_the_url_with_or_without_its_final_slash() {
    assert_eq!(url_of("https://a.test/v2/", "b/c", json!({})), "https://a.test/v2/b/c");
    assert_eq!(url_of("https://a.test/v2", "b é", json!({})), "https://a.test/v2/b%20%C3%A9");
    assert_eq!(url_of("https://a.test/hook", "", json!({})), "https://a.test/hook");
    assert_eq!(url_of("https://a.test", "vhosts/%2F", json!({})), "https://a.test/vhosts/%2F");
}

#[test]
fn the_query_is_encoded() {
    let query = json!({"query": {"q": "a&b=c #", "tag": ["x", 2], "unset": null}});
    assert_eq!(url_of("https://a.test/", "b", query), "https://a.test/b?q=a%26b%3Dc+%23&tag=x&tag=2");
}

#[test]
fn placeholders_are_filled_from_the_parent_and_from_labels() {
    let labels = json!({"labels": {"pod": "p-0", "port": 2379}});
    let url = url_of("https://{pod}.{name}.{namespace}.svc:{port}/{name}/", "v3", labels);
    assert_eq!(url, "https://p-0.p.home.svc:2379/p/v3");
}

#[test]
fn a_parents_name_stays_text() {
    let in_path = request_for("a?b#c", "https://a.test/{name}/", "d", json!({})).unwrap();
    assert_eq!(in_path.url.as_str(), "https://a.test/a%3Fb%23c/d");
    for (name, url) in [("other.test#", "https://{name}.a.test/"), ("..;", "https://a.test/v2/{name}/")] {
        assert!(matches!(request_for(name, url, "", json!({})), Err(RequestError::Invalid(_))), "{name}");
    }
}

#[test]
fn a_mistake_is_named_with_its_endpoint() {
    let labels = json!({"pod": "a"});
    for (options, cause) in [
        (json!({}), "the url has {pod}, so give it under `labels`"),
        (json!({"labels": {"pod": "other.test/"}}), "is not a DNS label"),
        (json!({"labels": {"pod": "a", "namespace": "b"}}), "`labels` has \"namespace\""),
        (json!({"labels": labels, "body": "", "json": 1}), "not both"),
        (json!({"labels": labels, "query": {"a": {}}}), "query.a must be text"),
        (json!({"labels": labels, "headers": {"x-token": "mine"}}), "is the rule's to set"),
        (json!({"labels": labels, "headers": {"Host": "other.test"}}), "cannot be set"),
        (json!({"labels": labels, "headers": {"X-HTTP-Method-Override": "DELETE"}}), "cannot be set"),
        (json!({"labels": labels, "headers": {"a": "b\r\nc: d"}}), "control character"),
        (json!({"labels": labels, "headers": {"a b": "c"}}), "is not the name of a header"),
        (json!({"labels": labels, "headers": {"a": "b", "A": "c"}}), "twice"),
        (json!({"labels": labels, "body": "a".repeat(limits::HTTP_REQUEST_BYTES)}), "over the limit of 1 MiB"),
    ] {
        let message = refusal(options);
        assert!(message.starts_with("endpoint dns: ") && message.contains(cause), "{message}");
    }
}

#[test]
fn json_is_sent_with_its_content_type_unless_the_hook_gives_another() {
    let sent = |options| request_for("p", "https://a.test/", "", options).unwrap();
    let plain = sent(json!({"json": {"id": 9007199254740993_u64}}));
    assert_eq!(plain.body.as_deref(), Some(r#"{"id":9007199254740993}"#));
    assert_eq!(plain.headers["content-type"], "application/json");
    assert_eq!(plain.details(), json!({"json": {"id": 9007199254740993_u64}}));
    let patch = sent(json!({"json": {}, "headers": {"Content-Type": "application/merge-patch+json"}}));
    assert_eq!(patch.headers["content-type"], "application/merge-patch+json");
}

#[test]
fn every_accepted_path_stays_under_the_url() {
    let coverage = Coverage::of(&["accepted", "accepted with dots", "refused"]);
    let pieces = ["a", ".", ".", "/", "/", "%2e", "%2F", "%25", "2e", "\\", "@", ":", ";", " ", "\t", "?", "é"];
    for_each_seed(3000, |mut rng| {
        let path: String = (0..rng.usize(1..7)).map(|_| pick(&mut rng, &pieces)).collect();
        let Ok(request) = request_for("p", "https://a.test/v2/", &path, json!({})) else {
            return coverage.count("refused");
        };
        coverage.count("accepted");
        coverage.count_if(path.contains(".."), "accepted with dots");
        // As a proxy does that decodes the path before it passes the request on.
        let decoded = percent_encoding::percent_decode_str(request.url.as_str()).decode_utf8_lossy();
        for url in [request.url.clone(), decoded.parse().unwrap()] {
            assert!(url.as_str().starts_with("https://a.test/v2/"), "{path:?} gave {url}");
        }
    });
    coverage.assert_complete();
}
