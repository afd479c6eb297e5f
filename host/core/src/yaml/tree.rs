//! Builds values and their line numbers from a parser's events, and enforces the limits on a file's size and depth.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::{Map, Value};

use super::{
    document::Lines,
    error::{Cause, ParseError},
};
use crate::limits;

/// Roughly how many bytes of memory a value takes, apart from its text.
const BYTES_PER_VALUE: usize = 100;

/// A value and its line numbers.
#[derive(Clone)]
pub struct Node {
    pub value: Value,
    pub lines: Lines,
}

/// A node with its size and depth, so that an alias to it can be checked against the limits before it is copied.
#[derive(Clone)]
struct SizedNode {
    node: Node,
    /// An estimate of the memory that a copy would take.
    bytes: usize,
    /// The levels of maps and lists in the node. It is 0 for a scalar.
    depth: usize,
}

pub enum Key {
    Name(String),
    /// YAML's merge key, `<<`.
    Merge,
}

/// A map or list that has started and not yet ended.
struct OpenCollection {
    content: SizedNode,
    anchor: Option<usize>,
    /// In a map, the key whose value comes next, and the key's line.
    pending_key: Option<(Key, u64)>,
    /// The keys that came from a merge. The map may set each of them again without its being a duplicate.
    merged_keys: BTreeSet<String>,
}

/// A parser calls one method for each of its events, in order.
#[derive(Default)]
pub struct TreeBuilder {
    /// The innermost collection is last.
    open: Vec<OpenCollection>,
    /// The anchored nodes of the current document, by the parser's id for the anchor.
    anchors: HashMap<usize, SizedNode>,
    value_count: usize,
    /// The total size of the copies that were made for anchors and aliases.
    copied_bytes: usize,
    documents: Vec<Node>,
}

impl TreeBuilder {
    /// Whether the next node would be a key of a map.
    pub fn expects_key(&self) -> bool {
        self.open.last().is_some_and(|open| open.pending_key.is_none() && open.content.node.value.is_object())
    }

    pub fn key(&mut self, key: Key, line: u64) {
        if let Some(open) = self.open.last_mut() {
            open.pending_key = Some((key, line));
        }
    }

    pub fn scalar(&mut self, value: Value, anchor: Option<usize>, line: u64) -> Result<(), ParseError> {
        let node = self.new_node(value, 0, line)?;
        self.finish_node(node, anchor)
    }

    /// `empty` is an empty map or an empty list.
    pub fn start_collection(&mut self, empty: Value, anchor: Option<usize>, line: u64) -> Result<(), ParseError> {
        self.check_depth(1, line)?;
        let content = self.new_node(empty, 1, line)?;
        self.open.push(OpenCollection { content, anchor, pending_key: None, merged_keys: BTreeSet::new() });
        Ok(())
    }

    pub fn end_collection(&mut self) -> Result<(), ParseError> {
        let Some(collection) = self.open.pop() else { return Ok(()) };
        self.finish_node(collection.content, collection.anchor)
    }

    pub fn alias(&mut self, anchor: usize, line: u64) -> Result<(), ParseError> {
        // The parser refuses an unknown anchor, so one that is missing here is on a collection that is still open.
        let Some(target) = self.anchors.get(&anchor) else { return Err(Cause::RecursiveAlias.at(line)) };
        self.check_depth(target.depth, line)?;
        self.count_copy(target.bytes, line)?;
        let mut copy = self.anchors[&anchor].clone();
        copy.node.lines.line = line;
        self.finish_node(copy, None)
    }

    /// The documents that are not empty.
    pub fn into_documents(self) -> Vec<Node> {
        self.documents
    }

    fn new_node(&mut self, value: Value, depth: usize, line: u64) -> Result<SizedNode, ParseError> {
        self.value_count += 1;
        if self.value_count > limits::FILE_VALUES {
            return Err(Cause::TooManyValues.at(line));
        }
        let bytes = BYTES_PER_VALUE + value.as_str().map_or(0, str::len);
        let lines = Lines { line, nested: BTreeMap::new() };
        Ok(SizedNode { node: Node { value, lines }, bytes, depth })
    }

    fn check_depth(&self, added_depth: usize, line: u64) -> Result<(), ParseError> {
        if self.open.len() + added_depth > limits::NESTING {
            return Err(Cause::NestedTooDeeply.at(line));
        }
        Ok(())
    }

    fn count_copy(&mut self, bytes: usize, line: u64) -> Result<(), ParseError> {
        self.copied_bytes += bytes;
        if self.copied_bytes > limits::ALIAS_BYTES {
            return Err(Cause::AliasesTooLarge.at(line));
        }
        Ok(())
    }

    /// Adds a complete node to the innermost open collection. If there is none, the node is a whole document.
    fn finish_node(&mut self, sized: SizedNode, anchor: Option<usize>) -> Result<(), ParseError> {
        if let Some(anchor) = anchor {
            self.count_copy(sized.bytes, sized.node.lines.line)?;
            self.anchors.insert(anchor, sized.clone());
        }
        if let Some(collection) = self.open.last_mut() {
            return collection.add(sized);
        }
        self.anchors.clear();
        if !sized.node.value.is_null() {
            self.documents.push(sized.node);
        }
        Ok(())
    }
}

impl OpenCollection {
    /// Adds an item to a list. In a map, nodes alternate between keys and values.
    fn add(&mut self, SizedNode { node, bytes, depth }: SizedNode) -> Result<(), ParseError> {
        self.content.bytes += bytes;
        self.content.depth = self.content.depth.max(depth + 1);
        let lines = &mut self.content.node.lines.nested;
        match (&mut self.content.node.value, self.pending_key.take()) {
            (Value::Array(items), _) => {
                lines.insert(items.len().to_string(), node.lines);
                items.push(node.value);
            }
            (Value::Object(map), Some((Key::Name(key), line))) => {
                let overrides_merged_key = self.merged_keys.remove(&key);
                if let Some(first) = lines.get(&key)
                    && !overrides_merged_key
                {
                    return Err(Cause::DuplicateKey { key, first_line: first.line }.at(line));
                }
                self.content.bytes += key.len();
                lines.insert(key.clone(), Lines { line, nested: node.lines.nested });
                map.insert(key, node.value);
            }
            (Value::Object(map), Some((Key::Merge, line))) => {
                // In kubectl a merge overrides the keys above it, though YAML says that it should not.
                for (merged, merged_lines) in maps_to_merge(node).map_err(|cause| cause.at(line))? {
                    self.merged_keys.extend(merged.keys().cloned());
                    map.extend(merged);
                    lines.extend(merged_lines.nested);
                }
            }
            // A map with no pending key, so this node is the next key.
            _ => {
                let line = node.lines.line;
                let key = key_as_string(node.value).map_err(|cause| cause.at(line))?;
                self.pending_key = Some((Key::Name(key), line));
            }
        }
        Ok(())
    }
}

type MapAndLines = (Map<String, Value>, Lines);

/// The maps in the value of a `<<`, in the order to merge them. In a list the first map wins, so it is merged last.
fn maps_to_merge(Node { value, mut lines }: Node) -> Result<Vec<MapAndLines>, Cause> {
    let items = match value {
        Value::Object(map) => return Ok(vec![(map, lines)]),
        Value::Array(items) => items,
        _ => return Err(Cause::MergeOfNonMap),
    };
    let mut maps = Vec::new();
    for (index, item) in items.into_iter().enumerate().rev() {
        let Value::Object(map) = item else { return Err(Cause::MergeOfNonMap) };
        maps.push((map, lines.nested.remove(&index.to_string()).unwrap_or_default()));
    }
    Ok(maps)
}

/// kubectl parses a key as it would a value, and then converts that to a string. So the key `yes` becomes "true".
fn key_as_string(key: Value) -> Result<String, Cause> {
    match key {
        Value::String(text) => Ok(text),
        Value::Bool(flag) => Ok(flag.to_string()),
        Value::Number(number) => match (number.as_i64(), number.as_f64()) {
            (Some(integer), _) => Ok(integer.to_string()),
            // kubectl prints such a key as a 32-bit float, and with an exponent if it is outside this range.
            (None, Some(float)) if (1e-4..1e6).contains(&float.abs()) => Ok((float as f32).to_string()),
            _ => Err(Cause::InexactNumberAsKey),
        },
        Value::Null => Err(Cause::NullKey),
        Value::Array(_) | Value::Object(_) => Err(Cause::CollectionAsKey),
    }
}
