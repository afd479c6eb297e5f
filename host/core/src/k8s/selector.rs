//! Label and annotation selectors, with Kubernetes' meaning and its text form.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::k8s::object::StringMap;

pub type Labels = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct LabelSelector {
    pub match_labels: Labels,
    pub match_expressions: Vec<Requirement>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct AnnotationSelector {
    pub match_annotations: Labels,
    pub match_expressions: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Requirement {
    pub key: String,
    pub operator: Operator,
    #[serde(default)]
    pub values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

/// Requirements that must all hold. An empty selector matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Selector(Vec<Requirement>);

impl LabelSelector {
    pub fn compile(&self) -> Result<Selector, String> {
        Selector::new(&self.match_labels, &self.match_expressions)?.of_labels()
    }
}

impl AnnotationSelector {
    pub fn compile(&self) -> Result<Selector, String> {
        Selector::new(&self.match_annotations, &self.match_expressions)
    }
}

impl Selector {
    fn new(exact: &Labels, expressions: &[Requirement]) -> Result<Self, String> {
        for Requirement { key, operator, values } in expressions {
            match (operator, values.is_empty()) {
                (Operator::In | Operator::NotIn, true) => return Err(format!("{operator:?} on {key:?} needs values")),
                (Operator::Exists | Operator::DoesNotExist, false) => {
                    return Err(format!("{operator:?} on {key:?} takes no values"));
                }
                _ => {}
            }
        }
        let exact = exact.iter().map(|(key, value)| Requirement::new(key, Operator::In, [value.as_str()]));
        Ok(Self(exact.chain(expressions.iter().cloned()).collect()))
    }

    /// Matches the objects that have this label with this value.
    pub fn equals(key: &str, value: &str) -> Self {
        Self(vec![Requirement::new(key, Operator::In, [value])])
    }

    /// Reads the form that `kubectl -l` takes, such as `app=web,tier in (a,b),!legacy`.
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let mut in_set = false;
        let clauses = text.split(|character| {
            in_set = character == '(' || (in_set && character != ')');
            character == ',' && !in_set
        });
        Self(clauses.map(|clause| Requirement::parse(clause.trim())).collect::<Result<_, _>>()?).of_labels()
    }

    /// Refuses text that no label can hold, which would match nothing in silence.
    fn of_labels(self) -> Result<Self, String> {
        let is_word = |text: &str, more: &[char]| {
            text.chars().all(|c| c.is_ascii_alphanumeric() || ['-', '_', '.'].contains(&c) || more.contains(&c))
        };
        for Requirement { key, values, .. } in &self.0 {
            if key.is_empty() || !is_word(key, &['/']) {
                return Err(format!("{key:?} is not a label key"));
            }
            if let Some(value) = values.iter().find(|value| !is_word(value, &[])) {
                return Err(format!("{value:?} is not a label value"));
            }
        }
        Ok(self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, labels: &StringMap) -> bool {
        self.0.iter().all(|requirement| {
            let value = labels.get(&requirement.key);
            let listed = value.is_some_and(|value| requirement.values.iter().any(|listed| listed == value));
            match requirement.operator {
                Operator::In => listed,
                Operator::NotIn => !listed,
                Operator::Exists => value.is_some(),
                Operator::DoesNotExist => value.is_none(),
            }
        })
    }

    /// The labels that every match carries, by which a selector can be indexed.
    pub fn required_labels(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().filter_map(|requirement| match (requirement.operator, requirement.values.as_slice()) {
            (Operator::In, [value]) => Some((requirement.key.as_str(), value.as_str())),
            _ => None,
        })
    }
}

impl std::fmt::Display for Selector {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let clauses = self.0.iter().map(|Requirement { key, operator, values }| match operator {
            Operator::In => format!("{key} in ({})", values.join(",")),
            Operator::NotIn => format!("{key} notin ({})", values.join(",")),
            Operator::Exists => key.clone(),
            Operator::DoesNotExist => format!("!{key}"),
        });
        f.write_str(&clauses.collect::<Vec<_>>().join(","))
    }
}

impl Requirement {
    fn new<'a>(key: &str, operator: Operator, values: impl IntoIterator<Item = &'a str>) -> Self {
        Self { key: key.to_owned(), operator, values: values.into_iter().map(str::to_owned).collect() }
    }

    fn parse(clause: &str) -> Result<Self, String> {
        if let Some((head, set)) = clause.split_once('(') {
            let words: Vec<&str> = head.split_whitespace().collect();
            let (key, operator, set) = match (words.as_slice(), set.strip_suffix(')')) {
                ([key, "in"], Some(set)) => (key, Operator::In, set),
                ([key, "notin"], Some(set)) => (key, Operator::NotIn, set),
                _ => return Err(format!("{clause:?} should read `KEY in (A,B)` or `KEY notin (A,B)`")),
            };
            return Ok(Self::new(key, operator, set.split(',').map(str::trim)));
        }
        for (sign, operator) in [("!=", Operator::NotIn), ("==", Operator::In), ("=", Operator::In)] {
            if let Some((key, value)) = clause.split_once(sign) {
                return Ok(Self::new(key.trim(), operator, [value.trim()]));
            }
        }
        Ok(match clause.strip_prefix('!') {
            Some(key) => Self::new(key.trim(), Operator::DoesNotExist, []),
            None => Self::new(clause, Operator::Exists, []),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_selectors_mean_what_they_mean_to_kubectl() {
        let labels = StringMap::from(&Labels::from([("app".into(), "web".into()), ("tier".into(), "a".into())]));
        for (text, matches) in [
            ("", true),
            ("app=web", true),
            ("app == web, tier in (a, b), !legacy", true),
            ("zone!=east,zone notin (x)", true),
            ("app!=web", false),
            ("zone", false),
            ("tier notin (a,b)", false),
        ] {
            let selector = Selector::parse(text).unwrap();
            assert_eq!(selector.matches(&labels), matches, "{text}");
            assert_eq!(Selector::parse(&selector.to_string()).unwrap(), selector);
        }
    }

    #[test]
    fn malformed_selectors_are_refused() {
        for text in ["app=a b", "a in (b", "a of (b)", "a,,b", "=b", "a=b&watch=1"] {
            assert!(Selector::parse(text).is_err(), "{text}");
        }
    }
}
