//! `muster control-plane add` and `remove`.
//!
//! `MUSTER_FAULT_SEED` picks other moments at which a run is killed.

use crate::support::{BRIDGE, Rng, Site, eventually, setting};

/// Whether the certificate that the API server on `host` presents has `name`.
fn presents(site: &Site, host: &str, name: &str) -> bool {
    let names = site.on(
        host,
        "openssl s_client -connect 127.0.0.1:6443 </dev/null 2>&- | openssl x509 -noout -ext subjectAltName",
    );
    names.split([',', ':', '\n']).any(|one| one == name)
}

#[track_caller]
fn assert_has_no_control_plane(site: &Site, host: &str) {
    let left = site.on(
        host,
        "pgrep -l 'kube|etcd'; find /etc/kubernetes /etc/ssl/etcd /root/.kube/config /srv/api/encryption.yaml \
         /var/lib/etcd/member -type f 2>&-; true",
    );
    assert_eq!(left, "");
    assert!(site.succeeds_on(host, "ls /var/lib/etcd/removed-*/snap/db"));
}

fn kubespray_site(control_plane: &str, workers: &[&str]) -> Site {
    let site = Site::with_own_cluster(&[control_plane, "kubespray"], workers);
    workers.iter().for_each(|worker| site.skip_packages(worker));
    site.scale(&[]).exits(0);
    site
}

#[test]
fn smoke_a_stacked_control_plane_grows_to_three_and_shrinks_again_with_no_write_lost() {
    let mut site = Site::with_own_cluster(&["cp1", "stacked"], &["w1"]);
    site.encrypt_secrets("cp1");
    site.scale(&[]).exits(0);
    site.start_writer("w1", "cp1", &site.addresses(&["cp1"]));
    site.run_muster("control-plane remove cp1 --yes").exits(1).prints("the last host");

    site.boot_blank("cp2");
    let before = [site.fingerprint("cp1"), site.fingerprint("cp2")];
    site.run_muster("control-plane add cp2 --check").exits(0).prints("add the learner cp2");
    assert_eq!([site.fingerprint("cp1"), site.fingerprint("cp2")], before);
    site.run_muster("control-plane add cp2 --log-file add.log")
        .exits(0)
        .prints("the cluster has no shared endpoint")
        .prints("controlPlaneEndpoint");
    let key = site.on("cp1", "sed -n 5p /etc/kubernetes/pki/ca.key");
    assert_eq!(site.sh(&format!("grep -rlF -e '{key}' -e c2VjcmV0LXNl . || true")), "");
    site.boot_blank("cp3");
    site.run_muster("control-plane add cp3").exits(0);
    assert_eq!(site.etcd_voters(), ["cp1", "cp2", "cp3"]);
    assert_eq!(
        site.nodes_seen_from("cp3"),
        [
            "cp1 Ready control-plane",
            "cp2 Ready control-plane",
            "cp3 Ready control-plane",
            "w1 Ready <none>"
        ]
    );
    site.assert_decrypts_secrets("cp3");
    assert_eq!(
        site.node("cp3").unwrap()["spec"]["taints"][0]["key"],
        "node-role.kubernetes.io/control-plane"
    );
    let before = site.fingerprint("cp3");
    site.run_muster("control-plane add cp3").exits(0).changes_nothing();
    assert_eq!(site.fingerprint("cp3"), before);
    site.scale(&[]).exits(0).changes_nothing().finds_no_drift();

    site.run_muster("control-plane remove cp1 --yes")
        .exits(2)
        .fails("cp1", &["the cluster's endpoint"]);
    site.run_muster("control-plane remove w1 --yes")
        .exits(2)
        .fails("w1", &["not a control-plane host"]);
    let before = site.fingerprint("cp3");
    site.run_muster("control-plane remove cp3 --check").exits(0).prints("remove the member cp3");
    assert_eq!(site.fingerprint("cp3"), before);
    site.run_muster("control-plane remove cp3").exits(1).prints("--yes goes ahead");
    site.write_through("w1", &site.addresses(&["cp3", "cp2", "cp1"]));
    for host in ["cp3", "cp2"] {
        site.run_muster(&format!("control-plane remove {host} --yes")).exits(0);
        assert_has_no_control_plane(&site, host);
        site.run_muster(&format!("control-plane remove {host} --yes")).exits(0).changes_nothing();
        site.destroy(host);
    }
    assert_eq!(site.etcd_voters(), ["cp1"]);
    assert_eq!(site.nodes_seen_from("cp1"), ["cp1 Ready control-plane", "w1 Ready <none>"]);
    site.assert_no_write_was_lost("w1", "cp1");
    assert_eq!(site.lock_holder(), "");
}

#[test]
fn a_dead_first_host_is_replaced_under_its_name_in_kubespray_s_layout() {
    let mut site = kubespray_site("cp1,cp2,cp3", &["w1"]);
    site.start_writer("w1", "cp2", &["127.0.0.1".into()]);
    let old = site.address("cp1");
    site.run(&["stop", "cp1"]);
    site.run_muster("control-plane remove cp2 --yes").exits(2).fails("cp2", &["no quorum"]);

    let inventory = site.read("inventory.ini");
    site.write("inventory.ini", &inventory.replace("\nw1 ", "\n# w1 "));
    site.run_muster("control-plane remove cp1 --yes")
        .exits(2)
        .fails("cp1", &["may know no other API server: w1"]);
    site.write("inventory.ini", &inventory);

    site.run_muster("control-plane remove cp1 --yes").exits(0).prints("wipe or destroy it");
    assert_eq!(site.proxy_servers("w1"), site.addresses(&["cp2", "cp3"]));
    let records = site.kubectl("get cm -A --field-selector metadata.namespace!=default -o yaml");
    assert!(records.contains(&format!("server: https://{}:6443", site.address("cp2"))));
    assert!(!records.contains(&old), "{records}");
    eventually("the old address is gone from the certificate", || !presents(&site, "cp3", &old));
    site.scale(&["--limit", "w1"]).exits(0).finds_no_drift();

    site.destroy("cp1");
    site.boot_blank("cp1");
    site.run_muster("control-plane add cp1").exits(0);
    assert_eq!(site.proxy_servers("w1"), site.addresses(&["cp2", "cp3", "cp1"]));
    assert_eq!(site.etcd_voters(), ["etcd1", "etcd2", "etcd3"]);
    for host in ["cp1", "cp2", "cp3"] {
        let flag = site.on(host, "pgrep -a kube-apiserver | grep -o -- '--etcd-servers=[^ ]*'");
        assert!(flag.contains(&site.address("cp1")) && !flag.contains(&old), "{host}: {flag}");
        eventually("the new address is in the certificate", || {
            presents(&site, host, &site.address("cp1"))
        });
    }
    site.assert_no_write_was_lost("w1", "cp1");
    site.run_muster("control-plane add cp1").exits(0).changes_nothing();
    site.boot_blank("w2");
    site.scale(&[]).exits(0).finds_no_drift();
    site.assert_no_rollout_is_left();
}

#[test]
fn behind_a_load_balancer_a_dead_first_host_is_replaced_at_its_address() {
    let site = Site::with_own_cluster(&["cp1,cp2,cp3", "stacked"], &["w1"]);
    site.scale(&[]).exits(0);
    site.start_writer("w1", "cp2", &[BRIDGE.into()]);
    site.on(
        "cp3",
        &format!(
            "mkdir /etc/keepalived; echo 'virtual_ipaddress {{ {BRIDGE} }}' >/etc/keepalived/a.conf"
        ),
    );
    site.run_muster("control-plane remove cp3 --yes")
        .exits(2)
        .fails("cp3", &["no other control-plane host is set up"]);
    site.run(&["reimage", "cp1"]);
    site.run_muster("control-plane add cp1").exits(2).fails("cp1", &["control-plane remove cp1"]);
    site.run_muster("control-plane remove cp1 --yes").exits(0);
    assert_eq!(site.etcd_voters(), ["cp2", "cp3"]);
    site.run_muster("control-plane add cp1").exits(0).prints("to the load balancer behind");
    assert_eq!(site.etcd_voters(), ["cp1", "cp2", "cp3"]);
    assert!(site.on("cp1", "grep server: /etc/kubernetes/admin.conf").contains(BRIDGE));
    site.assert_no_write_was_lost("w1", "cp1");
    site.run_muster("certs renew --all --limit cp1").exits(0);
}

#[test]
fn a_dead_host_that_is_the_only_endpoint_is_replaced_only_at_its_address() {
    let mut site = Site::with_own_cluster(&["cp1", "stacked", "LAB_KUBE=1.30"], &["w1"]);
    site.scale(&[]).exits(0);
    for host in ["cp2", "cp3"] {
        site.boot_blank(host);
        site.run_muster(&format!("control-plane add {host}")).exits(0);
    }
    site.run(&["stop", "cp1"]);
    site.run_muster("control-plane remove cp1 --yes")
        .exits(2)
        .fails("cp1", &["give its address to a blank machine"]);
    site.run(&["reimage", "cp1"]);
    site.run_muster("control-plane remove cp1 --yes").exits(0);
    site.run_muster("control-plane add cp1").exits(0);
    eventually("the worker is back", || site.is_ready("w1"));
    site.assert_runs_a_pod("w1");
    // kubeadm must accept the hosts that muster made.
    site.write_inventory_for("1.31");
    site.run_muster("upgrade --yes").exits(0);
    assert_eq!(site.kubelet_of("cp3"), "v1.31.4");
}

#[test]
fn with_a_stacked_etcd_each_run_goes_on_from_where_the_last_was_killed() {
    let mut site = Site::with_own_cluster(&["cp1", "stacked"], &[]);
    let mut rng = Rng(setting("MUSTER_FAULT_SEED", 1));
    site.boot_blank("cp2");
    let moments = [
        ("install binaries", 1500),
        ("copy the keys and files of cp1", 100),
        ("issue its certificates", 1000),
        ("join etcd", 300),
        ("start the kubelet", 500),
        ("promote its etcd member", 3000),
        ("wait for its control plane", 3000),
    ];
    site.kill_at("control-plane add cp2", &moments, &mut rng);
    site.run_muster("control-plane add cp2").exits(0);
    assert_eq!(site.etcd_voters(), ["cp1", "cp2"]);
    assert_eq!(site.nodes_seen_from("cp2"), ["cp1 Ready control-plane", "cp2 Ready control-plane"]);

    let moments = [("stop its control plane", 1000), ("leave etcd", 300), ("reset the host", 500)];
    site.kill_at("control-plane remove cp2 --yes", &moments, &mut rng);
    site.run_muster("control-plane remove cp2 --yes").exits(0);
    assert_has_no_control_plane(&site, "cp2");
    assert_eq!(site.etcd_voters(), ["cp1"]);
    assert_eq!(site.nodes_seen_from("cp1"), ["cp1 Ready control-plane"]);

    // The host that was reset can come back.
    site.run_muster("control-plane add cp2").exits(0);
    assert_eq!(site.etcd_voters(), ["cp1", "cp2"]);
}

#[test]
fn with_an_external_etcd_each_run_goes_on_from_where_the_last_was_killed() {
    let mut site = kubespray_site("cp1", &["w1"]);
    let mut rng = Rng(setting("MUSTER_FAULT_SEED", 1));
    site.start_writer("w1", "cp1", &["127.0.0.1".into()]);
    site.boot_blank("cp2");
    let moments = [
        ("start the kubelet", 1000),
        ("update the files that name the API servers", 50),
        ("update its API proxy", 1000),
        ("join etcd", 2000),
        ("update its etcd endpoints", 5000),
    ];
    site.kill_at("control-plane add cp2", &moments, &mut rng);
    site.run_muster("control-plane add cp2").exits(0);
    assert_eq!(site.proxy_servers("w1"), site.addresses(&["cp1", "cp2"]));
    assert_eq!(site.etcd_voters(), ["etcd1", "etcd2"]);
    site.assert_no_rollout_is_left();

    let moments = [
        ("update its etcd endpoints", 5000),
        ("leave etcd", 300),
        ("update its API proxy", 1000),
        ("stop its control plane", 1000),
    ];
    site.kill_at("control-plane remove cp1 --yes", &moments, &mut rng);
    site.run_muster("control-plane remove cp1 --yes").exits(0);
    assert_has_no_control_plane(&site, "cp1");
    site.destroy("cp1");
    assert_eq!(site.proxy_servers("w1"), site.addresses(&["cp2"]));
    assert_eq!(site.nodes_seen_from("cp2"), ["cp2 Ready control-plane", "w1 Ready <none>"]);
    site.assert_no_write_was_lost("w1", "cp2");
    site.scale(&[]).exits(0).changes_nothing().finds_no_drift();
}

#[test]
fn check_mode_shows_the_whole_change_in_kubespray_s_layout_and_makes_none() {
    let mut site = kubespray_site("cp1,cp2", &["w1"]);
    site.boot_blank("cp3");
    let state =
        || (["cp1", "cp2", "cp3", "w1"].map(|host| site.fingerprint(host)), site.lock_holder());
    // kubectl writes its cache on its first use.
    site.lock_holder();
    let before = state();
    site.run_muster("control-plane add cp3 --check")
        .exits(0)
        .prints("create /etc/kubernetes/ssl/ca.key")
        .prints("update /etc/nginx/nginx.conf")
        .prints("join etcd as the learner etcd3");
    site.run_muster("control-plane remove cp1 --check")
        .exits(0)
        .prints("remove the member etcd1")
        .prints("kube-public/cluster-info")
        .prints("delete the Node cp1");
    site.sh("age-keygen | age-keygen -y >key.pub");
    site.run_muster("backup --check --output new/ --recipient key.pub --keep 1")
        .exits(0)
        .prints("write new/");
    assert!(!site.file("new").exists());
    assert!(state() == before);
}
