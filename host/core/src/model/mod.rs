//! What the API server would do with a write.

pub mod change;
