use muster_cluster_api::{Controller, Taint};

use super::*;
use crate::rollout::impact::RestartedPods;

const WORKER: NodeStatus = NodeStatus { role: Role::Worker, is_down: false, is_resumed: false };
const CORE: NodeStatus = NodeStatus { role: Role::ControlPlane, ..WORKER };
const DOWN: NodeStatus = NodeStatus { is_down: true, ..WORKER };
const RESUMED: NodeStatus = NodeStatus { is_resumed: true, ..WORKER };

/// A Ready pod of a Deployment, with a readiness probe.
fn pod(name: &str) -> Pod {
    Pod {
        namespace: "shop".into(),
        name: name.into(),
        uid: Some(name.into()),
        labels: [("app".into(), "web".into())].into(),
        controller: Some(Controller { kind: "ReplicaSet".into(), name: "web".into() }),
        is_ready: true,
        always_restarts: true,
        probe_period: Some(10),
        ..Pod::default()
    }
}

fn budget(allowed: usize, allowed_at_best: usize) -> Budget {
    let selector = Some([("app", "web")].into_iter().collect());
    Budget { namespace: "shop".into(), name: "web".into(), selector, allowed, allowed_at_best }
}

fn restart() -> Impact {
    Impact { restarts_kubelet: true, ..Impact::default() }
}

fn drain() -> Impact {
    Impact { ends_containers: Some("its store moves".into()), ..restart() }
}

/// The batches, as indexes into `nodes`, if each node has one pod and the budgets recover between
/// batches.
fn batches(size: usize, budgets: &[Budget], nodes: &[NodeStatus]) -> Vec<Vec<usize>> {
    let mut pending: Vec<_> = (0..nodes.len()).collect();
    pending.sort_by_key(|index| nodes[*index].rank());
    let mut all = Vec::new();
    while !pending.is_empty() {
        let mut batch = Batch::new(size, DrainOptions::default(), budgets.to_vec());
        let is_taken = |index: &&usize| {
            matches!(batch.offer(nodes[**index], &restart(), &[pod("a")]), Decision::Take { .. })
        };
        let count = pending.iter().take_while(is_taken).count();
        assert_ne!(count, 0);
        all.push(pending.drain(..count).collect());
    }
    all
}

fn decision(budgets: &[Budget], impact: &Impact, pods: &[Pod]) -> Decision {
    Batch::new(1, DrainOptions::default(), budgets.to_vec()).offer(WORKER, impact, pods)
}

fn take(also_evict: &[&str]) -> Decision {
    Decision::Take { also_evict: also_evict.iter().map(|uid| uid.to_string()).collect() }
}

#[track_caller]
fn assert_refused(decision: Decision, words: &[&str]) {
    let Decision::Refuse(reason) = decision else { panic!("{decision:?}") };
    assert!(words.iter().all(|words| reason.contains(words)), "{reason}");
}

#[test]
fn workers_go_in_batches_of_the_size_that_was_asked_for() {
    assert_eq!(batches(1, &[], &[WORKER; 3]), [[0], [1], [2]]);
    assert_eq!(batches(2, &[], &[WORKER; 3]), [vec![0, 1], vec![2]]);
}

#[test]
fn a_budget_narrows_a_batch() {
    assert_eq!(batches(3, &[budget(1, 1)], &[WORKER; 3]), [[0], [1], [2]]);
    assert_eq!(batches(3, &[budget(2, 2)], &[WORKER; 3]), [vec![0, 1], vec![2]]);
}

#[test]
fn control_plane_and_etcd_hosts_go_alone_whatever_the_size() {
    assert_eq!(batches(9, &[], &[WORKER, CORE, CORE, WORKER]), [vec![1], vec![2], vec![0, 3]]);
}

#[test]
fn nodes_that_are_down_go_first_and_together_and_then_those_of_an_earlier_run() {
    let down_core = NodeStatus { is_down: true, ..CORE };
    assert_eq!(
        batches(1, &[budget(1, 1)], &[WORKER, DOWN, RESUMED, down_core, DOWN]),
        [vec![3, 1, 4], vec![2], vec![0]]
    );
    assert_eq!(batches(5, &[], &[WORKER, RESUMED]), [[1], [0]]);
}

#[test]
fn a_budget_that_is_used_up_is_waited_for() {
    for impact in [restart(), drain()] {
        let found = decision(&[budget(0, 1)], &impact, &[pod("a")]);
        assert!(
            matches!(&found, Decision::Wait(why) if why.contains("shop/web allows 0")),
            "{found:?}"
        );
    }
}

#[test]
fn a_budget_that_never_allows_a_disruption_refuses_at_once_unless_forced() {
    for impact in [restart(), drain()] {
        assert_refused(
            decision(&[budget(0, 0)], &impact, &[pod("a")]),
            &["shop/web", "shop/a", "--force"],
        );
        let force = DrainOptions { force: true, ..DrainOptions::default() };
        assert_eq!(
            Batch::new(1, force, vec![budget(0, 0)]).offer(WORKER, &impact, &[pod("a")]),
            take(&[])
        );
    }
}

#[test]
fn only_pods_that_the_change_disrupts_count_against_a_budget() {
    let daemon = Some(Controller { kind: "DaemonSet".into(), name: "web".into() });
    let unaffected = [
        Pod { probe_period: None, ..pod("no-probe") },
        Pod { is_ready: false, ..pod("not-ready") },
        Pod { is_terminating: true, ..pod("leaving") },
        Pod { namespace: "other".into(), ..pod("elsewhere") },
        Pod { labels: Default::default(), ..pod("unlabelled") },
        Pod { controller: daemon, ..pod("daemon") },
    ];
    assert_eq!(decision(&[budget(0, 0)], &restart(), &unaffected), take(&[]));
    assert_eq!(decision(&[budget(0, 0)], &Impact::default(), &[pod("a")]), take(&[]));
    let restarts_pods = Impact { restarts_pods: RestartedPods::All, ..Impact::default() };
    assert_refused(
        decision(&[budget(0, 0)], &restarts_pods, &unaffected),
        &["disrupt shop/no-probe ("],
    );
}

#[test]
fn more_pods_on_a_node_than_a_budget_allows_are_moved_before_a_restart() {
    assert_eq!(decision(&[budget(1, 1)], &restart(), &[pod("a"), pod("b")]), take(&["a", "b"]));
    assert_eq!(decision(&[budget(2, 2)], &restart(), &[pod("a"), pod("b")]), take(&[]));
    let with_data = Pod { has_empty_dir: true, ..pod("b") };
    assert_refused(
        decision(&[budget(1, 1)], &restart(), &[pod("a"), with_data]),
        &["must move", "--delete-emptydir-data): shop/b"],
    );
}

#[test]
fn a_drain_that_would_lose_a_pod_or_its_data_is_refused_and_a_restart_is_not() {
    let pods =
        [Pod { controller: None, ..pod("lone") }, Pod { has_empty_dir: true, ..pod("cache") }];
    assert_refused(
        decision(&[], &drain(), &pods),
        &[
            "its store moves",
            "--delete-unmanaged-pods): shop/lone",
            "--delete-emptydir-data): shop/cache",
        ],
    );
    assert_eq!(decision(&[], &restart(), &pods), take(&[]));
}

#[test]
fn a_pod_with_two_budgets_cannot_be_drained() {
    let both = [budget(1, 1), budget(1, 1)];
    assert_refused(decision(&both, &drain(), &[pod("a")]), &["several disruption budgets: shop/a"]);
    assert_eq!(decision(&both, &restart(), &[pod("a")]), take(&[]));
}

#[test]
fn a_no_execute_taint_evicts_the_pods_that_do_not_tolerate_it() {
    let with_taint =
        |text| Impact { taints: vec![Taint::parse(text).unwrap()], ..Impact::default() };
    let mut tolerant = pod("b");
    tolerant.tolerations.push(serde_json::from_str(r#"{"operator": "Exists"}"#).unwrap());
    assert_eq!(with_taint("a=b:NoExecute").on(&pod("a")), Effect::Evicted);
    assert_eq!(with_taint("a=b:NoExecute").on(&tolerant), Effect::None);
    tolerant.tolerations[0].toleration_seconds = Some(600);
    assert_eq!(with_taint("a=b:NoExecute").on(&tolerant), Effect::Evicted);
    assert!(!with_taint("a=b:NoSchedule").drains());
}
