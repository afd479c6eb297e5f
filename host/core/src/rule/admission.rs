//! The types of rule.yaml's `admission`.

use std::{fmt, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use super::{Period, Rule};
use crate::{hook::call::HookName, k8s::kind::Kind};

/// The hooks that the API server asks before it stores an object of the parent's kind.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Admission {
    /// Calls `validate`, which may refuse the object.
    #[serde(deserialize_with = "present_even_if_null")]
    pub validate: Option<AdmissionRule>,
    /// Calls `mutate`, which may change the object.
    #[serde(deserialize_with = "present_even_if_null")]
    pub mutate: Option<AdmissionRule>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct AdmissionRule {
    /// Defaults to CREATE and UPDATE, but to CREATE alone for `mutate` on a built-in kind.
    pub operations: Option<Vec<Operation>>,
    /// What happens to a request if the hook fails or no host answers. Defaults to Fail, but to Ignore for a decorator.
    pub failure_policy: Option<FailurePolicy>,
    /// How long the API server waits, in whole seconds from 1 to 30.
    #[schemars(extend("default" = "5s"))]
    pub timeout: Period,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Operation {
    Create,
    Update,
    Delete,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum FailurePolicy {
    Fail,
    Ignore,
}

/// An [`AdmissionRule`] with its defaults filled in.
#[derive(Clone, Debug, PartialEq)]
pub struct AdmissionSettings {
    pub operations: Vec<Operation>,
    pub failure_policy: FailurePolicy,
    pub timeout: Duration,
}

impl Default for AdmissionRule {
    fn default() -> Self {
        Self { operations: None, failure_policy: None, timeout: Period(Duration::from_secs(5)) }
    }
}

/// In YAML, `validate:` with nothing after it is null. Whoever writes that wants the hook.
fn present_even_if_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<AdmissionRule>, D::Error> {
    Ok(Some(Option::deserialize(deserializer)?.unwrap_or_default()))
}

impl Admission {
    /// In the order in which the API server calls them.
    pub const HOOKS: [HookName; 2] = [HookName::Mutate, HookName::Validate];

    pub fn of(&self, hook: HookName) -> Option<&AdmissionRule> {
        match hook {
            HookName::Validate => self.validate.as_ref(),
            HookName::Mutate => self.mutate.as_ref(),
            _ => None,
        }
    }

    /// The first mistake: a JSON pointer within `admission`, and the cause.
    pub(super) fn check(&self) -> Result<(), (String, &'static str)> {
        for hook in Self::HOOKS {
            let Some(AdmissionRule { operations, timeout, .. }) = self.of(hook) else { continue };
            if timeout.0.subsec_nanos() != 0 || !(1..=30).contains(&timeout.0.as_secs()) {
                return Err((format!("/{hook}/timeout"), "`timeout` is in whole seconds, from 1s to 30s"));
            }
            let Some(operations) = operations else { continue };
            if operations.is_empty() {
                return Err((format!("/{hook}/operations"), "`operations` is empty: leave it out for the default"));
            }
            if hook == HookName::Mutate && operations.contains(&Operation::Delete) {
                return Err((format!("/{hook}/operations"), "a DELETE has no object to change: use `validate`"));
            }
        }
        Ok(())
    }
}

impl Rule {
    /// `None` if the rule does not ask for this hook.
    pub fn admission_settings(&self, hook: HookName) -> Option<AdmissionSettings> {
        let rule = self.admission.of(hook)?;
        let is_built_in = Kind::new(&self.parent.api_version, "", "", false).is_built_in();
        // Most fields of a Pod or a Job cannot change, so a default that was added to an update would get it refused.
        let default_operations = match hook {
            HookName::Mutate if is_built_in => vec![Operation::Create],
            _ => vec![Operation::Create, Operation::Update],
        };
        let default_policy =
            if is_built_in || self.parent.decorate { FailurePolicy::Ignore } else { FailurePolicy::Fail };
        Some(AdmissionSettings {
            operations: rule.operations.clone().unwrap_or(default_operations),
            failure_policy: rule.failure_policy.unwrap_or(default_policy),
            timeout: rule.timeout.0,
        })
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_uppercase())
    }
}
