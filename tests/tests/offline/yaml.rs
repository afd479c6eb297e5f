//! The reader and writer of YAML, against the real kubectl.

use std::{collections::BTreeMap, fs, process::Command};

use wasmcontroller_control_plane::{cache_dir, tools};
use wasmcontroller_core::yaml::{objects, write};
use wasmcontroller_tests::{Value, json};

const HEAD: &str = "apiVersion: x.example.com/v1\nkind: X\nmetadata: {name: x}\n";
const JSON_HEAD: &str = r#"{"apiVersion": "x.example.com/v1", "kind": "X", "metadata": {"name": "x"},"#;
const SCALARS: &str = "0644 0o644 0O7 0x1F 0X1f -0x1F +0x1F 0x+1 0b101 -0b11 0B1 089 08.5 1_000 1__0 _1 1_ 0_7 +1 -0 \
    -0.0 1e3 1E+3 1.0 1. 1.10 .5 -.5 +.5 ._5 .5_0 1e-3 1e-7 1e21 1e20 1e400 1.5e3 0x1p3 12:30 1:2:3 1.2.3 500m 1Ei \
    9223372036854775807 -9223372036854775808 9223372036854775808 18446744073709551616 -9223372036854775809 \
    123456789012345678901234567890 0xFFFFFFFFFFFFFFFF 0xFFFFFFFFFFFFFFFFFF 0.1234567890123456789 9007199254740993.0 \
    2001-12-14 2001-12-14T21:59:43Z 2001-12-14t21:59:43.10-05:00 yes Yes YES yEs y Y n N on off tRue TRUE ~ null Null \
    nUll = << inf nan -inf +Infinity 0x 1e . + --x 12e34 1234e5f";

/// The `v` of each object, as kubectl reads it.
fn by_kubectl(bytes: &[u8]) -> Option<Vec<Value>> {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("input.yaml"), bytes).unwrap();
    let output = Command::new(tools::kubernetes(&cache_dir().unwrap(), "kubectl").unwrap())
        .args(["--kubeconfig=/dev/null", "label", "--local", "--filename=input.yaml", "--output=json", "a=b"])
        .env_clear()
        .current_dir(&dir)
        .output()
        .unwrap();
    let objects = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    output.status.success().then(|| objects.map(|object| object.unwrap()["v"].take()).collect())
}

fn by_us(bytes: &[u8]) -> Option<Vec<Value>> {
    Some(objects("input.yaml", bytes).ok()?.into_iter().map(|mut object| object.value["v"].take()).collect())
}

/// Returns the values that both read.
#[track_caller]
fn assert_read_alike(bytes: &[u8]) -> Vec<Value> {
    let (ours, theirs) = (by_us(bytes).expect("our reading"), by_kubectl(bytes).expect("kubectl's reading"));
    assert!(!theirs.is_empty());
    for (ours, theirs) in ours.iter().zip(&theirs) {
        assert_eq!(ours, theirs);
    }
    assert_eq!(ours.len(), theirs.len());
    ours
}

/// Counts the cases in `seen`, and fails if one of `expected` never occurred.
#[track_caller]
fn assert_each_occurs(seen: impl IntoIterator<Item = &'static str>, expected: &[&str]) {
    let mut counts = BTreeMap::<&str, usize>::new();
    for case in seen {
        *counts.entry(case).or_default() += 1;
    }
    eprintln!("{counts:?}");
    for case in expected {
        assert!(counts.contains_key(case), "{case:?} never occurred: {counts:?}");
    }
}

/// What an unquoted scalar was read as.
fn reading_of(scalar: &str, value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "float",
        Value::Number(number) if number.to_string() == scalar => "integer",
        Value::Number(_) => "integer in another notation",
        Value::String(_) if scalar.starts_with(|first: char| first.is_ascii_digit()) => {
            "string that starts with a digit"
        }
        _ => "string",
    }
}

/// The form in which the writer puts `text` as a map's value.
fn style_of(text: &str) -> &'static str {
    let written = write(&json!({"v": text}));
    match written.strip_prefix("v: ").unwrap() {
        block if block.starts_with("|-\n") => "block with no last line break",
        block if block.starts_with("|\n") => "block",
        quoted if quoted.starts_with('"') && quoted.contains("\\u") => "quoted with a Unicode escape",
        quoted if quoted.starts_with('"') => "quoted",
        _ => "plain",
    }
}

fn documents<'a>(bodies: impl IntoIterator<Item = &'a str>) -> String {
    bodies.into_iter().map(|body| format!("---\n{HEAD}{body}\n")).collect()
}

#[test]
fn scalars_and_structures_read_as_in_kubectl() {
    let scalars: Vec<_> = SCALARS.split(' ').map(|scalar| format!("v:\n- {scalar}\n- '{scalar}'")).collect();
    let structures = [
        "v: {1: a, yes: b, 1.5: c, 0x10: d, 1e3: e, 0644: f, 2001-12-14: g, 0.123456789: h, 'n': i}",
        "v: [!!str 1, !!int '1', !!float 1, !!binary aGk=, !x 1, ! 1, !!bool 'yes', !!null '', !x {a: 1}]",
        "b: &b {a: 1, c: 1}\nv: {a: 2, <<: *b, c: 2}",
        "b: &b {a: 1}\nc: &c {a: 2, b: 2}\nv: [{<<: [*b, *c]}, {<<: *b, <<: *c}, {'<<': *b}]",
        "b: &b key\nv: {*b : &c [1], again: *c}",
        "v:\t{a:\t1}",
        "v: [\n1,\n2,\n]",
        "v: {a: \"x\ny\", b:1, c: d:e, f: }",
        "v:\n  a: |\n    x\n    \ty\n  b: >\n    a\n    b\n\n  c: |+\n    x\n\n  d: |2-\n      x",
        "v: \"\\u00e9\\U0001F600\\x41\\e\\0\\N\\_\"",
        "v: a # comment\n...",
        "v:\n  ? a\n  : b",
    ];
    let values = assert_read_alike(documents(scalars.iter().map(String::as_str).chain(structures)).as_bytes());
    assert_eq!(values.len(), scalars.len() + structures.len());

    let readings = SCALARS.split(' ').zip(&values).map(|(scalar, value)| reading_of(scalar, &value[0]));
    let expected = [
        "null",
        "boolean",
        "float",
        "integer",
        "integer in another notation",
        "string that starts with a digit",
        "string",
    ];
    assert_each_occurs(readings, &expected);
}

#[test]
fn files_as_people_save_them_read_as_in_kubectl() {
    let clean = format!("# first\n---\n---\n{HEAD}v: |\n  é\n  😀\n--- # second\n{HEAD}v: |\n  no last line break");
    let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    let object = |v: &str| format!("{JSON_HEAD}\n\t\"v\": {v}}}");
    let numbers = object(r#"[1.0, 1e3, -0, 9223372036854775807, 9223372036854775808, "\ud83d\ude00\/"]"#);
    for saved in [
        clean.into_bytes(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        windows.into_bytes(),
        format!("{numbers}{}\n{}", object("1"), object("2")).into_bytes(),
        format!("{}\n---\n{}", object("1"), object("2")).into_bytes(),
        object("[yes,]").into_bytes(),
        format!(r#"{{"apiVersion": "v1", "kind": "List", "items": [{}, {}]}}"#, object("1"), object("2")).into_bytes(),
    ] {
        assert_read_alike(&saved);
    }
}

#[test]
fn what_kubectl_refuses_is_refused() {
    for body in ["v: .inf", "v: {~: a}", "v: {{ a }}", "v: {<<: 1}", "v: &a [*a]", "v:\n\ta: 1", "v: a\u{1}"] {
        let text = documents([body]);
        assert_eq!((by_us(text.as_bytes()), by_kubectl(text.as_bytes())), (None, None), "{body}");
    }
}

#[test]
fn kubectl_reads_back_what_is_written() {
    let pieces = [
        "", "a", " ", "\n", "\t", "\r", ":", "#", "-", "---", "...", "'", "\"", "\\", "|", "[", ",", "*", "%", "?",
        "1", "é", "😀", "\0", "\u{1b}", "\u{7f}", "\u{85}", "\u{a0}", "\u{2028}", "\u{feff}", "\u{ffff}",
    ];
    let mut texts: Vec<String> = SCALARS.split(' ').map(str::to_owned).chain(["k".repeat(2000)]).collect();
    for (first, second) in pieces.iter().flat_map(|first| pieces.map(|second| (first, second))) {
        let pair = format!("{first}{second}");
        texts.extend([format!("a{pair}"), format!("a\n{pair}b\n"), format!("a\n{pair}b"), pair]);
    }
    let mut v: Vec<Value> = texts.iter().map(|text| json!({text: [text], "nested": {"text": text}})).collect();
    v.push(json!([null, true, 0, -1, i64::MAX, i64::MIN, 0.1, 1e-7, 1.5e300, [], {}, [[[]], [{}]]]));
    let written = write(&json!({"apiVersion": "x.example.com/v1", "kind": "X", "metadata": {"name": "x"}, "v": v}));
    let styles = ["plain", "quoted", "quoted with a Unicode escape", "block", "block with no last line break"];
    assert_each_occurs(texts.iter().map(|text| style_of(text)), &styles);
    assert!(written.contains("? kkk"), "no key was long enough to need the explicit form");

    for read in [by_us, by_kubectl] {
        let read = read(written.as_bytes()).unwrap();
        v.iter().enumerate().for_each(|(index, expected)| assert_eq!(&read[0][index], expected));
    }
}
