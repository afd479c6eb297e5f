//! A controller's files before they are understood.

use std::{collections::BTreeMap, fs, path::Path, sync::Arc};

use bytes::Bytes;
use serde_json::Value;
use wasmcontroller_core::{limits, text, yaml};

use crate::{
    CRD_FILE, Definition, Error, RULE_FILE, config_map, definition,
    file::{self, Blob},
    folder, sections,
};

/// A controller's files. Cloning and comparing are cheap, and equal sources define the same thing.
#[derive(Clone, Debug, PartialEq)]
pub struct Source(pub(crate) Arc<Files>);

#[derive(Debug, PartialEq)]
pub(crate) struct Files {
    pub origin: String,
    /// What comes before a file's name in a message.
    pub prefix: String,
    pub default_name: String,
    /// A file that cannot be read is an error only if the rule needs it.
    pub by_name: BTreeMap<String, Result<Blob, Error>>,
    /// The name and code of a self-contained module.
    pub own_module: Option<(String, Blob)>,
}

impl Source {
    /// Reads a folder (or its rule.yaml), a rule's ConfigMap manifest, or a self-contained module.
    pub fn from_path(path: &Path) -> Result<Self, Error> {
        let metadata = fs::metadata(path).map_err(|error| Error::io(path, &error))?;
        if metadata.is_dir() {
            return folder::read(path);
        }
        let name = name_of(path);
        if name == RULE_FILE {
            let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty());
            return folder::read(parent.unwrap_or(Path::new(".")));
        }
        let read = if metadata.is_file() { file::read } else { file::read_stream };
        let bytes = read(path, limits::MODULE_BYTES)?;
        if file::wasm_stem(&name).is_some() || sections::is_wasm(&bytes) || file::is_gzip(&bytes) {
            let cause = "this module has no rule inside; give the controller's folder, or the module that \
                         `wasmcontroller build` writes";
            return Self::from_module(path, bytes)?.ok_or_else(|| Error::invalid(path.display(), cause));
        }
        if [".js", ".mjs", ".cjs", ".ts", ".py"].iter().any(|extension| name.ends_with(extension)) {
            return Err(Error::invalid(path.display(), "this is a script; give the folder that has its rule.yaml"));
        }
        config_map::read_manifest(&shown(path), &bytes)
    }

    /// Takes a ConfigMap as the API server returns it.
    pub fn from_config_map(config_map: &Value) -> Self {
        let name = config_map["metadata"]["name"].as_str().unwrap_or_default();
        config_map::read(format!("ConfigMap {}", text::one_line(name)), config_map)
    }

    /// None if the module is sound but has no rule inside.
    pub(crate) fn from_module(path: &Path, bytes: Bytes) -> Result<Option<Self>, Error> {
        let origin = shown(path);
        let parts = sections::split(&origin, file::gunzip(&origin, bytes)?)?;
        let rule = match (parts.rule, &parts.crd) {
            (Some(rule), _) => rule,
            (None, Some(_)) => return Err(Error::invalid(origin, "the module is cut short: it has CRDs but no rule")),
            (None, None) => return Ok(None),
        };
        let name = name_of(path);
        let stem = file::wasm_stem(&name).unwrap_or(file::without_gz(&name));
        let files = [(RULE_FILE, Some(rule)), (CRD_FILE, parts.crd)];
        Ok(Some(Self(Arc::new(Files {
            prefix: format!("{origin}, "),
            origin,
            default_name: stem.to_owned(),
            by_name: files.into_iter().filter_map(|(name, bytes)| Some((name.into(), Ok(Blob::new(bytes?))))).collect(),
            own_module: Some((format!("{stem}.wasm"), Blob::new(parts.code))),
        }))))
    }

    /// "ConfigMap NAME", or the path.
    pub fn origin(&self) -> &str {
        &self.0.origin
    }

    /// The name of the ConfigMap, folder or module. It may be no DNS label.
    pub fn default_name(&self) -> &str {
        &self.0.default_name
    }

    /// The rule that these files mean, even if they do not load: `name` in rule.yaml, else the default name.
    ///
    /// None when rule.yaml is too broken to tell, or the name is no DNS label.
    pub fn rule_name(&self) -> Option<String> {
        let rule = peek(&self.0.get(RULE_FILE).ok()??.bytes)?;
        let name = match &rule["name"] {
            Value::Null => self.default_name(),
            name => name.as_str()?,
        };
        text::is_dns_label(name).then(|| name.to_owned())
    }

    /// Reads and checks the rule and its CRDs.
    pub fn define(&self) -> Result<Definition, Error> {
        definition::define(self)
    }
}

impl Files {
    pub fn get(&self, name: &str) -> Result<Option<&Blob>, Error> {
        self.by_name.get(name).map(|file| file.as_ref().map_err(Error::clone)).transpose()
    }

    pub fn place(&self, name: &str) -> String {
        format!("{}{}", self.prefix, text::one_line(name))
    }

    /// For a message about a file that is missing.
    pub fn listing(&self) -> String {
        listing(self.by_name.keys().cloned().collect())
    }
}

pub(crate) fn listing(names: Vec<String>) -> String {
    if names.is_empty() {
        return "there are no files".into();
    }
    format!("the files are: {}", text::clip(&names.join(", "), 400))
}

/// A rule as a map, unchecked.
pub(crate) fn peek(rule_yaml: &[u8]) -> Option<Value> {
    Some(yaml::read_one(RULE_FILE, rule_yaml).ok()?.value).filter(Value::is_object)
}

pub(crate) fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

pub(crate) fn shown(path: &Path) -> String {
    text::one_line(&path.to_string_lossy())
}
