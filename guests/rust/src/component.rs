//! Joins the SDK to the WIT world. Public only for `export!`.

use std::{panic, rc::Rc};

use self::{
    exports::wasmcontroller::controller::{
        dispatch,
        reconcile::{self, Failure},
    },
    wasmcontroller::controller::{cluster, host, http},
};
use crate::{Context, Error, Level, LookupError, context::Host};

wit_bindgen::generate!({ world: "operator", pub_export_macro: true, export_macro_name: "export_world" });

/// A hook's name, and the function from its request document to its response document.
pub type Hook = (&'static str, fn(&str, &Context) -> crate::Result<String>);

pub trait Hooks {
    const HOOKS: &[Hook];
}

impl<T: Hooks> reconcile::Guest for T {
    fn implemented() -> Vec<String> {
        T::HOOKS.iter().map(|(name, _)| name.to_string()).collect()
    }

    fn sync(request: String) -> Result<String, Failure> {
        call(T::HOOKS, "sync", &request)
    }

    fn finalize(request: String) -> Result<String, Failure> {
        call(T::HOOKS, "finalize", &request)
    }
}

impl<T: Hooks> dispatch::Guest for T {
    fn call(hook: String, request: String) -> Result<String, Failure> {
        call(T::HOOKS, &hook, &request)
    }
}

fn call(hooks: &[Hook], name: &str, request: &str) -> Result<String, Failure> {
    let hook = hooks.iter().find(|(known, _)| *known == name);
    let (_, hook) = hook.ok_or_else(|| Failure::Retry(format!("the module has no {name} hook")))?;
    // This target has no stderr and cannot unwind, so the log is a panic's only way out.
    panic::set_hook(Box::new(|panic| {
        let place = panic.location().map(|at| format!(" at {}:{}", at.file(), at.line())).unwrap_or_default();
        host::log(host::Level::Error, &format!("panicked{place}: {}", panic.payload_as_str().unwrap_or_default()));
    }));
    hook(request, &Context::new(Rc::new(ComponentHost))).map_err(|error| match error {
        Error::Retry(message) => Failure::Retry(message),
        Error::Reject(message) => Failure::Reject(message),
    })
}

struct ComponentHost;

impl Host for ComponentHost {
    fn log(&self, level: Level, message: &str) {
        let level = match level {
            Level::Debug => host::Level::Debug,
            Level::Info => host::Level::Info,
            Level::Warn => host::Level::Warn,
            Level::Error => host::Level::Error,
        };
        host::log(level, message);
    }

    fn now(&self) -> u64 {
        host::now()
    }

    fn random_bytes(&self, length: u32) -> Vec<u8> {
        host::random_bytes(length)
    }

    fn get(&self, version: &str, kind: &str, name: &str, ns: Option<&str>) -> Result<Option<String>, LookupError> {
        cluster::get(version, kind, name, ns).map_err(lookup_error)
    }

    fn list(&self, version: &str, kind: &str, options: &str) -> Result<String, LookupError> {
        cluster::list(version, kind, options).map_err(lookup_error)
    }

    fn read(&self, endpoint: &str, path: &str, options: &str) -> Result<String, LookupError> {
        http::read(endpoint, path, options).map_err(lookup_error)
    }
}

fn lookup_error(error: cluster::LookupError) -> LookupError {
    match error {
        cluster::LookupError::Undeclared(message) => LookupError::Undeclared(message),
        cluster::LookupError::Invalid(message) => LookupError::Invalid(message),
    }
}
