//! A compact, read-only map for the labels and annotations of cached objects.
//!
//! A `BTreeMap` with two short entries takes 600 bytes in five allocations. This map always takes two allocations.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Deserializer};

use super::outline::Text;

const KUBECTL_LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// A map from strings to strings, sorted by key.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct StringMap {
    /// All keys and values, concatenated without separators.
    text: Box<str>,
    entries: Box<[Offsets]>,
}

/// Where one entry is in the map's text. The key ends where the value starts.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Offsets {
    key_start: usize,
    value_start: usize,
    value_end: usize,
}

impl StringMap {
    /// Deserializes annotations, and blanks the value of kubectl's last-applied annotation.
    ///
    /// That value is a copy of the whole object, which would otherwise fill even a metadata-only cache.
    pub(super) fn without_last_applied<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut map = BTreeMap::<Text<'_>, Text<'_>>::deserialize(deserializer)?;
        if let Some(last_applied) = map.get_mut(&Text(KUBECTL_LAST_APPLIED.into())) {
            *last_applied = Text::default();
        }
        Ok(Self::from_texts(&map))
    }

    fn from_texts(map: &BTreeMap<Text<'_>, Text<'_>>) -> Self {
        Self::from_sorted(map.iter().map(|(key, value)| (&*key.0, &*value.0)))
    }

    fn from_sorted<'a>(sorted: impl ExactSizeIterator<Item = (&'a str, &'a str)> + Clone) -> Self {
        let text_length = sorted.clone().map(|(key, value)| key.len() + value.len()).sum();
        let mut text = String::with_capacity(text_length);
        let mut entries = Vec::with_capacity(sorted.len());
        for (key, value) in sorted {
            let key_start = text.len();
            text.push_str(key);
            let value_start = text.len();
            text.push_str(value);
            entries.push(Offsets { key_start, value_start, value_end: text.len() });
        }
        Self { text: text.into(), entries: entries.into() }
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        let index = self.entries.binary_search_by_key(&key, |entry| self.key_of(entry)).ok()?;
        Some(self.value_of(&self.entries[index]))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.entries.iter().map(|entry| (self.key_of(entry), self.value_of(entry)))
    }

    fn key_of(&self, entry: &Offsets) -> &str {
        &self.text[entry.key_start..entry.value_start]
    }

    fn value_of(&self, entry: &Offsets) -> &str {
        &self.text[entry.value_start..entry.value_end]
    }
}

impl From<&BTreeMap<String, String>> for StringMap {
    fn from(map: &BTreeMap<String, String>) -> Self {
        Self::from_sorted(map.iter().map(|(key, value)| (key.as_str(), value.as_str())))
    }
}

impl<'de> Deserialize<'de> for StringMap {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::from_texts(&BTreeMap::deserialize(deserializer)?))
    }
}

impl fmt::Debug for StringMap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;
    use crate::testing::{Coverage, for_each_seed, pick};

    /// Up to two characters from a small alphabet, so that the same words come up often.
    fn random_word(rng: &mut Rng) -> String {
        (0..rng.usize(..3)).map(|_| pick(rng, &['a', 'b', 'é'])).collect()
    }

    #[test]
    fn it_gives_the_same_answers_as_the_btree_map_that_it_was_made_from() {
        let coverage = Coverage::of(&["empty map", "key absent", "empty key", "multi-byte key", "empty value"]);
        for_each_seed(400, |mut rng| {
            let expected: BTreeMap<String, String> =
                (0..rng.usize(..8)).map(|_| (random_word(&mut rng), random_word(&mut rng))).collect();
            let key = random_word(&mut rng);

            let map = StringMap::from(&expected);

            assert_eq!(map.get(&key), expected.get(&key).map(String::as_str), "{key} in {expected:?}");
            assert!(map.iter().eq(expected.iter().map(|(key, value)| (key.as_str(), value.as_str()))));
            match expected.get(&key) {
                Some(value) => {
                    coverage.count_if(key.is_empty(), "empty key");
                    coverage.count_if(!key.is_ascii(), "multi-byte key");
                    coverage.count_if(value.is_empty(), "empty value");
                }
                None if expected.is_empty() => coverage.count("empty map"),
                None => coverage.count("key absent"),
            }
        });
        coverage.assert_complete();
    }
}
