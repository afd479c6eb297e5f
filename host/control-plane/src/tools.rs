//! Programs at pinned versions, installed from conda-forge on first use.

use std::{
    env,
    io::ErrorKind,
    path::{self, Path, PathBuf},
    process::{Command, Stdio},
};

use crate::{Error, install, path_from_env};

pub const KUBERNETES: Tool =
    Tool::new("kubernetes-1.34.3", &["kubernetes-server=1.34.3", "kubernetes-client=1.34.3", "etcd=3.4.16"]);
pub const HELM: Tool = Tool::new("helm-4.2.0", &["kubernetes-helm=4.2.0"]);
pub const ACTIONLINT: Tool = Tool::new("actionlint-1.7.12", &["actionlint=1.7.12", "shellcheck=0.11.0"]);
pub const ORAS: Tool = Tool::new("oras-1.2.3", &["oras=1.2.3"]);
/// The two store signatures in different places, and use some types of key in different ways.
pub const COSIGN_2: Tool = Tool::new("cosign-2.5.0", &["cosign=2.5.0"]);
pub const COSIGN_3: Tool = Tool::new("cosign-3.0.4", &["cosign=3.0.4"]);
pub const RABBITMQ: Tool = Tool::new("rabbitmq-4.2.5", &["rabbitmq-server=4.2.5", "erlang=27.3.4"]);
pub const GO: Tool = Tool::new("go-1.26.3", &["go-nocgo=1.26.3"]);
pub const NODE: Tool = Tool::new("nodejs-22.22.3", &["nodejs=22.22.3"]);
pub const PYTHON: Tool = Tool::new("python-3.11.17", &["python=3.11.17"]);
pub const RUST: Tool = Tool::new("rust-1.96.0", &["rust=1.96.0", "rust-std-wasm32-unknown-unknown=1.96.0"]);

/// A set of conda-forge packages that are installed together, in `CACHE/tools/NAME`.
pub struct Tool<'a> {
    name: &'a str,
    packages: &'a [&'a str],
}

impl<'a> Tool<'a> {
    pub const fn new(name: &'a str, packages: &'a [&'a str]) -> Self {
        Self { name, packages }
    }

    /// The path of one of the tool's programs. Installs the tool if the cache lacks it.
    pub fn program(&self, cache: &Path, program: &str) -> Result<PathBuf, Error> {
        let bin = self.install(cache, Path::new("micromamba"))?.join("bin");
        find_program(&bin, program)
            .ok_or_else(|| Error::NoProgram { program: program.to_owned(), place: bin.display().to_string() })
    }

    fn install(&self, cache: &Path, micromamba: &Path) -> Result<PathBuf, Error> {
        install::once(cache, self.name, self.packages, |installation| {
            let flags = ["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"];
            let mut create = Command::new(micromamba);
            create.args(flags).arg(installation.prefix).args(self.packages);
            match installation.run(&mut create) {
                Err(Error::Io { cause, .. }) if cause.kind() == ErrorKind::NotFound => {
                    Err(Error::NoMicromamba { tool: self.name.to_owned() })
                }
                outcome => outcome,
            }
        })
    }
}

/// The path of etcd, kube-apiserver, kube-controller-manager or kubectl. It is in `$KUBEBUILDER_ASSETS` if that is
/// set, and is otherwise the pinned version.
pub fn kubernetes(cache: &Path, program: &str) -> Result<PathBuf, Error> {
    let Some(assets) = path_from_env("KUBEBUILDER_ASSETS") else {
        return KUBERNETES.program(cache, program);
    };
    find_program(&assets, program).ok_or_else(|| Error::NoProgram {
        program: program.to_owned(),
        place: format!("{}, which KUBEBUILDER_ASSETS names", assets.display()),
    })
}

/// A folder for `KUBEBUILDER_ASSETS`, with another version of the servers, and the pinned kubectl and etcd.
pub fn other_kubernetes(cache: &Path, version: &str) -> Result<PathBuf, Error> {
    let (name, server) = (format!("kubernetes-server-{version}"), format!("kubernetes-server={version}"));
    let mut packages = KUBERNETES.packages.to_vec();
    packages.retain(|package| !package.starts_with("kubernetes-server="));
    packages.push(&server);
    let mut folder = Tool::new(&name, &packages).program(cache, "kube-apiserver")?;
    folder.pop();
    Ok(folder)
}

fn find_program(folder: &Path, program: &str) -> Option<PathBuf> {
    path::absolute(folder.join(program)).ok().filter(|path| path.is_file())
}

/// A Rust toolchain that can build for `wasm32-unknown-unknown`.
pub struct GuestRust {
    pub cargo: PathBuf,
    pub rustc: PathBuf,
}

impl GuestRust {
    /// Returns the user's own toolchain if it has that target. Otherwise installs and returns the pinned one.
    pub fn find(cache: &Path) -> Result<Self, Error> {
        let rustc = path_from_env("RUSTC").unwrap_or_else(|| "rustc".into());
        if has_wasm_target(&rustc) {
            return Ok(Self { cargo: path_from_env("CARGO").unwrap_or_else(|| "cargo".into()), rustc });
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
    let mut command = Command::new(rustc);
    command.args(["--print", "target-libdir", "--target", "wasm32-unknown-unknown"]).stdin(Stdio::null());
    let Ok(output) = command.output() else { return false };
    // rustc prints where the target's standard library would be, whether or not it is installed.
    let library_dir = String::from_utf8_lossy(&output.stdout);
    Path::new(library_dir.trim()).is_dir()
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
        for (name, text) in files {
            fs::write(prefix.join(name), text).unwrap();
        }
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
        for leftover in [("partly-written", ""), (RECEIPT, "tool=0")] {
            let cache = cache_with(&[leftover]);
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
