//! `wasmcontroller diff`: what a revision would change for every live parent. It writes nothing.

use std::{
    io::{self, ErrorKind, Write},
    path::PathBuf,
    process::ExitCode,
    time::Duration,
};

use anyhow::ensure;
use futures::StreamExt;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use wasmcontroller_cluster::{
    forbidden_watches,
    preview::{Candidate, Preview, PreviewOptions, Writes, dropped_fields, refusals},
};
use wasmcontroller_core::{
    guard::fields::DroppedFields,
    text::{first_few, one_line},
};

use crate::{
    allow_http::AllowHttpArgs,
    connection::{ConnectionArgs, ParentName, TenantArgs, dns_label},
    controller::{self, ModuleArgs},
    difference::DiffReport,
    stale::warn_if_stale,
    terminal::Palette,
};

#[derive(clap::Args)]
pub struct Args {
    /// A folder, a rule's ConfigMap manifest or a self-contained module
    controller: PathBuf,
    /// Show only this parent
    #[arg(long, value_name = "[NAMESPACE/]NAME")]
    parent: Option<ParentName>,
    /// Act as the rule's service account, or else the host's, to find a right that it lacks
    #[arg(long)]
    as_rule: bool,
    /// The host's own service account
    #[arg(long, value_name = "NAME", value_parser = dns_label, default_value = "wasmcontroller", requires = "as_rule")]
    host_account: String,
    #[command(flatten)]
    tenant: TenantArgs,
    #[command(flatten)]
    connection: ConnectionArgs,
    #[command(flatten)]
    http: AllowHttpArgs,
    #[command(flatten)]
    module: ModuleArgs,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    warn_if_stale(&args.controller);
    let (mut bundle, hook) = controller::load(&args.controller, &args.module).await?;
    let (api, namespace) = args.connection.connect_and_tell().await?;
    if args.tenant.rules_in(&api, &namespace).await.is_tenant {
        bundle.definition = bundle.definition.for_tenant(&namespace)?;
    }
    let account = bundle.definition.rule.service_account.as_deref().unwrap_or(&args.host_account);
    let api = api.acting_as(&namespace, args.as_rule.then_some(account))?;
    // The progress bar is drawn on stderr, and only if stderr is a terminal.
    let progress = ProgressBar::new_spinner().with_message("Listing parents and children");
    let progress = progress.with_finish(ProgressFinish::AndClear);
    progress.enable_steady_tick(Duration::from_millis(100));

    let candidate = Candidate::resolve(&api, &bundle.definition, &namespace, hook).await;
    let dropped = dropped_fields(&api, &bundle.definition).await;
    // A revision that adds a version cannot be previewed, but the host may have held it, and sent the user here.
    if let (Err(_), Ok(dropped)) = (&candidate, &dropped) {
        dropped.iter().flat_map(DroppedFields::notes).for_each(|note| eprintln!("note: {}", one_line(&note)));
    }
    let (candidate, dropped) = (candidate?, dropped?);
    if args.as_rule && candidate.rule.spec.syncs_with(&*candidate.hook) {
        // A preview only lists, so it would not miss the right to watch.
        let forbidden = forbidden_watches(&api, &candidate.rule).await?;
        ensure!(forbidden.is_empty(), "the account {account} may not list and watch {}", first_few(&forbidden, ", "));
    }
    let only = args.parent.map(|parent| parent.address(&candidate.rule.parent, &api)).transpose()?;
    let mut report = DiffReport::new(Palette::of(&io::stdout()));
    let memory = crate::call_memory(None, bundle.definition.rule.limits.memory);
    let endpoint_client = args.http.client();
    let refused = refusals(&api, &candidate, endpoint_client.clone(), only.as_ref()).await?;
    let options = PreviewOptions { writes: Writes::DryRun, memory, endpoint_client };
    let syncs = candidate.rule.spec.syncs_with(&*candidate.hook);
    let mut preview = Preview::load(&api, candidate, options).await?;
    if let Some(parent) = only.filter(|_| syncs) {
        preview.keep_only(&parent);
        ensure!(
            preview.parents() == 1,
            "{} does not exist, or is not one of the rule's parents",
            one_line(&parent.to_string())
        );
    }
    let rule_section = report.rule_section(&bundle, preview.candidate(), &dropped);
    let (unselected, paused) = (preview.unselected(), preview.paused());
    progress.set_length(preview.parents() as u64);
    progress.set_style(ProgressStyle::with_template("{bar:30} {pos}/{len} parents, {eta} left")?);

    let print = |text: &str| {
        if text.is_empty() {
            return Ok(());
        }
        progress.suspend(|| io::stdout().write_all(text.as_bytes()))
    };
    let print_all = async {
        print(&rule_section)?;
        print(&report.refusals_section(&refused))?;
        let mut outcomes = preview.outcomes();
        while let Some(outcome) = outcomes.next().await {
            print(&report.parent_section(&outcome))?;
            progress.inc(1);
        }
        progress.finish_and_clear();
        print(&report.summary(unselected, paused))
    };
    match print_all.await {
        // The output is piped to a program, such as `head` or `less`, that has exited. That is not an error.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
        printed => printed?,
    }
    Ok(if report.is_clean() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
