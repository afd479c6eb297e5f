//! Turns a script into an expression that the engine can evaluate: types are stripped, and the
//! module becomes a function that takes CommonJS's variables and resolves to its ES exports.

use std::path::Path;

use oxc::{
    allocator::Allocator,
    ast::ast::{ExportDefaultDeclarationKind as DefaultExport, Program, Statement},
    codegen::{Codegen, CodegenOptions, CommentOptions},
    diagnostics::Diagnostics,
    parser::{ParseOptions, Parser, ParserReturn},
    semantic::{Scoping, SemanticBuilder},
    span::{GetSpan, SourceType, Span},
    syntax::module_record::{ExportExportName, ExportLocalName, ModuleRecord},
    transformer::{TransformOptions, Transformer},
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use wasmcontroller_core::yaml::SourceError;

use super::{
    lines::{LineMap, place_at},
    nesting,
};

const ONE_FILE: &str = "a script is one file, so bundle it first, as with esbuild";
/// Holds a default export that has no name of its own.
const DEFAULT: &str = "$default$";

#[derive(Serialize, Deserialize)]
pub struct Lowered {
    pub text: String,
    pub lines: LineMap,
}

pub fn lower(file: &str, source: &str) -> Result<Lowered, SourceError> {
    let source_type = match Path::new(file).extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("mjs") => SourceType::mjs(),
        Some("cjs") => SourceType::cjs(),
        extension => SourceType::unambiguous().with_typescript(extension == Some("ts")),
    };
    let source = Source { file, text: source, lines: &LineMap::default() };
    if source_type.is_typescript() {
        let (javascript, lines) = source.strip_types(source_type)?;
        let text = Source { file, text: &javascript, lines: &lines }.wrap(SourceType::unambiguous())?;
        return Ok(Lowered { text, lines });
    }
    Ok(Lowered { text: source.wrap(source_type)?, lines: LineMap::default() })
}

struct Source<'a> {
    file: &'a str,
    text: &'a str,
    lines: &'a LineMap,
}

impl<'a> Source<'a> {
    fn parse(
        &self,
        allocator: &'a Allocator,
        source_type: SourceType,
    ) -> Result<(ParserReturn<'a>, Scoping), SourceError> {
        let options = ParseOptions { parse_regular_expression: true, ..ParseOptions::default() };
        let parsed = Parser::new(allocator, self.text, source_type).with_options(options).parse();
        self.check(&parsed.diagnostics)?;
        if let Some(offset) = nesting::find_excess(&parsed.program) {
            return Err(self.error(offset, &nesting::too_deep()));
        }
        let analysed = SemanticBuilder::new().with_check_syntax_error(true).with_enum_eval(true).build(&parsed.program);
        self.check(&analysed.diagnostics)?;
        let scoping = analysed.semantic.into_scoping();
        Ok((parsed, scoping))
    }

    fn strip_types(&self, source_type: SourceType) -> Result<(String, LineMap), SourceError> {
        let allocator = Allocator::default();
        let (ParserReturn { mut program, .. }, scoping) = self.parse(&allocator, source_type)?;
        let transformer = Transformer::new(&allocator, Path::new(self.file), &TransformOptions::default());
        self.check(&transformer.build_with_scoping(scoping, &mut program).diagnostics)?;

        let options = CodegenOptions {
            source_map_path: Some(self.file.into()),
            comments: CommentOptions::disabled(),
            indent_width: 0,
            ..CodegenOptions::default()
        };
        let printed = Codegen::new().with_options(options).build(&program);
        let tokens = printed.map.iter().flat_map(|map| map.get_tokens());
        let starts = tokens.map(|at| ((at.get_dst_line() + 1, at.get_dst_col() + 1), at.get_src_line() + 1)).collect();
        Ok((printed.code, LineMap::new(starts)))
    }

    /// Edits the text in place, so that no line moves.
    fn wrap(&self, source_type: SourceType) -> Result<String, SourceError> {
        let allocator = Allocator::default();
        let (ParserReturn { program, module_record, .. }, _) = self.parse(&allocator, source_type)?;
        self.refuse_imports(&module_record)?;

        let mut body = String::with_capacity(self.text.len());
        let mut copied = 0;
        for (span, replacement) in export_edits(&program) {
            body.push_str(&self.text[copied..span.start as usize]);
            body.push_str(&replacement);
            body.extend(span.source_text(self.text).matches('\n'));
            copied = span.end as usize;
        }
        body.push_str(&self.text[copied..]);

        let strict = if program.source_type.is_module() { "'use strict';" } else { "" };
        let exports = exports(&module_record);
        // The inner function lets a script declare a `module` or `exports` of its own.
        Ok(format!("(module,exports,require)=>async function(){{{strict}{body}\n;return{{{exports}}}}}.call(exports)"))
    }

    fn refuse_imports(&self, module: &ModuleRecord<'_>) -> Result<(), SourceError> {
        let requests = module.requested_modules.iter();
        let imports = requests.flat_map(|(name, uses)| uses.iter().map(move |used| (used.span.start, name.as_str())));
        if let Some((offset, name)) = imports.min() {
            return Err(self.error(offset, &format!("cannot import {name:?}: {ONE_FILE}")));
        }
        if let Some(import) = module.dynamic_imports.first() {
            return Err(self.error(import.span.start, &format!("cannot use import(): {ONE_FILE}")));
        }
        match module.import_metas.first() {
            Some(meta) => Err(self.error(meta.start, "a script has no import.meta")),
            None => Ok(()),
        }
    }

    fn check(&self, diagnostics: &Diagnostics) -> Result<(), SourceError> {
        let Some(error) = diagnostics.errors().next() else { return Ok(()) };
        let message = format!("SyntaxError: {}", error.message);
        // Other labels point back at an earlier declaration or an opening bracket.
        match error.labels.iter().map(|label| label.offset()).max() {
            Some(offset) => Err(self.error(offset, &message)),
            None => Err(SourceError::new(self.file, None, message)),
        }
    }

    fn error(&self, offset: u32, message: &str) -> SourceError {
        let line = self.lines.source_line(place_at(self.text, offset as usize));
        SourceError::new(self.file, Some(line.into()), message)
    }
}

/// The replacements that leave plain statements in place of exports, in order.
fn export_edits(program: &Program<'_>) -> Vec<(Span, String)> {
    let mut edits: Vec<_> = program.hashbang.iter().map(|hashbang| (hashbang.span, String::new())).collect();
    for statement in &program.body {
        let whole = statement.span();
        // The semicolon ends a statement before it that relied on `export` to do so.
        let keyword = |rest: Span, replacement: &str| (Span::new(whole.start, rest.start), format!(";{replacement}"));
        match statement {
            Statement::ExportNamedDeclaration(_) => edits.push((whole, ";".into())),
            Statement::ExportDeclaration(export) => edits.push(keyword(export.declaration.span(), "")),
            Statement::ExportDefaultDeclaration(export) => {
                let is_named = match &export.declaration {
                    DefaultExport::FunctionDeclaration(function) => function.id.is_some(),
                    DefaultExport::ClassDeclaration(class) => class.id.is_some(),
                    _ => false,
                };
                let binding = if is_named { String::new() } else { format!("const {DEFAULT}=") };
                edits.push(keyword(export.declaration.span(), &binding));
                edits.push((Span::empty(whole.end), ";".into()));
            }
            _ => {}
        }
    }
    edits
}

/// The members of an object literal.
fn exports(module: &ModuleRecord<'_>) -> String {
    let members = module.local_export_entries.iter().map(|export| {
        let name = match &export.export_name {
            ExportExportName::Name(name) => name.name.as_str(),
            _ => "default",
        };
        let local = match &export.local_name {
            ExportLocalName::Name(local) | ExportLocalName::Default(local) => local.name.as_str(),
            ExportLocalName::Null => DEFAULT,
        };
        format!("{}:{local},", json!(name))
    });
    members.collect()
}
