//! Turns a rule's files into a revision that can run: parses them, fetches the module and compiles it.

use std::sync::Arc;

use serde_json::Value;
use wasmcontroller_bundle::{Bundle, Credentials, Definition, Source};
use wasmcontroller_core::{
    budget::{Need, Reservation},
    hook::call::{Hook, HookName},
    k8s::kind::{Address, Kind},
    lifecycle::accepted,
    marks,
    rule::{Limits, Rule, resolved::ResolvedRule},
    tenant,
};
use wasmcontroller_sandbox::Module;

use super::source::RuleSource;
use crate::{
    client::{
        Api, ApiError,
        discovery::{self, DiscoveryError},
    },
    settings::{Accounts, Settings},
    shared::Shared,
    tenants::Tenant,
};

/// One version of a rule, with its module compiled.
#[derive(Clone)]
pub struct Revision {
    pub definition: Definition,
    /// Identifies the revision in the rule's status and in `deleteGuard.approve`.
    pub digest: String,
    /// The manifest's digest, if the module came from a registry.
    pub oci_digest: Option<String>,
    /// Acts as the rule's service account, if it has one.
    pub api: Api,
    pub hook: Arc<dyn Hook>,
    /// The same hook without [`Settings::wrap_hook`], so that a rehearsal's calls are not recorded.
    pub unrecorded_hook: Arc<dyn Hook>,
    /// Remarks on the module, its limits and its endpoints, for the rule's status.
    pub notes: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    /// Reading or parsing the rule's files failed, or fetching its module did.
    #[error(transparent)]
    ReadFiles(#[from] wasmcontroller_bundle::Error),
    #[error("this host runs only rules that have a `serviceAccount`")]
    ServiceAccountRequired,
    #[error("`{key}` needs a host that runs with {flag}. In the chart, set {chart_value}")]
    FlagMissing { key: &'static str, flag: &'static str, chart_value: &'static str },
    #[error("`endpoints`: {0}")]
    EndpointNotAllowed(String),
    /// The edit has no `conversion`, and its CRD still needs that. This has the steps.
    #[error("`conversion` cannot be removed yet: {0}")]
    ConversionNeeded(String),
    /// No client could be made for the rule's service account.
    #[error(transparent)]
    Impersonate(ApiError),
    #[error("cannot read the pull {0}: it does not exist")]
    PullSecretMissing(Address),
    #[error("cannot read the pull {secret}: {cause}")]
    ReadPullSecret { secret: Address, cause: ApiError },
    #[error("cannot read it: {0}")]
    ReadAcceptedCopy(ApiError),
    #[error(transparent)]
    Compile(#[from] wasmcontroller_sandbox::LoadError),
    /// The revision loaded, and the caller's own validation refused it.
    #[error(transparent)]
    Validate(Box<dyn std::error::Error + Send + Sync>),
}

impl LoadError {
    /// Whether the same files may load on a later attempt.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::ReadFiles(error) => error.is_transient(),
            Self::Compile(error) => error.is_transient(),
            Self::PullSecretMissing(_) | Self::ReadPullSecret { .. } | Self::ReadAcceptedCopy(_) => true,
            Self::ConversionNeeded(_) => true,
            Self::EndpointNotAllowed(_) => false,
            Self::FlagMissing { .. } | Self::ServiceAccountRequired | Self::Impersonate(_) | Self::Validate(_) => false,
        }
    }
}

impl Revision {
    /// If the digest is that of `current`, its hook is reused, so that the running controller is not replaced.
    pub(super) async fn load(shared: &Shared, source: &RuleSource, current: Option<&Self>) -> Result<Self, LoadError> {
        Self::load_definition(shared, source.files.clone()?.define()?, current).await
    }

    /// Loads the ConfigMap `RULE.accepted`. Returns None if the rule has none.
    pub async fn load_accepted_copy(shared: &Shared, rule: &str) -> Result<Option<Self>, LoadError> {
        let name = accepted::config_map_name(rule);
        let copy = match shared.api.get(&Address::new(&Kind::config_map(), Some(shared.namespace()), &name)).await {
            Ok(Some(copy)) if copy.label(marks::ACCEPTED_LABEL) == Some(rule) => copy,
            Err(error) if !matches!(error.code(), Some(400 | 403)) => {
                return Err(LoadError::ReadAcceptedCopy(error));
            }
            _ => return Ok(None),
        };
        let definition = Source::from_accepted_copy(rule, &copy.value()).define()?;
        if definition.name != rule {
            return Ok(None);
        }
        Self::load_definition(shared, definition, None).await.map(Some)
    }

    async fn load_definition(
        shared: &Shared,
        definition: Definition,
        current: Option<&Self>,
    ) -> Result<Self, LoadError> {
        let (definition, notes) = match &shared.tenant {
            Some(tenant) => confine(shared, tenant, definition)?,
            None => (definition, Vec::new()),
        };
        let _turn = shared.turn_to_load().await;
        let (name, mut need) = (definition.rule.name_in_marks(&definition.name), Need::default());
        loop {
            let memory = shared.settings.call_memory.reserve(&name, need).await;
            let result = Self::load_within(shared, definition.clone(), current, &memory).await;
            match memory.postponed_for() {
                Some(more) => need = more,
                None => return result.map(|loaded| Self { notes: [notes, loaded.notes].concat(), ..loaded }),
            }
        }
    }

    async fn load_within(
        shared: &Shared,
        definition: Definition,
        current: Option<&Self>,
        memory: &Reservation,
    ) -> Result<Self, LoadError> {
        let settings = &shared.settings;
        check_flags(settings, &definition.rule)?;
        let api = client_for(shared, &definition.rule)?;
        let credentials = registry_credentials(shared, &api, &definition).await?;
        let bundle = settings.loader.load_within(&definition, credentials, memory.clone()).await?;

        let requested = definition.rule.limits;
        let mut limits = requested.capped_at(settings.caps);
        if shared.tenant.is_some() {
            limits = limits.capped_at(tenant::limits::CALL);
        }
        let mut notes = shared.endpoint_client().refusals(&definition.rule);
        if let Some(digest) = &bundle.oci_digest {
            notes.push(format!("the module is {digest}"));
        }
        if limits != requested {
            notes.push(format!("the host caps its limits at {} and {}", limits.memory, limits.timeout));
        }

        let (hook, unrecorded_hook) = match current {
            Some(current) if current.digest == bundle.revision => {
                (current.hook.clone(), current.unrecorded_hook.clone())
            }
            _ => {
                let compiled = compile(shared, &bundle, limits, memory).await?;
                for warning in compiled.warnings() {
                    tracing::warn!(rule = %definition.name, "{warning}");
                }
                (wrap(shared, &bundle, limits, compiled.clone()), compiled)
            }
        };
        notes.extend_from_slice(unrecorded_hook.warnings());
        Ok(Self {
            definition,
            digest: bundle.revision,
            oci_digest: bundle.oci_digest,
            api,
            hook,
            unrecorded_hook,
            notes,
        })
    }

    pub fn has_finalize_hook(&self) -> bool {
        self.hook.implements(HookName::Finalize)
    }

    /// False for one that only answers the API server.
    pub fn syncs(&self) -> bool {
        self.definition.rule.syncs_with(&*self.hook)
    }

    /// Looks up the rule's kinds in the API server's discovery, as they are served now.
    pub async fn resolve(&self, host_namespace: &str) -> Result<ResolvedRule, DiscoveryError> {
        let Definition { name, rule, .. } = &self.definition;
        discovery::resolve(&self.api, name, rule, host_namespace, self.has_finalize_hook()).await
    }
}

/// The definition as it runs for a tenant, and notes for its status.
fn confine(shared: &Shared, tenant: &Tenant, definition: Definition) -> Result<(Definition, Vec<String>), LoadError> {
    let names_another_account = definition.rule.service_account.as_ref().is_some_and(|name| name != tenant::ACCOUNT);
    let note = names_another_account.then(|| format!("`serviceAccount` is ignored: it acts as {}", tenant::ACCOUNT));
    let definition = definition.for_tenant(&tenant.namespace)?;

    let allows_none = shared.settings.operations.tenants.as_ref().is_none_or(|it| it.allowed_hosts.is_empty());
    if allows_none && !definition.rule.endpoints.is_empty() {
        let (key, flag, chart_value) = ("endpoints", "--allow-tenant-http", "tenants.allowHttp");
        return Err(LoadError::FlagMissing { key, flag, chart_value });
    }
    match tenant.endpoint_client.refusals(&definition.rule).into_iter().next() {
        Some(refusal) => Err(LoadError::EndpointNotAllowed(refusal)),
        None => Ok((definition, Vec::from_iter(note))),
    }
}

fn check_flags(settings: &Settings, rule: &Rule) -> Result<(), LoadError> {
    let (key, flag, chart_value) = match rule.webhooks().last() {
        Some(HookName::Query) if settings.operations.webhooks.is_none() => {
            ("api", "--webhook-listen and --allow-api", "webhooks.enabled and webhooks.allowApi")
        }
        Some(HookName::Query) if !settings.allows_api() => ("api", "--allow-api", "webhooks.allowApi"),
        Some(hook) if settings.operations.webhooks.is_none() => (
            if *hook == HookName::Convert { "conversion" } else { "admission" },
            "--webhook-listen",
            "webhooks.enabled",
        ),
        _ => return Ok(()),
    };
    Err(LoadError::FlagMissing { key, flag, chart_value })
}

/// The client with which the rule reads and writes.
fn client_for(shared: &Shared, rule: &Rule) -> Result<Api, LoadError> {
    let accounts = shared.settings.operations.accounts;
    if accounts == Accounts::Required && rule.service_account.is_none() {
        return Err(LoadError::ServiceAccountRequired);
    }
    let account = accounts.to_act_as(rule.service_account.as_deref());
    shared.api.acting_as(shared.namespace(), account).map_err(LoadError::Impersonate)
}

/// The host's Docker login is only for the administrator's rules. A tenant's pull Secret is read as its account.
async fn registry_credentials(
    shared: &Shared,
    as_rule: &Api,
    definition: &Definition,
) -> Result<Credentials, LoadError> {
    let api = if shared.tenant.is_some() { as_rule } else { &shared.api };
    let pull_secret = match &definition.rule.pull_secret {
        Some(name) if definition.uses_registry() => Some(read_pull_secret(api, shared.namespace(), name).await?),
        _ => None,
    };
    Ok(match &shared.tenant {
        Some(tenant) => Credentials::Tenant { namespace: tenant.namespace.clone(), pull_secret },
        None => pull_secret.map_or(Credentials::Docker, Credentials::PullSecret),
    })
}

async fn read_pull_secret(api: &Api, namespace: &str, name: &str) -> Result<Value, LoadError> {
    let address = Address::new(&Kind::secret(), Some(namespace), name);
    match api.get(&address).await {
        Ok(Some(secret)) => Ok(secret.value()),
        Ok(None) => Err(LoadError::PullSecretMissing(address)),
        Err(cause) => Err(LoadError::ReadPullSecret { secret: address, cause }),
    }
}

async fn compile(
    shared: &Shared,
    bundle: &Bundle,
    limits: Limits,
    memory: &Reservation,
) -> Result<Arc<dyn Hook>, LoadError> {
    // Compiling may take minutes. Only the module is in memory meanwhile, and afterwards it runs once.
    let module_bytes = bundle.module.size();
    memory.release_kept_over(module_bytes);
    memory.release_advance_over(module_bytes + 2 * limits.memory.0 as usize);

    let rule = &bundle.definition.rule;
    let module = Module {
        file_name: bundle.module.file_name.clone(),
        bytes: bundle.module.bytes.clone(),
        imports: bundle.module.imports.clone(),
        hooks: rule.hooks.clone(),
        metacontroller: rule.metacontroller.clone(),
        required_hooks: rule.required_hooks(),
        reads_endpoints: !rule.endpoints.is_empty(),
        limits,
    };
    Ok(shared.sandbox().load_within(module, memory.clone()).await?)
}

/// A tenant's calls are not recorded, since they would push the administrator's recordings out.
fn wrap(shared: &Shared, bundle: &Bundle, limits: Limits, hook: Arc<dyn Hook>) -> Arc<dyn Hook> {
    match &shared.settings.wrap_hook {
        Some(wrap_hook) if shared.tenant.is_none() => wrap_hook(bundle, limits, hook),
        _ => hook,
    }
}
