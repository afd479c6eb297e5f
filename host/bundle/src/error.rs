use std::{fmt::Display, io, path::Path};

use wasmcontroller_core::{text, yaml::SourceError};

/// Why a controller could not be read or fetched. The text is one line that names the place and the cause.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// Only an edit can help.
    #[error(transparent)]
    Invalid(#[from] SourceError),
    /// Something that the controller needs is out of reach for now.
    #[error(transparent)]
    Unavailable(SourceError),
}

impl Error {
    /// Whether trying again with the same source may work.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unavailable(_))
    }

    pub(crate) fn invalid(place: impl Display, cause: impl Display) -> Self {
        Self::Invalid(fault(place, cause))
    }

    pub(crate) fn unavailable(place: impl Display, cause: impl Display) -> Self {
        Self::Unavailable(fault(place, cause))
    }

    pub(crate) fn io(path: &Path, error: &io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound => Self::unavailable(path.display(), "there is no such file or folder"),
            _ => Self::unavailable(path.display(), error),
        }
    }
}

fn fault(place: impl Display, cause: impl Display) -> SourceError {
    SourceError::new(&text::one_line(&place.to_string()), None, cause.to_string())
}
