//! Why the sandbox could not start, or a module could not load.

use std::fmt;

use wasmcontroller_core::yaml::SourceError;

#[derive(Debug, thiserror::Error)]
#[error("cannot start the sandbox: {0}")]
pub struct StartError(String);

impl StartError {
    pub(crate) fn new(cause: impl fmt::Display) -> Self {
        Self(format!("{cause:#}"))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("cannot install the Python engine: {0}")]
pub struct InstallError(String);

impl InstallError {
    pub(crate) fn new(cause: impl fmt::Display) -> Self {
        Self(format!("{cause:#}"))
    }
}

/// One line that starts with the module's file name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct LoadError {
    message: String,
    transient: bool,
}

impl LoadError {
    /// Whether loading the same files again may work.
    pub fn is_transient(&self) -> bool {
        self.transient
    }

    pub(crate) fn new(file: &str, cause: impl fmt::Display) -> Self {
        SourceError::new(file, None, format!("{cause:#}")).into()
    }

    /// For a cause that names the file itself.
    pub(crate) fn located(message: String) -> Self {
        Self { message, transient: false }
    }

    pub(crate) fn transient(self) -> Self {
        Self { transient: true, ..self }
    }
}

impl From<SourceError> for LoadError {
    fn from(error: SourceError) -> Self {
        Self::located(error.to_string())
    }
}
