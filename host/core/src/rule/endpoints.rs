//! The types of rule.yaml's `endpoints`, and their checks.

use std::{collections::BTreeMap, fmt, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use super::Period;
use crate::{endpoint::template, limits, text};

/// The client sets the first of these itself. With the last three, a read could be made to write.
const FORBIDDEN_HEADERS: [&str; 13] = [
    "connection",
    "content-length",
    "expect",
    "host",
    "proxy-authorization",
    "te",
    "transfer-encoding",
    "upgrade",
    "x-original-url",
    "x-rewrite-url",
    "x-http-method",
    "x-http-method-override",
    "x-method-override",
];

/// A service that the hook may read, and send requests to.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Endpoint {
    /// Every request stays under this. `{name}` and `{namespace}` are the parent's, and the hook fills in any others.
    pub url: String,
    /// Added to every request.
    #[serde(default)]
    pub headers: BTreeMap<String, HeaderValue>,
    /// The only certificate authorities to trust. Defaults to the system's.
    pub ca: Option<Authorities>,
    pub client_certificate: Option<ClientCertificate>,
    pub oauth2: Option<OAuth2>,
    /// The methods that the hook may use during its call. Add POST only for an API that queries by it.
    #[serde(default = "default_read_methods")]
    pub read_methods: Vec<Method>,
    /// For one request, to the last byte of its answer.
    #[serde(default = "default_timeout")]
    #[schemars(extend("default" = "10s"))]
    pub timeout: Period,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Method {
    Get,
    Head,
    Options,
    Post,
    Put,
    Patch,
    Delete,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(untagged, !try_from)]
pub enum HeaderValue {
    Text(String),
    FromSecret(SecretHeader),
}

// Each of the next types declares `secret` and `parentSecret` itself. A shared struct would need serde's `flatten`,
// which does not work together with `deny_unknown_fields`.

/// A header whose value is in a Secret.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SecretHeader {
    /// A Secret in the host's namespace.
    pub secret: Option<String>,
    /// A Secret in the parent's namespace. Its name may have `{name}`.
    pub parent_secret: Option<String>,
    pub key: String,
    /// Goes before the value, such as "Bearer ".
    #[serde(default)]
    pub prefix: String,
}

/// Where certificate authorities are kept, as PEM.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Authorities {
    /// A ConfigMap in the host's namespace.
    pub config_map: Option<String>,
    pub secret: Option<String>,
    pub parent_secret: Option<String>,
    #[serde(default = "default_authorities_key")]
    pub key: String,
}

/// A Secret with the keys `tls.crt` and `tls.key`.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ClientCertificate {
    pub secret: Option<String>,
    pub parent_secret: Option<String>,
}

/// The client-credentials flow. The Secret has the keys `client_id` and `client_secret`.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct OAuth2 {
    pub token_url: String,
    pub secret: Option<String>,
    pub parent_secret: Option<String>,
    #[serde(default)]
    pub scopes: Vec<String>,
}

/// The object that a credential is read from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source<'a> {
    ConfigMap(&'a str),
    Secret(&'a str),
    /// The name may have placeholders.
    ParentSecret(&'a str),
}

impl Source<'_> {
    pub fn differs_by_parent(self) -> bool {
        matches!(self, Self::ParentSecret(name) if name.contains('{'))
    }
}

fn default_read_methods() -> Vec<Method> {
    vec![Method::Get, Method::Head]
}

fn default_timeout() -> Period {
    Period(Duration::from_secs(10))
}

fn default_authorities_key() -> String {
    "ca.crt".into()
}

impl Method {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Get => "GET",
            Self::Head => "HEAD",
            Self::Options => "OPTIONS",
            Self::Post => "POST",
            Self::Put => "PUT",
            Self::Patch => "PATCH",
            Self::Delete => "DELETE",
        }
    }
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// serde's own `untagged` would not say which key is misspelt.
impl TryFrom<Value> for HeaderValue {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        match value {
            Value::String(text) => Ok(Self::Text(text)),
            Value::Object(_) => serde_json::from_value(value).map(Self::FromSecret).map_err(|error| error.to_string()),
            _ => Err("a header is text in quotes, or {secret, key}".into()),
        }
    }
}

macro_rules! impl_source {
    ($($holder:ty $(, $config_map:ident)?;)*) => {$(
        impl $holder {
            /// A valid rule has exactly one.
            fn sources(&self) -> Vec<Source<'_>> {
                let named = [
                    $(self.$config_map.as_deref().map(Source::ConfigMap),)?
                    self.secret.as_deref().map(Source::Secret),
                    self.parent_secret.as_deref().map(Source::ParentSecret),
                ];
                named.into_iter().flatten().collect()
            }

            pub fn source(&self) -> Source<'_> {
                self.sources()[0]
            }
        }
    )*};
}
impl_source!(SecretHeader; Authorities, config_map; ClientCertificate; OAuth2;);

impl Endpoint {
    /// Whether the host sets this header, so that the hook cannot.
    pub fn has_header(&self, name: &str) -> bool {
        self.headers.keys().any(|own| own.eq_ignore_ascii_case(name))
            || (self.oauth2.is_some() && name.eq_ignore_ascii_case("authorization"))
    }

    /// Every object that the endpoint's credentials are read from.
    pub fn sources(&self) -> impl Iterator<Item = Source<'_>> {
        self.sources_by_pointer().into_iter().flat_map(|(_, sources)| sources)
    }

    /// The URLs that are the same for every parent.
    pub fn fixed_urls(&self) -> impl Iterator<Item = Url> {
        let urls = [Some(&self.url), self.oauth2.as_ref().map(|oauth2| &oauth2.token_url)];
        urls.into_iter().flatten().filter(|url| !url.contains('{')).filter_map(|url| url.parse().ok())
    }

    /// Whether it makes sense only for a parent that has a namespace.
    pub fn needs_parent_namespace(&self) -> bool {
        self.url.contains("{namespace}") || self.sources().any(|source| matches!(source, Source::ParentSecret(_)))
    }

    fn sources_by_pointer(&self) -> Vec<(String, Vec<Source<'_>>)> {
        let mut all = Vec::new();
        for (name, value) in &self.headers {
            if let HeaderValue::FromSecret(header) = value {
                all.push((format!("/headers/{name}"), header.sources()));
            }
        }
        all.extend(self.ca.iter().map(|ca| ("/ca".to_owned(), ca.sources())));
        all.extend(self.client_certificate.iter().map(|it| ("/clientCertificate".to_owned(), it.sources())));
        all.extend(self.oauth2.iter().map(|oauth2| ("/oauth2".to_owned(), oauth2.sources())));
        all
    }

    /// The first mistake: a JSON pointer within the endpoint, and the cause.
    pub(super) fn check(&self) -> Result<(), (String, String)> {
        let at = |pointer: &str| {
            let pointer = pointer.to_owned();
            move |cause: String| (pointer, cause)
        };
        check_url_template(&self.url).map_err(at("/url"))?;
        if let Some(oauth2) = &self.oauth2 {
            check_url(&oauth2.token_url).map_err(at("/oauth2/tokenUrl"))?;
        }
        for (name, value) in &self.headers {
            self.check_own_header(name, value).map_err(at(&format!("/headers/{name}")))?;
        }
        for (pointer, sources) in self.sources_by_pointer() {
            check_sources(&sources).map_err(at(&pointer))?;
        }
        if self.url.starts_with("http://")
            && self.oauth2.is_none()
            && (self.ca.is_some() || self.client_certificate.is_some())
        {
            return Err(at("/url")("`ca` and `clientCertificate` need an https:// url".into()));
        }
        if let Some(write) =
            self.read_methods.iter().find(|it| matches!(it, Method::Put | Method::Patch | Method::Delete))
        {
            return Err(at("/readMethods")(format!("{write} is a write: return it under `requests`")));
        }
        if self.timeout.0 > limits::READ_TIME {
            return Err(at("/timeout")(format!("`timeout` may be at most {:?}", limits::READ_TIME)));
        }
        Ok(())
    }

    fn check_own_header(&self, name: &str, value: &HeaderValue) -> Result<(), String> {
        match value {
            HeaderValue::Text(text) => check_header(name, text)?,
            HeaderValue::FromSecret(header) => check_header(name, &header.prefix)?,
        }
        if self.oauth2.is_some() && name.eq_ignore_ascii_case("authorization") {
            return Err("`oauth2` sets the header Authorization, so give only one of them".into());
        }
        if self.headers.keys().any(|other| other != name && other.eq_ignore_ascii_case(name)) {
            return Err(format!("the header {name} is given twice"));
        }
        Ok(())
    }
}

/// The error does not quote the value.
pub(crate) fn check_header(name: &str, value: &str) -> Result<(), String> {
    if http::HeaderName::try_from(name).is_err() {
        return Err(format!("{name:?} is not the name of a header"));
    }
    if FORBIDDEN_HEADERS.contains(&name.to_ascii_lowercase().replace('_', "-").as_str()) {
        return Err(format!("the header {name} cannot be set"));
    }
    if http::HeaderValue::try_from(value).is_err() {
        return Err(format!("the header {name} has a control character"));
    }
    Ok(())
}

fn check_url_template(url: &str) -> Result<(), String> {
    // Only a digit fits where a placeholder is the port, and only a letter where it ends the host's name.
    let sample = |_: &str, before: &str| Ok(if before.ends_with(':') { "1" } else { "a" }.to_owned());
    check_url(&template::fill(url, sample)?)
}

/// The error does not quote the URL, which may have a password.
fn check_url(text: &str) -> Result<(), String> {
    let authority = text.strip_prefix("https://").or(text.strip_prefix("http://"));
    if authority.is_none_or(|rest| rest.starts_with('/'))
        || text.contains(['{', '\\'])
        || text.contains(char::is_whitespace)
    {
        return Err("write a URL such as https://dns.example.com/v2/".into());
    }
    let url: Url = text.parse().map_err(|error| format!("this is not a URL: {error}"))?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err("a URL may have no user or password: put them in a Secret, and name that under `headers`".into());
    }
    if url.query().is_some() || url.fragment().is_some() {
        return Err("a URL may have no query or fragment".into());
    }
    Ok(())
}

fn check_sources(sources: &[Source<'_>]) -> Result<(), String> {
    let name = match *sources {
        [Source::ConfigMap(name) | Source::Secret(name)] => name.to_owned(),
        [Source::ParentSecret(name)] => template::fill(name, |word, _| match word {
            template::NAME | template::NAMESPACE => Ok("a".into()),
            _ => Err(format!("a `parentSecret` may have {{name}} and {{namespace}}, but not {{{word}}}")),
        })?,
        _ => return Err("name exactly one object, with `secret` or `parentSecret`".into()),
    };
    if !name.split('.').all(text::is_dns_label) {
        return Err(format!("{name:?} cannot be the name of a Secret or a ConfigMap"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::rule::Rule;

    #[test]
    fn a_mistake_in_an_endpoint_is_reported_with_its_line_and_cause() {
        for (endpoint, line, cause) in [
            ("url: dns.example.com", 5, "write a URL such as"),
            ("url: '{scheme}://a.test'", 5, "write a URL such as"),
            ("url: https://me:hunter2@a.test", 5, "no user or password"),
            ("url: https://a.test/?key=1", 5, "no query"),
            ("url: https://a.test:port/", 5, "invalid port"),
            ("url: https://{pod.a.test/", 5, "a word in braces"),
            ("url: http://a.test\n    ca: {configMap: a}", 5, "need an https:// url"),
            ("url: https://a.test\n    header: {}", 6, "did you mean `headers`"),
            ("url: https://a.test\n    headers: {A: {secert: a, key: b}}", 6, "did you mean `secret`"),
            ("url: https://a.test\n    headers: {A: {key: b}}", 6, "exactly one object"),
            ("url: https://a.test\n    headers: {A: 1}", 6, "text in quotes"),
            ("url: https://a.test\n    headers: {Host: b.test}", 6, "cannot be set"),
            ("url: https://a.test\n    ca: {secret: a, configMap: b}", 6, "exactly one object"),
            ("url: https://a.test\n    ca: {secret: '{name}'}", 6, "cannot be the name of a Secret"),
            ("url: https://a.test\n    clientCertificate: {parentSecret: '{pod}'}", 6, "but not {pod}"),
            ("url: https://a.test\n    oauth2: {tokenUrl: 'https://{name}.test', secret: a}", 6, "write a URL"),
            ("url: https://a.test\n    readMethods: [GET, DELETE]", 6, "DELETE is a write"),
            ("url: https://a.test\n    readMethods: [get]", 6, "did you mean `GET`"),
            ("url: https://a.test\n    timeout: 1m", 6, "at most 30s"),
        ] {
            let text =
                format!("parent: {{apiVersion: v1, kind: Pod}}\nmodule: a.js\nendpoints:\n  dns:\n    {endpoint}\n");
            let error = Rule::parse("rule.yaml", text.as_bytes()).unwrap_err().to_string();
            assert!(error.starts_with(&format!("rule.yaml:{line}:")) && error.contains(cause), "{endpoint}: {error}");
            assert!(!error.contains("hunter2"));
        }
    }
}
