//! `muster remove`.

use serde_json::json;

use crate::support::{Site, WITH_CERTIFICATES, eventually};

const FILES: &str = "find /etc /opt /usr/local /var/lib/kubelet ! -type d 2>/dev/null | sort";

#[test]
fn smoke_a_budget_blocks_a_removal_until_it_allows_and_scale_does_not_undo_it() {
    let site = Site::new(&["w1", "w2"]);
    site.on(
        "w1",
        "iptables -A INPUT -p tcp --dport 7777 -j DROP; mkdir -p /etc/kubernetes; \
         echo mine >/etc/kubernetes/notes",
    );
    let blank = site.on("w1", FILES);
    site.scale(&[WITH_CERTIFICATES]).exits(0);
    site.kubectl("cordon w2");
    site.deploy("Deployment", "web", json!({}));
    site.wait_for_pods_on("web", &["w1"]);
    site.kubectl(
        "uncordon w2; kubectl create pdb keep --selector app=web --min-available 1; \
         kubectl wait pdb/keep --for=jsonpath={.status.currentHealthy}=1",
    );
    site.on("w1", "iptables -N KUBE-TEST && iptables -A INPUT -j KUBE-TEST");
    site.on("cp1", "touch /etc/ssl/etcd/ssl/node-w1.pem /etc/ssl/etcd/ssl/node-w1-key.pem");

    site.run_muster("remove w1").exits(1).prints("--yes");
    site.run_muster("remove w1 --check")
        .exits(0)
        .prints("budget keep")
        .prints("delete the Node w1");
    assert!(!site.is_cordoned("w1"));
    site.run_muster("remove w1 --yes --drain-timeout 2")
        .exits(2)
        .fails("w1", &["default/web-", "budget keep"]);
    assert!(site.is_ready("w1") && site.nodes_running("web") == ["w1"]);

    site.kubectl("delete pdb keep");
    site.run_muster("remove w1 --yes").exits(0);
    assert!(site.node("w1").is_none());
    site.wait_for_pods_on("web", &["w2"]);
    assert_eq!(site.on("w1", FILES), blank);
    assert_eq!(
        site.on("w1", "iptables-save | grep -e ^-A -e KUBE"),
        "-A INPUT -p tcp -m tcp --dport 7777 -j DROP"
    );
    assert!(
        !site.succeeds_on("w1", "grep -x -e sleep -e kubelet -e containerd-shim /proc/[0-9]*/comm")
    );
    assert!(!site.succeeds_on("cp1", "ls /etc/ssl/etcd/ssl | grep node-w1"));

    site.run_muster("remove w1 --yes").exits(0).changes_nothing();
    site.scale(&[]).exits(0).has_state("w1", "removed").changes_nothing();
    site.scale(&["--rejoin", "w1"]).exits(0);
    site.scale(&[]).exits(0).has_state("w1", "joined");
    assert!(site.is_ready("w1") && site.lock_holder().is_empty());
}

#[test]
fn each_kind_of_loss_needs_its_own_flag_and_kubespray_s_worker_is_reset() {
    let site = Site::kubespray(&["w1"]);
    site.skip_packages("w1");
    site.scale(&[WITH_CERTIFICATES]).exits(0);
    site.deploy("Pod", "lone", json!({}));
    site.deploy("Deployment", "cache", json!({ "volumes": [{ "name": "data", "emptyDir": {} }] }));
    site.wait_for_pods_on("cache", &["w1"]);
    site.wait_for_pods_on("lone", &["w1"]);
    site.kubectl("create pdb keep --selector app=cache --min-available 1");
    site.on("w1", "echo mine >/etc/nginx/mine.conf");

    site.run_muster("remove w1 -y --force").exits(2).fails(
        "w1",
        &["--delete-unmanaged-pods): default/lone", "--delete-emptydir-data): default/cache-"],
    );
    site.run_muster("remove cp1 -y").exits(2).fails("cp1", &["muster etcd remove"]);
    assert!(!site.is_cordoned("w1"));
    site.run_muster("remove w1 -y --force --delete-unmanaged-pods --delete-emptydir-data")
        .exits(0)
        .prints("with --force");
    let left = "find /etc/kubernetes /etc/nginx /etc/ssl/etcd /etc/containerd /usr/local/bin /opt \
        /var/lib/kubelet ! -type d 2>/dev/null; true";
    assert_eq!(site.on("w1", left), "/etc/nginx/mine.conf");

    site.scale(&["--rejoin", "w1"]).exits(0).has_state("w1", "new");
    site.wait_for_pods_on("cache", &["w1"]);
}

#[test]
fn a_dead_host_is_removed_and_a_live_one_out_of_reach_is_not() {
    let site = Site::new(&["w1", "w2"]);
    site.scale(&[]).exits(0);
    site.kubectl("cordon w2");
    site.deploy("Deployment", "web", json!({ "terminationGracePeriodSeconds": 30 }));
    site.wait_for_pods_on("web", &["w1"]);
    site.kubectl("uncordon w2");
    site.write("host_vars/w2.yml", "ansible_port: 1");
    site.run_muster("remove w2 --yes").exits(2).fails("w2", &["is alive"]);

    site.run(&["stop", "w1"]);
    site.run_muster("remove w1 --yes -T 2").exits(0).prints("cannot be reached");
    assert!(site.node("w1").is_none() && site.is_ready("w2"));
    eventually("web runs on w2", || site.nodes_running("web").contains(&"w2".into()));

    // The kubelet of w1 still has credentials, so it registers again.
    site.run(&["start", "w1"]);
    eventually("w1 is back", || site.is_ready("w1"));
    site.scale(&["-l", "w1"]).exits(0).has_state("w1", "removed").prints("muster remove w1");
    site.run_muster("remove w1 --yes").exits(0);
    assert!(
        site.node("w1").is_none()
            && !site.succeeds_on("w1", "test -e /etc/kubernetes/kubelet.conf")
    );
}
