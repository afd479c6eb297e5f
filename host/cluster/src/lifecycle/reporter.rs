//! Tells people how a rule is doing: in its status, in the log and in events.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;
use wasmcontroller_core::{
    hook::response::Event,
    k8s::object::Object,
    text::{is_dns_label, one_line},
};

use super::status::{Board, BoardError, State, Status};
use crate::client::{Api, ApiError, events};

/// A status that somebody deleted or edited is put back within this time.
const RECHECK: Duration = Duration::from_secs(50);

pub struct Reporter {
    api: Api,
    rule: String,
    /// Absent for a name so wrong that no ConfigMap can have it.
    board: Option<Board>,
    logged: Option<Status>,
    written: Option<(Status, Instant)>,
    last_error: Option<String>,
}

impl Reporter {
    pub fn new(api: &Api, namespace: &str, rule: &str) -> Self {
        let board = is_dns_label(rule).then(|| Board::new(api, namespace, rule));
        Self { api: api.clone(), rule: rule.to_owned(), board, logged: None, written: None, last_error: None }
    }

    /// What the host before this one last reported. A host that may not read ConfigMaps runs without.
    pub async fn stored(&self) -> Result<Option<Status>, ApiError> {
        let Some(board) = &self.board else { return Ok(None) };
        board.read().await.or_else(|error| if error.code() == Some(403) { Ok(None) } else { Err(error) })
    }

    /// With `troubled`, a change is also a Warning on the rule's ConfigMaps. False if it is worth trying again soon.
    pub async fn report(&mut self, status: Status, troubled: bool, config_maps: &[Arc<Object>]) -> bool {
        let is_new = self.logged.as_ref().is_none_or(|logged| {
            (logged.state, &logged.message, &logged.revision) != (status.state, &status.message, &status.revision)
        });
        if is_new {
            self.log(&status, troubled);
        }
        if self.written.as_ref().is_some_and(|(written, when)| *written == status && when.elapsed() < RECHECK) {
            return true;
        }
        let written = match &self.board {
            Some(board) => board.write(&status).await,
            None => Ok(None),
        };
        if troubled && is_new && (self.board.is_none() || !matches!(written, Ok(None))) {
            let reason =
                if status.state == State::Running { "Clash".to_owned() } else { format!("{:?}", status.state) };
            let own = written.as_ref().ok().and_then(Option::as_ref).filter(|_| config_maps.is_empty());
            let reporter = if self.board.is_some() { &self.rule } else { "host" };
            for subject in config_maps.iter().chain(own) {
                events::publish(&self.api, reporter, subject, &Event::warning(&reason, status.message.clone())).await;
            }
        }
        let error = written.as_ref().err().map(|error| one_line(&error.to_string()));
        if let Some(error) = error.as_ref().filter(|_| error != self.last_error) {
            tracing::warn!(rule = %self.rule, "could not write the rule's status: {error}");
        }
        self.last_error = error;
        let may_pass = matches!(&written, Err(BoardError::Api(error)) if !matches!(error.code(), Some(403 | 404)));
        self.written = (!may_pass).then(|| (status, Instant::now()));
        !may_pass
    }

    fn log(&mut self, status: &Status, troubled: bool) {
        let (rule, Status { state, message, revision, .. }) = (one_line(&self.rule), status);
        let summary = if message.is_empty() { format!("{state:?}") } else { format!("{state:?}: {message}") };
        match state {
            State::Failed => tracing::error!(%rule, "{summary}"),
            _ if troubled => tracing::warn!(%rule, "{summary}"),
            _ => tracing::info!(%rule, %revision, "{summary}"),
        }
        self.logged = Some(status.clone());
    }

    pub async fn remove(&self) -> Result<(), ApiError> {
        let Some(board) = &self.board else { return Ok(()) };
        board.remove().await.or_else(|error| if error.code() == Some(403) { Ok(()) } else { Err(error) })
    }
}
