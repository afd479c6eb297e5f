//! `render`, `test`, `replay` and `completions`.

mod cases;
mod endpoints;
mod render;
mod render_inputs;
mod replay;
mod replay_webhooks;
mod webhooks;

use wasmcontroller_tests::*;

const RULE: &str = "
parent: {apiVersion: test.example.com/v1, kind: Widget}
children: [{apiVersion: v1, kind: ConfigMap}, {apiVersion: v1, kind: Secret}]
reads: [{apiVersion: v1, kind: Secret}]
module: hook.js
limits: {timeout: 60s}
";

/// A folder `app`, whose hook may call `map(name, data, metadata)` for a ConfigMap.
fn app(hook: &str) -> Offline {
    let helper =
        "const map = (name, data, more) => ({apiVersion: 'v1', kind: 'ConfigMap', metadata: {name, ...more}, data});";
    let offline = Offline::new();
    offline.write("app/rule.yaml", RULE);
    offline.write("app/hook.js", format!("{helper}\n{hook}"));
    offline
}

/// One ConfigMap, with the parent's name and its spec.
const COPY: &str = "export const sync = ({parent}) => ({children: [map(parent.metadata.name, parent.spec)]})";

fn render(offline: &Offline, inputs: &[Value], flags: &[&str]) -> Output {
    let list = json!({"apiVersion": "v1", "kind": "List", "items": inputs});
    offline.run_with_input([&["render", "app", "-f", "-"], flags].concat(), format!("{list:#}"))
}

fn items(offline: &Offline, inputs: &[Value], flags: &[&str]) -> Vec<Value> {
    render(offline, inputs, &[flags, &["-o", "json"]].concat()).json()["items"].as_array().unwrap().clone()
}

/// The plan's lines, without the status.
fn plan(offline: &Offline, inputs: &[Value], flags: &[&str]) -> Vec<String> {
    let plan = render(offline, inputs, &[flags, &["-o", "plan"]].concat()).stdout;
    let lines = plan.lines().filter(|line| !line.is_empty() && !line.starts_with("    ") && *line != "  status");
    lines.map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

#[test]
fn bash_completes_a_commands_flags() {
    let offline = Offline::new();
    let script = offline.write("completions", offline.run(["completions", "bash"]).succeeds());
    let ask = r#"source "$0"; COMP_WORDS=(wasmcontroller render --fin); COMP_CWORD=2
                 _wasmcontroller wasmcontroller --fin render; echo "${COMPREPLY[@]}""#;
    let output = std::process::Command::new("bash").args(["-c", ask]).arg(script).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "--finalize\n");
}
