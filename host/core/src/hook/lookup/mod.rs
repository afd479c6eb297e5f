//! Answers a hook's lookups, and refuses those that the `reads` of its rule do not grant.

mod reads;

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicUsize, Ordering},
};

use async_trait::async_trait;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};

use self::reads::Reads;
use crate::{
    budget::Reservation,
    endpoint::{Endpoints, NoAnswer},
    hook::call::{Lookup, LookupError},
    json,
    k8s::{
        kind::{Address, Kind},
        reader::{ObjectReader, Query, ReadError, json_bytes},
        selector::{LabelSelector, Selector},
    },
    limits::LOOKUP_ANSWER_BYTES,
    rule::{
        ReadRule,
        resolved::{Declared, ResolvedRule},
    },
    text, yaml,
};

/// The [`Lookup`] for one hook call. It checks each lookup against the rule, and then reads from `objects` or `endpoints`.
pub struct GrantedLookup {
    rule: Arc<ResolvedRule>,
    parent: Address,
    objects: Arc<dyn ObjectReader>,
    endpoints: Option<Arc<dyn Endpoints>>,
    reads: Reads,
    memory: Reservation,
    /// The size of all answers so far.
    answer_bytes: AtomicUsize,
    failure: OnceLock<ReadError>,
    exceeded_limit: OnceLock<String>,
}

/// What a lookup takes besides its answer. A call that makes hundreds is therefore heavy, whatever it finds.
const LOOKUP_OVERHEAD_BYTES: usize = 4 << 10;

/// What a hook passes as the namespace to list all of them.
const ALL_NAMESPACES: &str = "*";

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
struct ListOptions {
    /// Text, a selector object, or null.
    label_selector: Value,
    namespace: Option<String>,
}

#[async_trait]
impl Lookup for GrantedLookup {
    async fn get(
        &self,
        api_version: &str,
        kind: &str,
        name: &str,
        namespace: Option<&str>,
    ) -> Result<Option<String>, LookupError> {
        let read = self.granted_read(api_version, kind)?;
        if !text::is_object_name(name) {
            return Err(LookupError::Invalid(format!("{:?} cannot be the name of a {kind}", text::clip(name, 100))));
        }
        // A kind that the cluster does not serve has no objects.
        let Some(kind) = &read.kind else { return Ok(None) };
        let namespace = self.granted_namespace(kind, &read.spec, namespace)?;
        if kind.namespaced && namespace.is_none() {
            return Err(LookupError::Invalid(format!("say which namespace the {} {name} is in", kind.kind)));
        }

        let address = Address::new(kind, namespace, name);
        let found = self.objects.get(&address).await.map_err(|error| self.record_failure(error))?;
        self.count_answer(json_bytes(found.as_slice()))?;
        Ok(found.map(|object| object.json().get().to_owned()))
    }

    async fn list(&self, api_version: &str, kind: &str, options: &str) -> Result<String, LookupError> {
        let read = self.granted_read(api_version, kind)?;
        let invalid = |cause: String| LookupError::Invalid(format!("list options: {}", text::clip(&cause, 300)));
        let options: ListOptions = parse_options(options).map_err(invalid)?;
        let selector = parse_selector(options.label_selector).map_err(invalid)?;
        let Some(kind) = &read.kind else { return Ok("[]".into()) };
        let namespace = self.granted_namespace(kind, &read.spec, options.namespace.as_deref())?;

        let query = Query { kind: kind.clone(), namespace: namespace.map(str::to_owned), selector };
        let found = self.objects.list_within(&query, self.room_for_answer()).await;
        let mut found = found.map_err(|error| self.record_failure(error))?.ok_or_else(|| self.refuse_answer())?;
        self.count_answer(json_bytes(&found))?;
        // Sorted, so that the hook's output does not depend on the order of a cache.
        found.sort_by(|a, b| a.address.cmp(&b.address));
        let items: Vec<&RawValue> = found.iter().map(|object| object.json()).collect();
        Ok(serde_json::to_string(&items).expect("JSON can be written as JSON"))
    }

    async fn read_endpoint(&self, endpoint: &str, path: &str, options: &str) -> Result<String, LookupError> {
        self.read(endpoint, path, options).await
    }
}

impl GrantedLookup {
    /// `endpoints` may be `None` only if the rule has none.
    pub fn new(
        rule: Arc<ResolvedRule>,
        parent: Address,
        objects: Arc<dyn ObjectReader>,
        endpoints: Option<Arc<dyn Endpoints>>,
        memory: Reservation,
    ) -> Self {
        let (reads, answer_bytes, failure, exceeded_limit) = Default::default();
        Self { rule, parent, objects, endpoints, reads, memory, answer_bytes, failure, exceeded_limit }
    }

    /// The read of an endpoint that got no answer, and so aborted the hook's call.
    pub fn unanswered_read(&self) -> Option<&NoAnswer> {
        self.reads.failure.get()
    }

    /// The limit that an answer would have been over, if any. That aborts the hook's call, and is the module's fault.
    pub fn exceeded_limit(&self) -> Option<&str> {
        self.exceeded_limit.get().map(String::as_str)
    }

    fn call_memory(&self) -> usize {
        usize::try_from(self.rule.spec.limits.memory.0).unwrap_or(usize::MAX)
    }

    fn room_in_total(&self) -> usize {
        LOOKUP_ANSWER_BYTES.saturating_sub(self.answer_bytes.load(Ordering::Relaxed))
    }

    /// An answer that is larger than the call's memory could not be given to the module anyway.
    fn room_for_answer(&self) -> usize {
        self.room_in_total().min(self.call_memory())
    }

    /// Runs before the answer is built.
    fn count_answer(&self, bytes: usize) -> Result<(), LookupError> {
        if bytes > self.room_for_answer() {
            return Err(self.refuse_answer());
        }
        self.answer_bytes.fetch_add(bytes, Ordering::Relaxed);
        self.memory
            .keep(LOOKUP_OVERHEAD_BYTES + bytes)
            .map_err(|postponed| LookupError::Unavailable(postponed.to_string()))
    }

    fn refuse_answer(&self) -> LookupError {
        let cause = if self.call_memory() < self.room_in_total() {
            let limit = self.rule.spec.limits.memory;
            format!("the answer to a lookup does not fit in the module's memory: the limit is {limit} (limits.memory)")
        } else {
            format!(
                "the answers to the module's lookups are over the limit of {} MiB a call",
                LOOKUP_ANSWER_BYTES >> 20
            )
        };
        self.exceed(cause)
    }

    fn exceed(&self, cause: String) -> LookupError {
        LookupError::Unavailable(self.exceeded_limit.get_or_init(|| cause).clone())
    }

    /// The first read from `objects` that failed. Such a failure aborts the hook's call.
    pub fn failure(&self) -> Option<&ReadError> {
        self.failure.get()
    }

    fn record_failure(&self, error: ReadError) -> LookupError {
        let message = error.to_string();
        self.failure.get_or_init(|| error);
        LookupError::Unavailable(message)
    }

    /// The entry of the rule's `reads` that grants this kind.
    fn granted_read(&self, api_version: &str, kind: &str) -> Result<&Declared<ReadRule>, LookupError> {
        let reads = || self.rule.reads.iter().filter(|read| read.spec.api_version == api_version);
        let served = reads().find(|read| read.kind.as_ref().is_some_and(|served| served.kind == kind));
        // An entry that is named by `resource` and not served could be any kind, so served entries are tried first.
        let not_served =
            || reads().find(|read| read.kind.is_none() && read.spec.kind.as_ref().is_none_or(|name| name == kind));

        served.or_else(not_served).ok_or_else(|| {
            let (api_version, kind) = (text::clip(api_version, 100), text::clip(kind, 100));
            LookupError::Undeclared(format!(
                "the rule may not read {kind}: add {{apiVersion: {api_version}, kind: {kind}}} to its `reads`"
            ))
        })
    }

    /// The namespace to read from, if the rule grants it. `None` is all namespaces, or a cluster-scoped kind.
    fn granted_namespace<'a>(
        &'a self,
        kind: &Kind,
        spec: &ReadRule,
        requested: Option<&'a str>,
    ) -> Result<Option<&'a str>, LookupError> {
        if !kind.namespaced {
            return Ok(None);
        }
        let parent_namespace = self.parent.namespace.as_deref();
        let namespace = match requested {
            None | Some("") => parent_namespace,
            Some(ALL_NAMESPACES) => None,
            Some(name) if text::is_dns_label(name) => Some(name),
            Some(name) => {
                return Err(LookupError::Invalid(format!("{:?} cannot be a namespace", text::clip(name, 100))));
            }
        };
        let leaves_parent_namespace = parent_namespace.is_some() && namespace != parent_namespace;
        if leaves_parent_namespace && !spec.any_namespace {
            let message = format!(
                "the rule may read {} only in the parent's namespace: set `anyNamespace: true` on it under `reads`",
                kind.kind
            );
            return Err(LookupError::Undeclared(message));
        }
        Ok(namespace)
    }
}

fn parse_options<T: Default + DeserializeOwned>(options: &str) -> Result<T, String> {
    if options.trim().is_empty() {
        return Ok(T::default());
    }
    match serde_json::from_str(options).map_err(explain)? {
        Value::Null => Ok(T::default()),
        object @ Value::Object(_) => serde_json::from_value(object).map_err(explain),
        _ => Err("they must be an object".into()),
    }
}

fn parse_selector(label_selector: Value) -> Result<Selector, String> {
    match label_selector {
        Value::Null => Ok(Selector::default()),
        Value::String(text) => Selector::parse(&text).map_err(|error| error.to_string()),
        Value::Object(mut object) => {
            json::drop_nulls(&mut object);
            let selector: LabelSelector = serde_json::from_value(Value::Object(object)).map_err(explain)?;
            selector.compile().map_err(|error| error.to_string())
        }
        _ => Err("labelSelector must be text or a selector object".into()),
    }
}

fn explain(error: serde_json::Error) -> String {
    yaml::explain(&error.to_string())
}

#[cfg(test)]
mod tests;
