//! Asks the API server what a client may do, where trying would not tell.

use http::Method;
use serde_json::{Value, json};
use wasmcontroller_core::{k8s::kind::Kind, rule::resolved::ResolvedRule};

use super::{Api, ApiError, Url};

/// The watches that the rule needs and that the client may not open, as in "secrets in shop".
pub async fn forbidden_watches(api: &Api, rule: &ResolvedRule) -> Result<Vec<String>, ApiError> {
    let mut watches = rule.observed_kinds();
    watches.push((rule.parent.clone(), rule.parent_scopes()));
    for read in &rule.reads {
        watches.extend(
            read.kind.iter().map(|kind| (kind.clone(), rule.spec.namespaces.scopes(kind, read.spec.any_namespace))),
        );
    }
    let mut forbidden = Vec::new();
    for (kind, scopes) in watches {
        for scope in scopes {
            if !(may(api, "list", &kind, scope).await? && may(api, "watch", &kind, scope).await?) {
                forbidden.push(format!("{} in {}", kind.resource(), scope.unwrap_or("the whole cluster")));
            }
        }
    }
    Ok(forbidden)
}

pub(crate) async fn may(api: &Api, verb: &str, kind: &Kind, namespace: Option<&str>) -> Result<bool, ApiError> {
    let request = json!({"verb": verb, "group": kind.group(), "resource": kind.plural, "namespace": namespace});
    let reviews = Url::api_version("authorization.k8s.io/v1").join("selfsubjectaccessreviews");
    let reply = api.send(Method::POST, &reviews, &json!({"spec": {"resourceAttributes": request}})).await?;
    Ok(serde_json::from_str::<Value>(&reply)?["status"]["allowed"] == true)
}
