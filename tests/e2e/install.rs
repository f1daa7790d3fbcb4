//! The release files.

use std::fs::File;

use crate::support::Site;

#[test]
fn a_static_binary_copied_alone_to_a_blank_host_joins_a_worker_from_there() {
    let binary =
        std::env::var("MUSTER_STATIC").expect("scripts/test builds it, and sets MUSTER_STATIC");
    let site = Site::new(&["controller", "w1"]);
    site.list_in_inventory(&["[kube_control_plane]", "cp1", "[kube_node]", "w1"]);
    let copy = |from: &std::path::Path, to: &str| {
        let mut command =
            site.command(&["on", "controller", &format!("install -Dm700 /dev/stdin {to}")]);
        assert!(command.stdin(File::open(from).unwrap()).status().unwrap().success());
    };
    copy(binary.as_ref(), "muster");
    copy(&site.path("key"), ".ssh/id_ed25519");
    copy(&site.path("known_hosts"), ".ssh/known_hosts");
    copy(&site.file("group_vars/all/lab.yml"), "group_vars/all.yml");
    site.on_with_stdin("controller", "cat >inventory.ini", &site.read("inventory.ini"));
    // In a folder that holds nothing else, it cannot be using any library.
    let version =
        site.on("controller", "mkdir empty && cp muster empty && chroot empty /muster --version");
    assert!(version.starts_with("muster "));

    site.on("controller", "rm /usr/bin/ssh; ./muster scale -i inventory.ini -u ops");

    assert!(site.is_ready("w1"));
    // This worker has no settings for the lab's plain HTTP registry, so the image is upstream's.
    site.kubectl(concat!(
        "run pulled --image=registry.k8s.io/pause:3.10.1 ",
        r#"--overrides='{"spec":{"nodeName":"w1"}}'"#,
    ));
    site.kubectl("wait pod/pulled --for=condition=Ready --timeout=90s");
}
