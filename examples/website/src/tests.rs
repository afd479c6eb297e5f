use wasmcontroller_sdk::{Error, testing::FakeHost};

use super::*;

fn request(git_repo: &str) -> Request<Website> {
    let metadata = Metadata { name: "blog".into(), namespace: "team".into() };
    Request::new(Website { metadata, spec: Spec { git_repo: git_repo.into(), replicas: None } }, json!({}))
}

fn run(request: Request<Website>) -> Result<Response> {
    sync(request, &FakeHost::new().context())
}

#[test]
fn the_service_selects_the_deployments_pods() {
    let children = run(request("https://example.com/blog.git")).unwrap().children.unwrap();
    let [deployment, service] = children.as_slice() else { panic!("{children:?}") };
    assert_eq!((&deployment["kind"], &service["kind"]), (&json!("Deployment"), &json!("Service")));
    assert_eq!(service["spec"]["selector"], deployment["spec"]["template"]["metadata"]["labels"]);
}

#[test]
fn the_status_follows_the_deployment() {
    let mut request = request("https://example.com/blog.git");
    let observed = [("blog".into(), json!({"status": {"readyReplicas": 2}}))];
    request.children.insert("Deployment.apps/v1".into(), observed.into());
    assert_eq!(run(request).unwrap().status, Some(json!({"url": "http://blog.team.svc", "readyReplicas": 2})));
}

#[test]
fn the_url_stays_data() {
    let children = run(request("https://example.com/$(HOME);id")).unwrap().children.unwrap();
    let git_sync = &children[0]["spec"]["template"]["spec"]["containers"][1];
    assert_eq!(git_sync["args"][0], "--repo=https://example.com/$$(HOME);id");
    assert_eq!(git_sync.get("command"), None);

    for url in ["--upload-pack=id", "ext::sh -c id", "/etc"] {
        assert!(matches!(run(request(url)), Err(Error::Reject(_))), "{url}");
    }
}
