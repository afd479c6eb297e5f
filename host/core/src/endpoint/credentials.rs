//! Reads an endpoint's credentials from its Secrets, and hides them in what the service says.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{Answer, template};
use crate::{
    k8s::{
        kind::{Address, Kind},
        reader::ObjectReader,
    },
    redact::{Hidden, Redactor},
    rule::endpoints::{Endpoint, HeaderValue, OAuth2, Source, check_header},
    text,
};

/// A shorter value, such as `admin`, may be in a successful answer by chance. Hiding it there would corrupt the answer.
const UNMISTAKABLE_BYTES: usize = 16;

/// What the host adds to a request. It has no `Debug`, so that it cannot end up in a log.
#[derive(Default)]
pub struct Credentials {
    /// All of the endpoint's headers, the plain ones too.
    pub headers: Vec<(String, String)>,
    pub tls: Tls,
    pub oauth2: Option<ClientCredentials>,
    /// The values that no answer may show.
    secret_values: Vec<String>,
}

/// As PEM. Requests with equal settings may share connections.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Tls {
    pub authorities: Option<String>,
    /// The client's certificate, followed by its key.
    pub identity: Option<String>,
}

/// What an access token is asked for with. Requests with equal ones may share a token.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ClientCredentials {
    pub token_url: String,
    pub client_id: String,
    pub client_secret: String,
    pub scopes: Vec<String>,
}

/// Where one parent's requests find their Secrets.
pub struct Secrets<'a> {
    pub reader: &'a dyn ObjectReader,
    pub host_namespace: &'a str,
    pub parent: &'a Address,
}

impl Credentials {
    /// The error names the object and the key, and never quotes a value.
    pub async fn read(endpoint: &Endpoint, secrets: &Secrets<'_>) -> Result<Self, String> {
        let mut credentials = Self::default();
        for (name, header) in &endpoint.headers {
            let value = match header {
                HeaderValue::Text(text) => text.clone(),
                HeaderValue::FromSecret(header) => {
                    let [value] = secrets.values(header.source(), [&header.key]).await?;
                    check_header(name, &value)?;
                    credentials.secret_values.push(value.clone());
                    format!("{}{value}", header.prefix)
                }
            };
            credentials.headers.push((name.clone(), value));
        }
        if let Some(ca) = &endpoint.ca {
            let [authorities] = secrets.values(ca.source(), [&ca.key]).await?;
            credentials.tls.authorities = Some(authorities);
        }
        if let Some(certificate) = &endpoint.client_certificate {
            credentials.tls.identity =
                Some(secrets.values(certificate.source(), ["tls.crt", "tls.key"]).await?.join("\n"));
        }
        if let Some(oauth2 @ OAuth2 { token_url, scopes, .. }) = &endpoint.oauth2 {
            let [client_id, client_secret] = secrets.values(oauth2.source(), ["client_id", "client_secret"]).await?;
            credentials.secret_values.push(client_secret.clone());
            let (token_url, scopes) = (token_url.clone(), scopes.clone());
            credentials.oauth2 = Some(ClientCredentials { token_url, client_id, client_secret, scopes });
        }
        Ok(credentials)
    }

    /// Adds the access token that `oauth2` was exchanged for.
    pub fn add_bearer_token(&mut self, token: String) {
        self.headers.push(("authorization".into(), format!("Bearer {token}")));
        self.secret_values.push(token);
    }

    /// A service may quote what it was sent, as in "invalid token abc".
    pub fn hide_in(&self, answer: &mut Answer) {
        let may_be_quoted = |value: &&String| answer.status >= 300 || value.len() >= UNMISTAKABLE_BYTES;
        let by_index: BTreeMap<usize, &String> = self.secret_values.iter().filter(may_be_quoted).enumerate().collect();
        if by_index.is_empty() {
            return;
        }
        let redactor = Redactor::new([&json!({"stringData": by_index})]);
        for text in answer.headers.values_mut().chain([&mut answer.body]) {
            *text = redactor.redact_text(text, &mut Hidden);
        }
    }
}

impl Secrets<'_> {
    fn address_of(&self, source: Source<'_>) -> Result<Address, String> {
        match source {
            Source::ConfigMap(name) => Ok(Address::new(&Kind::config_map(), Some(self.host_namespace), name)),
            Source::Secret(name) => Ok(Address::new(&Kind::secret(), Some(self.host_namespace), name)),
            Source::ParentSecret(name) => {
                let value_of =
                    |word: &str, _: &str| Ok(template::of_parent(word, self.parent).unwrap_or_default().into());
                let name = template::fill(name, value_of)?;
                if !text::is_object_name(&name) {
                    return Err(format!("{name:?} cannot be the name of a Secret"));
                }
                Ok(Address::new(&Kind::secret(), self.parent.namespace.as_deref(), &name))
            }
        }
    }

    /// All come from one version of the object, so a certificate and its key match.
    async fn values<const N: usize>(&self, source: Source<'_>, keys: [&str; N]) -> Result<[String; N], String> {
        let address = self.address_of(source)?;
        let object = self.reader.get(&address).await?.ok_or_else(|| format!("{address} does not exist"))?.value();
        let mut values = [const { String::new() }; N];
        for (value, key) in values.iter_mut().zip(keys) {
            let Value::String(stored) = &object["data"][key] else { return Err(format!("{address} has no key {key}")) };
            let decoded = match source {
                Source::ConfigMap(_) => Some(stored.clone()),
                _ => BASE64_STANDARD.decode(stored).ok().and_then(|bytes| String::from_utf8(bytes).ok()),
            };
            let decoded = decoded.ok_or_else(|| format!("the key {key} of {address} is not text"))?;
            // A value that was made from a file usually ends in a line break, and may start with a byte order mark.
            *value = decoded.trim_start_matches('\u{feff}').trim().to_owned();
            if value.is_empty() {
                return Err(format!("the key {key} of {address} is empty"));
            }
        }
        Ok(values)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        k8s::object::Part,
        model::{AcceptAll, Store},
        testing::{ANY_FIELDS, at_once, kind, rule},
    };

    fn read(header: Value, stored_in: (&str, &str), value: &str) -> Result<Credentials, String> {
        let rule = rule(json!({"endpoints": {"dns": {"url": "https://a.test", "headers": {"Authorization": header}}}}));
        let mut store = Store::new(AcceptAll(ANY_FIELDS.clone()), 0);
        let secret = Address::new(&Kind::secret(), Some(stored_in.0), stored_in.1);
        store.apply(&secret, "user", Part::Main, &json!({"data": {"token": BASE64_STANDARD.encode(value)}})).unwrap();
        let parent = Address::new(&kind("Widget"), Some("home"), "p");
        let secrets = Secrets { reader: &store, host_namespace: "host", parent: &parent };
        at_once(Credentials::read(&rule.spec.endpoints["dns"], &secrets))
    }

    #[test]
    fn a_header_comes_from_a_secret_beside_the_rule_or_beside_the_parent() {
        let beside_rule =
            read(json!({"secret": "dns", "key": "token", "prefix": "Bearer "}), ("host", "dns"), "abc\r\n");
        assert_eq!(beside_rule.unwrap().headers, [("Authorization".into(), "Bearer abc".into())]);
        let beside_parent =
            read(json!({"parentSecret": "{name}-dns", "key": "token"}), ("home", "p-dns"), "\u{feff}abc");
        assert_eq!(beside_parent.unwrap().headers[0].1, "abc");
    }

    #[test]
    fn an_error_names_the_secret_and_the_key_but_not_the_value() {
        let error =
            |key: &str, namespace, value| read(json!({"secret": "dns", "key": key}), (namespace, "dns"), value).err();
        assert_eq!(error("token", "home", "abcd").unwrap(), "Secret host/dns does not exist");
        assert_eq!(error("other", "host", "abcd").unwrap(), "Secret host/dns has no key other");
        assert_eq!(error("token", "host", "\n").unwrap(), "the key token of Secret host/dns is empty");
        assert_eq!(error("token", "host", "ab\ncd").unwrap(), "the header Authorization has a control character");
    }

    #[test]
    fn a_credential_that_the_service_quotes_is_hidden() {
        let mut credentials = read(json!({"secret": "dns", "key": "token"}), ("host", "dns"), "s3cret").unwrap();
        credentials.add_bearer_token("t0ken".into());
        let headers = [("www-authenticate".to_owned(), "bad t0ken".to_owned())].into();
        let mut answer = Answer { status: 401, headers, body: "s3cret is wrong".into(), duration: Default::default() };
        credentials.hide_in(&mut answer);
        assert_eq!((&*answer.body, &*answer.headers["www-authenticate"]), ("(hidden) is wrong", "bad (hidden)"));

        credentials.add_bearer_token("0123456789abcdef".into());
        let mut success = Answer { status: 200, body: "s3crets of 0123456789abcdef".into(), ..answer };
        credentials.hide_in(&mut success);
        assert_eq!(success.body, "s3crets of (hidden)");
    }
}
