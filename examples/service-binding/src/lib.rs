//! A ServiceBinding gets a database and a login on a shared server, and a Secret that holds them.

mod jobs;

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;
use wasmcontroller_sdk::{Context, Response, Result, Value, condition, json, reject, sha256};

type Request = wasmcontroller_sdk::Request<Binding, Config>;

#[derive(Deserialize)]
struct Binding {
    metadata: Metadata,
    spec: Spec,
}

#[derive(Deserialize)]
struct Metadata {
    name: String,
    namespace: String,
    uid: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    service: String,
    connection_limit: u32,
}

#[derive(Deserialize)]
struct Config {
    services: BTreeMap<String, Service>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Service {
    host: String,
    namespace: String,
    admin_secret: String,
    namespace_label: String,
}

wasmcontroller_sdk::export!(sync, finalize);

fn sync(request: Request, context: &Context) -> Result<Response> {
    let (binding, service) = (&request.parent, service(&request)?);
    let Metadata { name, namespace, .. } = &binding.metadata;
    let home: Option<Value> = context.cluster.get("v1", "Namespace", namespace, None)?;
    if home.is_none_or(|home| home["metadata"]["labels"][&service.namespace_label] != "true") {
        return Err(reject(format!("the namespace {namespace} needs the label {}=true", service.namespace_label)));
    }

    // Either Secret restores the other. The master comes first, because the tenant can edit the copy.
    let (master, copy) = (in_service(&request, "Secret", "login")?, request.find_child("Secret", name)?);
    let known = [&master, &copy].into_iter().flatten().find_map(password_of);
    let password = known.unwrap_or_else(|| hex(&context.random_bytes(24)));

    let (login, host) = (binding.login(), &service.host);
    let master = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": binding.metadata_in(service, "login", 0),
        "stringData": {"password": password},
    });
    let grant = jobs::grant(binding, service, &password);
    let secret = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        // After the Job, so that no Pod starts with a login that does not work yet.
        "metadata": {"name": name, "annotations": {"wasmcontroller.dev/wave": "2"}},
        "type": "servicebinding.io/postgresql",
        "stringData": {
            "type": "postgresql",
            "host": host,
            "port": "5432",
            "database": login,
            "username": login,
            "password": password,
            "uri": format!("postgresql://{login}:{password}@{host}:5432/{login}"),
        },
    });
    let status = json!({"binding": copy.map(|_| json!({"name": name}))});
    Ok(Response::new().children([master, grant, secret]).status(status))
}

fn finalize(request: Request, _: &Context) -> Result<Response> {
    if request.children.values().all(BTreeMap::is_empty) || is(&in_service(&request, "Job", "revoke")?, "Complete") {
        return Ok(Response::new().finalized(true));
    }
    // A grant that ended after the revocation would undo it.
    let grant = in_service(&request, "Job", "grant")?;
    if grant.is_some() && !is(&grant, "Complete") && !is(&grant, "Failed") {
        return Ok(Response::new());
    }
    // The master stays as a reminder, so that deleting a failed Job runs it again.
    let master = in_service(&request, "Secret", "login")?;
    Ok(Response::new().children(master).children([jobs::revoke(&request.parent, service(&request)?)]))
}

impl Binding {
    /// The role and its database. With the uid, no tenant chooses the name or inherits another's data.
    fn login(&self) -> String {
        format!("binding_{}", self.metadata.uid.replace('-', ""))
    }

    /// A digest, because a Job's name has no room for a namespace and a name.
    fn name_in_service(&self, purpose: &str) -> String {
        let Metadata { name, namespace, .. } = &self.metadata;
        format!("binding-{}-{purpose}", &sha256(format!("{namespace}/{name}"))[..32])
    }

    fn metadata_in(&self, service: &Service, purpose: &str, wave: i32) -> Value {
        json!({
            "name": self.name_in_service(purpose),
            "namespace": service.namespace,
            "annotations": {"wasmcontroller.dev/wave": wave.to_string()},
        })
    }
}

fn service(request: &Request) -> Result<&Service> {
    let services = &request.config.services;
    services.get(&request.parent.spec.service).ok_or_else(|| {
        reject(format!("spec.service must be one of: {}", services.keys().cloned().collect::<Vec<_>>().join(", ")))
    })
}

/// The observed child in the service's namespace.
fn in_service(request: &Request, kind: &str, purpose: &str) -> Result<Option<Value>> {
    let (name, namespace) = (request.parent.name_in_service(purpose), &service(request)?.namespace);
    let key = if *namespace == request.parent.metadata.namespace { name } else { format!("{namespace}/{name}") };
    request.find_child(kind, &key)
}

fn is(job: &Option<Value>, state: &str) -> bool {
    condition(job, state).is_some_and(|condition| condition.status == "True")
}

/// Only what this hook could have generated counts, so a password never needs escaping.
fn password_of(secret: &Value) -> Option<String> {
    let password = String::from_utf8(BASE64_STANDARD.decode(secret["data"]["password"].as_str()?).ok()?).ok()?;
    (password.len() == 48 && password.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(password)
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
