//! `wasmcontroller render`: syncs each parent among some objects once, in memory.

mod inputs;
mod manifests;
mod ownership;
mod plan;

use std::sync::Arc;

use serde_json::Value;
use wasmcontroller_core::{
    endpoint::transport::Transport,
    hook::{
        call::LogLine,
        response::{EventType, requests::Request},
    },
    k8s::kind::Address,
    rule::resolved::ResolveError,
    sync::{driver::Report, gather::observe_all, observed::Observed, problem::Problem},
    yaml::{Document, SourceError},
};

use self::inputs::Inputs;
use crate::{
    Answers, Controller, DEFAULT_NOW, World,
    answers::FakeEndpoints,
    catalog::Catalog,
    memory::Memory,
    parse_time, seed_from,
    simulation::{Outside, Simulation},
};

pub struct Options {
    /// For inputs that name none.
    pub namespace: String,
    /// Treats the parents as deleted.
    pub finalize: bool,
    /// Unix milliseconds.
    pub now: Option<u64>,
    pub seed: Option<String>,
    pub reads: Reads,
}

/// What answers the hook's reads of endpoints.
pub enum Reads {
    Given(Answers),
    Real(Arc<dyn Transport>),
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Input(#[from] SourceError),
    #[error(transparent)]
    Rule(#[from] ResolveError),
    #[error("no parent ({kind}) is among the inputs: {found}")]
    NoParent { kind: String, found: String },
    #[error("the inputs cannot be stored: {0}")]
    Store(String),
}

pub struct Rendering {
    pub parents: Vec<Rendered>,
    pub warnings: Vec<String>,
}

pub struct Rendered {
    pub parent: Address,
    /// The children that the hook wants, then the parent if the hook changes it.
    pub objects: Vec<Value>,
    /// What the host would do, as lines of text.
    pub plan: String,
    /// What it would send to endpoints.
    pub requests: Vec<Request>,
    pub logs: Vec<LogLine>,
    /// The sync failed if there is any.
    pub problems: Vec<Problem>,
}

pub async fn render(controller: &Controller, documents: &[Document], options: &Options) -> Result<Rendering, Error> {
    let catalog = Arc::new(Catalog::new(controller, documents.iter().map(|document| &document.value)));
    let rule = catalog.resolve(controller)?;
    let now = options.now.unwrap_or_else(|| default_now(documents));
    let memory = Memory::new(catalog.clone(), &rule.name, now);
    let inputs = Inputs::store(&rule, &catalog, &memory, documents, options)?;
    let seed = options.seed.as_deref().unwrap_or_default();
    let outside = match &options.reads {
        Reads::Given(answers) => Outside::Fake(Arc::new(FakeEndpoints::for_render(answers.clone()))),
        Reads::Real(transport) => Outside::Real(transport.clone()),
    };
    let mut simulation = Simulation::new(rule, controller.hook.clone(), memory.clone(), outside, now, seed);
    ownership::mark_children(&simulation, &memory, &inputs).await.map_err(Error::Store)?;

    let mut rendering = Rendering { parents: Vec::new(), warnings: inputs.warnings.clone() };
    let mut all = observe_all(&simulation.rule, &*memory).await.map_err(|error| Error::Store(error.to_string()))?;
    let mut should_check_randomness = options.seed.is_none();
    for input in &inputs.parents {
        let Some(observed) = all.remove(&input.address) else { continue };
        let report = simulation.sync(observed.clone()).await;
        let warnings = report.events.iter().filter(|event| event.r#type == EventType::Warning);
        let warnings = warnings.map(|event| format!("{}: {}: {}", input.address, event.reason, event.message));
        rendering.warnings.extend(warnings);

        if should_check_randomness && depends_on_seed(&simulation, &observed, &report).await {
            should_check_randomness = false;
            rendering.warnings.push(format!(
                "{}: the children hold random values, which anyone can work out from the default seed; pass a secret \
                 --seed before you apply them",
                input.address
            ));
        }
        rendering.parents.push(Rendered {
            parent: input.address.clone(),
            objects: manifests::of(&simulation.rule, &inputs, input, &report),
            plan: plan::describe(&simulation.rule, &report),
            requests: report.requests,
            logs: report.logs,
            problems: report.problems,
        });
    }

    // Only the first sync is shown. Those that follow are run to find a hook that fails later, or never settles.
    if rendering.parents.iter().all(|parent| parent.problems.is_empty()) {
        rendering.warnings.extend(simulation.settle(&mut |_| {}).await.err());
        let later = simulation.problems();
        rendering
            .warnings
            .extend(later.map(|(parent, problem)| format!("{parent}: a later sync fails: {}", problem.message)));
    }
    rendering.warnings.extend(memory.take_warnings());
    Ok(rendering)
}

/// Whether the hook returns other children for the same parent when it is given another seed.
async fn depends_on_seed(simulation: &Simulation, observed: &Observed, report: &Report) -> bool {
    let Some(response) = &report.response else { return false };
    let again = ownership::call_hook(simulation, observed, seed_from("another")).await;
    again.is_some_and(|again| again.children != response.children)
}

/// A fixed time, so that every run prints the same. It is never earlier than an input's creation.
fn default_now(documents: &[Document]) -> u64 {
    let created = documents.iter().filter_map(|document| document.value["metadata"]["creationTimestamp"].as_str());
    created.filter_map(|time| parse_time(time).ok()).fold(DEFAULT_NOW, u64::max)
}
