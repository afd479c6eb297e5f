//! The ControllerRevisions that let a rolling update survive a restart.
//!
//! Each holds the parent's `revisionFields` as they once were, and lists the children still made from them.
//! The latest is kept between rollouts too: once the parent changes, nothing else remembers its old fields.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::{Value, json};

use crate::{
    digest,
    json::{self, JsonMap},
    k8s::{
        kind::{Address, Kind},
        object::Object,
        path,
    },
    marks,
    rule::resolved::ResolvedRule,
    sync::observed::{Observed, Ownership},
};

pub(crate) struct Revision {
    pub address: Address,
    pub number: i64,
    fields: JsonMap,
    pub members: BTreeSet<String>,
    /// Absent for a latest revision that has yet to be written.
    pub stored: Option<Arc<Object>>,
}

pub(crate) struct History {
    pub latest: Revision,
    /// Newest first.
    pub earlier: Vec<Revision>,
}

/// A child's entry in a revision's members.
pub(crate) fn member(child: &Address) -> String {
    format!("{}/{}", child.kind.resource(), child.name_relative_to(None))
}

impl History {
    pub fn read(rule: &ResolvedRule, observed: &Observed) -> Option<Self> {
        if !rule.keeps_controller_revisions() {
            return None;
        }
        let kind = Kind::controller_revision();
        let ours =
            |object: &&Arc<Object>| object.address.kind == kind && observed.ownership(rule, object) == Ownership::Ours;
        let mut earlier: Vec<Revision> = observed.objects.values().filter(ours).filter_map(Revision::read).collect();
        earlier.sort_by_key(|revision| -revision.number);

        let parent = &observed.parent;
        let fields = revision_fields(rule, json::into_map(parent.value()));
        let hash = digest::of_json(json!([parent.meta.uid, fields]));
        let name = format!("{}-{}", rule.name, &hash[..20]);
        let latest = match earlier.iter().position(|revision| revision.address.name == name) {
            Some(index) => earlier.remove(index),
            None => Revision {
                address: Address::new(&kind, Some(rule.controller_revision_namespace(&parent.address)), &name),
                number: earlier.first().map_or(1, |newest| newest.number + 1),
                fields,
                members: BTreeSet::new(),
                stored: None,
            },
        };
        Some(Self { latest, earlier })
    }

    /// The parent as each earlier revision with members had it, by the revision's name.
    pub fn earlier_parents(&self, rule: &ResolvedRule, observed: &Observed) -> Vec<(String, Value)> {
        let live = self.earlier.iter().filter(|revision| !revision.members.is_empty());
        live.map(|revision| {
            let mut parent = json::into_map(observed.parent.value());
            rule.spec.revision_fields.iter().for_each(|field| path::copy(field, &revision.fields, &mut parent));
            (revision.address.name.clone(), Value::Object(parent))
        })
        .collect()
    }

    /// The earlier revision that a child has not moved on from.
    pub fn earlier_of(&self, child: &Address) -> Option<&Revision> {
        let member = member(child);
        self.earlier
            .iter()
            .find(|revision| revision.members.contains(&member) && !self.latest.members.contains(&member))
    }
}

fn revision_fields(rule: &ResolvedRule, parent: JsonMap) -> JsonMap {
    let mut fields = JsonMap::new();
    rule.spec.revision_fields.iter().for_each(|field| path::select(field, &parent, &mut fields));
    fields
}

impl Revision {
    fn read(object: &Arc<Object>) -> Option<Self> {
        let members = serde_json::from_str(object.annotation(marks::MEMBERS_ANNOTATION)?).ok()?;
        let mut value = json::into_map(object.value());
        let number = value.get("revision")?.as_i64()?;
        let fields = json::into_map(value.remove("data").unwrap_or_default());
        Some(Self { address: object.address.clone(), number, fields, members, stored: Some(object.clone()) })
    }

    pub fn content(&self, members: &BTreeSet<String>) -> JsonMap {
        json::into_map(json!({
            "metadata": {"annotations": {marks::MEMBERS_ANNOTATION: json!(members).to_string()}},
            "revision": self.number,
            "data": self.fields,
        }))
    }
}
