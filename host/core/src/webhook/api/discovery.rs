//! What the API server and kubectl ask about served kinds: the routes, discovery and OpenAPI.

use std::sync::Arc;

use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use crate::{
    digest,
    json::JsonMap,
    k8s::kind::{Address, Kind},
};

/// What a path asks for.
#[derive(Debug, PartialEq)]
pub enum Route {
    /// Discovery or OpenAPI, which needs no module.
    Document(Value),
    /// Its name is empty for a list.
    Objects(Address),
}

/// `kinds` are all that the host serves, each in a group and version of its own.
pub fn route(kinds: &[Arc<Kind>], path: &str) -> Option<Route> {
    let decode = |segment| percent_decode_str(segment).decode_utf8_lossy();
    let segments: Vec<_> = path.trim_matches('/').split('/').map(decode).collect();
    let segments: Vec<&str> = segments.iter().map(AsRef::as_ref).collect();
    let find = |group, version| kinds.iter().find(|kind| kind.group() == group && kind.version() == version);
    let document = match segments[..] {
        ["apis"] => {
            let groups: std::collections::BTreeSet<&str> = kinds.iter().map(|kind| kind.group()).collect();
            let groups: Vec<Value> = groups.into_iter().filter_map(|name| group(kinds, name)).collect();
            json!({"apiVersion": "v1", "kind": "APIGroupList", "groups": groups})
        }
        ["apis", name] => group(kinds, name)?,
        ["apis", group, version] => resources(find(group, version)?),
        ["apis", group, version, ref rest @ ..] => return objects(find(group, version)?, rest).map(Route::Objects),
        ["openapi", "v2"] => open_api_v2(kinds),
        ["openapi", "v3"] => open_api_v3_index(kinds),
        ["openapi", "v3", "apis", group, version] => open_api_v3(find(group, version)?),
        _ => return None,
    };
    Some(Route::Document(document))
}

fn objects(kind: &Arc<Kind>, segments: &[&str]) -> Option<Address> {
    let (namespace, rest) = match segments {
        ["namespaces", namespace, rest @ ..] if kind.namespaced && !namespace.is_empty() => (Some(*namespace), rest),
        rest => (None, rest),
    };
    match *rest {
        [plural] if plural == kind.plural => Some(Address::new(kind, namespace, "")),
        [plural, name] if plural == kind.plural && namespace.is_some() == kind.namespaced => {
            Some(Address::new(kind, namespace, name))
        }
        _ => None,
    }
}

fn group(kinds: &[Arc<Kind>], name: &str) -> Option<Value> {
    let version = |kind: &Arc<Kind>| json!({"groupVersion": kind.api_version, "version": kind.version()});
    let versions: Vec<Value> = kinds.iter().filter(|kind| kind.group() == name).map(version).collect();
    Some(
        json!({"apiVersion": "v1", "kind": "APIGroup", "name": name, "preferredVersion": versions.first()?, "versions": versions}),
    )
}

/// With only these verbs, the garbage collector and the namespace controller leave the kind alone.
fn resources(kind: &Kind) -> Value {
    let resource = json!({
        "name": kind.plural, "singularName": kind.kind.to_lowercase(), "kind": kind.kind,
        "namespaced": kind.namespaced, "verbs": ["get", "list"],
    });
    json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": kind.api_version, "resources": [resource]})
}

fn open_api_v2(kinds: &[Arc<Kind>]) -> Value {
    let definitions: JsonMap = kinds.iter().map(|kind| (schema_name(kind), schema(kind))).collect();
    let respond = |name: String| json!({"description": "OK", "schema": {"$ref": format!("#/definitions/{name}")}});
    let path = |kind: &Arc<Kind>| path_of_one(kind, json!({"type": "string"}), respond(schema_name(kind)));
    json!({"swagger": "2.0", "info": info(), "paths": kinds.iter().map(path).collect::<JsonMap>(), "definitions": definitions})
}

fn open_api_v3_index(kinds: &[Arc<Kind>]) -> Value {
    let entry = |kind: &Arc<Kind>| {
        let (path, hash) =
            (format!("apis/{}", kind.api_version), digest::sha256(open_api_v3(kind).to_string().as_bytes()));
        let url = format!("/openapi/v3/{path}?hash={hash}");
        (path, json!({"serverRelativeURL": url}))
    };
    json!({"paths": kinds.iter().map(entry).collect::<JsonMap>()})
}

fn open_api_v3(kind: &Kind) -> Value {
    let reference = json!({"$ref": format!("#/components/schemas/{}", schema_name(kind))});
    let response = json!({"description": "OK", "content": {"application/json": {"schema": reference}}});
    let (path, item) = path_of_one(kind, json!({"schema": {"type": "string"}}), response);
    json!({"openapi": "3.0.0", "info": info(), "paths": {path: item}, "components": {"schemas": {schema_name(kind): schema(kind)}}})
}

/// `kubectl explain` finds a resource's kind by this path. The versions of OpenAPI differ in the other two arguments.
fn path_of_one(kind: &Kind, parameter_type: Value, response: Value) -> (String, Value) {
    let (scope, names) =
        if kind.namespaced { ("/namespaces/{namespace}", &["namespace", "name"][..]) } else { ("", &["name"][..]) };
    let parameter = |name: &&str| {
        let mut parameter = json!({"name": name, "in": "path", "required": true});
        crate::json::merge(&mut parameter, &parameter_type);
        parameter
    };
    let get = json!({
        "operationId": format!("read.{}", schema_name(kind)),
        "responses": {"200": response},
        "x-kubernetes-action": "get",
        "x-kubernetes-group-version-kind": group_version_kind(kind),
    });
    let parameters: Vec<Value> = names.iter().map(parameter).collect();
    (
        format!("/apis/{}{scope}/{}/{{name}}", kind.api_version, kind.plural),
        json!({"get": get, "parameters": parameters}),
    )
}

fn info() -> Value {
    json!({"title": "wasmcontroller", "version": "v1"})
}

/// Such as `com.example.reports.v1.Usage`, as for a CRD.
fn schema_name(kind: &Kind) -> String {
    kind.group().rsplit('.').chain([kind.version(), &kind.kind]).collect::<Vec<_>>().join(".")
}

fn group_version_kind(kind: &Kind) -> Value {
    json!({"group": kind.group(), "version": kind.version(), "kind": kind.kind})
}

fn schema(kind: &Kind) -> Value {
    json!({
        "description": format!("{} is computed for each request, and can only be read.", kind.kind),
        "type": "object",
        "properties": {
            "apiVersion": {"type": "string", "description": format!("Always {}.", kind.api_version)},
            "kind": {"type": "string", "description": format!("Always {}.", kind.kind)},
            "metadata": {"type": "object", "description": "The standard metadata, with at least a name."},
        },
        "x-kubernetes-preserve-unknown-fields": true,
        "x-kubernetes-group-version-kind": [group_version_kind(kind)],
    })
}
