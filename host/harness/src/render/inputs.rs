//! Stores the objects that `render` is given, and finds the parents among them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;
use wasmcontroller_core::{
    json,
    k8s::{
        kind::Address,
        object::{Object, Part},
    },
    model::{StoredObject, WriteError, timestamp},
    rule::resolved::{Mode, ResolvedRule},
    text,
    yaml::Document,
};

use super::{Error, Options, RANDOM_VALUES_ADVICE, Remarks, admission};
use crate::{
    Webhooks,
    input::Input,
    memory::{Memory, USER_MANAGER},
};

#[derive(Default)]
pub struct Inputs {
    /// In the order given.
    pub parents: Vec<Input>,
    /// The objects that came with no uid, and so not from a cluster.
    pub handwritten: BTreeSet<Address>,
    /// The uids that those were given.
    pub made_up_uids: BTreeSet<String>,
    /// The fields that `mutate` changed in each parent.
    mutated: BTreeMap<Address, Vec<String>>,
}

impl Inputs {
    pub async fn store(
        webhooks: &Webhooks,
        memory: &Memory,
        documents: &[Document],
        options: &Options,
        remarks: &mut Remarks,
    ) -> Result<Self, Error> {
        let (rule, catalog) = (&*webhooks.rule, &*webhooks.catalog);
        // What the webhooks look up must be stored before they are asked.
        let mut documents: Vec<&Document> = documents.iter().collect();
        documents.sort_by_key(|document| webhooks.see_writes_to(&catalog.kind_of(&document.value)));

        let mut inputs = Self::default();
        let mut seen: BTreeMap<Address, &Document> = BTreeMap::new();
        let mut unselected = Vec::new();
        for document in documents {
            let mut input = Input::new(catalog, document, &options.namespace)?;
            let address = catalog.address_in_rules_version(&input.address);
            if let Some(first) = seen.insert(address.clone(), document) {
                let cause = format!("{address} is given twice, first at {}:{}", first.file, first.line_of(""));
                return Err(document.error_at("", cause).into());
            }
            if webhooks.see_writes_to(&address.kind) {
                let Some(admitted) = admission::admit(webhooks, memory, document, input.clone(), remarks).await? else {
                    continue;
                };
                if options.seed.is_none() && admission::depends_on_seed(webhooks, input, &admitted).await {
                    remarks.warnings.push(format!("{address}: mutate adds {RANDOM_VALUES_ADVICE}"));
                }
                input = admitted.input;
                inputs.mutated.insert(address.clone(), admitted.mutated);
            }
            let invalid = |cause: WriteError| document.error_at("", format!("{address}: {cause}"));

            let mut object = StoredObject::new(address.clone(), input.value.clone());
            let verdict = catalog.schema(&address.kind).map(|schema| schema.admit(&mut object.value, None));
            if object.value["metadata"]["uid"].is_null() {
                inputs.handwritten.insert(address.clone());
                inputs.made_up_uids.insert(memory.store().new_uid(&address));
            }
            if address.kind != rule.parent {
                // Adopting an object takes its fields from their managers, so it needs one. Its status is not taken.
                let mut applied = json::into_map(input.value.clone());
                applied.remove("status");
                let schema = rule.schema_of(&object.address.kind);
                object.set_applied(USER_MANAGER, Part::Main, &applied.into(), schema);
                memory.store().put(object).map_err(invalid)?;
                continue;
            }

            let stored = memory.store().put(object).map_err(invalid)?;
            if !stored.is_some_and(|parent| would_sync(rule, &parent)) {
                unselected.push(address.to_string());
                continue;
            }
            let verdict = verdict.unwrap_or_default();
            if let (Some((pointer, _)), Some(refusal)) = (verdict.faults.first(), verdict.refusal()) {
                return Err(document.error_at(pointer, format!("{address} is invalid: {refusal}")).into());
            }
            memory.store().admission.warn(&rule.parent, &verdict.warnings);
            prepare_parent(rule, memory, &address, options).map_err(invalid)?;
            inputs.parents.push(input);
        }

        let unselected = (!unselected.is_empty())
            .then(|| format!("the rule does not select {}", text::first_few(&unselected, ", ")));
        if inputs.parents.is_empty() && remarks.errors.is_empty() && rule.spec.api.is_none() {
            let found = unselected.unwrap_or_else(|| count_by_kind(seen.keys()));
            return Err(Error::NoParent { kind: rule.parent.to_string(), found });
        }
        remarks.warnings.extend(unselected);
        if options.finalize && !rule.finalizes {
            remarks.warnings.push("the module has no `finalize` hook, so nothing is called".into());
        }
        Ok(inputs)
    }

    pub fn mutated_fields(&self, parent: &Address) -> &[String] {
        self.mutated.get(parent).map_or(&[], Vec::as_slice)
    }
}

/// The host sees no parent outside the rule's namespaces, even one that has its finalizer.
fn would_sync(rule: &ResolvedRule, parent: &Object) -> bool {
    rule.spec.namespaces.contains(parent.address.namespace.as_deref()) && rule.mode(parent) != Mode::Ignore
}

fn prepare_parent(
    rule: &ResolvedRule,
    memory: &Memory,
    address: &Address,
    options: &Options,
) -> Result<(), WriteError> {
    let mut store = memory.store();
    let mut parent = store.stored(address)?.clone();
    if !rule.decorates() {
        own_status(rule, &mut parent);
    }
    if options.finalize {
        start_deleting(rule, &mut parent, store.now);
    }
    store.put(parent)?;
    Ok(())
}

/// Takes the status to be the rule's own, apart from the conditions: the planner works out whose each of those is.
fn own_status(rule: &ResolvedRule, parent: &mut StoredObject) {
    let mut status = json::into_map(parent.value["status"].clone());
    status.remove("conditions");
    parent.set_applied(&rule.field_manager(), Part::Status, &json!({"status": status}), rule.schema_of(&rule.parent));
}

fn start_deleting(rule: &ResolvedRule, parent: &mut StoredObject, now: u64) {
    let metadata = &mut parent.value["metadata"];
    let ours = json!(rule.finalizer());
    let others = json::items(&metadata["finalizers"]).iter().filter(|finalizer| **finalizer != ours).cloned();
    metadata["finalizers"] = others.chain([ours.clone()]).collect();
    if metadata["deletionTimestamp"].is_null() {
        json::merge(metadata, &json!({"deletionTimestamp": timestamp(now), "deletionGracePeriodSeconds": 0}));
    }
}

fn count_by_kind<'a>(addresses: impl Iterator<Item = &'a Address>) -> String {
    let mut counts: BTreeMap<String, usize> = BTreeMap::new();
    for address in addresses {
        *counts.entry(address.kind.to_string()).or_default() += 1;
    }
    let kinds: Vec<String> = counts.iter().map(|(kind, count)| format!("{count} {kind}")).collect();
    if kinds.is_empty() { "they hold no object".into() } else { format!("they hold {}", kinds.join(", ")) }
}
