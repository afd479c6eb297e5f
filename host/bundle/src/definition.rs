//! A rule and its CRDs, read and checked, and where its module is.

use std::sync::Arc;

use oci_client::Reference;
use serde_json::Value;
use wasmcontroller_core::{
    rule::Rule,
    text,
    yaml::{self, Document},
};

use crate::{
    CRD_FILE, Error, RULE_FILE, Source,
    file::{self, Blob},
    oci,
    source::Files,
};

#[derive(Clone, Debug)]
pub struct Definition {
    /// The rule's identity, a DNS label.
    pub name: String,
    pub rule: Arc<Rule>,
    pub crds: Vec<Value>,
    pub(crate) source: Source,
    /// The rule as it was written, without defaults.
    pub(crate) written: Value,
    pub(crate) location: Location,
}

#[derive(Clone, Debug)]
pub(crate) enum Location {
    /// Beside the rule, or around it.
    Here {
        name: String,
        blob: Blob,
    },
    ControllersDir(String),
    Registry(Reference),
}

impl Definition {
    /// Whether the module is `file:NAME.wasm`, which can change while the source does not.
    pub fn uses_controllers_dir(&self) -> bool {
        matches!(self.location, Location::ControllersDir(_))
    }

    /// Whether the module is `oci://REF`, the only kind that needs credentials.
    pub fn uses_registry(&self) -> bool {
        matches!(self.location, Location::Registry(_))
    }

    pub fn source(&self) -> &Source {
        &self.source
    }
}

pub fn define(source: &Source) -> Result<Definition, Error> {
    let files = &*source.0;
    let Some(rule_yaml) = files.get(RULE_FILE)? else {
        return Err(Error::invalid(&files.origin, format!("there is no {RULE_FILE}; {}", files.listing())));
    };
    let place = files.place(RULE_FILE);
    let rule = Rule::parse(&place, &rule_yaml.bytes)?;
    let document = yaml::read_one(&place, &rule_yaml.bytes)?;

    let name = rule.name.clone().unwrap_or_else(|| files.default_name.clone());
    if !text::is_dns_label(&name) {
        let cause = format!(
            "the rule would be named {name:?}, which is not a DNS label; set `name` to up to 63 lower-case letters, \
             digits and hyphens"
        );
        return Err(Error::invalid(place, cause));
    }
    Ok(Definition {
        name,
        location: locate(files, &rule.module, &document)?,
        crds: crds(files)?,
        rule: Arc::new(rule),
        source: source.clone(),
        written: document.value,
    })
}

fn locate(files: &Files, module: &str, rule: &Document) -> Result<Location, Error> {
    let fault = |cause: String| Error::from(rule.error_at("/module", cause));
    if let Some((name, blob)) = files.own_module.clone() {
        return Ok(Location::Here { name, blob });
    }
    if let Some(reference) = module.strip_prefix("oci://") {
        return oci::parse(reference).map(Location::Registry).map_err(fault);
    }
    if let Some(name) = module.strip_prefix("file:") {
        if !file::is_bare_name(name) || file::wasm_stem(name).is_none() {
            return Err(fault(format!("{module:?} must be file:NAME.wasm, a name in the controllers folder")));
        }
        return Ok(Location::ControllersDir(name.to_owned()));
    }
    if !file::is_bare_name(module) {
        return Err(fault(format!(
            "{module:?} must be the name of a file beside the rule, with no folder, or file:NAME.wasm, or oci://REF"
        )));
    }
    for name in file::module_names(module) {
        if let Some(blob) = files.get(&name)? {
            return Ok(Location::Here { name, blob: blob.clone() });
        }
    }
    let hint = if file::wasm_stem(module).is_some() { " (`wasmcontroller build` makes it)" } else { "" };
    Err(fault(format!("there is no {module}{hint}; {}", files.listing())))
}

fn crds(files: &Files) -> Result<Vec<Value>, Error> {
    let Some(crd_yaml) = files.get(CRD_FILE)? else {
        if files.by_name.contains_key("crd.yml") {
            return Err(Error::invalid(files.place("crd.yml"), format!("this file must be named {CRD_FILE}")));
        }
        return Ok(Vec::new());
    };
    let mut crds: Vec<Value> = Vec::new();
    for object in yaml::objects(&files.place(CRD_FILE), &crd_yaml.bytes)? {
        let crd = &object.value;
        let name = crd["metadata"]["name"].as_str().unwrap_or_default();
        let (pointer, cause) = if crd["kind"] != "CustomResourceDefinition" {
            ("/kind", format!("{CRD_FILE} may hold only CustomResourceDefinitions, and this is a {}", crd["kind"]))
        } else if crd["apiVersion"] != "apiextensions.k8s.io/v1" {
            ("/apiVersion", "a CustomResourceDefinition's apiVersion must be apiextensions.k8s.io/v1".into())
        } else if !name.contains('.') || !name.split('.').all(text::is_dns_label) {
            ("/metadata/name", "a CustomResourceDefinition's name must be PLURAL.GROUP".into())
        } else if crds.iter().any(|earlier| earlier["metadata"]["name"] == name) {
            ("/metadata/name", format!("{name} is defined twice"))
        } else {
            crds.push(object.value);
            continue;
        };
        return Err(object.error_at(pointer, cause).into());
    }
    Ok(crds)
}
