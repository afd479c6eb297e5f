//! Properties of every plan, over random rules, responses and histories. Every sync here must also come to an end.

mod history;
mod requests;
mod rollouts;
pub(super) mod world;

use serde_json::{Value, json};

use self::{
    history::{child_addresses, random_world},
    world::World,
};
use crate::{
    hook::response::{Child, ChildSettings},
    k8s::{object::Object, readiness::Readiness},
    marks,
    rule::{Deletion, Update, resolved::Mode},
    sync::{
        action::{Step, Verb},
        problem::Reason,
    },
    testing::{Coverage, for_each_seed, pick},
};

const SEEDS: u64 = 25;

/// Calls `step` at each point of many random histories, in which some requests are refused.
fn in_every_history(mut step: impl FnMut(&mut World)) {
    for_each_seed(SEEDS, |rng| {
        let mut world = random_world(rng);
        for _ in 0..8 {
            world.refusals = pick(&mut world.rng, &[0.0, 0.0, 0.2]);
            step(&mut world);
            world.pass_time();
        }
    });
}

fn is_syncing(world: &World) -> bool {
    world.parent().is_some_and(|parent| world.rule.mode(&parent) == Mode::Sync)
}

/// Syncs, and gives the children that the hook asked for.
fn sync_and_list_wanted(world: &mut World) -> Vec<Child> {
    world.sync().and_then(|report| report.response?.children).unwrap_or_default()
}

fn is_ready(world: &World, child: &Object) -> bool {
    world.rule.readiness_of(child) == Readiness::Ready
}

fn replace_answers(world: &mut World, answer: Value) {
    for answer in [Value::Null, answer] {
        world.patch(&world.parent_address(), &json!({"spec": {"sync": answer, "finalize": answer}}));
    }
}

#[test]
fn nothing_is_written_to_an_object_that_is_not_ours() {
    let coverage =
        Coverage::of(&["a foreign object has the name of a child", "a child is claimed", "a write conflicts"]);
    in_every_history(|world| {
        world.race = |world, actions| {
            let address = pick(&mut world.rng, actions).address;
            if child_addresses().contains(&address) && world.rng.u8(..5) == 0 {
                world.create_foreign_object(&address);
            }
        };
        let report = world.sync();
        if let Some(report) = &report {
            let is_name_taken = report.problems.iter().any(|problem| problem.reason == Reason::NameTaken);
            coverage.count_if(is_name_taken, "a foreign object has the name of a child");
            coverage.count_if(report.conflicted, "a write conflicts");
        }
        for write in &world.writes {
            coverage.count_if(write.action.verb.step() == Step::Claim, "a child is claimed");
            let is_foreign = write.target().is_some_and(|target| world.foreign.contains(&target.meta.uid));
            assert!(!is_foreign, "{:#?} landed on {:#?}", write.action, write.target());
        }
    });
    coverage.assert_complete();
}

#[test]
fn planning_again_gives_nothing() {
    let coverage = Coverage::of(&["a create", "an update", "a replace", "a delete"]);
    in_every_history(|world| {
        world.refusals = 0.0;
        world.sync();
        for (step, name) in [
            (Step::Create, "a create"),
            (Step::Update, "an update"),
            (Step::Replace, "a replace"),
            (Step::Delete, "a delete"),
        ] {
            coverage.count_if(
                world.writes.iter().any(|write| write.is_to_child() && write.action.verb.step() == step),
                name,
            );
        }
        // A child that is lost in a rollout comes back in its earlier form, and moves on in the next sync.
        let creates_child =
            |write: &world::AcceptedWrite| write.is_to_child() && write.action.verb.step() == Step::Create;
        while world.rule.keeps_controller_revisions() && world.writes.iter().any(creates_child) {
            world.sync();
        }
        world.sync();
        assert!(world.writes.is_empty(), "{:#?}", world.actions());
    });
    coverage.assert_complete();
}

#[test]
fn a_failed_response_changes_no_child() {
    let coverage = Coverage::of(&["a parent with children"]);
    in_every_history(|world| {
        world.sync();
        world.pass_time();
        let undeclared = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}});
        let answers = [Value::Null, json!({"childs": []}), json!({"children": [undeclared], "finalized": true})];
        let answer = pick(&mut world.rng, &answers);
        replace_answers(world, answer);
        if is_syncing(world) || world.rule.finalizes {
            world.sync();
            let has_children = world.observe().is_some_and(|observed| !observed.objects.is_empty());
            coverage.count_if(has_children, "a parent with children");
            let allowed = [Step::Claim, Step::AddFinalizer, Step::Status, Step::SecondStatus];
            assert!(world.actions().iter().all(|it| allowed.contains(&it.verb.step())), "{:#?}", world.actions());
        }
        world.edit_parent();
    });
    coverage.assert_complete();
}

#[test]
fn a_child_that_is_never_to_be_deleted_is_neither_deleted_nor_left_to_the_collector() {
    let coverage = Coverage::of(&["a child is deleted", "a child is to be kept"]);
    in_every_history(|world| {
        let (was_syncing, wanted) = (is_syncing(world), sync_and_list_wanted(world));
        for write in world.writes.iter().filter(|write| write.is_to_child() && write.deletes()) {
            coverage.count("a child is deleted");
            let deletion = match &write.action.verb {
                Verb::Replace { body, .. } => {
                    ChildSettings::of(&world.rule, &Object::from_value(&write.action.address.kind, body).unwrap())
                }
                _ => ChildSettings::of(&world.rule, write.target().unwrap()),
            };
            assert_ne!(deletion.deletion, Deletion::Never, "{:#?}", write.action);
        }
        // In a rollout, a child has the settings of its own ControllerRevision.
        let Some(observed) = world.observe().filter(|_| was_syncing && world.refusals == 0.0) else { return };
        let kept = wanted.iter().filter(|it| it.settings.deletion == Deletion::Never && !it.settings.update.rolls());
        for child in kept.filter_map(|child| observed.children(&world.rule).find(|it| it.address == child.address)) {
            coverage.count("a child is to be kept");
            assert_eq!((child.controller(), ChildSettings::of(&world.rule, child).deletion), (None, Deletion::Never));
        }
    });
    coverage.assert_complete();
}

#[test]
fn a_wave_waits_for_those_before_it() {
    let coverage = Coverage::of(&["a child has an earlier wave"]);
    in_every_history(|world| {
        let was_syncing = is_syncing(world);
        let wanted = sync_and_list_wanted(world);
        if !was_syncing {
            return;
        }
        for write in world.writes.iter().filter(|write| write.is_to_child()) {
            let verb = &write.action.verb;
            let is_new = verb.step() == Step::Create || verb.change().is_some_and(|change| !change.drift);
            let Some(child) = wanted.iter().find(|child| is_new && child.address == write.action.address) else {
                continue;
            };
            for earlier in wanted.iter().filter(|earlier| earlier.settings.wave < child.settings.wave) {
                coverage.count("a child has an earlier wave");
                let ready = write.before.get(&earlier.address).is_some_and(|stored| is_ready(world, stored));
                assert!(ready, "{} went ahead of {}", child.address, earlier.address);
            }
        }
    });
    coverage.assert_complete();
}

#[test]
fn nothing_is_deleted_after_a_refused_status() {
    let coverage = Coverage::of(&["a status is refused"]);
    in_every_history(|world| {
        let address = world.parent_address();
        // A deleted parent whose hook has nothing to record is not held back by the host's own conditions.
        let is_deleted = world.parent().is_some_and(|parent| parent.is_terminating());
        if world.sync().is_some_and(|report| {
            let has_record =
                report.response.is_some_and(|it| it.status.is_some() || it.patch.is_some() || !it.finalized);
            report.observed.refusal(&address, Step::Status).is_some() && (has_record || !is_deleted)
        }) {
            coverage.count("a status is refused");
            assert!(world.actions().iter().all(|it| it.verb.step() != Step::Delete), "{:#?}", world.actions());
        }
    });
    coverage.assert_complete();
}

#[test]
fn an_answer_that_is_known_to_be_outdated_deletes_nothing() {
    let coverage = Coverage::of(&["the outdated answer drops children"]);
    for_each_seed(SEEDS, |rng| {
        let mut world = random_world(rng);
        world.settle();
        let has_children = world.observe().is_some_and(|observed| observed.children(&world.rule).count() > 0);
        coverage.count_if(has_children, "the outdated answer drops children");
        world.set_spec(json!({"sync": {"children": [], "status": {"mistake": true}}}));
        world.race = |world, _| {
            if world.parent().unwrap().value()["spec"]["sync"]["status"]["mistake"] == true {
                world.edit_parent();
            }
        };
        assert_eq!(world.sync().unwrap().problems, []);
        assert!(!world.writes.iter().any(|write| write.is_to_child() && write.deletes()), "{:#?}", world.actions());
    });
    coverage.assert_complete();
}

#[test]
fn left_alone_a_parent_gets_exactly_its_children() {
    let coverage = Coverage::of(&[
        "a child is updated in place",
        "a child is recreated",
        "a child is rolled out",
        "an unwanted child is kept",
    ]);
    in_every_history(|world| {
        world.sync();
        world.pass_time();
        let Some(report) = world.settle().filter(|_| is_syncing(world)) else { return };
        // The only lasting problem is a foreign object that has a child's name.
        assert!(report.problems.iter().all(|problem| problem.reason == Reason::NameTaken), "{:?}", report.problems);
        let is_clear = report.problems.is_empty();
        let Some(wanted) = report.response.and_then(|response| response.children).filter(|_| is_clear) else { return };
        for child in &wanted {
            let stored = world.store.objects().get(&child.address).unwrap_or_else(|| panic!("{:?}", report.waiting));
            coverage.count_if(child.settings.update == Update::InPlace, "a child is updated in place");
            coverage.count_if(child.settings.update.recreates(), "a child is recreated");
            coverage.count_if(child.settings.update.rolls(), "a child is rolled out");
            if child.settings.update != Update::OnDelete {
                assert_eq!(stored.value()["spec"]["version"], child.content()["spec"]["version"], "{}", child.address);
                assert_eq!(stored.annotation(marks::HASH_ANNOTATION), Some(&*child.hash));
            }
        }
        for stored in report.observed.children(&world.rule) {
            let is_kept = ChildSettings::of(&world.rule, stored).deletion == Deletion::Never;
            coverage.count_if(wanted.iter().all(|child| child.address != stored.address), "an unwanted child is kept");
            assert!(is_kept || wanted.iter().any(|child| child.address == stored.address), "{}", stored.address);
        }
    });
    coverage.assert_complete();
}

#[test]
fn a_deleted_parent_is_released_and_leaves_only_what_is_to_be_kept() {
    let coverage = Coverage::of(&["the parent has a finalizer", "a child is kept"]);
    for_each_seed(SEEDS, |rng| {
        let mut world = random_world(rng);
        for _ in 0..3 {
            world.settle();
            world.edit_parent();
        }
        coverage.count_if(!world.parent().unwrap().meta.finalizers.is_empty(), "the parent has a finalizer");
        world.delete(&world.parent_address());
        world.sync();
        replace_answers(&mut world, json!({"finalized": true}));
        world.settle();
        assert!(world.parent().is_none());
        for left in world.store.objects().values() {
            coverage.count("a child is kept");
            assert_eq!(ChildSettings::of(&world.rule, left).deletion, Deletion::Never, "{}", left.json());
        }
    });
    coverage.assert_complete();
}
