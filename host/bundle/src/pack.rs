//! Writes a controller as the manifest of a ConfigMap.

use std::{collections::BTreeMap, io::Write};

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};
use wasmcontroller_core::{
    imports::{self, Imports},
    yaml,
};

use crate::{
    CRD_FILE, Definition, Error, RULE_FILE, RULE_LABEL, definition::ModuleLocation, file, loader, oci, sections,
};

/// The API server's limit on the total size of a ConfigMap's values.
const CONFIG_MAP_BYTES: usize = 1 << 20;
/// The API server's limit on an object's annotations, minus room for the key and the namespace that kubectl adds.
const ANNOTATION_BYTES: usize = (256 << 10) - 256;

#[derive(Clone, Debug)]
pub struct Packed {
    pub config_map: Value,
    /// Whether the ConfigMap is too large for client-side `kubectl apply`, which stores a copy of it in an annotation.
    pub needs_server_side: bool,
}

type Files = BTreeMap<String, Bytes>;

/// The files do not fit in a ConfigMap.
struct TooLarge {
    bytes: usize,
}

/// How a ConfigMap will be applied.
#[derive(Clone, Copy, PartialEq)]
enum Apply {
    ClientSideIfPossible,
    ServerSide,
}

/// Copies the files byte for byte. The module and its imports are compressed only if the ConfigMap would otherwise be
/// too large, either for the API server or for client-side apply.
pub fn pack(definition: &Definition) -> Result<Packed, Error> {
    pack_for(Apply::ClientSideIfPossible, definition, None)
}

/// The same for the host's own copy, in which a module in a registry is named by `oci_digest` if that is given.
///
/// The host packs each rule as it starts, and applies server-side. So it takes the time to compress only what would not fit.
pub fn pack_pinned(definition: &Definition, oci_digest: Option<&str>) -> Result<Packed, Error> {
    pack_for(Apply::ServerSide, definition, oci_digest)
}

fn pack_for(apply: Apply, definition: &Definition, oci_digest: Option<&str>) -> Result<Packed, Error> {
    let source = &definition.source.0;
    let too_large = |TooLarge { bytes }, advice: &str| {
        let cause = format!("it packs to {} KiB, and a ConfigMap holds 1024 KiB; {advice}", bytes.div_ceil(1024));
        Error::invalid(&source.origin, cause)
    };

    let mut files = Files::new();
    for name in [RULE_FILE, CRD_FILE] {
        if let Some(blob) = source.get(name)? {
            files.insert(name.to_owned(), blob.bytes.clone());
        }
    }
    if let (ModuleLocation::Registry(reference), Some(digest)) = (&definition.module_location, oci_digest)
        && reference.digest().is_none()
    {
        set_module(definition, &oci::to_url(&oci::pinned(reference, digest)), &mut files);
    }
    let without_module =
        to_config_map(&definition.name, &files).map_err(|size| too_large(size, "apply its CRDs on their own"))?;
    let ModuleLocation::InSource { name: file_name, blob } = &definition.module_location else {
        return Ok(without_module);
    };

    let module = loader::read_from_source(definition, file_name, blob.bytes.clone(), &Default::default())?;
    let key = match matching_module_key(definition, file_name) {
        Some(key) => key.to_owned(),
        None => rename_module(definition, file_name, &mut files),
    };
    let advice = if sections::is_wasm(&module.bytes) {
        "publish its module with `wasmcontroller push`, and name that in the rule"
    } else {
        "make its script smaller, or apply its CRDs on their own"
    };
    let (source_maps, imported) = module.imports.into_iter().partition(|(path, _)| imports::is_source_map(path));
    let mut code = Files::from([(key, blob.bytes.clone())]);
    add_imports(definition, imported, &files, &mut code)?;
    let packed = with_code(apply, &definition.name, &files, &code).map_err(|size| too_large(size, advice))?;

    // Source maps only improve error messages, so they go along only where they make no difference to applying.
    if !source_maps.is_empty()
        && add_imports(definition, source_maps, &files, &mut code).is_ok()
        && let Ok(with_maps) = with_code(apply, &definition.name, &files, &code)
        && (apply == Apply::ServerSide || with_maps.needs_server_side == packed.needs_server_side)
    {
        return Ok(with_maps);
    }
    Ok(packed)
}

/// Adds each imported file to `code`, under its key. `files` has the CRDs already, which a script may import too.
fn add_imports(definition: &Definition, imported: Imports, files: &Files, code: &mut Files) -> Result<(), Error> {
    for (path, bytes) in imported.into_iter().filter(|(path, _)| !files.contains_key(path)) {
        let key = imports::config_map_key(&path);
        let cause = if !is_valid_key(&key) {
            "a file in a ConfigMap can be named only with letters, digits, `-`, `_` and `.`: rename it".to_owned()
        } else if code.insert(key.clone(), bytes).is_some() {
            format!("in a ConfigMap this file and another would both be named {key}: rename one")
        } else {
            continue;
        };
        return Err(Error::invalid(definition.source.0.display_name(&path), cause));
    }
    Ok(())
}

/// The key under which the unedited rule will find its module, if that is a valid key for a ConfigMap.
fn matching_module_key<'a>(definition: &'a Definition, file_name: &'a str) -> Option<&'a str> {
    let key = if definition.source.0.embedded_module.is_some() {
        // An embedded rule's `module` is ignored until now, so it may name anything, such as a source file.
        Some(definition.rule.module.as_str()).filter(|module| module.ends_with(".wasm"))?
    } else {
        file_name
    };
    is_valid_key(key).then_some(key)
}

fn is_valid_key(key: &str) -> bool {
    // A key may have 253 characters, and `.gz` may be added to this one.
    (1..=250).contains(&key.len()) && key.chars().all(is_allowed_in_key) && !key.starts_with("..")
}

/// Names the module after the rule, rewrites the rule in `files` to match, and returns the new name.
fn rename_module(definition: &Definition, file_name: &str, files: &mut Files) -> String {
    let mut extension = file::without_gz(file_name).rsplit('.').next().unwrap_or_default().to_owned();
    extension.retain(is_allowed_in_key);
    let key = format!("{}.{extension}", definition.name);
    set_module(definition, &key, files);
    key
}

fn set_module(definition: &Definition, module: &str, files: &mut Files) {
    let mut rule = definition.rule_as_written.clone();
    rule["module"] = module.into();
    files.insert(RULE_FILE.into(), yaml::write(&rule).into());
}

fn is_allowed_in_key(character: char) -> bool {
    character.is_ascii_alphanumeric() || "-._".contains(character)
}

/// The ConfigMap of `files` and `code`, which is the module and its imports. The code is compressed if that helps.
fn with_code(apply: Apply, name: &str, files: &Files, code: &Files) -> Result<Packed, TooLarge> {
    let with = |code: Files| to_config_map(name, &files.clone().into_iter().chain(code).collect());
    let allows_client_side = |packed: &Result<Packed, TooLarge>| packed.as_ref().is_ok_and(|it| !it.needs_server_side);
    let compress = |(key, bytes): (String, Bytes)| {
        if file::is_gzip(&bytes) { (key, bytes) } else { (format!("{key}.gz"), gzip(&bytes)) }
    };

    let as_it_is = with(code.clone());
    if allows_client_side(&as_it_is) || (apply == Apply::ServerSide && as_it_is.is_ok()) {
        return as_it_is;
    }
    let compressed = with(code.clone().into_iter().map(compress).collect());
    if as_it_is.is_err() || allows_client_side(&compressed) { compressed } else { as_it_is }
}

fn to_config_map(name: &str, files: &Files) -> Result<Packed, TooLarge> {
    let bytes = files.values().map(Bytes::len).sum();
    if bytes > CONFIG_MAP_BYTES {
        return Err(TooLarge { bytes });
    }
    let mut config_map =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "labels": {RULE_LABEL: "true"}}});
    for (name, bytes) in files {
        match str::from_utf8(bytes) {
            Ok(text) if !text.contains('\0') => config_map["data"][name] = text.into(),
            _ => config_map["binaryData"][name] = BASE64_STANDARD.encode(bytes).into(),
        }
    }
    let needs_server_side = last_applied_bytes(&config_map) > ANNOTATION_BYTES;
    Ok(Packed { config_map, needs_server_side })
}

/// The size of the object in kubectl's `last-applied-configuration` annotation.
fn last_applied_bytes(object: &Value) -> usize {
    let json = object.to_string();
    // Go's JSON encoder writes each of these as \uXXXX, which is up to five bytes longer.
    let escapes = ['<', '>', '&', '\u{2028}', '\u{2029}'].map(|escaped| json.matches(escaped).count());
    json.len() + 5 * escapes.iter().sum::<usize>()
}

pub(crate) fn gzip(bytes: &[u8]) -> Bytes {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).expect("writing to memory cannot fail").into()
}
