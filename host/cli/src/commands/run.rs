//! `wasmcontroller run`: runs the host until it is told to shut down.

use std::{path::PathBuf, process::ExitCode};

use anyhow::Context;
use url::Url;
use wasmcontroller_bundle::{Bundle, Loader, Options, read_public_keys, watch_folder};
use wasmcontroller_cluster::{Accounts, HookWrapper, Operations, Settings, WebhookSettings};
use wasmcontroller_core::{
    rule::{ByteSize, Limits, Period},
    shard::BUCKETS,
    webhook::registration::parse_url,
};
use wasmcontroller_harness::recording::{Calls, ModuleInfo, Recorder, module_file};

use crate::{
    allow_http::AllowHttpArgs,
    connection::ConnectionArgs,
    controller::{MAX_MEMORY, MAX_TIMEOUT, RegistryArgs, registry_name},
    listen::ListenAddress,
    logging::LogFormat,
    signals,
    tenant_args::TenantNamespacesArgs,
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    connection: ConnectionArgs,
    /// Also run the controllers in this folder: its subfolders and self-contained modules
    #[arg(long, value_name = "DIR")]
    controllers: Option<PathBuf>,
    /// Serve /healthz, /readyz and /metrics on this address, such as 127.0.0.1:8080. `:8080` is every IPv4 and IPv6 address
    #[arg(long, value_name = "ADDR")]
    listen: Option<ListenAddress>,
    /// Answer the API server on this address, for rules with `admission`, `conversion` or `api`
    #[arg(long, value_name = "ADDR")]
    webhook_listen: Option<ListenAddress>,
    /// Where the API server reaches that address, as https://HOST:PORT [default: the chart's Service]
    #[arg(long, value_name = "URL", value_parser = parse_url, requires = "webhook_listen")]
    webhook_url: Option<Url>,
    /// Run rules with `api`. While no host answers for one, no namespace in the cluster can be deleted
    #[arg(long, requires = "webhook_listen")]
    allow_api: bool,
    /// Run the rules only while holding the Lease `wasmcontroller` in the host's namespace
    #[arg(long)]
    leader_elect: bool,
    /// Divide the parents into this many shards, up to 64, and run a fair share of them. It implies --leader-elect
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=i64::from(BUCKETS)))]
    shards: Option<u8>,
    /// Refuse rules that have no `serviceAccount`
    #[arg(long)]
    require_service_account: bool,
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    pub log_format: LogFormat,
    /// The most memory that a rule's `limits` can give a call
    #[arg(long, value_name = "SIZE", default_value = MAX_MEMORY)]
    max_memory: ByteSize,
    /// The memory that all calls share. Calls wait their turn for it [default: a quarter of the container's limit, up to
    /// 1Gi, but at least 128Mi more than --max-memory]
    #[arg(long, value_name = "SIZE")]
    call_memory: Option<ByteSize>,
    /// The most time that a rule's `limits` can give a call
    #[arg(long, value_name = "DURATION", default_value = MAX_TIMEOUT)]
    max_timeout: Period,
    /// Pull modules only from this registry, or this path in it. May be repeated [default: any]
    #[arg(long, value_name = "REGISTRY", value_parser = registry_name)]
    allow_registry: Vec<String>,
    /// Run an oci:// module only if cosign signed it with a public key in this file. May be repeated
    // A key that is pasted here starts with hyphens, and clap's error would quote it.
    #[arg(long, value_name = "FILE", allow_hyphen_values = true)]
    verify_key: Vec<PathBuf>,
    /// Refuse every module that is not a signed one from a registry
    #[arg(long, requires = "verify_key")]
    require_signed: bool,
    #[command(flatten)]
    registry: RegistryArgs,
    #[command(flatten)]
    http: AllowHttpArgs,
    #[command(flatten)]
    tenants: TenantNamespacesArgs,
    /// Save failed calls in this folder, for `replay`. They hold whatever the hook saw, Secrets included
    #[arg(long, value_name = "DIR")]
    record: Option<PathBuf>,
    /// Also save the calls that succeed
    #[arg(long, requires = "record")]
    record_all: bool,
    /// The oldest recordings are removed to keep the folder within this size
    #[arg(long, value_name = "SIZE", default_value = "256Mi", requires = "record")]
    record_limit: ByteSize,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let shutdown = signals::shutdown_requested()?;
    let key_files: Vec<_> = args.verify_key.iter().map(|file| read_public_keys(file)).collect::<Result<_, _>>()?;
    let recorder = start_recorder(&args)?;
    let (api, namespace) = args.connection.connect().await?;
    let cache_dir = crate::cache_dir()?;
    let webhooks = match args.webhook_listen {
        Some(address) => {
            let listener = Some(address.bind_for_webhooks()?.into_std()?);
            Some(WebhookSettings { listener, url: args.webhook_url, allow_api: args.allow_api })
        }
        None => None,
    };
    let settings = Settings {
        namespace,
        folder: args.controllers.as_ref().map(watch_folder).transpose()?,
        sandbox: crate::new_sandbox()?,
        endpoint_client: args.http.client(),
        loader: Loader::new(Options {
            cache_dir,
            controllers_dir: args.controllers,
            registries: args.allow_registry,
            plain_http: args.registry.plain_http,
            verify_keys: key_files.concat(),
            require_signed: args.require_signed,
        }),
        caps: Limits { memory: args.max_memory, timeout: args.max_timeout },
        call_memory: crate::call_memory(args.call_memory, args.max_memory),
        wrap_hook: recorder.clone().map(record_calls),
        operations: Operations {
            listener: args.listen.map(ListenAddress::bind).transpose()?,
            leader_elect: args.leader_elect || args.shards.is_some(),
            shards: args.shards,
            accounts: if args.require_service_account { Accounts::Required } else { Accounts::Optional },
            webhooks,
            may_drop_fields: false,
            tenants: args.tenants.settings(),
        },
    };
    wasmcontroller_cluster::run(api, settings, shutdown).await;
    if let Some(recorder) = recorder {
        recorder.flush().await;
    }
    Ok(ExitCode::SUCCESS)
}

fn start_recorder(args: &Args) -> anyhow::Result<Option<Recorder>> {
    let Some(dir) = &args.record else { return Ok(None) };
    let calls = if args.record_all { Calls::All } else { Calls::Failed };
    let recorder = Recorder::start(dir, calls, args.record_limit.0);
    Ok(Some(recorder.with_context(|| format!("cannot record in {}", dir.display()))?))
}

/// Wraps each rule's hook so that `recorder` saves its calls.
fn record_calls(recorder: Recorder) -> HookWrapper {
    Box::new(move |Bundle { definition, module, .. }, limits, hook| {
        let file = module_file(&module.bytes, &module.imports);
        let info = ModuleInfo::new(&module.file_name, &file, definition.rule.hooks.clone(), limits)
            .with_imports(&module.imports)
            .with_metacontroller(definition.rule.metacontroller.clone());
        recorder.wrap(&definition.name, info, file, hook)
    })
}
