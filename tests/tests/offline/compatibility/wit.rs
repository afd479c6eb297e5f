//! Every function of a released WIT world is still in today's, with the same types.

use std::{collections::BTreeSet, path::Path};

use wasmcontroller_tests::*;
use wit_parser::{Function, Resolve, Type, TypeDefKind, WorldItem};

/// A line for each function that the world `controller` imports or exports, with its types spelt out.
fn functions(file: &Path) -> BTreeSet<String> {
    let mut resolve = Resolve::default();
    let package = resolve.push_file(file).unwrap();
    let world = &resolve.worlds[resolve.select_world(&[package], Some("controller")).unwrap()];

    let mut lines = BTreeSet::new();
    for (direction, items) in [("import", &world.imports), ("export", &world.exports)] {
        for (key, item) in items {
            let WorldItem::Interface { id, .. } = item else { continue };
            // Components link across minor versions, so only the major one counts.
            let name = resolve.name_world_key(key);
            let name = name.split('.').next().unwrap();
            for function in resolve.interfaces[*id].functions.values() {
                lines.insert(format!("{direction} {name} {}", signature(&resolve, function)));
            }
        }
    }
    lines
}

fn signature(resolve: &Resolve, function: &Function) -> String {
    let parameters: Vec<String> =
        function.params.iter().map(|param| format!("{}: {}", param.name, spell(resolve, Some(param.ty)))).collect();
    let result = spell(resolve, function.result);
    format!("{} ({:?}): func({}) -> {result}", function.name, function.kind, parameters.join(", "))
}

fn spell(resolve: &Resolve, ty: Option<Type>) -> String {
    let id = match ty {
        None => return "_".to_owned(),
        Some(Type::Id(id)) => id,
        Some(primitive) => return format!("{primitive:?}").to_lowercase(),
    };
    let kind = &resolve.types[id].kind;
    let parts: Vec<String> = match kind {
        TypeDefKind::Type(alias) => return spell(resolve, Some(*alias)),
        TypeDefKind::List(item) | TypeDefKind::Option(item) => vec![spell(resolve, Some(*item))],
        TypeDefKind::Result(result) => vec![spell(resolve, result.ok), spell(resolve, result.err)],
        TypeDefKind::Enum(cases) => cases.cases.iter().map(|case| case.name.clone()).collect(),
        TypeDefKind::Variant(variant) => {
            variant.cases.iter().map(|case| format!("{}({})", case.name, spell(resolve, case.ty))).collect()
        }
        TypeDefKind::Record(record) => {
            record.fields.iter().map(|field| format!("{}: {}", field.name, spell(resolve, Some(field.ty)))).collect()
        }
        TypeDefKind::Tuple(tuple) => tuple.types.iter().map(|item| spell(resolve, Some(*item))).collect(),
        other => panic!("this test cannot compare a {} yet: add it to `spell`", other.as_str()),
    };
    format!("{}<{}>", kind.as_str(), parts.join(", "))
}

#[test]
fn no_released_function_of_the_wit_is_gone_or_changed() {
    let current = functions(&repository().join("wit/controller.wit"));
    for release in Release::all() {
        let released = functions(&release.path("wit/controller.wit"));
        assert!(!released.is_empty());
        release.assert_none_removed(released, &current);
    }
}
