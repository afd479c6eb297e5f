//! Putting the inputs in memory, and finding the parents among them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;
use wasmcontroller_core::{
    json,
    k8s::kind::Address,
    rule::resolved::{Mode, ResolvedRule},
    text,
    yaml::Document,
};

use super::{Error, Options};
use crate::{
    catalog::Catalog,
    input::Input,
    memory::{Entry, Manager, Memory, owned},
    timestamp,
};

#[derive(Default)]
pub struct Scene {
    /// In the order given.
    pub parents: Vec<Input>,
    /// The objects that came with no uid, and so not from a cluster.
    pub by_hand: BTreeSet<Address>,
    pub made_up_uids: BTreeSet<String>,
    pub warnings: Vec<String>,
}

impl Scene {
    pub fn set(
        rule: &ResolvedRule,
        catalog: &Catalog,
        memory: &Memory,
        documents: &[Document],
        options: &Options,
    ) -> Result<Self, Error> {
        let (mut scene, mut state) = (Self::default(), memory.state());
        let mut seen: BTreeMap<Address, &Document> = BTreeMap::new();
        let mut passed_over = Vec::new();
        for document in documents {
            let input = Input::new(catalog, document, &options.namespace)?;
            let address = input.address.clone();
            if let Some(first) = seen.insert(address.clone(), document) {
                let cause = format!("{address} is given twice, first at {}:{}", first.file, first.line_of(""));
                return Err(document.error_at("", cause).into());
            }
            let mut entry = Entry { value: input.value.clone(), ..Entry::default() };
            let verdict = catalog.schema(&address.kind).map(|schema| schema.admit(&mut entry.value, None));
            if entry.value["metadata"]["uid"].is_null() {
                scene.by_hand.insert(address.clone());
                scene.made_up_uids.insert(state.new_uid(&address));
            }
            let invalid = |cause: String| document.error_at("", format!("{address}: {cause}"));
            let stored = state.store(&address, entry).map_err(invalid)?;
            if address.kind != rule.parent {
                continue;
            }
            if !stored.is_some_and(|parent| rule.mode(&parent) != Mode::Ignore) {
                passed_over.push(address.to_string());
                continue;
            }

            let verdict = verdict.unwrap_or_default();
            if let (Some((pointer, _)), Some(refusal)) = (verdict.faults.first(), verdict.refusal()) {
                return Err(document.error_at(pointer, format!("{address} is invalid: {refusal}")).into());
            }
            state.warnings.extend(verdict.warnings.iter().map(|warning| format!("{}: {warning}", rule.parent.kind)));
            let mut entry = state.entry(&address).map_err(invalid)?;
            if !rule.decorates() {
                own_status(&mut entry);
            }
            if options.finalize {
                start_deleting(rule, &mut entry, state.now);
            }
            state.store(&address, entry).map_err(invalid)?;
            scene.parents.push(input);
        }

        let passed_over = (!passed_over.is_empty())
            .then(|| format!("the rule does not select {}", text::first_few(&passed_over, ", ")));
        if scene.parents.is_empty() {
            let found = passed_over.unwrap_or_else(|| census(seen.keys()));
            return Err(Error::NoParent { kind: rule.parent.to_string(), found });
        }
        scene.warnings.extend(passed_over);
        if options.finalize && !rule.finalizes {
            scene.warnings.push("the module has no `finalize` hook, so nothing is called".into());
        }
        Ok(scene)
    }
}

/// Takes the status to be the rule's own. The planner tells for itself whose each condition is.
fn own_status(parent: &mut Entry) {
    let mut status = json!({"status": parent.value["status"]});
    json::merge(&mut status, &json!({"status": {"conditions": null}}));
    parent.owned.insert(Manager::HostStatus, owned::content_of(&status));
}

fn start_deleting(rule: &ResolvedRule, parent: &mut Entry, now: u64) {
    let (metadata, ours) = (&mut parent.value["metadata"], json!(rule.finalizer()));
    let others = json::items(&metadata["finalizers"]).iter().filter(|held| **held != ours).cloned();
    metadata["finalizers"] = others.chain([ours.clone()]).collect();
    if metadata["deletionTimestamp"].is_null() {
        json::merge(metadata, &json!({"deletionTimestamp": timestamp(now), "deletionGracePeriodSeconds": 0}));
    }
}

fn census<'a>(addresses: impl Iterator<Item = &'a Address>) -> String {
    let mut counts: BTreeMap<String, usize> = BTreeMap::new();
    addresses.for_each(|address| *counts.entry(address.kind.to_string()).or_default() += 1);
    let kinds: Vec<String> = counts.iter().map(|(kind, count)| format!("{count} {kind}")).collect();
    if kinds.is_empty() { "they hold no object".into() } else { format!("they hold {}", kinds.join(", ")) }
}
