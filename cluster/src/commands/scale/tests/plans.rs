//! From what is found on the machines to which of them `scale` joins, and why it refuses the others.

use serde_json::{Value, json};

use super::*;
use crate::session::HeldResources;
use crate::testing::objects::{node, ready, with};
use crate::testing::{Incident, Scenario, assert_lines};

const OTHER_CA: &str = include_str!("other-ca.crt");

/// The Node that `machine` registered.
fn node_of(machine: Machine) -> Value {
    let addresses = [json!({ "type": "InternalIP", "address": machine.address })];
    let info = json!({ "machineID": machine.machine_id });
    with(node(machine.host), json!({ "status": { "addresses": addresses, "nodeInfo": info } }))
}

/// The Lease that w1's kubelet renews.
fn heartbeat(renewed: &str) -> Value {
    json!({
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": { "namespace": "kube-node-lease", "name": "w1" },
        "spec": { "renewTime": renewed },
    })
}

fn cluster_of(objects: impl IntoIterator<Item = Value>) -> Scenario {
    Scenario { objects: objects.into_iter().collect(), ..Scenario::default() }
}

/// Compares the reports and any write to the API. The probes are left out.
async fn check(mut scenario: Scenario, machines: &[Machine], expected: &str) {
    scenario.replies.extend(machines.iter().map(|machine| machine.examination()));
    scenario.replies.extend(preflight_replies());
    let cluster = TestCluster::new(scenario);
    let options = options();
    let resources = HeldResources::default();
    let scale = Scale::new(cluster.snapshot(), &options, &resources);
    let plans = plan(&cluster, &scale, machines).await;
    let joining = plans.iter().filter(|plan| plan.join.is_some());
    let names = Vec::from_iter(joining.map(|plan| plan.worker.name.as_str()));
    cluster.record_end(&format!("joins [{}]", names.join(", ")));
    let mut lines = cluster.finish().await;
    lines.retain(|line| !line.contains(" $ "));
    assert_lines(&lines, expected);
}

#[tokio::test(start_paused = true)]
async fn a_new_machine_is_joined_and_a_joined_one_is_left_alone() {
    let expected = "
        w1 is joined
        w2 is new
        w1 ok: preflight
        w2 ok: preflight
        after 0 s: joins [w2]";
    check(cluster_of([node_of(W1)]), &[Machine { membership: JOINED_AS_W1, ..W1 }, W2], expected)
        .await;
}

#[tokio::test(start_paused = true)]
async fn a_join_that_left_no_node_is_done_again() {
    let machine = Machine { membership: &[("ca", CA), ("joining", "")], ..W1 };
    let expected = "
        w1 is half-joined
        w1 ok: preflight
        after 0 s: joins [w1]";
    check(Scenario::default(), &[machine], expected).await;
}

#[tokio::test(start_paused = true)]
async fn a_machine_of_another_cluster_is_refused() {
    let machine = Machine { membership: &[("kubeconfig", ""), ("ca", OTHER_CA)], ..W1 };
    let expected = "
        w1 is foreign
        w2 is new
        w1 failed: preflight
        | it belongs to another cluster: its CA differs from this cluster's. To take it from \
            there, use `muster move`, or run `kubeadm reset` on it
        w2 ok: preflight
        after 0 s: joins [w2]";
    check(Scenario::default(), &[machine, W2], expected).await;
}

#[tokio::test(start_paused = true)]
async fn a_copy_of_a_joined_machine_is_refused() {
    let copy = Machine { membership: JOINED_AS_W1, machine_id: W1.machine_id, ..W2 };
    let expected = "
        w2 is cloned
        w2 failed: preflight
        | it holds the credentials of the Node w1, which is another machine; if it is a copy of \
            that one, run `kubeadm reset` on it
        after 0 s: joins []";
    check(cluster_of([node_of(W1)]), &[copy], expected).await;
}

#[tokio::test(start_paused = true)]
async fn two_new_machines_with_one_machine_id_are_both_refused() {
    let expected = "
        w1 is new
        w2 is new
        w1 failed: preflight
        | duplicate machine id: w2 also has id1. If this is a copy of that machine, delete its \
            /etc/machine-id and run systemd-machine-id-setup
        w2 failed: preflight
        | duplicate machine id: w1 also has id1. If this is a copy of that machine, delete its \
            /etc/machine-id and run systemd-machine-id-setup
        after 0 s: joins []";
    check(Scenario::default(), &[W1, Machine { machine_id: W1.machine_id, ..W2 }], expected).await;
}

#[tokio::test(start_paused = true)]
async fn a_new_machine_with_the_address_of_a_ready_node_is_refused() {
    let expected = "
        w2 is new
        w2 failed: preflight
        | duplicate address: the Node w1 also has 192.0.2.1
        after 0 s: joins []";
    check(cluster_of([node_of(W1)]), &[Machine { address: W1.address, ..W2 }], expected).await;
}

#[tokio::test(start_paused = true)]
async fn a_blank_machine_takes_over_a_node_whose_kubelet_is_silent() {
    let objects = [node_of(W1), heartbeat("2020-01-02T03:04:05.000000Z")];
    let expected = "
        w1 is reimaged
        w1 waits for a heartbeat from the Node w1
        w1 ok: preflight
        after 13 s: joins [w1]";
    check(cluster_of(objects), &[W1], expected).await;
}

#[tokio::test(start_paused = true)]
async fn a_blank_machine_takes_over_a_long_dead_node_at_once() {
    let objects = [with(node_of(W1), ready(false)), heartbeat("2020-01-02T03:04:05.000000Z")];
    let expected = "
        w1 is reimaged
        w1 ok: preflight
        after 0 s: joins [w1]";
    check(cluster_of(objects), &[W1], expected).await;
}

#[tokio::test(start_paused = true)]
async fn a_blank_machine_with_the_name_of_a_live_node_is_refused() {
    let renewal = Incident::Put(heartbeat("2020-01-02T03:04:15.000000Z"));
    let scenario = Scenario {
        incidents: vec![("w1 waits for a heartbeat from the Node w1", renewal)],
        ..cluster_of([node_of(W1), heartbeat("2020-01-02T03:04:05.000000Z")])
    };
    let expected = "
        w1 is reimaged
        w1 waits for a heartbeat from the Node w1
        w1 failed: preflight
        | duplicate node name: the Node w1 is a live machine at 192.0.2.1
        after 0 s: joins []";
    check(scenario, &[Machine { host: "w1", ..W2 }], expected).await;
}

#[tokio::test(start_paused = true)]
async fn a_control_plane_host_is_not_joined_as_a_worker() {
    let expected = "
        cp2 is new
        cp2 failed: preflight
        | it is a control-plane host that has not joined; scale joins workers only
        after 0 s: joins []";
    check(Scenario::default(), &[Machine { host: "cp2", ..W1 }], expected).await;
}

#[tokio::test(start_paused = true)]
async fn all_that_is_wrong_with_a_machine_is_reported_together() {
    let findings = Reply::to("check the host", &["API_ADDRESSES="])
        .field("space", "102400 /var/lib/kubelet")
        .field("api-unreachable", "Connection refused")
        .field("port-taken", "");
    let expected = "
        w1 is new
        w1 failed: preflight
        | the disk for /var/lib/kubelet has 100 MB free, and needs 1024 MB
        | it cannot reach the API server at https://192.0.2.100:6443/: Connection refused
        | port 10250 is in use, so some other kubelet runs on it
        after 0 s: joins []";
    check(Scenario { replies: vec![findings], ..Scenario::default() }, &[W1], expected).await;
}
