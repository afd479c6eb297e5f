//! Calls the hooks that answer the API server, with the simulation's clock, seeds and endpoints.
//!
//! The objects in memory and the real server of `test --cluster` both ask through [`Webhooks`], so they get the same
//! answers.

mod admission;
mod conversion;
mod write;

use std::{mem, sync::Arc};

pub(crate) use admission::{Refused, Refuser};
use parking_lot::Mutex;
use serde_json::Value;
use wasmcontroller_core::{
    hook::{
        call::{Hook, HookName, LogLine},
        lookup::GrantedLookup,
    },
    k8s::kind::{Address, Kind},
    rule::resolved::ResolvedRule,
    webhook::{Answered, Failure, Invocation, User},
};

use crate::{
    HOST_NAMESPACE, World,
    catalog::Catalog,
    log_line, seed_from,
    simulation::{Outside, Simulation},
};

/// The name of the user of `render`, and of a step that names none.
const DEFAULT_USER: &str = "user";
/// The chart's name for the host's service account.
const HOST_ACCOUNT: &str = "wasmcontroller";
const AUTHENTICATED_GROUP: &str = "system:authenticated";

pub struct Webhooks {
    pub rule: Arc<ResolvedRule>,
    pub(crate) catalog: Arc<Catalog>,
    hook: Arc<dyn Hook>,
    world: Arc<dyn World>,
    outside: Outside,
    /// The text from which the seed of each call is derived.
    seed: String,
    turn: Mutex<Turn>,
    notes: Mutex<Notes>,
}

/// A series of writes by one user.
struct Turn {
    user: User,
    /// It is part of each seed. A count of calls could not be, as a real server may repeat one.
    number: usize,
}

/// What calls have given besides their answers.
#[derive(Default)]
pub(crate) struct Notes {
    /// Each distinct warning once.
    pub warnings: Vec<String>,
    /// What is wrong with a hook, where the request went ahead all the same.
    pub faults: Vec<String>,
    /// As lines that are safe to print.
    pub logs: Vec<String>,
}

/// A user who is in no group but the one that everybody is in.
pub(crate) fn user_named(name: &str) -> User {
    User { username: name.to_owned(), groups: vec![AUTHENTICATED_GROUP.to_owned()], ..User::default() }
}

pub(crate) fn default_user() -> User {
    user_named(DEFAULT_USER)
}

impl Webhooks {
    /// Makes them, and has the simulation's world ask them from now on.
    pub(crate) async fn register(simulation: &Simulation, catalog: Arc<Catalog>) -> Result<Arc<Self>, String> {
        let webhooks = Arc::new(Self {
            rule: simulation.rule.clone(),
            catalog,
            hook: simulation.hook.clone(),
            world: simulation.world.clone(),
            outside: simulation.outside.clone(),
            seed: simulation.seed.clone(),
            turn: Mutex::new(Turn { user: default_user(), number: 0 }),
            notes: Mutex::default(),
        });
        simulation.world.register(&webhooks).await?;
        Ok(webhooks)
    }

    /// Whether a write to this kind may call a hook.
    pub(crate) fn see_writes_to(&self, kind: &Arc<Kind>) -> bool {
        let has_such_hook = self.rule.spec.webhooks().iter().any(|hook| *hook != HookName::Query);
        has_such_hook && self.catalog.in_rules_version(kind) == self.rule.parent
    }

    /// The writes from now on are this user's.
    pub(crate) fn act_as(&self, user: User) {
        let mut turn = self.turn.lock();
        *turn = Turn { user, number: turn.number + 1 };
    }

    /// The writes from now on are the rule's own.
    pub(crate) fn act_as_host(&self) {
        let account = self.rule.spec.service_account.as_deref().unwrap_or(HOST_ACCOUNT);
        let mut user = user_named(&format!("system:serviceaccount:{HOST_NAMESPACE}:{account}"));
        let groups = ["system:serviceaccounts".to_owned(), format!("system:serviceaccounts:{HOST_NAMESPACE}")];
        user.groups.splice(..0, groups);
        self.act_as(user);
    }

    pub(crate) fn take_notes(&self) -> Notes {
        mem::take(&mut *self.notes.lock())
    }

    /// The served objects at `asked`, whose name is empty for a list.
    pub(crate) async fn query(&self, asked: &Address, user: &User) -> Result<Vec<Value>, Failure> {
        let Answered { result, logs } = self.invocation("query", asked).query(asked, user).await;
        self.note_logs(asked, &logs);
        result
    }

    /// For a call that may look up. Calls about one object in one turn have the same seed if `purpose` is the same.
    fn invocation(&self, purpose: &str, about: &Address) -> Invocation<'_> {
        let endpoints = self.outside.endpoints_of(&self.rule, &self.world, about);
        let lookup = GrantedLookup::new(
            self.rule.clone(),
            about.clone(),
            self.world.clone(),
            Some(endpoints),
            Default::default(),
        );
        let turn = self.turn.lock().number;
        Invocation {
            lookup: Some(Arc::new(lookup)),
            ..self.invocation_without_lookups(&format!("{purpose} {about} {turn}"))
        }
    }

    fn invocation_without_lookups(&self, purpose: &str) -> Invocation<'_> {
        Invocation {
            rule_name: &self.rule.name,
            rule: &self.rule.spec,
            hook: &*self.hook,
            lookup: None,
            now: self.world.now(),
            seed: seed_from(&format!("{purpose} {}", self.seed)),
            memory: Default::default(),
        }
    }

    fn note_logs(&self, about: &impl std::fmt::Display, logs: &[LogLine]) {
        self.notes.lock().logs.extend(logs.iter().map(|line| log_line(about, line)));
    }

    fn note_warnings(&self, warnings: Vec<String>) {
        add_distinct(&mut self.notes.lock().warnings, warnings);
    }

    fn note_fault(&self, about: &Address, fault: &str) {
        add_distinct(&mut self.notes.lock().faults, vec![format!("{about}: {fault}")]);
    }
}

fn add_distinct(list: &mut Vec<String>, items: Vec<String>) {
    for item in items {
        if !list.contains(&item) {
            list.push(item);
        }
    }
}
