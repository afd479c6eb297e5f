//! Finds every spelling of some values in a text: short values in one pass, and long ones in one pass each.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, HashSet},
    sync::OnceLock,
};

use aho_corasick::{AhoCorasick, AhoCorasickKind};

use super::{Encoding, spellings::spellings};

/// The automaton takes tens of bytes of memory for each byte of a spelling, and a Secret may have a megabyte. So it
/// is given only values up to this length.
pub(super) const LONGEST_INDEXED_VALUE: usize = 128;
/// It is given no further value once its spellings add up to this many bytes.
pub(super) const INDEX_BYTES: usize = 1 << 20;

/// One copy of a value in a text.
#[derive(Clone, Copy)]
pub struct Match {
    pub start: usize,
    pub end: usize,
    /// An index for [`Searcher::value`].
    pub value: usize,
    pub encoding: Encoding,
}

pub struct Searcher {
    values: Vec<Vec<u8>>,
    /// Finds the spellings of most values in one pass.
    automaton: AhoCorasick,
    /// For each pattern of the automaton, the index of its value and its encoding.
    patterns: Vec<(usize, Encoding)>,
    unindexed: Vec<Unindexed>,
}

/// A value that is not in the automaton, and is searched for separately.
struct Unindexed {
    value: usize,
    /// Worked out when a text is first long enough to contain the value.
    spellings: OnceLock<BTreeSet<(String, Encoding)>>,
}

impl Searcher {
    pub fn new(mut values: Vec<Vec<u8>>) -> Self {
        let mut seen = HashSet::new();
        values.retain(|value| seen.insert(value.clone()));

        let (mut texts, mut patterns, mut unindexed) = (Vec::new(), Vec::new(), Vec::new());
        let mut indexed_bytes = 0;
        for (index, value) in values.iter().enumerate() {
            if value.len() > LONGEST_INDEXED_VALUE || indexed_bytes >= INDEX_BYTES {
                unindexed.push(Unindexed { value: index, spellings: OnceLock::new() });
                continue;
            }
            for (text, encoding) in spellings(value) {
                indexed_bytes += text.len();
                texts.push(text);
                patterns.push((index, encoding));
            }
        }
        // This kind is the quickest to build, and most automatons search only a few short texts.
        let automaton = AhoCorasick::builder().kind(Some(AhoCorasickKind::NoncontiguousNFA)).build(texts);
        let automaton = automaton.expect("INDEX_BYTES is far below the automaton's limit on states");
        Self { values, automaton, patterns, unindexed }
    }

    pub fn value(&self, index: usize) -> &[u8] {
        &self.values[index]
    }

    /// The fewest matches that cover all the copies in `text`, in order. A match may overlap the one before it.
    pub fn find(&self, text: &str) -> Vec<Match> {
        let mut longest = LongestByStart::default();
        for found in self.automaton.find_overlapping_iter(text) {
            let (value, encoding) = self.patterns[found.pattern().as_usize()];
            longest.insert(Match { start: found.start(), end: found.end(), value, encoding });
        }
        for unindexed in &self.unindexed {
            let value = unindexed.value;
            if self.values[value].trim_ascii().len() > text.len() {
                continue;
            }
            for &(ref spelling, encoding) in unindexed.spellings.get_or_init(|| spellings(&self.values[value])) {
                for (start, _) in text.match_indices(spelling.as_str()) {
                    longest.insert(Match { start, end: start + spelling.len(), value, encoding });
                }
            }
        }
        longest.into_cover()
    }
}

/// For each byte of a text, the longest match that starts there. Of two equally long, the earlier value's is kept.
#[derive(Default)]
struct LongestByStart(Vec<Option<Match>>);

impl LongestByStart {
    fn insert(&mut self, found: Match) {
        if self.0.len() <= found.start {
            self.0.resize(found.start + 1, None);
        }
        let rank = |candidate: Match| (candidate.end, Reverse(candidate.value));
        let kept = &mut self.0[found.start];
        if kept.is_none_or(|kept| rank(found) > rank(kept)) {
            *kept = Some(found);
        }
    }

    /// Drops each match whose bytes are all covered by other matches.
    fn into_cover(self) -> Vec<Match> {
        let mut cover: Vec<Match> = Vec::new();
        for found in self.0.into_iter().flatten() {
            if cover.last().is_some_and(|last| found.end <= last.end) {
                continue;
            }
            // If this match touches the one before the last, those two cover the last.
            if let [.., before_last, _] = cover[..]
                && found.start <= before_last.end
            {
                cover.pop();
            }
            cover.push(found);
        }
        cover
    }
}
