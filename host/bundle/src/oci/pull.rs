//! Gets a module from its registry, or from the cache.

use std::time::Duration;

use bytes::Bytes;
use oci_client::{Reference, RegistryOperation};
use wasmcontroller_core::budget::Reservation;

use super::{
    Credentials, cache::Cache, credentials::Login, digest_of, error::RegistryError, layout, reference,
    registry::Registry,
};
use crate::{Error, Options, loader::blocking, rate_limits::RateLimits};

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
    let cache = Cache::new(&options.cache_dir);
    let last_pull = || {
        let (cache, reference, memory) = (cache.clone(), reference.clone(), memory.clone());
        blocking(move || cache.last_pull(&reference, &memory))
    };
    if reference.digest().is_some()
        && let Some(pulled) = last_pull().await?
    {
        return Ok(pulled);
    }

    let logins = {
        let reference = reference.clone();
        blocking(move || credentials.logins(&reference)).await?
    };
    let attempt = || async {
        rate_limits.check(reference.registry()).map_err(RegistryError::Busy)?;
        let result = download(options, reference, &logins, cache.clone(), memory).await;
        if let Err(RegistryError::Busy(retry_after)) = &result {
            rate_limits.record(reference.registry(), *retry_after);
        }
        result
    };
    let mut result = attempt().await;
    if let Err(RegistryError::Busy(retry_after)) = &result
        && retry_after.remaining() <= MAX_PAUSE
    {
        tokio::time::sleep(retry_after.remaining()).await;
        result = attempt().await;
    }

    let error = match result {
        Ok(pulled) => return Ok(pulled),
        Err(error) => error,
    };
    let is_outage = error.is_outage();
    let error = error.for_reference(reference);
    if is_outage && let Some(pulled) = last_pull().await? {
        tracing::warn!(%error, digest = pulled.digest, "using the module that this tag last had");
        return Ok(pulled);
    }
    Err(error)
}

/// Downloads the manifest with the first login that the registry accepts.
async fn log_in(
    options: &Options,
    reference: &Reference,
    logins: &[Login],
) -> Result<(Registry, Bytes), RegistryError> {
    let mut refusal = RegistryError::Denied(String::new());
    for login in logins {
        let attempt = async {
            let registry =
                Registry::connect(reference, login.clone(), &options.plain_http, RegistryOperation::Pull).await?;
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

/// Downloads the manifest, and the module unless it is cached. Then caches both.
async fn download(
    options: &Options,
    reference: &Reference,
    logins: &[Login],
    cache: Cache,
    memory: &Reservation,
) -> Result<Pulled, RegistryError> {
    let (registry, manifest) = log_in(options, reference, logins).await?;
    let layer = layout::module_layer(&manifest).map_err(RegistryError::InvalidManifest)?;
    let digest = digest_of(&manifest);
    memory.keep(layer.size).map_err(|postponed| RegistryError::Refused(postponed.to_string()))?;

    let cached_module = {
        let (cache, digest) = (cache.clone(), layer.digest.clone());
        blocking(move || cache.blob(&digest)).await.ok().flatten()
    };
    let (module, new_blobs) = match cached_module {
        Some(module) => (module, vec![manifest]),
        None => {
            let module = registry.layer(&layer).await?;
            (module.clone(), vec![module, manifest])
        }
    };

    let stored = {
        let (reference, digest) = (reference.clone(), digest.clone());
        blocking(move || cache.store(&reference, &new_blobs, &digest)).await
    };
    if let Ok(Err(error)) = stored {
        tracing::warn!(%reference, %error, "cannot cache the module, so a restart will need its registry");
    }
    Ok(Pulled { module, digest })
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
