//! Fetches the schema of a kind's status, from its CRD or else from the API server's OpenAPI document.

use std::collections::BTreeMap;

use serde_json::{Value, value::RawValue};
use wasmcontroller_core::{
    json,
    k8s::{
        kind::{Address, Kind},
        status_schema::StatusSchema,
    },
};

use crate::client::{Api, ApiError, Url};

/// Types can refer to themselves, so only this many nested references are followed.
const MAX_REFERENCE_DEPTH: usize = 8;

pub async fn fetch(api: &Api, kind: &Kind) -> Result<StatusSchema, ApiError> {
    if kind.is_built_in() {
        return Ok(StatusSchema::Unknown);
    }
    let crd_url = Url::object(&Address::new(&Kind::crd(), None, &kind.resource()));
    if let Some(crd) = none_if_forbidden(api.get_value(&crd_url).await)? {
        return Ok(StatusSchema::of_crd(&crd, kind.version()));
    }

    // The kind belongs to an aggregated API, or this client may not read CRDs. By default everyone may read the OpenAPI
    // document, but it is the second choice because it lags a little behind the CRD.
    let openapi_url = kind.api_version.split('/').fold(Url::raw("/openapi/v3/apis"), Url::join);
    let Some(document) = none_if_forbidden(api.get_text(&openapi_url).await)? else {
        return Ok(StatusSchema::Unknown);
    };
    Ok(from_openapi(&document, kind).unwrap_or(StatusSchema::Unknown))
}

fn none_if_forbidden<T>(reply: Result<Option<T>, ApiError>) -> Result<Option<T>, ApiError> {
    match reply {
        Err(error) if error.code() == Some(403) => Ok(None),
        other => other,
    }
}

fn from_openapi(document: &str, kind: &Kind) -> Option<StatusSchema> {
    // Only `components` is parsed, because the rest of the document is large and not needed.
    let sections: BTreeMap<String, &RawValue> = serde_json::from_str(document).ok()?;
    let components: Value = serde_json::from_str(sections.get("components")?.get()).ok()?;
    let schemas = &components["schemas"];
    let mut schema = schemas.as_object()?.values().find(|schema| describes(schema, kind))?.clone();
    if let Some(status) = schema.pointer_mut("/properties/status") {
        inline_references(status, schemas, MAX_REFERENCE_DEPTH);
    }
    Some(StatusSchema::of_kind(&schema))
}

fn describes(schema: &Value, kind: &Kind) -> bool {
    let gvks = json::items(&schema["x-kubernetes-group-version-kind"]);
    gvks.iter().any(|gvk| gvk["group"] == kind.group() && gvk["version"] == kind.version() && gvk["kind"] == kind.kind)
}

/// Replaces each reference with the schema that it names. Past `depth` references it puts null, which allows any value.
fn inline_references(schema: &mut Value, schemas: &Value, mut depth: usize) {
    if let Some(name) = referenced_name(schema) {
        let target = &schemas[name];
        // An object type without properties, such as RawExtension, also allows any value.
        let is_free_form = target["type"] == "object" && target["properties"].is_null();
        *schema = if depth == 0 || is_free_form { Value::Null } else { target.clone() };
        depth = depth.saturating_sub(1);
    }
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        for property in properties.values_mut() {
            inline_references(property, schemas, depth);
        }
    }
    for key in ["items", "additionalProperties"] {
        if let Some(inner) = schema.get_mut(key) {
            inline_references(inner, schemas, depth);
        }
    }
}

/// `NAME` from a `$ref` to `#/components/schemas/NAME`, which may be wrapped in an `allOf`.
fn referenced_name(schema: &Value) -> Option<&str> {
    let reference = schema.get("$ref").or(schema["allOf"][0].get("$ref"))?;
    reference.as_str()?.rsplit('/').next()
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
            "Status": {
                "type": "object",
                "properties": {"observedGeneration": {"type": "integer"}, "inner": refer("Status")},
            },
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
