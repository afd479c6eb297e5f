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

pub use context::{Cluster, Context, Level, ListOptions, LookupError};
#[doc(hidden)]
pub use dispatch::dispatch;
pub use error::{Error, Result, reject};
pub use helpers::{Condition, condition, sha256};
pub use http::{Answer, Http, HttpOptions, HttpRequest, Outcome, Reply};
pub use request::Request;
pub use response::{Event, Response};
pub use serde_json::{Value, json};

/// Makes functions the module's hooks: `export!(sync)` or `export!(sync, finalize)`.
///
/// Each is a `fn(Request<Parent, Config>, &Context) -> Result<Response>`.
#[macro_export]
macro_rules! export {
    ($sync:path $(, $finalize:path)? $(,)?) => {
        const _: () = {
            #[cfg_attr(not(target_arch = "wasm32"), allow(dead_code))]
            const WASMCONTROLLER_HOOKS: &[fn(&str, &$crate::Context) -> $crate::Result<::std::string::String>] = &[
                |request, context| $crate::dispatch($sync, request, context),
                $(|request, context| $crate::dispatch($finalize, request, context),)?
            ];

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
}
