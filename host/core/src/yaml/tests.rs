//! Tests of reading and writing YAML. The expected values are kubectl's: the offline tests compare with kubectl itself.

use serde_json::{Value, json};

use super::*;
use crate::limits;

fn values(source: impl AsRef<[u8]>) -> Vec<Value> {
    read("f", source.as_ref()).unwrap().into_iter().map(|document| document.value).collect()
}

fn error(source: impl AsRef<[u8]>) -> String {
    read("f", source.as_ref()).unwrap_err().to_string()
}

#[test]
fn scalars_follow_yaml_1_1_and_numbers_follow_go() {
    assert_eq!(
        values("[0644, 089, 0x1F, 1_000, 1e3, 1.0, 1.5, yes, n, yEs, ~, 12:30, 2001-12-14, 9223372036854775807, '1']"),
        [json!([420, 89, 31, 1000, 1000, 1, 1.5, true, false, "yEs", null, "12:30", "2001-12-14", i64::MAX, "1"])]
    );
    assert_eq!(values("{80: a, on: b, 1.10: c}"), [json!({"80": "a", "true": "b", "1.1": "c"})]);
}

#[test]
fn empty_documents_are_skipped() {
    assert_eq!(values("---\n# none\n---\na: 1\n--- # next\n\n---\nb: 2\n...\n"), [json!({"a": 1}), json!({"b": 2})]);
    assert!(values("").is_empty());
}

#[test]
fn concatenated_json_values_are_documents_with_line_numbers() {
    let documents =
        read("f", b"{\"a\":1}{\"a\":[\"\\ud83d\\ude00\"]}\n{\n\t\"a\": 1e2,\n\t\"b\": \"x\\\"\\n\"\n}").unwrap();
    let values: Vec<_> = documents.iter().map(|document| &document.value).collect();
    assert_eq!(values, [&json!({"a": 1}), &json!({"a": ["😀"]}), &json!({"a": 100, "b": "x\"\n"})]);
    assert_eq!((documents[2].line_of(""), documents[2].line_of("/b")), (2, 4));
    assert_eq!(error("{\"a\":1}\n{\"a\":1}\n{\"a\" 1}"), "f:3: this is not valid JSON: expected `:`");
}

#[test]
fn encoding_and_line_endings_do_not_change_the_values() {
    let source = "a: |\n  é\n  😀\n---\nb: 1\n";
    let windows = source.replace('\n', "\r\n");
    let with_bom = format!("\u{feff}{windows}");
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    for saved in [
        windows.clone().into_bytes(),
        with_bom.replace("b:", "\u{feff}b:").into_bytes(),
        with_bom.replace("---", "\u{feff}---").into_bytes(),
        utf16(&with_bom, u16::to_le_bytes),
        utf16(&with_bom, u16::to_be_bytes),
        utf16(&windows, u16::to_le_bytes),
    ] {
        assert_eq!(values(saved), [json!({"a": "é\n😀\n"}), json!({"b": 1})]);
    }
}

#[test]
fn merges_apply_in_order() {
    let document = &values("a: &a {x: 1, z: 1}\nb: &b {x: 2, w: 2}\nc: {w: 0, <<: [*a, *b], z: 3}")[0];
    assert_eq!(document["c"], json!({"w": 2, "x": 1, "z": 3}));
}

#[test]
fn an_error_gives_its_line_and_cause() {
    for (source, expected) in [
        (&b"a: 1\nb: 2\na: 3"[..], "f:3: duplicate mapping key: a; it is on line 1 too"),
        (b"{\"a\": 1,\n\"a\": 2}", "f:2: duplicate mapping key: a"),
        (b"a:\n\tb: 1", "f:2: this line is indented with a tab"),
        (b"a:\xc2\xa01\nb: 2", "f:1: this line has a no-break space"),
        (b"a: 1\nb: c: d", "f:2: a `:` cannot be here"),
        (b"a: 1\nb: *.example.com", "f:2: this alias has no anchor"),
        (b"a: &a 1\n---\nb: *a", "f:3: this alias has no anchor"),
        (b"a: &a\n- *a", "f:2: this alias is inside what it refers to"),
        (b"a: 1\nb: {{ .Values.b }}", "f:2: a key cannot be a map or a list; is this `{{ }}` in a template"),
        (b"a: 1\n~: 2", "f:2: a key cannot be empty"),
        (b"a: 1\n<<: 2", "f:2: `<<` takes a map"),
        (b"a: 1\nb: .inf", "f:2: JSON has no number .inf"),
        (b"a: 1\nb: !!int c", "f:2: `c` is no !!int"),
        (b"a: 1\nb: caf\xe9", "f:2: this line is not valid UTF-8"),
        (b"a: 1\nb: \"open\n", "f:2: "),
        (b"a: 1\n\0b: 2\n", "f:2: "),
        (b"{\"a\": 1e999}", "f:1: the number 1e999 is too large"),
    ] {
        let error = error(source);
        assert!(error.starts_with(expected), "{error} is not {expected}");
    }
}

#[test]
fn alias_bombs_are_refused() {
    let levels = (1..30).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9)));
    let deep = format!("a0: &a0 x\n{}", levels.collect::<String>());
    let wide = format!("a: &a {}\nb: [{}]", "x".repeat(1 << 20), "*a, ".repeat(10_000));
    for bomb in [deep, wide] {
        assert!(error(bomb).contains("aliases expand to more than"));
    }
    assert_eq!(values(format!("a: &a [1, 2]\nb: [{}]", "*a, ".repeat(5000)))[0]["b"][4999], json!([1, 2]));
}

#[test]
fn nesting_is_limited_in_every_form() {
    let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
    assert_eq!(values(nested(limits::NESTING)).len(), 1);
    for source in [
        nested(limits::NESTING + 1),
        "[".repeat(1_000_000),
        "- ".repeat(100_000),
        format!("{{\"a\": {}}}", nested(100_000)),
        format!("a: &a {}\nb: {}*a{}", nested(60), "[".repeat(60), "]".repeat(60)),
    ] {
        let error = error(source);
        assert!(error.ends_with("nested more than 100 deep"), "{error}");
    }
}

#[test]
fn lists_are_flattened_and_their_items_keep_their_lines() {
    let source = "apiVersion: v1\nkind: List\nitems:\n- {apiVersion: v1, kind: Secret}\n\
                  - apiVersion: v1\n  kind: PodList\n  items:\n  - metadata: {name: a}\n\
                  ---\n{apiVersion: x/v1, kind: AllowList}\n---\n{apiVersion: v1, kind: List, items: null}";
    let found = objects("f", source.as_bytes()).unwrap();
    let found: Vec<_> =
        found.iter().map(|object| (object.value["kind"].as_str().unwrap(), object.line_of(""))).collect();
    assert_eq!(found, [("Secret", 4), ("Pod", 8), ("AllowList", 10)]);

    let error = objects("f", b"apiVersion: v1\nkind: List\nitems:\n- {apiVersion: v1}").unwrap_err();
    assert_eq!(error.to_string(), "f:4: this object has no `kind`");
}

#[test]
fn yaml_is_written_in_kubectls_layout() {
    let value = json!({"b": [{"c": [[1], {}], "d": "x\n\n  y\n"}, "64Mi"], "a": {"on": "1e3", "url": "http://x/y"}});
    let expected =
        "a:\n  \"on\": \"1e3\"\n  url: http://x/y\nb:\n- c:\n  - - 1\n  - {}\n  d: |\n    x\n\n      y\n- 64Mi\n";
    assert_eq!(write(&value), expected);
    assert_eq!(values(expected), [value]);
}
