//! A sync's result as lines of text, for `render --plan`.

use std::collections::BTreeSet;

use wasmcontroller_core::{
    k8s::kind::Address,
    marks,
    rule::resolved::ResolvedRule,
    sync::{
        action::{Action, Step, Verb},
        driver::Report,
    },
    text, yaml,
};

/// The start of an object's plan: its name, and each field that `mutate` changed.
pub fn heading(address: &Address, mutated: &[String]) -> String {
    let mutations: String = mutated.iter().map(|field| entry("mutate", field)).collect();
    format!("{}\n{mutations}", text::one_line(&address.to_string()))
}

pub fn entry(word: &str, rest: &str) -> String {
    format!("  {word:<10}{}\n", text::one_line(rest))
}

pub fn describe(rule: &ResolvedRule, report: &Report, mutated: &[String]) -> String {
    let parent = &report.observed.parent;
    let name = |address: &Address| {
        format!("{} {}", address.kind.kind, address.name_relative_to(parent.address.namespace.as_deref()))
    };
    let mut out = heading(&parent.address, mutated);
    let mut line = |word: &str, rest: &str| out.push_str(&entry(word, rest));

    let mut requests =
        report.requests.iter().map(|request| format!("{}: {}", request.name, request.http.with_details()));
    for Action { address, verb } in &report.writes {
        if matches!(verb.step(), Step::MakeRoom | Step::Delete | Step::Release) {
            requests.by_ref().for_each(|request| line("request", &request));
        }
        let word = match verb.step() {
            Step::AddFinalizer => "hold",
            // The line for the replacement covers this create.
            Step::Create if report.observed.succeeded(address, Step::Replace) => continue,
            Step::Status if *address != parent.address => "status",
            Step::Read | Step::Status | Step::SecondStatus => continue,
            Step::AnnotateConditions | Step::AnnotateEntries(_) | Step::AnnotateEntriesAgain(_) => continue,
            step => &step.to_string(),
        };
        line(word, &format!("{}{}", name(address), detail(rule, verb)));
    }
    requests.for_each(|request| line("request", &request));
    let written: BTreeSet<&Address> = report.writes.iter().map(|action| &action.address).collect();
    let wanted = report.response.iter().flat_map(|response| response.children.iter().flatten());
    for child in wanted.filter(|child| !written.contains(&child.address) && report.problems.is_empty()) {
        let stored = report.observed.objects.get(&child.address);
        let hash = stored.and_then(|stored| stored.annotation(marks::HASH_ANNOTATION));
        line(if child.keep || hash == Some(&child.hash) { "unchanged" } else { "later" }, &name(&child.address));
    }

    for awaited in &report.waiting {
        line("waiting", &format!("for {awaited}"));
    }
    for event in &report.events {
        line("event", &format!("{:?} {}: {}", event.r#type, event.reason, event.message));
    }
    for problem in &report.problems {
        line("failed", &format!("{}: {}", problem.reason, problem.message));
    }
    if let Some(wait) = report.resync_after {
        line("resync", &format!("after {wait:?}"));
    }
    if let Some(status) = parent.value().get("status") {
        out.push_str("  status\n");
        out.extend(yaml::write(status).lines().map(|line| format!("    {line}\n")));
    }
    out
}

/// What follows the object's name: the finalizer, or the first field that differs.
fn detail(rule: &ResolvedRule, verb: &Verb) -> String {
    if matches!(verb.step(), Step::AddFinalizer | Step::Release) {
        return format!(" (finalizer {})", rule.finalizer());
    }
    let Some(change) = verb.change() else { return String::new() };
    match &change.field {
        Some(field) if change.drift => format!(" ({field} has drifted)"),
        Some(field) => format!(" ({field})"),
        None => String::new(),
    }
}
