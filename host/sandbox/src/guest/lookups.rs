//! A guest's lookups. They are answered in the caller's task, so that the API client stays on its
//! own runtime and its work is not charged to the guest.

use tokio::sync::{mpsc, oneshot};
use wasmcontroller_core::hook::call::{Lookup, LookupError};

use super::Fault;
use crate::limits;

type Answer = Result<Option<String>, LookupError>;

pub enum Query {
    Get { name: String, namespace: Option<String> },
    List { options: String },
}

pub struct Question {
    api_version: String,
    kind: String,
    query: Query,
    reply: oneshot::Sender<Answer>,
}

impl Question {
    pub async fn answer(self, lookup: &dyn Lookup) {
        let Self { api_version, kind, query, reply } = self;
        let answer = match query {
            Query::Get { name, namespace } => lookup.get(&api_version, &kind, &name, namespace.as_deref()).await,
            Query::List { options } => lookup.list(&api_version, &kind, &options).await.map(Some),
        };
        // The guest may have been ended meanwhile.
        let _ = reply.send(answer);
    }
}

/// The guest's end.
pub struct Lookups {
    questions: mpsc::Sender<Question>,
    asked: usize,
    answer_bytes: usize,
}

impl Lookups {
    pub fn channel() -> (Self, mpsc::Receiver<Question>) {
        let (questions, receiver) = mpsc::channel(1);
        (Self { questions, asked: 0, answer_bytes: 0 }, receiver)
    }

    pub async fn ask(&mut self, api_version: String, kind: String, query: Query) -> Result<Answer, Fault> {
        self.asked += 1;
        if self.asked > limits::LOOKUPS {
            return Err(Fault::Lookups);
        }
        let query_bytes = match &query {
            Query::Get { name, namespace } => name.len() + namespace.as_ref().map_or(0, String::len),
            Query::List { options } => options.len(),
        };
        if api_version.len() + kind.len() + query_bytes > limits::LOOKUP_QUESTION_BYTES {
            let limit = limits::LOOKUP_QUESTION_BYTES >> 10;
            return Ok(Err(LookupError::Invalid(format!("a lookup's arguments are over the limit of {limit} KiB"))));
        }

        let (reply, answer) = oneshot::channel();
        // If nobody is listening the question is dropped, which the answer shows.
        let _ = self.questions.send(Question { api_version, kind, query, reply }).await;
        let answer = answer.await.map_err(|_| Fault::Unavailable("the call was cancelled".into()))?;
        if let Ok(Some(json)) = &answer {
            self.answer_bytes += json.len();
        }
        if self.answer_bytes > limits::LOOKUP_ANSWER_BYTES { Err(Fault::Answers) } else { Ok(answer) }
    }
}
