//! Reads the controller that a CONTROLLER argument names, and loads its module.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use tokio::sync::OnceCell;
use wasmcontroller_bundle::{Bundle, Credentials, Loader, Options, Source};
use wasmcontroller_core::hook::call::Hook;
use wasmcontroller_harness::Controller;
use wasmcontroller_sandbox::{Module, Sandbox};

/// The defaults of `--max-memory` and `--max-timeout`, which are the most that a rule's `limits` can ask for.
pub const MAX_MEMORY: &str = "512Mi";
pub const MAX_TIMEOUT: &str = "60s";

/// The flags for connecting to OCI registries.
#[derive(clap::Args, Clone, Default)]
pub struct RegistryArgs {
    /// Reach this registry (HOST[:PORT]) without TLS. May be repeated
    #[arg(long, value_name = "REGISTRY", value_parser = registry_name)]
    pub plain_http: Vec<String>,
}

/// The flags for finding a module that is not in the controller's own folder.
#[derive(clap::Args, Clone, Default)]
pub struct ModuleArgs {
    /// The folder of `file:` modules [default: the one that holds CONTROLLER]
    #[arg(long, value_name = "DIR")]
    pub controllers: Option<PathBuf>,
    #[command(flatten)]
    pub registry: RegistryArgs,
}

impl ModuleArgs {
    /// The folder of `file:` modules: `--controllers`, or else the folder that contains `controller`.
    pub fn controllers_dir(&self, controller: &Path) -> Option<PathBuf> {
        if self.controllers.is_some() {
            return self.controllers.clone();
        }
        let controller = std::path::absolute(controller).ok()?;
        Some(controller.parent()?.to_owned())
    }
}

/// Checks a flag's value that names a registry, and perhaps a path in it.
pub fn registry_name(text: &str) -> Result<String, String> {
    let allowed = |character: char| character.is_ascii_alphanumeric() || ".-_:/".contains(character);
    if !text.starts_with(char::is_alphanumeric) || text.contains("://") || !text.chars().all(allowed) {
        return Err("write it as in a module's reference, such as localhost:5000 or registry.example.com/team".into());
    }
    Ok(text.to_owned())
}

/// Reads a controller, and loads its module in the sandbox.
pub async fn load(controller: &Path, args: &ModuleArgs) -> anyhow::Result<(Bundle, Arc<dyn Hook>)> {
    // A sandbox has its own threads and instance pool, so a command that loads several controllers shares one.
    static SANDBOX: OnceCell<Sandbox> = OnceCell::const_new();
    let bundle = read(controller, args).await?;
    let sandbox = SANDBOX.get_or_try_init(|| async { crate::new_sandbox() }).await?;
    let hook = load_module(sandbox, module_of(&bundle)).await?;
    Ok((bundle, hook))
}

/// Loads a module, and prints its warnings.
pub async fn load_module(sandbox: &Sandbox, module: Module) -> anyhow::Result<Arc<dyn Hook>> {
    let hook = sandbox.load(module).await?;
    for warning in hook.warnings() {
        eprintln!("warning: {warning}");
    }
    Ok(hook)
}

pub fn module_of(bundle: &Bundle) -> Module {
    let rule = &bundle.definition.rule;
    Module {
        file_name: bundle.module.file_name.clone(),
        bytes: bundle.module.bytes.clone(),
        imports: bundle.module.imports.clone(),
        hooks: rule.hooks.clone(),
        metacontroller: rule.metacontroller.clone(),
        required_hooks: rule.required_hooks(),
        reads_endpoints: !rule.endpoints.is_empty(),
        limits: rule.limits,
    }
}

/// Like [`load`], but returns the type that the harness takes for `render`, `test` and `replay`.
pub async fn for_harness(controller: &Path, args: &ModuleArgs) -> anyhow::Result<Controller> {
    crate::stale::warn_if_stale(controller);
    let (Bundle { definition, .. }, hook) = load(controller, args).await?;
    Ok(Controller { name: definition.name, rule: definition.rule, crds: definition.crds, hook })
}

/// Reads a controller and fetches its module. Registry credentials come from the user's Docker config, because a pull
/// Secret would need a cluster.
pub async fn read(controller: &Path, args: &ModuleArgs) -> anyhow::Result<Bundle> {
    let definition = Source::from_path(controller)?.define()?;
    let loader = Loader::new(Options {
        cache_dir: crate::cache_dir()?,
        controllers_dir: args.controllers_dir(definition.source().origin().as_ref()),
        plain_http: args.registry.plain_http.clone(),
        ..Options::default()
    });
    Ok(loader.load(&definition, Credentials::Docker).await?)
}
