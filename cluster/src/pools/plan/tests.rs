use k8s_openapi::jiff::Timestamp;
use muster_runner::SshProbe;

use super::super::census::{Made, Order};
use super::super::provisioner::Machine;
use super::*;

const NOW: i64 = 1_000_000;
const A_THIRD: BatchSize = BatchSize::Percent(34);

fn pool(size: usize) -> Pool {
    serde_yaml::from_str(&format!("{{name: p, size: {size}, provisioner: x, grace: 30}}")).unwrap()
}

/// SSH does not reach it.
fn listed(name: &str) -> Member {
    let ssh = Some(SshProbe::Silent("no route".into()));
    Member { name: name.into(), machine: Some(Machine::default()), ssh, ..Member::default() }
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

/// Its kubelet has said for `seconds` that it is not Ready, and still renews its Lease.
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
    let plan = census(&pool, members).plan(&pool, members, A_THIRD);
    plan.warnings.iter().map(|(member, text)| format!("{}: {text}\n", member.name)).collect()
}

fn census<'a>(pool: &'a Pool, members: &[Member]) -> Census<'a> {
    Census {
        pools: vec![(pool, members.to_vec())],
        bystanders: Vec::new(),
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
    let plan = census(pool, members).plan(pool, members, A_THIRD);
    let replace = plan.replace.iter().map(|(member, _)| *member).collect();
    let discard = plan.discard.iter().map(|(member, _)| *member).collect();
    let kinds = [
        ("settle", plan.settle),
        ("cancel", plan.cancel),
        ("discard", discard),
        ("replace", replace),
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
    let pool = pool(3);
    let one_lost = [joined("a", false, 99), well("b"), well("c")];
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

#[test]
fn a_machine_is_lost_only_if_its_kubelet_is_silent_and_it_is_gone_or_out_of_reach() {
    let down = || joined("a", false, 900);
    let heard = |seconds| Member { heartbeat: Some(NOW - seconds), ..down() };
    let refusing = Some(SshProbe::Inconclusive("the host key has changed".into()));
    for (member, expected) in [
        (down(), "discard a, make 1"),
        (heard(30), "discard a, make 1"),
        (heard(29), ""),
        (sick("a", 900), ""),
        (answering(down()), ""),
        (Member { ssh: refusing, ..down() }, ""),
        (Member { ssh: None, ..down() }, ""),
        (unlisted(Member { ssh: None, ..down() }), "discard a, make 1"),
        (unlisted(sick("a", 900)), ""),
    ] {
        assert_eq!(steps(1, &[member]), expected);
    }
    // A grace that is shorter than the time between two heartbeats makes no running kubelet silent.
    let hasty = Pool { grace: std::time::Duration::from_secs(1), ..pool(1) };
    assert_eq!(steps_in(&hasty, &[sick("a", 900)]), "");
}

#[test]
fn a_spared_machine_is_reported_with_the_reason() {
    assert_eq!(
        warnings(1, &[sick("a", 1)]),
        "a: it is spared, although its Node is not Ready: its kubelet is running, and says: container runtime is down\n"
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
        assert_eq!(steps(0, &[reserve(well("a"))]), "");
        assert_eq!(steps(1, &[reserve(ordered(joined("a", false, 900), 901, true))]), "join a");
    }
    let own_cordon = cordoned(annotated(joined("a", false, 900), LEAVING));
    assert_eq!(steps(1, &[own_cordon]), "discard a, make 1");
}

#[test]
fn a_pool_that_opts_in_drains_and_replaces_the_sick_after_the_lost() {
    let pool = replacing_sick(2);
    assert_eq!(steps_in(&pool, &[well("a"), sick("b", 29)]), "");
    assert_eq!(steps_in(&pool, &[well("a"), sick("b", 30)]), "replace b, make 1");
    assert_eq!(steps_in(&pool, &[well("a"), unlisted(sick("b", 99))]), "");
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
    assert_eq!(steps(1, &[well("a"), ordered(sick("b", 5), 5, true)]), "retire b");
    assert_eq!(steps(1, &[well("a"), sick("b", 900)]), "");
    let members = [cordoned(joined("a", true, 99_000)), well("b")];
    assert_eq!(steps(1, &members), "");
    assert!(warnings(1, &members).starts_with("a: the pool has no room for it"));
    assert_eq!(steps(0, &members), "retire b");
}

#[test]
fn a_wrong_listing_does_not_delete_the_node_of_a_running_machine_that_was_being_drained() {
    let running = Member { heartbeat: Some(NOW - 9), ..annotated(well("a"), LEAVING) };
    assert_eq!(steps(0, &[unlisted(running)]), "");
}

#[test]
fn many_sick_machines_stop_the_pass_only_where_they_would_be_replaced() {
    let members = [sick("a", 99), sick("b", 99), well("c")];
    assert!(census(&pool(3), &members).check_for_partition(A_THIRD).is_ok());
    let refusal = census(&replacing_sick(3), &members).check_for_partition(A_THIRD).unwrap_err();
    assert!(refusal.to_string().starts_with("2 of the 3 workers"));
}
