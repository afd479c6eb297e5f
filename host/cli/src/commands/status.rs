//! `wasmcontroller status`: says how the rules, one rule's parents or one parent are doing.

use std::{
    io::{self, ErrorKind, Write},
    process::ExitCode,
};

use anyhow::Context;
use serde_json::{Value, json};
use wasmcontroller_cluster::{
    Api,
    inspect::{ListedRule, RuleInspector, host_of_tenant, host_status, list_rules},
};
use wasmcontroller_core::{
    explain::{host::HostStatus, parent_state::ParentState},
    tenant::RuleNamespace,
    text::one_line,
};

use crate::{
    connection::{ConnectionArgs, ParentName, dns_label},
    status_text,
};

#[derive(clap::Args)]
pub struct Args {
    /// Show only this rule, with its host and its parents
    #[arg(value_parser = dns_label)]
    rule: Option<String>,
    /// Explain this one of the rule's parents
    #[arg(long, value_name = "[NAMESPACE/]NAME", requires = "rule")]
    parent: Option<ParentName>,
    /// Also exit with 1 if a parent is failing, no host is running, or a shard has no holder
    #[arg(long)]
    check: bool,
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

/// What is printed, in both forms.
struct Findings {
    text: String,
    json: Value,
    /// Also true if the parents could not be read, for any reason but a lack of rights.
    has_failing_parent: bool,
    /// The rule or the parent that the user named does not exist.
    is_missing: bool,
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
        eprintln!(
            "{nothing_found} in the namespace {namespace}. If the host's or the tenant's is another, give it with --namespace"
        );
    }

    let tenants_host = host_of_tenant(&api, &namespace).await;
    let rules_in = RuleNamespace { name: &namespace, is_tenant: tenants_host.is_some() };
    let host_namespace = tenants_host.as_ref().unwrap_or(&namespace);
    let host = host_status(&api, host_namespace).await;
    let mut findings = Findings {
        text: status_text::rules(&rules),
        json: json!({"rules": rules, "host": host}),
        has_failing_parent: false,
        is_missing: args.rule.is_some() && rules.is_empty(),
    };
    if args.rule.is_some() || args.check {
        findings.text += &status_text::host(&host, host_namespace);
    } else if host.is_dead() && !rules.is_empty() {
        eprintln!("warning: these states may be out of date, because the host is {}", one_line(&host.describe()));
    }
    findings.text += &status_text::shards(&host);
    for (index, rule) in rules.iter().enumerate() {
        if let Some(parent) = &args.parent {
            findings.explain_parent(&api, rules_in, (rule, &host), parent).await?;
        } else if args.rule.is_some() || args.check {
            findings.text += &status_text::webhooks(rule);
            if !rule.only_answers {
                findings.json["rules"][index]["parents"] = findings.count_parents(&api, rules_in, rule).await;
            }
        }
    }

    let output = match args.output {
        Output::Json => format!("{:#}\n", findings.json),
        Output::Table if rules.is_empty() => String::new(),
        Output::Table => findings.text,
    };
    match io::stdout().write_all(output.as_bytes()) {
        // The output is piped to a program, such as `head`, that has exited.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
        written => written?,
    }
    let fails_check = args.check && (findings.has_failing_parent || host.is_dead() || host.has_shard_without_holder());
    let is_well = rules.iter().all(ListedRule::is_running) && !findings.is_missing && !fails_check;
    Ok(if is_well { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

impl Findings {
    /// Returns the JSON, which is null if the parents cannot be read.
    async fn count_parents(&mut self, api: &Api, rules_in: RuleNamespace<'_>, rule: &ListedRule) -> Value {
        match async { RuleInspector::open(api, rules_in, &rule.name).await?.count_parents().await }.await {
            Ok(parents) => {
                self.has_failing_parent |= parents.has_failures();
                self.text += &status_text::parents(&rule.name, &parents);
                json!(parents)
            }
            Err(error) => {
                self.has_failing_parent |= !error.is_forbidden();
                self.text +=
                    &format!("\nParents of {}: unknown: {}\n", one_line(&rule.name), one_line(&error.to_string()));
                Value::Null
            }
        }
    }

    async fn explain_parent(
        &mut self,
        api: &Api,
        rules_in: RuleNamespace<'_>,
        (rule, host): (&ListedRule, &HostStatus),
        parent: &ParentName,
    ) -> anyhow::Result<()> {
        let inspector = RuleInspector::open(api, rules_in, &rule.name).await;
        let inspector =
            inspector.with_context(|| format!("the rule is {} ({})", rule.state, one_line(&rule.message)))?;
        let address = parent.address(&inspector.rule.parent, api)?;
        let Some(explanation) = inspector.explain_parent(&address, host, rule).await? else {
            eprintln!("There is no {}", one_line(&address.to_string()));
            self.is_missing = true;
            return Ok(());
        };
        self.has_failing_parent = explanation.state == ParentState::Failing;
        self.text += &status_text::explanation(&explanation);
        self.json["parent"] = json!(explanation);
        Ok(())
    }
}
