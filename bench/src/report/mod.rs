//! The figures as Markdown, the verdict on each target, and the chart.

mod chart;
mod job_tables;
mod job_targets;
mod shard_tables;
mod spread;
mod tables;
mod targets;

use std::{fs, thread};

use anyhow::{Context, Result};

pub use self::chart::chart;
use self::spread::Spread;
use crate::{kit, parts::Results};

pub const CHART_FILE: &str = "performance.svg";
/// In docs/performance.md, what lies between these is the benchmark's.
const MARKS: [&str; 2] = ["<!-- Written by `cargo xtask bench --publish`. -->\n", "<!-- End of the figures. -->\n"];

pub fn markdown(results: &Results) -> Result<String> {
    let method = format!("Measured on {}. A figure is the median of its rounds, with their range.\n", hardware()?);
    let chart = format!("![Time, CPU and memory of each contender]({CHART_FILE})\n");
    let sections = [
        method,
        chart,
        job_targets::table_of(results),
        job_targets::bare_table_of(results),
        targets::table_of(results),
        job_tables::jobs(results),
        job_tables::idle(results),
        job_tables::operators(results),
        tables::edits(results),
        tables::scale(results),
        tables::calls(results),
        tables::worst(results),
        tables::endpoint(results),
        tables::webhook(results),
        tables::tenants(results),
        shard_tables::creation(results),
        shard_tables::load(results),
    ];
    Ok(sections.into_iter().filter(|section| !section.is_empty()).collect::<Vec<_>>().join("\n"))
}

pub fn publish(figures: &str, chart: &str) -> Result<()> {
    let (docs, [start, end]) = (kit::root().join("docs"), MARKS);
    let page = fs::read_to_string(docs.join("performance.md"))?;
    let around = page.split_once(start).zip(page.split_once(end));
    let ((before, _), (_, after)) = around.context("docs/performance.md has lost the marks around its figures")?;
    fs::write(docs.join("performance.md"), format!("{before}{start}\n{figures}\n{end}{after}"))?;
    Ok(fs::write(docs.join(CHART_FILE), chart)?)
}

fn hardware() -> Result<String> {
    let field = |file: &str, name: &str| {
        let text = fs::read_to_string(file).ok()?;
        Some(text.lines().find(|line| line.starts_with(name))?.split_once(':')?.1.trim().to_owned())
    };
    let processor = field("/proc/cpuinfo", "model name").unwrap_or_else(|| std::env::consts::ARCH.into());
    let memory = field("/proc/meminfo", "MemTotal").context("/proc gives no MemTotal")?;
    let gibibytes = memory.trim_end_matches(" kB").parse::<f64>()? / f64::from(1 << 20);
    let release = fs::read_to_string("/proc/sys/kernel/osrelease")?;
    let kernel = release.split('.').take(2).collect::<Vec<_>>().join(".");
    let cores = thread::available_parallelism()?;
    Ok(format!("{cores} cores ({processor}) with {gibibytes:.0} GiB and Linux {kernel}"))
}

/// Empty if there are no rows.
fn table(title: &str, heads: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let rows: String = rows.into_iter().map(|cells| format!("| {} |\n", cells.join(" | "))).collect();
    if rows.is_empty() {
        return rows;
    }
    format!("## {title}\n\n| {} |\n{}|\n{rows}", heads.join(" | "), "|---".repeat(heads.len()))
}

/// `None` if the first figure is missing.
fn row<const N: usize>(label: &str, figures: [Option<Spread>; N]) -> Option<Vec<String>> {
    figures[0]?;
    let cells = figures.map(|figure| figure.as_ref().map_or_else(String::new, Spread::to_string));
    Some([label.to_owned()].into_iter().chain(cells).collect())
}
