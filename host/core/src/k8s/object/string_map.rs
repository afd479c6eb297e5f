//! A compact, read-only map for the labels and annotations of cached objects.
//!
//! A `BTreeMap` with two short entries takes 600 bytes in five allocations. This map always takes two allocations.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Deserializer};

use super::outline::Text;

const KUBECTL_LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// Most keys differ in length, so a scan of this many compares less text than a binary search.
const FEW_ENTRIES: usize = 16;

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
    key_start: u32,
    value_start: u32,
    value_end: u32,
}

impl Offsets {
    fn key_length(&self) -> usize {
        (self.value_start - self.key_start) as usize
    }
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
        let end_of = |text: &str| u32::try_from(text.len()).expect("no object comes near 4 GiB");
        for (key, value) in sorted {
            let key_start = end_of(&text);
            text.push_str(key);
            let value_start = end_of(&text);
            text.push_str(value);
            entries.push(Offsets { key_start, value_start, value_end: end_of(&text) });
        }
        Self { text: text.into(), entries: entries.into() }
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        let entry = if self.entries.len() <= FEW_ENTRIES {
            self.entries.iter().find(|entry| entry.key_length() == key.len() && self.key_of(entry) == key)?
        } else {
            &self.entries[self.entries.binary_search_by_key(&key, |entry| self.key_of(entry)).ok()?]
        };
        Some(self.value_of(entry))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.entries.iter().map(|entry| (self.key_of(entry), self.value_of(entry)))
    }

    fn key_of(&self, entry: &Offsets) -> &str {
        &self.text[entry.key_start as usize..entry.value_start as usize]
    }

    fn value_of(&self, entry: &Offsets) -> &str {
        &self.text[entry.value_start as usize..entry.value_end as usize]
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
        (0..rng.usize(..3)).map(|_| pick(rng, &['a', 'b', 'c', 'd', 'e', 'é'])).collect()
    }

    #[test]
    fn it_gives_the_same_answers_as_the_btree_map_that_it_was_made_from() {
        let coverage = Coverage::of(&["empty map", "key absent", "empty key", "multi-byte key", "empty value", "many"]);
        for_each_seed(400, |mut rng| {
            let expected: BTreeMap<String, String> =
                (0..rng.usize(..50)).map(|_| (random_word(&mut rng), random_word(&mut rng))).collect();
            let key = random_word(&mut rng);

            let map = StringMap::from(&expected);

            assert_eq!(map.get(&key), expected.get(&key).map(String::as_str), "{key} in {expected:?}");
            assert!(map.iter().eq(expected.iter().map(|(key, value)| (key.as_str(), value.as_str()))));
            match expected.get(&key) {
                Some(value) => {
                    coverage.count_if(key.is_empty(), "empty key");
                    coverage.count_if(!key.is_ascii(), "multi-byte key");
                    coverage.count_if(value.is_empty(), "empty value");
                    coverage.count_if(expected.len() > FEW_ENTRIES, "many");
                }
                None if expected.is_empty() => coverage.count("empty map"),
                None => coverage.count("key absent"),
            }
        });
        coverage.assert_complete();
    }
}
