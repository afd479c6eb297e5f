//! Bars of time, CPU and memory, with a line for each one's range.

use clap::ValueEnum;

use super::spread::{Spread, count, figure};
use crate::{
    contender::Contender,
    parts::{Results, converge::Run},
};

const LABELS: usize = 136;
const PANEL: usize = 250;
const LONGEST_BAR: f64 = 190.0;
const LINE: usize = 22;

type Measure = (&'static str, fn(&Run) -> f64);

const MEASURES: [Measure; 3] = [
    ("Seconds to converge", |run| run.seconds),
    ("CPU seconds", |run| run.cpu_seconds),
    ("Peak memory, MiB", |run| run.peak_mebibytes),
];

pub fn chart(results: &Results) -> String {
    let (mut shapes, mut y) = (Vec::new(), 0);
    for parents in [results.sizes.small, results.sizes.large] {
        let ran = |contender: &Contender| results.runs_of(*contender, parents).next().is_some();
        let contenders: Vec<Contender> = Contender::value_variants().iter().copied().filter(ran).collect();
        if contenders.is_empty() {
            continue;
        }
        let line = |index: usize| y + (index + 1) * LINE;
        shapes.push(text(8, line(0), "bold", &format!("{} parents", count(parents))));
        shapes.extend(contenders.iter().zip(1..).map(|(it, index)| text(8, line(index), "normal", it.label())));
        for ((title, measure), x) in MEASURES.into_iter().zip((LABELS..).step_by(PANEL)) {
            let spreads = || contenders.iter().filter_map(|it| Some((*it, results.spread(*it, parents, measure)?)));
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
