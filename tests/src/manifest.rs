use serde_json::Value;

/// An object or a patch: a JSON value, or YAML text.
pub trait Manifest {
    fn value(&self) -> Value;
}

impl Manifest for Value {
    fn value(&self) -> Value {
        self.clone()
    }
}

impl Manifest for str {
    fn value(&self) -> Value {
        yaml(self)
    }
}

impl Manifest for String {
    fn value(&self) -> Value {
        yaml(self)
    }
}

impl<T: Manifest + ?Sized> Manifest for &T {
    fn value(&self) -> Value {
        T::value(self)
    }
}

/// One YAML document. It may be indented as a whole.
#[track_caller]
pub fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap_or_else(|error| panic!("bad YAML: {error}\n{text}"))
}

/// Whether `actual` has all that `expected` has. A null stands for an absent key. A list must have a match for each
/// expected item, in any place; an empty list or map matches only an empty one.
pub fn contains(actual: &Value, expected: &Value) -> bool {
    match (actual, expected) {
        (Value::Object(_), Value::Object(fields)) if !fields.is_empty() => {
            fields.iter().all(|(key, field)| contains(&actual[key], field))
        }
        (Value::Array(items), Value::Array(wanted)) if !wanted.is_empty() => {
            wanted.iter().all(|wanted| items.iter().any(|item| contains(item, wanted)))
        }
        _ => actual == expected,
    }
}

/// Lays `upper` over `lower`, map by map.
pub(crate) fn merge(lower: &mut Value, upper: Value) {
    match (lower, upper) {
        (Value::Object(lower), Value::Object(upper)) => {
            upper.into_iter().for_each(|(key, value)| merge(lower.entry(key).or_insert(Value::Null), value));
        }
        (lower, upper) => *lower = upper,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn contains_ignores_only_what_is_not_mentioned() {
        let actual = yaml("{a: {b: 1, c: 2}, list: [{k: 1, v: 1}, {k: 2, v: 2}]}");
        for expected in ["a: {b: 1}", "a: {d: null}", "list: [{k: 2}]"] {
            assert!(contains(&actual, &yaml(expected)), "{expected}");
        }
        for expected in ["a: {b: 2}", "a: {b: null}", "a: {}", "list: []", "list: [{k: 1, v: 2}]", "d: {e: 1}"] {
            assert!(!contains(&actual, &yaml(expected)), "{expected}");
        }
    }
}
