//! A controller's files.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::PathBuf,
};

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{Kind, Offline, Test, api::TEST_LABEL, repository, yaml};

/// File names and contents. An array of pairs converts to this, and [`Files::with`] mixes text and bytes.
///
/// A rule would act on every test's parents, so rule.yaml is confined when it is put. It gains `namespaces`, unless
/// it has them; or, for a cluster-scoped parent, a selector for the label that the test puts on such objects. A rule
/// whose parent is in the test's own group, or that is on a private control plane, is left as it is.
#[derive(Clone, Default)]
pub struct Files(BTreeMap<String, Vec<u8>>);

impl Files {
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds or replaces a file.
    pub fn with(mut self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        self.0.insert(name.to_owned(), contents.as_ref().to_vec());
        self
    }

    pub fn without(mut self, name: &str) -> Self {
        self.0.remove(name);
        self
    }

    /// The rule, CRD and module of `examples/NAME`, compiled if need be. The rule loses its `name`, to take the test's.
    pub fn example(name: &str) -> Self {
        static BUILT: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
        let folder = repository().join("examples").join(name);
        let read = |file: &str| fs::read(folder.join(file)).unwrap_or_else(|error| panic!("{name}/{file}: {error}"));
        let rule = String::from_utf8(read("rule.yaml")).unwrap();
        let module = yaml(&rule)["module"].as_str().unwrap().to_owned();
        if module.contains(".wasm") {
            let mut built = BUILT.lock();
            if !built.contains(name) {
                Offline::new().with_toolchains().run(["build".as_ref(), folder.as_os_str()]).succeeds();
                built.insert(name.to_owned());
            }
        }
        let nameless: Vec<_> = rule.lines().map(|line| if line.starts_with("name:") { "" } else { line }).collect();
        let files = Self::new().with("rule.yaml", nameless.join("\n")).with(&module, read(&module));
        if folder.join("crd.yaml").exists() { files.with("crd.yaml", read("crd.yaml")) } else { files }
    }

    /// The files as they are written: with placeholders filled in, and the rule confined.
    pub(crate) fn prepare(self, test: &Test) -> BTreeMap<String, Vec<u8>> {
        let mut files = self.expanded(test);
        if let Some(rule) = files.get_mut("rule.yaml")
            && let Ok(text) = str::from_utf8(rule)
        {
            *rule = confine(test, text.to_owned()).into();
        }
        files
    }

    /// With placeholders filled in.
    pub(crate) fn expanded(self, test: &Test) -> BTreeMap<String, Vec<u8>> {
        let expand = |(name, contents): (String, Vec<u8>)| match str::from_utf8(&contents) {
            Ok(text) if !name.ends_with(".wasm") => (name, test.expand(text).into()),
            _ => (name, contents),
        };
        self.0.into_iter().map(expand).collect()
    }
}

/// Every controller folder that must have passing cases, ready to run: the examples, and those in tests/controllers.
pub fn controllers_with_cases() -> Vec<PathBuf> {
    // Its module takes minutes to compile in a debug build. Its Go tests check it natively.
    const TOO_LARGE: &str = "helm-chart";
    let mut found = Vec::new();
    for place in ["examples", "tests/controllers"] {
        for entry in fs::read_dir(repository().join(place)).unwrap().map(Result::unwrap) {
            if entry.file_name() == TOO_LARGE {
                continue;
            }
            let Ok(rule) = fs::read_to_string(entry.path().join("rule.yaml")) else { continue };
            let module = yaml(&rule)["module"].as_str().unwrap().to_owned();
            if module.ends_with(".py") {
                Offline::new().with_toolchains().run(["engine", "install", "python"]).succeeds();
            } else if module.contains(".wasm") {
                Files::example(entry.file_name().to_str().unwrap());
            }
            found.push(entry.path());
        }
    }
    found.sort();
    found
}

impl<T: AsRef<[u8]>, const N: usize> From<[(&str, T); N]> for Files {
    fn from(pairs: [(&str, T); N]) -> Self {
        pairs.into_iter().fold(Self::new(), |files, (name, contents)| files.with(name, contents))
    }
}

impl From<&Files> for Files {
    fn from(files: &Files) -> Self {
        files.clone()
    }
}

fn confine(test: &Test, text: String) -> String {
    let Ok(mut rule @ Value::Object(_)) = serde_saphyr::from_str(&text) else { return text };
    let Some(api_version) = rule["parent"]["apiVersion"].as_str() else { return text };
    if test.is_private || api_version.starts_with(&test.group) || rule.get("namespaces").is_some() {
        return text;
    }
    let parent = rule["parent"]["kind"].as_str().and_then(|kind| test.cluster.resource(Kind::of(api_version, kind)));
    if parent.is_some_and(|parent| !parent.namespaced) {
        rule["parent"]["labelSelector"]["matchLabels"][TEST_LABEL] = test.namespace().into();
        return format!("{rule:#}");
    }
    rule["namespaces"] = json!(*test.namespaces.lock());
    // Adding a line keeps the others' numbers, which errors quote. Not every layout allows it.
    let extended = format!("{text}\nnamespaces: {}\n", rule["namespaces"]);
    if serde_saphyr::from_str::<Value>(&extended).is_ok_and(|parsed| parsed == rule) {
        extended
    } else {
        format!("{rule:#}")
    }
}
