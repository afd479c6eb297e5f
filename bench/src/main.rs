//! The benchmark behind `cargo xtask bench`. docs/performance.md gives its method.

mod audit;
mod contender;
mod http;
mod kit;
mod parts;
mod process;
mod report;
mod slow_service;
mod stage;

use std::{fs, path::PathBuf, time::Duration};

use anyhow::Result;
use clap::{Parser, ValueEnum, value_parser};

use crate::{
    contender::Contender,
    kit::Kit,
    parts::{Results, Sizes, calls, children, converge, endpoint, rules, webhook, worst},
};

#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
struct Args {
    /// The smaller number of parents. Every other size follows from it
    #[arg(long, default_value_t = 1000, value_parser = value_parser!(u16).range(10..=6000))]
    parents: u16,
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u8).range(1..))]
    rounds: u8,
    /// Run only these parts [default: all]
    #[arg(long, value_delimiter = ',')]
    parts: Vec<Part>,
    /// Run only these contenders [default: all]
    #[arg(long, value_delimiter = ',')]
    contenders: Vec<Contender>,
    /// Where report.md, performance.svg and results.json go
    #[arg(long, default_value = "target/bench")]
    out: PathBuf,
    /// Also put the figures and the chart in docs/
    #[arg(long, conflicts_with_all = ["parents", "rounds", "parts", "contenders"])]
    publish: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Part {
    /// The job, with the smaller number of parents
    Small,
    /// With ten times as many, and then edits during a resync
    Large,
    /// Many rules at once
    Rules,
    /// One parent with many children
    Children,
    /// The cost of one hook call
    Calls,
    /// A healthy rule beside the worst modules
    Worst,
    /// A healthy rule beside one with a slow endpoint
    Endpoint,
    /// A create with a validating webhook, beside controller-runtime
    Webhook,
}

fn chosen<T: ValueEnum + PartialEq>(named: &[T]) -> Vec<T> {
    T::value_variants().iter().filter(|value| named.is_empty() || named.contains(value)).cloned().collect()
}

#[tokio::main]
async fn main() -> Result<()> {
    let args = Args::parse();
    fs::create_dir_all(&args.out)?;
    let (kit, sizes) = (Kit::prepare().await?, Sizes::of(args.parents.into()));
    let mut results = Results::new(sizes, args.rounds);
    // Rounds are the outer loop, so that a spell of noise falls on every contender and not on all rounds of one.
    for round in 1..=args.rounds {
        for part in chosen(&args.parts) {
            eprintln!("==> Round {round} of {}: {part:?}", args.rounds);
            run(part, &chosen(&args.contenders), &kit, &mut results).await?;
            fs::write(args.out.join("results.json"), serde_json::to_string_pretty(&results)?)?;
        }
    }
    let (text, chart) = (report::markdown(&results)?, report::chart(&results));
    fs::write(args.out.join("report.md"), &text)?;
    fs::write(args.out.join(report::CHART_FILE), &chart)?;
    print!("{text}");
    if args.publish {
        report::publish(&text, &chart)?;
    }
    Ok(())
}

async fn run(part: Part, contenders: &[Contender], kit: &Kit, results: &mut Results) -> Result<()> {
    let sizes = results.sizes;
    match part {
        Part::Small | Part::Large => {
            let (parents, edits) = if part == Part::Small { (sizes.small, 0) } else { (sizes.large, sizes.edits) };
            for &contender in contenders {
                let run = converge::run(kit, contender, parents, edits).await?;
                eprintln!("{run:.3?}");
                results.runs.push(run);
            }
        }
        Part::Rules => results.rules.push(rules::run(kit, sizes.rules).await?),
        Part::Children => results.children.push(children::run(kit, sizes.children).await?),
        Part::Calls => results.calls.extend(calls::run(kit, sizes.calls).await?),
        Part::Endpoint => results.endpoint.push(endpoint::run(kit, sizes.small, sizes.edits).await?),
        // This part runs all of its rounds in the first, on one set of parents.
        Part::Webhook if !results.webhook.is_empty() => {}
        Part::Webhook => {
            let time_for = Duration::from_millis(sizes.webhook_milliseconds);
            results.webhook = webhook::run(kit, sizes.large, results.rounds, time_for).await?;
        }
        Part::Worst => {
            results.worst.push(worst::run(kit, sizes.edits, Duration::from_secs(sizes.worst_seconds)).await?)
        }
    }
    Ok(())
}
