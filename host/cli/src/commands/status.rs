//! `wasmcontroller status`: lists the rules in the host's namespace, with the state of each.

use std::{
    io::{self, Write},
    process::ExitCode,
};

use anyhow::Context;
use serde_json::json;
use wasmcontroller_cluster::{ListedRule, list_rules};
use wasmcontroller_core::text::one_line;

use crate::connection::{ConnectionArgs, dns_label};

/// How many characters of a revision's digest the table shows.
const SHORT_REVISION_LENGTH: usize = "sha256:".len() + 12;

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
    if let Some(name) = &args.rule {
        rules.retain(|rule| rule.name == *name);
    }
    if rules.is_empty() {
        let nothing_found = match &args.rule {
            Some(name) => format!("There is no rule {name}"),
            None => "There are no rules".to_owned(),
        };
        eprintln!("{nothing_found} in the namespace {namespace}. If the host's is another, give it with --namespace");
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
    let mut rows = vec![["NAME", "STATE", "REVISION", "MESSAGE"].map(String::from)];
    for rule in rules {
        let revision = rule.revision.get(..SHORT_REVISION_LENGTH).unwrap_or(&rule.revision);
        let revision = if revision.is_empty() { "-" } else { revision };
        rows.push([rule.name.as_str(), &rule.state, revision, &rule.message].map(one_line));
    }

    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let (name_width, state_width, revision_width) = (width(0), width(1), width(2));
    let mut table = String::new();
    for [name, state, revision, message] in &rows {
        let line = format!("{name:name_width$}   {state:state_width$}   {revision:revision_width$}   {message}");
        table += line.trim_end();
        table.push('\n');
    }
    table
}
