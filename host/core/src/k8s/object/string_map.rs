//! An observed object's labels or annotations. A `BTreeMap` of two short strings takes 600 bytes and five allocations.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Deserializer};

use super::outline::Text;

/// Sorted by key.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct StringMap {
    /// Each key, then its value, with nothing between.
    text: Box<str>,
    /// Where each key starts, where its value does, and where that ends.
    bounds: Box<[[usize; 3]]>,
}

impl StringMap {
    /// kubectl's copy of the whole object would otherwise be held even by a watch of metadata.
    pub(super) fn without_last_applied<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut map = BTreeMap::<Text<'_>, Text<'_>>::deserialize(deserializer)?;
        if let Some(copy) = map.get_mut(&Text("kubectl.kubernetes.io/last-applied-configuration".into())) {
            *copy = Text::default();
        }
        Ok(Self::from_texts(&map))
    }

    fn from_texts(map: &BTreeMap<Text<'_>, Text<'_>>) -> Self {
        Self::pack(map.iter().map(|(key, value)| (&*key.0, &*value.0)))
    }

    fn pack<'a>(sorted: impl Iterator<Item = (&'a str, &'a str)> + Clone) -> Self {
        let mut text = String::with_capacity(sorted.clone().map(|(key, value)| key.len() + value.len()).sum());
        let append = |(key, value): (&str, &str)| {
            let start = text.len();
            text.extend([key, value]);
            [start, start + key.len(), text.len()]
        };
        Self { bounds: sorted.map(append).collect(), text: text.into() }
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        let index = self.bounds.binary_search_by_key(&key, |bounds| self.pair(bounds).0).ok()?;
        Some(self.pair(&self.bounds[index]).1)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.bounds.iter().map(|bounds| self.pair(bounds))
    }

    fn pair(&self, &[key, value, end]: &[usize; 3]) -> (&str, &str) {
        (&self.text[key..value], &self.text[value..end])
    }
}

impl From<&BTreeMap<String, String>> for StringMap {
    fn from(map: &BTreeMap<String, String>) -> Self {
        Self::pack(map.iter().map(|(key, value)| (key.as_str(), value.as_str())))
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
    use super::*;

    #[test]
    fn it_answers_as_the_map_that_it_was_made_from() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut word = || (0..rng.usize(..3)).map(|_| ['a', 'b', 'é'][rng.usize(..3)]).collect::<String>();
        for size in (0..8).cycle().take(400) {
            let map: BTreeMap<String, String> = (0..size).map(|_| (word(), word())).collect();
            let (pairs, key) = (StringMap::from(&map), word());
            assert_eq!(pairs.get(&key), map.get(&key).map(String::as_str), "{key} in {map:?}");
            assert!(pairs.iter().eq(map.iter().map(|(key, value)| (key.as_str(), value.as_str()))));
        }
    }
}
