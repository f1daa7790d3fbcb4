//! `muster cloud-init`, with Debian's cloud-init.

use crate::support::{Site, WITH_CERTIFICATES};

const SEED: &str = "/var/lib/cloud/seed/nocloud";

/// Reboots `host` with `user_data`, and returns what cloud-init logged.
fn boot_with(site: &Site, host: &str, user_data: &str) -> String {
    site.on_with_stdin(
        host,
        &format!(
            "rm /etc/cloud/cloud-init.disabled; mkdir -p {SEED}; \
             echo 'instance-id: {host}' >{SEED}/meta-data; cat >{SEED}/user-data"
        ),
        user_data,
    );
    assert!(
        site.on(host, &format!("cloud-init schema --config-file {SEED}/user-data"))
            .contains("Valid cloud-config")
    );
    site.run(&["reboot", host]);
    site.on(
        host,
        "timeout 150 cloud-init status --wait; grep -v ^ci-info /var/log/cloud-init-output.log",
    )
}

fn join_with_cloud_init(site: &mut Site) -> String {
    site.boot(&["up", "w1"], &[("LAB_FAMILY", "cloud")]);
    site.write(
        "group_vars/scaled.yml",
        "{node_labels: {tier: scaled}, node_taints: ['spot=yes:NoSchedule']}",
    );
    let output = site
        .muster(&["cloud-init", "-i", "inventory.ini", "--group", "scaled", "--token-ttl", "1h"])
        .output()
        .unwrap();
    let user_data = String::from_utf8(output.stdout).unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success() && stderr.contains("cannot join"), "{stderr}");

    site.on("w1", "mkdir -p /etc/containerd; echo '# mine' >/etc/containerd/config.toml");
    site.on("w1", "echo net.ipv4.ip_local_reserved_ports=9100 >/etc/sysctl.d/50-image.conf");
    let log = boot_with(site, "w1", &user_data);
    assert_eq!(site.on("w1", "cat /etc/containerd/.config.toml.before-muster"), "# mine");
    assert!(log.contains("status: done"), "{log}");
    site.kubectl("wait node/w1 --for=condition=Ready --timeout=60s");
    let node = site.node("w1").unwrap();
    assert_eq!(
        (&node["metadata"]["labels"]["tier"], &node["spec"]["taints"][0]["key"]),
        (&"scaled".into(), &"spot".into())
    );
    site.assert_runs_a_pod("w1");
    site.scale(&[]).exits(0).has_state("w1", "joined").finds_no_drift().changes_nothing();
    assert!(!site.succeeds_on(
        "w1",
        "ls /usr/local/sbin/muster-join || grep -r -e muster-unseen -e 203.0.113 /etc"
    ));
    user_data
}

fn delete_tokens(site: &Site) -> String {
    site.kubectl("-n kube-system delete secrets -l muster/for=cloud-init")
}

#[test]
fn smoke_a_machine_joins_by_itself_and_installs_only_verified_binaries() {
    let mut site = Site::new(&[]);
    let tokens = site.tokens();
    site.run_muster("cloud-init --token-ttl never --check").exits(0).prints("standing credential");
    site.run_muster(&format!("cloud-init --token-ttl 1h {WITH_CERTIFICATES}"))
        .exits(1)
        .prints("etcd client certificates");
    site.run_muster(
        r#"cloud-init --token-ttl 1h -e {"node_labels":{"node-role.kubernetes.io/a":"b"}}"#,
    )
    .exits(1)
    .prints("node-role.kubernetes.io/a");
    site.run_muster("cloud-init --token-ttl 1h --group scaled").exits(1).prints("no group scaled");
    assert_eq!(site.tokens(), tokens);

    let user_data = join_with_cloud_init(&mut site);
    assert!(user_data.len() < 16 << 10);
    site.boot(&["up", "w2"], &[("LAB_FAMILY", "cloud")]);
    let log = boot_with(&site, "w2", &user_data.replace("bin/kubeadm'", "bin/kubectl'"));
    assert!(
        log.contains("kubeadm has the wrong checksum")
            && !site.succeeds_on("w2", "ls /usr/local/bin/*"),
        "{log}"
    );
    // `scale` deletes the tokens of dead runs, but it must keep the token for cloud-init.
    site.scale(&[]).exits(0);
    assert_eq!(delete_tokens(&site).lines().filter(|line| line.contains("deleted")).count(), 1);
}

#[test]
fn in_kubespray_s_cluster_it_gets_kubespray_s_layout() {
    let mut site = Site::kubespray(&[]);
    join_with_cloud_init(&mut site);
    assert_eq!(
        site.on("w1", "sed -n 's/ *server: //p' /etc/kubernetes/kubelet.conf"),
        "https://localhost:6443"
    );
    let reserved_ports = "sysctl -n net.ipv4.ip_local_reserved_ports";
    assert_eq!(site.on("w1", reserved_ports), "9100,30000-32767");
    site.run(&["reboot", "w1"]);
    assert_eq!(site.on("w1", reserved_ports), "9100,30000-32767");
    delete_tokens(&site);
}
