//! The error of every function in this crate.

use std::{fmt::Display, io, path::Path};

use wasmcontroller_core::{text, yaml::SourceError};

/// Why a controller could not be read or fetched. The text is one line: the file or reference, then why.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The controller must be edited. Trying again with the same files gives the same error.
    #[error(transparent)]
    Invalid(#[from] SourceError),
    /// Something that the controller needs cannot be read now, such as a file or a registry.
    #[error(transparent)]
    Unavailable(SourceError),
}

impl Error {
    /// Whether trying again with the same source may work.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unavailable(_))
    }

    pub(crate) fn invalid(origin: impl Display, cause: impl Display) -> Self {
        Self::Invalid(source_error(origin, cause))
    }

    pub(crate) fn unavailable(origin: impl Display, cause: impl Display) -> Self {
        Self::Unavailable(source_error(origin, cause))
    }

    pub(crate) fn io(path: &Path, error: &io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound => Self::unavailable(path.display(), "there is no such file or folder"),
            _ => Self::unavailable(path.display(), error),
        }
    }
}

fn source_error(origin: impl Display, cause: impl Display) -> SourceError {
    SourceError::new(&text::one_line(&origin.to_string()), None, cause.to_string())
}
