//! Fetches a definition's module, and computes the controller's revision.

use std::{collections::HashMap, fmt, path::PathBuf, sync::Arc};

use bytes::Bytes;
use parking_lot::Mutex;
use serde_json::{Value, json};
use wasmcontroller_core::{
    budget::Reservation,
    digest,
    imports::{self, Imports},
    limits,
};

use crate::{
    Credentials, Definition, Error, PublicKey, RULE_FILE, definition::ModuleLocation, file, folder, oci,
    rate_limits::RateLimits, sections, source,
};

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Pulled modules are kept in its `oci` subfolder.
    pub cache_dir: PathBuf,
    /// Where `file:` modules are.
    pub controllers_dir: Option<PathBuf>,
    /// The registries that modules may come from. If it is empty, all are allowed.
    pub registries: Vec<String>,
    /// The registries to connect to without TLS.
    pub plain_http: Vec<String>,
    /// If there are any, a module from a registry must be signed with one of them.
    pub verify_keys: Vec<PublicKey>,
    /// Refuses every module that is not from a registry. It is meant to be set together with `verify_keys`.
    pub require_signed: bool,
}

/// A controller with its module: everything that is needed to run it.
#[derive(Clone, Debug)]
pub struct Bundle {
    pub definition: Definition,
    pub module: Module,
    /// `sha256:...` over the rule, the CRDs, the module and its imports, wherever they were read from.
    pub revision: String,
    /// The manifest's digest, if the module came from a registry.
    pub oci_digest: Option<String>,
}

#[derive(Clone)]
pub struct Module {
    /// For a script, the extension gives the language. It never ends in `.gz`.
    pub file_name: String,
    /// Decompressed. In a [`Bundle`], any embedded rule and CRDs have been removed.
    pub bytes: Bytes,
    /// The files that a script imports, decompressed.
    pub imports: Imports,
}

impl Module {
    /// The size of the module and its imports.
    pub fn size(&self) -> usize {
        self.bytes.len() + self.imports.values().map(Bytes::len).sum::<usize>()
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({} bytes)", self.file_name, self.bytes.len())
    }
}

#[derive(Clone, Debug)]
pub struct Loader {
    options: Arc<Options>,
    /// By tenant, so that a pause which one provokes holds back nobody else. The administrators' is under `None`.
    rate_limits: Arc<Mutex<HashMap<Option<String>, Arc<RateLimits>>>>,
}

impl Loader {
    pub fn new(options: Options) -> Self {
        Self { options: Arc::new(options), rate_limits: Arc::default() }
    }

    /// `credentials` are used only if the module is in a registry.
    pub async fn load(&self, definition: &Definition, credentials: Credentials) -> Result<Bundle, Error> {
        self.load_within(definition, credentials, Reservation::default()).await
    }

    /// The same, and counts the module's bytes in `memory`. If the reservation is postponed, the error means nothing.
    pub async fn load_within(
        &self,
        definition: &Definition,
        credentials: Credentials,
        memory: Reservation,
    ) -> Result<Bundle, Error> {
        if self.options.require_signed && !definition.uses_registry() {
            let cause = "this host runs only signed modules (--require-signed), and only one in a registry can be \
                         signed: push and sign the module, and name it in a rule.yaml as `module: oci://REF`";
            return Err(Error::invalid(definition.source.origin(), cause));
        }
        let (definition, options) = (definition.clone(), self.options.clone());
        match definition.module_location.clone() {
            ModuleLocation::InSource { name, blob } => {
                blocking(move || {
                    let module = read_from_source(&definition, &name, blob.bytes, &memory)?;
                    Ok(Bundle::new(definition, module, None))
                })
                .await?
            }
            ModuleLocation::ControllersDir(name) => {
                blocking(move || {
                    let module = read_from_controllers_dir(&options, &definition, &name, &memory)?;
                    Ok(Bundle::new(definition, module, None))
                })
                .await?
            }
            ModuleLocation::Registry(reference) => {
                let rate_limits = self.rate_limits_of(credentials.tenant());
                let pulled = oci::pull(&options, &rate_limits, &reference, credentials, &memory).await?;
                blocking(move || {
                    let name = format!("{}.wasm", definition.name);
                    let module = decode_module(&definition.rule.module, &name, pulled.module, &memory)?;
                    Ok(Bundle::new(definition, module, Some(pulled.digest)))
                })
                .await?
            }
        }
    }

    /// Removes all that a tenant has pulled, so that a later namespace of that name does not inherit it.
    ///
    /// Stop the tenant's loads first, since one that ends afterwards caches its module again.
    pub async fn forget_tenant(&self, namespace: &str) {
        self.rate_limits.lock().remove(&Some(namespace.to_owned()));
        let cache = oci::Cache::new(&self.options.cache_dir, Some(namespace));
        if let Ok(Err(error)) = blocking(move || cache.remove()).await {
            tracing::warn!(namespace, %error, "cannot remove the tenant's pulled modules");
        }
    }

    fn rate_limits_of(&self, tenant: Option<&str>) -> Arc<RateLimits> {
        self.rate_limits.lock().entry(tenant.map(str::to_owned)).or_default().clone()
    }
}

impl Bundle {
    fn new(definition: Definition, module: Module, oci_digest: Option<String>) -> Self {
        Self { revision: revision(&definition, &module), definition, module, oci_digest }
    }
}

/// Runs file I/O, decompression or hashing off the async runtime's threads.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Error::unavailable("loading the controller", error))
}

/// Decodes a module that is one of the source's own files, and finds what it imports.
pub(crate) fn read_from_source(
    definition: &Definition,
    name: &str,
    stored: Bytes,
    memory: &Reservation,
) -> Result<Module, Error> {
    let source = &definition.source.0;
    let module = decode_module(&source.display_name(name), name, stored, memory)?;
    Ok(Module { imports: crate::imports::of_source(source, name, &module.bytes, memory)?, ..module })
}

fn read_from_controllers_dir(
    options: &Options,
    definition: &Definition,
    name: &str,
    memory: &Reservation,
) -> Result<Module, Error> {
    let Some(dir) = &options.controllers_dir else {
        let cause = format!("file:{name} is in the controllers folder, and none is given: pass --controllers DIR");
        return Err(Error::invalid(definition.source.0.display_name(RULE_FILE), cause));
    };
    let Some(path) = file::module_names(name).iter().map(|name| dir.join(name)).find(|path| path.exists()) else {
        let files = source::describe_files(folder::file_names(dir)?);
        return Err(Error::unavailable(dir.display(), format!("there is no {name}; {files}")));
    };
    let size = path.metadata().map_or(0, |metadata| metadata.len()).min(limits::MODULE_BYTES as u64);
    memory.keep(size as usize).map_err(|postponed| Error::unavailable(path.display(), postponed))?;
    let bytes = file::read(&path, limits::MODULE_BYTES)?;
    decode_module(&source::display_path(&path), name, bytes, memory)
}

/// Decompresses a module, and removes any rule and CRDs that are embedded in it. `origin` names it in errors.
fn decode_module(origin: &str, name: &str, stored: Bytes, memory: &Reservation) -> Result<Module, Error> {
    let mut bytes = file::gunzip(origin, stored, memory)?;
    if sections::is_wasm(&bytes) || file::wasm_stem(name).is_some() {
        // Removing an embedded rule copies the module.
        memory.keep(bytes.len()).map_err(|postponed| Error::unavailable(origin, postponed))?;
        bytes = sections::split(origin, bytes)?.code;
    }
    Ok(Module { file_name: file::without_gz(name).to_owned(), bytes, imports: Imports::new() })
}

/// Users commit this digest, in `deleteGuard.approve`, so the same files must give the same digest in every version.
fn revision(definition: &Definition, module: &Module) -> String {
    let mut rule = definition.rule_as_written.as_object().cloned().unwrap_or_default();
    // These say only where the module comes from. Its content is hashed below.
    rule.remove("module");
    rule.remove("pullSecret");
    // The CRD that this makes is hashed below, so moving that to crd.yaml gives the same revision.
    if let Some(Value::Object(parent)) = rule.get_mut("parent") {
        parent.remove("schema");
    }
    // Approving a revision must not change it, even if `deleteGuard` is added only for the approval.
    if let Some(Value::Object(mut guard)) = rule.remove("deleteGuard") {
        guard.remove("approve");
        if !guard.is_empty() {
            rule.insert("deleteGuard".into(), guard.into());
        }
    }

    let extension = module.file_name.rsplit('.').next().unwrap_or_default();
    let language = if sections::is_wasm(&module.bytes) { "wasm" } else { extension };
    let mut content =
        json!({"crds": definition.crds, "language": language, "module": digest::sha256(&module.bytes), "rule": rule});
    // A script that imports nothing has no such key, and so the digest that it had before scripts could import.
    for (path, bytes) in module.imports.iter().filter(|(path, _)| !imports::is_source_map(path)) {
        content["imports"][path] = digest::sha256(bytes).into();
    }
    format!("sha256:{}", digest::of_json(content))
}
