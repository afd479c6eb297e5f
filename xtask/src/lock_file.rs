//! Checks that Cargo.lock has one version of wasmtime and of cranelift. A second adds minutes to every clean build.

use std::{collections::BTreeMap, fs};

use anyhow::{Result, ensure};

use crate::shell::root;

pub fn check() -> Result<()> {
    check_text(&fs::read_to_string(root().join("Cargo.lock"))?)
}

fn check_text(lock_file: &str) -> Result<()> {
    let mut versions = BTreeMap::<&str, Vec<&str>>::new();
    for package in lock_file.split("[[package]]") {
        // A package with no source is in this repository, as the shims in host/sandbox/one-wasmtime are.
        let (Some(name), Some(version), Some(_)) =
            (field(package, "name"), field(package, "version"), field(package, "source"))
        else {
            continue;
        };
        if name.starts_with("wasmtime") || name.starts_with("cranelift") {
            versions.entry(name).or_default().push(version);
        }
    }
    for name in ["wasmtime", "cranelift-codegen"] {
        ensure!(versions.contains_key(name), "found no {name} in Cargo.lock");
    }

    versions.retain(|_, versions| versions.len() > 1);
    ensure!(
        versions.is_empty(),
        "Cargo.lock has several versions of {versions:?}. docs/development.md says how to keep to one wasmtime"
    );
    Ok(())
}

/// The value in the line `KEY = "VALUE"`.
fn field<'a>(package: &'a str, key: &str) -> Option<&'a str> {
    package.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(" = \"")?.strip_suffix('"'))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn published(name: &str, version: &str) -> String {
        format!("[[package]]\nname = \"{name}\"\nversion = \"{version}\"\nsource = \"registry\"\n\n")
    }

    fn one_of_each() -> String {
        published("wasmtime", "48.0.0") + &published("cranelift-codegen", "0.135.0")
    }

    #[test]
    fn a_shim_and_two_versions_of_another_crate_are_allowed() {
        let shim = "[[package]]\nname = \"wasmtime\"\nversion = \"47.0.0\"\n\n";
        check_text(&(one_of_each() + shim + &published("syn", "2.0.0") + &published("syn", "3.0.0"))).unwrap();
    }

    #[test]
    fn a_second_wasmtime_or_cranelift_is_named() {
        for name in ["wasmtime", "cranelift-codegen"] {
            let error = check_text(&(one_of_each() + &published(name, "0.1.0"))).unwrap_err().to_string();
            assert!(error.contains(&format!("several versions of {{\"{name}\"")), "{error}");
        }
    }

    #[test]
    fn a_file_that_cannot_be_understood_does_not_pass() {
        assert_eq!(check_text("").unwrap_err().to_string(), "found no wasmtime in Cargo.lock");
    }
}
