//! Pushes a module to a registry.

use std::path::Path;

use oci_client::RegistryOperation;
use wasmcontroller_core::limits;

use super::{Credentials, digest_of, layout, reference, registry::Registry};
use crate::{Error, Module, Source, definition::ModuleLocation, file, sections, source};

/// Reads the module at `path`, with or without an embedded rule. If `path` is a controller, reads its module.
pub fn module_to_push(path: &Path) -> Result<Module, Error> {
    let mut name = source::file_name(path);
    let stored = if file::wasm_stem(&name).is_some() && !path.is_dir() {
        file::read(path, limits::MODULE_BYTES)?
    } else {
        let definition = Source::from_path(path)?.define()?;
        let ModuleLocation::InSource { name: file_name, blob } = definition.module_location else {
            let cause = format!("its module is {}; give the path of the .wasm file to push", definition.rule.module);
            return Err(Error::invalid(path.display(), cause));
        };
        name = file_name;
        blob.bytes
    };
    let bytes = file::gunzip(path.display(), stored, &Default::default())?;
    if file::wasm_stem(&name).is_none() && !sections::is_wasm(&bytes) {
        let cause = format!("{name} is a script, and a registry holds only WebAssembly; use `wasmcontroller pack`");
        return Err(Error::invalid(path.display(), cause));
    }
    // This only checks that the module is whole. Any embedded rule is pushed with it.
    sections::split(path.display(), bytes.clone())?;
    Ok(Module { file_name: file::without_gz(&name).to_owned(), bytes, imports: Default::default() })
}

/// Pushes with the Docker config's credentials. Returns `oci://REF@DIGEST`, to be used as a rule's `module`.
pub async fn push(module: &Module, target: &str, plain_http: &[String]) -> Result<String, Error> {
    let reference = reference::parse(target.strip_prefix("oci://").unwrap_or(target))
        .map_err(|cause| Error::invalid("cannot push", cause))?;
    if reference.digest().is_some() {
        return Err(Error::invalid(reference::to_url(&reference), "push to a tag; the digest follows from the module"));
    }
    let (config, manifest) = layout::config_and_manifest(&module.file_name, &module.bytes)
        .map_err(|error| Error::invalid(&module.file_name, format!("the module is damaged: {error}")))?;
    let digest = digest_of(&manifest);
    let login = Credentials::Docker.logins(&reference).remove(0);
    let upload = async {
        let registry = Registry::connect(&reference, login, plain_http, None, RegistryOperation::Push).await?;
        registry.upload([module.bytes.clone(), config.into()], manifest).await
    };
    upload.await.map_err(|error| error.for_reference(&reference))?;
    Ok(format!("{}@{digest}", reference::to_url(&reference)))
}
