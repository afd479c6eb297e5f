//! Makes the cases of a sweep, from generated objects or from manifests.

use std::collections::{BTreeSet, VecDeque};

use fastrand::Rng;
use wasmcontroller_tests::*;

use super::{
    accept::accepted,
    case::{Case, Role},
    decorator::with_status,
    expected::Expected,
    generate::Generator,
    in_parallel,
    kinds::{Resource, discover, install_own_crds, text},
    manifests,
    remote::Remote,
    report::Report,
    rules::rule_name,
    schema::without_nulls,
    settings::Settings,
};

/// A case that has yet to be put to the server.
struct Proposal {
    /// Its place among the resources.
    resource: usize,
    role: Role,
    seed: u64,
    /// Its number within its kind.
    number: usize,
    namespace: String,
    /// The file and the object in it, unless the object is to be generated.
    manifest: Option<(String, Value)>,
}

/// The cases that the server accepts. Decorated objects are created, and so are the parents of children.
pub fn make_cases(test: &Test, settings: &Settings, roles: &[Role], report: &Report) -> Vec<Case> {
    let manifests = settings.manifests.as_ref().map(|folder| manifests::load(test, folder));
    if manifests.is_none() {
        install_own_crds(test);
    }
    let resources = discover(test);
    let mut proposals = match manifests {
        Some(manifests) => from_manifests(&resources, manifests, settings, roles, report),
        None => from_seeds(&resources, settings, roles),
    };
    proposals.retain(|proposal| settings.includes(&resources[proposal.resource]));
    assert!(!proposals.is_empty(), "no object is of the chosen kinds");
    create_namespaces(test, &resources, &proposals);

    let outcomes =
        in_parallel(proposals.iter().enumerate(), |(index, proposal)| proposal.make(test, &resources, index));
    let sorts_with_a_case: BTreeSet<_> =
        outcomes.iter().flatten().map(|case| (case.role, case.resource.name())).collect();
    for (proposal, outcome) in proposals.iter().zip(&outcomes) {
        let Err(refusal) = outcome else { continue };
        let (role, kind) = (proposal.role, resources[proposal.resource].name());
        let detail = format!("{}: {refusal:.1000}", proposal.origin());
        if sorts_with_a_case.contains(&(role, kind.clone())) {
            eprintln!("not accepted: {role:?} {kind}, {detail}");
        } else {
            report.add_failure(format!("no object is accepted: {role:?} {kind}"), || detail);
        }
    }
    outcomes.into_iter().flatten().collect()
}

/// Each kind has a namespace of its own, so that quotas and limit ranges apply to nothing else.
fn from_seeds(resources: &[Resource], settings: &Settings, roles: &[Role]) -> Vec<Proposal> {
    let mut proposals = Vec::new();
    for (resource, served) in resources.iter().enumerate() {
        let roles = roles.iter().filter(|role| **role != Role::Status || served.has_status);
        let pairs = roles.flat_map(|role| settings.seeds.clone().map(|seed| (*role, seed)));
        for (number, (role, seed)) in pairs.enumerate() {
            proposals.push(Proposal {
                resource,
                role,
                seed,
                number,
                namespace: format!("in-{resource}"),
                manifest: None,
            });
        }
    }
    proposals
}

/// A manifest has no status, so it takes only the first role. Its namespace gets a prefix, to keep it apart from a
/// Namespace that is swept.
fn from_manifests(
    resources: &[Resource],
    manifests: Vec<(String, Value)>,
    settings: &Settings,
    roles: &[Role],
    report: &Report,
) -> Vec<Proposal> {
    let mut proposals = Vec::new();
    for (number, (file, mut object)) in manifests.into_iter().enumerate() {
        let kind = Ref::from(&object).kind;
        let Some(resource) = resources.iter().position(|resource| resource.kind == kind) else {
            report.add_failure(format!("not served: {}.{}", kind.kind, kind.api_version), || file);
            continue;
        };
        let metadata = object["metadata"].as_object_mut().unwrap();
        let namespace = format!("in-{}", text(&metadata.remove("namespace").unwrap_or(json!("default"))));
        if resources[resource].namespaced {
            metadata.insert("namespace".into(), namespace.as_str().into());
        }
        let manifest = Some((file, object));
        proposals.push(Proposal { resource, role: roles[0], seed: settings.seeds.start, number, namespace, manifest });
    }
    proposals
}

fn create_namespaces(test: &Test, resources: &[Resource], proposals: &[Proposal]) {
    let namespaced = proposals.iter().filter(|proposal| resources[proposal.resource].namespaced);
    for name in namespaced.map(|proposal| &proposal.namespace).collect::<BTreeSet<_>>() {
        test.apply(NAMESPACE.object(name, ""));
    }
    // A Pod is refused unless its account exists.
    for pod in proposals.iter().filter(|proposal| resources[proposal.resource].kind == POD) {
        for account in ["default", "account"] {
            test.in_namespace(&pod.namespace)
                .apply(SERVICE_ACCOUNT.object(account, "automountServiceAccountToken: false"));
        }
    }
}

impl Proposal {
    fn origin(&self) -> String {
        match &self.manifest {
            Some((file, object)) => format!("seed {}, {} in {file}", self.seed, text(&object["metadata"]["name"])),
            None => format!("seed {}", self.seed),
        }
    }

    /// It depends on nothing else in the run, so that a run of one kind repeats what a wider one did.
    fn rng(&self, test: &Test, resource: &Resource) -> Rng {
        // The sweep's own CRDs get a new API group in each run, which must not change the seed.
        let kind = resource.name().replace(&test.group, "");
        let identity = format!("{:?} {kind} {}", self.role, self.origin());
        Rng::with_seed(identity.bytes().fold(0, |seed, byte| Rng::with_seed(seed ^ u64::from(byte)).u64(..)))
    }

    fn make(&self, test: &Test, resources: &[Resource], index: usize) -> Result<Case, String> {
        let resource = &resources[self.resource];
        let mut generator = Generator::new(self.rng(test, resource), self.number, &self.namespace);
        let dry_run = |object: &Value| {
            let sent = if self.role == Role::Child { without_nulls(object) } else { object.clone() };
            Remote::new(test, resource, object).dry_run_create(&sent)
        };
        let manifest = match &self.manifest {
            Some((_, object)) => object.clone(),
            None => accepted(&mut generator, resource.schema, |generator| generator.object(resource), dry_run)?,
        };
        let stored = dry_run(&manifest);
        if stored.code != 201 {
            return Err(format!("{} {}", stored.code, text(&stored.body["message"])));
        }

        let main = Remote::new(test, resource, &manifest);
        let remote = if self.role == Role::Status { main.status() } else { main };
        let is_other_version = |other: &&Resource| {
            other.kind.kind == resource.kind.kind && other.kind != resource.kind && other.name().contains(&test.group)
        };
        let strangers_kind = resources.iter().find(is_other_version).unwrap_or(resource).kind;
        let mut case = Case {
            id: format!("{:?}-{index}", self.role).to_lowercase(),
            origin: self.origin(),
            role: self.role,
            resource: resource.clone(),
            rule: rule_name(self.role, resources, self.resource),
            strangers_remote: remote.in_version(strangers_kind.api_version),
            remote,
            generator,
            manifest,
            original: Value::Null,
            live: Value::Null,
            expected: Expected::default(),
            response: Value::Null,
            revision: 0,
            entries: Vec::new(),
            addition: None,
            agenda: Vec::new(),
            follow_ups: VecDeque::new(),
            change: None,
            is_spoilt: false,
            is_finished: false,
        };
        case.expect_manifest(stored.body);
        case.response = case.first_response();
        case.publish(test);
        match self.role {
            Role::Child => case.create_parent(test),
            Role::Patch => case.create_as_owner(),
            Role::Status => case.create_with_status()?,
        }
        case.plan();
        Ok(case)
    }
}

impl Case {
    /// A status can be tried only on an object that exists.
    fn create_with_status(&mut self) -> Result<(), String> {
        self.create_as_owner();
        let schema = self.resource.schema;
        let make = |generator: &mut Generator| json!({"status": generator.value(schema.property("status"), 1)});
        let dry_run = |source: &Value| self.remote.dry_run(|live| with_status(live, source));
        let source = accepted(&mut self.generator, schema, make, dry_run)?;
        with_status(&mut self.manifest, &source);
        let stored = self.remote.update(super::remote::OWNER, |live| with_status(live, &source)).ok();
        self.expect_manifest(stored);
        Ok(())
    }
}
