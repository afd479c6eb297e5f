use wasmtime::{
    Engine, Store,
    component::{Component, Linker},
};

use super::*;

/// Laid out as the engines are: `main` has the memory and the table, and each library its own part of both.
const ENGINE: &str = r#"(component
  (import "double" (func $double (param "n" u32) (result u32)))
  (core func $double (canon lower (func $double)))
  (core module $main
    (memory (export "memory") 1)
    (table (export "table") 4 4 funcref)
    (global (export "base") i32 (i32.const 2))
    (global (export "calls") (mut i32) (i32.const 100))
    (func $seven (result i32) (i32.const 7))
    (elem (i32.const 0) func $seven)
    (data (i32.const 0) "\05"))
  (core module $library
    (type $unused (func))
    (type $get (func (result i32)))
    (import "host" "double" (func $double (param i32) (result i32)))
    (import "main" "memory" (memory 1))
    (import "main" "table" (table 4 funcref))
    (import "main" "base" (global $base i32))
    (import "main" "calls" (global $calls (mut i32)))
    (global $own (mut i32) (global.get $base))
    (func $from_memory (result i32) (i32.add (i32.load8_u (i32.const 0)) (i32.load8_u (global.get $base))))
    (elem (global.get $base) func $from_memory)
    (data (global.get $base) "\1e")
    (func (export "run") (param $slot i32) (result i32)
      (global.set $calls (i32.add (global.get $calls) (global.get $own)))
      (global.set $own (i32.const 1000))
      (i32.add (global.get $calls) (call $double (call_indirect (type $get) (local.get $slot))))))
  (core instance $main (instantiate $main))
  (core instance $host (export "double" (func $double)))
  (core instance $first (instantiate $library (with "host" (instance $host)) (with "main" (instance $main))))
  (core instance $second (instantiate $library (with "host" (instance $host)) (with "main" (instance $main))))
  (func (export "first") (param "slot" u32) (result u32) (canon lift (core func $first "run")))
  (func (export "second") (param "slot" u32) (result u32) (canon lift (core func $second "run"))))"#;

/// The results of these calls on one instance. A trap gives `None`.
fn results(wasm: &[u8], calls: &[(&str, u32)]) -> Vec<Option<u32>> {
    let engine = Engine::default();
    let mut linker = Linker::new(&engine);
    linker.root().func_wrap("double", |_, (n,): (u32,)| Ok((2 * n,))).unwrap();
    let mut store = Store::new(&engine, ());
    let instance = linker.instantiate(&mut store, &Component::new(&engine, wasm).unwrap()).unwrap();
    let call = |&(name, slot): &(&str, u32)| {
        let function = instance.get_typed_func::<(u32,), (u32,)>(&mut store, name).unwrap();
        function.call(&mut store, (slot,)).ok().map(|(result,)| result)
    };
    calls.iter().map(call).collect()
}

#[test]
fn the_linked_component_computes_the_same() {
    let original = wat::parse_str(ENGINE).unwrap();
    let calls = [("first", 0), ("second", 2), ("first", 2), ("second", 1)];
    let expected = [Some(102 + 14), Some(104 + 70), Some(1104 + 70), None];
    assert_eq!(results(&original, &calls), expected);
    assert_eq!(results(&link_statically(&original).unwrap(), &calls), expected);
}

#[test]
fn the_linked_module_imports_nothing_and_its_table_can_be_filled_lazily() {
    let linked = link_statically(&wat::parse_str(ENGINE).unwrap()).unwrap();
    let payloads = Parser::new(0).parse_all(&linked).map(Result::unwrap);
    let mut offsets = Vec::new();
    for payload in payloads.take_while(|payload| !matches!(payload, Payload::End(_))) {
        assert!(!matches!(payload, Payload::ImportSection(_)));
        let Payload::ElementSection(elements) = payload else { continue };
        for element in elements {
            let wasmparser::ElementKind::Active { offset_expr, .. } = element.unwrap().kind else { continue };
            offsets.push(offset_expr.get_operators_reader().read().unwrap());
        }
    }
    assert_eq!(offsets, [0, 2, 2].map(|value| wasmparser::Operator::I32Const { value }));
}

#[test]
fn a_module_with_a_start_function_is_refused() {
    let component =
        wat::parse_str("(component (core module $m (func $f) (start $f)) (core instance (instantiate $m)))");
    let error = link_statically(&component.unwrap()).unwrap_err();
    assert_eq!(error.to_string(), "a module that has a start function cannot be linked");
}
