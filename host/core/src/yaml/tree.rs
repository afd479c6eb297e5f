//! Building values, with their lines, from a parser's steps. The limits on a file are kept here.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::{Map, Value};

use super::Lines;
use crate::limits;

/// Roughly what a value takes in memory, beside its text.
const VALUE_WEIGHT: usize = 100;

pub struct Fault {
    pub line: u64,
    pub cause: String,
}

pub fn fault(line: u64, cause: impl Into<String>) -> Fault {
    Fault { line, cause: cause.into() }
}

#[derive(Clone)]
pub struct Node {
    pub value: Value,
    pub lines: Lines,
}

/// A node, with what a copy of it would cost.
#[derive(Clone)]
struct Measured {
    node: Node,
    weight: usize,
    depth: usize,
}

pub enum Key {
    Name(String),
    /// `<<`
    Merge,
}

/// A map or list whose end has not come yet.
struct Open {
    so_far: Measured,
    anchor: Option<usize>,
    key: Option<(Key, u64)>,
    /// The keys that a merge gave, which may be given again.
    merged: BTreeSet<String>,
}

#[derive(Default)]
pub struct Tree {
    open: Vec<Open>,
    anchors: HashMap<usize, Measured>,
    values: usize,
    copied_weight: usize,
    /// Those that are not empty.
    pub documents: Vec<Node>,
}

impl Tree {
    pub fn wants_key(&self) -> bool {
        self.open.last().is_some_and(|open| open.key.is_none() && open.so_far.node.value.is_object())
    }

    pub fn key(&mut self, key: Key, line: u64) {
        if let Some(open) = self.open.last_mut() {
            open.key = Some((key, line));
        }
    }

    pub fn scalar(&mut self, value: Value, anchor: Option<usize>, line: u64) -> Result<(), Fault> {
        let measured = self.measure(value, 0, line)?;
        self.add(measured, anchor)
    }

    /// `empty` is an empty map or list.
    pub fn start(&mut self, empty: Value, anchor: Option<usize>, line: u64) -> Result<(), Fault> {
        self.check_depth(1, line)?;
        let so_far = self.measure(empty, 1, line)?;
        self.open.push(Open { so_far, anchor, key: None, merged: BTreeSet::new() });
        Ok(())
    }

    pub fn end(&mut self) -> Result<(), Fault> {
        self.open.pop().map_or(Ok(()), |open| self.add(open.so_far, open.anchor))
    }

    pub fn alias(&mut self, anchor: usize, line: u64) -> Result<(), Fault> {
        let target = self.anchors.get(&anchor).ok_or_else(|| fault(line, "this alias is inside what it refers to"))?;
        self.check_depth(target.depth, line)?;
        self.charge(target.weight, line)?;
        let mut copy = self.anchors[&anchor].clone();
        copy.node.lines.line = line;
        self.add(copy, None)
    }

    fn measure(&mut self, value: Value, depth: usize, line: u64) -> Result<Measured, Fault> {
        self.values += 1;
        if self.values > limits::FILE_VALUES {
            return Err(fault(line, format!("the file is over the limit of {} values", limits::FILE_VALUES)));
        }
        let weight = VALUE_WEIGHT + value.as_str().map_or(0, str::len);
        Ok(Measured { node: Node { value, lines: Lines { line, inner: BTreeMap::new() } }, weight, depth })
    }

    fn check_depth(&self, more: usize, line: u64) -> Result<(), Fault> {
        if self.open.len() + more > limits::NESTING {
            return Err(too_deep(line));
        }
        Ok(())
    }

    fn charge(&mut self, weight: usize, line: u64) -> Result<(), Fault> {
        self.copied_weight += weight;
        if self.copied_weight > limits::ALIAS_BYTES {
            let limit = limits::ALIAS_BYTES >> 20;
            return Err(fault(line, format!("anchors and aliases expand to more than the limit of {limit} MiB")));
        }
        Ok(())
    }

    fn add(&mut self, measured: Measured, anchor: Option<usize>) -> Result<(), Fault> {
        if let Some(anchor) = anchor {
            self.charge(measured.weight, measured.node.lines.line)?;
            self.anchors.insert(anchor, measured.clone());
        }
        let Measured { node, weight, depth } = measured;
        let Some(open) = self.open.last_mut() else {
            self.anchors.clear();
            self.documents.extend(Some(node).filter(|node| !node.value.is_null()));
            return Ok(());
        };
        open.so_far.weight += weight;
        open.so_far.depth = open.so_far.depth.max(depth + 1);
        let Node { value: outer, lines } = &mut open.so_far.node;
        match (outer, open.key.take()) {
            (Value::Object(map), Some((Key::Name(key), line))) => {
                if let Some(first) = lines.inner.get(&key).filter(|_| !open.merged.remove(&key)) {
                    return Err(fault(line, format!("duplicate mapping key: {key}; it is on line {} too", first.line)));
                }
                open.so_far.weight += key.len();
                lines.inner.insert(key.clone(), Lines { line, inner: node.lines.inner });
                map.insert(key, node.value);
            }
            (Value::Object(map), Some((Key::Merge, line))) => {
                // In kubectl a merge overrides the keys above it, though YAML says that it should not.
                for (merged, merged_lines) in maps_to_merge(node, line)? {
                    open.merged.extend(merged.keys().cloned());
                    map.extend(merged);
                    lines.inner.extend(merged_lines.inner);
                }
            }
            (Value::Array(items), _) => {
                lines.inner.insert(items.len().to_string(), node.lines);
                items.push(node.value);
            }
            _ => open.key = Some((Key::Name(key_text(node.value, node.lines.line)?), node.lines.line)),
        }
        Ok(())
    }
}

pub fn too_deep(line: u64) -> Fault {
    fault(line, format!("maps and lists are nested more than {} deep", limits::NESTING))
}

type MapAndLines = (Map<String, Value>, Lines);

/// The map that wins comes last.
fn maps_to_merge(Node { value, mut lines }: Node, line: u64) -> Result<Vec<MapAndLines>, Fault> {
    let as_map = |value, lines| match value {
        Value::Object(map) => Ok((map, lines)),
        _ => Err(fault(line, "`<<` takes a map, or a list of maps")),
    };
    let Value::Array(items) = value else { return Ok(vec![as_map(value, lines)?]) };
    let items = items.into_iter().enumerate().rev();
    items.map(|(index, item)| as_map(item, lines.inner.remove(&index.to_string()).unwrap_or_default())).collect()
}

/// kubectl reads a key as it would a value, then makes text of that: `yes` becomes "true".
fn key_text(key: Value, line: u64) -> Result<String, Fault> {
    match key {
        Value::String(text) => Ok(text),
        Value::Bool(flag) => Ok(flag.to_string()),
        Value::Number(number) => match (number.as_i64(), number.as_f64()) {
            (Some(integer), _) => Ok(integer.to_string()),
            (_, Some(float)) if (1e-4..1e6).contains(&float.abs()) => Ok((float as f32).to_string()),
            _ => Err(fault(line, "this key reads as a number that would be rounded; put it in quotes")),
        },
        Value::Null => Err(fault(line, "a key cannot be empty or null; put it in quotes")),
        _ => Err(fault(line, "a key cannot be a map or a list; is this `{{ }}` in a template that was not rendered?")),
    }
}
