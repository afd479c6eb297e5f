//! The dotted paths of `patch`, `setOnce` and `revisionFields`.
//!
//! A path is matched against the keys that exist, so `data.tls.key` needs no escaping. One that passes
//! through a list applies to each item.

use serde_json::Value;

use crate::json::JsonMap;

/// What is left of `path` below `key`: nothing, if it ends there.
fn below<'a>(path: &'a str, key: &str) -> Option<&'a str> {
    let rest = path.strip_prefix(key)?;
    if rest.is_empty() { Some(rest) } else { rest.strip_prefix('.') }
}

/// Makes `target` hold at `path` whatever `source` holds there, or nothing if it holds nothing.
pub fn copy(path: &str, source: &JsonMap, target: &mut JsonMap) {
    let mut keys: Vec<String> =
        source.keys().chain(target.keys()).filter(|key| below(path, key).is_some()).cloned().collect();
    keys.sort();
    keys.dedup();
    for key in keys {
        let from = source.get(&key).unwrap_or(&Value::Null);
        let mut to = target.remove(&key).unwrap_or_default();
        match below(path, &key).unwrap_or_default() {
            "" => to = from.clone(),
            rest => copy_within(rest, from, &mut to),
        }
        if !to.is_null() {
            target.insert(key, to);
        }
    }
}

fn copy_within(path: &str, source: &Value, target: &mut Value) {
    match target {
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                let candidates = crate::json::items(source);
                let counterpart = match item.get("name") {
                    Some(name) => candidates.iter().find(|candidate| candidate.get("name") == Some(name)),
                    None => candidates.get(index),
                };
                // An item that is new is being created, so it keeps its own value.
                if let Some(counterpart) = counterpart.or(source.is_null().then_some(source)) {
                    copy_within(path, counterpart, item);
                }
            }
        }
        Value::Object(_) | Value::Null => {
            let was_empty_map = target.as_object().is_some_and(JsonMap::is_empty);
            let mut map = crate::json::into_map(target.take());
            copy(path, source.as_object().unwrap_or(&JsonMap::new()), &mut map);
            if !map.is_empty() || was_empty_map {
                *target = Value::Object(map);
            }
        }
        _ => {}
    }
}

/// Adds to `target` what `source` holds at `path`. A path that enters a list takes the whole list.
pub fn select(path: &str, source: &JsonMap, target: &mut JsonMap) {
    for (key, value) in source {
        match (below(path, key), value) {
            (None, _) => {}
            (Some(rest), Value::Object(inner)) if !rest.is_empty() => {
                let mut selected = crate::json::into_map(target.remove(key).unwrap_or_default());
                select(rest, inner, &mut selected);
                if !selected.is_empty() {
                    target.insert(key.clone(), Value::Object(selected));
                }
            }
            _ => target.extend([(key.clone(), value.clone())]),
        }
    }
}

/// Removes what is at `path`, and the maps that this empties.
pub fn remove(path: &str, target: &mut JsonMap) {
    copy(path, &JsonMap::new(), target);
}

/// The first field of `map` that lies under none of `allowed`.
pub fn first_outside(allowed: &[&str], map: &JsonMap) -> Option<String> {
    map.iter().find_map(|(key, value)| {
        let rests: Vec<&str> = allowed.iter().filter_map(|path| below(path, key)).collect();
        match value {
            _ if rests.contains(&"") => None,
            Value::Object(inner) if !rests.is_empty() => Some(format!("{key}.{}", first_outside(&rests, inner)?)),
            _ => Some(key.clone()),
        }
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::json::into_map;

    fn copied(path: &str, source: Value, target: Value) -> Value {
        let mut target = into_map(target);
        copy(path, &into_map(source), &mut target);
        Value::Object(target)
    }

    #[test]
    fn a_key_may_contain_dots() {
        let result =
            copied("data.tls.key", json!({"data": {"tls.key": "old"}}), json!({"data": {"tls.key": "new", "a": "b"}}));
        assert_eq!(result, json!({"data": {"tls.key": "old", "a": "b"}}));
    }

    #[test]
    fn a_value_is_carried_even_where_the_target_lacks_its_map() {
        assert_eq!(copied("data.a", json!({"data": {"a": "1", "b": "2"}}), json!({})), json!({"data": {"a": "1"}}));
        assert_eq!(copied("data.a", json!({}), json!({"data": {"a": "1"}})), json!({}));
    }

    #[test]
    fn list_items_are_matched_by_name() {
        let source = json!({"containers": [{"name": "b", "image": "kept"}]});
        let target = json!({"containers": [{"name": "a", "image": "first"}, {"name": "b", "image": "new"}]});
        let expected = json!({"containers": [{"name": "a", "image": "first"}, {"name": "b", "image": "kept"}]});
        assert_eq!(copied("containers.image", source, target), expected);
    }

    #[test]
    fn a_field_beside_an_allowed_one_is_outside() {
        let allowed = ["metadata.labels", "spec.template.metadata"];
        let patch = |value| first_outside(&allowed, &into_map(value));
        assert_eq!(patch(json!({"metadata": {"labels": {"a": "b"}}, "spec": {}})), None);
        assert_eq!(patch(json!({"metadata": {"labelsX": {}}})), Some("metadata.labelsX".into()));
        assert_eq!(patch(json!({"spec": {"template": "x"}})), Some("spec.template".into()));
    }
}
