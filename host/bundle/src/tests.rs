//! Tests of reading, loading and packing controllers.

use std::{fs, path::Path};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};
use wasmcontroller_core::{limits::MODULE_BYTES, yaml};

use crate::{pack::gzip, *};

const CRD: &str = "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: as.x.io}\n";

pub fn rule(module: &str) -> String {
    format!("parent: {{apiVersion: x.io/v1, kind: A}}\nmodule: {module}\n")
}

pub fn component(export: &str) -> Vec<u8> {
    wat::parse_str(format!(r#"(component (core module (func (export "{export}"))))"#)).unwrap()
}

pub fn write(root: &Path, name: &str, content: impl AsRef<[u8]>) {
    fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
    fs::write(root.join(name), content).unwrap();
}

/// A temporary folder whose subfolder `site` has these files.
pub fn site(files: &[(&str, &[u8])]) -> TempDir {
    let root = tempdir().unwrap();
    for (name, content) in files {
        write(root.path(), &format!("site/{name}"), content);
    }
    root
}

fn config_map(data: Value) -> Source {
    Source::from_config_map(&json!({"metadata": {"name": "site"}, "data": data}))
}

pub async fn load(root: &TempDir, name: &str) -> Result<Bundle, Error> {
    let loader = Loader::new(Options { controllers_dir: Some(root.path().into()), ..Options::default() });
    loader.load(&Source::from_path(&root.path().join(name))?.define()?, Credentials::Docker).await
}

/// The message with which loading fails, with `DIR` in place of the temporary folder.
pub async fn error(root: &TempDir, name: &str) -> String {
    load(root, name).await.unwrap_err().to_string().replace(root.path().to_str().unwrap(), "DIR")
}

/// Packs the controller, and also writes the manifest to packed.yaml.
pub fn packed(root: &TempDir, name: &str) -> Result<Packed, Error> {
    let packed = pack(&Source::from_path(&root.path().join(name))?.define()?)?;
    write(root.path(), "packed.yaml", yaml::write(&packed.config_map));
    Ok(packed)
}

/// A module whose `size` bytes of padding do not compress.
fn incompressible_module(size: usize) -> Vec<u8> {
    let noise = (0..size.div_ceil(32)).flat_map(|index| {
        let hex = wasmcontroller_core::digest::sha256(index.to_string());
        (0..32).map(move |byte| u8::from_str_radix(&hex[2 * byte..][..2], 16).unwrap())
    });
    padded_module(noise.collect())
}

fn padded_module(padding: Vec<u8>) -> Vec<u8> {
    let mut module = component("a");
    let section = wasm_encoder::CustomSection { name: "padding".into(), data: padding.into() };
    wasm_encoder::Section::append_to(&section, &mut module);
    module
}

#[tokio::test]
async fn a_controller_has_one_revision_however_it_arrives() {
    let module = component("a");
    let root = site(&[("rule.yaml", rule("a.wasm").as_bytes()), ("crd.yaml", CRD.as_bytes()), ("a.wasm", &module)]);
    let self_contained = embed(&module, rule("src/ignored.rs").as_bytes(), Some(CRD.as_bytes())).unwrap();
    write(root.path(), "site.wasm", &self_contained);
    write(root.path(), "zipped/site.wasm.gz", gzip(&self_contained));
    write(root.path(), "plain.wasm.gz", gzip(&module));
    write(root.path(), "shared/site/rule.yaml", format!("\u{feff}# Windows\r\n{}", rule("file:plain.wasm")));
    write(root.path(), "shared/site/crd.yaml", CRD.replace('\n', "\r\n"));
    packed(&root, "site.wasm").unwrap();

    let expected = load(&root, "site").await.unwrap();
    for name in ["site/rule.yaml", "site/", "site.wasm", "zipped/site.wasm.gz", "shared/site", "packed.yaml"] {
        let bundle = load(&root, name).await.unwrap();
        assert_eq!((&*bundle.definition.name, &bundle.revision), ("site", &expected.revision), "{name}");
        assert_eq!(bundle.module.bytes, module);
        assert!(bundle.module.file_name.ends_with(".wasm"));
    }
    for (name, content) in [
        ("a.wasm", component("b")),
        ("crd.yaml", CRD.replace("as.", "bs.").into()),
        ("rule.yaml", (rule("a.wasm") + "resync: 1m").into()),
    ] {
        let before = load(&root, "site").await.unwrap().revision;
        write(root.path(), &format!("site/{name}"), content);
        assert_ne!(load(&root, "site").await.unwrap().revision, before, "{name}");
    }
}

#[tokio::test]
async fn the_revision_is_the_hash_of_one_json_document_with_sorted_keys() {
    let definition = config_map(json!({"rule.yaml": rule("hook.js"), "hook.js": ""})).define().unwrap();
    let hashed = concat!(
        r#"{"crds":[],"language":"js","module":"e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855","#,
        r#""rule":{"parent":{"apiVersion":"x.io/v1","kind":"A"}}}"#
    );
    let bundle = Loader::new(Options::default()).load(&definition, Credentials::Docker).await.unwrap();
    assert_eq!(bundle.revision, format!("sha256:{}", wasmcontroller_core::digest::sha256(hashed)));
}

/// The digest is what wasmcontroller 0.1.0 reports for these files. Their keys are in no sorted order on purpose.
#[tokio::test]
async fn the_revision_is_the_same_in_every_version() {
    let rule = "\
parent: {kind: A, apiVersion: x.io/v1, labelSelector: {matchLabels: {z: '1', a: '2'}}}
module: hook.js
deleteGuard: {percent: 50, count: 3}
config: {z: [{'y': 1.5, b: null}], a: é}
";
    let crd = "\
kind: CustomResourceDefinition
apiVersion: apiextensions.k8s.io/v1
metadata: {name: as.x.io}
spec:
  scope: Namespaced
  group: x.io
  names: {plural: as, kind: A}
  versions: [{name: v1, storage: true, served: true, schema: {openAPIV3Schema: {type: object}}}]
";
    let files = json!({"rule.yaml": rule, "crd.yaml": crd, "hook.js": "export const sync = () => ({});\n"});
    let definition = config_map(files).define().unwrap();
    let bundle = Loader::new(Options::default()).load(&definition, Credentials::Docker).await.unwrap();
    assert_eq!(bundle.revision, "sha256:24e79a9a37b4f9245773fff303c48a6dd43449c5f8e0ac830c564a7b11860c02");
}

#[test]
fn embedding_replaces_earlier_sections_in_components_and_core_modules() {
    for module in [component("a"), wat::parse_str("(module (func))").unwrap()] {
        let first = embed(&module, b"one", Some(b"crd")).unwrap();
        let second = embed(&first, b"two", None).unwrap();
        assert_eq!(second, embed(&module, b"two", None).unwrap());
        wasmparser::validate(&second).unwrap();
    }
}

#[test]
fn a_truncated_self_contained_module_is_never_a_controller() {
    let self_contained = embed(&component("a"), rule("a.wasm").as_bytes(), Some(CRD.as_bytes())).unwrap();
    for length in 0..self_contained.len() {
        let source = Source::from_module(Path::new("a.wasm"), self_contained[..length].to_vec().into());
        assert!(!matches!(source, Ok(Some(_))), "{length}");
    }
}

#[test]
fn a_broken_rule_keeps_its_name_if_that_can_be_read() {
    let name = |rule: &str| config_map(json!({"rule.yaml": rule})).rule_name();
    assert_eq!(name("name: other\nparnet: 1").as_deref(), Some("other"));
    assert_eq!(name("parnet: 1").as_deref(), Some("site"));
    for rule in ["name: [other", "", "text", "name: Other", "name: 1"] {
        assert_eq!(name(rule), None, "{rule}");
    }
}

#[test]
fn a_source_changes_only_with_the_files_that_the_rule_uses() {
    let root = site(&[("rule.yaml", rule("hook.js").as_bytes()), ("hook.js", b"1")]);
    let read = || Source::from_path(&root.path().join("site")).unwrap();
    let before = read();
    write(root.path(), "site/notes.md", "");
    assert_eq!(read(), before);
    write(root.path(), "site/hook.js", "2");
    assert_ne!(read(), before);
}

#[test]
fn an_invalid_config_map_is_refused_with_the_file_and_the_cause() {
    let with_crd = |crd: String| json!({"rule.yaml": rule("hook.js"), "hook.js": "", "crd.yaml": crd});
    for (data, expected) in [
        (json!({"rule.yml": ""}), ": there is no rule.yaml; the files are: rule.yml"),
        (
            json!({"rule.yaml": rule("a.js"), "b.js": ""}),
            ", rule.yaml:2: there is no a.js; the files are: b.js, rule.yaml",
        ),
        (
            json!({"rule.yaml": rule("../a.js")}),
            ", rule.yaml:2: \"../a.js\" must be the name of a file beside the rule",
        ),
        (json!({"rule.yaml": rule("/a.js")}), ", rule.yaml:2: \"/a.js\" must be the name"),
        (json!({"rule.yaml": rule("file:../a.wasm")}), ", rule.yaml:2: \"file:../a.wasm\" must be file:NAME.wasm"),
        (json!({"rule.yaml": rule("oci://a:1")}), ", rule.yaml:2: \"a:1\" is not a reference"),
        (with_crd(format!("{CRD}---\napiVersion: v1\nkind: Secret")), ", crd.yaml:6: crd.yaml may hold only Custom"),
        (with_crd(format!("{CRD}---\n{CRD}")), ", crd.yaml:7: as.x.io is defined twice"),
        (with_crd(CRD.replace("/v1", "/v1beta1")), ", crd.yaml:1: a CustomResourceDefinition's apiVersion must be"),
    ] {
        let error = config_map(data).define().unwrap_err();
        assert!(error.to_string().starts_with(&format!("ConfigMap site{expected}")), "{error}");
        assert!(!error.is_transient());
    }
}

#[tokio::test]
async fn an_invalid_path_is_refused_with_the_file_and_the_cause() {
    let root = site(&[("rule.yaml", rule("a.wasm").as_bytes()), ("b.js", b""), (".hidden", b"")]);
    let unlabelled = json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"rule.yaml": ""}});
    write(root.path(), "unlabelled.json", unlabelled.to_string());
    write(root.path(), "My_Site/rule.yaml", rule("file:a.wasm"));
    write(root.path(), "plain.wasm", component("a"));
    write(root.path(), "text.wasm", "version https://git-lfs");
    write(root.path(), "cut.wasm.gz", &gzip(&component("a"))[..20]);
    write(root.path(), "crd.yaml", CRD);
    for (name, expected) in [
        ("absent", ": there is no such file or folder"),
        ("site", "/rule.yaml:2: there is no a.wasm (`wasmcontroller build` makes it); the files are: b.js, rule.yaml"),
        ("site/b.js", ": this is a script"),
        ("My_Site", "/rule.yaml: the rule would be named \"My_Site\""),
        ("unlabelled.json", ":1: the host would not see this ConfigMap"),
        ("crd.yaml", ": there is no ConfigMap with a rule.yaml"),
        ("plain.wasm", ": this module has no rule inside"),
        ("text.wasm", ": this is not a WebAssembly module"),
        ("cut.wasm.gz", ": the gzip data is damaged or cut short"),
    ] {
        let error = error(&root, name).await;
        assert!(error.starts_with(&format!("DIR/{name}{expected}")), "{error}");
    }
}

#[tokio::test]
async fn a_missing_file_module_is_a_transient_error() {
    let root = site(&[("rule.yaml", rule("file:a.wasm").as_bytes())]);
    assert!(load(&root, "site").await.unwrap_err().is_transient());
    write(root.path(), "a.wasm", component("a"));
    assert!(load(&root, "site").await.unwrap().definition.uses_controllers_dir());
}

#[tokio::test]
async fn gzip_bombs_and_oversize_modules_are_refused() {
    // 20 GiB, which would not fit in memory if the limit did not end the reading.
    let bomb = gzip(&vec![0; 1 << 20]).repeat(20 << 10);
    let root = site(&[("rule.yaml", rule("a.wasm").as_bytes()), ("a.wasm.gz", &bomb)]);
    assert_eq!(error(&root, "site").await, "DIR/site/a.wasm.gz: decompressed, the module is over the limit of 128 MiB");
    fs::File::create(root.path().join("site/a.wasm")).unwrap().set_len(MODULE_BYTES as u64 + 1).unwrap();
    assert_eq!(error(&root, "site").await, "DIR/site/a.wasm: the file is over the limit of 128 MiB");
}

#[test]
fn pack_keeps_files_byte_for_byte() {
    let (rule, script) = (format!("# why\r\n{}", rule("hook.js")), b"\xff\xfe1\0");
    let root = site(&[("rule.yaml", rule.as_bytes()), ("hook.js", script), ("notes.md", b"")]);
    let config_map = packed(&root, "site").unwrap().config_map;
    assert_eq!(config_map["data"], json!({"rule.yaml": rule}));
    assert_eq!(config_map["binaryData"], json!({"hook.js": BASE64_STANDARD.encode(script)}));
    assert_eq!(packed(&root, "packed.yaml").unwrap().config_map, config_map);
}

#[tokio::test]
async fn pack_compresses_only_when_that_helps() {
    for (module, key, needs_server_side) in [
        (padded_module(vec![0; 100 << 10]), "a.wasm", false),
        (padded_module(vec![0; 2 << 20]), "a.wasm.gz", false),
        (incompressible_module(300 << 10), "a.wasm", true),
    ] {
        let root = site(&[("rule.yaml", rule("a.wasm").as_bytes()), ("a.wasm", &module)]);
        let packed = packed(&root, "site").unwrap();
        assert_eq!(packed.config_map["data"]["rule.yaml"], rule("a.wasm"));
        assert!(packed.config_map["binaryData"][key].is_string(), "{key}");
        assert_eq!(packed.needs_server_side, needs_server_side);
        assert_eq!(load(&root, "packed.yaml").await.unwrap().module.bytes, module);
    }
    let root = site(&[("rule.yaml", rule("a.wasm").as_bytes()), ("a.wasm", &incompressible_module(1 << 20))]);
    assert!(packed(&root, "site").unwrap_err().to_string().contains("`wasmcontroller push`"));
}

#[test]
fn the_hosts_own_copy_is_compressed_only_to_fit() {
    for (padding, key) in [(300 << 10, "a.wasm"), (2 << 20, "a.wasm.gz")] {
        let root = site(&[("rule.yaml", rule("a.wasm").as_bytes()), ("a.wasm", &padded_module(vec![0; padding]))]);
        let definition = Source::from_path(&root.path().join("site")).unwrap().define().unwrap();
        assert!(crate::pack_pinned(&definition, None).unwrap().config_map["binaryData"][key].is_string(), "{key}");
    }
}

#[test]
fn the_hosts_own_copy_keeps_a_source_map_that_fits() {
    let script = b"export const sync = () => ({});\n//# sourceMappingURL=hook.js.map\n";
    let map = format!(r#"{{"version":3,"sources":[],"mappings":"{}"}}"#, ";".repeat(300 << 10));
    let root = site(&[("rule.yaml", rule("hook.js").as_bytes()), ("hook.js", script), ("hook.js.map", map.as_bytes())]);
    let definition = Source::from_path(&root.path().join("site")).unwrap().define().unwrap();
    assert!(crate::pack_pinned(&definition, None).unwrap().config_map["data"]["hook.js.map"] == map);
}

#[tokio::test]
async fn pack_renames_a_module_whose_name_is_not_a_valid_key() {
    let root = site(&[("rule.yaml", rule("my hook.ts").as_bytes()), ("my hook.ts", b"1")]);
    assert_eq!(packed(&root, "site").unwrap().config_map["data"]["site.ts"], "1");
    assert_eq!(load(&root, "packed.yaml").await.unwrap().revision, load(&root, "site").await.unwrap().revision);
}
