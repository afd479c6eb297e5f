//! Finding a rule's kinds. Only the rule's own API versions are asked for, so another's broken API is never met.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use wasmcontroller_core::{
    json,
    k8s::{
        kind::{Address, Kind},
        status_schema::StatusSchema,
    },
    rule::{
        Rule,
        resolved::{ResolveContext, ResolveError, ResolvedRule},
    },
};

use crate::client::{Api, ApiError, Url};

#[derive(Debug, thiserror::Error)]
pub enum DiscoveryError {
    #[error("cannot discover {api_version}: {cause}")]
    Unavailable { api_version: String, cause: ApiError },
    #[error(transparent)]
    Rule(#[from] ResolveError),
}

pub(crate) struct Served {
    pub kind: Arc<Kind>,
    pub has_status: bool,
    pub verbs: Vec<String>,
}

/// The kinds of one API version: none if it is not served.
pub(crate) async fn served(api: &Api, api_version: &str) -> Result<Vec<Served>, ApiError> {
    #[derive(Deserialize)]
    struct Resource {
        name: String,
        kind: String,
        namespaced: bool,
        verbs: Option<Vec<String>>,
    }
    let list = api.get_value(&Url::api_version(api_version)).await?.unwrap_or_default();
    let resources: Vec<Resource> =
        json::items(&list["resources"]).iter().map(Resource::deserialize).collect::<Result<_, _>>()?;
    let kinds = resources.iter().filter(|resource| !resource.name.contains('/')).map(|resource| Served {
        kind: Kind::new(api_version, &resource.kind, &resource.name, resource.namespaced),
        has_status: resources.iter().any(|other| other.name.strip_prefix(&resource.name) == Some("/status")),
        verbs: resource.verbs.clone().unwrap_or_default(),
    });
    Ok(kinds.collect())
}

pub async fn resolve(
    api: &Api,
    name: &str,
    rule: &Arc<Rule>,
    host_namespace: &str,
    finalizes: bool,
) -> Result<ResolvedRule, DiscoveryError> {
    let unavailable =
        |api_version: &str, cause| DiscoveryError::Unavailable { api_version: api_version.to_owned(), cause };
    let mut found = Vec::new();
    for api_version in rule.kind_refs().map(|kind| kind.api_version).collect::<BTreeSet<_>>() {
        found.extend(served(api, api_version).await.map_err(|cause| unavailable(api_version, cause))?);
    }
    found.retain(|served| rule.kind_refs().any(|name| served.kind.is_named_by(name)));
    if let Some(served) = found.iter().find(|served| !served.verbs.iter().any(|verb| verb == "watch")) {
        return Err(ResolveError::Invalid(format!("{} cannot be watched", served.kind)).into());
    }
    let status = match found.iter().find(|served| served.kind.is_named_by(rule.parent.kind_ref())) {
        Some(parent) if parent.has_status => {
            status_schema(api, &parent.kind).await.map_err(|cause| unavailable(&parent.kind.api_version, cause))?
        }
        _ => StatusSchema::Missing,
    };
    let kinds: Vec<Arc<Kind>> = found.into_iter().map(|served| served.kind).collect();
    Ok(ResolvedRule::new(name, rule, ResolveContext { host_namespace, kinds: &kinds, status, finalizes })?)
}

async fn status_schema(api: &Api, kind: &Kind) -> Result<StatusSchema, ApiError> {
    if kind.is_built_in() {
        return Ok(StatusSchema::Unknown);
    }
    match api.get_value(&Url::object(&Address::new(&Kind::crd(), None, &kind.resource()))).await {
        Ok(Some(crd)) => return Ok(StatusSchema::of_crd(&crd, kind.version())),
        Err(error) if error.code() != Some(403) => return Err(error),
        // The kind is aggregated, or CRDs are not ours to read. Anyone may read OpenAPI, though it lags a little.
        _ => {}
    }
    let url = kind.api_version.split('/').fold(Url::raw("/openapi/v3/apis"), Url::join);
    match api.get_text(&url).await {
        Ok(Some(document)) => Ok(from_openapi(&document, kind).unwrap_or(StatusSchema::Unknown)),
        Err(error) if error.code() != Some(403) => Err(error),
        _ => Ok(StatusSchema::Unknown),
    }
}

fn from_openapi(document: &str, kind: &Kind) -> Option<StatusSchema> {
    let top: BTreeMap<String, &RawValue> = serde_json::from_str(document).ok()?;
    let components: Value = serde_json::from_str(top.get("components")?.get()).ok()?;
    let schemas = &components["schemas"];
    let describes_kind = |schema: &&Value| {
        let names = json::items(&schema["x-kubernetes-group-version-kind"]);
        names
            .iter()
            .any(|name| name["kind"] == kind.kind && name["group"] == kind.group() && name["version"] == kind.version())
    };
    let mut schema = schemas.as_object()?.values().find(describes_kind)?.clone();
    if let Some(status) = schema.pointer_mut("/properties/status") {
        inline_references(status, schemas, 8);
    }
    Some(StatusSchema::of_kind(&schema))
}

/// Types can refer to themselves, so below `depth` references anything goes.
fn inline_references(schema: &mut Value, schemas: &Value, depth: usize) {
    let reference = schema.get("$ref").or(schema["allOf"][0].get("$ref")).and_then(Value::as_str);
    let mut depth = depth;
    if let Some(name) = reference.and_then(|reference| reference.rsplit('/').next()) {
        // A type with no properties, such as RawExtension, holds anything too.
        let target = &schemas[name];
        *schema = if depth == 0 || (target["type"] == "object" && target["properties"].is_null()) {
            Value::Null
        } else {
            target.clone()
        };
        depth = depth.saturating_sub(1);
    }
    for (key, inner) in schema.as_object_mut().into_iter().flatten() {
        match (key.as_str(), inner) {
            ("properties", Value::Object(fields)) => {
                fields.values_mut().for_each(|field| inline_references(field, schemas, depth))
            }
            ("items" | "additionalProperties", inner) => inline_references(inner, schemas, depth),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_status_is_found_through_openapi_references_even_circular_ones() {
        let refer = |name| json!({"allOf": [{"$ref": format!("#/components/schemas/{name}")}]});
        let document = json!({"components": {"schemas": {
            "Thing": {
                "x-kubernetes-group-version-kind": [{"group": "example.com", "version": "v1", "kind": "Thing"}],
                "properties": {"status": refer("Status")},
            },
            "Status": {"type": "object", "properties": {"observedGeneration": {"type": "integer"}, "inner": refer("Status")}},
        }}});
        let schema =
            from_openapi(&document.to_string(), &Kind::new("example.com/v1", "Thing", "things", true)).unwrap();
        assert!(schema.has_room_for("observedGeneration", &json!(1)));
        assert_eq!(
            schema.conform(&mut json::into_map(json!({"inner": {"inner": {}, "typo": 1}}))),
            ["status.inner.typo"]
        );
    }
}
