//! `muster upgrade`.
//!
//! `MUSTER_FAULT_SEED` picks other moments at which a run is killed.

use std::time::Duration;

use muster_events::Status;
use serde_json::{Value, json};

use crate::support::{BRIDGE, Rng, Site, setting};

const OLD: &str = "v1.33.4";
const NEW: &str = "v1.34.3";
const WORKERS: [&str; 3] = ["w1", "w2", "w3"];

/// A cluster of 1.33 with `workers` joined, and an inventory that asks for 1.34.
fn cluster_to_upgrade(cluster: &[&str], workers: &[&str]) -> Site {
    let site = Site::with_own_cluster(&[cluster, &["LAB_KUBE=1.33"]].concat(), workers);
    if site.is_kubespray {
        workers.iter().for_each(|worker| site.skip_packages(worker));
        site.remove("group_vars/all/no-addons.yml");
        site.write("group_vars/all/network.yml", NETWORK_VARIABLES);
    }
    site.scale(&[]).exits(0);
    aim_at(&site, "1.34");
    site
}

const NETWORK_VARIABLES: &str = "kube_network_plugin: cni\nkube_proxy_mode: iptables\n\
    resolvconf_mode: none\nenable_nodelocaldns: false\n";

fn aim_at(site: &Site, release: &str) {
    site.write_inventory_for(release);
    if site.is_kubespray {
        site.remove("group_vars/all/no-addons.yml");
    }
}

fn api_server_of(site: &Site, host: &str) -> String {
    let image = site.on(host, "grep image: /etc/kubernetes/manifests/kube-apiserver.yaml");
    image.rsplit(':').next().unwrap().into()
}

fn image_of(site: &Site, object: &str) -> String {
    site.kubectl(&format!(
        "-n kube-system get {object} -o jsonpath={{.spec.template.spec.containers[0].image}}"
    ))
}

/// The host's entry in the report of `muster status`, which must succeed.
fn status_of(site: &Site, host: &str) -> Value {
    let output = site.muster(&["status", "-i", "inventory.ini", "--json"]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    report["hosts"].as_array().unwrap().iter().find(|entry| entry["host"] == host).unwrap().clone()
}

#[track_caller]
fn assert_upgraded(site: &Site, hosts: &[&str], version: &str) {
    for host in hosts {
        assert_eq!(site.kubelet_of(host), version, "{host}");
        assert!(site.is_ready(host));
        assert_eq!(
            site.on(host, "kubeadm version -o short; ls -d /usr/local/bin/.mu* 2>&-; true"),
            version
        );
    }
    assert!(site.kubectl("get --raw /version").contains(version));
    site.assert_no_rollout_is_left();
    assert_eq!(site.lock_holder(), "");
}

/// The snapshot that a run named must be one that etcd's own tool can read.
#[track_caller]
fn assert_snapshot_is_readable(site: &Site, changes: &[String]) {
    let path = changes.iter().find_map(|change| change.strip_prefix("save the data of etcd as "));
    let status = site.on("cp1", &format!("etcdctl snapshot status '{}' -w json", path.unwrap()));
    assert!(status.contains("\"totalKey\""), "{status}");
}

#[test]
fn smoke_a_cluster_is_upgraded_within_a_budget_and_a_second_run_changes_nothing() {
    let site = cluster_to_upgrade(&["cp1"], &WORKERS);
    site.deploy_guarded();
    // runc makes a file in /tmp for each of the pods' probes.
    let fingerprints = || {
        let lines = site.fingerprint("cp1") + &site.fingerprint("w1");
        Vec::from_iter(lines.lines().filter(|line| !line.starts_with("/tmp")).map(String::from))
    };
    let before = fingerprints();
    site.run_muster("upgrade --check")
        .exits(0)
        .prints("control plane 1.33.4 -> 1.34.3")
        .prints("cp1, w1, w2, w3")
        .prints("Left alone: etcd, CoreDNS");
    site.run_muster("upgrade").exits(1).prints("--yes goes ahead");
    assert_eq!(fingerprints(), before);

    let upgraded = site.run_muster("upgrade --yes").exits(0);
    assert_upgraded(&site, &["cp1", "w1", "w2", "w3"], NEW);
    assert_snapshot_is_readable(&site, &upgraded.changes("cp1"));
    assert!(site.kubectl("version --client").contains(NEW));
    assert_eq!((site.fewest_guarded_ready(), site.guarded_ready()), (2, 3));

    let before = fingerprints();
    site.run_muster("upgrade --yes").exits(0).changes_nothing().prints("Nothing to upgrade");
    assert_eq!(fingerprints(), before);
    site.scale(&[]).exits(0).changes_nothing().finds_no_drift();
}

#[test]
fn each_run_goes_on_from_where_the_last_was_killed_with_a_stacked_etcd() {
    let site = cluster_to_upgrade(&["cp1", "stacked"], &WORKERS);
    site.deploy_guarded();
    let mut rng = Rng(setting("MUSTER_FAULT_SEED", 1));
    let in_a_node =
        ["drain the Node", "replace binaries", "restart the kubelet", "wait for its pods"];
    // Each moment is a phase, a task in it, and the longest time after that task's start.
    let mut moments = vec![
        ("stage binaries and images".to_owned(), rng.pick(&["stage binaries", "pull images"]), 500),
        ("upgrade the control plane, batch 1: cp1".into(), "upgrade the control plane", 60_000),
        (": cp1".into(), "restart the kubelet", 3000),
    ];
    for worker in WORKERS {
        moments.push((format!(": {worker}"), rng.pick(&in_a_node), 300));
    }
    moments.push((": w3".into(), "wait for its pods' replacements", 300));
    let mut snapshots = Vec::new();
    for (phase, task, longest_ms) in moments {
        let delay = Duration::from_millis(rng.below(longest_ms) as u64);
        println!("kill {delay:?} after '{task}' in '{phase}'");
        let mut running = site.start("upgrade --yes");
        running.until_phase_ending(&phase);
        running.until_task(task);
        std::thread::sleep(delay);
        running.signal("KILL");
        let killed = running.finish();
        assert!(killed.results().all(|result| result.status != Status::Failed), "{}", killed.text);
        snapshots.extend(killed.changes("cp1"));
    }
    site.run_muster("upgrade --yes").exits(0);
    assert_upgraded(&site, &["cp1", "w1", "w2", "w3"], NEW);
    assert_snapshot_is_readable(&site, &snapshots);
    assert_eq!((site.fewest_guarded_ready(), site.guarded_ready()), (2, 3));
    site.run_muster("upgrade --yes").exits(0).changes_nothing();
}

#[test]
fn a_chain_of_upgrades_leads_from_1_29_to_1_34_with_kubeadm_s_add_ons() {
    let site = Site::with_own_cluster(&["cp1", "stacked", "LAB_KUBE=1.29"], &["w1"]);
    // The lab's CoreDNS is too old for the Corefile of later releases, so none of its pods runs.
    site.on(
        "cp1",
        "kubeadm init phase addon all --config kubeadm.yaml && \
         kubectl -n kube-system scale deployment coredns --replicas 0",
    );
    site.scale(&[]).exits(0);
    let first_coredns = image_of(&site, "deployment/coredns");
    for version in ["v1.30.3", "v1.31.4", "v1.32.3", OLD, NEW] {
        aim_at(&site, &version[1..]);
        site.run_muster("upgrade --yes").exits(0).prints("kubeadm also upgrades CoreDNS");
        assert_upgraded(&site, &["cp1", "w1"], version);
        assert!(image_of(&site, "daemonset/kube-proxy").ends_with(version));
    }
    assert_ne!(image_of(&site, "deployment/coredns"), first_coredns);
    site.assert_runs_a_pod("w1");
    site.run_muster("upgrade --yes").exits(0).changes_nothing();
}

#[test]
fn a_half_upgraded_cluster_in_kubespray_s_layout_takes_workers_and_keeps_its_kube_proxy() {
    let mut site = cluster_to_upgrade(&["cp1,cp2", "kubespray", "network"], &["w1"]);
    site.kubectl("-n kube-system delete pod coredns --grace-period 1");
    // Upstream's addresses have the version in them, so they serve both releases.
    let use_upstream =
        |site: &Site| site.sh("sed -i '/^kube\\(let\\|adm\\|ctl\\)_/d' group_vars/all/mirror.yml");
    use_upstream(&site);
    site.run_muster("upgrade --yes --limit cp1")
        .exits(0)
        .prints("until these API servers are: cp2");
    assert_eq!([api_server_of(&site, "cp1"), api_server_of(&site, "cp2")], [NEW, OLD]);
    assert_eq!(site.kubelet_of("cp1"), OLD);
    assert!(image_of(&site, "daemonset/kube-proxy").ends_with(OLD));

    site.boot(&["up", "w2"], &[]);
    site.skip_packages("w2");
    aim_at(&site, "1.34");
    use_upstream(&site);
    site.scale(&[]).exits(0).prints("workers get 1.33.4");
    assert_eq!(site.kubelet_of("w2"), OLD);
    assert_eq!(status_of(&site, "w2")["kubelet"], "1.33.4");

    site.run_muster("upgrade --yes --limit kube_control_plane,w1").exits(0).prints("upgrade node");
    assert_eq!([site.kubelet_of("w1"), site.kubelet_of("w2")], [NEW, OLD]);
    assert!(status_of(&site, "w2")["drift"].to_string().contains("`muster upgrade` does"));
    assert_eq!(status_of(&site, "w1")["drift"], json!([]));
    site.run_muster("upgrade --yes").exits(0);
    assert_upgraded(&site, &["cp1", "cp2", "w1", "w2"], NEW);
    assert!(image_of(&site, "daemonset/kube-proxy").ends_with(NEW));
    let kube_proxy = site.kubectl("-n kube-system get configmap kube-proxy -o yaml");
    assert!(kube_proxy.contains("server: https://127.0.0.1:6443"), "{kube_proxy}");
    assert_eq!(site.kubectl("-n kube-system get deployments -o name"), "");
    site.scale(&[]).exits(0).changes_nothing().finds_no_drift();
}

#[test]
fn what_would_fail_is_refused_before_any_restart() {
    let site = cluster_to_upgrade(&["cp1"], &["w1"]);
    let services = || [site.invocation_ids("cp1"), site.invocation_ids("w1")];
    let before = services();
    let upgrade = |flags: &str| site.run_muster(format!("upgrade --yes {flags}").trim());
    upgrade("--to 1.35.0").exits(1).prints("upgrade to 1.34 first");
    upgrade("--to 1.33.1").exits(1).prints("is a downgrade");
    upgrade("--limit w1").exits(1).prints("--limit kube_control_plane,w1");
    site.write("host_vars/w1.yml", "kube_version: 1.34.1");
    upgrade("").exits(1).prints("an upgrade has one target");

    site.write(
        "host_vars/w1.yml",
        "kubelet_download_url: http://10.78.0.1:8080/gone\ndownload_retries: 1",
    );
    upgrade("--check").exits(2).fails("w1", &["/gone", "404"]);
    upgrade("").exits(2).fails("w1", &["/gone", "404"]);
    let old_checksum =
        std::fs::read_to_string(site.path("mirror").join("1.33.4/bin/kubelet.sha256"));
    let old_kubelet = format!(
        "kubelet_download_url: http://10.78.0.1:8080/1.33.4/bin/kubelet\n\
         kubelet_binary_checksum: sha256:{}",
        old_checksum.unwrap()
    );
    site.write("host_vars/w1.yml", &old_kubelet);
    upgrade("").exits(2).fails("w1", &["it is version 1.33.4, and not 1.34.3"]);
    site.remove("host_vars/w1.yml");

    let edit_config_map = |name: &str, edit: &str| {
        site.kubectl(&format!(
            "-n kube-system get configmap {name} -o yaml | sed '{edit}' | kubectl replace -f -"
        ))
    };
    let add_gate =
        |gate: &str| format!("s/^    kind: KubeletConfiguration/&\\n    featureGates: {{{gate}}}/");
    edit_config_map("kubelet-config", &add_gate("CSIInlineVolume: true"));
    upgrade("--check")
        .exits(2)
        .fails("w1", &["removed the feature gate CSIInlineVolume", "kubelet-config"]);
    edit_config_map("kubelet-config", "s/CSIInlineVolume: true/SidecarContainers: false/");
    upgrade("").exits(2).fails("w1", &["SidecarContainers", "locked"]);
    edit_config_map("kubelet-config", "s/SidecarContainers: false}/}\\n    failCgroupV1: true/");
    if !site.succeeds_on("w1", "test -e /sys/fs/cgroup/cgroup.controllers") {
        upgrade("").exits(2).fails("w1", &["cgroup v1"]);
    }
    edit_config_map("kubelet-config", "/failCgroupV1/d");
    let gate = "{extraArgs: [{name: feature-gates, value: CSIInlineVolume=true}]}";
    edit_config_map("kubeadm-config", &format!("s/^    scheduler: .*/    scheduler: {gate}/"));
    upgrade("").exits(1).prints("take it out of scheduler.extraArgs");
    edit_config_map("kubeadm-config", "s/^    scheduler: .*/    scheduler: {}/");

    site.deploy("Deployment", "single", json!({}));
    site.kubectl("create pdb single --selector app=single --min-available 1");
    site.kubectl("wait pdb/single --for=jsonpath={.status.currentHealthy}=1 --timeout=180s");
    site.run_muster("upgrade").exits(1).prints("cannot be drained").prints("default/single");
    site.kubectl("delete pdb,deployment single");

    let scheduler = "/etc/kubernetes/manifests/kube-scheduler.yaml";
    let add_flag = "s/^    - kube-scheduler$/&\\n    - --v=1/";
    site.on("cp1", &format!("cp {scheduler} saved; sed '{add_flag}' saved >{scheduler}"));
    upgrade("--check").exits(2).fails("cp1", &["--v of kube-scheduler.yaml"]);
    site.on("cp1", &format!("cat saved >{scheduler}"));

    site.on("cp1", "ctr -n k8s.io images rm registry.k8s.io/kube-scheduler:v1.34.3");
    edit_config_map(
        "kubeadm-config",
        "s,imageRepository: .*,imageRepository: registry.k8s.io/none,",
    );
    site.on("cp1", &format!("sed s,/kube-scheduler:,/none/kube-scheduler:, saved >{scheduler}"));
    upgrade("--check").exits(2).fails("cp1", &["none/kube-scheduler:v1.34.3", "has no such image"]);
    upgrade("").exits(2).fails("cp1", &["pulling the image", "none/kube-scheduler:v1.34.3"]);
    edit_config_map("kubeadm-config", "s,imageRepository: .*,imageRepository: registry.k8s.io,");
    site.on("cp1", &format!("cat saved >{scheduler}"));

    assert_eq!(services(), before);
    assert_eq!([api_server_of(&site, "cp1"), site.kubelet_of("w1")], [OLD, OLD]);
    assert_eq!(site.on("w1", "kubelet --version"), format!("Kubernetes {OLD}"));
    site.assert_no_rollout_is_left();
}

/// Workers of 1.33 in the shared cluster, whose control plane is 1.34.
fn old_workers(workers: &[&str]) -> Site {
    let site = Site::new(workers);
    let mut join = site.command(&[&["join", "cp1"], workers].concat());
    assert!(join.env("LAB_KUBE", "1.33").status().unwrap().success());
    // A worker that was joined by hand has no settings for the lab's plain HTTP registry.
    for worker in workers {
        site.on(
            worker,
            &format!("ctr -n k8s.io images pull --plain-http {BRIDGE}:5000/busybox:lab"),
        );
    }
    site
}

#[test]
fn smoke_a_worker_whose_new_kubelet_fails_gets_the_old_one_back_and_the_run_stops() {
    let site = old_workers(&["w1", "w2"]);
    let broken = "#!/bin/sh\n[ \"$1\" != --version ] || exec echo Kubernetes v1.34.3\n\
        echo 'panic: broken' >&2\nexit 1\n";
    std::fs::write(site.path("mirror").join("broken-kubelet"), broken).unwrap();
    let checksum = site
        .sh(&format!("sha256sum <{}/broken-kubelet | cut -c-64", site.path("mirror").display()));
    site.write(
        "host_vars/w1.yml",
        &format!(
            "kubelet_download_url: http://10.78.0.1:8080/broken-kubelet\n\
             kubelet_binary_checksum: sha256:{checksum}"
        ),
    );
    let files =
        || site.on("w1", "sha256sum /usr/local/bin/kube* /var/lib/kubelet/{config.yaml,*.env}");
    let before = (files(), site.invocation_ids("w2"));
    let failed = site.run_muster("upgrade --yes").exits(2).fails("w1", &["the new kubelet exited"]);
    failed.prints("it is put back as it was").prints("because w1 failed");
    assert_eq!((files(), site.invocation_ids("w2")), before);
    assert_eq!(site.kubelet_of("w1"), OLD);
    site.assert_no_rollout_is_left();
    site.assert_runs_a_pod("w1");

    site.remove("host_vars/w1.yml");
    site.run_muster("upgrade --yes --batch-size 2").exits(0);
    assert_upgraded(&site, &["w1", "w2"], NEW);
}

#[test]
fn a_canary_s_runtime_follows_the_inventory_and_a_package_s_kubelet_stays_untouched() {
    let site = old_workers(&["w1", "w2"]);
    site.on(
        "w1",
        r#"set -e; mv /usr/local/bin/kubelet /usr/bin/
        sed -i s,/usr/local/bin/kubelet,/usr/bin/kubelet, /etc/systemd/system/kubelet.service
        systemctl daemon-reload; systemctl restart kubelet
        echo 'maxPods: 77' >>/var/lib/kubelet/config.yaml
        printf '#!/bin/sh\necho CNI bridge plugin v1.2.0\n' >/opt/cni/bin/bridge
        mv /usr/local/bin/runc /root/runc
        printf '#!/bin/sh\n[ "$1" != --version ] || exec echo runc version 1.1.0\nexec /root/runc "$@"\n' |
          install /dev/stdin /usr/local/bin/runc"#,
    );
    let version = site.run(&["version", "containerd2"]);
    site.write(
        "host_vars/w1.yml",
        &format!("containerd_version: {version}\ncontainerd_download_url: ''\ncontainerd_archive_checksum: ''"),
    );
    let other = site.fingerprint("w2");
    site.run_muster("upgrade --yes --limit w1")
        .exits(0)
        .prints("runc 1.1.0 -> ")
        .prints("cni 1.2.0 -> ")
        .prints("maxPods: 77 -> its default")
        .prints("/usr/bin/kubelet stays as its package has it");
    assert_upgraded(&site, &["w1"], NEW);
    let runtime =
        site.node("w1").unwrap()["status"]["nodeInfo"]["containerRuntimeVersion"].to_string();
    assert!(runtime.contains(&version), "{runtime}");
    assert_eq!(site.on("w1", "/usr/bin/kubelet --version"), format!("Kubernetes {OLD}"));
    site.on("w1", "cmp /root/runc /usr/local/bin/runc");
    site.assert_runs_a_pod("w1");
    assert_eq!(site.fingerprint("w2"), other);
    site.run_muster("upgrade --yes --limit w1").exits(0).changes_nothing();

    site.run_muster("remove w1 --yes").exits(0);
    site.on("w1", "test ! -e /etc/systemd/system/kubelet.service.d");
}
