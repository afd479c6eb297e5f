use std::{io, path::Path};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no home folder: set WASMCONTROLLER_CACHE_DIR")]
    NoHome,
    #[error(
        "installing {tool} needs micromamba, which is not on PATH: \
         see https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html"
    )]
    NoMicromamba { tool: String },
    #[error(
        "{program} is not on PATH, and there is no apt-get to download Debian's package of it with: \
         install it some other way, and put it on PATH as {program}"
    )]
    NoApt { program: String },
    #[error("could not install {tool}:\n{output}")]
    Install { tool: String, output: String },
    #[error("there is no {program} in {place}")]
    NoProgram { program: String, place: String },
    #[error("{program} {what}. Its log ends:\n{log}")]
    Server { program: String, what: String, log: String },
    #[error("cannot {action}: {cause}")]
    Io { action: String, cause: io::Error },
    #[error("cannot make a certificate: {0}")]
    Certificate(#[from] rcgen::Error),
    #[error("cannot set up TLS: {0}")]
    Tls(#[from] rustls::Error),
}

/// For `map_err`: says what could not be done to which file.
pub(crate) fn cannot(verb: &str, path: impl AsRef<Path>) -> impl FnOnce(io::Error) -> Error {
    let action = format!("{verb} {}", path.as_ref().display());
    |cause| Error::Io { action, cause }
}
