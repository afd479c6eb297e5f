//! Writes the results of test cases as JUnit XML, which CI systems read.

use std::time::Duration;

use wasmcontroller_core::text;

use super::CaseResult;

/// The XML document, with one test suite for each rule. The results of a rule must be next to each other.
pub fn junit(results: &[CaseResult]) -> String {
    let mut xml = format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {}>\n", total_attributes(results));
    for suite in results.chunk_by(|a, b| a.rule == b.rule) {
        xml += &format!("  <testsuite name=\"{}\" {}>\n", escape(&suite[0].rule), total_attributes(suite));
        for result in suite {
            xml += &testcase_element(result);
        }
        xml += "  </testsuite>\n";
    }
    xml + "</testsuites>\n"
}

fn testcase_element(result: &CaseResult) -> String {
    let (rule, case, seconds) = (escape(&result.rule), escape(&result.case), result.time.as_secs_f64());
    let attributes = format!("classname=\"{rule}\" name=\"{case}\" time=\"{seconds:.3}\"");
    let Some(failure) = &result.failure else {
        return format!("    <testcase {attributes}/>\n");
    };
    let lines: Vec<String> = failure.lines().map(escape).collect();
    let failure = format!("<failure message=\"{}\">{}</failure>", lines[0], lines.join("\n"));
    format!("    <testcase {attributes}>\n      {failure}\n    </testcase>\n")
}

fn total_attributes(results: &[CaseResult]) -> String {
    let failures = results.iter().filter(|result| result.failure.is_some()).count();
    let time: Duration = results.iter().map(|result| result.time).sum();
    format!("tests=\"{}\" failures=\"{failures}\" time=\"{:.3}\"", results.len(), time.as_secs_f64())
}

/// Escapes one line for XML, and replaces the characters that XML forbids: control characters, U+FFFE and U+FFFF.
fn escape(line: &str) -> String {
    let line = text::one_line(line).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    line.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
