//! `wasmcontroller rbac`: the least that a controller needs.

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::ensure;
use wasmcontroller_bundle::Source;
use wasmcontroller_core::{text::one_line, yaml};
use wasmcontroller_harness::{HOST_NAMESPACE, catalog::Catalog, input::read_objects};

use crate::{connection::dns_label, rbac};

#[derive(clap::Args)]
pub struct Args {
    /// A folder, a rule's ConfigMap manifest or a self-contained module
    controller: PathBuf,
    /// The host's namespace
    #[arg(long, short, value_parser = dns_label, default_value = HOST_NAMESPACE)]
    namespace: String,
    /// The host's own service account
    #[arg(long, value_name = "NAME", value_parser = dns_label, default_value = "wasmcontroller")]
    host_account: String,
    /// CRDs of the kinds that are neither built in nor in crd.yaml. May be repeated
    #[arg(long = "file", short, value_name = "FILE")]
    files: Vec<PathBuf>,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let definition = Source::from_path(&args.controller)?.define()?;
    let mut given = Vec::new();
    for file in &args.files {
        given.extend(read_objects(file)?.into_iter().map(|document| document.value));
    }
    given.retain(|object| object["kind"] == "CustomResourceDefinition");
    let catalog = Catalog::of_rule(&definition.rule, &definition.crds, given.iter());

    let parent = catalog.kind(definition.rule.parent.kind_ref());
    ensure!(
        parent.namespaced || definition.rule.namespaces.is_all(),
        "`namespaces` cannot select {parent}, which is cluster-scoped"
    );
    for kind in definition.rule.kind_refs().map(|name| catalog.kind(name)) {
        // RBAC would read these as a wildcard, and as a subresource.
        let is_plain = !kind.resource().contains(['*', '/']);
        ensure!(is_plain, "{} is not the name of a resource", one_line(&kind.resource()));
    }

    let grant =
        rbac::grant(&definition, &catalog, &rbac::Host { namespace: &args.namespace, account: &args.host_account });
    for note in &grant.notes {
        eprintln!("note: {}", one_line(note));
    }
    let documents: Vec<String> = grant.objects.iter().map(yaml::write).collect();
    io::stdout().write_all(documents.join("---\n").as_bytes())?;
    Ok(ExitCode::SUCCESS)
}
