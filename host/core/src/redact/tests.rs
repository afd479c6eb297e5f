//! Tests of what the redactor hides, and of what it leaves alone.

use base64::{Engine, prelude::BASE64_STANDARD};
use fastrand::Rng;
use serde_json::json;

use super::{
    search::{INDEX_BYTES, LONGEST_INDEXED_VALUE},
    spellings::spellings,
    *,
};
use crate::testing::{Coverage, for_each_seed, pick};

/// Writes `[N]` for text and `{N}` for base64, and numbers the values in the order in which it is asked for them.
#[derive(Default)]
struct Numbered(Vec<Vec<u8>>);

impl Placeholders for Numbered {
    fn placeholder(&mut self, value: &[u8], encoding: Encoding) -> String {
        if !self.0.iter().any(|known| known == value) {
            self.0.push(value.to_vec());
        }
        let number = self.0.iter().position(|known| known == value).unwrap() + 1;
        match encoding {
            Encoding::Text => format!("[{number}]"),
            Encoding::Base64 => format!("{{{number}}}"),
        }
    }
}

struct Fixed(&'static str);

impl Placeholders for Fixed {
    fn placeholder(&mut self, _: &[u8], _: Encoding) -> String {
        self.0.to_owned()
    }
}

fn secret_with(values: &[impl AsRef<[u8]>]) -> Value {
    let mut secret = json!({"apiVersion": "v1", "kind": "Secret"});
    for (index, value) in values.iter().enumerate() {
        secret["data"][format!("{index:06}")] = BASE64_STANDARD.encode(value).into();
    }
    secret
}

fn redact(values: &[impl AsRef<[u8]>], text: &str) -> String {
    Redactor::new([&secret_with(values)]).redact_text(text, &mut Numbered::default())
}

#[test]
fn a_value_is_hidden_as_each_language_quotes_it() {
    let value = "a\"\\<&>\n\x07\x7fé\u{a0}\u{2028}😀\u{e0001}z";
    for (writer, spelling) in [
        ("plain text", value),
        ("JSON.stringify", "a\\\"\\\\<&>\\n\\u0007\x7fé\u{a0}\u{2028}😀\u{e0001}z"),
        ("json.Marshal", "a\\\"\\\\\\u003c\\u0026\\u003e\\n\\u0007\x7fé\u{a0}\\u2028😀\u{e0001}z"),
        ("SetEscapeHTML(false)", "a\\\"\\\\<&>\\n\\u0007\x7fé\u{a0}\\u2028😀\u{e0001}z"),
        ("%q", r#"a\"\\<&>\n\a\x7fé\u00a0\u2028😀\U000e0001z"#),
        ("json.dumps", r#"a\"\\<&>\n\u0007\u007f\u00e9\u00a0\u2028\ud83d\ude00\udb40\udc01z"#),
        ("{:?}", r#"a\"\\<&>\n\u{7}\u{7f}é\u{a0}\u{2028}😀\u{e0001}z"#),
    ] {
        assert_eq!(redact(&[value], &format!("bad: \"{spelling}\"")), "bad: \"[1]\"", "{writer}");
    }
}

#[test]
fn go_leaves_a_combining_mark_unescaped() {
    assert_eq!(redact(&["e\u{301}\x07xy"], "e\u{301}\\axy"), "[1]");
}

#[test]
fn a_value_is_hidden_in_a_json_document_that_a_message_quotes() {
    let message = r#"Invalid value: "{\"password\":\"a\\\"b\\u0026c\"}", or "{\"password\":\"a\\\"b\u0026c\"}""#;
    assert_eq!(redact(&["a\"b&c"], message), r#"Invalid value: "{\"password\":\"[1]\"}", or "{\"password\":\"[1]\"}""#);
}

#[test]
fn bytes_that_are_not_utf8_are_hidden() {
    let text = "ab\\xff\\xfecd ab\\ufffd\\ufffdcd ab\u{fffd}\u{fffd}cd abÿþcd YWL//mNk";
    assert_eq!(redact(&[b"ab\xff\xfecd"], text), "[1] [1] [1] [1] {1}");
}

#[test]
fn a_value_is_hidden_with_or_without_its_final_line_break() {
    assert_eq!(redact(&["token\n"], "token, token\n, dG9rZW4K, dG9rZW4="), "[1], [1]\n, {1}, {1}");
    assert_eq!(redact(&["token\n", "token"], "dG9rZW4K dG9rZW4= token"), "{2} {1} [1]");
}

#[test]
fn copies_are_hidden_from_four_bytes_on() {
    assert_eq!(redact(&["abc", " xyz\n", "4711", ""], "abc YWJj xyz 4711"), "abc YWJj xyz [1]");
}

#[test]
fn the_longest_value_wins_and_an_overlap_leaves_nothing_of_either() {
    let values = ["pass", "password", "word-of-mouth"];
    assert_eq!(redact(&values, "pass, password"), "[2], [1]");
    assert_eq!(redact(&values, "a password-of-mouth!"), "a [2][1]!");
    assert_eq!(redact(&["abab"], "abababab"), "[1][1]");
}

#[test]
fn a_placeholder_is_never_redacted_again() {
    let mut secret = secret_with(&["longer-value", "hidden"]);
    secret["metadata"] = json!({"labels": {"copy": "longer-value"}});
    Redactor::new([&secret]).redact_object(&mut secret, &mut Fixed("(hidden)"));
    assert_eq!(secret["data"], json!({"000000": "(hidden)", "000001": "(hidden)"}));
    assert_eq!(secret["metadata"]["labels"]["copy"], "(hidden)");
}

fn secret_with_every_field() -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"annotations": {
            "backup.example.com/copy": r#"{"data":{"a":"b2xkLWRhdGE=","pin":"MQ=="}}"#,
            KUBECTL_LAST_APPLIED: r#"{"stringData":{"b":"old-text"}}"#,
            "note": "rotate new-text soon",
        }},
        "data": {"a": "bmV3LWRhdGE=", "mistake": "not base64!", "pin": "MQ=="},
        "stringData": {"b": "new-text"},
    })
}

#[test]
fn values_are_learned_from_every_field_that_keeps_them() {
    let redactor = Redactor::new([&secret_with_every_field()]);
    let text =
        r#"new-data, not base64!, new-text, old-data, old-text, {"data":{"a":"b2xkLWRhdGE=","pin":"MQ=="}}, soon"#;
    assert_eq!(redactor.redact_text(text, &mut Fixed("*")), "*, *, *, *, *, *, soon");
}

#[test]
fn a_secrets_own_fields_are_replaced_whole_however_short() {
    let mut secret = secret_with_every_field();
    Redactor::new([&secret]).redact_object(&mut secret, &mut Numbered::default());
    let annotations = json!({"backup.example.com/copy": "[1]", KUBECTL_LAST_APPLIED: "[2]", "note": "rotate [6] soon"});
    assert_eq!(secret["metadata"]["annotations"], annotations);
    assert_eq!(secret["data"], json!({"a": "{3}", "mistake": "{4}", "pin": "{5}"}));
    assert_eq!(secret["stringData"], json!({"b": "[6]"}));
}

#[test]
fn on_another_kind_only_copies_and_kubectls_annotation_are_replaced() {
    let config_map = |last_applied: &str, copy: &str| {
        let annotations = json!({KUBECTL_LAST_APPLIED: last_applied, "other": r#"{"data":{}}"#});
        let data = json!({"plain": "text", "url": format!("db://{copy}@host")});
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"annotations": annotations}, "data": data})
    };
    let mut object = config_map("{}", "hunter2");
    Redactor::new([&secret_with(&["hunter2"])]).redact_object(&mut object, &mut Numbered::default());
    assert_eq!(object, config_map("[1]", "[2]"));
}

#[test]
fn values_that_do_not_fit_in_the_automaton_are_hidden_too() {
    let count = INDEX_BYTES / LONGEST_INDEXED_VALUE + 1;
    let values: Vec<String> = (0..count).map(|index| format!("{index:x>LONGEST_INDEXED_VALUE$}")).collect();
    assert_eq!(redact(&values, &format!("{} {}", values[0], values[count - 1])), "[1] [2]");
}

/// A search that went back after each near miss would take about 10^11 steps here, and so never finish.
#[test]
fn a_text_that_nearly_matches_everywhere_is_searched_in_linear_time() {
    let values = ["aaaa".to_owned(), "a".repeat(500_000) + "b"];
    let redacted = Redactor::new([&secret_with(&values)]).redact_text(&"a".repeat(1_000_000), &mut Fixed("*"));
    assert!(redacted == "*".repeat(250_000));
}

/// Few letters, so that values often overlap. No spelling of them contains a space or `*`.
fn random_value(rng: &mut Rng) -> Vec<u8> {
    const PLAIN: [&[u8]; 2] = [b"a", b"b"];
    const ESCAPED: [&[u8]; 8] = [b"a", b"\"", b"\\", b"&", b"\x01", b"\xff", "é".as_bytes(), "\u{2028}".as_bytes()];
    let (letters, length): (&[&[u8]], _) = match rng.usize(..8) {
        0 => (&ESCAPED, LONGEST_INDEXED_VALUE + 1),
        1..=3 => (&ESCAPED, rng.usize(4..10)),
        _ => (&PLAIN, rng.usize(4..8)),
    };
    (0..length).flat_map(|_| pick(rng, letters)).copied().collect()
}

/// The reference search: the byte range of every spelling of every value, found by trying each position.
fn all_copies(values: &[Vec<u8>], text: &str) -> Vec<(usize, usize)> {
    let mut copies = Vec::new();
    for (spelling, _) in values.iter().flat_map(|value| spellings(value)) {
        let starts = text.char_indices().map(|(start, _)| start).filter(|start| text[*start..].starts_with(&spelling));
        copies.extend(starts.map(|start| (start, start + spelling.len())));
    }
    copies
}

#[test]
fn exactly_the_bytes_of_copies_are_removed() {
    let coverage = Coverage::of(&["base64", "escaped", "long value", "nested", "overlapping", "no copy"]);
    for_each_seed(300, |mut rng| {
        let values: Vec<Vec<u8>> = (0..rng.usize(1..5)).map(|_| random_value(&mut rng)).collect();
        let mut text = String::new();
        for _ in 0..rng.usize(1..8) {
            if rng.bool() {
                text += pick(&mut rng, &[" ", "a", "ab", "\\", "é", " is invalid: "]);
                continue;
            }
            let value = pick(&mut rng, &values);
            let (spelling, encoding) = pick(&mut rng, &Vec::from_iter(spellings(&value)));
            coverage.count_if(encoding == Encoding::Base64, "base64");
            coverage.count_if(encoding == Encoding::Text && spelling.as_bytes() != value, "escaped");
            coverage.count_if(value.len() > LONGEST_INDEXED_VALUE, "long value");
            text += &spelling;
        }

        let copies = all_copies(&values, &text);
        coverage.count_if(copies.is_empty(), "no copy");
        for (start, end) in &copies {
            for (_, earlier_end) in copies.iter().filter(|(earlier_start, _)| earlier_start < start) {
                coverage.count_if(end <= earlier_end, "nested");
                coverage.count_if(start < earlier_end && earlier_end < end, "overlapping");
            }
        }

        // One `*` for each run of bytes that belong to copies.
        let is_copied = |position: usize| copies.iter().any(|(start, end)| (*start..*end).contains(&position));
        let mut expected: Vec<char> =
            text.char_indices().map(|(position, letter)| if is_copied(position) { '*' } else { letter }).collect();
        let redacted = Redactor::new([&secret_with(&values)]).redact_text(&text, &mut Fixed("*"));
        let mut actual: Vec<char> = redacted.chars().collect();
        for letters in [&mut expected, &mut actual] {
            letters.dedup_by(|a, b| (*a, *b) == ('*', '*'));
        }
        assert_eq!(String::from_iter(actual), String::from_iter(expected), "{values:?} in {text:?}");
    });
    coverage.assert_complete();
}
