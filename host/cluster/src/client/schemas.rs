//! Fetches the schemas of kinds, from their CRDs or from the OpenAPI documents that the API server publishes.

use std::{collections::HashMap, sync::Arc};

use http::{HeaderValue, Request, StatusCode, header};
use http_body_util::BodyExt;
use kube::core::Status;
use parking_lot::Mutex;
use wasmcontroller_core::k8s::{
    kind::{Address, Kind},
    schema::{Schema, schemas_in_document},
    status_schema::StatusSchema,
};

use crate::client::{Api, ApiError, JSON, NoAnswer, Url, discovery::Served, with_timeout};

/// The OpenAPI document of each API version that was asked about. All rules share these, as some are over 1 MB.
#[derive(Default)]
pub(super) struct Documents(Mutex<HashMap<String, Arc<tokio::sync::Mutex<Option<Document>>>>>);

struct Document {
    /// The API server sends the document again only if this has changed.
    etag: Option<HeaderValue>,
    schemas: HashMap<(String, String), Arc<Schema>>,
}

/// The schema of a rule's parent kind, if it is known, and of its status.
pub async fn of_parent(api: &Api, parent: &Served) -> Result<(Option<Arc<Schema>>, StatusSchema), ApiError> {
    let kind = &parent.kind;
    // The published document lags a little behind a CRD, and a parent's status must be fitted to the latest schema.
    let in_crd = if kind.is_built_in() { None } else { in_crd(api, kind).await? };
    let schema = match in_crd {
        Some(schema) => Some(Arc::new(schema)),
        None => published(api, kind).await?,
    };
    let status = match &schema {
        _ if !parent.has_status => StatusSchema::Missing,
        Some(schema) if !kind.is_built_in() => StatusSchema::of_kind(schema),
        _ => StatusSchema::Unknown,
    };
    Ok((schema, status))
}

/// `None` if the kind belongs to an aggregated API, or this client may not read CRDs.
async fn in_crd(api: &Api, kind: &Kind) -> Result<Option<Schema>, ApiError> {
    match api.get_value(&Url::object(&Address::new(&Kind::crd(), None, &kind.resource()))).await {
        Ok(crd) => Ok(crd.and_then(|crd| Schema::in_crd(&crd, kind.version()))),
        Err(error) if error.code() == Some(403) => Ok(None),
        Err(error) => Err(error),
    }
}

/// `None` if the API server publishes no schema for the kind. By default, everyone may read those that it does.
pub async fn published(api: &Api, kind: &Kind) -> Result<Option<Arc<Schema>>, ApiError> {
    // Waiting with the document locked would make other rules wait too.
    api.keep_to_rate_limit().await;
    let slot = api.documents.0.lock().entry(kind.api_version.clone()).or_default().clone();
    let mut document = slot.lock().await;
    let etag = document.as_ref().and_then(|document| document.etag.clone());
    match fetch_if_changed(api, &kind.api_version, etag).await {
        Ok(Some(changed)) => *document = Some(changed),
        Ok(None) => {}
        // The last document serves on, so that a passing failure does not restart the rule without its schemas.
        Err(_) if document.is_some() => {}
        Err(error) if matches!(error.code(), Some(403 | 404)) => {}
        // An aggregated server need not publish a schema, or a readable one.
        Err(error) if !kind.is_built_in() && (error.code() == Some(503) || error.is_unreadable_reply()) => {}
        Err(error) => return Err(error),
    }
    let key = (kind.api_version.clone(), kind.kind.clone());
    Ok(document.as_ref().and_then(|document| document.schemas.get(&key).cloned()))
}

async fn fetch_if_changed(
    api: &Api,
    api_version: &str,
    etag: Option<HeaderValue>,
) -> Result<Option<Document>, ApiError> {
    let url = format!("/openapi/v3{}", Url::api_version(api_version).as_str());
    let mut request = Request::get(url).header(header::ACCEPT, JSON);
    if let Some(etag) = etag {
        request = request.header(header::IF_NONE_MATCH, etag);
    }
    let request = request.body(Vec::new()).map_err(|error| NoAnswer::BuildRequest(Arc::new(error)))?;
    let (mut head, body) = with_timeout(async {
        let (head, body) = api.client.send(request).await?.into_parts();
        Ok((head, body.collect().await.map_err(kube::Error::HyperError)?.to_bytes()))
    })
    .await?;

    match head.status {
        StatusCode::OK => {
            Ok(Some(Document { etag: head.headers.remove(header::ETAG), schemas: schemas_in_document(&body)? }))
        }
        StatusCode::NOT_MODIFIED => Ok(None),
        status => Err(ApiError::Refused(Box::new(Status { code: status.as_u16(), ..Status::default() }))),
    }
}
