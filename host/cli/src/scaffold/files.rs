//! The SDKs and templates that are embedded in the binary. No SDK is published as a package, so `new` writes a copy.

/// Each file's relative path and its contents.
pub type Files = &'static [(&'static str, &'static str)];

macro_rules! guest_files {
    ($folder:literal: $($name:literal),+ $(,)?) => {
        &[$(($name, include_str!(concat!("../../../../guests/", $folder, "/", $name)))),+]
    };
}

pub const WIT: &str = include_str!("../../../../wit/controller.wit");

pub const GITIGNORE: &str = include_str!("../../../../guests/templates/common/gitignore");
pub const MANIFESTS: Files = guest_files!("templates/common": "rule.yaml", "sample.yaml", "tests/sample.yaml");
pub const JS_TEMPLATE: Files = guest_files!("templates/js": "hook.js", "parent.d.ts");
pub const TS_TEMPLATE: Files = guest_files!("templates/ts": "hook.ts", "parent.d.ts");
pub const PYTHON_TEMPLATE: Files = guest_files!("templates/python": "hook.py", "test_hook.py");
pub const JSONNET_TEMPLATE: Files = guest_files!("templates/jsonnet": "hook.jsonnet");
pub const GO_TEMPLATE: Files = guest_files!("templates/go": "go.mod", "hook.go", "hook_test.go");
pub const RUST_TEMPLATE: Files = guest_files!("templates/rust": "Cargo.toml", "Cargo.lock", "src/lib.rs");

pub const JAVASCRIPT_TYPES: Files = guest_files!("javascript": "wasmcontroller.d.ts");

pub const PYTHON_SDK: Files = guest_files!("python":
    "wasmcontroller/__init__.py",
    "wasmcontroller/_context.py",
    "wasmcontroller/_documents.py",
    "wasmcontroller/_helpers.py",
    "wasmcontroller/_webhooks.py",
    "wasmcontroller/py.typed",
    "wasmcontroller/testing.py",
);
/// The files that `build` compiles into a Python module, besides the SDK and the hook.
pub const PYTHON_RUNTIME: Files = guest_files!("python":
    "compiled.py",
    "wasmcontroller/_component.py",
    "wasmcontroller/_dispatch.py",
    "wasmcontroller/_files.py",
    "wasmcontroller/_imports.py",
);
/// The program with which `build` bundles a Python script's packages. It imports the SDK and the files above.
pub const PYTHON_BUNDLER: Files = guest_files!("python": "bundle.py", "bundle_search.py");

pub const GO_SDK: Files = guest_files!("go":
    "abi_wasip1.go",
    "context.go",
    "documents.go",
    "encoding.go",
    "fake.go",
    "go.mod",
    "helpers.go",
    "hook.go",
    "http.go",
    "kinds.go",
    "memory_wasip1.go",
    "webhooks.go",
);

pub const RUST_SDK: Files = guest_files!("rust":
    "Cargo.toml",
    "src/component.rs",
    "src/context.rs",
    "src/dispatch.rs",
    "src/error.rs",
    "src/helpers.rs",
    "src/http.rs",
    "src/lib.rs",
    "src/request.rs",
    "src/response.rs",
    "src/testing.rs",
    "src/webhooks.rs",
    "wit/controller.wit",
);
