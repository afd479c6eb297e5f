//! A controller's folder, whose module may not exist yet.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Result, anyhow, ensure};
use wasmcontroller_bundle::{CRD_FILE, RULE_FILE, Source, embed};
use wasmcontroller_core::{rule::Rule, text, yaml};

use super::{is_module_name, read, shown};

const EMPTY_MODULE: &[u8] = b"\0asm\x01\0\0\0";

pub struct Project {
    pub dir: PathBuf,
    pub rule: Arc<Rule>,
    name: String,
    rule_yaml: Vec<u8>,
    crd_yaml: Option<Vec<u8>>,
}

impl Project {
    /// Checks the rule and the CRDs as the host will, so that a mistake in them costs no compile.
    pub fn read(dir: &Path) -> Result<Self> {
        ensure!(dir.is_dir(), "{} is not a folder", shown(dir));
        // This refuses files that are missing, too large or not plain files.
        let source = Source::from_path(dir)?;
        let (rule_file, crd_file) = (dir.join(RULE_FILE), dir.join(CRD_FILE));
        let rule_yaml = read_yaml(&rule_file)?;
        let rule = Arc::new(Rule::parse(&shown(&rule_file), &rule_yaml)?);
        let name = rule.name.clone().unwrap_or_else(|| source.default_name().to_owned());
        ensure!(text::is_dns_label(&name), "{}: set `name`, as {name:?} is not a DNS label", shown(&rule_file));

        let crd_yaml = crd_file.symlink_metadata().is_ok().then(|| read_yaml(&crd_file)).transpose()?;
        let misnamed = dir.join("crd.yml");
        ensure!(crd_yaml.is_some() || !misnamed.exists(), "{}: this file must be named {CRD_FILE}", shown(&misnamed));
        let project = Self { dir: dir.to_owned(), rule, name, rule_yaml, crd_yaml };
        project.check_definition()?;
        Ok(project)
    }

    /// A definition needs a module, so an empty one stands in for it.
    fn check_definition(&self) -> Result<()> {
        let scratch = tempfile::tempdir()?;
        let stand_in = scratch.path().join(format!("{}.wasm", self.name));
        fs::write(&stand_in, self.self_contained(EMPTY_MODULE)?)?;
        let Err(error) = Source::from_path(&stand_in)?.define() else { return Ok(()) };
        Err(anyhow!(error.to_string().replace(&format!("{}, ", shown(&stand_in)), &shown(&self.dir.join("")))))
    }

    pub fn is_javascript(&self) -> bool {
        [".js", ".mjs", ".cjs", ".ts", ".mts", ".cts"].iter().any(|extension| self.rule.module.ends_with(extension))
    }

    pub fn default_output(&self) -> PathBuf {
        let module = &self.rule.module;
        let is_beside_rule = is_module_name(module) && !module.contains(['/', ':']);
        self.dir.join(if is_beside_rule { module.clone() } else { format!("{}.wasm", self.name) })
    }

    pub fn self_contained(&self, code: &[u8]) -> Result<Vec<u8>> {
        Ok(embed(code, &self.rule_yaml, self.crd_yaml.as_deref())?)
    }
}

/// As UTF-8, however it was saved.
fn read_yaml(path: &Path) -> Result<Vec<u8>> {
    let limit = wasmcontroller_core::limits::FILE_BYTES;
    let fits = path.metadata().is_ok_and(|file| file.is_file() && file.len() <= limit as u64);
    ensure!(fits, "{} must be a file of at most {} MiB", shown(path), limit >> 20);
    Ok(yaml::decode(&shown(path), &read(path)?)?.into_owned().into_bytes())
}
