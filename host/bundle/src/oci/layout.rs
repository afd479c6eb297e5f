//! The manifest and config of a Wasm artifact.

use serde_json::{Value, json};
use wasmcontroller_core::{json::to_sorted_string, limits::MODULE_BYTES};
use wasmparser::{Parser, Payload};

use super::{digest_of, hex_of};
use crate::file;

pub const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";
/// An index is asked for only so that the error can say what the reference is.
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

/// The one layer of a manifest that is a module.
pub fn module_layer(manifest: &[u8]) -> Result<Layer, String> {
    let manifest: Value = serde_json::from_slice(manifest).map_err(|_| "the manifest is not JSON")?;
    let Some(layers) = manifest["layers"].as_array() else {
        return Err("this is an index of images, not a Wasm artifact".into());
    };
    let mut modules = layers.iter().filter(|layer| {
        // Unless it is told a type, oras gives only the file's name.
        let title = layer["annotations"][TITLE].as_str().unwrap_or_default();
        layer["mediaType"] == LAYER_TYPE || layer["mediaType"] == OLDER_LAYER_TYPE || file::wasm_stem(title).is_some()
    });
    let layer = match (modules.next(), modules.next()) {
        (Some(layer), None) => layer,
        (None, _) => return Err(format!("this is not a Wasm artifact: it has no layer of type {LAYER_TYPE}")),
        _ => return Err("the artifact has more than one Wasm layer".into()),
    };
    let digest = layer["digest"].as_str().filter(|digest| hex_of(digest).is_some());
    match (digest, layer["size"].as_u64()) {
        (_, Some(size)) if size > MODULE_BYTES as u64 => {
            Err(format!("the module is over the limit of {} MiB", MODULE_BYTES >> 20))
        }
        (Some(digest), Some(size)) => Ok(Layer { digest: digest.to_owned(), size: size as usize }),
        _ => Err("the module's layer lacks a size or a SHA-256 digest".into()),
    }
}

/// The config and the manifest for a module. The same module and name give the same bytes, so the same digest.
pub fn describe(file_name: &str, module: &[u8]) -> wasmparser::Result<(Vec<u8>, Vec<u8>)> {
    let encode = |value: Value| to_sorted_string(value).into_bytes();
    let digest = digest_of(module);
    let mut config =
        json!({"created": "1970-01-01T00:00:00Z", "architecture": "wasm", "os": "wasip1", "layerDigests": [digest]});
    let component = imports_and_exports(module)?;
    if Parser::is_component(module) {
        config["os"] = "wasip2".into();
        config["component"] = component;
    }
    let config = encode(config);
    let manifest = encode(json!({
        "schemaVersion": 2,
        "mediaType": MANIFEST_TYPE,
        "config": {"mediaType": CONFIG_TYPE, "digest": digest_of(&config), "size": config.len()},
        "layers": [{"mediaType": LAYER_TYPE, "digest": digest, "size": module.len(), "annotations": {TITLE: file_name}}],
    }));
    Ok((config, manifest))
}

fn imports_and_exports(component: &[u8]) -> wasmparser::Result<Value> {
    let (mut imports, mut exports, mut depth) = (Vec::new(), Vec::new(), 0);
    for payload in Parser::new(0).parse_all(component) {
        match payload? {
            Payload::Version { .. } => depth += 1,
            Payload::End(_) => depth -= 1,
            Payload::ComponentImportSection(section) if depth == 1 => {
                section.into_iter().try_for_each(|import| import.map(|import| imports.push(import.name.name)))?;
            }
            Payload::ComponentExportSection(section) if depth == 1 => {
                section.into_iter().try_for_each(|export| export.map(|export| exports.push(export.name.name)))?;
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
        let (config, manifest) = describe("a.wasm", &module).unwrap();
        let config: Value = serde_json::from_slice(&config).unwrap();
        assert_eq!(config["os"], "wasip2");
        assert_eq!(config["component"], json!({"imports": ["a:b/host"], "exports": ["a:b/reconcile"]}));
        assert_eq!(module_layer(&manifest), Ok(Layer { digest: digest_of(&module), size: module.len() }));
    }

    /// Rules name modules by this digest, so pushing the same module with a later version must give the same one.
    #[test]
    fn the_manifests_digest_is_the_same_in_every_version() {
        let empty_component = b"\0asm\x0d\0\x01\0";
        let (_, manifest) = describe("a.wasm", empty_component).unwrap();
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
            assert!(error.contains(cause), "{error}");
        }
    }
}
