//! A controller as a ConfigMap's manifest.

use std::{collections::BTreeMap, io::Write};

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};
use wasmcontroller_core::yaml;

use crate::{CRD_FILE, Definition, Error, RULE_FILE, RULE_LABEL, definition::Location, file, loader, sections};

/// What the API server allows a ConfigMap's values in all.
const CONFIG_MAP_BYTES: usize = 1 << 20;
/// What it allows an object's annotations, less room for the key and the namespace that kubectl adds.
const ANNOTATION_BYTES: usize = (256 << 10) - 256;

#[derive(Clone, Debug)]
pub struct Packed {
    pub config_map: Value,
    /// Plain `kubectl apply` keeps a copy in an annotation, and this one is too large for that.
    pub needs_server_side: bool,
}

type Files = BTreeMap<String, Bytes>;

/// Files go in byte for byte. The module is compressed only if that makes the ConfigMap easier to apply.
pub fn pack(definition: &Definition) -> Result<Packed, Error> {
    let source = &definition.source.0;
    let mut files = Files::new();
    for name in [RULE_FILE, CRD_FILE] {
        files.extend(source.get(name)?.map(|blob| (name.to_owned(), blob.bytes.clone())));
    }
    let mut packed = config_map(&definition.name, &files);
    let mut advice = "apply its CRDs on their own";

    if let (Location::Here { name, blob }, Ok(_)) = (&definition.location, &packed) {
        let code = loader::unwrap_module(&source.place(name), name, blob.bytes.clone())?;
        advice = if sections::is_wasm(&code.bytes) {
            "publish its module with `wasmcontroller push`, and name that in the rule"
        } else {
            "make its script smaller, or apply its CRDs on their own"
        };
        let key = module_key(definition, name, &mut files);
        let with = |key: &str, bytes: Bytes| {
            config_map(&definition.name, &files.clone().into_iter().chain([(key.to_owned(), bytes)]).collect())
        };
        packed = with(&key, blob.bytes.clone());
        if !file::is_gzip(&blob.bytes) && difficulty(&packed) > 0 {
            let compressed = with(&format!("{key}.gz"), gzip(&blob.bytes));
            if packed.is_err() || difficulty(&compressed) < difficulty(&packed) {
                packed = compressed;
            }
        }
    }
    packed.map_err(|size| {
        let cause = format!("it packs to {} KiB, and a ConfigMap holds 1024 KiB; {advice}", size.div_ceil(1024));
        Error::invalid(&source.origin, cause)
    })
}

/// The rule is rewritten only if no key can match its `module`.
fn module_key(definition: &Definition, stored_as: &str, files: &mut Files) -> String {
    let named = definition.rule.module.as_str();
    let key = match definition.source.0.own_module {
        Some(_) if named.ends_with(".wasm") => named,
        Some(_) => "",
        None => stored_as,
    };
    let allowed = |character: char| character.is_ascii_alphanumeric() || "-._".contains(character);
    if (1..=250).contains(&key.len()) && key.chars().all(allowed) && !key.starts_with("..") {
        return key.to_owned();
    }
    let extension: String =
        file::without_gz(stored_as).rsplit('.').next().unwrap_or_default().chars().filter(|c| allowed(*c)).collect();
    let mut rule = definition.written.clone();
    let key = format!("{}.{extension}", definition.name);
    rule["module"] = key.as_str().into();
    files.insert(RULE_FILE.into(), yaml::write(&rule).into());
    key
}

/// An error is the size of files that do not fit.
fn config_map(name: &str, files: &Files) -> Result<Packed, usize> {
    let size = files.values().map(Bytes::len).sum();
    if size > CONFIG_MAP_BYTES {
        return Err(size);
    }
    let mut config_map =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "labels": {RULE_LABEL: "true"}}});
    for (name, bytes) in files {
        match str::from_utf8(bytes) {
            Ok(text) if !text.contains('\0') => config_map["data"][name] = text.into(),
            _ => config_map["binaryData"][name] = BASE64_STANDARD.encode(bytes).into(),
        }
    }
    let copy = config_map.to_string();
    // Go writes each of these as \uXXXX.
    let escapes = copy.matches(['<', '>', '&', '\u{2028}', '\u{2029}']).count();
    Ok(Packed { needs_server_side: copy.len() + 5 * escapes > ANNOTATION_BYTES, config_map })
}

fn difficulty(packed: &Result<Packed, usize>) -> u8 {
    packed.as_ref().map_or(2, |packed| packed.needs_server_side.into())
}

pub(crate) fn gzip(bytes: &[u8]) -> Bytes {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).expect("writing to memory cannot fail").into()
}
