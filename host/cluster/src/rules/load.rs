//! From a rule's files to a revision that can run.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;
use wasmcontroller_bundle::{Bundle, Credentials, Definition, Error, Source};
use wasmcontroller_core::{
    hook::call::{Hook, HookName},
    k8s::kind::{Address, Kind},
    rule::{
        Limits,
        resolved::{ResolveError, ResolvedRule},
    },
};
use wasmcontroller_sandbox::Module;

use super::sources::{Offer, Offers};
use crate::{
    client::{
        Api,
        discovery::{self, DiscoveryError},
    },
    host::{Accounts, Shared},
    lifecycle::crds::install_crds,
};

const FIRST_RETRY: Duration = Duration::from_millis(200);
const LONGEST_RETRY: Duration = Duration::from_secs(15);

pub struct Revision {
    pub definition: Definition,
    pub digest: String,
    /// Acts as the rule's service account, if it has one.
    pub api: Api,
    pub hook: Arc<dyn Hook>,
    /// The same, without the host's wrapper: for calls that are only a rehearsal.
    pub unrecorded_hook: Arc<dyn Hook>,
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

fn invalid(cause: impl ToString) -> LoadFailure {
    LoadFailure { message: cause.to_string(), transient: false }
}

/// What has come of a rule's edits.
#[derive(Default)]
pub struct Edits {
    /// The last one that loaded.
    pub revision: Option<Revision>,
    /// Why the latest did not.
    pub failure: Option<LoadFailure>,
    tried: Option<Tried>,
}

struct Tried {
    source: Result<Source, Error>,
    /// For a `file:` module.
    folder_version: Option<u64>,
    retry_in: Duration,
    at: Instant,
}

impl Edits {
    /// Loads the offer that counts, if it is new or worth another try, and says whether that gave a revision.
    ///
    /// With `check_in_cluster`, a revision whose CRDs or kinds the cluster would never accept does not load.
    pub async fn follow(&mut self, shared: &Shared, offers: &Offers, check_in_cluster: bool) -> bool {
        let Some(offer) = offers.ranked.first() else { return false };
        let is_same = |tried: &&Tried| {
            tried.source == offer.source && tried.folder_version.is_none_or(|it| it == offers.folder_version)
        };
        let may_pass = self.failure.as_ref().is_some_and(|failure| failure.transient);
        let retry_in = match self.tried.as_ref().filter(is_same) {
            None => FIRST_RETRY,
            Some(tried) if may_pass && tried.at.elapsed() >= tried.retry_in => (tried.retry_in * 2).min(LONGEST_RETRY),
            Some(_) => return false,
        };
        let loading = async {
            let revision = load(shared, offer, self.revision.as_ref()).await?;
            if check_in_cluster && !offer.is_leaving() {
                revision.check(shared).await?;
            }
            Ok(revision)
        };
        self.failure = loading.await.map(|revision| self.revision = Some(revision)).err();

        let uses_folder = |source: &Source| source.define().is_ok_and(|definition| definition.uses_controllers_dir());
        let folder_version = offer.source.as_ref().is_ok_and(uses_folder).then_some(offers.folder_version);
        self.tried = Some(Tried { source: offer.source.clone(), folder_version, retry_in, at: Instant::now() });
        self.failure.is_none()
    }
}

impl Revision {
    pub async fn resolve(&self, shared: &Shared) -> Result<ResolvedRule, DiscoveryError> {
        let (Definition { name, rule, .. }, finalizes) = (&self.definition, self.hook.implements(HookName::Finalize));
        discovery::resolve(&self.api, name, rule, &shared.settings.namespace, finalizes).await
    }

    /// Any other trouble may pass, and is met again when the revision starts.
    async fn check(&self, shared: &Shared) -> Result<(), LoadFailure> {
        let Definition { name, crds, .. } = &self.definition;
        match install_crds(&self.api.for_dry_runs(), name, crds).await {
            Err(error) if error.cause.is_invalid() => Err(invalid(error)),
            _ => match self.resolve(shared).await {
                Err(DiscoveryError::Rule(error @ ResolveError::Invalid(_))) => Err(invalid(error)),
                _ => Ok(()),
            },
        }
    }
}

async fn load(shared: &Shared, offer: &Offer, current: Option<&Revision>) -> Result<Revision, LoadFailure> {
    let definition = offer.source.clone()?.define()?;
    let (settings, rule) = (&shared.settings, &definition.rule);
    if settings.operations.accounts == Accounts::Required && rule.service_account.is_none() {
        return Err(invalid("this host runs only rules that have a `serviceAccount`"));
    }
    let account = rule.service_account.as_deref().filter(|_| settings.operations.accounts != Accounts::Ignored);
    let api = shared.api.acting_as(&settings.namespace, account).map_err(invalid)?;
    let bundle = settings.loader.load(&definition, credentials(shared, &definition).await?).await?;

    let limits = Limits {
        memory: rule.limits.memory.min(settings.caps.memory),
        timeout: rule.limits.timeout.min(settings.caps.timeout),
    };
    let mut notes: Vec<String> = bundle.oci_digest.iter().map(|digest| format!("the module is {digest}")).collect();
    if limits != rule.limits {
        notes.push(format!("the host caps its limits at {} and {}", limits.memory, limits.timeout));
    }
    let (hook, unrecorded_hook) = match current.filter(|current| current.digest == bundle.revision) {
        Some(current) => (current.hook.clone(), current.unrecorded_hook.clone()),
        None => hooks(shared, &bundle, limits).await?,
    };
    Ok(Revision { definition, digest: bundle.revision, api, hook, unrecorded_hook, notes })
}

/// With the host's wrapper, and without.
async fn hooks(
    shared: &Shared,
    bundle: &Bundle,
    limits: Limits,
) -> Result<(Arc<dyn Hook>, Arc<dyn Hook>), LoadFailure> {
    let (file_name, bytes) = (bundle.module.file_name.clone(), bundle.module.bytes.clone());
    let metacontroller = bundle.definition.rule.metacontroller.clone();
    let loaded = shared
        .settings
        .sandbox
        .load(Module { file_name, bytes, hooks: bundle.definition.rule.hooks.clone(), metacontroller, limits })
        .await;
    let hook = loaded.map_err(|error| LoadFailure { message: error.to_string(), transient: error.is_transient() })?;
    Ok((shared.settings.wrap_hook.iter().fold(hook.clone(), |hook, wrap| wrap(bundle, limits, hook)), hook))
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
