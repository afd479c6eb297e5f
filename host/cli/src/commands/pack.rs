//! `wasmcontroller pack`: prints the ConfigMap that delivers a controller.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use wasmcontroller_bundle::{Source, pack};
use wasmcontroller_core::{imports::Language, yaml};
use wasmcontroller_sandbox::LoadError;

use crate::{
    connection::dns_label,
    controller::{self, ModuleArgs},
    stale::warn_if_stale,
};

#[derive(clap::Args)]
pub struct Args {
    /// A folder, a rule's ConfigMap manifest or a self-contained module
    controller: PathBuf,
    /// The host's namespace or a tenant's, to write in the manifest [default: none, so kubectl chooses]
    #[arg(long, short, value_parser = dns_label)]
    namespace: Option<String>,
    /// Refuse what a tenant's rule may not have
    #[arg(long)]
    tenant: bool,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let definition = Source::from_path(&args.controller)?.define()?;
    if args.tenant {
        definition.check_for_tenant(args.namespace.as_deref())?;
    }
    warn_if_stale(&args.controller);
    let mut packed = pack(&definition)?;
    if let Some(namespace) = args.namespace {
        packed.config_map["metadata"]["namespace"] = namespace.into();
    }
    warn_if_imports_fail(&args.controller, &definition.rule.module).await;
    if packed.needs_server_side {
        eprintln!(
            "note: apply this with `kubectl apply --server-side`. Plain `kubectl apply` keeps a copy in an annotation, \
             which holds only 256 KiB"
        );
    }
    io::stdout().write_all(yaml::write(&packed.config_map).as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

/// A file or a package that a script imports may be missing from the ConfigMap, which only loading it can tell. A script
/// that imports nothing is not loaded, because the first load in each language compiles its engine.
async fn warn_if_imports_fail(path: &Path, module: &str) {
    let Some(language) = Language::of_module(module) else { return };
    let Ok(bundle) = controller::read(path, &ModuleArgs::default()).await else { return };
    let Ok(text) = yaml::decode(module, &bundle.module.bytes) else { return };
    if language.imports_in(module, &text).iter().all(|import| import.is_data) {
        return;
    }
    let Err(error) = controller::load(path, &ModuleArgs::default()).await else { return };
    // An engine that is missing on this machine says nothing of the host's.
    if error.downcast_ref::<LoadError>().is_some_and(|error| !error.is_transient()) {
        eprintln!("warning: the host will not load this: {error}");
    }
}
