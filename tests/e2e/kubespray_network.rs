//! Clusters in kubespray's layout that are more like real ones.

use crate::support::{BRIDGE, Site, WITH_CERTIFICATES, eventually};

#[test]
fn a_pod_on_a_worker_that_had_no_cni_file_resolves_and_reaches_a_service_on_another_node() {
    let site = Site::with_own_cluster(&["cp1", "kubespray", "network"], &["w1", "w2"]);
    for worker in ["w1", "w2"] {
        site.skip_packages(worker);
        site.on(worker, "rm -r /etc/cni");
    }
    // Without this file, muster must read the network plugin, kube-proxy's mode and the DNS
    // settings from the cluster.
    site.remove("group_vars/all/no-addons.yml");
    site.scale(&[]).exits(0);

    let run = |node: &str, options: &str, script: &str| {
        let overrides = format!(r#"{{"spec":{{"nodeName":"{node}"}}}}"#);
        site.kubectl(&format!(
            "run on-{node} {options} --image={BRIDGE}:5000/busybox:lab --overrides='{overrides}' \
             --command -- sh -c '{script}'"
        ));
    };
    run("w1", "--expose --port 80", "hostname >/tmp/index.html; httpd -f -h /tmp");
    run(
        "w2",
        "--restart=Never",
        "until timeout 3 wget -qO- on-w1.default.svc.cluster.local 2>/dev/null; do sleep 1; done",
    );
    site.kubectl("wait pod/on-w2 --for=jsonpath={.status.phase}=Succeeded --timeout=120s");
    assert_eq!(site.kubectl("logs on-w2"), "on-w1");
    eventually("the host resolves it too", || site.succeeds_on("w2", "getent hosts on-w1"));
    site.scale(&[]).exits(0).changes_nothing().finds_no_drift();
}

#[test]
fn with_the_first_of_three_control_plane_and_three_etcd_hosts_down_a_worker_joins() {
    let site =
        Site::with_own_cluster(&["cp1,cp2,cp3", "etcd=etcd1,etcd2,etcd3", "kubespray"], &["w1"]);
    site.skip_packages("w1");
    site.run(&["stop", "cp1"]);
    site.run(&["stop", "etcd1"]);
    eventually("etcd has a leader again", || site.succeeds_on("cp3", "kubectl get --raw /readyz"));

    site.scale(&[WITH_CERTIFICATES])
        .exits(0)
        .prints("skipped as a control plane")
        .prints("skipped as an etcd member");

    assert!(site.is_ready("w1") && site.etcd_member_accepts("etcd3", "w1"));
    assert_eq!(site.on("w1", "grep -c '^ *server 10' /etc/nginx/nginx.conf"), "3");
    site.assert_runs_a_pod("w1");
    let status =
        site.muster(&["status", "-i", "inventory.ini", "--json", "-T", "2"]).output().unwrap();
    let status: serde_json::Value = serde_json::from_slice(&status.stdout).unwrap();
    let health: Vec<_> = status["etcd"]
        .as_array()
        .unwrap()
        .iter()
        .map(|member| member["healthy"].as_bool())
        .collect();
    assert_eq!(health, [Some(false), Some(true), Some(true)], "{status:#}");
}

#[test]
fn where_cilium_runs_root_owns_the_cni_folders() {
    let site = Site::kubespray(&["w1"]);
    site.skip_packages("w1");
    site.remove("group_vars/all/no-addons.yml");
    // A container's /sys is a folder of its own that lacks this mount point.
    site.on("w1", "mount -o remount,rw /sys && mkdir /sys/fs/bpf");
    site.deploy_idle_addon("cilium");
    let refused = site.scale(&["--check", "-e", "kube_owner=kube"]);
    let joined = site.scale(&[]);
    site.kubectl("-n kube-system delete daemonset cilium");
    joined.exits(0);
    assert_eq!(site.on("w1", "stat -c %U /opt/cni/bin /etc/cni/net.d"), "root\nroot");
    refused.exits(2).fails("w1", &["kube_owner", "Cilium can write to /opt/cni/bin only if root"]);
}
