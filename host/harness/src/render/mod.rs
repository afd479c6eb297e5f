//! `wasmcontroller render`: admits and syncs each parent among some objects once, in memory, and lists a served kind.

mod admission;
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
    Answers, Controller, DEFAULT_NOW, Webhooks, World,
    answers::FakeEndpoints,
    catalog::Catalog,
    memory::Memory,
    parse_time, seed_from,
    simulation::{Outside, Simulation},
    webhooks::default_user,
};

const RANDOM_VALUES_ADVICE: &str =
    "random values, which anyone can work out from the default seed; pass a secret --seed before you apply them";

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

#[derive(Default)]
pub struct Rendering {
    /// The parents, and then the objects of the served kind.
    pub parents: Vec<Rendered>,
    pub remarks: Remarks,
}

/// What there is to say apart from each parent's sync.
#[derive(Default)]
pub struct Remarks {
    /// What the hooks that answer the API server logged, as lines that are safe to print.
    pub logs: Vec<String>,
    pub warnings: Vec<String>,
    /// What those hooks refused, and how they failed.
    pub errors: Vec<String>,
}

pub struct Rendered {
    pub parent: Address,
    /// The children that the hook wants, then the parent if a hook changes it.
    pub objects: Vec<Value>,
    /// What the host would do, as lines of text.
    pub plan: String,
    /// What it would send to endpoints.
    pub requests: Vec<Request>,
    pub logs: Vec<LogLine>,
    /// The sync failed if there is any.
    pub problems: Vec<Problem>,
}

impl Rendering {
    pub fn has_failed(&self) -> bool {
        !self.remarks.errors.is_empty() || self.parents.iter().any(|parent| !parent.problems.is_empty())
    }
}

impl Rendered {
    /// For an object that is not synced.
    fn only(address: Address, object: Value, plan: String) -> Self {
        let (requests, logs, problems) = Default::default();
        Self { parent: address, objects: vec![object], plan, requests, logs, problems }
    }
}

pub async fn render(controller: &Controller, documents: &[Document], options: &Options) -> Result<Rendering, Error> {
    let catalog = Arc::new(Catalog::new(controller, documents.iter().map(|document| &document.value)));
    let rule = catalog.resolve(controller)?;
    let now = options.now.unwrap_or_else(|| default_now(documents));
    let memory = Memory::new(catalog.clone(), &rule.name, now);
    let seed = options.seed.as_deref().unwrap_or_default();
    let outside = match &options.reads {
        Reads::Given(answers) => Outside::Fake(Arc::new(FakeEndpoints::for_render(answers.clone()))),
        Reads::Real(transport) => Outside::Real(transport.clone()),
    };
    let mut simulation = Simulation::new(rule, controller.hook.clone(), memory.clone(), outside, now, seed);
    let webhooks = Webhooks::register(&simulation, catalog).await.map_err(Error::Store)?;
    let mut rendering = Rendering::default();
    let inputs = Inputs::store(&webhooks, &memory, documents, options, &mut rendering.remarks).await?;

    if simulation.syncs() {
        webhooks.act_as_host();
        sync_parents(&mut simulation, &memory, &inputs, options, &mut rendering).await?;
    } else {
        for input in &inputs.parents {
            let plan = plan::heading(&input.address, inputs.mutated_fields(&input.address));
            let plan = plan + &plan::entry("admit", "the object");
            rendering.parents.push(Rendered::only(input.address.clone(), manifests::admitted(input), plan));
        }
    }
    list_served_kind(&webhooks, &mut rendering).await;

    let (notes, remarks) = (webhooks.take_notes(), &mut rendering.remarks);
    remarks.logs.extend(notes.logs);
    remarks.errors.extend(notes.faults);
    remarks.warnings.extend(notes.warnings.into_iter().chain(memory.take_warnings()));
    Ok(rendering)
}

async fn list_served_kind(webhooks: &Webhooks, rendering: &mut Rendering) {
    let Some(kind) = webhooks.catalog.served() else { return };
    let items = webhooks.query(&Address::new(kind, None, ""), &default_user()).await.unwrap_or_else(|failure| {
        rendering.remarks.errors.push(format!("could not list {}: {failure}", kind.resource()));
        Vec::new()
    });
    for item in items {
        let metadata = &item["metadata"];
        let address = Address::new(kind, metadata["namespace"].as_str(), metadata["name"].as_str().unwrap_or_default());
        let plan = plan::heading(&address, &[]) + &plan::entry("serve", "the object");
        rendering.parents.push(Rendered::only(address, item, plan));
    }
}

async fn sync_parents(
    simulation: &mut Simulation,
    memory: &Memory,
    inputs: &Inputs,
    options: &Options,
    rendering: &mut Rendering,
) -> Result<(), Error> {
    ownership::mark_children(simulation, memory, inputs).await.map_err(Error::Store)?;
    let mut all = observe_all(&simulation.rule, memory).await.map_err(|error| Error::Store(error.to_string()))?;
    let mut should_check_randomness = options.seed.is_none();
    for input in &inputs.parents {
        let Some(observed) = all.remove(&input.address) else { continue };
        let report = simulation.sync(observed.clone()).await;
        let warnings = report.events.iter().filter(|event| event.r#type == EventType::Warning);
        let warnings = warnings.map(|event| format!("{}: {}: {}", input.address, event.reason, event.message));
        rendering.remarks.warnings.extend(warnings);

        if should_check_randomness && depends_on_seed(simulation, &observed, &report).await {
            should_check_randomness = false;
            rendering.remarks.warnings.push(format!("{}: the children hold {RANDOM_VALUES_ADVICE}", input.address));
        }
        rendering.parents.push(Rendered {
            parent: input.address.clone(),
            objects: manifests::of(&simulation.rule, inputs, input, &report),
            plan: plan::describe(&simulation.rule, &report, inputs.mutated_fields(&input.address)),
            requests: report.requests,
            logs: report.logs,
            problems: report.problems,
        });
    }

    // Only the first sync is shown. Those that follow are run to find a hook that fails later, or never settles.
    if rendering.parents.iter().all(|parent| parent.problems.is_empty()) {
        let warnings = &mut rendering.remarks.warnings;
        warnings.extend(simulation.settle(&mut |_| {}).await.err());
        let later = simulation.problems();
        warnings.extend(later.map(|(parent, problem)| format!("{parent}: a later sync fails: {}", problem.message)));
    }
    Ok(())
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
