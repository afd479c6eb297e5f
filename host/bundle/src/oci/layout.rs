//! Reads and writes the manifest and the config of a Wasm OCI artifact.

use serde_json::{Value, json};
use wasmcontroller_core::{json::to_sorted_string, limits::MODULE_BYTES};
use wasmparser::{Parser, Payload};

use super::{digest_of, hex_of};
use crate::file;

pub const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";
/// The `Accept` header for a manifest. Indexes are included only so that the error can say that a reference is one.
pub const ACCEPTED_TYPES: &str = "application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.v2+json, application/vnd.oci.image.index.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json";
/// The size that the distribution specification asks registries to accept.
pub const MANIFEST_BYTES: usize = 4 << 20;
const CONFIG_TYPE: &str = "application/vnd.wasm.config.v0+json";
const LAYER_TYPE: &str = "application/wasm";
const OLDER_LAYER_TYPE: &str = "application/vnd.wasm.content.layer.v1+wasm";
const TITLE: &str = "org.opencontainers.image.title";

#[derive(Clone, Debug, PartialEq)]
pub struct Layer {
    pub digest: String,
    pub size: usize,
}

/// Why a manifest does not lead to a module.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ManifestError {
    #[error("the manifest is not JSON")]
    NotJson,
    #[error("this is an index of images, not a Wasm artifact")]
    Index,
    #[error("this is not a Wasm artifact: it has no layer of type {}", LAYER_TYPE)]
    NoWasmLayer,
    #[error("the artifact has more than one Wasm layer")]
    SeveralWasmLayers,
    #[error("the module is over the limit of {} MiB", MODULE_BYTES >> 20)]
    ModuleTooLarge,
    #[error("the module's layer lacks a size or a SHA-256 digest")]
    IncompleteLayer,
}

/// Finds the one layer of a manifest that is a Wasm module.
pub fn module_layer(manifest: &[u8]) -> Result<Layer, ManifestError> {
    let manifest: Value = serde_json::from_slice(manifest).map_err(|_| ManifestError::NotJson)?;
    let layers = manifest["layers"].as_array().ok_or(ManifestError::Index)?;
    let mut wasm_layers = layers.iter().filter(|layer| is_wasm_layer(layer));
    let layer = wasm_layers.next().ok_or(ManifestError::NoWasmLayer)?;
    if wasm_layers.next().is_some() {
        return Err(ManifestError::SeveralWasmLayers);
    }

    let size = layer["size"].as_u64().ok_or(ManifestError::IncompleteLayer)?;
    if size > MODULE_BYTES as u64 {
        return Err(ManifestError::ModuleTooLarge);
    }
    match layer["digest"].as_str() {
        Some(digest) if hex_of(digest).is_some() => Ok(Layer { digest: digest.to_owned(), size: size as usize }),
        _ => Err(ManifestError::IncompleteLayer),
    }
}

fn is_wasm_layer(layer: &Value) -> bool {
    // Unless it is given a media type, `oras push` records only the file's name.
    let title = layer["annotations"][TITLE].as_str().unwrap_or_default();
    layer["mediaType"] == LAYER_TYPE || layer["mediaType"] == OLDER_LAYER_TYPE || file::wasm_stem(title).is_some()
}

/// Returns the config and the manifest for a module. Keys are sorted and the date is fixed, so the same module and
/// name always give the same digest.
pub fn config_and_manifest(file_name: &str, module: &[u8]) -> wasmparser::Result<(Vec<u8>, Vec<u8>)> {
    let digest = digest_of(module);
    let mut config =
        json!({"created": "1970-01-01T00:00:00Z", "architecture": "wasm", "os": "wasip1", "layerDigests": [digest]});
    // A core module is parsed too, so that a damaged one is refused.
    let component = imports_and_exports(module)?;
    if Parser::is_component(module) {
        config["os"] = "wasip2".into();
        config["component"] = component;
    }
    let config = to_sorted_string(config).into_bytes();

    let layer = json!({
        "mediaType": LAYER_TYPE,
        "digest": digest,
        "size": module.len(),
        "annotations": {TITLE: file_name},
    });
    let manifest = json!({
        "schemaVersion": 2,
        "mediaType": MANIFEST_TYPE,
        "config": {"mediaType": CONFIG_TYPE, "digest": digest_of(&config), "size": config.len()},
        "layers": [layer],
    });
    Ok((config, to_sorted_string(manifest).into_bytes()))
}

/// The names of the component's own imports and exports, without those of anything nested in it.
fn imports_and_exports(component: &[u8]) -> wasmparser::Result<Value> {
    let (mut imports, mut exports) = (Vec::new(), Vec::new());
    let mut depth = 0;
    for payload in Parser::new(0).parse_all(component) {
        match payload? {
            Payload::Version { .. } => depth += 1,
            Payload::End(_) => depth -= 1,
            Payload::ComponentImportSection(section) if depth == 1 => {
                for import in section {
                    imports.push(import?.name.name);
                }
            }
            Payload::ComponentExportSection(section) if depth == 1 => {
                for export in section {
                    exports.push(export?.name.name);
                }
            }
            _ => {}
        }
    }
    Ok(json!({"imports": imports, "exports": exports}))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_component_is_described_by_its_outermost_imports_and_exports() {
        let text = r#"(component (import "a:b/host" (instance $h)) (component (import "inner" (func)))
            (export "a:b/reconcile" (instance $h)))"#;
        let module = wat::parse_str(text).unwrap();
        let (config, manifest) = config_and_manifest("a.wasm", &module).unwrap();
        let config: Value = serde_json::from_slice(&config).unwrap();
        assert_eq!(config["os"], "wasip2");
        assert_eq!(config["component"], json!({"imports": ["a:b/host"], "exports": ["a:b/reconcile"]}));
        assert_eq!(module_layer(&manifest), Ok(Layer { digest: digest_of(&module), size: module.len() }));
    }

    /// Rules name modules by this digest, so pushing the same module with a later version must give the same one.
    #[test]
    fn the_manifests_digest_is_the_same_in_every_version() {
        let empty_component = b"\0asm\x0d\0\x01\0";
        let (_, manifest) = config_and_manifest("a.wasm", empty_component).unwrap();
        assert_eq!(digest_of(&manifest), "sha256:0aa4ef012d6a935e1a5a33b0767927b56678fd6892965f59c4d7e6b28a653558");
    }

    #[test]
    fn a_manifest_without_exactly_one_usable_module_is_refused() {
        let layer = |digest: &str, size: usize| json!({"mediaType": LAYER_TYPE, "digest": digest, "size": size});
        let digest = digest_of(b"");
        for (manifest, cause) in [
            (json!({"manifests": []}), "an index of images"),
            (json!({"layers": [{"mediaType": "application/vnd.oci.image.layer.v1.tar+gzip"}]}), "not a Wasm artifact"),
            (json!({"layers": [layer(&digest, 1), layer(&digest, 1)]}), "more than one"),
            (json!({"layers": [layer(&digest, MODULE_BYTES + 1)]}), "over the limit of 128 MiB"),
            (json!({"layers": [layer("sha256:../x", 1)]}), "lacks a size or a SHA-256 digest"),
        ] {
            let error = module_layer(manifest.to_string().as_bytes()).unwrap_err();
            assert!(error.to_string().contains(cause), "{error}");
        }
    }
}
