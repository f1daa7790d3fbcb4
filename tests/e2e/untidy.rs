//! Joining and removing hosts that have settings of their own.

use muster_inventory::parse_yaml_map;

use crate::support::Site;

/// Lists each of the host's configuration files, with its mode and checksum.
const SETTINGS: &str = "find /etc /opt /usr/local /usr/lib/sysctl.d -type f \
    -printf '%m %p\\n' -exec sha256sum {} + | sort";
const DUMP: &str = "containerd config dump | tr -d ' '";

/// The lines that only one of two listings has.
fn differences(left: &str, right: &str) -> Vec<String> {
    let only_in = |listing: &str, other: &str| -> Vec<String> {
        let lacking = listing.lines().filter(|line| other.lines().all(|found| found != *line));
        lacking.map(str::to_owned).collect()
    };
    [only_in(left, right), only_in(right, left)].concat()
}

#[track_caller]
fn assert_forwarding_lasts(site: &Site, host: &str) {
    for reader in ["/lib/systemd/systemd-sysctl", "sysctl --system"] {
        // A container host refuses the keys outside net, so both exit with an error.
        let script = format!(
            "echo 0 >/proc/sys/net/ipv4/ip_forward; {reader} >/dev/null 2>&1; cat /proc/sys/net/ipv4/ip_forward"
        );
        assert_eq!(site.on(host, &script), "1", "{reader}");
    }
}

#[test]
fn forwarding_stays_on_whatever_the_other_sysctl_files_say() {
    let site = Site::new(&["w1"]);
    site.make_untidy("w1");
    site.on("w1", "rm -r /etc/containerd");
    let show_host_settings =
        "cat /etc/sysctl.d/zz-hardening.conf /usr/lib/sysctl.d/zzz-vendor.conf";
    let before = site.on("w1", show_host_settings);
    let check = site.scale(&["--check"]).exits(0);
    let real = site.scale(&[]).exits(0);

    assert_forwarding_lasts(&site, "w1");
    assert_eq!(check.changes("w1"), real.changes("w1"));
    real.prints("/etc/sysctl.conf sets net.ipv4.ip_forward to 0");
    assert_eq!(site.on("w1", show_host_settings), before);
    site.scale(&[]).exits(0).changes_nothing().finds_no_drift();

    site.on(
        "w1",
        "echo net.ipv4.ip_forward=0 | tee -a /etc/sysctl.conf >/etc/sysctl.d/zzzz-later.conf",
    );
    let drift = site.scale(&[]).exits(0).changes_nothing().drift("w1");
    assert!(
        drift.contains("zzzz-later.conf sets") && drift.contains("sysctl.conf sets"),
        "{drift}"
    );
    let starts = site.invocation_ids("w1");
    site.scale(&["--fix-drift"]).exits(0);
    assert_forwarding_lasts(&site, "w1");
    assert_eq!(site.invocation_ids("w1"), starts);
    site.run(&["reboot", "w1"]);
    assert_eq!(site.on("w1", "cat /proc/sys/net/ipv4/ip_forward"), "1");
}

#[test]
fn a_machine_that_joins_by_itself_keeps_forwarding_on_too() {
    let site = Site::new(&["w1"]);
    site.make_untidy("w1");
    let output =
        site.muster(&["cloud-init", "-i", "inventory.ini", "--token-ttl", "1h"]).output().unwrap();
    let user_data =
        parse_yaml_map(&String::from_utf8(output.stdout).unwrap(), "user data").unwrap();
    let user_data = serde_json::to_value(user_data).unwrap();
    site.on_with_stdin(
        "w1",
        "cat >join && sh join",
        user_data["write_files"][0]["content"].as_str().unwrap(),
    );
    site.kubectl("-n kube-system delete secrets -l muster/for=cloud-init");

    assert_forwarding_lasts(&site, "w1");
    site.kubectl("wait node/w1 --for=condition=Ready --timeout=60s");
    site.scale(&[]).exits(0).finds_no_drift().changes_nothing();
}

#[test]
fn containerd_s_short_names_and_imports_are_respected_and_a_removal_restores_them() {
    let hosts = ["w1", "w2", "own"];
    let site = Site::new(&hosts);
    let version = site.run(&["version", "containerd2"]);
    site.write(
        "host_vars/w2.yml",
        &format!(
            "containerd_version: {version}\ncontainerd_download_url: ''\n\
             containerd_archive_checksum: ''"
        ),
    );
    // The host `own` already runs containerd, with a configuration file that its unit names.
    site.run(&["provision", "own"]);
    site.on(
        "own",
        "systemctl disable kubelet; rm /usr/local/bin/kube* /etc/systemd/system/kubelet.service
         mv /etc/containerd/config.toml /etc/containerd/own.toml
         sed -i 's/SystemdCgroup = true/SystemdCgroup = false/' /etc/containerd/own.toml
         sed -i 's|^ExecStart=.*|& --config /etc/containerd/own.toml|' /etc/systemd/system/containerd.service
         systemctl daemon-reload; systemctl restart containerd",
    );
    site.make_untidy("w1");
    site.make_untidy("w2");
    let before = hosts.map(|host| site.on(host, SETTINGS));

    site.scale(&[]).exits(0);

    for host in ["w1", "w2"] {
        let dump = site.on(host, DUMP);
        for setting in
            ["max_container_log_line_size=4242", "SystemdCgroup=true", "certs.d", "v1.zfs"]
        {
            assert!(dump.contains(setting), "{host} lacks {setting}:\n{dump}");
        }
    }
    hosts.iter().for_each(|host| site.assert_runs_a_pod(host));
    site.scale(&[]).exits(0).changes_nothing().finds_no_drift();

    site.on(
        "w1",
        "cd /etc/cni/net.d; echo {} >00-other.conf; mkdir other.d
         mv 87-site.conflist 87-site.conflist.cilium_bak",
    );
    site.on("w2", "echo '# later' >>/etc/containerd/config.toml");
    site.run_muster("remove w1 w2 own --yes")
        .exits(0)
        .prints("config.toml has been edited since the join");
    assert!(site.succeeds_on("w2", "grep -x '# later' /etc/containerd/config.toml"));
    site.on("w2", "cp /var/lib/muster/before-join/etc/containerd/config.toml /etc/containerd");
    for (host, before) in hosts.iter().zip(&before) {
        assert_eq!(differences(before, &site.on(host, SETTINGS)), [""; 0], "{host}");
    }
    assert!(!site.succeeds_on("w1", "test -e /var/lib/muster"));
    assert!(site.succeeds_on("own", "ctr -n k8s.io images ls -q | grep pause"));
}

#[test]
fn a_configuration_that_containerd_fails_with_never_stays() {
    let site = Site::new(&["w1"]);
    site.make_untidy("w1");
    let wrong_type = r#"{"muster_containerd_cri": {"enable_selinux": "perhaps"}}"#;
    let no_runtime =
        r#"{"muster_containerd_cri": {"containerd": {"default_runtime_name": "absent"}}}"#;
    let files = || site.on("w1", "cat /etc/containerd/config.toml /etc/containerd/conf.d/*");
    let before = files();
    site.scale(&["-e", no_runtime]).exits(2).fails("w1", &["without its CRI plugin", "are back"]);
    assert_eq!(files(), before);

    site.scale(&[]).exits(0);
    let before = files();
    site.scale(&["--fix-drift", "-e", wrong_type]).exits(2).fails("w1", &["containerd refuses"]);
    assert_eq!(files(), before);
    site.scale(&["--fix-drift", "-e", no_runtime])
        .exits(2)
        .fails("w1", &["without its CRI plugin"]);
    assert_eq!(files(), before);
    site.assert_runs_a_pod("w1");
}

#[test]
fn nothing_on_a_mounted_volume_is_deleted_whatever_its_path() {
    let site = Site::new(&["w1"]);
    site.on("w1", r#"mkdir "/srv/kube let"; ln -s "/srv/kube let" /var/lib/kubelet"#);
    site.scale(&[]).exits(0);
    // The kubelet is stopped, so nothing else unmounts these volumes. muster's records are removed,
    // as if an older muster had joined the host.
    site.on(
        "w1",
        r#"systemctl stop kubelet; rm -rf /var/lib/muster; echo {} >/etc/cni/net.d/00-other.conf
        mkdir -p /srv/volume/inner /srv/part /var/lib/kubelet/plugins/p; mount -t tmpfs none /srv/volume/inner
        for file in /srv/volume/data /srv/volume/inner/data /var/lib/kubelet/data /var/lib/containerd/data \
          /var/lib/kubelet/plugins/p/data; do
          echo precious >$file
        done
        for name in 'data 1' $'tab\t2' $'new\nline\n' 'back\040slash\' '*'; do
          mkdir -p "/var/lib/kubelet/pods/p/$name"; mount --rbind /srv/volume "/var/lib/kubelet/pods/p/$name"
        done
        mkdir /var/log/pods/v
        for _ in 1 2; do mount --bind --make-private /srv/volume /var/log/pods/v; done
        ln -s /srv/volume /var/lib/kubelet/pods/link; mount --bind /var/lib/kubelet/plugins/p /srv/part
        cd '/var/lib/kubelet/pods/p/data 1'; systemd-run -q --same-dir -u busy sleep 999"#,
    );
    let count_kept_files = "cat /srv/volume/data /srv/volume/inner/data '/srv/kube let/data' \
        /var/lib/containerd/data |
        grep -c precious";

    let outcome = site.run_muster("remove w1 --yes").exits(2);
    assert_eq!(site.on("w1", count_kept_files), "4");
    outcome.fails("w1", &["data 1 cannot be unmounted"]);
    site.on("w1", "systemctl stop busy");
    site.run_muster("remove w1 --yes").exits(2).fails("w1", &["is mounted at /srv/part"]);
    site.on("w1", "grep precious /srv/part/data && umount /srv/part");
    site.run_muster("remove w1 --yes").exits(0);

    assert_eq!(site.on("w1", count_kept_files), "4");
    assert_eq!(site.on("w1", "ls /var/lib/kubelet/; ls /var/lib/containerd"), "data\ndata");
    assert_eq!(site.on("w1", "ls /etc/cni/net.d"), "10-lab.conflist");
}

#[test]
fn kubespray_s_worker_keeps_three_name_servers_and_gets_its_own_resolver_back() {
    let site = Site::kubespray(&["w1", "w2"]);
    site.skip_packages("w1");
    site.skip_packages("w2");
    site.make_untidy("w1");
    site.remove("group_vars/all/no-addons.yml");
    site.write("inventory.ini", &site.read("inventory.ini").replace("w1 ", "node1 "));
    site.on("w1", "echo nameserver 127.0.0.20 >/etc/pods-resolv.conf");
    let show_host_settings =
        "cd /etc; uname -n; cat resolv.conf hosts fstab sysctl.conf crictl.yaml \
            NetworkManager/conf.d/*
        cat containerd/config.toml containerd/conf.d/*; ls sysctl.d cni/net.d; \
            systemctl is-enabled swap.target";
    let before = site.on("w1", show_host_settings);

    let joined =
        site.scale(&["-l", "node1", "-e", "kube_resolv_conf=/etc/pods-resolv.conf"]).exits(0);

    assert_eq!(
        site.on("w1", "grep -v ^# /etc/resolv.conf"),
        "domain cluster.local\nsearch default.svc.cluster.local svc.cluster.local corp.example\n\
         nameserver 10.233.0.3\nnameserver 127.0.0.11\nnameserver 127.0.0.12\n\
         options ndots:2 timeout:1 attempts:2 edns0"
    );
    joined.prints("does not use 127.0.0.13");
    assert_forwarding_lasts(&site, "w1");
    assert!(site.on("w1", DUMP).contains("max_container_log_line_size=4242"));
    site.assert_runs_a_pod("node1");

    site.scale(&[]).exits(0).finds_no_drift();
    let pod_resolver = "cat $(sed -n 's/^resolvConf: //p' /etc/kubernetes/kubelet-config.yaml)";
    assert_eq!(site.on("w2", pod_resolver), "nameserver 127.0.0.20");

    site.run_muster("remove node1 --yes").exits(0);
    assert_eq!(site.on("w1", show_host_settings), before);
    site.run_muster("remove node1 --yes").exits(0).changes_nothing();
}
