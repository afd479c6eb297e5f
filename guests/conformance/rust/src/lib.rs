mod webhooks;

use std::{hint::black_box, time::UNIX_EPOCH};

use wasmcontroller_sdk::{
    Cluster, Context, Http, HttpOptions, HttpRequest, Level, ListOptions, LookupError, Reply, Request, Response,
    Result, Value, condition, json, reject, sha256,
};

wasmcontroller_sdk::export!(
    sync = sync,
    finalize = finalize,
    validate = webhooks::validate,
    mutate = webhooks::mutate,
    convert = webhooks::convert,
    query = webhooks::query,
);

fn sync(request: Request, context: &Context) -> Result<Response> {
    let (response, cluster) = (Response::new(), &context.cluster);
    let text = request.parent["spec"]["text"].as_str().unwrap_or_default();
    Ok(match request.config["probe"].as_str().unwrap_or_default() {
        "website" => response.children(website(&request.parent)),
        "echo" => response.status(&request.parent["spec"]),
        "empty" => response.children(Vec::<Value>::new()).status(json!({})),
        "helpers" => response.status(helpers(&request)?),
        "reject" => return Err(reject("refusé")),
        "fail" => Err(std::io::Error::other("échec"))?,
        "crash" => response.status(request.parent.get("absent").expect("absent")), // crashes here
        "lookups" => response.status(lookups(cluster)?),
        "outage" => response.status(refusal(cluster.get::<Value>("v1", "Unavailable", "a", None))),
        "reads" => response.status(reads(&context.http, text)?),
        "unanswered" => response.status(refusal(context.http.get("unavailable", "a", HttpOptions::default()))),
        "replies" => {
            let created = match request.replies.get("create").and_then(Reply::answer) {
                Some(answer) => answer.json()?,
                None => Value::Null,
            };
            response.status(json!({"replies": request.replies, "created": created}))
        }
        "requests" => requests(text),
        "large" => {
            let mut bytes = 0;
            for _ in 0..40 {
                let items: Vec<Value> = cluster.list("v1", "Large", ListOptions::default())?;
                bytes += items.iter().filter_map(|item| item["data"].as_str()).map(str::len).sum::<usize>();
            }
            response.status(json!({"bytes": bytes}))
        }
        "log" => {
            context.log(Level::Debug, "un");
            context.log(Level::Info, "deux é");
            context.log(Level::Warn, "trois");
            context.log(Level::Error, "quatre");
            response
        }
        "entropy" => {
            let now = context.now().duration_since(UNIX_EPOCH)?.as_millis();
            response.status(json!({"now": now, "random": [context.random_bytes(16)]}))
        }
        "spin" => loop {
            black_box(());
        },
        "hoard" => loop {
            black_box(vec![0_u8; 1 << 20].leak());
        },
        "flood" => loop {
            context.log(Level::Info, "x".repeat(1000));
        },
        _ => response,
    })
}

fn finalize(request: Request, _: &Context) -> Result<Response> {
    Ok(Response::new().status(json!({"reason": request.reason})).finalized(request.finalizing).delete_parent(true))
}

fn website(parent: &Value) -> [Value; 2] {
    let name = &parent["metadata"]["name"];
    let labels = json!({"app": name});
    let repo = format!("--repo={}", parent["spec"]["gitRepo"].as_str().unwrap_or_default());
    let containers = json!([{"name": "git-sync", "args": [repo]}]);
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": containers}});
    [
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": {"template": template}}),
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": {"selector": labels}}),
    ]
}

fn helpers(request: &Request) -> Result<Value> {
    let find = |kind| request.find_child::<Value>(kind, "blog");
    let found = [find("Deployment")?, find("Deployment.apps/v1")?, find("Deploy")?];
    Ok(json!({
        "conditions": [condition(&found[0], "Available"), condition(&found[2], "Available")],
        "found": found,
        "sha256": sha256(request.parent["spec"]["text"].as_str().unwrap_or_default()),
    }))
}

fn lookups(cluster: &Cluster) -> Result<Value> {
    let get = |kind, name, namespace| cluster.get::<Value>("v1", kind, name, namespace);
    let list = |kind, options| cluster.list::<Value>("v1", kind, options);
    let refusals =
        ["Undeclared", "Invalid"].map(|kind| [refusal(get(kind, "a", None)), refusal(list(kind, Default::default()))]);
    Ok(json!({
        "found": get("Secret", "clé", None)?,
        "elsewhere": get("Secret", "clé", Some("other"))?,
        "absent": get("Secret", "absent", None)?,
        "all": list("Secret", ListOptions::default())?,
        "selected": list("Secret", ListOptions::default().label_selector("app=dns").namespace("*"))?,
        "refusals": refusals.concat(),
    }))
}

fn reads(http: &Http, text: &str) -> Result<Value> {
    let get = |endpoint, path| http.get(endpoint, path, HttpOptions::default());
    let mirror = |options| http.get("mirror", "", options)?.json::<Value>();
    let post = HttpOptions::default().method("POST").query("name", text).query("name", "b");
    Ok(json!({
        "plain": get("mirror", "clé/a%2Fb")?.json::<Value>()?,
        "full": mirror(post.header("X-Trace", "7").body(text).label("pod", "web-0"))?,
        "json": mirror(HttpOptions::default().json(json!({text: [false, null]})))?,
        "missing": get("missing", "a")?,
        "number": get("number", "")?.json::<Value>()?,
        "refusals": [refusal(get("undeclared", "a")), refusal(get("invalid", "a"))],
    }))
}

fn requests(text: &str) -> Response {
    let tag = HttpRequest::new("tag", "member", "POST", "").query("name", text).query("name", "b");
    Response::new()
        .request(HttpRequest::new("remove", "dns", "DELETE", "a").accept([404, 410]))
        .request(HttpRequest::new("create", "dns", "PUT", "clé").json(json!({text: [false, null]})))
        .request(tag.header("X-Trace", "7").body(text).label("pod", "web-0"))
}

fn refusal<T>(answer: Result<T, LookupError>) -> Option<&'static str> {
    match answer {
        Err(LookupError::Undeclared(_)) => Some("undeclared"),
        Err(LookupError::Invalid(_)) => Some("invalid"),
        _ => None,
    }
}
