//! Sends requests to the API server, for objects of any kind. Every request has a timeout.

pub mod access;
mod connection;
pub mod discovery;
mod error;
pub mod events;
mod pages;
mod reader;
pub mod schemas;
mod url;
pub mod user;
pub(crate) mod watch;
pub mod writer;

use std::{collections::BTreeMap, path::Path, sync::Arc, time::Duration};

pub use error::{ApiError, ConnectError, NoAnswer};
use http::{Method, Request, header};
pub(crate) use pages::Detail;
use serde::Serialize;
use serde_json::Value;
pub(crate) use url::Url;
use wasmcontroller_core::{
    json,
    k8s::{
        kind::{Address, Kind},
        object::Object,
    },
    tenant,
};

use self::connection::{Client, Connection};
use crate::{lease::Term, rate_limit::RateLimit};

/// This includes the client's retries.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// How many objects each page of a list asks for.
pub(crate) const PAGE_SIZE: u32 = 250;

const JSON: &str = "application/json";

/// Whose permissions a request is made with. What is cached for one identity is never shown to another.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Identity {
    Host,
    /// The user name of a service account, which the host impersonates.
    Account(String),
}

/// A client for one cluster. Clones share their connections.
#[derive(Clone)]
pub struct Api {
    pub(crate) client: Client,
    /// With leader election, writes are sent only during this term.
    term: Option<Arc<Term>>,
    pub(crate) identity: Identity,
    /// Every write is a server-side dry run: the API server validates and answers it, and stores nothing.
    pub(crate) dry_run: bool,
    documents: Arc<schemas::Documents>,
    /// Set for a tenant's requests, whoever they are made as.
    tenants_rate_limit: Option<Arc<RateLimit>>,
}

#[derive(Clone, Copy)]
pub(crate) enum Patch<'a> {
    /// A server-side apply with `force`, which takes over fields from other managers.
    Apply(&'a Value),
    /// A JSON merge patch (RFC 7386).
    Merge(&'a Value),
    /// A JSON patch (RFC 6902).
    Json(&'a Value),
}

/// An object with another resourceVersion. It borrows all the other fields, since a copy costs more than sending them.
#[derive(Serialize)]
struct WithResourceVersion<'a> {
    metadata: BTreeMap<&'a str, &'a Value>,
    #[serde(flatten)]
    other_fields: BTreeMap<&'a str, &'a Value>,
}

impl<'a> WithResourceVersion<'a> {
    fn new(object: &'a Value, resource_version: &'a Value) -> Self {
        let fields_of = |map: &'a Value| -> BTreeMap<&str, &Value> {
            map.as_object().into_iter().flatten().map(|(key, value)| (key.as_str(), value)).collect()
        };
        let (mut metadata, mut other_fields) = (fields_of(&object["metadata"]), fields_of(object));
        metadata.insert("resourceVersion", resource_version);
        other_fields.remove("metadata");
        Self { metadata, other_fields }
    }
}

impl Api {
    /// Without `kubeconfig`, this uses `$KUBECONFIG` or `~/.kube/config`, or else the Pod's service account.
    pub async fn connect(kubeconfig: Option<&Path>, context: Option<&str>) -> Result<Self, ConnectError> {
        let failed = |cause| ConnectError { kubeconfig: kubeconfig.map(Path::to_owned), cause: Box::new(cause) };
        let connection = Connection::open(kubeconfig, context).await.map_err(failed)?;
        Ok(Self {
            client: Client::new(&connection, None).map_err(|error| failed(error.into()))?,
            term: None,
            identity: Identity::Host,
            dry_run: false,
            documents: Arc::default(),
            tenants_rate_limit: None,
        })
    }

    /// A client that impersonates a service account in `namespace`. Without `account`, it is the same as this one.
    pub fn acting_as(&self, namespace: &str, account: Option<&str>) -> Result<Self, ApiError> {
        let Some(account) = account else { return Ok(self.clone()) };
        let user = format!("system:serviceaccount:{namespace}:{account}");
        Ok(Self { client: self.client.impersonating(&user)?, identity: Identity::Account(user), ..self.clone() })
    }

    /// A client whose writes fail once this term is over.
    pub(crate) fn during(&self, term: &Arc<Term>) -> Self {
        Self { term: Some(term.clone()), ..self.clone() }
    }

    /// A client for one tenant, which limits the rate of its requests and the size of its lists.
    pub(crate) fn for_tenant(&self) -> Self {
        Self { tenants_rate_limit: Some(Arc::new(RateLimit::new(tenant::limits::REQUESTS))), ..self.clone() }
    }

    pub(crate) fn is_for_tenant(&self) -> bool {
        self.tenants_rate_limit.is_some()
    }

    /// Fails if a tenant's lists have come to more than it may have in memory.
    pub(crate) fn check_listed_size(&self, bytes: usize) -> Result<(), ApiError> {
        if self.is_for_tenant() && bytes > tenant::limits::CACHE_BYTES {
            return Err(ApiError::over_tenants_limit());
        }
        Ok(())
    }

    async fn keep_to_rate_limit(&self) {
        if let Some(limit) = &self.tenants_rate_limit {
            limit.wait().await;
        }
    }

    /// A client whose writes are all server-side dry runs.
    pub(crate) fn for_dry_runs(&self) -> Self {
        Self { dry_run: true, ..self.clone() }
    }

    /// The namespace of the kubeconfig's context, or of the Pod.
    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    async fn request(&self, method: Method, url: &Url, content_type: &str, body: String) -> Result<String, ApiError> {
        self.keep_to_rate_limit().await;
        let is_write = method != Method::GET;
        let url = if self.dry_run && is_write { &url.clone().with("dryRun", "All") } else { url };
        let request = Request::builder()
            .method(method)
            .uri(url.as_str())
            .header(header::ACCEPT, JSON)
            .header(header::CONTENT_TYPE, content_type)
            .body(body.into_bytes())
            .map_err(|error| NoAnswer::BuildRequest(Arc::new(error)))?;
        // Unboxed, this large future would be copied into each one that wraps it, up to the sync's own.
        let reply = Box::pin(self.client.request_text(request));
        if is_write { self.while_holding_lease(reply).await } else { with_timeout(reply).await }
    }

    /// Runs a write, with the timeout. Once the term is over, the write is not started or retried.
    async fn while_holding_lease<T>(&self, write: impl Future<Output = kube::Result<T>>) -> Result<T, ApiError> {
        self.within_term(with_timeout(write)).await.unwrap_or_else(|| Err(NoAnswer::LostLease.into()))
    }

    /// `None` if the term is over, or ends first.
    pub(crate) async fn within_term<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        match &self.term {
            Some(term) => term.limit(work).await,
            None => Some(work.await),
        }
    }

    /// The body of the reply, or `None` for a 404.
    pub(crate) async fn get_text(&self, url: &Url) -> Result<Option<String>, ApiError> {
        match self.request(Method::GET, url, JSON, String::new()).await {
            Ok(text) => Ok(Some(text)),
            Err(error) if error.code() == Some(404) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// The reply as the API server sent it. Unlike [`Self::get`], this keeps managedFields.
    pub(crate) async fn get_value(&self, url: &Url) -> Result<Option<Value>, ApiError> {
        let Some(text) = self.get_text(url).await? else { return Ok(None) };
        Ok(Some(serde_json::from_str(&text)?))
    }

    pub async fn get(&self, address: &Address) -> Result<Option<Arc<Object>>, ApiError> {
        let Some(text) = self.get_text(&Url::object(address)).await? else { return Ok(None) };
        Ok(Some(parse(&address.kind, &text)?))
    }

    pub(crate) async fn patch(&self, url: Url, manager: &str, patch: Patch<'_>) -> Result<String, ApiError> {
        let (content_type, body) = match patch {
            Patch::Apply(body) => return self.apply(url, manager, json::to_apply_body(body)).await,
            Patch::Merge(body) => ("application/merge-patch+json", body),
            Patch::Json(body) => ("application/json-patch+json", body),
        };
        self.request(Method::PATCH, &url.with("fieldManager", manager), content_type, body.to_string()).await
    }

    async fn apply(&self, url: Url, manager: &str, body: String) -> Result<String, ApiError> {
        // An apply with an unknown field is refused whatever `fieldValidation` says. By default, the API server would
        // parse the body a second time, only to look for duplicate keys.
        let url = url.with("fieldManager", manager).with("force", "true").with("fieldValidation", "Ignore");
        self.request(Method::PATCH, &url, "application/apply-patch+yaml", body).await
    }

    /// Creates an object by server-side apply, so that later applies can remove its fields. Gets a 409 if it exists.
    pub(crate) async fn create(&self, url: Url, manager: &str, body: &Value) -> Result<String, ApiError> {
        // The API server ignores the resourceVersion when it creates an object. No stored object has this one, so an
        // update conflicts.
        let never_stored = Value::from("1");
        self.apply(url, manager, json::to_apply_body(&WithResourceVersion::new(body, &never_stored))).await
    }

    /// Sends a POST, PUT or DELETE with a JSON body.
    pub(crate) async fn send(&self, method: Method, url: &Url, body: &Value) -> Result<String, ApiError> {
        let mut body = body.clone();
        // The API server ignores the query parameters of a delete that has a body, so `dryRun` must be in the body.
        if self.dry_run && method == Method::DELETE {
            body["dryRun"] = serde_json::json!(["All"]);
        }
        self.request(method, url, JSON, body.to_string()).await
    }
}

pub(crate) fn parse(kind: &Arc<Kind>, text: &str) -> Result<Arc<Object>, ApiError> {
    Ok(Arc::new(Object::parse(kind, text)?))
}

async fn with_timeout<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, ApiError> {
    match tokio::time::timeout(REQUEST_TIMEOUT, request).await {
        Ok(reply) => Ok(reply?),
        Err(_) => Err(NoAnswer::TimedOut(REQUEST_TIMEOUT).into()),
    }
}
