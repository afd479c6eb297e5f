//! Holds a controller to what a tenant may do. [`wasmcontroller_core::tenant`] decides what that is.

use std::sync::Arc;

use wasmcontroller_core::tenant::{self, Refusal};

use crate::{CRD_FILE, Definition, Error, definition::read_rule};

impl Definition {
    /// Fails, and names the line, if it has anything that a tenant may not. `namespace` is the tenant's, if known.
    pub fn check_for_tenant(&self, namespace: Option<&str>) -> Result<(), Error> {
        let files = &self.source.0;
        if let Err(Refusal { pointer, message }) = tenant::check(&self.rule, namespace) {
            let (_, rule_yaml) = read_rule(files)?;
            return Err(rule_yaml.error_at(&pointer, message).into());
        }
        if !self.crds.is_empty() {
            let cause =
                "a tenant's controller may not have CRDs: have an administrator apply them, and remove this file";
            return Err(Error::invalid(files.display_name(CRD_FILE), cause));
        }
        Ok(())
    }

    /// The controller as it runs in a tenant's namespace. Its files, and so its revision, stay the same.
    pub fn for_tenant(self, namespace: &str) -> Result<Self, Error> {
        self.check_for_tenant(Some(namespace))?;
        Ok(Self { rule: Arc::new(tenant::confine(&self.rule, namespace)), ..self })
    }
}
