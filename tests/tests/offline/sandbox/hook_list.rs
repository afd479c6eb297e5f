//! Which of a module's hooks the host calls, and the errors when they do not fit its rule.

use HookName::{Convert, Finalize, Mutate, Query, Sync, Validate};

use super::{
    wat::{command, component},
    *,
};

fn exporting(names: &[&str]) -> Module {
    module("hook.js", names.iter().map(|name| format!("export function {name}() {{}}\n")).collect::<String>())
}

async fn hooks_of(module: Module) -> Vec<HookName> {
    let hook = load(module).await;
    [Sync, Finalize, Validate, Mutate, Convert, Query].into_iter().filter(|name| hook.implements(*name)).collect()
}

#[tokio::test]
async fn a_webhook_counts_only_if_the_rule_asks_for_it() {
    let all = exporting(&["sync", "finalize", "validate", "mutate", "convert", "query"]);
    assert_eq!(hooks_of(all.clone()).await, [Sync, Finalize]);
    assert_eq!(hooks_of(requiring(&[Mutate], all.clone())).await, [Sync, Finalize, Mutate]);
    assert_eq!(hooks_of(Module { hooks: Some(vec![Sync, Finalize]), ..all }).await, [Sync, Finalize]);
    assert_eq!(hooks_of(module("hook.js", "export const sync = () => ({}), query = 'up == 0'")).await, [Sync]);
}

#[tokio::test]
async fn sync_is_needed_only_if_it_is_required_or_there_is_a_finalize() {
    assert_eq!(hooks_of(requiring(&[Validate], exporting(&["validate"]))).await, [Validate]);
    let error = load_error(requiring(&[Validate], exporting(&["validate", "finalize"]))).await;
    assert_contains(&error, "hook.js: the module has a finalize hook but no sync hook");
}

#[tokio::test]
async fn a_missing_hook_is_named_with_the_key_that_asks_for_it() {
    for (hook, key) in
        [(Validate, "admission.validate"), (Mutate, "admission.mutate"), (Convert, "conversion"), (Query, "api")]
    {
        let error = load_error(requiring(&[hook], exporting(&["sync"]))).await;
        let problem = format!("the module has no {hook} hook, which `{key}` in rule.yaml asks for");
        assert_eq!(error, format!("hook.js: {problem}: export a function named {hook}"));
    }
    let error = load_error(requiring(&[Sync, Validate], exporting(&["validate"]))).await;
    assert_contains(&error, "no sync hook, which `children` in rule.yaml asks for");
}

#[tokio::test]
async fn a_command_has_the_webhooks_that_its_rule_lists_and_asks_for() {
    let command = requiring(&[Validate], command("", ""));
    assert_contains(&load_error(command.clone()).await, "a WASI command's rule must list validate under `hooks`");
    assert_eq!(hooks_of(Module { hooks: Some(vec![Validate, Query]), ..command }).await, [Validate]);
}

#[tokio::test]
async fn a_component_cannot_have_a_webhook_without_dispatch() {
    let error = load_error(requiring(&[Validate], component("validate", ""))).await;
    assert_contains(&error, "the component lists validate, so it must export `dispatch`");
}
