//! Publishes a rule's status in three places: its status ConfigMap, the log, and Warning events.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;
use wasmcontroller_core::{
    hook::response::Event,
    k8s::object::Object,
    lifecycle::{
        findings::Report,
        status::{State, Status},
    },
    text::{is_dns_label, one_line},
};

use super::{
    own_config_map::{IfMissing, WriteError},
    status::StatusConfigMap,
};
use crate::{
    client::{Api, ApiError, events},
    shared::Shared,
};

/// An unchanged status is compared with the stored one this often, in case somebody deleted or edited that.
const RECHECK_INTERVAL: Duration = Duration::from_secs(50);

pub struct Reporter {
    api: Api,
    host_namespace: String,
    rule: String,
    /// None if the rule's name is not a DNS label. Such a rule does not load, which only the log and events can say.
    config_map: Option<StatusConfigMap>,
    last_logged: Option<Status>,
    /// The last status that needs no retry, and when it was written or found to be stored.
    last_written: Option<(Status, Instant)>,
    /// Keeps the same error from being logged on every pass.
    last_write_error: Option<String>,
    has_stored_status: bool,
}

impl Reporter {
    pub fn new(shared: &Shared, rule: &str) -> Self {
        let (api, namespace) = (&shared.api, shared.rule_namespace());
        Self {
            api: api.clone(),
            host_namespace: shared.settings.namespace.clone(),
            rule: rule.to_owned(),
            config_map: is_dns_label(rule).then(|| StatusConfigMap::new(api, namespace, rule)),
            last_logged: None,
            last_written: None,
            last_write_error: None,
            has_stored_status: false,
        }
    }

    /// The status that the previous leader stored. A host that may not read ConfigMaps runs as if there were none.
    pub async fn read_stored(&self) -> Result<Option<Status>, ApiError> {
        let Some(config_map) = &self.config_map else { return Ok(None) };
        match config_map.read().await {
            Err(error) if error.code() == Some(403) => Ok(None),
            result => result,
        }
    }

    /// Publishes whatever is new in `report`. Events go on `sources`, the ConfigMaps that define the rule.
    ///
    /// Returns false if the status could not be written and the write should be retried soon. A write that cannot
    /// succeed, such as a forbidden one, gives true, so that the rule runs without a stored status.
    pub async fn publish(&mut self, report: Report, sources: &[Arc<Object>], is_removed: bool) -> bool {
        let Report { status, is_warning } = report;
        let is_new = self.last_logged.as_ref().is_none_or(|logged| !logged.looks_the_same_as(&status));
        if is_new {
            self.log(&status, is_warning);
        }
        if self.was_written_recently(&status) {
            return true;
        }

        // `wasmcontroller release` deletes the status of a removed rule, to say that nothing is left to do.
        let if_missing = if is_removed && self.has_stored_status { IfMissing::Skip } else { IfMissing::Create };
        let written = match &self.config_map {
            Some(config_map) => config_map.write(&status, &self.host_namespace, if_missing).await,
            None => Ok(None),
        };
        // If the status was already stored, an earlier leader has published the event.
        let was_already_stored = self.config_map.is_some() && matches!(written, Ok(None));
        if is_warning && is_new && !was_already_stored {
            let subjects = match &written {
                // A rule from the controllers folder has no ConfigMap but its status.
                Ok(Some(status_config_map)) if sources.is_empty() => std::slice::from_ref(status_config_map),
                _ => sources,
            };
            self.publish_warning(&status, subjects).await;
        }

        self.has_stored_status |= self.config_map.is_some() && written.is_ok();
        self.log_write_error(written.as_ref().err());
        let should_retry = written.is_err_and(|error| error.is_transient());
        self.last_written = if should_retry { None } else { Some((status, Instant::now())) };
        !should_retry
    }

    /// Makes the next report compare the status with the stored one.
    pub fn forget_last_write(&mut self) {
        self.last_written = None;
    }

    /// Whether this reporter has ever written the status, or found it to be stored.
    pub fn has_stored_status(&self) -> bool {
        self.has_stored_status
    }

    /// Deletes the status ConfigMap and the accepted copy, unless that is forbidden.
    pub async fn delete_stored(&self) -> Result<(), ApiError> {
        let Some(config_map) = &self.config_map else { return Ok(()) };
        match config_map.delete().await {
            Err(error) if error.code() == Some(403) => Ok(()),
            result => result,
        }
    }

    fn was_written_recently(&self, status: &Status) -> bool {
        let Some((written, written_at)) = &self.last_written else { return false };
        written == status && written_at.elapsed() < RECHECK_INTERVAL
    }

    async fn publish_warning(&self, status: &Status, subjects: &[Arc<Object>]) {
        let event = Event::warning(status.warning_reason(), status.message.clone());
        // The API server would refuse an event whose reporting controller has an invalid name.
        let reporting_name = if self.config_map.is_some() { &self.rule } else { "host" };
        for subject in subjects {
            events::publish(&self.api, reporting_name, subject, &event, None).await;
        }
    }

    fn log(&mut self, status: &Status, is_warning: bool) {
        let rule = one_line(&self.rule);
        let Status { state, message, revision, .. } = status;
        let summary = if message.is_empty() { format!("{state:?}") } else { format!("{state:?}: {message}") };
        if *state == State::Failed {
            tracing::error!(%rule, "{summary}");
        } else if is_warning {
            tracing::warn!(%rule, "{summary}");
        } else {
            tracing::info!(%rule, %revision, "{summary}");
        }
        self.last_logged = Some(status.clone());
    }

    fn log_write_error(&mut self, error: Option<&WriteError>) {
        let message = error.map(|error| one_line(&error.to_string()));
        if message != self.last_write_error
            && let Some(message) = &message
        {
            tracing::warn!(rule = %self.rule, "could not write the rule's status: {message}");
        }
        self.last_write_error = message;
    }
}
