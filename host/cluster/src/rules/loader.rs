//! Follows one rule's edits: loads each once, retries transient failures, and keeps the last revision that loaded.
//!
//! If none has loaded since the host started, it falls back on the rule's accepted copy.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use tokio::{sync::watch, time::Instant};
use wasmcontroller_bundle::{Error, Source};
use wasmcontroller_core::text::one_line;

use super::{
    revision::{LoadError, Revision},
    source::RuleSources,
};
use crate::shared::Shared;

const MAX_RETRY_DELAY: Duration = Duration::from_secs(15);
const COPY_RETRY_DELAY: Duration = Duration::from_secs(4);
const RETRY_BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(200))
    .with_max_delay(MAX_RETRY_DELAY)
    .without_max_times();

/// A standby and the leader both use this. They call [`Self::load_if_due`] and pass its result to [`Self::record`].
/// In between, the leader validates the revision against the cluster.
#[derive(Default)]
pub struct RuleLoader {
    revision: Option<Revision>,
    error: Option<LoadError>,
    last_attempt: Option<Attempt>,
    /// None until the accepted copy has been needed.
    accepted_copy: Option<CopyAttempt>,
}

struct CopyAttempt {
    error: Option<LoadError>,
    ended_at: Instant,
}

/// What the last attempt tried to load, and when that may be retried.
struct Attempt {
    input: Input,
    backoff: ExponentialBackoff,
    retry_at: Instant,
}

/// Everything that a load depends on in a rule's sources.
struct Input {
    files: Result<Source, Error>,
    /// Set only for a `file:` module, which can change while the rule's own files do not.
    folder_version: Option<u64>,
}

impl Input {
    fn of(sources: &RuleSources) -> Option<Self> {
        let files = sources.active()?.files.clone();
        Some(Self { folder_version: has_module_in_folder(&files).then_some(sources.folder_version), files })
    }

    fn is_that_of(&self, sources: &RuleSources) -> bool {
        sources.active().is_some_and(|source| source.files == self.files)
            && self.folder_version.is_none_or(|version| version == sources.folder_version)
    }
}

/// Runs `work`, which is for the rule as `sources` define it. Drops it and returns `None` if the rule is edited, paused or
/// removed.
pub async fn unless_superseded<T>(
    sources: &RuleSources,
    mut latest: watch::Receiver<RuleSources>,
    work: impl Future<Output = T>,
) -> Option<T> {
    let superseded = async {
        let input = Input::of(sources);
        let is_edited =
            |latest: &RuleSources| input.as_ref().map_or(latest.active().is_some(), |it| !it.is_that_of(latest));
        // A pause must not wait for a long rehearsal to end.
        let has_changed_course = |latest: &RuleSources| {
            latest.is_removed() != sources.is_removed() || (latest.is_paused() && !sources.is_paused())
        };
        latest.wait_for(|latest| is_edited(latest) || has_changed_course(latest)).await.is_ok()
    };
    tokio::select! {
        biased;
        output = work => Some(output),
        true = superseded => None,
    }
}

impl RuleLoader {
    /// The last revision that loaded. An edit that does not load leaves it in place.
    pub fn revision(&self) -> Option<&Revision> {
        self.revision.as_ref()
    }

    /// Why the latest edit did not load.
    pub fn error(&self) -> Option<&LoadError> {
        self.error.as_ref()
    }

    /// Whether the rule has had a source at any time since this loader was made.
    pub fn has_seen_source(&self) -> bool {
        self.last_attempt.is_some()
    }

    /// Forgets all that has loaded or failed to, if the rule may no longer run.
    pub fn unload_if_barred(&mut self, sources: &RuleSources) {
        if !sources.may_run() {
            *self = Self::default();
        }
    }

    /// Loads the active source if it has changed, or if a retry is due. Otherwise returns None.
    pub async fn load_if_due(&self, shared: &Shared, sources: &RuleSources) -> Option<Result<Revision, LoadError>> {
        let source = sources.active().filter(|_| sources.may_run())?;
        if !self.is_due(sources) {
            return None;
        }
        Some(Revision::load(shared, source, self.revision()).await)
    }

    /// Keeps the result of loading `sources`.
    pub fn record(&mut self, sources: &RuleSources, result: Result<Revision, LoadError>) {
        let Some(input) = Input::of(sources) else { return };
        match result {
            Ok(revision) => {
                self.revision = Some(revision);
                self.error = None;
            }
            Err(error) => self.error = Some(error),
        }

        let mut backoff = match self.last_attempt.take() {
            Some(attempt) if attempt.input.is_that_of(sources) => attempt.backoff,
            _ => RETRY_BACKOFF.build(),
        };
        let retry_at = Instant::now() + backoff.next().unwrap_or(MAX_RETRY_DELAY);
        self.last_attempt = Some(Attempt { input, backoff, retry_at });
    }

    /// Loads the accepted copy if there is no other revision to run. Returns None if there is nothing to do.
    pub async fn load_copy_if_due(&self, shared: &Shared, rule: &str) -> Option<Result<Option<Revision>, LoadError>> {
        let is_needed = self.revision.is_none() && self.error.is_some();
        let is_due = self.accepted_copy.as_ref().is_none_or(|attempt| {
            attempt.error.as_ref().is_some_and(LoadError::is_transient)
                && attempt.ended_at.elapsed() >= COPY_RETRY_DELAY
        });
        if !is_needed || !is_due {
            return None;
        }
        Some(Revision::load_accepted_copy(shared, rule).await)
    }

    /// Keeps the result of loading the accepted copy. The latest edit's error stays.
    pub fn record_copy(&mut self, result: Result<Option<Revision>, LoadError>) {
        let error = result.map(|revision| self.revision = revision).err();
        self.accepted_copy = Some(CopyAttempt { error, ended_at: Instant::now() });
    }

    /// Why the accepted copy did not load, for as long as no other revision has.
    pub fn copy_error(&self) -> Option<&LoadError> {
        self.accepted_copy.as_ref()?.error.as_ref().filter(|_| self.revision.is_none())
    }

    /// Loads and keeps the accepted copy, if that is due. This is for a replica that need not validate it.
    pub async fn fall_back_on_copy(&mut self, shared: &Shared, rule: &str) {
        let Some(result) = self.load_copy_if_due(shared, rule).await else { return };
        if let Err(error) = &result {
            tracing::warn!(rule = %rule, "cannot load the accepted revision: {}", one_line(&error.to_string()));
        }
        self.record_copy(result);
    }

    /// Whether a rule that has run before cannot be loaded here for now, as when its registry is down. Another replica
    /// may still be running it, and a rolling upgrade would stop that one if this replica turned ready.
    pub fn waits_for_accepted_revision(&self) -> bool {
        self.copy_error().is_some_and(LoadError::is_transient)
    }

    fn is_due(&self, sources: &RuleSources) -> bool {
        match &self.last_attempt {
            Some(attempt) if attempt.input.is_that_of(sources) => {
                self.error().is_some_and(LoadError::is_transient) && attempt.retry_at <= Instant::now()
            }
            _ => true,
        }
    }
}

fn has_module_in_folder(files: &Result<Source, Error>) -> bool {
    let Ok(files) = files else { return false };
    files.define().is_ok_and(|definition| definition.uses_controllers_dir())
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tokio::time::advance;
    use wasmcontroller_core::k8s::kind::{Address, Kind};

    use super::*;
    use crate::rules::source::tests::config_map;

    const TICK: Duration = Duration::from_millis(1);

    fn with_module(module: &str, folder_version: u64) -> RuleSources {
        let rule_yaml = format!("parent: {{apiVersion: v1, kind: Secret}}\nmodule: {module}\n");
        RuleSources {
            by_precedence: vec![config_map("ours", json!({}), &rule_yaml)],
            folder_version,
            ..RuleSources::default()
        }
    }

    fn transient() -> Result<Revision, LoadError> {
        Err(LoadError::PullSecretMissing(Address::new(&Kind::secret(), Some("host"), "login")))
    }

    async fn assert_due_after(loader: &RuleLoader, sources: &RuleSources, milliseconds: u64) {
        advance(Duration::from_millis(milliseconds) - TICK).await;
        assert!(!loader.is_due(sources), "due before {milliseconds} ms");
        advance(2 * TICK).await;
        assert!(loader.is_due(sources), "not due after {milliseconds} ms");
    }

    #[tokio::test(start_paused = true)]
    async fn a_transient_failure_is_retried_ever_more_slowly_until_the_next_edit() {
        let (mut loader, sources) = (RuleLoader::default(), with_module("oci://example.com/a:1", 0));
        assert!(loader.is_due(&sources));
        for delay in [200, 400, 800, 1600, 3200, 6400, 12800, 15000, 15000] {
            loader.record(&sources, transient());
            assert_due_after(&loader, &sources, delay).await;
        }

        loader.record(&sources, transient());
        let edited = with_module("oci://example.com/a:2", 0);
        assert!(loader.is_due(&edited));
        loader.record(&edited, transient());
        assert_due_after(&loader, &edited, 200).await;
    }

    #[tokio::test(start_paused = true)]
    async fn any_other_failure_waits_for_an_edit() {
        let (mut loader, sources) = (RuleLoader::default(), with_module("oci://example.com/a:1", 0));
        loader.record(&sources, Err(LoadError::ServiceAccountRequired));
        advance(Duration::from_secs(3600)).await;
        assert!(!loader.is_due(&sources));
        assert!(loader.is_due(&with_module("oci://example.com/a:2", 0)));
    }

    #[test]
    fn a_change_in_the_folder_reloads_only_a_file_module() {
        let reloads = |module| {
            let mut loader = RuleLoader::default();
            loader.record(&with_module(module, 1), Err(LoadError::ServiceAccountRequired));
            [1, 2].map(|folder_version| loader.is_due(&with_module(module, folder_version)))
        };
        assert_eq!(reloads("file:a.wasm"), [false, true]);
        assert_eq!(reloads("oci://example.com/a:1"), [false, false]);
    }
}
