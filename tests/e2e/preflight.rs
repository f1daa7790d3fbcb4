//! What is checked before anything changes.

use muster_events::{Kind, Status};

use crate::support::Site;

fn install_fake(site: &Site, host: &str, program: &str, script: &str) {
    let path = format!("/usr/local/bin/{program}");
    site.on_with_stdin(
        host,
        &format!("cat >{path} && chmod +x {path}"),
        &format!("#!/bin/sh\n{script}\n"),
    );
}

#[test]
fn smoke_all_errors_are_reported_before_anything_changes_and_the_valid_host_joins() {
    let bad_hosts = ["many", "twin1", "twin2", "imposter"];
    let site = Site::new(&[&bad_hosts[..], &["fit"]].concat());
    // Containers share the machine's clock, so `date` stands in for a wrong one.
    install_fake(&site, "many", "date", "exec /usr/bin/date -d '+10 minutes' \"$@\"");
    install_fake(&site, "many", "kubelet", "echo Kubernetes v1.99.0");
    site.on(
        "many",
        "iptables -A OUTPUT -p tcp --dport 6443 -j REJECT && mkdir /var/lib/kubelet && \
             mount -t tmpfs -o size=50m none /var/lib/kubelet &&
         echo MemTotal: 512000 kB >/run/meminfo && mount --bind /run/meminfo /proc/meminfo",
    );
    let id = site.on("twin1", "cat /etc/machine-id");
    site.on("twin2", &format!("echo {id} >/run/id && mount --bind /run/id /etc/machine-id"));
    site.write(
        "host_vars/twin2.yml",
        &format!("kube_override_hostname: twin1\nip: {}", site.address("twin1")),
    );
    site.on("twin1", "rm -r /run/systemd/system");
    site.write("host_vars/imposter.yml", "kube_override_hostname: cp1");
    let before = bad_hosts.map(|host| site.fingerprint(host));

    let outcome = (site.scale(&[]).exits(2))
        .fails(
            "many",
            &[
                "seconds ahead",
                "1.99.0",
                "cannot reach the API server",
                "50 MB free",
                "500 MB of memory",
            ],
        )
        .fails(
            "twin1",
            &[
                "does not run systemd",
                "duplicate node name: twin2",
                "duplicate address: twin2",
                "duplicate machine id: twin2",
            ],
        )
        .fails("twin2", &["is not one of its addresses", "duplicate node name: twin1"])
        .fails("imposter", &["the Node cp1 is a live machine"]);

    let has_status = |status: Status| {
        move |event: &Kind| match event {
            Kind::TaskFinished(result) => result.status == status,
            _ => false,
        }
    };
    assert!(
        outcome.events.iter().rposition(has_status(Status::Failed))
            < outcome.events.iter().position(has_status(Status::Changed))
    );
    assert!(bad_hosts.iter().all(|host| outcome.changes(host).is_empty()));
    assert_eq!(bad_hosts.map(|host| site.fingerprint(host)), before);
    assert!(site.is_ready("fit"));
}

#[test]
fn installed_binaries_are_reused_and_only_a_busy_runtime_s_driver_is_an_error() {
    let site = Site::new(&["idle", "busy"]);
    for host in ["idle", "busy"] {
        site.run(&["provision", host]);
        site.on(
            host,
            "sed -i 's/SystemdCgroup = true/SystemdCgroup = false/; \
             1i # mine' /etc/containerd/config.toml; systemctl restart containerd",
        );
    }
    site.on("busy", "ctr -n k8s.io run -d --null-io registry.k8s.io/pause:3.10.1 mine");
    // The file now names the right cgroup driver, but containerd still runs with the wrong one.
    site.on(
        "busy",
        "sed -i 's/SystemdCgroup = false/SystemdCgroup = true/' /etc/containerd/config.toml",
    );
    let before = site.fingerprint("busy");
    site.take_log("http-log");

    site.scale(&[])
        .exits(2)
        .fails("busy", &["cgroup driver is cgroupfs, and the kubelet's is systemd"]);

    assert_eq!(site.fingerprint("busy"), before);
    assert!(!site.take_log("http-log").contains(":8080"));
    assert!(site.succeeds_on("idle", "grep -x '# mine' /etc/containerd/config.toml"));
    site.assert_runs_a_pod("idle");
}

#[test]
fn malformed_settings_fail_their_host_with_their_file_and_line() {
    let site = Site::new(&["w1", "w2"]);
    site.write("host_vars/w1.yml", "\nnode_taints: a=b:NoSchedule");
    site.write(
        "host_vars/w2.yml",
        "kubelet_download_url: '{{ files_repo }}/kubelet'\nrunc_binary_checksum: md5:00",
    );
    (site.scale(&[]).exits(2).changes_nothing())
        .fails("w1", &["node_taints", "w1.yml:2", "must be a list"])
        .fails("w2", &["files_repo", "w2.yml:1", "md5", "w2.yml:2"]);
}

#[test]
fn a_worker_whose_kubelet_the_api_server_cannot_reach_is_a_failure() {
    let site = Site::new(&["dropping", "prohibiting", "rejecting"]);
    let firewall = |host, verb, action| {
        site.on(host, &format!("iptables -{verb} INPUT -p tcp --dport 10250 -j {action}"))
    };
    // The first rule is like ufw's, the second is like firewalld's, and the third looks like a port
    // with no listener.
    firewall("dropping", "A", "DROP");
    firewall("prohibiting", "A", "REJECT --reject-with icmp-host-prohibited");
    firewall("rejecting", "A", "REJECT");
    let before = ["dropping", "prohibiting"].map(|host| site.fingerprint(host));

    (site.scale(&[]).exits(2))
        .fails("dropping", &["cp1 cannot reach port 10250", "no answer"])
        .fails("prohibiting", &["cp1 cannot reach port 10250", "a firewall rejects it"])
        .fails("rejecting", &["the API server cannot reach its kubelet"]);
    assert_eq!(["dropping", "prohibiting"].map(|host| site.fingerprint(host)), before);

    firewall("rejecting", "D", "REJECT");
    site.write("host_vars/dropping.yml", "muster_kubelet_reachable: false");
    site.scale(&["-l", "dropping,rejecting"]).exits(0).has_state("rejecting", "half-joined");
    assert!(site.is_ready("dropping"));

    site.write(
        "open.yml",
        "- {hosts: all, gather_facts: false, tasks: [{command: iptables -F INPUT}]}",
    );
    site.scale(&["-l", "prohibiting", "--pre-join", "open.yml"]).exits(0);
}

#[test]
fn a_kernel_that_lacks_kube_proxy_s_modules_is_refused() {
    let site = Site::new(&["w1"]);
    // A container has no modules of its own, so these lists stand in for those of a minimal image.
    site.on(
        "w1",
        "mkdir -p /lib/modules/$(uname -r) && cd /lib/modules/$(uname -r) &&
         echo kernel/fs/overlayfs/overlay.ko >modules.builtin &&
         printf '%s\\n' net/nf_conntrack.ko.xz: 'net/xt_comment.ko.xz: net/xt_conntrack.ko.xz' >modules.dep",
    );
    site.scale(&["--check"]).exits(0);

    site.deploy_idle_addon("kube-proxy");
    site.kubectl(
        "-n kube-system create configmap kube-proxy --from-literal 'config.conf=mode: iptables'",
    );
    let refused = site.scale(&["--check"]);
    let forced = site.scale(&["--check", "-e", "ignore_assert_errors=true"]);
    site.kubectl("-n kube-system delete daemonset/kube-proxy configmap/kube-proxy");
    refused.exits(2).changes_nothing().fails(
        "w1",
        &["cannot load xt_conntrack, which kube-proxy needs", "cannot load br_netfilter, which"],
    );
    forced.exits(0);
}
