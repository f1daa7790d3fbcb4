use k8s_openapi::jiff::Timestamp;
use muster_runner::SshProbe;

use super::*;
use crate::commands::reconcile::provisioner::Machine;
use crate::commands::reconcile::snapshot::{Created, Order, PoolsSnapshot};

const NOW: i64 = 1_000_000;
const A_THIRD: BatchSize = BatchSize::Percent(34);

fn pool(size: usize) -> Pool {
    serde_yaml::from_str(&format!("{{name: p, size: {size}, provisioner: x, grace: 30}}")).unwrap()
}

/// A machine that the provisioner lists and SSH does not reach.
fn listed(name: &str) -> Member {
    let ssh = Some(SshProbe::Silent("no route".into()));
    Member { name: name.into(), machine: Some(Machine::default()), ssh, ..Member::default() }
}

/// A joined machine whose Node has been Ready, or not Ready, for `seconds`.
fn joined(name: &str, ready: bool, seconds: i64) -> Member {
    let ago = |seconds| Timestamp::from_second(NOW - seconds).ok();
    let labels = [(LABEL.to_owned(), "p".to_owned())].into();
    let node = Node {
        name: name.into(),
        ready,
        ready_changed: ago(seconds),
        created: ago(seconds.max(90_000)),
        labels,
        ..Node::default()
    };
    Member { node: Some(node), ..listed(name) }
}

fn healthy(name: &str) -> Member {
    joined(name, true, 90_000)
}

fn ordered(member: Member, seconds: i64, is_made: bool) -> Member {
    let made = is_made.then_some(Created { host_key: None });
    Member { order: Some(Order { pool: "p".into(), since: NOW - seconds, made }), ..member }
}

fn unlisted(member: Member) -> Member {
    Member { machine: None, ..member }
}

fn answering(member: Member) -> Member {
    Member { ssh: Some(SshProbe::Answered), ..member }
}

fn edited(mut member: Member, edit: impl Fn(&mut Node)) -> Member {
    edit(member.node.as_mut().unwrap());
    member
}

fn annotated(member: Member, key: &str) -> Member {
    edited(member, |node| node.annotations.extend([(key.into(), String::new())]))
}

fn cordoned(member: Member) -> Member {
    edited(member, |node| node.cordoned = true)
}

/// A machine whose kubelet has reported not Ready for `seconds`, and still renews its Lease.
fn sick(name: &str, seconds: i64) -> Member {
    let member = edited(joined(name, false, seconds), |node| {
        node.reports_not_ready = true;
        node.condition = "container runtime is down".into();
    });
    Member { heartbeat: Some(NOW - 9), ..member }
}

fn replacing_sick(size: usize) -> Pool {
    Pool { replace_sick: true, ..pool(size) }
}

fn warnings(size: usize, members: &[Member]) -> String {
    let pool = pool(size);
    let plan = snapshot(&pool, members).plan(&pool, members, A_THIRD);
    plan.warnings.iter().map(|(member, text)| format!("{}: {text}\n", member.name)).collect()
}

fn snapshot<'a>(pool: &'a Pool, members: &[Member]) -> PoolsSnapshot<'a> {
    PoolsSnapshot {
        pools: vec![(pool, members.to_vec())],
        other_workers: Vec::new(),
        heartbeats: (members.iter())
            .filter_map(|member| Some((member.name.clone(), member.heartbeat?)))
            .collect(),
        now: NOW,
    }
}

fn steps(size: usize, members: &[Member]) -> String {
    steps_in(&pool(size), members)
}

fn steps_in(pool: &Pool, members: &[Member]) -> String {
    let plan = snapshot(pool, members).plan(pool, members, A_THIRD);
    let replace = plan.replace.iter().map(|(member, _)| *member).collect();
    let discard = plan.discard.iter().map(|(member, _)| *member).collect();
    let kinds = [
        ("finalize", plan.finalize),
        ("cancel", plan.cancel),
        ("discard", discard),
        ("replace", replace),
        ("reorder", plan.reorder),
        ("join", plan.join),
        ("retire", plan.retire),
    ];
    let named = kinds.into_iter().flat_map(|(kind, members)| {
        members.into_iter().map(move |member| format!("{kind} {}", member.name))
    });
    named
        .chain((plan.new_machines > 0).then(|| format!("make {}", plan.new_machines)))
        .collect::<Vec<_>>()
        .join(", ")
}

#[test]
fn a_lost_node_is_replaced_after_its_grace_and_within_max_replacing() {
    assert_eq!(steps(2, &[healthy("a"), joined("b", false, 29)]), "");
    assert_eq!(steps(2, &[healthy("a"), joined("b", false, 30)]), "discard b, make 1");
    assert_eq!(steps(2, &[joined("a", false, 99), joined("b", false, 99)]), "discard a, make 1");
    assert_eq!(steps(2, &[joined("a", false, 99), ordered(listed("b"), 5, true)]), "join b");
    assert_eq!(steps(1, &[healthy("a"), joined("b", false, 5)]), "");
    assert_eq!(steps(1, &[healthy("a"), joined("b", false, 99)]), "discard b");
}

#[test]
fn the_last_node_to_return_from_a_partition_is_waited_for() {
    assert_eq!(steps(2, &[joined("a", true, 59), joined("b", false, 900)]), "");
    assert_eq!(steps(2, &[joined("a", true, 60), joined("b", false, 900)]), "discard b, make 1");
}

#[test]
fn an_order_is_resumed_wherever_it_was_left() {
    assert_eq!(steps(1, &[unlisted(ordered(listed("a"), 5, false))]), "reorder a");
    assert_eq!(steps(1, &[ordered(listed("a"), 5, false)]), "reorder a");
    assert_eq!(steps(1, &[ordered(listed("a"), 5, true)]), "join a");
    assert_eq!(steps(1, &[ordered(joined("a", false, 99), 99, true)]), "join a");
    assert_eq!(steps(1, &[ordered(healthy("a"), 5, true)]), "finalize a");
    assert_eq!(steps(1, &[ordered(listed("a"), 901, true)]), "discard a, make 1");
    assert_eq!(
        steps(1, &[Member { is_half_joined: true, ..ordered(healthy("a"), 901, true) }]),
        "join a"
    );
    assert_eq!(steps(1, &[ordered(joined("a", false, 5), 901, true)]), "join a");
    assert_eq!(steps(1, &[unlisted(ordered(listed("a"), 901, true))]), "cancel a, make 1");
}

#[test]
fn a_machine_that_may_belong_to_another_cluster_is_never_deleted_and_displaces_nothing() {
    assert_eq!(steps(0, &[listed("a")]), "join a");
    assert_eq!(steps(1, &[listed("a"), healthy("b")]), "join a");
}

#[test]
fn an_empty_listing_neither_makes_nor_removes_anything() {
    assert_eq!(steps(2, &[unlisted(healthy("a")), unlisted(healthy("b"))]), "");
    assert_eq!(steps(0, &[unlisted(healthy("a"))]), "");
}

#[test]
fn a_pool_shrinks_by_its_lowest_priority_machines() {
    assert_eq!(steps(1, &[joined("a", true, 99_000), healthy("b")]), "retire b");
    assert_eq!(steps(1, &[healthy("a"), ordered(listed("b"), 5, true)]), "discard b");
    let mut reserved = healthy("b");
    reserved.node.as_mut().unwrap().annotations.insert(Isolation::KEY.into(), String::new());
    assert_eq!(steps(1, &[joined("a", true, 99_000), reserved]), "retire a");
}

#[test]
fn a_shrink_that_was_begun_is_finished_or_cancelled() {
    let mut leaving = joined("a", true, 99_000);
    leaving.node.as_mut().unwrap().annotations.insert(LEAVING.into(), String::new());
    assert_eq!(steps(1, &[leaving.clone(), healthy("b")]), "retire a");
    assert_eq!(steps(2, &[leaving.clone(), healthy("b")]), "finalize a");
    assert_eq!(steps(2, &[unlisted(leaving), healthy("b")]), "retire a, make 1");
}

#[test]
fn many_losses_at_once_stop_the_pass() {
    let pool = pool(3);
    let one_lost = [joined("a", false, 99), healthy("b"), healthy("c")];
    let partition_error = |change: &dyn Fn(&mut PoolsSnapshot<'_>)| {
        let mut snapshot = snapshot(&pool, &one_lost);
        change(&mut snapshot);
        snapshot
            .check_for_partition(A_THIRD)
            .err()
            .map(|error| error.to_string())
            .unwrap_or_default()
    };
    assert_eq!(partition_error(&|_| {}), "");
    // A second kubelet has gone silent, but Kubernetes has not yet marked its Node as not Ready.
    assert!(
        partition_error(&|snapshot| snapshot.heartbeats = [("b".into(), NOW - 30)].into())
            .starts_with("2 of the 3 workers in the pool p")
    );
    let with_others = |seconds| {
        partition_error(&|snapshot| {
            snapshot.other_workers =
                ["x", "y"].map(|name| joined(name, false, seconds).node.unwrap()).into()
        })
    };
    assert!(with_others(90).starts_with("3 of the 5 workers in the cluster"));
    assert_eq!(with_others(80_000), "");
}

#[test]
fn a_machine_is_lost_only_if_its_kubelet_is_silent_and_it_is_gone_or_unreachable() {
    let down = || joined("a", false, 900);
    let with_heartbeat = |seconds| Member { heartbeat: Some(NOW - seconds), ..down() };
    let refusing = Some(SshProbe::Inconclusive("the host key has changed".into()));
    for (member, expected) in [
        (down(), "discard a, make 1"),
        (with_heartbeat(30), "discard a, make 1"),
        (with_heartbeat(29), ""),
        (sick("a", 900), ""),
        (answering(down()), ""),
        (Member { ssh: refusing, ..down() }, ""),
        (Member { ssh: None, ..down() }, ""),
        (unlisted(Member { ssh: None, ..down() }), "discard a, make 1"),
        (unlisted(sick("a", 900)), ""),
    ] {
        assert_eq!(steps(1, &[member]), expected);
    }
    // A running kubelet does not count as silent, even if the grace period is shorter than the time
    // between two heartbeats.
    let short_grace = Pool { grace: std::time::Duration::from_secs(1), ..pool(1) };
    assert_eq!(steps_in(&short_grace, &[sick("a", 900)]), "");
}

#[test]
fn a_spared_machine_is_reported_with_the_reason() {
    assert_eq!(
        warnings(1, &[sick("a", 1)]),
        "a: it is kept, although its Node is not Ready: its kubelet is running, and \
         says: container runtime is down\n"
    );
    assert!(warnings(1, &[answering(joined("a", false, 99))]).contains("but SSH answers"));
    assert!(warnings(1, &[cordoned(sick("a", 99))]).contains("runtime is down); it is cordoned"));
}

#[test]
fn a_cordoned_isolated_or_rolling_node_is_spared_even_if_it_is_dead() {
    let reservations: [fn(Member) -> Member; 3] = [
        cordoned,
        |member| annotated(member, Isolation::KEY),
        |member| annotated(member, ROLLOUT_ANNOTATION),
    ];
    for reserve in reservations {
        for member in [joined("a", false, 900), unlisted(joined("a", false, 900)), sick("a", 900)] {
            assert_eq!(steps_in(&replacing_sick(1), &[reserve(member)]), "");
        }
        assert_eq!(steps(0, &[reserve(healthy("a"))]), "");
        assert_eq!(steps(1, &[reserve(ordered(joined("a", false, 900), 901, true))]), "join a");
    }
    let own_cordon = cordoned(annotated(joined("a", false, 900), LEAVING));
    assert_eq!(steps(1, &[own_cordon]), "discard a, make 1");
}

#[test]
fn a_pool_that_opts_in_replaces_sick_machines_after_lost_ones() {
    let pool = replacing_sick(2);
    assert_eq!(steps_in(&pool, &[healthy("a"), sick("b", 29)]), "");
    assert_eq!(steps_in(&pool, &[healthy("a"), sick("b", 30)]), "replace b, make 1");
    assert_eq!(steps_in(&pool, &[healthy("a"), unlisted(sick("b", 99))]), "");
    assert_eq!(steps_in(&pool, &[sick("a", 99), joined("b", false, 99)]), "discard b, make 1");
    let begun = cordoned(annotated(sick("b", 99), LEAVING));
    assert_eq!(steps_in(&pool, &[sick("a", 99), begun]), "replace b, make 1");
}

#[test]
fn a_running_machine_whose_join_timed_out_is_replaced_only_if_the_pool_opts_in() {
    for member in [answering(listed("a")), sick("a", 900)] {
        let overdue = [ordered(member, 901, true)];
        assert_eq!(steps(1, &overdue), "join a");
        assert!(warnings(1, &overdue).contains("has not joined within the pool's timeout"));
        assert_eq!(steps_in(&replacing_sick(1), &overdue), "replace a, make 1");
    }
}

#[test]
fn a_shrink_drains_whatever_has_a_node_and_takes_no_working_node_in_place_of_a_spared_one() {
    assert_eq!(steps(1, &[healthy("a"), ordered(sick("b", 5), 5, true)]), "retire b");
    assert_eq!(steps(1, &[healthy("a"), sick("b", 900)]), "");
    let members = [cordoned(joined("a", true, 99_000)), healthy("b")];
    assert_eq!(steps(1, &members), "");
    assert!(warnings(1, &members).starts_with("a: the pool has no room for it"));
    assert_eq!(steps(0, &members), "retire b");
}

#[test]
fn a_wrong_listing_does_not_delete_the_node_of_a_running_machine_that_was_being_drained() {
    let running = Member { heartbeat: Some(NOW - 9), ..annotated(healthy("a"), LEAVING) };
    assert_eq!(steps(0, &[unlisted(running)]), "");
}

#[test]
fn many_sick_machines_stop_the_pass_only_where_they_would_be_replaced() {
    let members = [sick("a", 99), sick("b", 99), healthy("c")];
    assert!(snapshot(&pool(3), &members).check_for_partition(A_THIRD).is_ok());
    let refusal = snapshot(&replacing_sick(3), &members).check_for_partition(A_THIRD).unwrap_err();
    assert!(refusal.to_string().starts_with("2 of the 3 workers"));
}
