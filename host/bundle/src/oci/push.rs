//! Publishing a module.

use std::path::Path;

use oci_client::RegistryOperation;
use wasmcontroller_core::limits;

use super::{Credentials, digest_of, layout, reference, registry::Registry};
use crate::{Error, Module, Source, definition::Location, file, sections, source};

/// The module at `path`, with or without a rule inside, or that of the controller at `path`.
pub fn module_to_push(path: &Path) -> Result<Module, Error> {
    let mut name = source::name_of(path);
    let stored = if file::wasm_stem(&name).is_some() && !path.is_dir() {
        file::read(path, limits::MODULE_BYTES)?
    } else {
        let definition = Source::from_path(path)?.define()?;
        let Location::Here { name: file_name, blob } = definition.location else {
            let cause = format!("its module is {}; give the path of the .wasm file to push", definition.rule.module);
            return Err(Error::invalid(path.display(), cause));
        };
        name = file_name;
        blob.bytes
    };
    let bytes = file::gunzip(path.display(), stored)?;
    if file::wasm_stem(&name).is_none() && !sections::is_wasm(&bytes) {
        let cause = format!("{name} is a script, and a registry holds only WebAssembly; use `wasmcontroller pack`");
        return Err(Error::invalid(path.display(), cause));
    }
    sections::split(path.display(), bytes.clone())?;
    Ok(Module { file_name: file::without_gz(&name).to_owned(), bytes })
}

/// Pushes with the Docker config's credentials. Returns `oci://REF@DIGEST`, for a rule's `module`.
pub async fn push(module: &Module, target: &str, plain_http: &[String]) -> Result<String, Error> {
    let reference = reference::parse(target.strip_prefix("oci://").unwrap_or(target))
        .map_err(|cause| Error::invalid("cannot push", cause))?;
    if reference.digest().is_some() {
        return Err(Error::invalid(reference::shown(&reference), "push to a tag; the digest follows from the module"));
    }
    let (config, manifest) = layout::describe(&module.file_name, &module.bytes)
        .map_err(|error| Error::invalid(&module.file_name, format!("the module is damaged: {error}")))?;
    let digest = digest_of(&manifest);
    let upload = async {
        let registry = Registry::connect(&reference, Credentials::Docker, plain_http, RegistryOperation::Push).await?;
        registry.put([module.bytes.clone(), config.into()], manifest).await
    };
    upload.await.map_err(|fault| fault.at(&reference))?;
    Ok(format!("{}@{digest}", reference::shown(&reference)))
}
