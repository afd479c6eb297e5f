//! From a rule's files to a revision that can run.

use std::sync::Arc;

use wasmcontroller_bundle::{Credentials, Definition, Error};
use wasmcontroller_core::{
    call::{Hook, HookName},
    kind::{Address, Kind},
    resolved::{ResolveError, ResolvedRule},
    rule::Limits,
};
use wasmcontroller_sandbox::Module;

use super::sources::Offer;
use crate::{
    crds::install_crds,
    discovery::{self, DiscoveryError},
    host::Shared,
};

pub struct Revision {
    pub definition: Definition,
    pub digest: String,
    pub hook: Arc<dyn Hook>,
    /// For the rule's status.
    pub notes: Vec<String>,
}

pub struct LoadFailure {
    pub message: String,
    /// The same files may load later.
    pub transient: bool,
}

impl From<Error> for LoadFailure {
    fn from(error: Error) -> Self {
        Self { message: error.to_string(), transient: error.is_transient() }
    }
}

impl Revision {
    pub async fn resolve(&self, shared: &Shared) -> Result<ResolvedRule, DiscoveryError> {
        let Definition { name, rule, .. } = &self.definition;
        discovery::resolve(
            &shared.api,
            name,
            rule,
            &shared.settings.namespace,
            self.hook.implements(HookName::Finalize),
        )
        .await
    }

    pub async fn install_crds(&self, shared: &Shared) -> Result<Vec<String>, LoadFailure> {
        let installed = install_crds(&shared.api, &self.definition.name, &self.definition.crds).await;
        installed.map_err(|error| LoadFailure { message: error.to_string(), transient: !error.cause.is_invalid() })
    }
}

/// Gives nothing if the offer is the `current` revision.
pub async fn load(shared: &Shared, offer: &Offer, current: Option<&Revision>) -> Result<Option<Revision>, LoadFailure> {
    let definition = offer.source.clone()?.define()?;
    let bundle = shared.settings.loader.load(&definition, credentials(shared, &definition).await?).await?;
    if current.is_some_and(|current| current.digest == bundle.revision) {
        return Ok(None);
    }

    let (asked, caps) = (definition.rule.limits, shared.settings.caps);
    let limits = Limits { memory: asked.memory.min(caps.memory), timeout: asked.timeout.min(caps.timeout) };
    let mut notes: Vec<String> = bundle.oci_digest.iter().map(|digest| format!("the module is {digest}")).collect();
    if limits != asked {
        notes.push(format!("the host caps its limits at {} and {}", limits.memory, limits.timeout));
    }
    let module = Module {
        file_name: bundle.module.file_name.clone(),
        bytes: bundle.module.bytes.clone(),
        hooks: definition.rule.hooks.clone(),
        limits,
    };
    let loaded = shared.settings.sandbox.load(module).await;
    let hook = loaded.map_err(|error| LoadFailure { message: error.to_string(), transient: error.is_transient() })?;
    let hook = shared.settings.wrap_hook.iter().fold(hook, |hook, wrap| wrap(&bundle, limits, hook));

    let mut revision = Revision { definition, digest: bundle.revision, hook, notes };
    if !offer.is_leaving() {
        let notes = revision.install_crds(shared).await?;
        revision.notes.extend(notes);
    }
    match revision.resolve(shared).await {
        Err(DiscoveryError::Rule(ResolveError::Invalid(message))) => Err(LoadFailure { message, transient: false }),
        _ => Ok(Some(revision)),
    }
}

async fn credentials(shared: &Shared, definition: &Definition) -> Result<Credentials, LoadFailure> {
    let Some(name) = definition.rule.pull_secret.as_ref().filter(|_| definition.uses_registry()) else {
        return Ok(Credentials::Docker);
    };
    let address = Address::new(&Kind::secret(), Some(&shared.settings.namespace), name);
    let cause = match shared.api.get(&address).await {
        Ok(Some(secret)) => return Ok(Credentials::PullSecret(secret.value())),
        Ok(None) => "it does not exist".to_owned(),
        Err(error) => error.to_string(),
    };
    Err(LoadFailure { message: format!("cannot read the pull {address}: {cause}"), transient: true })
}
