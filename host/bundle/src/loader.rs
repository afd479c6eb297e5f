//! Fetching a definition's module.

use std::{fmt, path::PathBuf, sync::Arc};

use bytes::Bytes;
use serde_json::{Value, json};
use wasmcontroller_core::{digest, limits};

use crate::{Credentials, Definition, Error, RULE_FILE, definition::Location, file, folder, oci, sections, source};

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Pulled modules are kept in its `oci` subfolder.
    pub cache_dir: PathBuf,
    /// Where `file:` modules are.
    pub controllers_dir: Option<PathBuf>,
    /// The registries that modules may come from. Empty allows all.
    pub registries: Vec<String>,
    /// The registries that are reached without TLS.
    pub plain_http: Vec<String>,
}

/// A controller, complete.
#[derive(Clone, Debug)]
pub struct Bundle {
    pub definition: Definition,
    pub module: Module,
    /// `sha256:...` over the rule, the CRDs and the module. It is the same however they arrived.
    pub revision: String,
    /// The manifest's digest, if the module came from a registry.
    pub oci_digest: Option<String>,
}

#[derive(Clone)]
pub struct Module {
    /// Its extension tells a script's language. It never ends in `.gz`.
    pub file_name: String,
    /// Decompressed. In a [`Bundle`], it lacks the sections that hold a rule and CRDs.
    pub bytes: Bytes,
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({} bytes)", self.file_name, self.bytes.len())
    }
}

#[derive(Clone, Debug)]
pub struct Loader {
    options: Arc<Options>,
}

impl Loader {
    pub fn new(options: Options) -> Self {
        Self { options: Arc::new(options) }
    }

    pub async fn load(&self, definition: &Definition, credentials: Credentials) -> Result<Bundle, Error> {
        let (definition, options) = (definition.clone(), self.options.clone());
        let pulled = match &definition.location {
            Location::Registry(reference) => Some(oci::pull(&options, reference, credentials).await?),
            _ => None,
        };
        blocking(move || {
            let oci_digest = pulled.as_ref().map(|pulled| pulled.digest.clone());
            let module = match &definition.location {
                Location::Here { name, blob } => {
                    unwrap_module(&definition.source.0.place(name), name, blob.bytes.clone())
                }
                Location::ControllersDir(name) => load_file(&options, &definition, name),
                Location::Registry(_) => {
                    let stored = pulled.map(|pulled| pulled.module).unwrap_or_default();
                    unwrap_module(&definition.rule.module, &format!("{}.wasm", definition.name), stored)
                }
            }?;
            Ok(Bundle { revision: revision(&definition, &module), definition, module, oci_digest })
        })
        .await?
    }
}

pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Error::unavailable("loading the controller", error))
}

fn load_file(options: &Options, definition: &Definition, name: &str) -> Result<Module, Error> {
    let Some(dir) = &options.controllers_dir else {
        let cause = format!("file:{name} is in the controllers folder, and none is given: pass --controllers DIR");
        return Err(Error::invalid(definition.source.0.place(RULE_FILE), cause));
    };
    let Some(path) = file::module_names(name).iter().map(|name| dir.join(name)).find(|path| path.exists()) else {
        let listing = source::listing(folder::file_names(dir)?);
        return Err(Error::unavailable(dir.display(), format!("there is no {name}; {listing}")));
    };
    let bytes = file::read(&path, limits::MODULE_BYTES)?;
    unwrap_module(&source::shown(&path), name, bytes)
}

pub(crate) fn unwrap_module(place: &str, name: &str, stored: Bytes) -> Result<Module, Error> {
    let mut bytes = file::gunzip(place, stored)?;
    if sections::is_wasm(&bytes) || file::wasm_stem(name).is_some() {
        bytes = sections::split(place, bytes)?.code;
    }
    Ok(Module { file_name: file::without_gz(name).to_owned(), bytes })
}

/// Users commit this digest, in `deleteGuard.approve`, so its recipe must never change.
fn revision(definition: &Definition, module: &Module) -> String {
    let mut rule = definition.written.as_object().cloned().unwrap_or_default();
    // These say how the module arrives, not what it is.
    rule.remove("module");
    rule.remove("pullSecret");
    if let Some(Value::Object(guard)) = rule.get_mut("deleteGuard") {
        guard.remove("approve");
    }
    rule.retain(|key, value| key != "deleteGuard" || value.as_object().is_some_and(|guard| !guard.is_empty()));

    let extension = module.file_name.rsplit('.').next().unwrap_or_default();
    let language = if sections::is_wasm(&module.bytes) { "wasm" } else { extension };
    let content =
        json!({"crds": definition.crds, "language": language, "module": digest::sha256(&module.bytes), "rule": rule});
    format!("sha256:{}", digest::of_json(content))
}
