//! Results in the JUnit XML that CI systems read.

use std::time::Duration;

use wasmcontroller_core::text;

use super::Verdict;

/// One suite for each rule.
pub fn junit(verdicts: &[Verdict]) -> String {
    let mut xml = format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {}>\n", totals(verdicts));
    for suite in verdicts.chunk_by(|a, b| a.rule == b.rule) {
        xml += &format!("  <testsuite name=\"{}\" {}>\n", escape(&suite[0].rule), totals(suite));
        for Verdict { rule, case, failure, time, .. } in suite {
            let (rule, case, time) = (escape(rule), escape(case), time.as_secs_f64());
            xml += &format!("    <testcase classname=\"{rule}\" name=\"{case}\" time=\"{time:.3}\"");
            xml += &failure.as_ref().map_or("/>\n".into(), |failure| {
                let lines: Vec<String> = failure.lines().map(escape).collect();
                format!(">\n      <failure message=\"{}\">{}</failure>\n    </testcase>\n", lines[0], lines.join("\n"))
            });
        }
        xml += "  </testsuite>\n";
    }
    xml + "</testsuites>\n"
}

fn totals(verdicts: &[Verdict]) -> String {
    let failures = verdicts.iter().filter(|verdict| verdict.failure.is_some()).count();
    let time: Duration = verdicts.iter().map(|verdict| verdict.time).sum();
    format!("tests=\"{}\" failures=\"{failures}\" time=\"{:.3}\"", verdicts.len(), time.as_secs_f64())
}

/// XML has no way to write most control characters, or the last two of the basic plane.
fn escape(line: &str) -> String {
    let line = text::one_line(line).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    line.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
