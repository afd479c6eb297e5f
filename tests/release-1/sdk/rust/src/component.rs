//! Joins the SDK to the WIT world. Public only for `export!`.

use std::{panic, rc::Rc};

use self::{
    exports::wasmcontroller::controller::reconcile::{Failure, Guest},
    wasmcontroller::controller::{cluster, host},
};
use crate::{Context, Error, Level, LookupError, context::Host};

wit_bindgen::generate!({ world: "controller", pub_export_macro: true, export_macro_name: "export_world" });

pub type Hook = fn(&str, &Context) -> crate::Result<String>;

pub trait Hooks {
    /// In the order of `NAMES`.
    const HOOKS: &[Hook];
}

const NAMES: [&str; 2] = ["sync", "finalize"];

impl<T: Hooks> Guest for T {
    fn implemented() -> Vec<String> {
        NAMES.into_iter().take(T::HOOKS.len()).map(String::from).collect()
    }

    fn sync(request: String) -> Result<String, Failure> {
        call(T::HOOKS.first(), &request)
    }

    fn finalize(request: String) -> Result<String, Failure> {
        call(T::HOOKS.get(1), &request)
    }
}

fn call(hook: Option<&Hook>, request: &str) -> Result<String, Failure> {
    let hook = hook.ok_or_else(|| Failure::Retry("the module does not export this hook".into()))?;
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
}

fn lookup_error(error: cluster::LookupError) -> LookupError {
    match error {
        cluster::LookupError::Undeclared(message) => LookupError::Undeclared(message),
        cluster::LookupError::Invalid(message) => LookupError::Invalid(message),
    }
}
