//! Links the core modules of a script engine's component into one, so that a fresh instance is quick to make.
//!
//! An interpreter comes as a dozen modules, like shared libraries, that import one table of function pointers. For each
//! instance, wasmtime resolves all their imports and fills all of that table, which for Python takes longer than a hook
//! does. One module has nothing to resolve, and wasmtime fills a module's own table only as its entries are used.
//!
//! The rest of the component stays as it is. Whatever it took from one of the modules, it now takes from the linked one.

mod module;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

use wasm_encoder::{
    Alias, Component, ComponentAliasSection, ExportKind, InstanceSection, ModuleArg, ModuleSection, RawSection,
    reencode::{ReencodeComponent, RoundtripReencoder},
};
use wasmparser::{CanonicalFunction, ComponentAlias, ComponentAliasSectionReader, Instance, Parser, Payload};
use wasmtime::{Result, bail, error::Context};

use self::module::{IndexSpaces, Item, LinkedModule};

/// Raise this when the output changes, so that engines in the compile cache are linked again.
pub const VERSION: u32 = 1;

/// The index of the linked module, and of its instance.
const LINKED: u32 = 0;

/// What a core instance exports, by name.
type Exports<'a> = HashMap<&'a str, Item>;

/// Returns a component that behaves the same. `component` must be valid, and no module of it may have a start function.
pub fn link_statically(component: &[u8]) -> Result<Vec<u8>> {
    let mut linker = Linker::default();
    let mut depth = 0;
    for payload in Parser::new(0).parse_all(component) {
        let payload = payload?;
        let is_top_level = depth == 0;
        match payload {
            Payload::ModuleSection { .. } | Payload::ComponentSection { .. } => depth += 1,
            Payload::End(_) => depth -= 1,
            _ => {}
        }
        if is_top_level {
            linker.read_section(payload, component)?;
        }
    }
    linker.finish()
}

#[derive(Default)]
struct Linker<'a> {
    linked: LinkedModule,
    /// The component's core modules, core instances and other core items so far, by their indices in it.
    modules: Vec<&'a [u8]>,
    instances: Vec<Exports<'a>>,
    items: IndexSpaces<Item>,
    /// The sections that follow the linked module's instance.
    sections: Vec<Section<'a>>,
}

enum Section<'a> {
    Copied(RawSection<'a>),
    Aliases(ComponentAliasSection),
}

impl<'a> Linker<'a> {
    fn read_section(&mut self, payload: Payload<'a>, component: &'a [u8]) -> Result<()> {
        let Some((id, range)) = payload.as_section() else { return Ok(()) };
        let copy = Section::Copied(RawSection { id, data: &component[range.clone()] });
        match payload {
            Payload::ModuleSection { .. } => self.modules.push(&component[range]),
            Payload::InstanceSection(instances) => {
                for instance in instances {
                    let exports = self.instantiate(instance?)?;
                    self.instances.push(exports);
                }
            }
            Payload::ComponentAliasSection(aliases) => {
                let redirected = self.redirect(aliases)?;
                self.sections.push(Section::Aliases(redirected));
            }
            Payload::ComponentCanonicalSection(functions) => {
                for function in functions {
                    // Each of the others defines a core function, through which a module calls the host.
                    if !matches!(function?, CanonicalFunction::Lift { .. }) {
                        let index = u32::try_from(self.items.functions.len())?;
                        self.items.functions.push(Item::HostFunction(index));
                    }
                }
                self.sections.push(copy);
            }
            // These name the modules and instances, which are gone.
            Payload::CustomSection(_) => {}
            _ => self.sections.push(copy),
        }
        Ok(())
    }

    fn instantiate(&mut self, instance: Instance<'a>) -> Result<Exports<'a>> {
        match instance {
            Instance::Instantiate { module_index, args } => {
                let find_import = |module: &str, name: &str| {
                    let argument = args.iter().find(|argument| argument.name == module)?;
                    self.instances[argument.index as usize].get(name).copied()
                };
                self.linked.add(self.modules[module_index as usize], find_import)
            }
            Instance::FromExports(exports) => {
                exports.iter().map(|it| Ok((it.name, self.items.of(it.kind)?[it.index as usize]))).collect()
            }
        }
    }

    /// Makes each alias of a core instance's export refer to the linked module. No index in the component changes.
    fn redirect(&mut self, aliases: ComponentAliasSectionReader<'a>) -> Result<ComponentAliasSection> {
        let mut redirected = ComponentAliasSection::new();
        for alias in aliases {
            let alias = alias?;
            let ComponentAlias::CoreInstanceExport { kind, instance_index, name } = alias else {
                redirected.alias(RoundtripReencoder.component_alias(alias)?);
                continue;
            };
            let item = *self.instances[instance_index as usize].get(name).context("an alias names no export")?;
            let Item::Linked(index) = item else { bail!("{name} is an alias of a function of the host's") };
            self.items.of(kind)?.push(item);
            let kind = ExportKind::from(kind);
            redirected.alias(Alias::CoreInstanceExport {
                instance: LINKED,
                kind,
                name: &self.linked.export(kind, index),
            });
        }
        Ok(redirected)
    }

    fn finish(self) -> Result<Vec<u8>> {
        let host_functions = self.linked.host_functions();
        let (linked, table_filler) = self.linked.finish()?;
        let mut component = Component::new();
        component.section(&ModuleSection(&linked));
        component.section(InstanceSection::new().instantiate(LINKED, [] as [(&str, ModuleArg); 0]));
        for section in &self.sections {
            match section {
                Section::Copied(section) => component.section(section),
                Section::Aliases(section) => component.section(section),
            };
        }
        let Some(table_filler) = table_filler else { return Ok(component.finish()) };

        // A function of the host's needs the linked module's memory, so it can be handed over only now.
        let (filler_module, host_instance) = (LINKED + 1, LINKED + 1);
        let arguments = [("linked", ModuleArg::Instance(LINKED)), ("host", ModuleArg::Instance(host_instance))];
        let mut instances = InstanceSection::new();
        instances.export_items(host_functions.into_iter().map(|(name, index)| (name, ExportKind::Func, index)));
        instances.instantiate(filler_module, arguments);
        component.section(&ModuleSection(&table_filler)).section(&instances);
        Ok(component.finish())
    }
}
