//! Reading a case, and everything in it that can be found wrong before it runs.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use serde_json::Value;
use wasmcontroller_core::{
    json,
    k8s::kind::{Address, Kind},
    text,
    yaml::{self, Document, SourceError},
};

use super::format::{CaseDocument, ExpectedEvent, StepDocument};
use crate::{
    Controller, DEFAULT_NAMESPACE, DEFAULT_NOW,
    catalog::Catalog,
    input::{self, Input},
    parse_time,
};

pub struct Case {
    /// The file's name, without its extension.
    pub name: String,
    /// With the case's `config`.
    pub controller: Controller,
    pub catalog: Arc<Catalog>,
    pub(super) file: String,
    pub(super) now: u64,
    pub(super) steps: Vec<Step>,
}

pub(super) struct Step {
    pub line: u64,
    pub apply: Vec<Input>,
    pub patch: Vec<(Address, Value)>,
    pub delete: Vec<Address>,
    pub advance: Option<Duration>,
    pub expect: Vec<(Address, Value)>,
    pub absent: Vec<Address>,
    pub events: Option<Vec<ExpectedEvent>>,
    pub errors: Vec<String>,
    pub snapshot: Option<PathBuf>,
}

/// The cases in a folder, in the order of their names. A file of Kubernetes objects is no case.
pub fn load(controller: &Controller, folder: &Path) -> Result<Vec<Case>, SourceError> {
    let mut cases = Vec::new();
    for path in input::data_files(folder)? {
        let (file, bytes) = (path.display().to_string(), input::read_file(&path)?);
        if yaml::read(&file, &bytes)?.first().is_none_or(|first| first.value.get("apiVersion").is_none()) {
            cases.push(Case::new(controller, &path, &yaml::read_one(&file, &bytes)?)?);
        }
    }
    Ok(cases)
}

impl Case {
    fn new(controller: &Controller, path: &Path, document: &Document) -> Result<Self, SourceError> {
        let written: CaseDocument = document.parse()?;
        if written.steps.is_empty() {
            return Err(document.error_at("/steps", "a case needs at least one step"));
        }
        let now = written.now.as_deref().map_or(Ok(DEFAULT_NOW), parse_time);
        let now = now.map_err(|cause| document.error_at("/now", cause))?;
        let mut controller = controller.clone();
        let mut config = Value::Object(controller.rule.config.clone());
        json::merge(&mut config, &written.config.into());
        Arc::make_mut(&mut controller.rule).config = json::into_map(config);

        let folder = path.parent().unwrap_or(path);
        let sources: Vec<Document> =
            (0..written.steps.len()).map(|at| document.part(&format!("/steps/{at}"))).collect();
        let applied = sources.iter().map(|step| objects_of(step, folder)).collect::<Result<Vec<_>, _>>()?;
        let objects = applied.iter().flatten().map(|object| &object.value);
        let catalog = Arc::new(Catalog::new(&controller, objects.clone()));

        let parent_kind = catalog.kind(controller.rule.parent.kind_ref());
        let first_parent = objects.clone().find(|object| catalog.kind_of(object) == parent_kind);
        let namespace = first_parent.and_then(|parent| parent["metadata"]["namespace"].as_str());
        let declared = controller.rule.kind_refs().map(|name| catalog.kind(name));
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let mut reader = Reader {
            kinds: declared.chain(objects.map(|object| catalog.kind_of(object))).collect(),
            namespace: namespace.filter(|name| !name.is_empty()).unwrap_or(DEFAULT_NAMESPACE),
            catalog: &catalog,
            snapshot_stem: folder.join("snapshots").join(&name),
            snapshots: BTreeSet::new(),
        };
        let steps = written.steps.into_iter().zip(&sources).zip(&applied);
        let steps =
            steps.map(|((step, source), objects)| reader.step(step, source, objects)).collect::<Result<_, _>>()?;
        Ok(Self { name, controller, catalog: catalog.clone(), file: document.file.clone(), now, steps })
    }
}

/// The values under a key that takes one or a list.
fn one_or_many(step: &Document, key: &str) -> Vec<Document> {
    match &step.value[key] {
        Value::Null => Vec::new(),
        Value::Array(items) => (0..items.len()).map(|index| step.part(&format!("/{key}/{index}"))).collect(),
        _ => vec![step.part(&format!("/{key}"))],
    }
}

fn objects_of(step: &Document, folder: &Path) -> Result<Vec<Document>, SourceError> {
    let mut objects = Vec::new();
    for item in one_or_many(step, "apply") {
        match &item.value {
            Value::String(file) if folder.join(file).exists() => {
                objects.extend(input::read_objects(&folder.join(file))?)
            }
            Value::String(file) => {
                return Err(item.error_at("", format!("there is no {}", folder.join(file).display())));
            }
            Value::Object(_) => objects.push(item),
            _ => return Err(item.error_at("", "`apply` takes objects and the names of files")),
        }
    }
    Ok(objects)
}

struct Reader<'a> {
    catalog: &'a Catalog,
    /// Those that the rule declares or the case applies.
    kinds: BTreeSet<Arc<Kind>>,
    /// The first parent's.
    namespace: &'a str,
    snapshot_stem: PathBuf,
    snapshots: BTreeSet<String>,
}

impl Reader<'_> {
    fn step(&mut self, step: StepDocument, source: &Document, objects: &[Document]) -> Result<Step, SourceError> {
        let keyed = |key: &str, name: &str, value: Value| {
            let pointer = format!("/{key}/{}", name.replace('~', "~0").replace('/', "~1"));
            let fault = |cause| source.error_at(&pointer, cause);
            if !value.is_object() {
                return Err(fault(format!(
                    "{name} needs a map of fields: write `{{}}` for any, or list it under `absent`"
                )));
            }
            Ok((self.address(name).map_err(fault)?, value))
        };
        let listed = |key: &str| -> Result<Vec<Address>, SourceError> {
            let address =
                |item: &Document| self.address(&item.parse::<String>()?).map_err(|cause| item.error_at("", cause));
            one_or_many(source, key).iter().map(address).collect()
        };
        let inputs = objects.iter().map(|object| Input::new(self.catalog, object, self.namespace));
        Ok(Step {
            line: source.line_of(""),
            apply: inputs.collect::<Result<_, _>>()?,
            patch: step
                .patch
                .into_iter()
                .map(|(name, it)| keyed("patch", &name, it.into()))
                .collect::<Result<_, _>>()?,
            delete: listed("delete")?,
            advance: step.advance.map(|period| period.0),
            expect: step.expect.into_iter().map(|(name, it)| keyed("expect", &name, it)).collect::<Result<_, _>>()?,
            absent: listed("absent")?,
            events: step.events,
            errors: one_or_many(source, "error").iter().map(Document::parse).collect::<Result<_, _>>()?,
            snapshot: step.snapshot.map(|name| self.snapshot(name, source)).transpose()?,
        })
    }

    fn snapshot(&mut self, name: String, step: &Document) -> Result<PathBuf, SourceError> {
        let mut path = self.snapshot_stem.clone().into_os_string();
        path.push(format!(".{name}.yaml"));
        if !text::is_dns_label(&name) {
            return Err(step.error_at("/snapshot", "a snapshot's name has lower-case letters, digits and hyphens"));
        }
        if !self.snapshots.insert(name) {
            return Err(step.error_at("/snapshot", "an earlier step has a snapshot of this name"));
        }
        Ok(path.into())
    }

    fn address(&self, reference: &str) -> Result<Address, String> {
        let (kind, namespace, name) = match reference.split('/').collect::<Vec<_>>()[..] {
            [kind, name] if text::is_object_name(name) => (kind, None, name),
            [kind, namespace, name] if text::is_dns_label(namespace) && text::is_object_name(name) => {
                (kind, Some(namespace), name)
            }
            _ => return Err(format!("{reference:?} must be KIND/NAME or KIND/NAMESPACE/NAME")),
        };
        let kind = self.kind(kind)?;
        if namespace.is_some() && !kind.namespaced {
            return Err(format!("a {0} has no namespace: write {0}/{name}", kind.kind));
        }
        Ok(Address::new(kind, namespace.or(Some(self.namespace)), name))
    }

    fn kind(&self, name: &str) -> Result<&Arc<Kind>, String> {
        let is_named = |kind: &&Arc<Kind>| {
            let group = if kind.group().is_empty() { "core" } else { kind.group() };
            name.eq_ignore_ascii_case(&kind.kind) || name.eq_ignore_ascii_case(&format!("{}.{group}", kind.kind))
        };
        match self.kinds.iter().filter(is_named).collect::<Vec<_>>()[..] {
            [kind] => Ok(kind),
            [] => {
                let nearest = text::nearest(name, self.kinds.iter().map(|kind| kind.kind.as_str())).unwrap_or_default();
                Err(format!("neither the rule nor this case has the kind `{name}`; did you mean `{nearest}`?"))
            }
            [first, second, ..] => Err(format!("{name} may be {first} or {second}: write KIND.GROUP, or KIND.core")),
        }
    }
}
