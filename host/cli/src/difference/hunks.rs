//! The unified diff of one object, without what changes on every write.

use std::time::Duration;

use serde_json::{Value, json};
use similar::{ChangeTag, DiffTag, TextDiff};
use wasmcontroller_core::{
    json, marks,
    model::change::{Effect, ObjectChange},
    yaml,
};

use super::secrets::Secrets;
use crate::terminal::Tint;

const CONTEXT_LINES: usize = 3;
/// After this, a diff is still right but may not be the shortest.
const PATIENCE: Duration = Duration::from_secs(1);

pub fn of(change: &ObjectChange, secrets: &mut Secrets) -> Vec<(Tint, String)> {
    let [before, after] = [&change.before, &change.after].map(|object| {
        let mut object = object.clone();
        secrets.hide_in(&mut object);
        without_noise(object, change.effect).map(|object| yaml::write(&object)).unwrap_or_default()
    });
    let diff = TextDiff::configure().timeout(PATIENCE).diff_lines(&before, &after);
    let [old_lines, new_lines] = [&before, &after].map(|text| text.lines().collect::<Vec<_>>());
    let mut lines = Vec::new();
    for hunk in diff.grouped_ops(CONTEXT_LINES) {
        let first = hunk.iter().find(|operation| operation.tag() != DiffTag::Equal);
        let path = first.map(|first| match first.tag() {
            DiffTag::Insert => path_to(&new_lines, first.new_range().start),
            _ => path_to(&old_lines, first.old_range().start),
        });
        if hunk.first().is_some_and(|start| start.old_range().start > 0) {
            let path = path.unwrap_or_default();
            lines.push((Tint::Cyan, format!("@@ {path}").trim_end().to_owned()));
        }
        lines.extend(hunk.iter().flat_map(|operation| diff.iter_changes(operation)).map(|line| {
            let tint = match line.tag() {
                ChangeTag::Equal => Tint::Plain,
                ChangeTag::Delete => Tint::Red,
                ChangeTag::Insert => Tint::Green,
            };
            (tint, format!("{} {}", line.tag(), line.value().trim_end_matches('\n')))
        }));
    }
    lines
}

/// Gives nothing if nothing is left.
fn without_noise(mut object: Value, effect: Effect) -> Option<Value> {
    object.as_object()?;
    let mut noise = json!({"apiVersion": null, "kind": null, "metadata": {
        "name": null, "namespace": null, "uid": null, "resourceVersion": null, "generation": null,
        "creationTimestamp": null, "annotations": {marks::HASH_ANNOTATION: null},
    }});
    if effect != Effect::Parent {
        noise["status"] = Value::Null;
    }
    // Every child has these. They are news only where they change.
    if effect == Effect::Create {
        noise["metadata"]["annotations"][marks::PARENT_ANNOTATION] = Value::Null;
        noise["metadata"]["labels"][marks::MANAGED_BY_LABEL] = Value::Null;
        if let Some(Value::Array(owners)) = object.pointer_mut("/metadata/ownerReferences") {
            owners.retain(|owner| owner["controller"] != true);
        }
    }
    json::merge(&mut object, &noise);
    if let Some(Value::Array(conditions)) = object.pointer_mut("/status/conditions") {
        conditions.iter_mut().filter_map(Value::as_object_mut).for_each(|it| drop(it.remove("lastTransitionTime")));
    }
    let has_content = |value: &Value| *value != json!({}) && *value != json!([]);
    object["metadata"].as_object_mut()?.retain(|_, value| has_content(value));
    object.as_object_mut()?.retain(|key, value| key != "metadata" || has_content(value));
    Some(object).filter(has_content)
}

/// The keys that enclose a line, such as `spec.template.spec.containers`. Line numbers would mean nothing here.
fn path_to(lines: &[&str], index: usize) -> String {
    let key_of = |line: &str| line.trim_start_matches([' ', '-']).to_owned();
    let depth_of = |line: &str| line.len() - key_of(line).len();
    let mut depth = lines.get(index).map_or(0, |line| depth_of(line));
    let mut keys = Vec::new();
    for line in lines[..index.min(lines.len())].iter().rev().filter(|line| !line.is_empty()) {
        if depth_of(line) < depth {
            depth = depth_of(line);
            keys.extend(key_of(line).trim_end_matches([' ', '|', '-']).strip_suffix(':').map(str::to_owned));
        }
    }
    keys.reverse();
    keys.join(".")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_placed_by_the_keys_around_it() {
        let text = "metadata:\n  a: 1\nspec:\n  containers:\n  - env:\n    - name: A\n      value: b\n    image: x";
        let lines: Vec<&str> = text.lines().collect();
        let paths = [0, 2, 6, 7].map(|index| path_to(&lines, index));
        assert_eq!(paths, ["", "", "spec.containers.env", "spec.containers"]);
    }
}
