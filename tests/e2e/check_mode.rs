//! The mistakes that `--check` finds. The run finds the same ones.

use muster_events::Status;

use crate::support::{BRIDGE, Site, WITH_CERTIFICATES};

#[test]
fn smoke_a_misspelt_or_unimplemented_variable_is_named_with_its_line() {
    let site = Site::new(&["w1"]);
    site.write(
        "host_vars/w1.yml",
        "kube_proxy_scheduler: lc\nnode_tains: ['a=b:NoSchedule']\nntp_enabled: true\nrack: 7",
    );
    for args in [&["--check"][..], &[]] {
        let outcome = (site.scale(args).exits(2).changes_nothing())
            .fails("w1", &["w1.yml:2", "did you mean `node_taints`?"])
            .fails("w1", &["ntp_enabled (", "w1.yml:3) is not supported"]);
        assert_eq!(outcome.messages("w1", Status::Failed).len(), 2);
    }
    site.scale(&["--check", "-e", "muster_own_variables=node_tains,ntp_enabled"]).exits(0);
}

#[test]
fn a_download_that_would_fail_fails_the_check_with_the_run_s_message() {
    let hosts = ["missing", "blocked", "pushed", "pushed-missing"];
    let site = Site::new(&hosts);
    let absent = format!("runc_download_url: http://{BRIDGE}:8080/absent");
    site.write("host_vars/missing.yml", &absent);
    site.write("host_vars/pushed.yml", "download_localhost: true");
    site.write("host_vars/pushed-missing.yml", &format!("download_localhost: true\n{absent}"));
    for host in ["blocked", "pushed"] {
        site.on(host, "iptables -A OUTPUT -p tcp --dport 8080 -j REJECT");
    }
    let before = hosts.map(|host| site.fingerprint(host));

    let check = (site.scale(&["--check"]).exits(2))
        .fails("missing", &["runc from", "/absent", "404", "correct runc_download_url"])
        .fails("pushed-missing", &["runc from", "404", "correct runc_download_url"])
        .fails("blocked", &["containerd from", "Failed to connect", "download_localhost: true"]);

    assert_eq!(check.messages("pushed", Status::Failed), [""; 0]);
    assert_eq!(hosts.map(|host| site.fingerprint(host)), before);
    assert!(!site.file(".cache").exists());
    let run = site.scale(&["-l", "missing,pushed-missing"]).exits(2);
    for host in ["missing", "pushed-missing"] {
        assert_eq!(check.messages(host, Status::Failed), run.messages(host, Status::Failed));
    }
}

#[test]
fn a_registry_that_cannot_be_reached_or_logged_in_to_is_named_with_the_pause_image() {
    let site = Site::new(&["w1"]);
    let check = |variables: &str| {
        site.write("host_vars/w1.yml", variables);
        site.scale(&["--check"])
    };
    for port in [5002, 5003] {
        let cause = format!(
            "the pause image {BRIDGE}:{port}/pause:3.10.1 from the registry {BRIDGE}:{port}"
        );
        check(&Site::private_registry(port, None))
            .exits(2)
            .diagnoses("w1", [&cause, "wants a login", "containerd_registry_auth"]);
        check(&Site::private_registry(port, Some("wrong")))
            .exits(2)
            .diagnoses("w1", [&cause, "refuses the login", "containerd_registry_auth"]);
        check(&Site::private_registry(port, Some("pull-pa55word"))).exits(0);
    }
    check("pod_infra_image_tag: absent")
        .exits(2)
        .diagnoses("w1", ["pause:absent", "has no such image", "push"]);
    check(&format!("http_proxy: http://{BRIDGE}:9\nno_proxy: localhost"))
        .exits(2)
        .diagnoses("w1", ["cannot pull the pause image", "through the proxy", "w1.yml:1"]);

    site.on("w1", "iptables -A OUTPUT -p tcp --dport 5000 -j REJECT");
    let blocked =
        ["cannot pull the pause image", "Failed to connect", "containerd_registries_mirrors"];
    check("").exits(2).diagnoses("w1", blocked);
    site.scale(&[]).exits(2).changes_nothing().diagnoses("w1", blocked);
}

#[test]
fn a_blocked_way_to_the_api_etcd_or_the_kubelet_is_found() {
    let site = Site::new(&["api", "user", "kubelet"]);
    // Without `ip`, the kubelet's address follows from the host having only one.
    site.list_in_inventory(&[
        "[kube_control_plane]",
        "cp1",
        "[kube_node]",
        "api",
        "user",
        "kubelet",
    ]);
    site.on("api", "iptables -A OUTPUT -p tcp --dport 6443 -j REJECT");
    site.on("user", "iptables -A OUTPUT -p tcp --dport 2379 -j DROP");
    site.on("kubelet", "iptables -A INPUT -p tcp --dport 10250 -j DROP");

    (site.scale(&["--check", WITH_CERTIFICATES]).exits(2))
        .fails("api", &["cannot reach the API server at"])
        .fails(
            "user",
            &[&format!("needs etcd, and cannot reach it at {}:2379", site.address("cp1"))],
        )
        .fails("kubelet", &["cp1 cannot reach port 10250"]);

    site.scale(&["--check", "-l", "user"]).exits(0);
}

#[test]
fn a_plan_shows_the_hosts_with_the_same_changes_together() {
    let workers = ["w1", "w2", "w3", "w4"];
    for new_site in [Site::new, Site::kubespray] {
        let site = new_site(&workers);
        let output = site
            .muster(&["scale", "-i", "inventory.ini", "--check", WITH_CERTIFICATES])
            .output()
            .unwrap();
        let plan = String::from_utf8(output.stdout).unwrap();
        println!("{plan}");
        assert!(output.status.success());
        let changes: Vec<_> = plan.lines().filter(|line| line.starts_with("changed: ")).collect();
        assert!(
            changes.len() > 5 && changes.iter().all(|line| line.contains("[w1..w4]")),
            "{plan}"
        );
    }
}
