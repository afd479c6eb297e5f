//! Finds out who is asking for a served kind, and whether they may.
//!
//! The API server passes a request on with the user's name in its headers. Those count only if the connection has the
//! certificate of the cluster's front proxy, as the ConfigMap `extension-apiserver-authentication` describes it.

use std::{sync::Arc, time::Duration};

use http::{HeaderMap, Method, StatusCode};
use percent_encoding::percent_decode_str;
use rustls::{
    RootCertStore,
    pki_types::{CertificateDer, UnixTime, pem::PemObject},
    server::{WebPkiClientVerifier, danger::ClientCertVerifier},
};
use serde_json::{Value, json};
use wasmcontroller_core::{
    k8s::kind::{Address, Kind},
    webhook::User,
};
use x509_parser::parse_x509_certificate;

use super::{server::Refusal, tls::provider};
use crate::{
    client::{Api, Url},
    memo::ExpiringMemo,
};

/// A change to the ConfigMap takes effect within this time.
const SETTINGS_LIFETIME: Duration = Duration::from_secs(10);

pub struct FrontProxy {
    api: Api,
    settings: ExpiringMemo<(), Arc<ProxySettings>>,
}

struct ProxySettings {
    verifier: Arc<dyn ClientCertVerifier>,
    /// If there are none, any certificate from the authority will do.
    allowed_names: Vec<String>,
    username_headers: Vec<String>,
    uid_headers: Vec<String>,
    group_headers: Vec<String>,
    extra_prefixes: Vec<String>,
}

impl FrontProxy {
    pub fn new(api: &Api) -> Self {
        Self { api: api.clone(), settings: ExpiringMemo::new(SETTINGS_LIFETIME) }
    }

    pub async fn authenticate(&self, chain: &[CertificateDer<'_>], headers: &HeaderMap) -> Result<User, Refusal> {
        let unauthorized = || Refusal(StatusCode::UNAUTHORIZED, "only the API server's front proxy may ask".into());
        let (leaf, intermediates) = chain.split_first().ok_or_else(unauthorized)?;
        let settings = self.settings().await.map_err(|cause| Refusal(StatusCode::SERVICE_UNAVAILABLE, cause))?;
        settings.verifier.verify_client_cert(leaf, intermediates, UnixTime::now()).map_err(|_| unauthorized())?;
        let is_allowed = |name: String| settings.allowed_names.contains(&name);
        if !settings.allowed_names.is_empty() && !common_name(leaf).is_some_and(is_allowed) {
            return Err(unauthorized());
        }
        settings.user_in(headers).ok_or_else(unauthorized)
    }

    /// `asked` has an empty name for a list.
    pub async fn authorize(&self, user: &User, asked: &Address, verb: &str) -> Result<(), Refusal> {
        let Address { kind, namespace, name } = asked;
        let attributes = json!({
            "verb": verb, "group": kind.group(), "version": kind.version(), "resource": kind.plural,
            "namespace": namespace, "name": name,
        });
        let review = json!({"spec": {
            "user": user.username, "uid": user.uid, "groups": user.groups, "extra": user.extra,
            "resourceAttributes": attributes,
        }});
        let reviews = Url::api_version("authorization.k8s.io/v1").join("subjectaccessreviews");
        let failed =
            |cause| Refusal(StatusCode::INTERNAL_SERVER_ERROR, format!("the host cannot check rights: {cause}"));
        let reply = self.api.send(Method::POST, &reviews, &review).await.map_err(failed)?;
        if serde_json::from_str::<Value>(&reply).is_ok_and(|reply| reply["status"]["allowed"] == true) {
            return Ok(());
        }
        Err(Refusal(StatusCode::FORBIDDEN, format!("the user {:?} may not {verb} {}", user.username, kind.resource())))
    }

    /// Why no request can be authenticated, if that is so.
    pub async fn check(&self) -> Result<(), String> {
        self.settings().await.map(drop)
    }

    async fn settings(&self) -> Result<Arc<ProxySettings>, String> {
        let address = Address::new(&Kind::config_map(), Some("kube-system"), "extension-apiserver-authentication");
        let read = async {
            let config_map = self.api.get(&address).await.map_err(|error| error.to_string())?;
            ProxySettings::of(&config_map.ok_or("it does not exist")?.value()["data"]).map(Arc::new)
        };
        self.settings.current().get(&(), read).await.map_err(|cause: String| format!("cannot use {address}: {cause}"))
    }
}

impl ProxySettings {
    fn of(data: &Value) -> Result<Self, String> {
        let text = |key: &str| data[format!("requestheader-{key}")].as_str().unwrap_or_default();
        let list = |key: &str| match text(key) {
            "" => Ok(Vec::new()),
            list => serde_json::from_str(list).map_err(|error| format!("requestheader-{key}: {error}")),
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(text("client-ca-file").as_bytes()).flatten());
        let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider()).build();
        Ok(Self {
            verifier: verifier.map_err(|_| "it names no front proxy, so the aggregation layer is off")?,
            allowed_names: list("allowed-names")?,
            username_headers: list("username-headers")?,
            uid_headers: list("uid-headers")?,
            group_headers: list("group-headers")?,
            extra_prefixes: list("extra-headers-prefix")?,
        })
    }

    fn user_in(&self, headers: &HeaderMap) -> Option<User> {
        let text = |value: &http::HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
        let values = |names: &[String]| -> Vec<String> {
            names.iter().flat_map(|name| headers.get_all(name)).map(text).filter(|it| !it.is_empty()).collect()
        };
        let mut user = User {
            username: values(&self.username_headers).into_iter().next()?,
            uid: values(&self.uid_headers).into_iter().next().unwrap_or_default(),
            groups: values(&self.group_headers),
            ..User::default()
        };
        for (name, value) in headers {
            let key = self.extra_prefixes.iter().find_map(|prefix| name.as_str().strip_prefix(&prefix.to_lowercase()));
            if let Some(key) = key {
                user.extra
                    .entry(percent_decode_str(key).decode_utf8_lossy().into_owned())
                    .or_default()
                    .push(text(value));
            }
        }
        Some(user)
    }
}

fn common_name(certificate: &CertificateDer<'_>) -> Option<String> {
    let (_, parsed) = parse_x509_certificate(certificate).ok()?;
    Some(parsed.subject().iter_common_name().last()?.as_str().ok()?.to_owned())
}
