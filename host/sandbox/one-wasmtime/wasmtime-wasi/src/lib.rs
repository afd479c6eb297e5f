//! The host's wasmtime-wasi, under the version number that componentize-qjs asks for.

pub use wasmtime_wasi::*;

pub mod p2 {
    use wasmtime::{
        Result,
        component::{Linker, ResourceType},
    };
    use wasmtime_wasi::WasiView;
    pub use wasmtime_wasi::p2::pipe;

    const VERSION: &str = "0.2.12";

    /// The interfaces that the engine may import, and that use a resource type of another interface.
    const SHARING_RESOURCES: [&str; 10] = [
        "cli/stderr",
        "cli/stdin",
        "cli/stdout",
        "cli/terminal-stderr",
        "cli/terminal-stdin",
        "cli/terminal-stdout",
        "clocks/monotonic-clock",
        "filesystem/preopens",
        "filesystem/types",
        "io/streams",
    ];

    /// componentize-qjs stubs every import, and then links WASI over the stubs. Wasmtime 47 replaced each interface
    /// whole, but later versions add to it, which would leave stubs of the wrong type for the shared resources.
    pub fn add_to_linker_async<T: WasiView>(linker: &mut Linker<T>) -> Result<()> {
        for interface in SHARING_RESOURCES {
            // A linker cannot remove a definition, but it starts afresh where it finds anything but an instance.
            let name = format!("wasi:{interface}@{VERSION}");
            linker.root().resource(&name, ResourceType::host::<()>(), |_, _| Ok(()))?;
        }
        wasmtime_wasi::p2::add_to_linker_async(linker)
    }
}

/// componentize-qjs links WASI 0.3 for any guest. The JavaScript engine imports only WASI 0.2, so nothing is linked.
pub mod p3 {
    use wasmtime::{Result, component::Linker};

    pub fn add_to_linker<T>(_: &mut Linker<T>) -> Result<()> {
        Ok(())
    }
}
