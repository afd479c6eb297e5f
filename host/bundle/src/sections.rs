//! Embeds a rule and its CRDs in a Wasm module as custom sections, and takes them out again.
//!
//! A module with an embedded rule is *self-contained*: that one file is a whole controller.

use std::{fmt::Display, ops::Range};

use bytes::Bytes;
use wasm_encoder::{CustomSection, Section};
use wasmparser::BinaryReader;

use crate::Error;

const RULE_SECTION: &str = "wasmcontroller:rule.yaml";
const CRD_SECTION: &str = "wasmcontroller:crd.yaml";
const MAGIC: &[u8] = b"\0asm";
const HEADER_BYTES: usize = 8;
const CUSTOM_SECTION_ID: u8 = 0;

/// A component or core module, and the files that were embedded in it.
pub struct SplitModule {
    /// The module without those files. Editing only the rule leaves this the same, so it is not compiled again.
    pub code: Bytes,
    pub rule: Option<Bytes>,
    pub crd: Option<Bytes>,
}

pub fn is_wasm(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC)
}

/// Makes a component or core module self-contained, replacing any rule and CRDs that it had.
pub fn embed(module: &[u8], rule_yaml: &[u8], crd_yaml: Option<&[u8]>) -> Result<Vec<u8>, Error> {
    let mut module = Vec::from(split("the module", Bytes::copy_from_slice(module))?.code);
    // The rule goes last, so that a partly copied module never has its rule without its CRDs.
    for (name, data) in [(CRD_SECTION, crd_yaml), (RULE_SECTION, Some(rule_yaml))] {
        if let Some(data) = data {
            CustomSection { name: name.into(), data: data.into() }.append_to(&mut module);
        }
    }
    Ok(module)
}

/// Only top-level sections count. A rule in a nested module belongs to some other module that this one was built from.
pub fn split(origin: impl Display, module: Bytes) -> Result<SplitModule, Error> {
    if module.is_empty() {
        return Err(Error::invalid(origin, "the file is empty"));
    }
    if !is_wasm(&module) {
        return Err(Error::invalid(origin, "this is not a WebAssembly module"));
    }
    let sections = find_embedded_files(&module).map_err(|error| {
        Error::invalid(&origin, format!("the module is damaged or cut short, at byte {}", error.offset()))
    })?;
    let mut parts = SplitModule { code: module.clone(), rule: None, crd: None };
    if sections.is_empty() {
        return Ok(parts);
    }
    let mut code = Vec::with_capacity(module.len());
    let mut kept_from = 0;
    for EmbeddedFile { name, section, data } in sections {
        let file = if name == RULE_SECTION { &mut parts.rule } else { &mut parts.crd };
        if file.replace(Bytes::copy_from_slice(data)).is_some() {
            return Err(Error::invalid(origin, format!("the module has two sections named {name}")));
        }
        code.extend_from_slice(&module[kept_from..section.start]);
        kept_from = section.end;
    }
    code.extend_from_slice(&module[kept_from..]);
    Ok(SplitModule { code: code.into(), ..parts })
}

struct EmbeddedFile<'a> {
    name: &'a str,
    /// Where the whole custom section is in the module, with its header.
    section: Range<usize>,
    data: &'a [u8],
}

fn find_embedded_files(module: &[u8]) -> wasmparser::Result<Vec<EmbeddedFile<'_>>> {
    let mut reader = BinaryReader::new(module, 0);
    reader.read_bytes(HEADER_BYTES)?;
    let mut found = Vec::new();
    // There are only two names, so three sections already prove a duplicate. Stopping there bounds the list.
    while !reader.eof() && found.len() < 3 {
        let start = reader.current_position();
        let id = reader.read_u8()?;
        let mut content = reader.read_reader()?;
        if id == CUSTOM_SECTION_ID {
            let name = content.read_unlimited_string()?;
            if [RULE_SECTION, CRD_SECTION].contains(&name) {
                let data = content.read_bytes(content.bytes_remaining())?;
                found.push(EmbeddedFile { name, section: start..reader.current_position(), data });
            }
        }
    }
    Ok(found)
}
