use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{
    instruction::{Instruction, Run},
    layout::Layout,
    report::{Reports, Retirement, ShardReport},
    share::fair_share,
    *,
};

#[test]
fn a_bucket_is_the_first_byte_of_the_hash_of_the_parents_path() {
    // From `printf PATH | sha256sum`.
    let website = Kind::new("example.com/v1", "Website", "websites", true);
    assert_eq!(Bucket::of(&Address::new(&website, Some("shop"), "www")), Bucket(0xff % 64));
    assert_eq!(Bucket::of(&Address::new(&Kind::namespace(), None, "shop")), Bucket(0xc6 % 64));
}

#[test]
fn every_number_of_shards_divides_the_buckets_evenly_and_leaves_none_out() {
    for count in 1..=BUCKETS {
        assert!(Shard::all(count).flat_map(Shard::buckets).eq(0..BUCKETS));
        let sizes: BTreeSet<usize> = Shard::all(count).map(|shard| shard.buckets().len()).collect();
        assert!(sizes.last().unwrap() - sizes.first().unwrap() <= 1 && sizes.first() > Some(&0));
    }
}

#[test]
fn the_bucket_label_is_known_to_the_host_and_hidden_from_hooks() {
    let labelled = |labels: Value| {
        Object::from_value(&Kind::secret(), &json!({"metadata": {"name": "a", "labels": labels}})).unwrap()
    };
    let child = labelled(json!({BUCKET_LABEL: "7", "app": "web"}));
    assert_eq!(Bucket::in_label_of(&child), Some(Bucket(7)));
    assert_eq!(child.json().get(), labelled(json!({"app": "web"})).json().get());
    assert_eq!(Bucket::in_label_of(&labelled(json!({BUCKET_LABEL: "07"}))), None);
}

#[test]
fn a_layout_is_withdrawn_by_any_new_leader_that_does_not_publish_it_again() {
    let (layout, mut lease) = (Layout { shards: 3, id: "a".into() }, json!({"spec": {"leaseTransitions": 4}}));
    Layout::publish(Some(&layout), &mut lease);
    assert_eq!(Layout::of(&lease), Some(layout));
    lease["spec"]["leaseTransitions"] = 5.into();
    assert!(Layout::of(&lease).is_none() && Layout::may_have_shards(&lease));
    Layout::publish(None, &mut lease);
    assert!(!Layout::may_have_shards(&lease));
}

/// Lets the replicas act in a random order until none wants a change. Returns how many shards were given up.
fn settle(holders: &mut [Option<&'static str>], replicas: &[&'static str], rng: &mut fastrand::Rng) -> usize {
    let mut given_up = 0;
    for _ in 0..10 {
        let before = holders.to_vec();
        let mut order = replicas.to_vec();
        rng.shuffle(&mut order);
        for replica in order {
            let share = fair_share(holders, replicas, replica);
            for (shard, holder) in (0..).zip(holders.iter_mut()) {
                if share.contains(&shard) {
                    assert!(holder.is_none_or(|holder| holder == replica));
                    *holder = Some(replica);
                } else if holder.take_if(|holder| *holder == replica).is_some() {
                    given_up += 1;
                }
            }
        }
        if holders == before {
            return given_up;
        }
    }
    panic!("shards keep moving: {holders:?}");
}

#[test]
fn replicas_that_join_and_leave_end_with_even_shares_and_move_no_more_than_they_must() {
    let mut rng = fastrand::Rng::with_seed(1);
    let (mut joins, mut exits) = (0, 0);
    for _ in 0..100 {
        let (mut holders, mut replicas) = (vec![None; rng.usize(1..=64)], vec!["a"]);
        settle(&mut holders, &replicas, &mut rng);
        for _ in 0..8 {
            let name = ["b", "c", "d", "e", "f"][rng.usize(..5)];
            let is_joining = !replicas.contains(&name);
            replicas.retain(|replica| *replica != name);
            replicas.extend(is_joining.then_some(name));
            holders.iter_mut().for_each(|holder| _ = holder.take_if(|holder| *holder == name));

            let given_up = settle(&mut holders, &replicas, &mut rng);
            let count = |replica: &&str| holders.iter().filter(|holder| **holder == Some(*replica)).count();
            assert_eq!(given_up, count(&name));
            let counts: BTreeSet<usize> = replicas.iter().map(count).collect();
            assert!(holders.iter().all(Option::is_some) && counts.last().unwrap() - counts.first().unwrap() <= 1);
            *(if is_joining { &mut joins } else { &mut exits }) += 1;
        }
    }
    assert!(joins > 100 && exits > 100);
}

fn reports(run: Option<Run>, by_shard: [Option<ShardReport>; 2]) -> Reports {
    let mut status = json!({"metadata": {"name": "a.status", "annotations": {}}});
    for (shard, report) in Shard::all(2).zip(by_shard) {
        status["metadata"]["annotations"][ShardReport::annotation(shard)] = json!(report).to_string().into();
    }
    let instruction = Instruction { layout: "now".into(), id: "2".into(), run, resumed: false };
    Reports::of(&Object::from_value(&Kind::config_map(), &status).unwrap(), instruction, 2)
}

fn on(layout: &str, instruction: &str) -> ShardReport {
    ShardReport { layout: layout.into(), instruction: instruction.into(), ..ShardReport::default() }
}

#[test]
fn a_rule_has_stopped_only_once_every_shard_has_said_so_of_this_very_instruction() {
    let done = || Some(on("now", "2"));
    assert!(!reports(None, [done(), done()]).may_be_syncing());
    for behind in [None, Some(on("now", "1")), Some(on("earlier", "2"))] {
        assert!(reports(None, [done(), behind]).may_be_syncing());
    }
    assert!(reports(Some(Run { revision: "r".into(), retiring: false }), [done(), done()]).may_be_syncing());
}

#[test]
fn a_retirement_is_known_only_once_every_shard_has_counted_its_parents() {
    let retiring = || Some(Run { revision: "r".into(), retiring: true });
    let counted = |parents| {
        let retirement = Some(Retirement { parents_with_finalizer: parents, finalizing_parents: 0 });
        Some(ShardReport { retirement, ..on("now", "2") })
    };
    assert!(!reports(retiring(), [counted(0), Some(on("now", "2"))]).retirement_progress().watches_synced);
    let progress = reports(retiring(), [counted(1), counted(2)]).retirement_progress();
    assert!(progress.watches_synced && progress.parents_with_finalizer == 3);
}

#[test]
fn the_stored_hold_keeps_its_id_until_every_shard_has_reported_that_it_has_none() {
    let (free, held) =
        (|| Some(on("now", "2")), || Some(ShardReport { window_hold: Some("new".into()), ..on("now", "2") }));
    assert_eq!(reports(None, [free(), held()]).window_hold(None, None).as_deref(), Some("new"));
    assert_eq!(reports(None, [free(), held()]).window_hold(Some("old"), None).as_deref(), Some("old"));
    assert_eq!(reports(None, [free(), None]).window_hold(Some("old"), None).as_deref(), Some("old"));
    assert_eq!(reports(None, [free(), free()]).window_hold(Some("old"), None), None);
}

#[test]
fn a_new_hold_takes_the_place_of_one_that_is_approved_and_keeps_its_own_id() {
    let held = |id: &str| Some(ShardReport { window_hold: Some(id.into()), ..on("now", "2") });
    let stored = |by_shard| reports(None, by_shard).window_hold(Some("old"), Some("old"));
    assert_eq!(stored([held("old"), held("new")]).as_deref(), Some("new"));
    assert_eq!(stored([held("old"), None]).as_deref(), Some("old"));

    let mut window = crate::guard::window::DeleteWindow::default();
    let mut settings = crate::rule::DeleteGuard { approve: Some("old".into()), ..Default::default() };
    window.restore_hold(Some("new".into()));
    window.rename_hold("old", &settings);
    assert_eq!(window.hold(), Some("new"));
    settings.approve = None;
    window.rename_hold("old", &settings);
    assert_eq!(window.hold(), Some("old"));
}
