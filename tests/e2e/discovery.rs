//! Finding the cluster.

use crate::support::{BRIDGE, Running, Site, WITH_CERTIFICATES};

#[test]
fn smoke_one_new_node_and_the_etcd_hosts_are_enough() {
    let site = Site::new(&["w1"]);
    site.list_in_inventory(&["[etcd]", "cp1", "[kube_node]", "w1"]);
    site.scale(&[WITH_CERTIFICATES]).exits(0);
    assert!(site.is_ready("w1") && site.etcd_accepts("w1"));
}

#[test]
fn a_blank_or_dead_host_listed_first_is_skipped() {
    let site = Site::new(&["blank", "dead", "w1"]);
    site.list_in_inventory(&[
        "[kube_control_plane]",
        "dead",
        "blank",
        "cp1",
        "[etcd]",
        "blank",
        "dead",
        "cp1",
        "[kube_node]",
        "w1",
    ]);
    site.run(&["stop", "dead"]);
    let before = site.fingerprint("blank");
    site.scale(&[WITH_CERTIFICATES]).exits(0).prints("skipped as a");
    assert!(site.is_ready("w1") && site.etcd_accepts("w1"));
    assert_eq!(site.fingerprint("blank"), before);
}

#[test]
fn with_no_healthy_control_plane_or_etcd_nothing_is_done() {
    let site = Site::new(&["blank", "w1"]);
    let before = site.fingerprint("w1");
    site.list_in_inventory(&["[etcd]", "blank", "[kube_node]", "w1"]);
    site.scale(&[]).exits(1).prints("--kubeconfig").fails("blank", &["admin.conf"]);
    site.fetch_kubeconfig();
    site.scale(&["--kubeconfig", "admin.conf", WITH_CERTIFICATES])
        .exits(1)
        .prints("no etcd runs on it");
    assert_eq!(site.fingerprint("w1"), before);
}

#[test]
fn an_etcd_with_another_ca_stops_the_run() {
    let site = Site::new(&["other", "w1"]);
    site.list_in_inventory(&[
        "[kube_control_plane]",
        "cp1",
        "[etcd]",
        "other",
        "[kube_node]",
        "w1",
    ]);
    site.on(
        "other",
        "curl -fsS -o /usr/local/bin/etcd http://10.78.0.1:8080/bin/etcd && chmod +x /usr/local/bin/etcd && cd /root &&
         openssl req -x509 -newkey rsa:2048 -nodes -keyout ca-key.pem -out ca.pem -subj /CN=etcd-ca &&
         systemd-run -p Type=notify etcd --data-dir /root/data --client-cert-auth --trusted-ca-file /root/ca.pem \
           --cert-file /root/ca.pem --key-file /root/ca-key.pem \
           --listen-client-urls https://127.0.0.1:2379 --advertise-client-urls https://127.0.0.1:2379",
    );
    site.scale(&[WITH_CERTIFICATES]).exits(1).prints("trust different CAs").changes_nothing();
}

#[test]
fn the_api_is_dialled_directly_where_sshd_forbids_forwarding() {
    let site = Site::with_own_cluster(&["cp1"], &["w1"]);
    site.on(
        "cp1",
        "echo AllowTcpForwarding no >/etc/ssh/sshd_config.d/closed.conf && systemctl restart ssh",
    );
    site.scale(&[]).exits(0);
    assert!(site.is_ready("w1"));
}

#[test]
fn the_cluster_s_version_overrules_the_inventory_s() {
    let site = Site::new(&["w1"]);
    site.remove("group_vars/all/mirror.yml");
    let live = site.run(&["version", "kubernetes"]);
    let path = "dl.k8s.io/release/{{kube_version}}/bin/linux/{{image_arch}}/kubelet";
    let url = &format!("kubelet_download_url=http://{BRIDGE}:8080/{path}");
    let check = site.scale(&["--check", "-e", "kube_version=v1.99.0", "-e", url]).exits(0);
    check
        .prints(&format!("is v1.99.0, but the cluster runs {live}"))
        .prints(&format!(":8080/dl.k8s.io/release/v{live}/bin/linux/amd64/kubelet"));
}

#[test]
fn a_kubeconfig_s_server_is_reached_through_a_proxy_unless_no_proxy_covers_it() {
    let site = Site::new(&["w1"]);
    site.fetch_kubeconfig();
    let proxy = format!("http://{BRIDGE}:3128");
    let is_proxied = |no_proxy: &str| {
        site.take_log("proxy-log");
        let mut command = site.scale_command(&["--check", "--kubeconfig", "admin.conf"]);
        for name in ["http_proxy", "HTTP_PROXY", "https_proxy", "no_proxy", "SSH_AUTH_SOCK"] {
            command.env_remove(name);
        }
        command.env("LAB_KEEP_ENV", "1").env("HTTPS_PROXY", &proxy).env("NO_PROXY", no_proxy);
        Running::start(command).finish().exits(0);
        site.take_log("proxy-log").contains(":6443")
    };
    assert!(!is_proxied("example.com,10.78.0.0/16"));
    assert!(is_proxied("example.com,10.79.0.0/16"));

    let with_proxy = format!("    proxy-url: {proxy}\n    server:");
    site.write("admin.conf", &site.read("admin.conf").replace("    server:", &with_proxy));
    assert!(is_proxied("*"));
}
