//! Gets a module from its registry, or from the cache, and lets it through only if its signature is good.

use std::time::Duration;

use bytes::Bytes;
use oci_client::{Reference, RegistryOperation};
use wasmcontroller_core::budget::Reservation;

use super::{
    Credentials, cache::Cache, credentials::Login, digest_of, error::RegistryError, layout, reference,
    registry::Registry, signatures,
};
use crate::{
    Error, Options,
    address_guard::AddressGuard,
    loader::blocking,
    rate_limits::RateLimits,
    signature::{Rejection, Signature},
};

/// A pull waits this long for a busy registry, once. If it asks for longer, the pull fails and is retried later.
const MAX_PAUSE: Duration = Duration::from_secs(10);

pub struct Pulled {
    pub module: Bytes,
    /// The digest of the manifest, not of the module.
    pub digest: String,
}

/// A reference with a digest is served from the cache if possible. A tag is resolved by the registry each time, and
/// served from the cache only while the registry is down.
pub async fn pull(
    options: &Options,
    rate_limits: &RateLimits,
    reference: &Reference,
    credentials: Credentials,
    memory: &Reservation,
) -> Result<Pulled, Error> {
    if !options.registries.is_empty() && !reference::is_listed(&options.registries, reference) {
        let cause = format!("this host allows modules only from {}", options.registries.join(", "));
        return Err(Error::invalid(reference::to_url(reference), cause));
    }
    let cache = Cache::new(&options.cache_dir, credentials.tenant());
    let guard = credentials.tenant().map(|_| AddressGuard::LINK_LOCAL);
    let pull = Pull { options, rate_limits, reference, cache, guard, memory };
    if reference.digest().is_some()
        && let Ok(pulled) = pull.read_cache().await
    {
        return Ok(pulled);
    }

    let logins = {
        let reference = reference.clone();
        blocking(move || credentials.logins(&reference)).await?
    };
    let mut result = pull.download_unless_paused(&logins).await;
    if let Err(RegistryError::Busy(retry_after)) = &result
        && retry_after.remaining() <= MAX_PAUSE
    {
        tokio::time::sleep(retry_after.remaining()).await;
        result = pull.download_unless_paused(&logins).await;
    }
    match result {
        Err(outage) if outage.is_outage() => pull.fall_back_on_cache(outage).await,
        result => result.map_err(|error| error.for_reference(reference)),
    }
}

struct Pull<'a> {
    options: &'a Options,
    rate_limits: &'a RateLimits,
    reference: &'a Reference,
    cache: Cache,
    guard: Option<AddressGuard>,
    memory: &'a Reservation,
}

/// Why the cache cannot stand in for the registry.
enum CacheMiss {
    NoModule,
    NoSignature,
    BadSignature(Rejection),
}

impl Pull<'_> {
    async fn fall_back_on_cache(&self, outage: RegistryError) -> Result<Pulled, Error> {
        let url = reference::to_url(self.reference);
        let cause = match self.read_cache().await {
            Ok(pulled) => {
                let error = outage.for_reference(self.reference);
                tracing::warn!(%error, digest = pulled.digest, "using the module that this tag last had");
                return Ok(pulled);
            }
            Err(CacheMiss::NoModule) => outage.to_string(),
            Err(CacheMiss::NoSignature) => format!("{outage}; the cached module is refused: it has no signature"),
            Err(CacheMiss::BadSignature(rejection)) => {
                format!("{outage}; the cached module is refused: it has {rejection}")
            }
        };
        Err(Error::unavailable(url, cause))
    }

    async fn read_cache(&self) -> Result<Pulled, CacheMiss> {
        let reference = self.reference.clone();
        let digest = self.in_cache(move |cache| cache.last_digest(&reference)).await.ok_or(CacheMiss::NoModule)?;
        self.check_cached_signature(&digest).await?;
        let (wanted, memory) = (digest.clone(), self.memory.clone());
        let module = self.in_cache(move |cache| cache.module(&wanted, &memory)).await.ok_or(CacheMiss::NoModule)?;
        Ok(Pulled { module, digest })
    }

    /// Passes if the host has no keys, since it then asks for no signature.
    async fn check_cached_signature(&self, digest: &str) -> Result<(), CacheMiss> {
        if self.options.verify_keys.is_empty() {
            return Ok(());
        }
        let wanted = digest.to_owned();
        let signature = self.in_cache(move |cache| cache.signature(&wanted)).await.ok_or(CacheMiss::NoSignature)?;
        signature.verify(digest, &self.options.verify_keys).map_err(CacheMiss::BadSignature)
    }

    async fn in_cache<T: Send + 'static>(&self, work: impl FnOnce(Cache) -> Option<T> + Send + 'static) -> Option<T> {
        let cache = self.cache.clone();
        blocking(move || work(cache)).await.ok().flatten()
    }

    async fn download_unless_paused(&self, logins: &[Login]) -> Result<Pulled, RegistryError> {
        self.rate_limits.check(self.reference.registry()).map_err(RegistryError::Busy)?;
        let result = self.download(logins).await;
        if let Err(RegistryError::Busy(retry_after)) = &result {
            self.rate_limits.record(self.reference.registry(), *retry_after);
        }
        result
    }

    /// Downloads the manifest, and then the signature and the module unless they are cached.
    ///
    /// Only the first step uses the tag. The others go by the manifest's digest, so it does not matter if the tag moves.
    async fn download(&self, logins: &[Login]) -> Result<Pulled, RegistryError> {
        let (registry, manifest) = self.log_in(logins).await?;
        let layer = layout::module_layer(&manifest).map_err(RegistryError::InvalidManifest)?;
        let digest = digest_of(&manifest);
        let new_signature = match self.check_cached_signature(&digest).await {
            Ok(()) => None,
            Err(_) => Some(signatures::find(&registry, &digest, &self.options.verify_keys).await?),
        };

        self.memory.keep(layer.size).map_err(|postponed| RegistryError::Refused(postponed.to_string()))?;
        let wanted = layer.digest.clone();
        let (module, new_blobs) = match self.in_cache(move |cache| cache.blob(&wanted)).await {
            Some(module) => (module, vec![manifest]),
            None => {
                let module = registry.layer("module", &layer).await?;
                (module.clone(), vec![module, manifest])
            }
        };
        self.store(new_blobs, digest.clone(), new_signature).await;
        Ok(Pulled { module, digest })
    }

    /// Downloads the manifest with the first login that the registry accepts.
    async fn log_in(&self, logins: &[Login]) -> Result<(Registry, Bytes), RegistryError> {
        let mut refusal = RegistryError::Denied(String::new());
        for login in logins {
            let attempt = async {
                let (plain_http, operation) = (&self.options.plain_http, RegistryOperation::Pull);
                let registry =
                    Registry::connect(self.reference, login.clone(), plain_http, self.guard, operation).await?;
                let manifest = registry.manifest().await?;
                Ok((registry, manifest))
            };
            match attempt.await {
                // Some registries answer 404 to a login that may not see the repository.
                Err(error @ RegistryError::Refused(_)) => refusal = error,
                // That a login was accepted, and the tag was missing, says more than a later denial.
                Err(RegistryError::Denied(_)) if matches!(refusal, RegistryError::Refused(_)) => {}
                Err(error @ RegistryError::Denied(_)) => refusal = error,
                result => return result,
            }
        }
        Err(refusal)
    }

    async fn store(&self, blobs: Vec<Bytes>, digest: String, signature: Option<Signature>) {
        let (cache, reference) = (self.cache.clone(), self.reference.clone());
        let stored = blocking(move || cache.store(&reference, &blobs, &digest, signature.as_ref())).await;
        if let Ok(Err(error)) = stored {
            let reference = self.reference;
            tracing::warn!(%reference, %error, "cannot cache the module, so a restart will need its registry");
        }
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use base64::{Engine, prelude::BASE64_STANDARD};
    use serde_json::json;

    use super::*;

    /// Pulls from a server that never answers. Returns the error, and whether the server was contacted.
    async fn pull_from_silent_registry(registries: &[&str]) -> (Error, bool) {
        let (listener, cache) = (TcpListener::bind("127.0.0.1:0").unwrap(), tempfile::tempdir().unwrap());
        let host = listener.local_addr().unwrap().to_string();
        let options = Options {
            cache_dir: cache.path().into(),
            registries: registries.iter().map(ToString::to_string).collect(),
            plain_http: vec![host.clone()],
            ..Options::default()
        };
        let config = json!({&host: {"username": "me", "password": "x"}}).to_string();
        let secret = Credentials::PullSecret(json!({"data": {".dockercfg": BASE64_STANDARD.encode(config)}}));
        let reference = reference::parse(&format!("{host}/a:1")).unwrap();
        let error =
            pull(&options, &RateLimits::default(), &reference, secret, &Reservation::default()).await.err().unwrap();
        listener.set_nonblocking(true).unwrap();
        (error, listener.accept().is_ok())
    }

    #[tokio::test(start_paused = true)]
    async fn a_registry_that_never_answers_is_a_transient_error() {
        let (error, contacted) = pull_from_silent_registry(&[]).await;
        assert!(error.is_transient() && contacted, "{error}");
    }

    #[tokio::test(start_paused = true)]
    async fn a_registry_that_is_not_allowed_is_not_contacted() {
        let (error, contacted) = pull_from_silent_registry(&["127.0.0.1"]).await;
        assert!(!error.is_transient() && !contacted, "{error}");
    }
}
