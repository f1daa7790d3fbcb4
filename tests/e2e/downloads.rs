//! Where binaries are downloaded from, and how they are verified.

use muster_events::Kind;

use crate::support::{BRIDGE, Site};

const NO_BINARIES: &str = "! find /usr/local/bin /opt -mindepth 1 | grep .";

/// Leaves the inventory with mirror URLs, and no version or checksum.
fn remove_versions_and_checksums(site: &Site) {
    let mirror = site.read("group_vars/all/mirror.yml");
    let kept: Vec<_> = mirror
        .lines()
        .filter(|line| !line.contains("_version:") && !line.contains("_checksum:"))
        .collect();
    site.write("group_vars/all/mirror.yml", &kept.join("\n"));
}

/// Points the upstream URLs, which also serve the checksums, at paths that do not exist.
fn break_upstream_urls(site: &Site) {
    site.write(
        "group_vars/all/cut.yml",
        "github_url: https://github.com/gone\ndl_k8s_io_url: https://dl.k8s.io/gone",
    );
}

#[test]
fn smoke_a_wrong_checksum_is_refused_with_nothing_installed() {
    let site = Site::new(&["w1", "w2"]);
    // kubeadm is fetched last, when all the others have passed.
    site.write("host_vars/w1.yml", &format!("kubeadm_binary_checksum: sha256:{}", "0".repeat(64)));
    let etc = || site.on("w1", r"find /etc -printf '%p %C@\n' | sort");
    let before = etc();

    site.scale(&[]).exits(2).fails("w1", &["kubeadm", "wrong checksum", "host_vars/w1.yml:1"]);

    assert!(site.succeeds_on("w1", NO_BINARIES) && site.node("w1").is_none());
    assert_eq!(etc(), before);
    assert!(site.is_ready("w2"));
}

#[test]
fn smoke_with_no_variables_upstream_s_releases_of_an_existing_node_s_versions_are_installed() {
    let site = Site::new(&["w1"]);
    site.remove("group_vars/all/mirror.yml");
    site.take_log("http-log");
    site.scale(&[]).exits(0).prints("checked against the copy on cp1");

    let kubelet = format!(
        "dl.k8s.io/release/v{}/bin/linux/amd64/kubelet",
        site.run(&["version", "kubernetes"])
    );
    assert!(site.take_log("http-log").contains(&kubelet));
    let versions = |host| {
        site.on(host, "kubelet --version; kubeadm version; containerd --version; runc --version")
    };
    assert_eq!(versions("w1"), versions("cp1"));
    assert!(site.is_ready("w1"));
}

#[test]
fn a_mirror_s_files_are_compared_with_an_existing_node_s_and_a_changed_one_is_refused() {
    let site = Site::new(&["w1", "w2"]);
    remove_versions_and_checksums(&site);
    break_upstream_urls(&site);
    site.write(
        "host_vars/w2.yml",
        &format!("kubelet_download_url: http://{BRIDGE}:8080/bin/kubectl"),
    );

    site.scale(&[])
        .exits(2)
        .prints("left out of cni")
        .fails("w2", &["wrong checksum", "kubelet on cp1"]);

    assert!(site.succeeds_on("w2", NO_BINARIES));
    site.assert_runs_a_pod("w1");
}

#[test]
fn with_no_existing_node_reachable_upstream_s_checksums_are_required() {
    let site = Site::new(&["w1"]);
    remove_versions_and_checksums(&site);
    site.list_in_inventory(&["[kube_node]", "w1"]);
    site.fetch_kubeconfig();
    let version = |name| format!("--extra-vars={name}_version={}", site.run(&["version", name]));
    let args = ["--kubeconfig", "admin.conf", &version("runc"), &version("cni")];

    break_upstream_urls(&site);
    site.scale(&args)
        .exits(2)
        .changes_nothing()
        .fails("w1", &["no checksum for kubelet", "containerd_archive_checksum"]);

    site.remove("group_vars/all/cut.yml");
    site.scale(&args).exits(0).prints("checked against https://github.com/opencontainers/runc/");
    assert!(site.is_ready("w1"));
}

#[test]
fn download_localhost_fetches_once_and_pushes_to_hosts_with_no_outbound_access() {
    let site = Site::new(&["w1", "w2", "w3"]);
    for worker in ["w1", "w2", "w3"] {
        site.on(
            worker,
            &format!(
                "iptables -A OUTPUT -d {BRIDGE} -p tcp -m multiport --dports 443,8080 -j REJECT; \
                 rm /usr/bin/curl"
            ),
        );
    }
    site.write("group_vars/all/push.yml", "download_localhost: true");
    site.scale(&["--check"]).exits(0);
    assert!(!site.file(".cache").exists());
    site.take_log("http-log");

    let pushed = site.scale(&["-l", "w1,w2"]).exits(0);
    assert_eq!(site.take_log("http-log").matches("/bin/kubelet ").count(), 1);
    let is_complete = |event: &Kind| match event {
        Kind::Transfer { host, bytes, total, .. } => host == "w2" && *total == Some(*bytes),
        _ => false,
    };
    assert!(pushed.events.iter().any(is_complete));

    site.scale(&[]).exits(0);
    assert!(!site.take_log("http-log").contains("/bin/kubelet"));
    assert!(["w1", "w2", "w3"].iter().all(|worker| site.is_ready(worker)));
}

#[test]
fn a_proxy_carries_downloads_and_pulls_and_its_password_is_never_shown() {
    let site = Site::new(&["w1"]);
    site.remove("group_vars/all/mirror.yml");
    let proxy = format!("http://me:pass%21word@{BRIDGE}:3128");
    site.write("group_vars/all/proxy.yml", &format!("http_proxy: {proxy}\nhttps_proxy: {proxy}"));
    site.on("w1", &format!("iptables -A OUTPUT -d {BRIDGE} -p tcp --dport 443 -j REJECT"));
    site.take_log("proxy-log");

    let outcome = site.scale(&["--diff"]).exits(0);

    assert!(!outcome.text.contains("pass%"));
    site.kubectl(concat!(
        "run pulled --image=registry.k8s.io/pause:3.10.1 ",
        r#"--overrides='{"spec":{"nodeName":"w1"}}'"#,
    ));
    site.kubectl("wait pod/pulled --for=condition=Ready --timeout=90s");
    let log = site.take_log("proxy-log");
    assert!(log.contains("dl.k8s.io") && log.contains("registry.k8s.io"), "{log}");
    assert_eq!(site.on("w1", "grep -rl pass% /etc | xargs stat -c %a | sort -u"), "600");
}

#[test]
fn containerd_2_gets_a_configuration_that_runs_pods() {
    let site = Site::new(&["w1"]);
    let version = site.run(&["version", "containerd2"]);
    let vars = format!(
        "containerd_version: {version}\ncontainerd_download_url: ''\ncontainerd_archive_checksum: ''"
    );
    site.write("host_vars/w1.yml", &vars);
    site.scale(&[]).exits(0);
    assert!(site.kubectl("get node w1 -o wide").contains(&format!("containerd://{version}")));
    site.assert_runs_a_pod("w1");
}

#[test]
fn the_air_gapped_example_works_as_it_is_written() {
    let site = Site::new(&["w1"]);
    site.write(
        "group_vars/all/mirror.yml",
        include_str!("../../examples/air-gapped/group_vars/all.yml"),
    );
    site.scale(&["-e", &format!("files_repo=http://{BRIDGE}:8080 registry_host={BRIDGE}:5000")])
        .exits(0);
    site.assert_runs_a_pod("w1");
}

#[test]
fn calico_s_own_builds_on_an_existing_node_supply_no_version_and_fail_no_download() {
    let site = Site::new(&["w1", "w2"]);
    site.scale(&["-l", "w1"]).exits(0);
    site.on(
        "w1",
        "cd /opt/cni/bin; rm loopback; printf '#!/bin/sh\\necho CNI loopback plugin v3.31.5\\n' | \
         tee calico >loopback; chmod +x *",
    );
    remove_versions_and_checksums(&site);
    break_upstream_urls(&site);

    let outcome = site.scale(&[]).exits(0).prints("left out of cni");

    assert!(!outcome.text.contains("3.31.5"));
    assert!(site.succeeds_on("w2", "cd /opt/cni/bin && test -x bridge && ! test -e loopback"));
}
