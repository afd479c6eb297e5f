//! The host's wasmtime, under the version number that componentize-qjs asks for.

pub use wasmtime::*;
