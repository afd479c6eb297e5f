//! Turns a script into one expression that the engine can evaluate.
//!
//! TypeScript's types are stripped. The module then becomes a function that takes the CommonJS variables (`module`,
//! `exports` and `require`) and returns a promise of its ES exports, so that both styles of export work.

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
    lines::{LineMap, position_at},
    nesting,
};
use crate::limits::SCRIPT_NESTING;

const BUNDLE_ADVICE: &str = "a script is one file, so bundle it first, as with esbuild";
/// The variable that a default export is assigned to, if it has no name of its own.
const DEFAULT_EXPORT_VARIABLE: &str = "$default$";

#[derive(Serialize, Deserialize)]
pub struct Transformed {
    /// The expression for the engine to evaluate.
    pub text: String,
    pub lines: LineMap,
}

pub fn transform(file: &str, source: &str) -> Result<Transformed, SourceError> {
    let extension = Path::new(file).extension().unwrap_or_default().to_ascii_lowercase();
    let source_type = match extension.to_str() {
        Some("mjs") => SourceType::mjs(),
        Some("cjs") => SourceType::cjs(),
        extension => SourceType::unambiguous().with_typescript(extension == Some("ts")),
    };
    let source = Source { file, text: source, lines: &LineMap::default() };
    if source_type.is_typescript() {
        let (javascript, lines) = source.strip_types(source_type)?;
        let text = Source { file, text: &javascript, lines: &lines }.wrap_in_function(SourceType::unambiguous())?;
        return Ok(Transformed { text, lines });
    }
    Ok(Transformed { text: source.wrap_in_function(source_type)?, lines: LineMap::default() })
}

/// Text to be parsed: the user's own, or the JavaScript that was generated from their TypeScript.
struct Source<'a> {
    file: &'a str,
    text: &'a str,
    /// Maps positions in `text` to lines of `file`.
    lines: &'a LineMap,
}

impl<'a> Source<'a> {
    /// Parses the text, and checks its depth and what only scope analysis finds, such as a name declared twice.
    fn parse(
        &self,
        allocator: &'a Allocator,
        source_type: SourceType,
    ) -> Result<(ParserReturn<'a>, Scoping), SourceError> {
        let options = ParseOptions { parse_regular_expression: true, ..ParseOptions::default() };
        let parsed = Parser::new(allocator, self.text, source_type).with_options(options).parse();
        self.fail_on_first_error(&parsed.diagnostics)?;
        if let Some(offset) = nesting::first_node_too_deep(&parsed.program) {
            let message = format!("the script is nested deeper than the limit of {SCRIPT_NESTING} levels");
            return Err(self.error(offset, &message));
        }
        let analysed = SemanticBuilder::new().with_check_syntax_error(true).with_enum_eval(true).build(&parsed.program);
        self.fail_on_first_error(&analysed.diagnostics)?;
        let scoping = analysed.semantic.into_scoping();
        Ok((parsed, scoping))
    }

    /// Compiles TypeScript to JavaScript. Lines move, so this also returns a map back to the original ones.
    fn strip_types(&self, source_type: SourceType) -> Result<(String, LineMap), SourceError> {
        let allocator = Allocator::default();
        let (ParserReturn { mut program, .. }, scoping) = self.parse(&allocator, source_type)?;
        let transformer = Transformer::new(&allocator, Path::new(self.file), &TransformOptions::default());
        self.fail_on_first_error(&transformer.build_with_scoping(scoping, &mut program).diagnostics)?;

        let options = CodegenOptions {
            source_map_path: Some(self.file.into()),
            comments: CommentOptions::disabled(),
            indent_width: 0,
            ..CodegenOptions::default()
        };
        let printed = Codegen::new().with_options(options).build(&program);
        let mut entries = Vec::new();
        for token in printed.map.iter().flat_map(|map| map.get_tokens()) {
            // A source map counts from 0.
            let generated = (token.get_dst_line() + 1, token.get_dst_col() + 1);
            entries.push((generated, token.get_src_line() + 1));
        }
        Ok((printed.code, LineMap::new(entries)))
    }

    /// Removes the `export` keywords and wraps the text in a function. Every statement stays on its line.
    fn wrap_in_function(&self, source_type: SourceType) -> Result<String, SourceError> {
        let allocator = Allocator::default();
        let (ParserReturn { program, module_record, .. }, _) = self.parse(&allocator, source_type)?;
        self.refuse_imports(&module_record)?;

        let mut body = String::with_capacity(self.text.len());
        let mut copied = 0;
        for (span, replacement) in export_edits(&program) {
            body.push_str(&self.text[copied..span.start as usize]);
            body.push_str(&replacement);
            // Keep the line breaks of the text that was replaced.
            body.extend(span.source_text(self.text).matches('\n'));
            copied = span.end as usize;
        }
        body.push_str(&self.text[copied..]);

        let strict = if program.source_type.is_module() { "'use strict';" } else { "" };
        let exports = export_properties(&module_record);
        // The inner function lets a script declare a `module` or `exports` of its own.
        Ok(format!("(module,exports,require)=>async function(){{{strict}{body}\n;return{{{exports}}}}}.call(exports)"))
    }

    fn refuse_imports(&self, module: &ModuleRecord<'_>) -> Result<(), SourceError> {
        let mut imports = Vec::new();
        for (name, requests) in &module.requested_modules {
            imports.extend(requests.iter().map(|request| (request.span.start, name.as_str())));
        }
        // Report the one that comes first in the file.
        if let Some((offset, name)) = imports.into_iter().min() {
            return Err(self.error(offset, &format!("cannot import {name:?}: {BUNDLE_ADVICE}")));
        }
        if let Some(import) = module.dynamic_imports.first() {
            return Err(self.error(import.span.start, &format!("cannot use import(): {BUNDLE_ADVICE}")));
        }
        if let Some(meta) = module.import_metas.first() {
            return Err(self.error(meta.start, "a script has no import.meta"));
        }
        Ok(())
    }

    fn fail_on_first_error(&self, diagnostics: &Diagnostics) -> Result<(), SourceError> {
        let Some(error) = diagnostics.errors().next() else { return Ok(()) };
        let message = format!("SyntaxError: {}", error.message);
        // The last label is the mistake. Any others point back to an earlier declaration or an opening bracket.
        match error.labels.iter().map(|label| label.offset()).max() {
            Some(offset) => Err(self.error(offset, &message)),
            None => Err(SourceError::new(self.file, None, message)),
        }
    }

    fn error(&self, offset: u32, message: &str) -> SourceError {
        let line = self.lines.source_line(position_at(self.text, offset as usize));
        SourceError::new(self.file, Some(line.into()), message)
    }
}

/// The replacements that turn each export into a plain statement and remove any `#!` line, in order of position.
fn export_edits(program: &Program<'_>) -> Vec<(Span, String)> {
    let mut edits: Vec<_> = program.hashbang.iter().map(|hashbang| (hashbang.span, String::new())).collect();
    for statement in &program.body {
        let whole = statement.span();
        // The previous statement may lack a semicolon, so one takes the place of the `export` that ended it.
        let replace_keywords = |declaration: Span, replacement: &str| {
            (Span::new(whole.start, declaration.start), format!(";{replacement}"))
        };
        match statement {
            Statement::ExportNamedDeclaration(_) => edits.push((whole, ";".into())),
            Statement::ExportDeclaration(export) => edits.push(replace_keywords(export.declaration.span(), "")),
            Statement::ExportDefaultDeclaration(export) => {
                let is_named = match &export.declaration {
                    DefaultExport::FunctionDeclaration(function) => function.id.is_some(),
                    DefaultExport::ClassDeclaration(class) => class.id.is_some(),
                    _ => false,
                };
                let binding = if is_named { String::new() } else { format!("const {DEFAULT_EXPORT_VARIABLE}=") };
                edits.push(replace_keywords(export.declaration.span(), &binding));
                edits.push((Span::empty(whole.end), ";".into()));
            }
            _ => {}
        }
    }
    edits
}

/// The module's exports as the properties of an object literal, such as `"sync":run,`.
fn export_properties(module: &ModuleRecord<'_>) -> String {
    let mut properties = String::new();
    for export in &module.local_export_entries {
        let name = match &export.export_name {
            ExportExportName::Name(name) => name.name.as_str(),
            _ => "default",
        };
        let local = match &export.local_name {
            ExportLocalName::Name(local) | ExportLocalName::Default(local) => local.name.as_str(),
            ExportLocalName::Null => DEFAULT_EXPORT_VARIABLE,
        };
        properties += &format!("{}:{local},", json!(name));
    }
    properties
}
