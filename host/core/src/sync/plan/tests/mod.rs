//! What holds of every plan, over random rules, responses and histories. Every sync here must also come to an end.

mod history;
mod rollouts;
mod server;
mod world;

use serde_json::{Value, json};

use self::{
    history::{places, random_world},
    world::World,
};
use crate::{
    hook::response::{Child, ChildSettings},
    k8s::{
        object::Object,
        readiness::{Readiness, readiness},
    },
    marks,
    rule::{Deletion, Update, resolved::Mode},
    sync::{
        action::{Step, Verb},
        problem::Reason,
    },
    testing::{for_each_seed, pick},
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
    readiness(child, world.rule.child_rule(&child.address.kind).unwrap().ready_when.as_deref()) == Readiness::Ready
}

fn replace_answers(world: &mut World, answer: Value) {
    for answer in [Value::Null, answer] {
        world.server.patch(&world.parent_address(), &json!({"spec": {"sync": answer, "finalize": answer}}));
    }
}

#[test]
fn nothing_is_written_to_an_object_that_is_not_ours() {
    in_every_history(|world| {
        world.race = |world, actions| {
            let place = pick(&mut world.rng, actions).address;
            if places().contains(&place) && world.rng.u8(..5) == 0 {
                world.plant_stranger(&place);
            }
        };
        world.sync();
        for write in &world.writes {
            let is_foreign = write.target().is_some_and(|target| world.foreign.contains(&target.meta.uid));
            assert!(!is_foreign, "{:#?} landed on {:#?}", write.action, write.target());
        }
    });
}

#[test]
fn planning_again_gives_nothing() {
    in_every_history(|world| {
        world.refusals = 0.0;
        world.sync();
        // A child that is lost in a rollout comes back in its earlier form, and moves on in the next sync.
        let creates_child = |write: &world::Landed| write.is_to_child() && write.action.verb.step() == Step::Create;
        while world.rule.keeps_controller_revisions() && world.writes.iter().any(creates_child) {
            world.sync();
        }
        world.sync();
        assert!(world.writes.is_empty(), "{:#?}", world.actions());
    });
}

#[test]
fn a_failed_response_changes_no_child() {
    in_every_history(|world| {
        world.sync();
        world.pass_time();
        let undeclared = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}});
        let answers = [Value::Null, json!({"childs": []}), json!({"children": [undeclared], "finalized": true})];
        let answer = pick(&mut world.rng, &answers);
        replace_answers(world, answer);
        if is_syncing(world) || world.rule.finalizes {
            world.sync();
            let allowed = [Step::Claim, Step::AddFinalizer, Step::Status, Step::SecondStatus];
            assert!(world.actions().iter().all(|it| allowed.contains(&it.verb.step())), "{:#?}", world.actions());
        }
        world.edit_parent();
    });
}

#[test]
fn a_child_that_is_never_to_be_deleted_is_neither_deleted_nor_left_to_the_collector() {
    in_every_history(|world| {
        let (was_syncing, wanted) = (is_syncing(world), sync_and_list_wanted(world));
        for write in world.writes.iter().filter(|write| write.is_to_child() && write.deletes()) {
            let deletion = match &write.action.verb {
                Verb::Replace { body, .. } => {
                    ChildSettings::of(&world.rule, &Object::from_value(&write.action.address.kind, body).unwrap())
                }
                _ => ChildSettings::of(&world.rule, write.target().unwrap()),
            };
            assert_ne!(deletion.deletion, Deletion::Never, "{:#?}", write.action);
        }
        // In a rollout, a child has the settings of its own revision.
        let Some(observed) = world.observe().filter(|_| was_syncing && world.refusals == 0.0) else { return };
        let kept = wanted.iter().filter(|it| it.settings.deletion == Deletion::Never && !it.settings.update.rolls());
        for child in kept.filter_map(|child| observed.children(&world.rule).find(|it| it.address == child.address)) {
            assert_eq!((child.controller(), ChildSettings::of(&world.rule, child).deletion), (None, Deletion::Never));
        }
    });
}

#[test]
fn a_wave_waits_for_those_before_it() {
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
                let ready = write.before.get(&earlier.address).is_some_and(|stored| is_ready(world, stored));
                assert!(ready, "{} went ahead of {}", child.address, earlier.address);
            }
        }
    });
}

#[test]
fn nothing_is_deleted_after_a_refused_status() {
    in_every_history(|world| {
        let address = world.parent_address();
        if world.sync().is_some_and(|report| report.observed.refusal(&address, Step::Status).is_some()) {
            assert!(world.actions().iter().all(|it| it.verb.step() != Step::Delete), "{:#?}", world.actions());
        }
    });
}

#[test]
fn an_answer_that_is_known_to_be_outdated_deletes_nothing() {
    for_each_seed(SEEDS, |rng| {
        let mut world = random_world(rng);
        world.settle();
        world.set_spec(json!({"sync": {"children": [], "status": {"mistake": true}}}));
        world.race = |world, _| {
            if world.parent().unwrap().value()["spec"]["sync"]["status"]["mistake"] == true {
                world.edit_parent();
            }
        };
        assert_eq!(world.sync().unwrap().problems, []);
        assert!(!world.writes.iter().any(|write| write.is_to_child() && write.deletes()), "{:#?}", world.actions());
    });
}

#[test]
fn left_in_peace_a_parent_gets_exactly_its_children() {
    in_every_history(|world| {
        world.sync();
        world.pass_time();
        let Some(report) = world.settle().filter(|_| is_syncing(world)) else { return };
        // Only a stranger in a child's place can stand in the way.
        assert!(report.problems.iter().all(|problem| problem.reason == Reason::NameTaken), "{:?}", report.problems);
        let is_clear = report.problems.is_empty();
        let Some(wanted) = report.response.and_then(|response| response.children).filter(|_| is_clear) else { return };
        for child in &wanted {
            let stored = world.server.objects.get(&child.address).unwrap_or_else(|| panic!("{:?}", report.waiting));
            if child.settings.update != Update::OnDelete {
                assert_eq!(stored.value()["spec"]["version"], child.content["spec"]["version"], "{}", child.address);
                assert_eq!(stored.annotation(marks::HASH_ANNOTATION), Some(&*child.hash));
            }
        }
        for stored in report.observed.children(&world.rule) {
            let is_kept = ChildSettings::of(&world.rule, stored).deletion == Deletion::Never;
            assert!(is_kept || wanted.iter().any(|child| child.address == stored.address), "{}", stored.address);
        }
    });
}

#[test]
fn a_deleted_parent_is_released_and_leaves_only_what_is_to_be_kept() {
    for_each_seed(SEEDS, |rng| {
        let mut world = random_world(rng);
        for _ in 0..3 {
            world.settle();
            world.edit_parent();
        }
        world.server.delete(&world.parent_address());
        world.sync();
        replace_answers(&mut world, json!({"finalized": true}));
        world.settle();
        assert!(world.parent().is_none());
        for left in world.server.objects.values() {
            assert_eq!(ChildSettings::of(&world.rule, left).deletion, Deletion::Never, "{}", left.json());
        }
    });
}
