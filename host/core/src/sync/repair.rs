//! Clearing the way for an apply that the server refuses because of what it would be merged with.
//!
//! If someone changes a Service's port 80 to 81, our port 80 comes back beside theirs, with the same name, and
//! the result is invalid for ever. The same goes for a default that our new value rules out.

use serde_json::Value;

use crate::json;

/// `stored` with what we `sent` put in place around each of the `fields` that the server objects to, if that changes it.
pub fn repaired<'a>(stored: &Value, sent: &Value, fields: impl IntoIterator<Item = &'a str>) -> Option<Value> {
    let mut result = stored.clone();
    for field in fields.into_iter().filter(|field| !field.starts_with("metadata") && !field.starts_with("status")) {
        match field.rsplit_once('[') {
            Some((list, _)) => visit(&keys(list), sent, &mut result, &reset_list),
            None => drop_unsent(&keys(field), sent, &mut result),
        }
    }
    (result != *stored).then_some(result)
}

/// The server's indexes are into the merged object, which we never see, so they are ignored.
fn keys(field: &str) -> Vec<&str> {
    field.split('.').map(|key| key.split('[').next().unwrap_or_default()).collect()
}

fn visit(keys: &[&str], sent: &Value, stored: &mut Value, at_end: &dyn Fn(&Value, &mut Value)) {
    match (keys.split_first(), stored) {
        (None, stored) => at_end(sent, stored),
        (Some(_), Value::Array(items)) => {
            for item in items {
                if let Some(ours) = json::items(sent).iter().find(|ours| ours["name"] == item["name"]) {
                    visit(keys, ours, item, at_end);
                }
            }
        }
        (Some((key, rest)), stored) => {
            if let (Some(sent), Some(stored)) = (sent.get(key), stored.get_mut(key)) {
                visit(rest, sent, stored, at_end);
            }
        }
    }
}

/// Puts our items in place of their namesakes. Items that others added under other names stay.
fn reset_list(sent: &Value, stored: &mut Value) {
    let (Some(ours), Some(items)) = (sent.as_array(), stored.as_array()) else { return };
    let theirs =
        items.iter().filter(|item| item["name"].is_string() && ours.iter().all(|our| our["name"] != item["name"]));
    *stored = ours.iter().chain(theirs).cloned().collect();
}

/// Removes a field that we did not send, and gives the map that held it our values.
fn drop_unsent(keys: &[&str], sent: &Value, stored: &mut Value) {
    let Some((last, outer)) = keys.split_last().filter(|(_, outer)| !outer.is_empty()) else { return };
    visit(outer, sent, stored, &|sent, stored| {
        if sent.get(last).is_none() && stored.as_object_mut().is_some_and(|map| map.remove(*last).is_some()) {
            json::merge(stored, sent);
        }
    });
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_clashing_item_is_replaced_and_an_added_one_stays() {
        let pod = |env| json!({"spec": {"containers": [{"name": "sidecar"}, {"name": "app", "env": env}]}});
        let stored = pod(json!([{"name": "A", "valueFrom": {}}, {"name": "ADDED"}]));
        let sent = json!({"spec": {"containers": [{"name": "app", "env": [{"name": "A", "value": "1"}]}]}});
        let expected = pod(json!([{"name": "A", "value": "1"}, {"name": "ADDED"}]));
        assert_eq!(repaired(&stored, &sent, ["spec.containers[1].env[0].valueFrom"]), Some(expected));
    }

    #[test]
    fn a_default_that_our_value_rules_out_is_removed() {
        let stored = json!({"spec": {"strategy": {"type": "RollingUpdate", "rollingUpdate": {}}}});
        let sent = json!({"spec": {"strategy": {"type": "Recreate"}}});
        assert_eq!(repaired(&stored, &sent, ["spec.strategy.rollingUpdate"]), Some(sent));
    }

    #[test]
    fn an_objection_to_our_own_value_repairs_nothing() {
        assert_eq!(
            repaired(&json!({"spec": {"replicas": 1}}), &json!({"spec": {"replicas": -1}}), ["spec.replicas"]),
            None
        );
    }
}
