//! `--from-node`.

use crate::support::{BRIDGE, Site};

#[test]
fn a_worker_gets_a_peer_s_binaries_with_no_mirror_and_only_if_their_checksums_match() {
    let site = Site::new(&["old", "new"]);
    site.scale(&["-l", "old"]).exits(0);
    site.on("old", "cp /bin/true /opt/cni/bin/calico");
    site.on(
        "new",
        &format!("iptables -A OUTPUT -d {BRIDGE} -p tcp -m multiport --dports 443,8080 -j REJECT"),
    );
    let before = site.fingerprint("new");

    site.scale(&["--from-node", "new"])
        .exits(1)
        .prints("--from-node new: it is not a node of this cluster");
    site.scale(&["--from-node", "typo"]).exits(1).prints("the inventory has no host typo");
    site.on("old", "cd /usr/local/bin && cp -p kubeadm /root && echo >>kubeadm");
    site.scale(&["--from-node", "old"])
        .exits(2)
        .fails("new", &["wrong checksum", "kubeadm_binary_checksum"]);
    // With no checksum in the inventory, the copy on another existing node reveals the change.
    let mirror = site.read("group_vars/all/mirror.yml");
    site.write("group_vars/all/mirror.yml", &mirror[mirror.find("kube_image_repo").unwrap()..]);
    site.scale(&["--from-node", "old"])
        .exits(2)
        .fails("new", &["wrong checksum", "the copy on cp1"]);
    assert_eq!(site.fingerprint("new"), before);
    site.on(
        "new",
        concat!(
            r#"printf '#!/bin/sh\n/bin/uname "$@" | sed s/x86_64/aarch64/\n' "#,
            ">/usr/local/sbin/uname; chmod +x /usr/local/sbin/uname",
        ),
    );
    site.scale(&["--from-node", "old"])
        .exits(2)
        .fails("new", &["it is arm64, and --from-node old is amd64"]);
    site.on("new", "rm /usr/local/sbin/uname");

    site.on("old", "mv /root/kubeadm /usr/local/bin");
    let peer = site.fingerprint("old");
    site.scale(&["--from-node", "old"]).exits(0);

    let binaries =
        |host| site.on(host, "cd /usr/local/bin && cksum * /opt/cni/bin/* | grep -v calico");
    assert_eq!(binaries("new"), binaries("old"));
    assert!(!site.succeeds_on("new", "ls /opt/cni/bin/calico"));
    assert_eq!(site.fingerprint("old"), peer);
    site.assert_runs_a_pod("new");
}
