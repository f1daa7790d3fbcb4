//! Joined nodes that differ from the inventory.

use muster_events::{Kind, Status};

use crate::support::{BRIDGE, Site};

const WORKERS: [&str; 3] = ["w1", "w2", "w3"];

#[test]
fn drift_is_reported_and_fixed_only_on_request_in_batches_up_to_the_first_failure() {
    let site = Site::kubespray(&WORKERS);
    WORKERS.iter().for_each(|host| site.skip_packages(host));
    site.scale(&[]).exits(0);
    site.write(
        "group_vars/kube_node.yml",
        "kubelet_max_pods: 50\nnode_labels: {rack: r2}\nnode_taints: ['a=b:PreferNoSchedule']",
    );
    site.on(
        "w3",
        "sed -i 's/^eventRecordQPS.*/eventRecordQPS: 1/' /etc/kubernetes/kubelet-config.yaml; \
         rm /etc/containerd/certs.d/*/hosts.toml",
    );
    let state = || (WORKERS.map(|host| site.fingerprint(host)), site.api_writes());
    let before = state();

    let report = site.scale(&[]).exits(0).changes_nothing();
    for words in ["maxPods: 110 -> 50", "label rack=r2", "taint a=b:PreferNoSchedule"] {
        assert!(report.drift("w1").contains(words), "{}", report.drift("w1"));
    }
    assert!(
        report.drift("w3").contains("eventRecordQPS: 1 -> 50")
            && report.drift("w3").contains("hosts.toml")
    );
    assert!(!report.drift("w1").contains("eventRecordQPS"));
    site.scale(&["--fix-drift", "--check"]).exits(0).prints("restart kubelet.service");
    assert_eq!(state(), before);

    site.write("host_vars/w2.yml", "kubelet_custom_flags: [--no-such-flag]");
    let untouched = site.fingerprint("w3");
    let stopped =
        site.scale(&["--fix-drift"]).exits(2).fails("w2", &["unknown flag: --no-such-flag"]);
    let pods = |node| site.node(node).unwrap()["status"]["capacity"]["pods"].clone();
    assert_eq!(WORKERS.map(pods), ["50", "110", "110"]);
    assert_eq!(
        (site.fingerprint("w3"), stopped.messages("w3", Status::Skipped).len()),
        (untouched, 1)
    );
    assert!(!site.succeeds_on("w2", "grep no-such-flag /etc/kubernetes/kubelet.env"));
    site.assert_runs_a_pod("w2");

    site.remove("host_vars/w2.yml");
    let containerd = || site.on("w2", "systemctl show -p InvocationID containerd");
    let started = (site.invocation_ids("w1"), containerd());
    let fixed = site.scale(&["--fix-drift", "--batch-size", "2"]).exits(0);
    let batches = fixed
        .events
        .iter()
        .filter(|event| matches!(event, Kind::PhaseStarted { phase } if phase.contains("batch")));
    assert_eq!((batches.count(), WORKERS.map(pods)), (1, ["50"; 3].map(Into::into)));
    assert_eq!((site.invocation_ids("w1"), containerd()), started);
    assert_eq!(site.node("w3").unwrap()["spec"]["taints"][0]["key"], "a");
    site.scale(&["--fix-drift"]).exits(0).changes_nothing().finds_no_drift();
}

#[test]
fn a_kubeadm_worker_s_binaries_sysctls_and_flags_are_repaired_too() {
    let site = Site::new(&["w1"]);
    site.make_untidy("w1");
    site.scale(&[]).exits(0);
    site.scale(&[]).exits(0).finds_no_drift();
    let version = site.run(&["version", "containerd2"]);
    site.write(
        "host_vars/w1.yml",
        &format!(
            "containerd_version: {version}\ncontainerd_download_url: ''\ncontainerd_archive_checksum: ''\n\
             additional_sysctl: [{{name: net.ipv4.tcp_fin_timeout, value: 17}}]\nkubelet_custom_flags: --max-pods 33"
        ),
    );
    let starts = site.invocation_ids("w1");
    let drift = site.scale(&[]).exits(0).changes_nothing().drift("w1");
    assert!(
        ["replace containerd", "tcp_fin_timeout", "max-pods"]
            .iter()
            .all(|words| drift.contains(words)),
        "{drift}"
    );
    assert_eq!(site.invocation_ids("w1"), starts);

    site.scale(&["--fix-drift"]).exits(0);

    let status = &site.node("w1").unwrap()["status"];
    assert_eq!(status["capacity"]["pods"], "33");
    assert!(status["nodeInfo"]["containerRuntimeVersion"].as_str().unwrap().contains(&version));
    assert_eq!(site.on("w1", "cat /proc/sys/net/ipv4/tcp_fin_timeout"), "17");
    site.assert_runs_a_pod("w1");
    site.scale(&[]).exits(0).changes_nothing().finds_no_drift();
}

#[test]
fn a_ready_node_out_of_reach_is_a_warning_and_new_only_does_not_contact_it() {
    let site = Site::kubespray(&["w1", "w2"]);
    ["w1", "w2"].iter().for_each(|host| site.skip_packages(host));
    site.scale(&["-l", "w1"]).exits(0);
    site.write("host_vars/w1.yml", "node_labels: {rack: r3}");
    let logins = || site.on("w1", "journalctl -u ssh | grep -c 'Accepted.* ops '");
    let before = logins();

    let outcome = site.scale(&["--new-only"]).exits(0).has_state("w1", "joined");

    assert_eq!((logins(), outcome.drift("w1").as_str()), (before, "set the label rack=r3"));
    assert!(site.is_ready("w2"));
    site.on("w1", "rm -r /home/ops/.ssh");
    let outcome = site.scale(&[]).exits(0).changes_nothing();
    assert!(outcome.messages("w1", Status::Ignored)[0].contains("its Node is Ready"));
}

#[test]
fn a_proxy_that_cannot_start_stops_the_fix_at_one_worker_and_is_rolled_back() {
    let site = Site::kubespray(&["w1", "w2"]);
    ["w1", "w2"].iter().for_each(|host| site.skip_packages(host));
    site.scale(&[]).exits(0);
    let untouched = site.fingerprint("w2");
    let haproxy = "--extra-vars=loadbalancer_apiserver_type=haproxy";

    site.scale(&[
        "--fix-drift",
        haproxy,
        "-e",
        "haproxy_image_tag=absent",
        "--ready-timeout",
        "10",
    ])
    .exits(2)
    .fails("w1", &["API proxy"]);

    assert_eq!(site.fingerprint("w2"), untouched);
    assert_eq!(site.on("w1", "ls /etc/kubernetes/manifests"), "nginx-proxy.yml");
    site.assert_runs_a_pod("w1");
    site.scale(&["--fix-drift", haproxy]).exits(0);
    assert!(site.succeeds_on("w2", "pgrep -x haproxy && ! pgrep -x nginx"));
    site.scale(&[haproxy]).exits(0).finds_no_drift();
}

#[test]
fn what_other_releases_write_differently_is_no_drift() {
    let site = Site::kubespray(&["w1", "w2"]);
    for host in ["w1", "w2"] {
        site.skip_packages(host);
        site.on(
            host,
            "mkdir -p /etc/dhcp; echo 'request subnet-mask, routers;' >/etc/dhcp/dhclient.conf",
        );
    }
    // The inventory gives only SSH addresses, and names a load balancer that the local proxy
    // replaces.
    site.list_in_inventory(&["[kube_control_plane]", "cp1", "[kube_node]", "w1", "w2"]);
    site.remove("group_vars/all/no-addons.yml");
    site.write(
        "group_vars/kube_node.yml",
        &format!(
            "http_proxy: http://{BRIDGE}:3128\nadditional_no_proxy: {BRIDGE}\nloadbalancer_apiserver_localhost: true\n\
             loadbalancer_apiserver: {{address: 10.78.0.99, port: 6443}}\napiserver_loadbalancer_domain_name: localhost"
        ),
    );
    site.scale(&[]).exits(0);
    site.scale(&[]).exits(0).finds_no_drift();
    assert!(!site.succeeds_on("w1", "grep 10.78.0.99 /etc/hosts"));

    site.on(
        "w1",
        r#"cd /etc; sed -i '/^supersede/{s/"//g; s/,/, /g}' dhcp/dhclient.conf
        sed -i 's/,w2,/,its-own-host-name,/' systemd/system/containerd.service.d/http-proxy.conf
        systemctl daemon-reload; systemctl restart containerd"#,
    );
    site.scale(&["-e", "ntp_enabled=true"]).exits(0).finds_no_drift();
    site.scale(&["--fix-drift", "-e", "containerd_bin_dir=/usr/bin"])
        .exits(2)
        .changes_nothing()
        .fails("w1", &["containerd_bin_dir"]);
}
