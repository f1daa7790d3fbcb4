//! `muster move`.

use serde_json::json;

use crate::support::Site;

#[test]
fn smoke_a_worker_leaves_one_cluster_and_is_ready_in_the_other() {
    let site = Site::new(&["cp2", "w1"]);
    site.run(&["cluster", "cp2"]);
    site.list_in_inventory(&["[kube_control_plane]", "cp2", "[etcd]", "cp2", "[kube_node]", "w1"]);
    site.write("new.ini", &site.read("inventory.ini"));
    site.list_in_inventory(&["[kube_control_plane]", "cp1", "[etcd]", "cp1", "[kube_node]", "w1"]);
    site.scale(&[]).exits(0);

    site.run_muster("move w1 --to new.ini -y").exits(0);
    assert!(site.node("w1").is_none());
    assert_eq!(site.on("cp2", "kubectl get node w1 --no-headers | awk '{ print $2 }'"), "Ready");
}

#[test]
fn workers_move_to_another_cluster_through_an_interruption_and_one_moves_back() {
    let site = Site::new(&["cp2", "w1", "w2"]);
    site.run(&["cluster", "cp2"]);
    site.list_in_inventory(&["[kube_control_plane]", "cp2", "[etcd]", "cp2", "[kube_node]", "w1"]);
    site.write("new.ini", &site.read("inventory.ini"));
    site.list_in_inventory(&[
        "[kube_control_plane]",
        "cp1",
        "[etcd]",
        "cp1",
        "[kube_node]",
        "w1",
        "w2",
    ]);
    site.scale(&[]).exits(0);
    site.deploy(
        "Deployment",
        "web",
        json!({ "nodeName": "w2", "volumes": [{ "name": "data", "emptyDir": {} }] }),
    );
    site.wait_for_pods_on("web", &["w2"]);
    let ready_in_new_cluster = || {
        site.on(
            "cp2",
            "kubectl get nodes --no-headers | awk '$2 == \"Ready\" { print $1 }' | xargs",
        )
    };

    let before = site.invocation_ids("w1");
    site.run_muster("move w1 --to new.ini").exits(1).prints("--yes");
    site.run_muster("move w1 --to inventory.ini -y").exits(1).prints("the same CA");
    site.write(
        "other.ini",
        &site.read("new.ini").replace(&site.address("w1"), &site.address("w2")),
    );
    site.run_muster("move w1 --to other.ini -y").exits(2).fails("w1", &["another machine"]);
    site.run_muster("move w1 --to new.ini -y -e minimal_node_memory_mb=9999999")
        .exits(2)
        .fails("w1", &["MB of memory"]);
    site.run_muster(&format!("move w1 --to new.ini -y -e runc_binary_checksum=sha256:{:064}", 0))
        .exits(2)
        .fails("w1", &["wrong checksum"]);
    site.run_muster("move w1 w2 --to new.ini -y").exits(2).fails("w2", &["--delete-emptydir-data"]);
    site.run_muster("move w1 --to new.ini --check")
        .exits(0)
        .prints("to be joined as the Node w1")
        .prints("delete the Node w1");
    assert!(
        site.invocation_ids("w1") == before
            && site.is_ready("w1")
            && !site.is_cordoned("w1")
            && ready_in_new_cluster() == "cp2"
    );
    site.kubectl("delete deployment web");
    site.wait_for_pods_on("web", &[]);

    let mut running = site.start("move w1 w2 --to new.ini -y");
    running.until_task("join the cluster");
    running.signal("KILL");
    running.finish();
    assert!(site.node("w1").is_none() && site.is_ready("w2"));
    site.scale(&[]).exits(0).has_state("w1", "removed").changes_nothing();

    site.run_muster("move w1 w2 --to new.ini -y").exits(0).prints("does not list w2");
    assert!(
        ready_in_new_cluster() == "cp2 w1 w2"
            && site.node("w1").is_none()
            && site.node("w2").is_none()
    );
    site.run_muster("move w1 w2 --to new.ini -y").exits(0).changes_nothing();
    site.scale(&[])
        .exits(0)
        .has_state("w1", "removed")
        .has_state("w2", "removed")
        .changes_nothing();
    site.scale(&["--rejoin", "w1"]).exits(2).has_state("w1", "foreign");

    site.fetch_kubeconfig();
    site.write("inventory.ini", &site.read("new.ini"));
    site.run_muster("move w1 --to-kubeconfig admin.conf -y").exits(0);
    assert!(
        ready_in_new_cluster() == "cp2 w2" && site.is_ready("w1") && site.lock_holder().is_empty()
    );
    site.assert_runs_a_pod("w1");
}

#[test]
fn a_move_waits_for_replacements_and_stops_when_the_old_cluster_has_no_room() {
    let site = Site::new(&["cp2", "w1", "w2", "w3", "w4"]);
    site.run(&["cluster", "cp2"]);
    site.list_in_inventory(&[
        "[kube_control_plane]",
        "cp2",
        "[etcd]",
        "cp2",
        "[kube_node]",
        "w1",
        "w2",
        "w3",
    ]);
    site.write("new.ini", &site.read("inventory.ini"));
    site.list_in_inventory(&[
        "[kube_control_plane]",
        "cp1",
        "[etcd]",
        "cp1",
        "[kube_node]",
        "w1",
        "w2",
        "w3",
        "w4",
    ]);
    site.scale(&[]).exits(0);
    site.kubectl("cordon w4");
    site.deploy_guarded();
    site.kubectl("uncordon w4");

    let mut running = site.start("move w1 w2 w3 --to new.ini -y");
    running.until_task("reset the host");
    assert_eq!(site.guarded_ready(), 3);
    running.finish().exits(1).prints("fits on no other node").prints("--force moves them");

    assert!(site.node("w1").is_none() && site.node("w2").is_none() && site.is_ready("w3"));
    assert_eq!(site.on("cp2", "kubectl get nodes -o name | xargs"), "node/cp2 node/w1 node/w2");
    assert_eq!(site.fewest_guarded_ready(), 2);
    site.run_muster("move w3 --to new.ini -y --drain-timeout 2")
        .exits(2)
        .fails("w3", &["budget guarded"]);
    assert_eq!(site.fewest_guarded_ready(), 2);
    site.assert_no_rollout_is_left();
}
