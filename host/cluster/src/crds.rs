//! Applying a controller's crd.yaml. A CRD is never deleted, and a stranger's is never altered.

use serde_json::{Value, json};
use wasmcontroller_core::{
    action::Precondition,
    digest, json,
    kind::{Address, Kind},
    marks,
    object::Part,
};

use crate::api::{Api, ApiError, Patch, Url};

#[derive(Debug, thiserror::Error)]
#[error("crd.yaml: could not apply {name}: {cause}")]
pub struct CrdError {
    name: String,
    pub cause: ApiError,
}

/// Returns a note for each CRD that was left as it is installed.
pub async fn install_crds(api: &Api, rule: &str, crds: &[Value]) -> Result<Vec<String>, CrdError> {
    let mut notes = Vec::new();
    for crd in crds {
        let name = crd["metadata"]["name"].as_str().unwrap_or_default();
        match install(api, rule, &Address::new(&Kind::crd(), None, name), crd).await {
            Ok(Installed::Already | Installed::Now(_)) => {}
            Ok(Installed::ByStranger) => {
                notes.push(format!("the CRD {name} was installed by someone else, and is used as it is"))
            }
            Err(cause) if cause.code() == Some(403) => notes.push(format!("the CRD {name} is not applied: {cause}")),
            Err(cause) => return Err(CrdError { name: name.to_owned(), cause }),
        }
    }
    Ok(notes)
}

pub(crate) enum Installed {
    Already,
    /// With the server's reply.
    Now(String),
    ByStranger,
}

pub(crate) async fn install(api: &Api, rule: &str, address: &Address, crd: &Value) -> Result<Installed, ApiError> {
    // The file may be the output of `kubectl get`.
    let mut content = json::into_map(json!({
        "metadata": {"labels": crd["metadata"]["labels"], "annotations": crd["metadata"]["annotations"]},
        "spec": crd["spec"],
    }));
    json::drop_nulls(&mut content);
    let hash = digest::sha256(json!(content).to_string());
    content["metadata"]["labels"][marks::INSTALLED_BY_LABEL] = json!(rule);
    content["metadata"]["annotations"][marks::HASH_ANNOTATION] = json!(hash[..32]);

    let (url, manager) = (Url::object(address), marks::field_manager(rule));
    let Some(stored) = api.get(address).await? else {
        return api.create(url, &manager, &address.object_with(content)).await.map(Installed::Now);
    };
    if stored.label(marks::INSTALLED_BY_LABEL) != Some(rule) || !stored.has_manager(&manager) {
        return Ok(Installed::ByStranger);
    }
    let outdated = stored.annotation(marks::HASH_ANNOTATION) != Some(&hash[..32])
        || stored.applied_fields(&manager, Part::Main).first_lost(&content, &stored.value()).is_some();
    if outdated && !stored.is_terminating() {
        let mut body = address.object_with(content);
        Precondition::of(&stored).add_to(&mut body);
        return api.patch(url, &manager, Patch::Apply(&body)).await.map(Installed::Now);
    }
    Ok(Installed::Already)
}
