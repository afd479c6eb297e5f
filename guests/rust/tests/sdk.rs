use std::time::{Duration, SystemTime};

use serde::Deserialize;
use wasmcontroller_sdk::{
    AdmissionRequest, Answer, Context, Error, Event, HttpOptions, Level, ListOptions, LookupError, Request, Response,
    Result, ValidateResponse, Value, by_name, condition, dispatch, json, sha256, testing::FakeHost,
};

#[derive(Debug, Deserialize)]
struct Counter {
    count: u64,
}

fn call(hook: fn(Request<Counter>, &Context) -> Result<Response>, parent: Value) -> Result<String> {
    let request = json!({"parent": parent, "children": {}, "config": {}, "finalizing": false, "addedLater": 1});
    dispatch(hook, &request.to_string(), &FakeHost::new().context())
}

fn config_map(name: &str, namespace: &str, app: &str) -> Value {
    let metadata = json!({"name": name, "namespace": namespace, "labels": {"app": app}});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})
}

#[test]
fn absent_and_empty_stay_apart() {
    assert_eq!(json!(Response::new()), json!({}));
    let empty = Response::new().children(Vec::<Value>::new()).status(json!({})).patch(json!({}));
    assert_eq!(json!(empty), json!({"children": [], "status": {}, "patch": {}}));
}

#[test]
fn a_response_has_the_contracts_keys() {
    let response = Response::new()
        .children([1])
        .children(["two"])
        .event(Event::warning("Slow", "very"))
        .resync_after(Duration::from_millis(1500))
        .finalized(true);
    let events = json!([{"type": "Warning", "reason": "Slow", "message": "very"}]);
    let expected = json!({"children": [1, "two"], "events": events, "resyncAfterSeconds": 1.5, "finalized": true});
    assert_eq!(json!(response), expected);
}

#[test]
fn a_request_may_gain_keys() {
    let response = call(|request, _| Ok(Response::new().status([request.parent.count])), json!({"count": u64::MAX}));
    assert_eq!(response.unwrap(), r#"{"status":[18446744073709551615]}"#);
}

#[test]
fn a_parent_of_the_wrong_shape_is_rejected_by_its_field() {
    let cause = "the request does not fit the hook's types: parent.count: invalid type: boolean `true`, expected u64";
    assert_eq!(call(|_, _| Ok(Response::new()), json!({"count": true})), Err(Error::Reject(cause.into())));
}

#[test]
fn any_error_is_a_retry_that_names_its_line() {
    let boxed = || -> Result<()> { Ok(Err(Box::<dyn std::error::Error>::from("boom"))?) };
    assert_eq!(boxed(), Err(Error::Retry(format!("{}:{}: boom", file!(), line!() - 1))));
    let plain = || -> Result<u8> { Ok("x".parse()?) };
    assert!(matches!(plain(), Err(Error::Retry(message)) if message.ends_with("invalid digit found in string")));
}

#[test]
fn a_child_is_found_by_bare_kind_or_full_key() {
    let mut request = Request::new((), ());
    request.children =
        serde_json::from_value(json!({"Service.knative.dev/v1": {}, "Service.v1": {"a": {"count": 1}}})).unwrap();
    let count = |kind| request.find_child::<Counter>(kind, "a").unwrap().map(|child| child.count);
    assert_eq!(["Service", "Service.v1", "Service.knative.dev/v1", "Serv"].map(count), [Some(1), Some(1), None, None]);
    assert!(request.find_child::<String>("Service", "a").is_err());
}

#[test]
fn condition_tolerates_anything_missing() {
    let ready = json!({"type": "Ready", "status": "True", "reason": "Up"});
    assert_eq!(json!(condition(&json!({"status": {"conditions": [null, {"type": "A"}, ready]}}), "Ready")), ready);
    for object in [None, Some(json!({})), Some(json!({"status": "up"})), Some(json!({"status": {"conditions": 1}}))] {
        assert_eq!(condition(&object, "Ready"), None);
    }
}

#[test]
fn sha256_is_lower_case_hex() {
    assert_eq!(sha256("abc"), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

#[test]
fn the_fake_host_answers_lookups() {
    let [a, b, c] = [config_map("a", "team", "web"), config_map("b", "team", "dns"), config_map("c", "zoo", "dns")];
    let cluster = FakeHost::new().namespace("team").object(&c).object(&b).object(&a).context().cluster;
    assert_eq!(cluster.get::<Value>("v1", "ConfigMap", "c", None), Ok(None));
    assert_eq!(cluster.get("v1", "ConfigMap", "c", Some("zoo")), Ok(Some(c.clone())));
    assert!(matches!(cluster.get::<Counter>("v1", "ConfigMap", "a", None), Err(LookupError::Type(_))));

    let list = |options| json!(cluster.list::<Value>("v1", "ConfigMap", options).unwrap());
    assert_eq!(list(ListOptions::default()), json!([a, b]));
    assert_eq!(list(ListOptions::default().label_selector("app=dns").namespace("*")), json!([b, c]));
    assert_eq!(list(ListOptions::default().label_selector(json!({"matchLabels": {"app": "web"}}))), json!([a]));
}

#[test]
#[should_panic(expected = "equal labels only")]
fn the_fake_host_refuses_a_selector_that_it_would_get_wrong() {
    let options = ListOptions::default().label_selector("app!=dns");
    let _ = FakeHost::new().context().cluster.list::<Value>("v1", "ConfigMap", options);
}

#[test]
fn the_fake_host_has_a_clock_a_seed_and_a_log() {
    let noon = SystemTime::UNIX_EPOCH + Duration::from_secs(43_200);
    let host = FakeHost::new().now(noon).seed(1);
    let context = host.context();
    context.log(Level::Warn, 7);
    assert_eq!((context.now(), host.logs()), (noon, vec![(Level::Warn, "7".to_owned())]));

    let first = context.random_bytes(16);
    assert_eq!(first, host.context().random_bytes(16));
    assert_ne!(first, context.random_bytes(16));
    assert_ne!(first, host.seed(2).context().random_bytes(16));
}

#[test]
fn the_fake_host_answers_reads_by_method_endpoint_and_path() {
    let (absent, found) = (Answer::new(404, ""), Answer::new(200, "{}"));
    let http = FakeHost::new().answer("GET dns/a", absent.clone()).answer("POST dns/a", found.clone()).context().http;
    assert_eq!(http.get("dns", "a", HttpOptions::default()), Ok(absent));
    assert_eq!(http.get("dns", "a", HttpOptions::default().method("POST")), Ok(found));
}

#[test]
#[should_panic(expected = r#"no answer for "GET dns/b""#)]
fn the_fake_host_refuses_a_read_that_it_has_no_answer_for() {
    let _ = FakeHost::new().context().http.get("dns", "b", HttpOptions::default());
}

#[test]
fn a_body_must_be_json_as_a_whole_and_fit_its_type() {
    let error = |body| Answer::new(200, body).json::<Counter>().unwrap_err().to_string();
    assert!(error("404 page not found").starts_with("the body is not JSON: trailing characters"));
    assert!(error(r#"{"count": -1}"#).starts_with("the body does not fit the hook's type: count: invalid value"));
}

#[test]
fn a_config_that_does_not_fit_fails_a_webhook_and_does_not_refuse_the_request() {
    let allow = |_: AdmissionRequest<Counter>, _: &Context| Ok(ValidateResponse::new());
    let validate = |config| {
        let request = json!(AdmissionRequest::new(json!({}), config));
        by_name::validate(allow, &request.to_string(), &FakeHost::new().context())
    };
    assert!(validate(json!({"count": 1})).is_ok());
    assert!(matches!(validate(json!({"count": "many"})), Err(Error::Retry(cause)) if cause.contains("config.count")));
}
