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
mod turns;

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum, value_parser};

use crate::{
    contender::Contender,
    kit::Kit,
    parts::{
        Part, Results, Sizes, calls, children,
        converge::{self, Job},
        endpoint, idle, operators, resync, rules, shards, tenants, webhook, worst,
    },
};

const RESULTS_FILE: &str = "results.json";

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
    /// Keep the results of the other parts that are there already
    #[arg(long, requires = "parts")]
    add: bool,
    /// Also put the figures and the chart in docs/. Every part must have results
    #[arg(long, conflicts_with_all = ["parents", "contenders"])]
    publish: bool,
}

fn chosen<T: PartialEq + Copy>(all: &[T], named: &[T]) -> Vec<T> {
    all.iter().filter(|value| named.is_empty() || named.contains(value)).copied().collect()
}

#[tokio::main]
async fn main() -> Result<()> {
    let args = Args::parse();
    let (sizes, parts) = (Sizes::of(args.parents.into()), chosen(Part::value_variants(), &args.parts));
    let mut contenders = chosen(Contender::value_variants(), &args.contenders);
    let mut results =
        if args.add { earlier_results(&args.out, sizes)? } else { Results { sizes, ..Results::default() } };
    parts.iter().for_each(|part| results.forget(*part));
    let missing =
        Part::value_variants().iter().find(|part| !parts.contains(part) && !results.rounds.contains_key(part));
    if let Some(part) = missing {
        ensure!(!args.publish, "cannot publish without the part {part:?}");
    }

    fs::create_dir_all(&args.out)?;
    let kit = Kit::prepare().await?;
    // Rounds are the outer loop, so that a spell of noise falls on every contender and not on all rounds of one.
    for round in 1..=args.rounds {
        for &part in &parts {
            eprintln!("==> Round {round} of {}: {part:?}", args.rounds);
            run(part, &contenders, args.rounds, &kit, &mut results).await?;
            results.rounds.insert(part, if part == Part::Webhook { args.rounds } else { round });
            fs::write(args.out.join(RESULTS_FILE), serde_json::to_string_pretty(&results)?)?;
        }
        contenders.reverse();
    }
    let (text, chart) = (report::markdown(&results)?, report::chart(&results));
    fs::write(args.out.join("report.md"), &text)?;
    fs::write(args.out.join(report::CHART_FILE), &chart)?;
    print!("{text}");
    if args.publish {
        ensure!(
            results.has_strongest_peers(),
            "cannot publish a job that was run without controller-runtime or kube-rs"
        );
        report::publish(&text, &chart)?;
    }
    Ok(())
}

fn earlier_results(folder: &Path, sizes: Sizes) -> Result<Results> {
    let path = folder.join(RESULTS_FILE);
    let read = || anyhow::Ok(serde_json::from_slice::<Results>(&fs::read(&path)?)?);
    let results = read().with_context(|| format!("cannot add to {}", path.display()))?;
    ensure!(results.sizes == sizes, "{} is from a run with --parents={}", path.display(), results.sizes.small);
    Ok(results)
}

/// Runs one round of a part.
async fn run(part: Part, contenders: &[Contender], rounds: u8, kit: &Kit, results: &mut Results) -> Result<()> {
    let sizes = results.sizes;
    let small = Job { parents: sizes.small, with_conditions: false };
    match part {
        Part::Small => results.small.extend(converge::run(kit, contenders, small).await?),
        Part::Conditions => {
            // The Kopf operator and the bare host set no conditions, and no target of this part needs the floor.
            let mut contenders = contenders.to_vec();
            contenders.retain(|it| !it.is_bare() && !matches!(it, Contender::Floor | Contender::Kopf));
            results.conditions.extend(converge::run(kit, &contenders, Job { with_conditions: true, ..small }).await?);
        }
        Part::Large => {
            results.large.extend(converge::run(kit, contenders, Job { parents: sizes.large, ..small }).await?);
        }
        Part::Resync => results.resync.extend(resync::run(kit, contenders, sizes.large, sizes.edits).await?),
        Part::Idle => {
            results.idle.extend(idle::run(kit, contenders, small, Duration::from_secs(sizes.idle_seconds)).await?);
        }
        Part::Operators => {
            for &contender in contenders.iter().filter(|it| operators::CONTENDERS.contains(it)) {
                results.operators.push(operators::run(kit, contender, sizes.operators, sizes.small).await?);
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
            results.webhook = webhook::run(kit, sizes.large, rounds, time_for).await?;
        }
        Part::Tenants => {
            let time_for = Duration::from_secs(sizes.worst_seconds / 4);
            results.tenants.push(tenants::run(kit, sizes.tenants(), sizes.small / 5, time_for).await?);
        }
        Part::Shards => results.shards.push(shards::run(kit, sizes).await?),
        Part::Worst => {
            results.worst.push(worst::run(kit, sizes.edits, Duration::from_secs(sizes.worst_seconds)).await?)
        }
    }
    Ok(())
}
