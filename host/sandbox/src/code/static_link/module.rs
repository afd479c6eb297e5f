//! Copies core modules into one, and renumbers what each refers to.

use std::{collections::HashMap, convert::Infallible};

use wasm_encoder::{
    CodeSection, ConstExpr, DataCountSection, DataSection, ElementSection, Elements, EntityType, ExportKind,
    ExportSection, Function, FunctionSection, GlobalSection, ImportSection, MemorySection, Module, TableSection,
    TableType, TypeSection,
    reencode::{self, Reencode},
};
use wasmparser::{ExternalKind, FuncType, Import, Operator, Parser, Payload, TableInit, TypeRef};
use wasmtime::{Result, bail, ensure, error::Context};

use super::Exports;

/// The functions of the host's go at the end of this table. One more table would take a second slot of the instance pool.
const HOST_TABLE: u32 = 0;
const HOST_TABLE_EXPORT: &str = "table";

/// A function, table, memory or global.
#[derive(Clone, Copy)]
pub enum Item {
    /// Its index in the linked module.
    Linked(u32),
    /// Its index among the component's core functions.
    HostFunction(u32),
}

/// Wasm numbers each kind of item from zero.
pub struct IndexSpaces<T> {
    pub functions: Vec<T>,
    tables: Vec<T>,
    memories: Vec<T>,
    globals: Vec<T>,
}

#[derive(Default)]
pub struct LinkedModule {
    types: Vec<FuncType>,
    functions: FunctionSection,
    tables: Vec<TableType>,
    memories: MemorySection,
    globals: GlobalSection,
    /// The first value of each global.
    initial_values: Vec<ConstExpr>,
    exports: ExportSection,
    elements: ElementSection,
    code: CodeSection,
    data: DataSection,
    host_functions: Vec<HostFunction>,
}

struct HostFunction {
    /// Among the component's core functions.
    index: u32,
    r#type: u32,
}

/// The index in the linked module of each thing that one module refers to.
#[derive(Default)]
struct Renumbering {
    items: IndexSpaces<u32>,
    first_type: u32,
    first_element: u32,
    first_data: u32,
    /// For each global that the module imports.
    imported_values: Vec<ConstExpr>,
}

impl LinkedModule {
    /// Adds one instance of the module.
    pub fn add<'a>(&mut self, wasm: &'a [u8], find_import: impl Fn(&str, &str) -> Option<Item>) -> Result<Exports<'a>> {
        let mut renumbering = Renumbering {
            first_type: u32::try_from(self.types.len())?,
            first_element: self.elements.len(),
            first_data: self.data.len(),
            ..Renumbering::default()
        };
        let mut exports = HashMap::new();
        for payload in Parser::new(0).parse_all(wasm) {
            match payload? {
                Payload::ImportSection(imports) => {
                    for import in imports.into_imports() {
                        let Import { module, name, ty } = import?;
                        let item = find_import(module, name).with_context(|| format!("nothing exports {name}"))?;
                        self.resolve_import(ty, item, &mut renumbering)?;
                    }
                }
                Payload::ExportSection(section) => {
                    for export in section {
                        let export = export?;
                        exports
                            .insert(export.name, Item::Linked(renumbering.external_index(export.kind, export.index)?));
                    }
                }
                definitions => self.copy(definitions, &mut renumbering)?,
            }
        }
        Ok(exports)
    }

    fn resolve_import(&mut self, r#type: TypeRef, item: Item, renumbering: &mut Renumbering) -> Result<()> {
        match (r#type, item) {
            (TypeRef::Func(r#type), Item::HostFunction(index)) => {
                let caller = self.add_caller(HostFunction { index, r#type: renumbering.first_type + r#type })?;
                renumbering.items.functions.push(caller);
            }
            (TypeRef::Func(_), Item::Linked(index)) => renumbering.items.functions.push(index),
            (TypeRef::Table(_), Item::Linked(index)) => renumbering.items.tables.push(index),
            (TypeRef::Memory(_), Item::Linked(index)) => renumbering.items.memories.push(index),
            (TypeRef::Global(_), Item::Linked(index)) => {
                renumbering.items.globals.push(index);
                renumbering.imported_values.push(self.initial_values[index as usize].clone());
            }
            _ => bail!("an import of the type {:?} cannot be linked", r#type),
        }
        Ok(())
    }

    /// Adds a function that calls the host's through the table, and returns its index.
    fn add_caller(&mut self, host_function: HostFunction) -> Result<u32> {
        let table = self.tables.first().context("a module imports from the host before any has a table")?;
        let slot = i32::try_from(table.minimum)? + i32::try_from(self.host_functions.len())?;
        let mut caller = Function::new([]);
        for parameter in 0..self.types[host_function.r#type as usize].params().len() {
            caller.instructions().local_get(u32::try_from(parameter)?);
        }
        caller.instructions().i32_const(slot).call_indirect(HOST_TABLE, host_function.r#type).end();
        self.functions.function(host_function.r#type);
        self.code.function(&caller);
        self.host_functions.push(host_function);
        Ok(self.functions.len() - 1)
    }

    fn copy(&mut self, section: Payload<'_>, renumbering: &mut Renumbering) -> Result<()> {
        match section {
            Payload::TypeSection(types) => {
                self.types.extend(types.into_iter_err_on_gc_types().collect::<Result<Vec<_>, _>>()?);
            }
            Payload::FunctionSection(functions) => {
                renumbering.items.functions.extend(self.functions.len()..self.functions.len() + functions.count());
                renumbering.parse_function_section(&mut self.functions, functions)?;
            }
            Payload::TableSection(tables) => {
                for table in tables {
                    let table = table?;
                    ensure!(
                        matches!(table.init, TableInit::RefNull),
                        "a table that has a first value cannot be linked"
                    );
                    renumbering.items.tables.push(u32::try_from(self.tables.len())?);
                    self.tables.push(renumbering.table_type(table.ty)?);
                }
            }
            Payload::MemorySection(memories) => {
                renumbering.items.memories.extend(self.memories.len()..self.memories.len() + memories.count());
                renumbering.parse_memory_section(&mut self.memories, memories)?;
            }
            Payload::GlobalSection(globals) => {
                for global in globals {
                    let global = global?;
                    let initial_value = renumbering.const_expr(global.init_expr)?;
                    renumbering.items.globals.push(self.globals.len());
                    self.globals.global(renumbering.global_type(global.ty)?, &initial_value);
                    self.initial_values.push(initial_value);
                }
            }
            Payload::ElementSection(elements) => renumbering.parse_element_section(&mut self.elements, elements)?,
            Payload::CodeSectionEntry(body) => renumbering.parse_function_body(&mut self.code, body)?,
            Payload::DataSection(data) => renumbering.parse_data_section(&mut self.data, data)?,
            Payload::StartSection { .. } => bail!("a module that has a start function cannot be linked"),
            Payload::TagSection(_) => bail!("a module that throws exceptions cannot be linked"),
            _ => {}
        }
        Ok(())
    }

    /// Exports the item, and returns the name that it has got.
    pub fn export(&mut self, kind: ExportKind, index: u32) -> String {
        let name = self.exports.len().to_string();
        self.exports.export(&name, kind, index);
        name
    }

    /// What the table's filler imports from `host`: each name, and its index among the component's core functions.
    pub fn host_functions(&self) -> Vec<(String, u32)> {
        self.host_functions.iter().enumerate().map(|(slot, function)| (slot.to_string(), function.index)).collect()
    }

    /// Returns the linked module. If that calls the host, a second one fills its table with the host's functions.
    pub fn finish(mut self) -> Result<(Module, Option<Module>)> {
        let mut types = TypeSection::new();
        for r#type in self.types.drain(..) {
            types.ty().func_type(&r#type.try_into()?);
        }
        let mut filler = None;
        if !self.host_functions.is_empty() {
            let table = &mut self.tables[HOST_TABLE as usize];
            let first_slot = i32::try_from(table.minimum)?;
            table.minimum += self.host_functions.len() as u64;
            table.maximum = table.maximum.map(|maximum| maximum.max(table.minimum));
            self.exports.export(HOST_TABLE_EXPORT, ExportKind::Table, HOST_TABLE);
            filler = Some(table_filler(&types, *table, first_slot, &self.host_functions));
        }

        let mut tables = TableSection::new();
        for table in self.tables {
            tables.table(table);
        }
        let mut linked = Module::new();
        linked.section(&types).section(&self.functions).section(&tables).section(&self.memories).section(&self.globals);
        linked.section(&self.exports).section(&self.elements).section(&DataCountSection { count: self.data.len() });
        linked.section(&self.code).section(&self.data);
        Ok((linked, filler))
    }
}

fn table_filler(types: &TypeSection, table: TableType, first_slot: i32, host_functions: &[HostFunction]) -> Module {
    let mut imports = ImportSection::new();
    for (slot, function) in host_functions.iter().enumerate() {
        imports.import("host", &slot.to_string(), EntityType::Function(function.r#type));
    }
    let functions: Vec<u32> = (0..imports.len()).collect();
    imports.import("linked", HOST_TABLE_EXPORT, table);
    let mut elements = ElementSection::new();
    elements.active(None, &ConstExpr::i32_const(first_slot), Elements::Functions(functions.into()));
    let mut filler = Module::new();
    filler.section(types).section(&imports).section(&elements);
    filler
}

impl Reencode for Renumbering {
    type Error = Infallible;

    fn type_index(&mut self, index: u32) -> Result<u32, reencode::Error> {
        Ok(self.first_type + index)
    }

    fn function_index(&mut self, index: u32) -> Result<u32, reencode::Error> {
        Ok(self.items.functions[index as usize])
    }

    fn table_index(&mut self, index: u32) -> Result<u32, reencode::Error> {
        Ok(self.items.tables[index as usize])
    }

    fn memory_index(&mut self, index: u32) -> Result<u32, reencode::Error> {
        Ok(self.items.memories[index as usize])
    }

    fn global_index(&mut self, index: u32) -> Result<u32, reencode::Error> {
        Ok(self.items.globals[index as usize])
    }

    fn element_index(&mut self, index: u32) -> Result<u32, reencode::Error> {
        Ok(self.first_element + index)
    }

    fn data_index(&mut self, index: u32) -> Result<u32, reencode::Error> {
        Ok(self.first_data + index)
    }

    /// A library's place in the table is an imported constant. wasmtime fills a table lazily only if that is a number.
    fn const_expr(&mut self, expression: wasmparser::ConstExpr<'_>) -> Result<ConstExpr, reencode::Error> {
        match expression.get_operators_reader().into_iter().collect::<Result<Vec<_>, _>>()?[..] {
            [Operator::GlobalGet { global_index }, Operator::End]
                if (global_index as usize) < self.imported_values.len() =>
            {
                Ok(self.imported_values[global_index as usize].clone())
            }
            _ => reencode::utils::const_expr(self, expression),
        }
    }
}

impl<T> Default for IndexSpaces<T> {
    fn default() -> Self {
        Self { functions: Vec::new(), tables: Vec::new(), memories: Vec::new(), globals: Vec::new() }
    }
}

impl<T> IndexSpaces<T> {
    pub fn of(&mut self, kind: ExternalKind) -> Result<&mut Vec<T>> {
        match kind {
            ExternalKind::Func | ExternalKind::FuncExact => Ok(&mut self.functions),
            ExternalKind::Table => Ok(&mut self.tables),
            ExternalKind::Memory => Ok(&mut self.memories),
            ExternalKind::Global => Ok(&mut self.globals),
            ExternalKind::Tag => bail!("a module that throws exceptions cannot be linked"),
        }
    }
}
