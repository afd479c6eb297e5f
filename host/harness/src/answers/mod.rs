//! Stands in for a rule's endpoints, with answers that the user gives. Nothing here touches the network.

mod format;
mod pattern;

use std::{collections::BTreeMap, mem, path::Path, time::Duration};

use async_trait::async_trait;
use parking_lot::Mutex;
use wasmcontroller_core::{
    endpoint::{Answer, Delivery, Endpoints, NoAnswer, request::HttpRequest},
    rule::Rule,
    text::clip,
    yaml::{self, Document, SourceError},
};

use self::format::AnswerDocument;
pub(crate) use self::{
    format::{AnswerMap, ExpectedRequest},
    pattern::RequestPattern,
};
use crate::input;

/// A step's `answers`, or the file of `render --answers`.
#[derive(Clone, Default)]
pub struct Answers {
    /// By the name of their request. The first that fits is given.
    by_name: BTreeMap<String, Vec<GivenAnswer>>,
}

#[derive(Clone)]
struct GivenAnswer {
    when: RequestPattern,
    /// The error is why there is no answer.
    result: Result<Answer, String>,
    then: Answers,
}

impl Answers {
    pub fn read_file(rule: &Rule, path: &Path) -> Result<Self, SourceError> {
        Self::load(rule, &yaml::read_one(&path.display().to_string(), &input::read_file(path)?)?)
    }

    pub(crate) fn load(rule: &Rule, document: &Document) -> Result<Self, SourceError> {
        let entries: Option<BTreeMap<String, serde::de::IgnoredAny>> = document.parse()?;
        let mut by_name = BTreeMap::new();
        for key in entries.into_iter().flat_map(BTreeMap::into_keys) {
            let entry = document.field(&key);
            let request = RequestPattern::named(rule, &key).map_err(|cause| entry.error_at("", cause))?;
            if entry.value.is_null() {
                return Err(entry.error_at("", format!("{key} needs an answer, such as {{status: 404}}")));
            }
            let load = |answer: &Document| GivenAnswer::load(rule, &request, answer);
            by_name.insert(request.name.clone(), entry.one_or_many().iter().map(load).collect::<Result<_, _>>()?);
        }
        Ok(Self { by_name })
    }

    /// Those of the same name are replaced.
    fn add(&mut self, later: &Self) {
        self.by_name.extend(later.by_name.clone());
    }
}

impl GivenAnswer {
    fn load(rule: &Rule, request: &RequestPattern, document: &Document) -> Result<Self, SourceError> {
        let AnswerDocument { status, headers, body, json, error, when, .. } = document.parse()?;
        let has_answer = status.is_some() || !headers.is_empty() || body.is_some() || json.is_some();
        if error.is_some() && has_answer {
            return Err(
                document.error_at("/error", "`error` means that there is no answer, so it has no status or body")
            );
        }
        if body.is_some() && json.is_some() {
            return Err(document.error_at("/json", "give `body` or `json`, and not both"));
        }
        if status.is_some_and(|status| !(200..600).contains(&status)) {
            return Err(document.error_at("/status", "a status is from 200 to 599"));
        }
        let mut headers: BTreeMap<_, _> =
            headers.into_iter().map(|(name, value)| (name.to_ascii_lowercase(), value.into_text())).collect();
        if json.is_some() {
            headers.entry("content-type".into()).or_insert("application/json".into());
        }
        let body = body.or(json.map(|json| json.to_string())).unwrap_or_default();
        let answer = Answer { status: status.unwrap_or(200), headers, body, duration: Duration::ZERO };
        Ok(Self {
            when: request.with_fields(when),
            result: error.map_or(Ok(answer), Err),
            then: Answers::load(rule, &document.field("then"))?,
        })
    }
}

/// Endpoints that say what they have been given to say.
pub(crate) struct FakeEndpoints {
    answers: Mutex<Answers>,
    /// The requests that have been answered since [`Self::take_sent`]. `None` if requests are only printed.
    sent: Option<Mutex<Vec<HttpRequest>>>,
}

impl FakeEndpoints {
    pub fn for_case() -> Self {
        Self { answers: Mutex::default(), sent: Some(Mutex::default()) }
    }

    /// It answers only reads.
    pub fn for_render(answers: Answers) -> Self {
        Self { answers: Mutex::new(answers), sent: None }
    }

    pub fn add(&self, answers: &Answers) {
        self.answers.lock().add(answers);
    }

    pub fn take_sent(&self) -> Vec<HttpRequest> {
        self.sent.as_ref().map(|sent| mem::take(&mut *sent.lock())).unwrap_or_default()
    }

    fn answer(&self, request: &HttpRequest) -> Option<Result<Answer, NoAnswer>> {
        let mut answers = self.answers.lock();
        let given = answers.by_name.get(&request.to_string())?.iter().find(|it| it.when.matches(request))?.clone();
        answers.add(&given.then);
        Some(given.result.map_err(|cause| request.unanswered(cause)))
    }
}

#[async_trait]
impl Endpoints for FakeEndpoints {
    async fn read(&self, request: &HttpRequest) -> Result<Answer, NoAnswer> {
        self.answer(request).unwrap_or_else(|| {
            let advice = if self.sent.is_some() { "add one under `answers`" } else { "pass --answers or --allow-http" };
            Err(request.unanswered(format!("no answer is given for {}: {advice}", clip(&request.with_details(), 500))))
        })
    }

    async fn send(&self, request: &HttpRequest) -> Delivery {
        let Some(sent) = &self.sent else { return Delivery::Assumed };
        sent.lock().push(request.clone());
        let success = Answer { status: 200, headers: BTreeMap::new(), body: String::new(), duration: Duration::ZERO };
        Delivery::Attempted(self.answer(request).unwrap_or(Ok(success)))
    }
}
