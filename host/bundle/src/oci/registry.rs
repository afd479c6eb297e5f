//! An HTTP client for one repository of an OCI registry.

use std::time::Duration;

use bytes::Bytes;
use http_auth::ChallengeParser;
use oci_client::{
    Client, Reference, RegistryOperation,
    client::{ClientConfig, ClientProtocol},
    errors::OciDistributionError,
    secrets::RegistryAuth,
};
use reqwest::{
    RequestBuilder, Response, StatusCode,
    header::{ACCEPT, HeaderValue, WWW_AUTHENTICATE},
};
use serde_json::Value;

use super::{credentials::Login, digest_of, error::RegistryError, hex_of, layout, reference};
use crate::{
    address_guard::AddressGuard,
    http_client::{self, USER_AGENT, root_cause},
    loader::blocking,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The limit for logging in, for downloading a manifest, and for any pause in a longer download.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(20);
/// The limit for downloading or uploading a module.
const TRANSFER_TIMEOUT: Duration = Duration::from_secs(600);
/// A download keeps memory that all calls share, and a tenant may choose a registry that is slow on purpose.
const TENANTS_TRANSFER_TIMEOUT: Duration = Duration::from_secs(60);
const TOKEN_ANSWER_BYTES: usize = 1 << 20;

pub struct Registry {
    reference: Reference,
    plain_http: bool,
    login: Login,
    token: Option<String>,
    /// Set for a tenant, who may choose the registry and so every URL that it names.
    guard: Option<AddressGuard>,
    /// oci-client is used only for uploads. It would read a manifest of any size, follow a redirect to plain HTTP, and
    /// hide a token service's status and `Retry-After`.
    http: reqwest::Client,
}

impl Registry {
    pub async fn connect(
        reference: &Reference,
        login: Login,
        plain_http: &[String],
        guard: Option<AddressGuard>,
        operation: RegistryOperation,
    ) -> Result<Self, RegistryError> {
        let (reference, plain_http) = (reference.clone(), reference::is_listed(plain_http, reference));
        with_timeout(RESPONSE_TIMEOUT, async {
            let registry = blocking(move || Self::new(reference, login, plain_http, guard)).await;
            let mut registry = registry.map_err(|error| RegistryError::Down(error.to_string()))??;
            registry.token = registry.fetch_token(operation).await?;
            Ok(registry)
        })
        .await
    }

    /// Blocks while it reads the system's certificates.
    fn new(
        reference: Reference,
        login: Login,
        plain_http: bool,
        guard: Option<AddressGuard>,
    ) -> Result<Self, RegistryError> {
        let mut builder = http_client::builder()
            .https_only(!plain_http)
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(RESPONSE_TIMEOUT);
        if let Some(guard) = guard {
            builder = guard.protect(builder);
        }
        let http = builder.build().map_err(|error| RegistryError::Down(root_cause(&error)))?;
        Ok(Self { login, reference, plain_http, token: None, guard, http })
    }

    /// `None` if the registry names no token service. It then takes the password itself, or needs none.
    async fn fetch_token(&self, operation: RegistryOperation) -> Result<Option<String>, RegistryError> {
        let greeting = self.send(self.http.get(self.url(""))).await?;
        if greeting.status() == StatusCode::TOO_MANY_REQUESTS || greeting.status() == StatusCode::SERVICE_UNAVAILABLE {
            return Err(self.refusal(&greeting));
        }
        let Some(TokenService { realm, service }) = TokenService::named_in(&greeting) else { return Ok(None) };

        let actions = if operation == RegistryOperation::Push { "pull,push" } else { "pull" };
        let mut query = vec![("scope", format!("repository:{}:{actions}", self.reference.repository()))];
        query.extend(service.map(|service| ("service", service)));
        let response = self.send(self.authorized(self.http.get(realm).query(&query))).await?;
        if !response.status().is_success() {
            return Err(self.refusal(&response));
        }
        let body = self.read_body(response, "token", TOKEN_ANSWER_BYTES).await?;
        let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
        let no_token = || format!("the registry's token service gave no token; {}", self.login.explanation);
        let token = answer["token"].as_str().or(answer["access_token"].as_str());
        Ok(Some(token.ok_or_else(|| RegistryError::Down(no_token()))?.to_owned()))
    }

    /// The manifest, checked against the reference's digest if it has one.
    pub async fn manifest(&self) -> Result<Bytes, RegistryError> {
        let name = self.reference.digest().or(self.reference.tag()).unwrap_or("latest");
        let manifest = self.find_manifest(name, layout::MANIFEST_BYTES).await?;
        manifest.ok_or_else(|| RegistryError::Refused("the registry has no such tag or digest".into()))
    }

    /// Any manifest or index in the repository, by its tag or its digest. `None` if there is no such one.
    pub async fn find_manifest(&self, name: &str, limit: usize) -> Result<Option<Bytes>, RegistryError> {
        match with_timeout(RESPONSE_TIMEOUT, self.download("manifest", name, limit)).await? {
            Some(manifest) if hex_of(name).is_some() => verify_digest("manifest", manifest, name).await.map(Some),
            manifest => Ok(manifest),
        }
    }

    /// `noun` is what errors call the layer.
    pub async fn layer(&self, noun: &str, layer: &layout::Layer) -> Result<Bytes, RegistryError> {
        let timeout = if self.guard.is_some() { TENANTS_TRANSFER_TIMEOUT } else { TRANSFER_TIMEOUT };
        let blob = with_timeout(timeout, self.download("blob", &layer.digest, layer.size)).await?;
        let blob = blob.ok_or_else(|| RegistryError::from_status(404, &self.login.explanation))?;
        verify_digest(noun, blob, &layer.digest).await
    }

    /// Downloads a `manifest` or a `blob` of at most `limit` bytes. `None` if there is no such one.
    async fn download(&self, resource: &str, name: &str, limit: usize) -> Result<Option<Bytes>, RegistryError> {
        let response = self.get(&self.url_of(resource, name)).await?;
        match response.status().as_u16() {
            200 => self.read_body(response, resource, limit).await.map(Some),
            404 => Ok(None),
            _ => Err(self.refusal(&response)),
        }
    }

    /// `url` must be the registry's own, because the credentials are sent there.
    pub async fn get(&self, url: &str) -> Result<Response, RegistryError> {
        self.send(self.authorized(self.http.get(url)).header(ACCEPT, layout::ACCEPTED_TYPES)).await
    }

    /// `resource` is `manifest`, `blob` or `referrer`.
    pub fn url_of(&self, resource: &str, name: &str) -> String {
        self.url(&format!("{}/{resource}s/{name}", self.reference.repository()))
    }

    fn url(&self, path: &str) -> String {
        let scheme = if self.plain_http { "http" } else { "https" };
        format!("{scheme}://{}/v2/{path}", self.reference.resolve_registry())
    }

    fn authorized(&self, request: RequestBuilder) -> RequestBuilder {
        match (&self.token, &self.login.auth) {
            (Some(token), _) => request.bearer_auth(token),
            (None, RegistryAuth::Basic(user, password)) => request.basic_auth(user, Some(password)),
            (None, _) => request,
        }
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response, RegistryError> {
        let request = request.build().map_err(|error| self.connection_error(&error))?;
        if let Some(guard) = self.guard {
            guard.check_url(request.url()).map_err(RegistryError::Refused)?;
        }
        self.http.execute(request).await.map_err(|error| self.connection_error(&error))
    }

    pub async fn read_body(
        &self,
        mut response: Response,
        resource: &str,
        limit: usize,
    ) -> Result<Bytes, RegistryError> {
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
            let client = Client::try_from(ClientConfig {
                protocol: if self.plain_http { ClientProtocol::Http } else { ClientProtocol::Https },
                connect_timeout: Some(CONNECT_TIMEOUT),
                user_agent: USER_AGENT,
                use_monolithic_push: true,
                ..ClientConfig::default()
            })?;
            let auth = self.token.clone().map_or_else(|| self.login.auth.clone(), RegistryAuth::Bearer);
            client.auth(&self.reference, &auth, RegistryOperation::Push).await?;
            for blob in blobs {
                let digest = digest_of(&blob);
                match client.push_blob(&self.reference, blob, &digest).await {
                    // go-containerregistry's registry stores the blob, and leaves out the header that says where.
                    Err(OciDistributionError::RegistryNoLocationError)
                        if client.blob_exists(&self.reference, &digest).await? => {}
                    result => drop(result?),
                }
            }
            let media_type = HeaderValue::from_static(layout::MANIFEST_TYPE);
            client.push_manifest_raw(&self.reference, manifest, media_type).await.map(drop)
        };
        with_timeout(TRANSFER_TIMEOUT, async { upload.await.map_err(|error| self.upload_error(error)) }).await
    }

    fn upload_error(&self, error: OciDistributionError) -> RegistryError {
        match error {
            OciDistributionError::RequestError(error) => self.connection_error(&error),
            OciDistributionError::ServerError { code: code @ (401 | 403), .. } => {
                RegistryError::from_status(code, &self.login.explanation)
            }
            OciDistributionError::ServerError { code, message, .. } => {
                RegistryError::Refused(format!("the registry answered with HTTP status {code}: {}", message.trim()))
            }
            other => RegistryError::Refused(other.to_string()),
        }
    }

    pub fn refusal(&self, response: &Response) -> RegistryError {
        RegistryError::from_response(response, &self.login.explanation)
    }

    fn connection_error(&self, error: &reqwest::Error) -> RegistryError {
        RegistryError::from_connection(error, self.reference.registry())
    }
}

/// Where a registry sends its clients to exchange a password, or none, for a token.
struct TokenService {
    realm: String,
    service: Option<String>,
}

impl TokenService {
    fn named_in(response: &Response) -> Option<Self> {
        let headers = response.headers().get_all(WWW_AUTHENTICATE).into_iter();
        let mut challenges = headers.filter_map(|header| header.to_str().ok()).flat_map(ChallengeParser::new).flatten();
        let bearer = challenges.find(|challenge| challenge.scheme.eq_ignore_ascii_case("Bearer"))?;
        let parameter = |wanted: &str| {
            let found = bearer.params.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted));
            found.map(|(_, value)| value.to_unescaped())
        };
        Some(Self { realm: parameter("realm")?, service: parameter("service") })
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

pub async fn with_timeout<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, RegistryError>>,
) -> Result<T, RegistryError> {
    let timed_out = |_| RegistryError::Down(format!("the registry took more than {} s", limit.as_secs()));
    tokio::time::timeout(limit, work).await.map_err(timed_out)?
}

#[cfg(test)]
mod tests;
