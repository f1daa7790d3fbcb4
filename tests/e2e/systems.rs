//! Preparing the operating system.

use crate::support::{Site, WITH_CERTIFICATES, eventually};

#[test]
fn missing_packages_come_through_apt_and_dnf() {
    let mut site = Site::new(&["debian"]);
    site.on("debian", "dpkg --remove --force-depends curl iptables");
    site.boot(&["up", "redhat"], &[("LAB_FAMILY", "redhat")]);
    site.scale(&[WITH_CERTIFICATES])
        .exits(0)
        .prints("install curl, iptables with apt-get")
        .prints("install iptables with dnf");
    site.on("debian", "dpkg -s curl iptables");
    site.on("redhat", "rpm -q iptables");
    assert!(site.is_ready("debian") && site.is_ready("redhat"));
}

#[test]
fn on_a_real_kernel_swap_modules_and_sysctls_last_across_a_reboot() {
    let mut site = Site::new(&[]);
    site.boot(&["vm", "vm1"], &[]);
    let state = || {
        site.on(
            "vm1",
            "sed 1d /proc/swaps | wc -l; grep -cE '^(overlay|br_netfilter) ' /proc/modules
             cat /proc/sys/net/ipv4/ip_forward /proc/sys/net/bridge/bridge-nf-call-iptables; \
                 stat -fc %T /sys/fs/cgroup",
        )
    };
    assert_eq!(state(), "1\n0\n0\ncgroup2fs");
    // Without KVM the machine is emulated, and all is many times slower.
    site.scale(&["-e", "kubeadm_join_timeout=10m"]).exits(0);
    assert_eq!(state(), "0\n2\n1\n1\ncgroup2fs");

    let boot_id = || site.node("vm1").unwrap()["status"]["nodeInfo"]["bootID"].clone();
    let first_boot = boot_id();
    site.run(&["reboot", "vm1"]);
    assert_eq!(state(), "0\n2\n1\n1\ncgroup2fs");
    eventually("the Node is Ready again", || boot_id() != first_boot && site.is_ready("vm1"));
    site.assert_runs_a_pod("vm1");
    site.scale(&[]).exits(0).changes_nothing();
}
