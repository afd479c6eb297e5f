//! Formats the output of `wasmcontroller status` for a terminal.

use wasmcontroller_cluster::inspect::ListedRule;
use wasmcontroller_core::{
    explain::{
        host::{HostStatus, ShardStatus},
        parent::Explanation,
        parent_state::{ParentCounts, ParentState},
    },
    text::one_line,
};

/// How many characters of a revision's digest the table shows.
const SHORT_REVISION_LENGTH: usize = "sha256:".len() + 12;
/// Every failing parent is listed, and this many of the others that are not ready.
const OTHER_PARENTS_SHOWN: usize = 20;
const CHILDREN_SHOWN: usize = 50;
const MAY_NOT_READ: &str = "unknown, because they cannot be read";

pub fn rules(rules: &[ListedRule]) -> String {
    let rows = rules.iter().map(|rule| {
        let revision = rule.revision.get(..SHORT_REVISION_LENGTH).unwrap_or(&rule.revision);
        [rule.name.as_str(), &rule.state, revision, &rule.message]
    });
    table(["NAME", "STATE", "REVISION", "MESSAGE"], rows)
}

pub fn host(host: &HostStatus, namespace: &str) -> String {
    format!("\nHost in {namespace}: {}\n", one_line(&host.describe()))
}

pub fn shards(host: &HostStatus) -> String {
    if host.shards.is_empty() {
        return String::new();
    }
    let row = |it: &ShardStatus| {
        let holder = it.holder.clone().unwrap_or_else(|| "none, so its parents are not synced".to_owned());
        [it.shard.to_string(), it.first_bucket.to_string(), it.last_bucket.to_string(), holder]
    };
    let rows: Vec<[String; 4]> = host.shards.iter().map(row).collect();
    let header = ["SHARD", "FIRST BUCKET", "LAST BUCKET", "HOLDER"];
    format!("\n{}", table(header, rows.iter().map(|row| row.each_ref().map(String::as_str))))
}

pub fn webhooks(rule: &ListedRule) -> String {
    if rule.webhooks.is_empty() {
        return String::new();
    }
    format!("\nWebhooks of {}: {}\n", one_line(&rule.name), one_line(&rule.webhooks.join(", ")))
}

pub fn parents(rule: &str, parents: &ParentCounts) -> String {
    let counts: Vec<String> =
        parents.counts.iter().map(|(state, count)| format!("{count} {}", state.as_str())).collect();
    let counts = if counts.is_empty() { "none".to_owned() } else { counts.join(", ") };
    let mut text = format!("\nParents of {}: {counts}\n", one_line(rule));
    if parents.counts.contains_key(&ParentState::Unknown) {
        text += "The Unknown ones are not failing, and the host keeps no conditions that would say if they are ready\n";
    }
    if parents.not_ready.is_empty() {
        return text;
    }

    let shown = parents.not_ready.iter().filter(|it| it.state == ParentState::Failing).count() + OTHER_PARENTS_SHOWN;
    let rows =
        parents.not_ready.iter().take(shown).map(|it| [it.name.as_str(), it.state.as_str(), &it.reason, &it.message]);
    text + &table(["PARENT", "STATE", "REASON", "MESSAGE"], rows) + &left_out(parents.not_ready.len(), shown)
}

pub fn explanation(parent: &Explanation) -> String {
    let mut text = format!("\n{} {}: {}\n", parent.kind, one_line(&parent.name), parent.state.as_str());
    for cause in &parent.causes {
        text += &format!("  - {}\n", one_line(cause));
    }

    let conditions = parent.conditions.iter();
    let conditions =
        conditions.map(|it| ["type", "status", "reason", "message"].map(|key| it[key].as_str().unwrap_or("")));
    text += &section("Conditions", ["TYPE", "STATUS", "REASON", "MESSAGE"], Some(conditions.collect()));

    let children = parent.children.as_ref().map(|children| {
        let shown = children.iter().take(CHILDREN_SHOWN);
        shown.map(|it| [it.kind.as_str(), &it.name, if it.ready { "yes" } else { "no" }, &it.message]).collect()
    });
    text += &section("Children", ["KIND", "NAME", "READY", "MESSAGE"], children);
    text += &left_out(parent.children.as_ref().map_or(0, Vec::len), CHILDREN_SHOWN);

    let events = parent.events.as_ref();
    let events =
        events.map(|all| all.iter().map(|it| [it.time.as_str(), &it.r#type, &it.reason, &it.message]).collect());
    text + &section("Events", ["TIME", "TYPE", "REASON", "MESSAGE"], events)
}

fn section(title: &str, header: [&str; 4], rows: Option<Vec<[&str; 4]>>) -> String {
    match rows {
        None => format!("\n{title}: {MAY_NOT_READ}\n"),
        Some(rows) if rows.is_empty() => format!("\n{title}: none\n"),
        Some(rows) => format!("\n{title}:\n{}", table(header, rows.into_iter())),
    }
}

fn left_out(total: usize, shown: usize) -> String {
    if total > shown { format!("and {} more, which -o json lists\n", total - shown) } else { String::new() }
}

/// An empty cell is a dash, except in the last column.
fn table<'a>(header: [&'a str; 4], rows: impl Iterator<Item = [&'a str; 4]>) -> String {
    let rows: Vec<[String; 4]> = std::iter::once(header).chain(rows).map(|row| row.map(one_line)).collect();
    let widths = [0, 1, 2].map(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let mut table = String::new();
    for [cells @ .., last] in &rows {
        let mut line = String::new();
        for (cell, width) in cells.iter().zip(widths) {
            line += &format!("{:width$}   ", if cell.is_empty() { "-" } else { cell });
        }
        table += (line + last).trim_end();
        table.push('\n');
    }
    table
}
