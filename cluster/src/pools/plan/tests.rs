use k8s_openapi::jiff::Timestamp;

use super::super::census::{Made, Order};
use super::super::provisioner::Machine;
use super::*;

const NOW: i64 = 1_000_000;
const A_THIRD: BatchSize = BatchSize::Percent(34);

fn pool(size: usize) -> Pool {
    serde_yaml::from_str(&format!("{{name: p, size: {size}, provisioner: x, grace: 30}}")).unwrap()
}

fn listed(name: &str) -> Member {
    Member { name: name.into(), machine: Some(Machine::default()), ..Member::default() }
}

/// It has been so for `seconds`.
fn joined(name: &str, ready: bool, seconds: i64) -> Member {
    let ago = |seconds| Timestamp::from_second(NOW - seconds).ok();
    let labels = [(LABEL.to_owned(), "p".to_owned())].into();
    let node = Node {
        name: name.into(),
        ready,
        since: ago(seconds),
        created: ago(seconds.max(90_000)),
        labels,
        ..Node::default()
    };
    Member { node: Some(node), ..listed(name) }
}

fn well(name: &str) -> Member {
    joined(name, true, 90_000)
}

fn ordered(member: Member, seconds: i64, is_made: bool) -> Member {
    let made = is_made.then_some(Made { host_key: None });
    Member { order: Some(Order { pool: "p".into(), since: NOW - seconds, made }), ..member }
}

fn unlisted(member: Member) -> Member {
    Member { machine: None, ..member }
}

fn census<'a>(pool: &'a Pool, members: &[Member]) -> Census<'a> {
    Census {
        pools: vec![(pool, members.to_vec())],
        bystanders: Vec::new(),
        heartbeats: [].into(),
        now: NOW,
    }
}

fn steps(size: usize, members: &[Member]) -> String {
    let pool = pool(size);
    let plan = census(&pool, members).plan(&pool, members, A_THIRD);
    let discard = plan.discard.iter().map(|(member, _)| *member).collect();
    let kinds = [
        ("settle", plan.settle),
        ("cancel", plan.cancel),
        ("discard", discard),
        ("reorder", plan.reorder),
        ("join", plan.join),
        ("retire", plan.retire),
    ];
    let named = kinds
        .into_iter()
        .flat_map(|(kind, all)| all.into_iter().map(move |one| format!("{kind} {}", one.name)));
    named
        .chain((plan.new_machines > 0).then(|| format!("make {}", plan.new_machines)))
        .collect::<Vec<_>>()
        .join(", ")
}

#[test]
fn a_lost_node_is_replaced_after_its_grace_and_in_its_turn() {
    assert_eq!(steps(2, &[well("a"), joined("b", false, 29)]), "");
    assert_eq!(steps(2, &[well("a"), joined("b", false, 30)]), "discard b, make 1");
    assert_eq!(steps(2, &[joined("a", false, 99), joined("b", false, 99)]), "discard a, make 1");
    assert_eq!(steps(2, &[joined("a", false, 99), ordered(listed("b"), 5, true)]), "join b");
    assert_eq!(steps(1, &[well("a"), joined("b", false, 5)]), "");
    assert_eq!(steps(1, &[well("a"), joined("b", false, 99)]), "discard b");
}

#[test]
fn the_last_node_to_return_from_a_partition_is_waited_for() {
    assert_eq!(steps(2, &[joined("a", true, 59), joined("b", false, 900)]), "");
    assert_eq!(steps(2, &[joined("a", true, 60), joined("b", false, 900)]), "discard b, make 1");
}

#[test]
fn an_order_is_taken_up_wherever_it_was_left() {
    assert_eq!(steps(1, &[unlisted(ordered(listed("a"), 5, false))]), "reorder a");
    assert_eq!(steps(1, &[ordered(listed("a"), 5, false)]), "reorder a");
    assert_eq!(steps(1, &[ordered(listed("a"), 5, true)]), "join a");
    assert_eq!(steps(1, &[ordered(joined("a", false, 99), 99, true)]), "join a");
    assert_eq!(steps(1, &[ordered(well("a"), 5, true)]), "settle a");
    assert_eq!(steps(1, &[ordered(listed("a"), 901, true)]), "discard a, make 1");
    assert_eq!(
        steps(1, &[Member { is_half_joined: true, ..ordered(well("a"), 901, true) }]),
        "join a"
    );
    assert_eq!(steps(1, &[ordered(joined("a", false, 5), 901, true)]), "join a");
    assert_eq!(steps(1, &[unlisted(ordered(listed("a"), 901, true))]), "cancel a, make 1");
}

#[test]
fn a_machine_that_may_be_another_cluster_s_is_never_deleted_and_displaces_nothing() {
    assert_eq!(steps(0, &[listed("a")]), "join a");
    assert_eq!(steps(1, &[listed("a"), well("b")]), "join a");
}

#[test]
fn an_empty_listing_neither_makes_nor_removes_anything() {
    assert_eq!(steps(2, &[unlisted(well("a")), unlisted(well("b"))]), "");
    assert_eq!(steps(0, &[unlisted(well("a"))]), "");
}

#[test]
fn a_pool_shrinks_by_what_is_worth_least() {
    assert_eq!(steps(1, &[joined("a", true, 99_000), well("b")]), "retire b");
    assert_eq!(steps(1, &[well("a"), ordered(listed("b"), 5, true)]), "discard b");
    let mut reserved = well("b");
    reserved.node.as_mut().unwrap().annotations.insert(Isolation::KEY.into(), String::new());
    assert_eq!(steps(1, &[joined("a", true, 99_000), reserved]), "retire a");
}

#[test]
fn a_shrink_that_was_begun_is_finished_or_called_off() {
    let mut leaving = joined("a", true, 99_000);
    leaving.node.as_mut().unwrap().annotations.insert(LEAVING.into(), String::new());
    assert_eq!(steps(1, &[leaving.clone(), well("b")]), "retire a");
    assert_eq!(steps(2, &[leaving.clone(), well("b")]), "settle a");
    assert_eq!(steps(2, &[unlisted(leaving), well("b")]), "retire a, make 1");
}

#[test]
fn many_losses_at_once_stop_the_pass() {
    let (pool, one_lost) = (pool(3), [joined("a", false, 99), well("b"), well("c")]);
    let verdict = |change: &dyn Fn(&mut Census<'_>)| {
        let mut census = census(&pool, &one_lost);
        change(&mut census);
        census.check_for_partition(A_THIRD).err().map(|error| error.to_string()).unwrap_or_default()
    };
    assert_eq!(verdict(&|_| {}), "");
    // Kubernetes has yet to notice the second.
    assert!(
        verdict(&|census| census.heartbeats = [("b".into(), NOW - 30)].into())
            .starts_with("2 of the 3 workers in the pool p")
    );
    let with_others = |seconds| {
        verdict(&|census| {
            census.bystanders =
                ["x", "y"].map(|name| joined(name, false, seconds).node.unwrap()).into()
        })
    };
    assert!(with_others(90).starts_with("3 of the 5 workers in the cluster"));
    assert_eq!(with_others(80_000), "");
}
