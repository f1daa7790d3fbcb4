//! Joining workers with `muster scale`.

use serde_json::{Value, json};

use crate::support::{BRIDGE, Site, WITH_CERTIFICATES, eventually};

#[test]
fn smoke_three_workers_join_and_a_second_run_changes_nothing() {
    let workers = ["w1", "w2", "w3"];
    let all_hosts = ["cp1", "w1", "w2", "w3"];
    let site = Site::new(&workers);
    let tokens = site.tokens();
    let control_plane = site.fingerprint("cp1");

    let first = site.scale(&[WITH_CERTIFICATES]).exits(0);
    for worker in workers {
        assert!(!site.succeeds_on(worker, "command -v python3 || command -v python"));
        assert!(site.is_ready(worker) && site.etcd_accepts(worker), "{worker}");
        assert!(!first.changes(worker).is_empty());
        assert!(
            !site.succeeds_on(
                worker,
                "ls /run/muster* || ls /etc/kubernetes/bootstrap-kubelet.conf"
            )
        );
    }
    assert_eq!((site.tokens(), site.fingerprint("cp1")), (tokens, control_plane));
    site.assert_runs_a_pod("w2");

    let before = (all_hosts.map(|host| site.fingerprint(host)), site.api_writes());
    let second =
        site.scale(&[WITH_CERTIFICATES]).exits(0).changes_nothing().has_state("w1", "joined");
    assert_eq!(Vec::from_iter(second.recap().iter().map(|host| &host.host)), all_hosts);
    assert_eq!((all_hosts.map(|host| site.fingerprint(host)), site.api_writes()), before);

    let plain = site.muster(&["scale", "-i", "inventory.ini"]).output().unwrap();
    let plain = String::from_utf8(plain.stdout).unwrap();
    assert_eq!(
        plain.split_once("PLAY RECAP").unwrap().1.matches(" changed=0 ").count(),
        4,
        "{plain}"
    );
}

#[test]
fn smoke_check_mode_shows_the_real_plan_and_touches_nothing() {
    let site = Site::new(&["w1"]);
    site.write("host_vars/w1.yml", "node_labels: {rack: r1}\nnode_taints: ['a=b:NoSchedule']");
    let state = || (site.fingerprint("cp1"), site.fingerprint("w1"), site.api_writes());
    site.take_log("http-log");
    let before = state();

    let check = site.scale(&["--check", "--diff", WITH_CERTIFICATES]).exits(0);
    assert_eq!(state(), before);
    let requests = site.take_log("http-log");
    let fetches_nothing = |line: &str| line.contains(" HEAD ") || line.ends_with(" 206 1");
    assert!(requests.lines().all(fetches_nothing), "{requests}");
    assert!(site.node("w1").is_none());
    let config = check
        .results()
        .flat_map(|result| &result.diffs)
        .find(|diff| diff.path.ends_with("config.toml"));

    let real = site.scale(&[WITH_CERTIFICATES]).exits(0);
    assert_eq!(check.changes("w1"), real.changes("w1"));
    assert_eq!(config.unwrap().after.trim(), site.on("w1", "cat /etc/containerd/config.toml"));
    assert!(real.results().all(|result| result.diffs.is_empty()));
}

#[test]
fn smoke_taints_hold_from_registration_and_labels_are_set() {
    let site = Site::new(&["w1"]);
    site.write(
        "group_vars/k8s_cluster.yml",
        "node_taints: ['dedicated=gpu:NoSchedule']\n\
         node_labels: {node-role.kubernetes.io/gpu: '', host: '{{ ansible_hostname }}'}",
    );
    // The inventory has the legacy group names and no k8s_cluster, whose variables must still
    // apply.
    site.list_in_inventory(&["[kube-master]", "cp1", "[kube-node]", "w1"]);
    let selector = r#"{"spec":{"nodeSelector":{"kubernetes.io/hostname":"w1"}}}"#;
    site.kubectl(&format!(
        "run waiting --image={BRIDGE}:5000/pause:3.10.1 --overrides='{selector}'"
    ));
    let version = site.kubectl(
        "get --raw /api/v1/nodes | grep -o '\"resourceVersion\":\"[0-9]*' | head -1 | tr -dc 0-9",
    );

    site.scale(&[]).exits(0);

    let history = format!(
        "get --raw '/api/v1/nodes?watch=1&timeoutSeconds=1&resourceVersion={version}&fieldSelector=metadata.name=w1'"
    );
    let history: Vec<Value> =
        site.kubectl(&history).lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(history[0]["type"], "ADDED");
    let taint = json!({"key": "dedicated", "value": "gpu", "effect": "NoSchedule"});
    assert!(
        history
            .iter()
            .all(|event| event["object"]["spec"]["taints"].as_array().unwrap().contains(&taint))
    );
    let labels = &site.node("w1").unwrap()["metadata"]["labels"];
    assert_eq!(
        (&labels["node-role.kubernetes.io/gpu"], &labels["host"]),
        (&json!(""), &json!("w1"))
    );

    let placed = || site.kubectl("get pod waiting -o jsonpath={.spec.nodeName}");
    assert_eq!(placed(), "");
    site.kubectl("taint node w1 dedicated-");
    eventually("the pod lands once the taint is gone", || placed() == "w1");
}

#[test]
fn stacked_etcd_signs_and_only_valid_serving_requests_are_approved() {
    let site = Site::with_own_cluster(&["cp1", "stacked", "serving-certs"], &["w1", "w2"]);
    site.list_in_inventory(&["[kube_control_plane]", "cp1", "[kube_node]", "w1", "w2"]);
    // Make the kubelet of w2 claim an address that the host does not appear to have.
    site.write(
        "host_vars/w2.yml",
        "cloud_provider: external\nkubelet_custom_flags: [--node-ip=10.78.9.9]",
    );
    site.on("w2", "ip addr add 10.78.9.9/32 dev lo");
    site.on(
        "w2",
        concat!(
            r#"printf '#!/bin/sh\n/usr/bin/ip "$@" | grep -v 10.78.9.9\n' >/usr/local/bin/ip; "#,
            "chmod +x /usr/local/bin/ip",
        ),
    );

    site.scale(&[WITH_CERTIFICATES]).exits(2).fails("w2", &["10.78.9.9", "not approved"]);

    assert!(site.is_ready("w1") && site.etcd_accepts("w1"));
    let verify = |host| {
        format!(
            "openssl s_client -verify_return_error -CAfile /etc/kubernetes/pki/ca.crt \
             -verify_ip {0} -connect {0}:10250 </dev/null",
            site.address(host)
        )
    };
    assert!(site.succeeds_on("cp1", &verify("w1")));
    assert!(!site.succeeds_on("cp1", &verify("w2")));
    assert!(
        site.kubectl("get csr | grep system:node:w2").lines().all(|line| line.ends_with("Pending"))
    );
    site.scale(&[WITH_CERTIFICATES, "-l", "w1"]).exits(0).changes_nothing();
}

#[test]
fn the_client_certificate_is_approved_where_the_cluster_does_not_do_it() {
    let site = Site::with_own_cluster(&["cp1"], &["w1"]);
    site.kubectl("delete clusterrolebinding kubeadm:node-autoapprove-bootstrap");
    site.scale(&[]).exits(0);
    assert!(site.is_ready("w1"));
    assert!(site.kubectl("get csr -o yaml").contains("MusterApproved"));
}

#[test]
fn a_worker_joined_by_hand_under_its_host_name_is_left_alone() {
    let site = Site::new(&["w1"]);
    site.run(&["join", "cp1", "w1"]);
    site.write("inventory.ini", &site.read("inventory.ini").replace("w1 ", "first-worker "));
    let before = site.fingerprint("w1");
    site.scale(&[]).exits(0).changes_nothing().has_state("first-worker", "joined");
    assert_eq!(site.fingerprint("w1"), before);
}
