//! Getting a module from its registry, or from the cache.

use bytes::Bytes;
use oci_client::{Reference, RegistryOperation};

use super::{
    Credentials,
    cache::Cache,
    digest_of, layout, reference,
    registry::{Fault, Registry},
};
use crate::{Error, Options, loader::blocking};

pub struct Pulled {
    pub module: Bytes,
    /// The manifest's.
    pub digest: String,
}

/// A digest is served from the cache if possible. A tag is asked for each time, unless the registry is down.
pub async fn pull(options: &Options, reference: &Reference, credentials: Credentials) -> Result<Pulled, Error> {
    if !options.registries.is_empty() && !reference::is_listed(&options.registries, reference) {
        let cause = format!("this host allows modules only from {}", options.registries.join(", "));
        return Err(Fault::Unusable(cause).at(reference));
    }
    let cache = Cache::new(&options.cache_dir);
    let last_pull = || {
        let (cache, reference) = (cache.clone(), reference.clone());
        blocking(move || cache.last_pull(&reference))
    };
    if reference.digest().is_some()
        && let Some(pulled) = last_pull().await?
    {
        return Ok(pulled);
    }
    match fetch(options, reference, credentials, cache.clone()).await {
        Err(Fault::Down(cause)) => {
            let error = Fault::Down(cause).at(reference);
            let pulled = last_pull().await?.ok_or_else(|| error.clone())?;
            tracing::warn!(%error, digest = pulled.digest, "using the module that this tag last had");
            Ok(pulled)
        }
        result => result.map_err(|fault| fault.at(reference)),
    }
}

async fn fetch(
    options: &Options,
    reference: &Reference,
    credentials: Credentials,
    cache: Cache,
) -> Result<Pulled, Fault> {
    let registry = Registry::connect(reference, credentials, &options.plain_http, RegistryOperation::Pull).await?;
    let manifest = registry.manifest().await?;
    let layer = layout::module_layer(&manifest).map_err(Fault::Unusable)?;
    let digest = digest_of(&manifest);

    let cached = {
        let (cache, digest) = (cache.clone(), layer.digest.clone());
        blocking(move || cache.blob(&digest)).await.ok().flatten()
    };
    let (module, new_blobs) = match cached {
        Some(module) => (module, vec![manifest]),
        None => {
            let module = registry.layer(&layer).await?;
            (module.clone(), vec![module, manifest])
        }
    };
    let remembered = {
        let (reference, digest) = (reference.clone(), digest.clone());
        blocking(move || cache.remember(&reference, &new_blobs, &digest)).await
    };
    if let Ok(Err(error)) = remembered {
        tracing::warn!(%reference, %error, "cannot cache the module, so a restart will need its registry");
    }
    Ok(Pulled { module, digest })
}
