//! Reads case files, and reports every mistake in them that can be found before they run.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use serde_json::Value;
use wasmcontroller_core::{
    json::{self, JsonMap},
    k8s::kind::{Address, Kind},
    rule::Rule,
    text,
    webhook::User,
    yaml::{self, Document, SourceError},
};

use super::format::{CaseDocument, ExpectedEvent, StepDocument, UserDocument};
use crate::{
    Controller, DEFAULT_NAMESPACE, DEFAULT_NOW,
    answers::{Answers, RequestPattern},
    catalog::Catalog,
    input::{self, Input},
    parse_time,
    webhooks::{default_user, user_named},
};

pub struct Case {
    /// The file's name, without its extension.
    pub name: String,
    /// The controller under test, with the case's `config` merged over its rule's.
    pub controller: Controller,
    pub catalog: Arc<Catalog>,
    /// The file's path, for messages.
    pub(super) file: String,
    /// Where the clock starts, in Unix milliseconds.
    pub(super) now: u64,
    pub(super) steps: Vec<Step>,
}

/// A [`StepDocument`], with its files read and its objects' names resolved.
pub(super) struct Step {
    /// Where the step starts in the case's file.
    pub line: u64,
    pub answers: Answers,
    pub user: User,
    pub apply: Vec<Input>,
    pub patch: Vec<(Address, Value)>,
    pub delete: Vec<Address>,
    pub advance: Option<Duration>,
    pub expect: Vec<(Address, Value)>,
    pub absent: Vec<Address>,
    pub events: Option<Vec<ExpectedEvent>>,
    pub requests: Option<Vec<RequestPattern>>,
    pub warnings: Option<Vec<String>>,
    pub errors: Vec<String>,
    pub snapshot: Option<PathBuf>,
}

/// The cases in a folder, sorted by name. Files of Kubernetes objects, which cases may apply, are skipped.
pub fn load(controller: &Controller, folder: &Path) -> Result<Vec<Case>, SourceError> {
    let mut cases = Vec::new();
    for path in input::data_files(folder)? {
        let file = path.display().to_string();
        let bytes = input::read_file(&path)?;
        let documents = yaml::read(&file, &bytes)?;
        let has_objects = documents.first().is_some_and(|first| first.value.get("apiVersion").is_some());
        if !has_objects {
            cases.push(Case::new(controller, &path, &yaml::read_one(&file, &bytes)?)?);
        }
    }
    Ok(cases)
}

impl Case {
    fn new(controller: &Controller, path: &Path, document: &Document) -> Result<Self, SourceError> {
        let parsed: CaseDocument = document.parse()?;
        if parsed.steps.is_empty() {
            return Err(document.error_at("/steps", "a case needs at least one step"));
        }
        let now = match &parsed.now {
            Some(time) => parse_time(time).map_err(|cause| document.error_at("/now", cause))?,
            None => DEFAULT_NOW,
        };
        let controller = with_config(controller, parsed.config);

        // The objects of all steps are read first, because they determine which kinds the case can name.
        let folder = path.parent().unwrap_or(path);
        let mut sources = Vec::new();
        for index in 0..parsed.steps.len() {
            let document = document.part(&format!("/steps/{index}"));
            let objects = read_applied_objects(&document, folder)?;
            sources.push(StepSource { document, objects });
        }
        let objects: Vec<&Value> =
            sources.iter().flat_map(|source| &source.objects).map(|object| &object.value).collect();
        let catalog = Arc::new(Catalog::new(&controller, objects.iter().copied()));

        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let mut loader = StepLoader::new(&controller.rule, &catalog, &objects, folder.join("snapshots").join(&name));
        let mut steps = Vec::new();
        for (step, source) in parsed.steps.into_iter().zip(&sources) {
            steps.push(loader.load(step, source)?);
        }
        Ok(Self { name, controller, catalog, file: document.file.clone(), now, steps })
    }
}

/// The controller, with `overrides` applied to its rule's `config` as a merge patch.
fn with_config(controller: &Controller, overrides: JsonMap) -> Controller {
    let mut config = Value::Object(controller.rule.config.clone());
    json::merge(&mut config, &overrides.into());
    let mut controller = controller.clone();
    Arc::make_mut(&mut controller.rule).config = json::into_map(config);
    controller
}

/// The YAML of a step, which gives errors their line numbers.
struct StepSource {
    document: Document,
    /// The objects under `apply`, including those of the files that it names.
    objects: Vec<Document>,
}

fn read_applied_objects(step: &Document, folder: &Path) -> Result<Vec<Document>, SourceError> {
    let mut objects = Vec::new();
    for item in step.field("apply").one_or_many() {
        match &item.value {
            Value::String(file) => {
                let path = folder.join(file);
                if !path.exists() {
                    return Err(item.error_at("", format!("there is no {}", path.display())));
                }
                objects.extend(input::read_objects(&path)?);
            }
            Value::Object(_) => objects.push(item),
            _ => return Err(item.error_at("", "`apply` takes objects and the names of files")),
        }
    }
    Ok(objects)
}

fn read_user(document: &Document) -> Result<User, SourceError> {
    match &document.value {
        Value::Null => Ok(default_user()),
        Value::String(name) => Ok(user_named(name)),
        Value::Object(_) => {
            let UserDocument { username, groups, uid, extra } = document.parse()?;
            let named = user_named(&username);
            Ok(User { groups: groups.unwrap_or(named.groups), username, uid, extra })
        }
        _ => Err(document.error_at("", "`user` takes a name, or a map with `username` and `groups`")),
    }
}

/// Reads one text or a list of them.
fn read_texts(document: &Document) -> Result<Vec<String>, SourceError> {
    document.one_or_many().iter().map(Document::parse).collect()
}

/// Turns the steps of one case into [`Step`]s.
struct StepLoader<'a> {
    rule: &'a Rule,
    catalog: &'a Catalog,
    /// The kinds that a step may name: those that the rule declares or the case applies.
    kinds: BTreeSet<Arc<Kind>>,
    /// For objects that name no namespace. It is the namespace of the first parent that the case applies.
    default_namespace: &'a str,
    /// `snapshots/CASE`, to which `.NAME.yaml` is added.
    snapshot_prefix: PathBuf,
    /// The names that earlier steps have used.
    snapshot_names: BTreeSet<String>,
}

impl<'a> StepLoader<'a> {
    /// `objects` are all those that the case applies.
    fn new(rule: &'a Rule, catalog: &'a Catalog, objects: &[&'a Value], snapshot_prefix: PathBuf) -> Self {
        let mut kinds: BTreeSet<_> =
            rule.kind_refs().map(|name| catalog.in_rules_version(&catalog.kind(name))).collect();
        let kind_of = |object: &Value| catalog.in_rules_version(&catalog.kind_of(object));
        kinds.extend(objects.iter().copied().map(kind_of).chain(catalog.served().cloned()));

        let parent_kind = catalog.kind(rule.parent.kind_ref());
        let first_parent = objects.iter().copied().find(|object| kind_of(object) == parent_kind);
        let parent_namespace = first_parent.and_then(|parent| parent["metadata"]["namespace"].as_str());
        let default_namespace = parent_namespace.filter(|name| !name.is_empty()).unwrap_or(DEFAULT_NAMESPACE);
        Self { rule, catalog, kinds, default_namespace, snapshot_prefix, snapshot_names: BTreeSet::new() }
    }

    fn load(&mut self, step: StepDocument, source: &StepSource) -> Result<Step, SourceError> {
        let StepSource { document, objects } = source;
        let inputs = objects.iter().map(|object| Input::new(self.catalog, object, self.default_namespace));
        let requests = document.field("requests").one_or_many();
        let requests = requests.iter().map(|request| RequestPattern::load(self.rule, request));
        let step = Step {
            line: document.line_of(""),
            answers: Answers::load(self.rule, &document.field("answers"))?,
            requests: step.requests.map(|_| requests.collect()).transpose()?,
            user: read_user(&document.field("user"))?,
            apply: inputs.collect::<Result<_, _>>()?,
            patch: self.fields_by_address(document, "patch", step.patch)?,
            delete: self.addresses(document, "delete")?,
            advance: step.advance.map(|period| period.0),
            expect: self.fields_by_address(document, "expect", step.expect)?,
            absent: self.addresses(document, "absent")?,
            events: step.events,
            warnings: (!step.warnings.is_null()).then(|| read_texts(&document.field("warnings"))).transpose()?,
            errors: read_texts(&document.field("error"))?,
            snapshot: step.snapshot.map(|name| self.snapshot_path(name, document)).transpose()?,
        };
        let patched = step.patch.iter().map(|(address, _)| ("/patch", address));
        for (pointer, address) in patched.chain(step.delete.iter().map(|address| ("/delete", address))) {
            self.catalog.check_writable(&address.kind).map_err(|cause| document.error_at(pointer, cause))?;
        }
        Ok(step)
    }

    /// Resolves the map under `patch` or `expect`, from objects' names to fields.
    fn fields_by_address(
        &self,
        step: &Document,
        key: &str,
        entries: BTreeMap<String, impl Into<Value>>,
    ) -> Result<Vec<(Address, Value)>, SourceError> {
        let (map, mut resolved) = (step.field(key), Vec::new());
        for (name, fields) in entries {
            let entry = map.field(&name);
            let fields: Value = fields.into();
            if !fields.is_object() {
                let cause = format!("{name} needs a map of fields: write `{{}}` for any, or list it under `absent`");
                return Err(entry.error_at("", cause));
            }
            let address = self.parse_address(&name).map_err(|cause| entry.error_at("", cause))?;
            let address = self.in_version_of(&fields, address).map_err(|cause| entry.error_at("/apiVersion", cause))?;
            resolved.push((address, fields));
        }
        Ok(resolved)
    }

    /// For a kind that the rule converts, the `apiVersion` among some fields says which version they are in.
    fn in_version_of(&self, fields: &Value, address: Address) -> Result<Address, String> {
        let versions = self.catalog.converted().filter(|versions| versions.of_rule == address.kind);
        let (Some(versions), Some(api_version)) = (versions, fields["apiVersion"].as_str()) else { return Ok(address) };
        Ok(Address { kind: versions.served_as(api_version)?, ..address })
    }

    /// Resolves the objects' names under `delete` or `absent`.
    fn addresses(&self, step: &Document, key: &str) -> Result<Vec<Address>, SourceError> {
        let mut addresses = Vec::new();
        for item in step.field(key).one_or_many() {
            let name: String = item.parse()?;
            addresses.push(self.parse_address(&name).map_err(|cause| item.error_at("", cause))?);
        }
        Ok(addresses)
    }

    fn snapshot_path(&mut self, name: String, step: &Document) -> Result<PathBuf, SourceError> {
        if !text::is_dns_label(&name) {
            return Err(step.error_at("/snapshot", "a snapshot's name has lower-case letters, digits and hyphens"));
        }
        let mut path = self.snapshot_prefix.clone().into_os_string();
        path.push(format!(".{name}.yaml"));
        if !self.snapshot_names.insert(name) {
            return Err(step.error_at("/snapshot", "an earlier step has a snapshot of this name"));
        }
        Ok(path.into())
    }

    /// Parses `KIND/NAME` or `KIND/NAMESPACE/NAME`.
    fn parse_address(&self, reference: &str) -> Result<Address, String> {
        let (kind, namespace, name) = match reference.split('/').collect::<Vec<_>>()[..] {
            [kind, name] if text::is_object_name(name) => (kind, None, name),
            [kind, namespace, name] if text::is_dns_label(namespace) && text::is_object_name(name) => {
                (kind, Some(namespace), name)
            }
            _ => return Err(format!("{reference:?} must be KIND/NAME or KIND/NAMESPACE/NAME")),
        };
        let kind = self.find_kind(kind)?;
        if namespace.is_some() && !kind.namespaced {
            return Err(format!("a {0} has no namespace: write {0}/{name}", kind.kind));
        }
        Ok(Address::new(kind, namespace.or(Some(self.default_namespace)), name))
    }

    /// Finds the one kind that `KIND` or `KIND.GROUP` names, in upper or lower case.
    fn find_kind(&self, name: &str) -> Result<&Arc<Kind>, String> {
        let has_name = |kind: &&Arc<Kind>| {
            let group = if kind.group().is_empty() { "core" } else { kind.group() };
            name.eq_ignore_ascii_case(&kind.kind) || name.eq_ignore_ascii_case(&format!("{}.{group}", kind.kind))
        };
        match self.kinds.iter().filter(has_name).collect::<Vec<_>>()[..] {
            [kind] => Ok(kind),
            [] => {
                let nearest = text::nearest(name, self.kinds.iter().map(|kind| kind.kind.as_str())).unwrap_or_default();
                Err(format!("neither the rule nor this case has the kind `{name}`; did you mean `{nearest}`?"))
            }
            [first, second, ..] => Err(format!("{name} may be {first} or {second}: write KIND.GROUP, or KIND.core")),
        }
    }
}
