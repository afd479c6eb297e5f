//! Talking to one repository.

use std::{error::Error as _, time::Duration};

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
/// For logging in, for a manifest, and for each silence in a download.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(20);
const TRANSFER_TIMEOUT: Duration = Duration::from_secs(600);

pub enum Fault {
    /// The registry gave no answer, or says that it is in trouble.
    Down(String),
    /// It answered, but not with what was asked for.
    Refused(String),
    /// What it holds is no use.
    Unusable(String),
}

impl Fault {
    pub fn at(self, reference: &Reference) -> Error {
        match self {
            Self::Down(cause) | Self::Refused(cause) => Error::unavailable(reference::shown(reference), cause),
            Self::Unusable(cause) => Error::invalid(reference::shown(reference), cause),
        }
    }
}

pub struct Registry {
    reference: Reference,
    plain_http: bool,
    login: Login,
    token: Option<String>,
    /// Logs in and uploads.
    client: Client,
    /// Downloads, because `client` would read a manifest of any size and follow a redirect out of TLS.
    http: reqwest::Client,
}

impl Registry {
    pub async fn connect(
        reference: &Reference,
        credentials: Credentials,
        plain_http: &[String],
        operation: RegistryOperation,
    ) -> Result<Self, Fault> {
        let (reference, plain_http) = (reference.clone(), reference::is_listed(plain_http, reference));
        within(ANSWER_TIMEOUT, async {
            let registry = blocking(move || Self::new(reference, &credentials, plain_http)).await;
            let mut registry = registry.map_err(|error| Fault::Down(error.to_string()))??;
            let token = registry.client.auth(&registry.reference, &registry.login.auth, operation).await;
            registry.token = token.map_err(|error| registry.explain(error))?;
            Ok(registry)
        })
        .await
    }

    /// Blocks while it reads the system's certificates and runs any credential helper.
    fn new(reference: Reference, credentials: &Credentials, plain_http: bool) -> Result<Self, Fault> {
        // It fails only if a provider is installed already.
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but it is the provider that kube uses")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let http = reqwest::Client::builder()
            .user_agent(USER_AGENT)
            .https_only(!plain_http)
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(ANSWER_TIMEOUT)
            .build()
            .map_err(|error| Fault::Down(root_cause(&error)))?;
        let client = Client::try_from(ClientConfig {
            protocol: if plain_http { ClientProtocol::Http } else { ClientProtocol::Https },
            connect_timeout: Some(CONNECT_TIMEOUT),
            user_agent: USER_AGENT,
            use_monolithic_push: true,
            ..ClientConfig::default()
        });
        let client = client.map_err(|error| Fault::Down(error.to_string()))?;
        Ok(Self { login: credentials.login(&reference), reference, plain_http, token: None, client, http })
    }

    /// The manifest, checked against the reference's digest if it has one.
    pub async fn manifest(&self) -> Result<Bytes, Fault> {
        let name = self.reference.digest().or(self.reference.tag()).unwrap_or("latest");
        let manifest = within(ANSWER_TIMEOUT, self.get("manifest", name, layout::MANIFEST_BYTES)).await?;
        match self.reference.digest() {
            Some(digest) => verify("manifest", manifest, digest).await,
            None => Ok(manifest),
        }
    }

    pub async fn layer(&self, layer: &layout::Layer) -> Result<Bytes, Fault> {
        let module = within(TRANSFER_TIMEOUT, self.get("blob", &layer.digest, layer.size)).await?;
        verify("module", module, &layer.digest).await
    }

    async fn get(&self, noun: &str, name: &str, limit: usize) -> Result<Bytes, Fault> {
        let scheme = if self.plain_http { "http" } else { "https" };
        let (host, repository) = (self.reference.resolve_registry(), self.reference.repository());
        let request = self.http.get(format!("{scheme}://{host}/v2/{repository}/{noun}s/{name}"));
        let request = match (&self.token, &self.login.auth) {
            (Some(token), _) => request.bearer_auth(token),
            (None, RegistryAuth::Basic(user, password)) => request.basic_auth(user, Some(password)),
            (None, _) => request,
        };
        let response = request.header(ACCEPT, layout::ACCEPTED_TYPES).send().await;
        let mut response = response.map_err(|error| self.unreachable(&error))?;
        match response.status().as_u16() {
            200 => {}
            404 if noun == "manifest" => return Err(Fault::Refused("the registry has no such tag or digest".into())),
            status => return Err(self.bad_status(status)),
        }
        let too_long = || Fault::Refused(format!("the registry's {noun} is longer than {limit} bytes"));
        if response.content_length().is_some_and(|length| length > limit as u64) {
            return Err(too_long());
        }
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| self.unreachable(&error))? {
            if body.len() + chunk.len() > limit {
                return Err(too_long());
            }
            body.extend_from_slice(&chunk);
        }
        body.shrink_to_fit();
        Ok(body.into())
    }

    /// Uploads the blobs, then the manifest that lists them.
    pub async fn put(&self, blobs: [Bytes; 2], manifest: Vec<u8>) -> Result<(), Fault> {
        let upload = async {
            for blob in blobs {
                self.client.push_blob(&self.reference, blob.clone(), &digest_of(&blob)).await?;
            }
            let media_type = HeaderValue::from_static(layout::MANIFEST_TYPE);
            self.client.push_manifest_raw(&self.reference, manifest, media_type).await.map(drop)
        };
        within(TRANSFER_TIMEOUT, async { upload.await.map_err(|error| self.explain(error)) }).await
    }

    fn explain(&self, error: OciDistributionError) -> Fault {
        match error {
            OciDistributionError::RequestError(error) => self.unreachable(&error),
            OciDistributionError::ServerError { code: code @ (401 | 403), .. } => self.bad_status(code),
            OciDistributionError::ServerError { code, message, .. } => {
                Fault::Refused(format!("the registry answered with HTTP status {code}: {}", message.trim()))
            }
            // The token service's status is lost, but a refusal is JSON, and an outage's page is not.
            OciDistributionError::AuthenticationFailure(body) if body.trim_start().starts_with('{') => {
                self.bad_status(401)
            }
            OciDistributionError::AuthenticationFailure(_) | OciDistributionError::RegistryTokenDecodeError(_) => {
                Fault::Down(format!("the registry's token service gave no token; {}", self.login.account))
            }
            other => Fault::Refused(other.to_string()),
        }
    }

    fn bad_status(&self, status: u16) -> Fault {
        let cause = format!("the registry answered with HTTP status {status}");
        match status {
            401 | 403 => Fault::Refused(format!("the registry denied access; {}", self.login.account)),
            408 | 429 | 500.. => Fault::Down(cause),
            _ => Fault::Refused(cause),
        }
    }

    fn unreachable(&self, error: &reqwest::Error) -> Fault {
        let cause = root_cause(error);
        Fault::Down(if cause.contains("corrupt message") {
            format!("the registry does not speak TLS; to allow that, pass --plain-http {}", self.reference.registry())
        } else {
            format!("cannot reach the registry: {cause}")
        })
    }
}

async fn verify(noun: &str, bytes: Bytes, wanted: &str) -> Result<Bytes, Fault> {
    let hashed = blocking(move || (digest_of(&bytes), bytes)).await;
    match hashed.map_err(|error| Fault::Down(error.to_string()))? {
        (found, bytes) if found == wanted => Ok(bytes),
        (found, _) => Err(Fault::Refused(format!("the registry sent a {noun} with digest {found}, not {wanted}"))),
    }
}

async fn within<T>(limit: Duration, work: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
    let late = |_| Fault::Down(format!("the registry took more than {} s", limit.as_secs()));
    tokio::time::timeout(limit, work).await.map_err(late)?
}

/// The outer errors only repeat the URL, which after a redirect may be signed.
fn root_cause(error: &reqwest::Error) -> String {
    let causes = std::iter::successors(error.source(), |cause| (*cause).source());
    causes.last().map_or_else(|| "the request failed".into(), ToString::to_string)
}
