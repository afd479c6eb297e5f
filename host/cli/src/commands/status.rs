//! `wasmcontroller status`: the rules in the host's namespace, and how each is doing.

use std::{
    io::{self, Write},
    process::ExitCode,
};

use anyhow::Context;
use serde_json::json;
use wasmcontroller_cluster::{ListedRule, list_rules};
use wasmcontroller_core::text::one_line;

use crate::connection::{ConnectionArgs, dns_label};

/// Enough of a digest to tell revisions apart.
const SHORT_REVISION: usize = "sha256:".len() + 12;

#[derive(clap::Args)]
pub struct Args {
    /// Show only this rule
    #[arg(value_parser = dns_label)]
    rule: Option<String>,
    #[arg(short, long, value_enum, default_value_t = Output::Table)]
    output: Output,
    #[command(flatten)]
    connection: ConnectionArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Output {
    Table,
    Json,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (api, namespace) = args.connection.connect().await?;
    let mut rules =
        list_rules(&api, &namespace).await.with_context(|| format!("cannot list the rules in {namespace}"))?;
    rules.retain(|rule| args.rule.as_ref().is_none_or(|name| rule.name == *name));
    if rules.is_empty() {
        let none = args.rule.as_ref().map_or("are no rules".into(), |name| format!("is no rule {name}"));
        eprintln!("There {none} in the namespace {namespace}. If the host's is another, give it with --namespace");
    }
    let output = match args.output {
        Output::Json => format!("{:#}\n", json!({"rules": rules})),
        Output::Table if rules.is_empty() => String::new(),
        Output::Table => table(&rules),
    };
    io::stdout().write_all(output.as_bytes())?;
    let is_missing = args.rule.is_some() && rules.is_empty();
    Ok(if rules.iter().all(ListedRule::is_running) && !is_missing { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn table(rules: &[ListedRule]) -> String {
    let row = |rule: &ListedRule| {
        let revision = rule.revision.get(..SHORT_REVISION).unwrap_or(&rule.revision);
        [rule.name.as_str(), &rule.state, if revision.is_empty() { "-" } else { revision }, &rule.message].map(one_line)
    };
    let rows: Vec<_> =
        [["NAME", "STATE", "REVISION", "MESSAGE"].map(String::from)].into_iter().chain(rules.iter().map(row)).collect();
    let [a, b, c] = [0, 1, 2].map(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |[name, state, revision, message]: &[String; 4]| {
        format!("{name:a$}   {state:b$}   {revision:c$}   {message}").trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}
