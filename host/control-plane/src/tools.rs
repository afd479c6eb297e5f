//! Programs at pinned versions, installed from conda-forge on first use.

use std::{
    env,
    io::ErrorKind,
    path::{self, Path, PathBuf},
    process::{Command, Stdio},
};

use crate::{Error, install, path_variable};

pub const KUBERNETES: Tool =
    Tool::new("kubernetes-1.34.3", &["kubernetes-server=1.34.3", "kubernetes-client=1.34.3", "etcd=3.4.16"]);
pub const HELM: Tool = Tool::new("helm-4.2.0", &["kubernetes-helm=4.2.0"]);
pub const ORAS: Tool = Tool::new("oras-1.2.3", &["oras=1.2.3"]);
/// For promtool.
pub const PROMETHEUS: Tool = Tool::new("prometheus-2.34.0", &["prometheus=2.34.0"]);
pub const GO: Tool = Tool::new("go-1.26.3", &["go-nocgo=1.26.3"]);
pub const NODE: Tool = Tool::new("nodejs-22.22.3", &["nodejs=22.22.3"]);
pub const PYTHON: Tool = Tool::new("python-3.11.17", &["python=3.11.17"]);
pub const RUST: Tool = Tool::new("rust-1.96.0", &["rust=1.96.0", "rust-std-wasm32-unknown-unknown=1.96.0"]);

/// Some conda-forge packages, kept together in `CACHE/tools/NAME`.
pub struct Tool {
    name: &'static str,
    packages: &'static [&'static str],
}

impl Tool {
    pub const fn new(name: &'static str, packages: &'static [&'static str]) -> Self {
        Self { name, packages }
    }

    /// The path of one of the tool's programs. Installs the tool if the cache lacks it.
    pub fn program(&self, cache: &Path, program: &str) -> Result<PathBuf, Error> {
        let bin = self.install(cache, Path::new("micromamba"))?.join("bin");
        existing(&bin, program, || bin.display().to_string())
    }

    fn install(&self, cache: &Path, micromamba: &Path) -> Result<PathBuf, Error> {
        install::once(cache, self.name, self.packages, |installation| {
            let flags = ["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"];
            match installation.run(Command::new(micromamba).args(flags).arg(installation.prefix).args(self.packages)) {
                Err(Error::Io { cause, .. }) if cause.kind() == ErrorKind::NotFound => {
                    Err(Error::NoMicromamba { tool: self.name.to_owned() })
                }
                outcome => outcome,
            }
        })
    }
}

/// etcd, kube-apiserver, kube-controller-manager or kubectl: from `$KUBEBUILDER_ASSETS` if that is set, else pinned.
pub fn kubernetes(cache: &Path, program: &str) -> Result<PathBuf, Error> {
    match path_variable("KUBEBUILDER_ASSETS") {
        Some(assets) => existing(&assets, program, || format!("{}, which KUBEBUILDER_ASSETS names", assets.display())),
        None => KUBERNETES.program(cache, program),
    }
}

fn existing(folder: &Path, program: &str, place: impl FnOnce() -> String) -> Result<PathBuf, Error> {
    let found = path::absolute(folder.join(program)).ok().filter(|path| path.is_file());
    found.ok_or_else(|| Error::NoProgram { program: program.to_owned(), place: place() })
}

/// A Rust toolchain that can build for `wasm32-unknown-unknown`.
pub struct GuestRust {
    pub cargo: PathBuf,
    pub rustc: PathBuf,
}

impl GuestRust {
    /// The user's own toolchain if it has the target, else the pinned one.
    pub fn find(cache: &Path) -> Result<Self, Error> {
        let rustc = path_variable("RUSTC").unwrap_or_else(|| "rustc".into());
        if has_wasm_target(&rustc) {
            return Ok(Self { cargo: path_variable("CARGO").unwrap_or_else(|| "cargo".into()), rustc });
        }
        Ok(Self { cargo: RUST.program(cache, "cargo")?, rustc: RUST.program(cache, "rustc")? })
    }

    /// `CARGO` and `RUSTC`, for [`Command::envs`].
    pub fn variables(&self) -> [(&'static str, &Path); 2] {
        [("CARGO", &self.cargo), ("RUSTC", &self.rustc)]
    }

    /// This toolchain's cargo, set up to find this toolchain's rustdoc, clippy and rustfmt too.
    pub fn cargo(&self) -> Command {
        let mut command = Command::new(&self.cargo);
        command.envs(self.variables());
        let bin = self.cargo.parent().filter(|bin| bin.is_absolute()).map(Path::to_owned);
        let inherited = env::var_os("PATH").unwrap_or_default();
        if let Ok(path) = env::join_paths(bin.into_iter().chain(env::split_paths(&inherited))) {
            command.env("PATH", path);
        }
        command
    }
}

fn has_wasm_target(rustc: &Path) -> bool {
    Command::new(rustc)
        .args(["--print", "target-libdir", "--target", "wasm32-unknown-unknown"])
        .stdin(Stdio::null())
        .output()
        .is_ok_and(|output| Path::new(String::from_utf8_lossy(&output.stdout).trim()).is_dir())
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::install::RECEIPT;

    const TOOL: Tool = Tool::new("tool-1", &["tool=1"]);

    fn cache_with(files: &[(&str, &str)]) -> tempfile::TempDir {
        let cache = tempfile::tempdir().unwrap();
        let prefix = cache.path().join("tools/tool-1");
        fs::create_dir_all(&prefix).unwrap();
        files.iter().for_each(|(name, text)| fs::write(prefix.join(name), text).unwrap());
        cache
    }

    #[test]
    fn an_installed_tool_needs_no_micromamba() {
        let cache = cache_with(&[(RECEIPT, "tool=1")]);
        assert_eq!(
            TOOL.install(cache.path(), &cache.path().join("absent")).unwrap(),
            cache.path().join("tools/tool-1")
        );
    }

    #[test]
    fn an_unfinished_or_different_installation_is_started_again() {
        for left in [("half", ""), (RECEIPT, "tool=0")] {
            let cache = cache_with(&[left]);
            let error = TOOL.install(cache.path(), &cache.path().join("absent")).unwrap_err();
            assert!(error.to_string().starts_with("installing tool-1 needs micromamba"), "{error}");
            assert!(!cache.path().join("tools/tool-1").exists());
        }
    }

    #[test]
    fn a_failed_installation_leaves_no_receipt() {
        let cache = cache_with(&[]);
        assert!(matches!(TOOL.install(cache.path(), Path::new("false")), Err(Error::Install { .. })));
        assert!(!cache.path().join("tools/tool-1").join(RECEIPT).exists());
    }
}
