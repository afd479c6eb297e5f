//! A hook's second argument.

use std::{
    fmt,
    rc::Rc,
    time::{Duration, SystemTime},
};

use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{Http, dispatch::parse};

/// The contract's imports, which a unit test replaces.
pub(crate) trait Host {
    fn log(&self, level: Level, message: &str);
    fn now(&self) -> u64;
    fn random_bytes(&self, length: u32) -> Vec<u8>;
    fn get(&self, version: &str, kind: &str, name: &str, ns: Option<&str>) -> Result<Option<String>, LookupError>;
    fn list(&self, version: &str, kind: &str, options: &str) -> Result<String, LookupError>;
    fn read(&self, endpoint: &str, path: &str, options: &str) -> Result<String, LookupError>;
}

/// What a hook can reach outside its request. [`crate::testing::FakeHost`] makes one for unit tests.
pub struct Context {
    /// Reads of other objects.
    pub cluster: Cluster,
    /// Reads of the rule's endpoints.
    pub http: Http,
    host: Rc<dyn Host>,
}

impl Context {
    pub(crate) fn new(host: Rc<dyn Host>) -> Self {
        Self { cluster: Cluster { host: host.clone() }, http: Http { host: host.clone() }, host }
    }

    /// Adds a line to the host's log.
    pub fn log(&self, level: Level, message: impl fmt::Display) {
        self.host.log(level, &message.to_string());
    }

    /// The time, constant during a call. `SystemTime::now` panics in a module.
    pub fn now(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_millis(self.host.now())
    }

    /// Secure random bytes, different in each call.
    pub fn random_bytes(&self, length: u32) -> Vec<u8> {
        self.host.random_bytes(length)
    }
}

/// How much a log line matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Level {
    Debug,
    Info,
    Warn,
    Error,
}

/// Reads of the kinds under the rule's `reads`. The parent is synced again when an answer changes.
pub struct Cluster {
    host: Rc<dyn Host>,
}

impl Cluster {
    /// One object, if it exists. The namespace defaults to the parent's.
    pub fn get<T: DeserializeOwned>(
        &self,
        api_version: &str,
        kind: &str,
        name: &str,
        namespace: Option<&str>,
    ) -> Result<Option<T>, LookupError> {
        let found = self.host.get(api_version, kind, name, namespace)?;
        found.map(|text| parse(&text)).transpose().map_err(|cause| LookupError::Type(format!("{kind} {name}: {cause}")))
    }

    /// Objects sorted by namespace and name.
    pub fn list<T: DeserializeOwned>(
        &self,
        api_version: &str,
        kind: &str,
        options: ListOptions,
    ) -> Result<Vec<T>, LookupError> {
        let found = self.host.list(api_version, kind, &json!(options).to_string())?;
        parse(&found).map_err(|cause| LookupError::Type(format!("the list of {kind}: {cause}")))
    }
}

/// Narrows or widens a list. The default is every object in the parent's namespace.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
#[must_use]
pub struct ListOptions {
    #[serde(skip_serializing_if = "Option::is_none")]
    label_selector: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace: Option<String>,
}

impl ListOptions {
    /// Text such as `"app=dns"`, or a selector with `matchLabels` and `matchExpressions`.
    pub fn label_selector(self, selector: impl Serialize) -> Self {
        Self { label_selector: Some(json!(selector)), ..self }
    }

    /// Another namespace, or `"*"` for all.
    pub fn namespace(self, namespace: impl Into<String>) -> Self {
        Self { namespace: Some(namespace.into()), ..self }
    }
}

/// Why a lookup or a read of an endpoint has no answer. An object's absence is not an error, nor is any HTTP status.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LookupError {
    /// The rule does not grant this kind, namespace, endpoint or method.
    Undeclared(String),
    /// An argument, such as a name, a selector or a path, is malformed.
    Invalid(String),
    /// What was found does not fit the type asked for.
    Type(String),
}

impl fmt::Display for LookupError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Undeclared(message) | Self::Invalid(message) | Self::Type(message)) = self;
        f.write_str(message)
    }
}

impl std::error::Error for LookupError {}
