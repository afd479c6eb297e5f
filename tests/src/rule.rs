//! Handing a rule to the host, and reading what it made of it.

use std::{fs, path::PathBuf};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::{Api, CONFIG_MAP, Files, Ref, Test};

pub struct Rule<'a> {
    pub name: String,
    /// The host's, or a tenant's.
    namespace: String,
    test: &'a Test,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RuleStatus {
    pub state: String,
    pub message: String,
    pub revision: String,
}

impl Test {
    /// The rule named `$RULE`. It does not exist until it is put.
    pub fn rule(&self) -> Rule<'_> {
        self.rule_named("$RULE")
    }

    /// Any other. Start its name with `$RULE`, so that its children's label is the test's alone.
    pub fn rule_named(&self, name: &str) -> Rule<'_> {
        Rule { name: self.expand(name), namespace: self.host_namespace.clone(), test: self }
    }
}

impl Rule<'_> {
    /// The rule of this name in a tenant's namespace. Its rule.yaml is put as it is written.
    pub fn of_tenant(self, tenant: &Api) -> Self {
        Self { namespace: tenant.namespace().to_owned(), ..self }
    }

    /// Creates or replaces the rule's ConfigMap.
    #[track_caller]
    pub fn put(&self, files: impl Into<Files>) -> Value {
        let metadata = json!({"namespace": self.namespace, "labels": {"wasmcontroller.dev/rule": "true"}});
        let mut config_map = CONFIG_MAP.object(&self.name, json!({"metadata": metadata}));
        let is_tenants = self.namespace != self.test.host_namespace;
        let files = if is_tenants { files.into().expanded(self.test) } else { files.into().prepare(self.test) };
        for (name, contents) in files {
            match str::from_utf8(&contents) {
                Ok(text) if !text.contains('\0') => config_map["data"][name] = text.into(),
                _ => config_map["binaryData"][name] = BASE64_STANDARD.encode(contents).into(),
            }
        }
        self.test.apply(config_map)
    }

    /// Deletes the ConfigMap, without waiting for its finalizers.
    #[track_caller]
    pub fn remove(&self) {
        self.test.delete(self.config_map());
    }

    pub fn config_map(&self) -> Ref {
        CONFIG_MAP.named(&self.name).in_namespace(&self.namespace)
    }

    /// Creates or replaces the rule's folder. Each file arrives whole, and rule.yaml last.
    pub fn put_folder(&self, files: impl Into<Files>) {
        let mut files: Vec<_> = files.into().prepare(self.test).into_iter().collect();
        files.sort_by_key(|(name, _)| name == "rule.yaml");
        let staged = tempfile::tempdir_in(self.test.dir()).unwrap();
        for (name, contents) in &files {
            fs::write(staged.path().join(name), contents).unwrap();
        }
        if !self.folder().exists() {
            return fs::rename(staged.keep(), self.folder()).unwrap();
        }
        for (name, _) in &files {
            fs::rename(staged.path().join(name), self.folder().join(name)).unwrap();
        }
        for entry in fs::read_dir(self.folder()).unwrap().map(Result::unwrap) {
            if files.iter().all(|(name, _)| entry.file_name() != **name) {
                fs::remove_file(entry.path()).unwrap();
            }
        }
    }

    pub fn remove_folder(&self) {
        fs::remove_dir_all(self.folder()).unwrap();
    }

    pub fn folder(&self) -> PathBuf {
        self.test.controllers_dir().join(&self.name)
    }

    /// What the host last reported. It outlives the host, so after a restart it may be the last run's.
    pub fn status(&self) -> Option<RuleStatus> {
        let status = self.test.find(self.status_config_map())?;
        let text = |key: &str| status["data"][key].as_str().unwrap_or_default().to_owned();
        Some(RuleStatus { state: text("state"), message: text("message"), revision: text("revision") })
    }

    pub fn status_config_map(&self) -> Ref {
        CONFIG_MAP.named(&format!("{}.status", self.name)).in_namespace(&self.namespace)
    }

    pub fn accepted_copy(&self) -> Ref {
        CONFIG_MAP.named(&format!("{}.accepted", self.name)).in_namespace(&self.namespace)
    }

    /// Waits for Running, Waiting, Held or Failed.
    #[track_caller]
    pub fn wait_for(&self, state: &str) -> RuleStatus {
        self.wait(&format!("to be {state}"), |status| status.state == state)
    }

    #[track_caller]
    pub fn wait_for_message(&self, text: &str) -> RuleStatus {
        let text = self.test.expand(text);
        self.wait(&format!("to say {text:?}"), |status| status.message.contains(&text))
    }

    /// Waits until another revision than that of `old` is running.
    #[track_caller]
    pub fn wait_for_new_revision(&self, old: &RuleStatus) -> RuleStatus {
        self.wait("to run a new revision", |status| status.state == "Running" && status.revision != old.revision)
    }

    #[track_caller]
    fn wait(&self, what: &str, good: impl Fn(&RuleStatus) -> bool) -> RuleStatus {
        let what = format!("the rule {} {what}", self.name);
        self.test.eventually(&what, || self.status(), |status| status.as_ref().is_some_and(&good)).unwrap()
    }
}
