//! How a hook fails.

use std::{fmt::Display, panic::Location};

/// What a hook returns.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failed call. `?` turns any other error into a retry that names its line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Error {
    /// The host calls again, with backoff. In `validate` and `mutate`, the rule's `failurePolicy` decides.
    Retry(String),
    /// The host calls again when the parent, a child or a lookup changes. A request to the API server is refused.
    Reject(String),
}

/// Refuses the inputs: `return Err(reject("no such Secret"))`.
pub fn reject(message: impl Display) -> Error {
    Error::Reject(message.to_string())
}

// `Display` is the one bound that boxed errors, anyhow's and plain text all meet. It keeps `Error` from having it.
impl<E: Display> From<E> for Error {
    #[track_caller]
    fn from(cause: E) -> Self {
        let at = Location::caller();
        Self::Retry(format!("{}:{}: {cause:#}", at.file(), at.line()))
    }
}
