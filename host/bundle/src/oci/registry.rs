//! An HTTP client for one repository of an OCI registry.

use std::{error::Error as StdError, io, iter, time::Duration};

use bytes::Bytes;
use oci_client::{
    Client, Reference, RegistryOperation,
    client::{ClientConfig, ClientProtocol},
    errors::OciDistributionError,
    secrets::RegistryAuth,
};
use reqwest::header::{ACCEPT, HeaderValue};

use super::{Credentials, credentials::Login, digest_of, layout, reference};
use crate::{Error, loader::blocking};

const USER_AGENT: &str = concat!("wasmcontroller/", env!("CARGO_PKG_VERSION"));
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The limit for logging in, for downloading a manifest, and for any pause in a longer download.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(20);
/// The limit for downloading or uploading a module.
const TRANSFER_TIMEOUT: Duration = Duration::from_secs(600);

pub enum RegistryError {
    /// The registry did not answer, or answered that it is failing or overloaded. A cached module may be used instead.
    Down(String),
    /// The registry answered, but not with what was asked for. It may have denied access, or lack the tag.
    Refused(String),
    /// The reference exists, but is not a module that the host can use.
    InvalidManifest(layout::ManifestError),
}

impl RegistryError {
    pub fn for_reference(self, reference: &Reference) -> Error {
        match self {
            Self::Down(cause) | Self::Refused(cause) => Error::unavailable(reference::to_url(reference), cause),
            Self::InvalidManifest(cause) => Error::invalid(reference::to_url(reference), cause),
        }
    }
}

pub struct Registry {
    reference: Reference,
    plain_http: bool,
    login: Login,
    token: Option<String>,
    /// Used for logging in and for uploads.
    client: Client,
    /// Used for downloads, because `client` would read a manifest of any size, and follow a redirect to plain HTTP.
    http: reqwest::Client,
}

impl Registry {
    pub async fn connect(
        reference: &Reference,
        credentials: Credentials,
        plain_http: &[String],
        operation: RegistryOperation,
    ) -> Result<Self, RegistryError> {
        let (reference, plain_http) = (reference.clone(), reference::is_listed(plain_http, reference));
        with_timeout(RESPONSE_TIMEOUT, async {
            let registry = blocking(move || Self::new(reference, &credentials, plain_http)).await;
            let mut registry = registry.map_err(|error| RegistryError::Down(error.to_string()))??;
            let token = registry.client.auth(&registry.reference, &registry.login.auth, operation).await;
            registry.token = token.map_err(|error| registry.client_error(error))?;
            Ok(registry)
        })
        .await
    }

    /// Blocks while it reads the system's certificates and runs any credential helper.
    fn new(reference: Reference, credentials: &Credentials, plain_http: bool) -> Result<Self, RegistryError> {
        // This fails only if a provider is installed already, which is fine.
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but it is the provider that kube uses")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let http = reqwest::Client::builder()
            .user_agent(USER_AGENT)
            .https_only(!plain_http)
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(RESPONSE_TIMEOUT)
            .build()
            .map_err(|error| RegistryError::Down(root_cause(&error)))?;
        let client = Client::try_from(ClientConfig {
            protocol: if plain_http { ClientProtocol::Http } else { ClientProtocol::Https },
            connect_timeout: Some(CONNECT_TIMEOUT),
            user_agent: USER_AGENT,
            use_monolithic_push: true,
            ..ClientConfig::default()
        });
        let client = client.map_err(|error| RegistryError::Down(error.to_string()))?;
        Ok(Self { login: credentials.login(&reference), reference, plain_http, token: None, client, http })
    }

    /// The manifest, checked against the reference's digest if it has one.
    pub async fn manifest(&self) -> Result<Bytes, RegistryError> {
        let name = self.reference.digest().or(self.reference.tag()).unwrap_or("latest");
        let manifest = with_timeout(RESPONSE_TIMEOUT, self.get("manifest", name, layout::MANIFEST_BYTES)).await?;
        match self.reference.digest() {
            Some(digest) => verify_digest("manifest", manifest, digest).await,
            None => Ok(manifest),
        }
    }

    pub async fn layer(&self, layer: &layout::Layer) -> Result<Bytes, RegistryError> {
        let module = with_timeout(TRANSFER_TIMEOUT, self.get("blob", &layer.digest, layer.size)).await?;
        verify_digest("module", module, &layer.digest).await
    }

    /// Downloads a `manifest` or a `blob` of at most `limit` bytes.
    async fn get(&self, resource: &str, name: &str, limit: usize) -> Result<Bytes, RegistryError> {
        let scheme = if self.plain_http { "http" } else { "https" };
        let (host, repository) = (self.reference.resolve_registry(), self.reference.repository());
        let request = self.http.get(format!("{scheme}://{host}/v2/{repository}/{resource}s/{name}"));
        let request = match (&self.token, &self.login.auth) {
            (Some(token), _) => request.bearer_auth(token),
            (None, RegistryAuth::Basic(user, password)) => request.basic_auth(user, Some(password)),
            (None, _) => request,
        };
        let response = request.header(ACCEPT, layout::ACCEPTED_TYPES).send().await;
        let mut response = response.map_err(|error| self.connection_error(&error))?;
        match response.status().as_u16() {
            200 => {}
            404 if resource == "manifest" => {
                return Err(RegistryError::Refused("the registry has no such tag or digest".into()));
            }
            status => return Err(self.status_error(status)),
        }
        let too_long = || RegistryError::Refused(format!("the registry's {resource} is longer than {limit} bytes"));
        if response.content_length().is_some_and(|length| length > limit as u64) {
            return Err(too_long());
        }
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| self.connection_error(&error))? {
            if body.len() + chunk.len() > limit {
                return Err(too_long());
            }
            body.extend_from_slice(&chunk);
        }
        body.shrink_to_fit();
        Ok(body.into())
    }

    /// Uploads the blobs, then the manifest that lists them.
    pub async fn upload(&self, blobs: [Bytes; 2], manifest: Vec<u8>) -> Result<(), RegistryError> {
        let upload = async {
            for blob in blobs {
                self.client.push_blob(&self.reference, blob.clone(), &digest_of(&blob)).await?;
            }
            let media_type = HeaderValue::from_static(layout::MANIFEST_TYPE);
            self.client.push_manifest_raw(&self.reference, manifest, media_type).await.map(drop)
        };
        with_timeout(TRANSFER_TIMEOUT, async { upload.await.map_err(|error| self.client_error(error)) }).await
    }

    fn client_error(&self, error: OciDistributionError) -> RegistryError {
        match error {
            OciDistributionError::RequestError(error) => self.connection_error(&error),
            OciDistributionError::ServerError { code: code @ (401 | 403), .. } => self.status_error(code),
            OciDistributionError::ServerError { code, message, .. } => {
                RegistryError::Refused(format!("the registry answered with HTTP status {code}: {}", message.trim()))
            }
            // oci-client drops the token service's HTTP status, so go by the body. A service that denies access sends
            // JSON, and the error page of an outage is not JSON.
            OciDistributionError::AuthenticationFailure(body) if body.trim_start().starts_with('{') => {
                self.status_error(401)
            }
            OciDistributionError::AuthenticationFailure(_) | OciDistributionError::RegistryTokenDecodeError(_) => {
                RegistryError::Down(format!("the registry's token service gave no token; {}", self.login.explanation))
            }
            other => RegistryError::Refused(other.to_string()),
        }
    }

    fn status_error(&self, status: u16) -> RegistryError {
        let cause = format!("the registry answered with HTTP status {status}");
        match status {
            401 | 403 => RegistryError::Refused(format!("the registry denied access; {}", self.login.explanation)),
            408 | 429 | 500.. => RegistryError::Down(cause),
            _ => RegistryError::Refused(cause),
        }
    }

    fn connection_error(&self, error: &reqwest::Error) -> RegistryError {
        if is_not_tls(error) {
            let registry = self.reference.registry();
            let cause = format!("the registry does not speak TLS; to allow that, pass --plain-http {registry}");
            return RegistryError::Down(cause);
        }
        RegistryError::Down(format!("cannot reach the registry: {}", root_cause(error)))
    }
}

async fn verify_digest(resource: &str, bytes: Bytes, wanted: &str) -> Result<Bytes, RegistryError> {
    let hashed = blocking(move || (digest_of(&bytes), bytes)).await;
    let (found, bytes) = hashed.map_err(|error| RegistryError::Down(error.to_string()))?;
    if found != wanted {
        return Err(RegistryError::Refused(format!(
            "the registry sent a {resource} with digest {found}, not {wanted}"
        )));
    }
    Ok(bytes)
}

async fn with_timeout<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, RegistryError>>,
) -> Result<T, RegistryError> {
    let timed_out = |_| RegistryError::Down(format!("the registry took more than {} s", limit.as_secs()));
    tokio::time::timeout(limit, work).await.map_err(timed_out)?
}

/// The innermost error's message. The outer ones only repeat the URL, which after a redirect may contain a signature.
fn root_cause(error: &reqwest::Error) -> String {
    causes(error).last().map_or_else(|| "the request failed".into(), ToString::to_string)
}

/// Whether the server answered the TLS handshake with something else, as one that speaks plain HTTP does.
fn is_not_tls(error: &reqwest::Error) -> bool {
    causes(error).any(|mut cause| {
        // `source` skips the error that an `io::Error` wraps, so unwrap those here.
        while let Some(wrapped) = cause.downcast_ref::<io::Error>().and_then(io::Error::get_ref) {
            cause = wrapped;
        }
        matches!(cause.downcast_ref(), Some(rustls::Error::InvalidMessage(_)))
    })
}

fn causes(error: &reqwest::Error) -> impl Iterator<Item = &(dyn StdError + 'static)> {
    iter::successors(error.source(), |cause| (*cause).source())
}
