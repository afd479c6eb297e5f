//! `wasmcontroller rbac`: prints the roles and bindings with the fewest permissions that a controller needs.

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::ensure;
use wasmcontroller_bundle::Source;
use wasmcontroller_core::{rule::resolved::check_kinds_are_namespaced, text::one_line, yaml};
use wasmcontroller_harness::{HOST_NAMESPACE, catalog::Catalog, input::read_objects};

use crate::{connection::dns_label, rbac};

#[derive(clap::Args)]
pub struct Args {
    /// A folder, a rule's ConfigMap manifest or a self-contained module
    controller: PathBuf,
    /// The host's namespace or a tenant's [default: wasmcontroller]
    #[arg(long, short, value_parser = dns_label)]
    namespace: Option<String>,
    /// The namespace is a tenant's
    #[arg(long, requires = "namespace")]
    tenant: bool,
    /// The host's own service account
    #[arg(long, value_name = "NAME", value_parser = dns_label, default_value = "wasmcontroller")]
    host_account: String,
    /// CRDs of the kinds that are neither built in nor defined by the controller. May be repeated
    #[arg(long = "file", short, value_name = "FILE")]
    files: Vec<PathBuf>,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut definition = Source::from_path(&args.controller)?.define()?;
    if let (true, Some(namespace)) = (args.tenant, &args.namespace) {
        definition = definition.for_tenant(namespace)?;
    }
    let mut extra_crds = Vec::new();
    for file in &args.files {
        extra_crds.extend(read_objects(file)?.into_iter().map(|document| document.value));
    }
    extra_crds.retain(|object| object["kind"] == "CustomResourceDefinition");
    let catalog = Catalog::of_rule(&definition.rule, &definition.crds, extra_crds.iter());

    if args.tenant {
        check_kinds_are_namespaced(&definition.rule, |name| Some(catalog.kind(name)))?;
    }
    let parent = catalog.kind(definition.rule.parent.kind_ref());
    ensure!(
        parent.namespaced || definition.rule.namespaces.is_all(),
        "`namespaces` cannot select {parent}, which is cluster-scoped"
    );
    for kind in definition.rule.kind_refs().map(|name| catalog.kind(name)) {
        // RBAC would read `*` as a wildcard, and `/` as the start of a subresource.
        let is_valid = !kind.resource().contains(['*', '/']);
        ensure!(is_valid, "{} is not the name of a resource", one_line(&kind.resource()));
    }

    // Commands that connect take the context's namespace, so the two could silently disagree.
    if args.namespace.is_none() {
        eprintln!("note: taking the host's namespace to be {HOST_NAMESPACE}. --namespace gives another");
    }
    let host = rbac::ServiceAccount {
        namespace: args.namespace.as_deref().unwrap_or(HOST_NAMESPACE),
        name: &args.host_account,
    };
    let manifests = rbac::manifests(&definition, &catalog, host);
    for note in &manifests.notes {
        eprintln!("note: {}", one_line(note));
    }
    let documents: Vec<String> = manifests.objects.iter().map(yaml::write).collect();
    io::stdout().write_all(documents.join("---\n").as_bytes())?;
    Ok(ExitCode::SUCCESS)
}
