//! Users' objects, from files and folders to addressed values.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use serde_json::{Value, json};
pub(crate) use wasmcontroller_core::model::drop_server_metadata;
use wasmcontroller_core::{
    hook::response,
    json,
    k8s::{kind::Address, object::Meta},
    limits, text,
    yaml::{self, Document, SourceError},
};

use crate::catalog::Catalog;

/// The objects of a file, of a folder's YAML and JSON files, or of standard input if the path is `-`.
pub fn read_objects(path: &Path) -> Result<Vec<Document>, SourceError> {
    if path == Path::new("-") {
        return yaml::objects("stdin", &read_limited(path, Ok(io::stdin()), limits::FILE_BYTES)?);
    }
    // A controller's own folder may be given, for its sample parent.
    let is_manifest = |file: &PathBuf| !file.ends_with("rule.yaml");
    let files =
        if path.is_dir() { data_files(path)?.into_iter().filter(is_manifest).collect() } else { vec![path.into()] };
    let objects = files.iter().map(|file| yaml::objects(&file.display().to_string(), &read_file(file)?));
    Ok(objects.collect::<Result<Vec<_>, _>>()?.concat())
}

/// The YAML and JSON files directly in a folder, sorted, without hidden ones.
pub(crate) fn data_files(folder: &Path) -> Result<Vec<PathBuf>, SourceError> {
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let entries = entries.map_err(|error| file_error(folder, error))?.into_iter();
    let visible = entries.filter(|entry| !entry.file_name().to_string_lossy().starts_with('.'));
    let is_data = |path: &PathBuf| {
        let extension = path.extension().unwrap_or_default();
        ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known)) && !path.is_dir()
    };
    let mut files: Vec<PathBuf> = visible.map(|entry| entry.path()).filter(is_data).collect();
    files.sort();
    Ok(files)
}

pub(crate) fn read_file(path: &Path) -> Result<Vec<u8>, SourceError> {
    read_up_to(path, limits::FILE_BYTES)
}

pub(crate) fn read_up_to(path: &Path, limit: usize) -> Result<Vec<u8>, SourceError> {
    read_limited(path, File::open(path), limit)
}

/// Reads one byte past the limit, which is enough for the parser to refuse the file.
fn read_limited(path: &Path, source: io::Result<impl Read>, limit: usize) -> Result<Vec<u8>, SourceError> {
    let mut bytes = Vec::new();
    let read = source.and_then(|source| source.take(limit as u64 + 1).read_to_end(&mut bytes));
    read.map(|_| bytes).map_err(|error| file_error(path, error))
}

pub(crate) fn file_error(path: &Path, cause: impl ToString) -> SourceError {
    SourceError::new(&path.display().to_string(), None, cause.to_string())
}

/// An object as the API server would take it in.
#[derive(Clone, Debug)]
pub(crate) struct Input {
    pub address: Address,
    pub value: Value,
}

/// Parsed only to say where metadata is of the wrong type.
#[derive(serde::Deserialize)]
struct Head {
    #[serde(rename = "metadata")]
    _metadata: Meta,
}

impl Input {
    /// `namespace` is for an object that names none.
    pub fn new(catalog: &Catalog, document: &Document, namespace: &str) -> Result<Self, SourceError> {
        let fault = |pointer: &str, cause: String| document.error_at(pointer, cause);
        let value = &document.value;
        if let Some(key) = ["apiVersion", "kind"].into_iter().find(|key| !value[key].is_string()) {
            return Err(fault("", format!("this object has no `{key}`")));
        }
        let (kind, metadata) = (catalog.kind_of(value), &value["metadata"]);
        let name = match &metadata["name"] {
            Value::String(name) if text::is_object_name(name) => name,
            Value::Null => return Err(fault("/metadata", format!("this {} has no metadata.name", kind.kind))),
            other => return Err(fault("/metadata/name", not_a("name", other))),
        };
        if !kind.is_built_in() && !is_dns_subdomain(name) {
            let cause = format!("{name:?} cannot be a name: it takes lower-case letters, digits, hyphens and dots");
            return Err(fault("/metadata/name", cause));
        }
        let namespace = match &metadata["namespace"] {
            own if own.is_null() || own == "" => namespace,
            Value::String(own) if text::is_dns_label(own) => own,
            other => return Err(fault("/metadata/namespace", not_a("namespace", other))),
        };
        let address = Address::new(&kind, Some(namespace), name);

        let mut content = json::into_map(value.clone());
        let mut metadata = json::into_map(content.remove("metadata").unwrap_or_default());
        json::drop_nulls(&mut metadata);
        metadata.retain(|key, _| key != "managedFields" && key != "namespace");
        document.parse::<Head>()?;
        if kind.is_built_in() {
            json::drop_nulls(&mut content);
        }
        if kind.group_kind() == ("", "Secret") {
            response::fold_string_data(&mut content).map_err(|cause| fault("/data", format!("{address}: {cause}")))?;
        }
        content.insert("metadata".into(), json!(metadata));
        let value = address.object_with(content);
        Ok(Self { address, value })
    }
}

fn is_dns_subdomain(name: &str) -> bool {
    let is_edge = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit();
    let is_part = |part: &str| {
        part.starts_with(is_edge) && part.ends_with(is_edge) && part.chars().all(|inner| is_edge(inner) || inner == '-')
    };
    name.len() <= 253 && name.split('.').all(is_part)
}

fn not_a(noun: &str, value: &Value) -> String {
    format!("{value} cannot be a {noun}{}", if value.is_string() { "" } else { "; put it in quotes" })
}

/// Removes and returns a key of an object.
pub(crate) fn take(object: &mut Value, key: &str) -> Option<Value> {
    object.as_object_mut()?.remove(key)
}
