//! The commands that the smoke test runs, as the README and the manual print them.

use std::fs;

use anyhow::{Context, Result, anyhow};

use super::footprint::TENANT_NAMESPACE;
use crate::shell::root;

/// What the manual writes for the user's own repository.
const EXAMPLE_REPOSITORY: &str = "registry.example.com/wasmcontroller";

pub struct Manual {
    pub tutorial: String,
    pub install: String,
    pub first_controller: String,
    pub apply_first_controller: String,
    pub install_plain_manifest: String,
    add_controller: String,
    pub upgrade: String,
    pub turn_on_tenants: String,
    pub add_tenant: String,
    pub tenants_controller: String,
    pub run_tenants_controller: String,
    pub turn_on_shards: String,
    pub uninstall: String,
    pub uninstall_plain_manifest: String,
}

impl Manual {
    /// Fails if a section has gained or lost a block, so that none goes untested.
    pub fn read(repository: &str) -> Result<Self> {
        let page = |name| anyhow::Ok(fs::read_to_string(root().join(name))?.replace(EXAMPLE_REPOSITORY, repository));
        let (readme, installing) = (page("README.md")?, page("docs/install.md")?);

        let [_build, install] = blocks(&readme, "Install it on your cluster", "sh")?;
        let [first_controller] = blocks(&readme, "A controller", "yaml")?;
        let [apply_first_controller] = blocks(&readme, "A controller", "sh")?;
        let tutorial = blocks::<2>(&readme, "Tutorial", "sh")?.concat();
        let [same_install, install_plain_manifest] = blocks(&installing, "The host", "sh")?;
        anyhow::ensure!(install == same_install, "the README and docs/install.md install the host differently");
        let [add_controller] = blocks(&installing, "A controller's rights", "sh")?;
        let [upgrade] = blocks(&installing, "Upgrading", "sh")?;
        let [uninstall, uninstall_plain_manifest] = blocks(&installing, "Uninstalling", "sh")?;
        let tenants = page("docs/how-to/tenants.md")?.replace("team-a", TENANT_NAMESPACE);
        let [turn_on_tenants] = blocks(&tenants, "Turn it on", "sh")?;
        let [add_tenant] = blocks(&tenants, "Add a tenant", "sh")?;
        let [tenants_controller] = blocks(&tenants, "Run a controller", "yaml")?;
        let [run_tenants_controller] = blocks(&tenants, "Run a controller", "sh")?;
        let [turn_on_shards] = blocks(&page("docs/how-to/shard.md")?, "Turn it on", "sh")?;
        Ok(Self {
            turn_on_tenants,
            add_tenant,
            tenants_controller,
            run_tenants_controller,
            turn_on_shards,
            tutorial,
            install,
            first_controller,
            apply_first_controller,
            install_plain_manifest,
            add_controller,
            upgrade,
            uninstall,
            uninstall_plain_manifest,
        })
    }

    /// The commands that grant a controller its rights and apply it.
    pub fn add_controller(&self, folder: &str) -> String {
        self.add_controller.replace("CONTROLLER", folder)
    }
}

/// The fenced blocks of one language in one section of a page.
fn blocks<const COUNT: usize>(page: &str, heading: &str, language: &str) -> Result<[String; COUNT]> {
    let section = page.split("\n## ").find(|section| section.lines().next() == Some(heading));
    let fenced =
        section.with_context(|| format!("the manual has no section {heading:?}"))?.split("```").skip(1).step_by(2);
    let found: Vec<_> = fenced.filter_map(|block| block.strip_prefix(language)).map(str::to_owned).collect();
    found.try_into().map_err(|_| anyhow!("the smoke test expects {COUNT} {language} blocks under {heading:?}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_has_the_blocks_that_the_smoke_test_runs() {
        let manual = Manual::read("r.example/host").unwrap();
        assert!(manual.install.contains("image.repository=r.example/host"), "{}", manual.install);
        assert!(manual.add_controller("site").contains("wasmcontroller rbac site"));
    }
}
