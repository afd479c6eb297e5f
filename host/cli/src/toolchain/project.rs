//! Reads and checks a controller's folder before it is built, when its module may not exist yet.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Result, ensure};
use wasmcontroller_bundle::{CRD_FILE, Error, RULE_FILE, Source, embed};
use wasmcontroller_core::{rule::Rule, text, yaml};

use super::{is_module_name, read};
use crate::terminal::printable;

const EMPTY_MODULE: &[u8] = b"\0asm\x01\0\0\0";

pub struct Project {
    pub dir: PathBuf,
    pub rule: Arc<Rule>,
    name: String,
    rule_yaml: Vec<u8>,
    crd_yaml: Option<Vec<u8>>,
}

impl Project {
    /// Checks the rule and the CRDs as the host will, so that a mistake in them is reported before any compiling.
    pub fn read(dir: &Path) -> Result<Self> {
        ensure!(dir.is_dir(), "{} is not a folder", printable(dir));
        // This fails on files that are missing, too large or not regular files.
        let source = Source::from_path(dir)?;
        let (rule_file, crd_file) = (dir.join(RULE_FILE), dir.join(CRD_FILE));
        let rule_yaml = read_yaml(&rule_file)?;
        let rule = Arc::new(Rule::parse(&printable(&rule_file), &rule_yaml)?);
        let name = rule.name.clone().unwrap_or_else(|| source.default_name().to_owned());
        ensure!(text::is_dns_label(&name), "{}: set `name`, as {name:?} is not a DNS label", printable(&rule_file));

        let crd_yaml = if crd_file.symlink_metadata().is_ok() { Some(read_yaml(&crd_file)?) } else { None };
        let misnamed = dir.join("crd.yml");
        ensure!(
            crd_yaml.is_some() || !misnamed.exists(),
            "{}: this file must be named {CRD_FILE}",
            printable(&misnamed)
        );
        let project = Self { dir: dir.to_owned(), rule, name, rule_yaml, crd_yaml };
        project.check_definition()?;
        Ok(project)
    }

    /// The host's checks need a module, so this runs them on an empty module with the rule and CRDs embedded in it.
    fn check_definition(&self) -> Result<()> {
        let scratch = tempfile::tempdir()?;
        let empty_module = scratch.path().join(format!("{}.wasm", self.name));
        fs::write(&empty_module, self.embed_rule_and_crds(EMPTY_MODULE)?)?;
        let (Error::Invalid(mut error) | Error::Unavailable(mut error)) =
            match Source::from_path(&empty_module)?.define() {
                Ok(_) => return Ok(()),
                Err(error) => error,
            };
        // The error is located in a copy that is embedded in the temporary module. Point at the user's own file.
        if let Some(name) = [RULE_FILE, CRD_FILE].into_iter().find(|name| error.file.ends_with(name)) {
            error.file = printable(&self.dir.join(name));
        }
        Err(error.into())
    }

    pub fn is_javascript(&self) -> bool {
        [".js", ".mjs", ".cjs", ".ts", ".mts", ".cts"].iter().any(|extension| self.rule.module.ends_with(extension))
    }

    /// The file that the rule's `module` names, if that is a .wasm beside the rule. Otherwise NAME.wasm beside the
    /// rule.
    pub fn default_output(&self) -> PathBuf {
        let module = &self.rule.module;
        let is_beside_rule = is_module_name(module) && !module.contains(['/', ':']);
        self.dir.join(if is_beside_rule { module.clone() } else { format!("{}.wasm", self.name) })
    }

    /// Makes a self-contained module, which carries rule.yaml and crd.yaml.
    pub fn embed_rule_and_crds(&self, code: &[u8]) -> Result<Vec<u8>> {
        Ok(embed(code, &self.rule_yaml, self.crd_yaml.as_deref())?)
    }
}

/// Reads a YAML file and converts it to UTF-8 from the encoding that it was saved in.
fn read_yaml(path: &Path) -> Result<Vec<u8>> {
    let limit = wasmcontroller_core::limits::FILE_BYTES;
    let fits = path.metadata().is_ok_and(|file| file.is_file() && file.len() <= limit as u64);
    ensure!(fits, "{} must be a file of at most {} MiB", printable(path), limit >> 20);
    Ok(yaml::decode(&printable(path), &read(path)?)?.into_owned().into_bytes())
}
