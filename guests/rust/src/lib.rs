//! Write a wasmcontroller hook in Rust: one plain function over serde types.
//!
//! ```
//! use wasmcontroller_sdk::{Context, Request, Response, Result, json};
//!
//! fn sync(request: Request, _: &Context) -> Result<Response> {
//!     let name = &request.parent["metadata"]["name"];
//!     let child = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}});
//!     Ok(Response::new().children([child]))
//! }
//!
//! wasmcontroller_sdk::export!(sync);
//! ```

#![warn(missing_docs)]

#[cfg(target_arch = "wasm32")]
#[doc(hidden)]
pub mod component;
mod context;
mod dispatch;
mod error;
mod helpers;
mod http;
mod request;
mod response;
pub mod testing;
mod webhooks;

pub use context::{Cluster, Context, Level, ListOptions, LookupError};
#[doc(hidden)]
pub use dispatch::{by_name, dispatch};
pub use error::{Error, Result, reject};
pub use helpers::{Condition, condition, sha256};
pub use http::{Answer, Http, HttpOptions, HttpRequest, Outcome, Reply};
pub use request::Request;
pub use response::{Event, Response};
pub use serde_json::{Value, json};
pub use webhooks::{
    AdmissionRequest, ConvertRequest, ConvertResponse, FieldError, MutateResponse, Operation, QueryRequest,
    QueryResponse, User, ValidateResponse,
};

/// Makes functions the module's hooks: `export!(sync)`, `export!(sync, finalize)`, or any of them by name, as in
/// `export!(validate = check_size, mutate = add_defaults)`.
///
/// | Name | Function |
/// |---|---|
/// | `sync`, `finalize` | `fn(Request<Parent, Config>, &Context) -> Result<Response>` |
/// | `validate` | `fn(AdmissionRequest<Config>, &Context) -> Result<ValidateResponse>` |
/// | `mutate` | `fn(AdmissionRequest<Config>, &Context) -> Result<MutateResponse>` |
/// | `convert` | `fn(ConvertRequest<Config>, &Context) -> Result<ConvertResponse>` |
/// | `query` | `fn(QueryRequest<Config>, &Context) -> Result<QueryResponse>` |
#[macro_export]
macro_rules! export {
    ($($name:ident = $hook:path),+ $(,)?) => {
        const _: () = {
            #[cfg_attr(not(target_arch = "wasm32"), allow(dead_code))]
            const WASMCONTROLLER_HOOKS: &[(&str, fn(&str, &$crate::Context) -> $crate::Result<::std::string::String>)] =
                &[$((::std::stringify!($name), |request, context| $crate::by_name::$name($hook, request, context))),+];

            #[cfg(target_arch = "wasm32")]
            const _: () = {
                struct WasmcontrollerModule;
                impl $crate::component::Hooks for WasmcontrollerModule {
                    const HOOKS: &[$crate::component::Hook] = WASMCONTROLLER_HOOKS;
                }
                $crate::component::export_world!(WasmcontrollerModule with_types_in $crate::component);
            };
        };
    };
    ($sync:path $(, $finalize:path)? $(,)?) => {
        $crate::export!(sync = $sync $(, finalize = $finalize)?);
    };
}
