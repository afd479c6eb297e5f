//! `wasmcontroller render`: prints the children that a controller wants for some parents, with no cluster.

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use serde_json::json;
use wasmcontroller_core::{text, yaml};
use wasmcontroller_harness::{
    Answers, DEFAULT_NAMESPACE, input, log_line, parse_time,
    render::{Options, Reads, Rendered, Rendering, render},
};

use crate::{
    allow_http::AllowHttpArgs,
    controller::{self, ModuleArgs},
};

#[derive(clap::Args)]
pub struct Args {
    /// A folder, a rule's ConfigMap manifest or a self-contained module
    controller: PathBuf,
    /// Parents, their children and what the hook looks up: files, folders, or - for standard input
    #[arg(short, long, value_name = "FILE", required = true, num_args = 1..)]
    filename: Vec<PathBuf>,
    #[arg(short, long, value_enum, default_value_t = Output::Yaml)]
    output: Output,
    /// The namespace of objects that name none
    #[arg(short, long, default_value = DEFAULT_NAMESPACE, value_parser = namespace_name)]
    namespace: String,
    /// Treat the parents as deleted, and call `finalize`
    #[arg(long)]
    finalize: bool,
    /// The time that the hook sees [default: 2026-01-01T00:00:00Z, or when the newest input was made if that is later]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    now: Option<u64>,
    /// Any text. The hook's random values follow from it
    #[arg(long, value_name = "TEXT")]
    seed: Option<String>,
    /// What the endpoints say to the hook's reads, as under `answers` in a test case
    #[arg(long, value_name = "FILE", conflicts_with = "allow_http")]
    answers: Option<PathBuf>,
    #[command(flatten)]
    http: AllowHttpArgs,
    #[command(flatten)]
    module: ModuleArgs,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Output {
    /// One document for each object
    Yaml,
    /// A List
    Json,
    /// What the host would do, with the status and events
    Plan,
}

fn namespace_name(name: &str) -> Result<String, &'static str> {
    if !text::is_dns_label(name) {
        return Err("a namespace has lower-case letters, digits and hyphens");
    }
    Ok(name.to_owned())
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut documents = Vec::new();
    for path in &args.filename {
        documents.extend(input::read_objects(path)?);
    }
    let controller = controller::for_harness(&args.controller, &args.module).await?;
    let reads = match &args.answers {
        Some(path) => Reads::Given(Answers::read_file(&controller.rule, path)?),
        None if args.http.allows_any() => Reads::Real(args.http.client()),
        None => Reads::Given(Answers::default()),
    };
    let options = Options { namespace: args.namespace, finalize: args.finalize, now: args.now, seed: args.seed, reads };
    let rendering = render(&controller, &documents, &options).await?;

    for line in &rendering.remarks.logs {
        eprintln!("{line}");
    }
    for Rendered { parent, requests, logs, problems, .. } in &rendering.parents {
        for line in logs {
            eprintln!("{}", log_line(parent, line));
        }
        // The objects are piped to other programs, and the plan has the requests itself.
        for request in requests.iter().filter(|_| args.output != Output::Plan) {
            eprintln!("request: {}", text::one_line(&format!("{parent}: {}", request.http.with_details())));
        }
        for problem in problems {
            eprintln!("error: rule {}: {}", controller.name, text::one_line(&format!("{parent}: {}", problem.message)));
        }
    }
    for error in &rendering.remarks.errors {
        eprintln!("error: {}", text::one_line(error));
    }
    for warning in &rendering.remarks.warnings {
        eprintln!("warning: {}", text::one_line(warning));
    }

    io::stdout().write_all(format_output(args.output, &rendering).as_bytes())?;
    Ok(if rendering.has_failed() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn format_output(output: Output, rendering: &Rendering) -> String {
    let parents = &rendering.parents;
    let objects: Vec<_> = parents.iter().flat_map(|parent| &parent.objects).collect();
    let any_succeeded = parents.iter().any(|parent| parent.problems.is_empty());
    match output {
        Output::Plan => parents.iter().map(|parent| parent.plan.as_str()).collect::<Vec<_>>().join("\n"),
        Output::Yaml => objects.into_iter().map(yaml::write).collect::<Vec<_>>().join("---\n"),
        // An empty List would look like a controller that wants no children.
        Output::Json if rendering.has_failed() && !any_succeeded => String::new(),
        Output::Json => format!("{:#}\n", json!({"apiVersion": "v1", "kind": "List", "items": objects})),
    }
}
