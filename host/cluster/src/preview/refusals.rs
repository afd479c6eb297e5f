//! Which of the objects that exist a revision's `validate` would refuse the next time that they are written.

use std::sync::Arc;

use wasmcontroller_core::{
    budget::Reservation,
    endpoint::transport::{Caller, ReadOnly, Transport},
    hook::{call::HookName, lookup::GrantedLookup},
    k8s::{kind::Address, object::Object, reader::ReadRequest},
    webhook::{
        Invocation,
        admission::{Decision, Review},
    },
};

use super::{Candidate, PreviewError};
use crate::{
    client::{Api, Detail},
    endpoints::SecretCache,
};

/// An object that would be refused, or on which a hook fails.
pub struct Refused {
    pub object: Arc<Object>,
    pub message: String,
}

/// `only` leaves out every other object.
pub async fn refusals(
    api: &Api,
    candidate: &Candidate,
    transport: Arc<dyn Transport>,
    only: Option<&Address>,
) -> Result<Vec<Refused>, PreviewError> {
    let rule = &candidate.rule;
    if rule.spec.admission.validate.is_none() || candidate.introduces(&rule.parent) {
        return Ok(Vec::new());
    }
    let asker = Asker { api, candidate, transport, secrets: SecretCache::new(api) };
    let unreadable = |error: crate::ApiError| error.into_read_error(ReadRequest::List(rule.parent.clone()));
    let mut refused = Vec::new();
    for scope in rule.parent_scopes() {
        let mut pages = api.pages(&rule.parent, scope, "", Detail::Whole);
        while let Some(page) = pages.next().await.map_err(unreadable)? {
            for object in page.into_iter().filter(|object| only.is_none_or(|only| *only == object.address)) {
                let object = candidate.as_read_afterwards(object);
                refused.extend(asker.refusal(&object).await.map(|message| Refused { object, message }));
            }
        }
    }
    Ok(refused)
}

struct Asker<'a> {
    api: &'a Api,
    candidate: &'a Candidate,
    transport: Arc<dyn Transport>,
    secrets: Arc<SecretCache>,
}

impl Asker<'_> {
    async fn refusal(&self, object: &Object) -> Option<String> {
        let rule = &self.candidate.rule;
        let mut review = Review::of_stored(rule, object)?;
        if review.is_covered_by(rule, HookName::Mutate) {
            let decision = self.ask(HookName::Mutate, &review).await;
            if let Some(message) = decision.refusal().or(decision.failure) {
                return Some(message);
            }
            json_patch::patch(&mut review.object, &decision.patch).expect("the patch was made from this object");
        }
        let decision = self.ask(HookName::Validate, &review).await;
        decision.refusal().or(decision.failure)
    }

    async fn ask(&self, hook: HookName, review: &Review) -> Decision {
        let (rule, memory) = (&self.candidate.rule, Reservation::default());
        let caller = Caller { rule: rule.clone(), parent: review.address.clone(), objects: self.secrets.clone() };
        let endpoints = Arc::new(ReadOnly { transport: self.transport.clone(), caller });
        let lookup = GrantedLookup::new(
            rule.clone(),
            review.address.clone(),
            Arc::new(self.api.clone()),
            Some(endpoints),
            memory.clone(),
        );
        let invocation = Invocation {
            rule_name: &rule.name,
            rule: &rule.spec,
            hook: &*self.candidate.hook,
            lookup: Some(Arc::new(lookup)),
            now: jiff::Timestamp::now().as_millisecond().unsigned_abs(),
            seed: rand::random(),
            memory,
        };
        invocation.admit(hook, review).await
    }
}
