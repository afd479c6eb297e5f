//! The custom sections that make a module self-contained.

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

/// A component or core module, taken apart.
pub struct Parts {
    /// The module without our sections, so that editing its rule compiles nothing.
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
    // The rule goes last: a copy that has it has everything.
    for (name, data) in [(CRD_SECTION, crd_yaml), (RULE_SECTION, Some(rule_yaml))] {
        if let Some(data) = data {
            CustomSection { name: name.into(), data: data.into() }.append_to(&mut module);
        }
    }
    Ok(module)
}

/// Only the outermost sections count: a rule in a nested module belongs to a part that was composed in.
pub fn split(place: impl Display, module: Bytes) -> Result<Parts, Error> {
    if module.is_empty() {
        return Err(Error::invalid(place, "the file is empty"));
    }
    if !is_wasm(&module) {
        return Err(Error::invalid(place, "this is not a WebAssembly module"));
    }
    let sections = our_sections(&module).map_err(|error| {
        Error::invalid(&place, format!("the module is damaged or cut short, at byte {}", error.offset()))
    })?;
    let mut parts = Parts { code: module.clone(), rule: None, crd: None };
    if sections.is_empty() {
        return Ok(parts);
    }
    let (mut code, mut kept_from) = (Vec::with_capacity(module.len()), 0);
    for Found { name, whole, data } in sections {
        let slot = if name == RULE_SECTION { &mut parts.rule } else { &mut parts.crd };
        if slot.replace(Bytes::copy_from_slice(data)).is_some() {
            return Err(Error::invalid(place, format!("the module has two sections named {name}")));
        }
        code.extend_from_slice(&module[kept_from..whole.start]);
        kept_from = whole.end;
    }
    code.extend_from_slice(&module[kept_from..]);
    Ok(Parts { code: code.into(), ..parts })
}

struct Found<'a> {
    name: &'a str,
    whole: Range<usize>,
    data: &'a [u8],
}

fn our_sections(module: &[u8]) -> wasmparser::Result<Vec<Found<'_>>> {
    let mut reader = BinaryReader::new(module, 0);
    reader.read_bytes(HEADER_BYTES)?;
    let mut found = Vec::new();
    // A third is enough to show that one is there twice.
    while !reader.eof() && found.len() < 3 {
        let start = reader.current_position();
        let id = reader.read_u8()?;
        let mut content = reader.read_reader()?;
        if id == CUSTOM_SECTION_ID {
            let name = content.read_unlimited_string()?;
            if [RULE_SECTION, CRD_SECTION].contains(&name) {
                let data = content.read_bytes(content.bytes_remaining())?;
                found.push(Found { name, whole: start..reader.current_position(), data });
            }
        }
    }
    Ok(found)
}
