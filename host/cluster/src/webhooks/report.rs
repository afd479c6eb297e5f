//! Logs and counts how each request ended.

use std::{fmt::Display, sync::Arc, time::Instant};

use wasmcontroller_core::{
    hook::call::{HookName, LogLine},
    text::{clip, one_line},
};

use super::Webhooks;
use crate::server::WebhookMetrics;

pub const NOT_LOADED: &str = "this replica has no module loaded for it: `wasmcontroller status` says why";
pub const TOO_SLOW: &str = "it did not finish in the time that the API server waits";

pub struct Report<'a> {
    rule: &'a str,
    hook: HookName,
    metrics: Arc<WebhookMetrics>,
    started: Instant,
}

impl<'a> Report<'a> {
    pub fn begin(webhooks: &Webhooks, rule: &'a str, hook: HookName) -> Self {
        Self { rule, hook, metrics: webhooks.table.metrics_of(rule, hook), started: Instant::now() }
    }

    pub fn end(self, subject: &dyn Display, logs: &[LogLine], failure: Option<&str>, is_refused: bool) {
        let result = match failure {
            Some(_) => "failed",
            None if is_refused => "refused",
            None => "ok",
        };
        self.metrics.count(result, self.started.elapsed());
        if logs.is_empty() && failure.is_none() {
            return;
        }
        let (rule, object) = (clip(self.rule, 100), clip(&one_line(&subject.to_string()), 400));
        let _span = tracing::warn_span!("webhook", %rule, hook = %self.hook, parent = %object).entered();
        crate::hook_log::write(logs);
        if let Some(failure) = failure {
            tracing::warn!("{}", one_line(failure));
        }
    }
}
