//! Bars of time, CPU and memory, with a line for each one's range.

use clap::ValueEnum;

use super::spread::{Measure, Spread, by_round, figure};
use crate::{contender::Contender, parts::Results};

const LABELS: usize = 170;
const PANEL: usize = 200;
const LONGEST_BAR: f64 = 140.0;
const LINE: usize = 22;

const MEASURES: [(&str, Measure); 4] = [
    ("Seconds to converge", |run| Some(run.creation.seconds)),
    ("CPU seconds", |run| Some(run.creation.cpu_seconds)),
    ("The API server's CPU", |run| Some(run.creation.api_server_cpu_seconds)),
    ("Peak memory, MiB", |run| Some(run.peak_mebibytes)),
];

pub fn chart(results: &Results) -> String {
    let (mut shapes, mut y) = (Vec::new(), 0);
    for (job, _, runs) in results.jobs() {
        let ran = |contender: &Contender| runs.iter().any(|run| run.contender == *contender);
        let contenders: Vec<Contender> = Contender::value_variants().iter().copied().filter(ran).collect();
        if contenders.is_empty() {
            continue;
        }
        let line = |index: usize| y + (index + 1) * LINE;
        shapes.push(text(8, line(0), "bold", &job));
        shapes.extend(contenders.iter().zip(1..).map(|(it, index)| text(8, line(index), "normal", it.label())));
        for ((title, measure), x) in MEASURES.into_iter().zip((LABELS..).step_by(PANEL)) {
            let spreads = || contenders.iter().filter_map(|it| Some((*it, Spread::of(by_round(runs, *it, measure))?)));
            let scale = LONGEST_BAR / spreads().map(|(_, spread)| spread.most).fold(f64::MIN_POSITIVE, f64::max);
            shapes.push(text(x, line(0), "bold", title));
            shapes.extend(spreads().zip(1..).map(|((it, spread), index)| bar(x, line(index), scale, it, spread)));
        }
        y = line(contenders.len() + 1) - LINE / 2;
    }
    let width = LABELS + MEASURES.len() * PANEL;
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{y}" font-family="sans-serif" font-size="13">
<rect width="100%" height="100%" fill="#fff"/>
{}
</svg>
"##,
        shapes.join("\n")
    )
}

fn text(x: usize, y: usize, weight: &str, words: &str) -> String {
    format!(r#"<text x="{x}" y="{y}" font-weight="{weight}">{words}</text>"#)
}

fn bar(x: usize, y: usize, scale: f64, contender: Contender, spread: Spread) -> String {
    let colour = if matches!(contender, Contender::Module | Contender::Script) { "#4c8bf5" } else { "#b4bac2" };
    let [median, least, most] =
        [spread.median, spread.least, spread.most].map(|value| (value * scale).round() as usize);
    let bar = format!(r#"<rect x="{x}" y="{}" width="{median}" height="16" fill="{colour}"/>"#, y - 12);
    let range = format!(r#"<path d="M{} {}H{}" stroke="black"/>"#, x + least, y - 4, x + most);
    format!("{bar}{range}{}", text(x + most + 6, y, "normal", &figure(spread.median)))
}
