//! Requests to the API server, for objects of any kind, each with a deadline.

pub mod discovery;
pub mod events;
mod reader;
pub mod user;
pub mod writer;

use std::{path::Path, sync::Arc, time::Duration};

use futures::future::OptionFuture;
use http::{Method, Request, header};
use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
    core::Status,
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use wasmcontroller_core::{
    json,
    k8s::{
        kind::{Address, Kind},
        object::Object,
    },
};

use crate::lease::Term;

/// kube's client has no read timeout, and retries a busy server for minutes.
const DEADLINE: Duration = Duration::from_secs(30);
pub(crate) const PAGE_SIZE: u32 = 250;

const JSON: &str = "application/json";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// Whose rights a request is made with. What is cached for one identity is never shown to another.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Identity {
    Host,
    /// The user name of a service account, which the host impersonates.
    Account(String),
}

#[derive(Clone)]
pub struct Api {
    pub(crate) client: Client,
    config: Arc<Config>,
    /// With leader election, the spell within which writes may be sent.
    term: Option<Arc<Term>>,
    pub(crate) identity: Identity,
    /// The server checks and answers each write, and stores nothing.
    pub(crate) dry_run: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConnectError(String);

#[derive(Clone, Debug, thiserror::Error)]
pub enum ApiError {
    #[error("{}", refusal_text(.0))]
    Refused(Box<Status>),
    /// A write may or may not have happened.
    #[error("no answer from the API server: {0}")]
    NoAnswer(String),
}

pub(crate) enum Patch<'a> {
    /// A server-side apply that takes the fields it needs.
    Apply(&'a Value),
    Merge(&'a Value),
    Json(&'a Value),
}

/// A request's path and query, with every part that users choose encoded.
#[derive(Clone)]
pub(crate) struct Url(String);

impl Url {
    pub fn raw(path: &str) -> Self {
        Self(path.to_owned())
    }

    pub fn api_version(api_version: &str) -> Self {
        api_version.split('/').fold(Self::raw(if api_version.contains('/') { "/apis" } else { "/api" }), Self::join)
    }

    pub fn collection(kind: &Kind, namespace: Option<&str>) -> Self {
        let scope = namespace.into_iter().flat_map(|namespace| ["namespaces", namespace]);
        scope.fold(Self::api_version(&kind.api_version), Self::join).join(&kind.plural)
    }

    pub fn object(address: &Address) -> Self {
        Self::collection(&address.kind, address.namespace.as_deref()).join(&address.name)
    }

    pub fn join(self, segment: &str) -> Self {
        Self(format!("{}/{}", self.0, utf8_percent_encode(segment, RESERVED)))
    }

    pub fn with(self, key: &str, value: &str) -> Self {
        let separator = if self.0.contains('?') { '&' } else { '?' };
        Self(format!("{}{separator}{key}={}", self.0, utf8_percent_encode(value, RESERVED)))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// How much of each object a list returns.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Detail {
    Whole,
    Metadata,
}

impl Api {
    /// With no file: `$KUBECONFIG` or `~/.kube/config`, or else the Pod's service account.
    pub async fn connect(kubeconfig: Option<&Path>, context: Option<&str>) -> Result<Self, ConnectError> {
        let options = KubeConfigOptions { context: context.map(str::to_owned), ..KubeConfigOptions::default() };
        let failed = |error: &dyn std::error::Error| {
            let place = kubeconfig.map_or("the kubeconfig".into(), |path| path.display().to_string());
            ConnectError(format!("cannot use {place}: {}", with_causes(error)))
        };
        let config = match (kubeconfig, context) {
            (Some(path), _) => {
                let file = Kubeconfig::read_from(path).map_err(|error| failed(&error))?;
                Config::from_custom_kubeconfig(file, &options).await.map_err(|error| failed(&error))?
            }
            (None, Some(_)) => Config::from_kubeconfig(&options).await.map_err(|error| failed(&error))?,
            (None, None) => Config::infer().await.map_err(|error| failed(&error))?,
        };
        let client = Client::try_from(config.clone()).map_err(|error| failed(&error))?;
        Ok(Self { client, config: Arc::new(config), term: None, identity: Identity::Host, dry_run: false })
    }

    /// With the rights of a service account in `namespace`, if one is named.
    pub(crate) fn acting_as(&self, namespace: &str, account: Option<&str>) -> Result<Self, ApiError> {
        let Some(account) = account else { return Ok(self.clone()) };
        let (user, mut config) = (format!("system:serviceaccount:{namespace}:{account}"), Config::clone(&self.config));
        let login = &mut config.auth_info;
        (login.impersonate, login.impersonate_uid) = (Some(user.clone()), None);
        (login.impersonate_groups, login.impersonate_user_extra) = (None, None);
        Ok(Self { client: Client::try_from(config)?, identity: Identity::Account(user), ..self.clone() })
    }

    pub(crate) fn during(&self, term: &Arc<Term>) -> Self {
        Self { term: Some(term.clone()), ..self.clone() }
    }

    /// Runs a request under the deadline. A write is not begun, or retried, once the host may no longer lead.
    pub(crate) async fn bounded<T>(
        &self,
        is_write: bool,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, ApiError> {
        let term = self.term.as_deref().filter(|_| is_write);
        let deposed = || ApiError::NoAnswer("this host no longer leads".into());
        // After a pause of the process, the clock knows that the term is over before any timer has fired.
        if term.is_some_and(Term::is_over) {
            return Err(deposed());
        }
        tokio::select! {
            biased;
            Some(()) = OptionFuture::from(term.map(Term::over)) => Err(deposed()),
            reply = request => Ok(reply?),
            () = tokio::time::sleep(DEADLINE) => Err(ApiError::NoAnswer(format!("waited {DEADLINE:?}"))),
        }
    }

    pub(crate) fn for_dry_runs(&self) -> Self {
        Self { dry_run: true, ..self.clone() }
    }

    /// The namespace of the kubeconfig's context, or of the Pod.
    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    async fn request(&self, method: Method, url: &Url, headers: [&str; 2], body: String) -> Result<String, ApiError> {
        let [accept, content_type] = headers;
        let url = if self.dry_run && method != Method::GET { &url.clone().with("dryRun", "All") } else { url };
        let is_write = method != Method::GET;
        let request = Request::builder().method(method).uri(url.as_str());
        let request = request.header(header::ACCEPT, accept).header(header::CONTENT_TYPE, content_type);
        let request = request.body(body.into_bytes()).map_err(|error| ApiError::NoAnswer(error.to_string()))?;
        self.bounded(is_write, self.client.request_text(request)).await
    }

    pub(crate) async fn get_text(&self, url: &Url) -> Result<Option<String>, ApiError> {
        match self.request(Method::GET, url, [JSON, JSON], String::new()).await {
            Err(error) if error.code() == Some(404) => Ok(None),
            reply => reply.map(Some),
        }
    }

    /// A reply as the server sent it, managedFields included.
    pub(crate) async fn get_value(&self, url: &Url) -> Result<Option<Value>, ApiError> {
        self.get_text(url).await?.map(|text| Ok(serde_json::from_str(&text)?)).transpose()
    }

    pub async fn get(&self, address: &Address) -> Result<Option<Arc<Object>>, ApiError> {
        self.get_text(&Url::object(address)).await?.map(|text| parse(&address.kind, &text)).transpose()
    }

    pub(crate) async fn list(
        &self,
        kind: &Arc<Kind>,
        namespace: Option<&str>,
        label_selector: &str,
        detail: Detail,
    ) -> Result<Vec<Arc<Object>>, ApiError> {
        #[derive(Deserialize)]
        struct Page<'a> {
            metadata: Value,
            #[serde(borrow)]
            items: Option<Vec<&'a RawValue>>,
        }
        let first = Url::collection(kind, namespace)
            .with("labelSelector", label_selector)
            .with("limit", &PAGE_SIZE.to_string());
        let accept = if detail == Detail::Metadata { METADATA_LIST } else { JSON };
        let (mut objects, mut next) = (Vec::new(), Some(first.clone()));
        while let Some(url) = next {
            let text = self.request(Method::GET, &url, [accept, JSON], String::new()).await?;
            let page: Page<'_> = serde_json::from_str(&text)?;
            for item in page.items.unwrap_or_default() {
                objects.push(parse(kind, item.get())?);
            }
            let token = page.metadata["continue"].as_str().filter(|token| !token.is_empty());
            next = token.map(|token| first.clone().with("continue", token));
        }
        Ok(objects)
    }

    pub(crate) async fn patch(&self, url: Url, manager: &str, patch: Patch<'_>) -> Result<String, ApiError> {
        let url = url.with("fieldManager", manager);
        let (url, content_type, body) = match patch {
            Patch::Apply(body) => {
                (url.with("force", "true"), "application/apply-patch+yaml", json::to_apply_body(body))
            }
            Patch::Merge(body) => (url, "application/merge-patch+json", body.to_string()),
            Patch::Json(body) => (url, "application/json-patch+json", body.to_string()),
        };
        self.request(Method::PATCH, &url, [JSON, content_type], body).await
    }

    /// Creates by apply, so that later applies can remove fields. It conflicts if the object exists.
    pub(crate) async fn create(&self, url: Url, manager: &str, body: &Value) -> Result<String, ApiError> {
        // The server ignores a resourceVersion when it creates, and no stored object has this one.
        let mut body = body.clone();
        body["metadata"]["resourceVersion"] = "1".into();
        self.patch(url, manager, Patch::Apply(&body)).await
    }

    pub(crate) async fn send(&self, method: Method, url: &Url, body: &Value) -> Result<String, ApiError> {
        let mut body = body.clone();
        // The server ignores the query of a delete that has a body.
        if self.dry_run && method == Method::DELETE {
            body["dryRun"] = serde_json::json!(["All"]);
        }
        self.request(method, url, [JSON, JSON], body.to_string()).await
    }
}

pub(crate) fn parse(kind: &Arc<Kind>, text: &str) -> Result<Arc<Object>, ApiError> {
    Ok(Arc::new(Object::parse(kind, text)?))
}

impl ApiError {
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused(status) => Some(status.code),
            Self::NoAnswer(_) => None,
        }
    }

    /// The fields that the server objects to, each with its objection.
    pub(crate) fn causes(&self) -> impl Iterator<Item = (&str, &str)> {
        let details = match self {
            Self::Refused(status) => status.details.as_ref(),
            Self::NoAnswer(_) => None,
        };
        details
            .into_iter()
            .flat_map(|details| &details.causes)
            .map(|cause| (cause.field.as_str(), cause.message.as_str()))
    }

    /// Whether the request's own content is at fault. An apply that does not fit the schema gets a 500.
    pub fn is_invalid(&self) -> bool {
        match self {
            Self::Refused(status) if status.code == 500 => {
                status.message.contains("failed to create typed patch object")
            }
            other => matches!(other.code(), Some(400 | 413 | 422)),
        }
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Refused(status),
            other => Self::NoAnswer(with_causes(&other)),
        }
    }
}

impl From<serde_json::Error> for ApiError {
    fn from(error: serde_json::Error) -> Self {
        Self::NoAnswer(format!("its reply cannot be read: {error}"))
    }
}

fn refusal_text(status: &Status) -> String {
    if status.message.is_empty() { format!("HTTP status {}", status.code) } else { status.message.clone() }
}

fn with_causes(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string);
    causes.fold(error.to_string(), |text, cause| if text.contains(&cause) { text } else { format!("{text}: {cause}") })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_add_to_a_url() {
        let role = Kind::new("rbac.authorization.k8s.io/v1", "Role", "roles", true);
        let url = Url::object(&Address::new(&role, Some("ns"), "a:b?dryRun=All#c")).with("fieldManager", "x/y&z");
        let expected =
            "/apis/rbac.authorization.k8s.io/v1/namespaces/ns/roles/a%3Ab%3FdryRun%3DAll%23c?fieldManager=x%2Fy%26z";
        assert_eq!(url.as_str(), expected);
    }
}
