//! `muster mirror`.

use muster_events::Kind;
use serde_json::json;

use crate::support::{BRIDGE, Outcome, Site};

const PORT: u16 = 8090;

/// Each item's kind and name.
fn listed(outcome: &Outcome) -> String {
    let items = outcome.events.iter().filter_map(|event| match event {
        Kind::MirrorListed { items, .. } => Some(items),
        _ => None,
    });
    let describe = |item: &muster_events::MirrorItem| {
        format!("{} {} {}\n", item.kind, item.name, item.checksum.as_ref().unwrap())
    };
    items.flatten().map(describe).collect()
}

/// Serves the copy, closes every other server to `host`, and joins it.
fn join_from_the_copy(site: &Site, host: &str) {
    site.run(&["publish", site.file("copy").to_str().unwrap()]);
    for ports in [format!("1-{}", PORT - 1), format!("{}-30000", PORT + 1)] {
        site.on(host, &format!("ip rule add to {BRIDGE} ipproto tcp dport {ports} prohibit"));
    }
    site.take_log("http-log");
    site.scale(&["-l", host, "-e", "@copy/variables.yml"])
        .exits(0)
        .prints("from muster_package_files");
    assert!(!site.take_log("http-log").contains(&format!("{} ", site.address(host))));
}

#[test]
fn smoke_a_worker_joins_from_the_copy_alone() {
    let site = Site::new(&["w1"]);
    site.remove("group_vars/all/mirror.yml");
    site.on("w1", "dpkg -r --force-depends kmod");
    let container = json!({ "name": "main", "image": "registry.k8s.io/busybox:lab", "command": ["sleep", "3600"] });
    let pod = json!({ "terminationGracePeriodSeconds": 0, "containers": [container] });
    site.deploy_daemon_set("default", "agent", &pod);
    let before = site.fingerprint("w1");

    let list = listed(&site.run_muster("mirror --list").exits(0));
    for item in [
        "/bin/linux/amd64/kubelet sha256:",
        "image registry.k8s.io/pause:3.10.1 sha256:",
        "image registry.k8s.io/busybox:lab sha256:",
        "package debian-12-x86_64/kmod_",
    ] {
        assert!(list.contains(item), "{list}");
    }
    let copy = format!("mirror --output copy --url http://{BRIDGE}:{PORT}");
    assert_eq!(listed(&site.run_muster(&copy).exits(0)), list);
    site.sh("cd copy && sha256sum --quiet -c SHA256SUMS");
    site.run_muster(&copy).exits(0).changes_nothing();
    site.run_muster("mirror --output group_vars").exits(1).prints("is not empty");
    assert_eq!(site.fingerprint("w1"), before);

    join_from_the_copy(&site, "w1");
    site.kubectl("rollout status daemonset/agent --timeout=90s");
    assert!(site.kubectl("get pods -o wide").contains(" w1 "));
}

#[test]
fn a_worker_of_kubespray_s_and_red_hat_s_kind_joins_from_a_copy_of_a_private_registry() {
    let mut site = Site::kubespray(&[]);
    site.boot(&["up", "w1"], &[("LAB_FAMILY", "redhat")]);
    let mut private: serde_json::Value =
        Site::private_registry(5002, Some("pull-pa55word")).parse().unwrap();
    private["docker_image_repo"] = private["kube_image_repo"].clone();
    site.write("host_vars/w1.yml", &private.to_string());

    let copied =
        site.run_muster(&format!("mirror --output copy --url http://{BRIDGE}:{PORT}")).exits(0);

    let list = listed(&copied);
    assert!(list.contains("5002/library/nginx:lab") && list.contains(".rpm sha256:"), "{list}");
    assert!(
        !copied.text.contains("pa55word") && !site.read("copy/variables.yml").contains("pa55word")
    );
    join_from_the_copy(&site, "w1");
    assert!(site.is_ready("w1"));
}
