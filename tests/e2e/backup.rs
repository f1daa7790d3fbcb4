//! `muster backup` and `muster restore`.
//!
//! `MUSTER_FAULT_SEED` picks other moments at which a run is killed.

use serde_json::json;

use crate::support::{Rng, Site, eventually, setting};

const BACKUP: &str = "backup --output backup.age --recipient key.pub";
const RESTORE: &str = "restore backup.age --identity key --yes";
const INPUTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/backups");

/// Stores the ConfigMap `early`, makes a backup, deletes that ConfigMap and stores `late`.
fn back_up_and_change(site: &Site, host: &str) {
    site.sh("ssh-keygen -q -t ed25519 -N '' -f key");
    site.on(host, "kubectl create configmap early --from-literal a=b");
    site.run_muster(BACKUP).exits(0);
    site.on(host, "kubectl delete configmap early && kubectl create configmap late");
}

#[track_caller]
fn assert_restored(site: &Site, host: &str) {
    let names = site.on(host, "kubectl get configmaps -o name | grep -e early -e late");
    assert_eq!(names, "configmap/early");
    assert_eq!(site.on(host, "find /var/lib/etcd /var/backups -name '*muster*' 2>&-; true"), "");
}

/// Joins the workers, and runs a pod on each. Returns the processes of those pods.
fn run_pods(site: &Site, workers: &[&str]) -> Vec<String> {
    workers.iter().for_each(|worker| site.skip_packages(worker));
    site.scale(&[]).exits(0);
    site.deploy("DaemonSet", "app", json!({}));
    site.wait_for_pods_on("app", workers);
    pod_processes(site, workers)
}

fn pod_processes(site: &Site, workers: &[&str]) -> Vec<String> {
    workers.iter().map(|worker| site.on(worker, "pgrep -fx 'sleep 9999'")).collect()
}

fn api_server_process(site: &Site, host: &str) -> String {
    site.on(host, "pgrep -x kube-apiserver")
}

#[test]
fn smoke_a_deleted_config_map_comes_back_and_a_bad_backup_stops_nothing() {
    let site = Site::with_own_cluster(&["cp1"], &["w1"]);
    let pods = run_pods(&site, &["w1"]);
    back_up_and_change(&site, "cp1");
    assert_eq!(site.sh("stat -c %a backup.age; ls -A | grep partial || true"), "600");
    let listed = site.sh("age -d -i key backup.age | tar -tz");
    for entry in [
        "manifest.json",
        "etcd/snapshot.db",
        "hosts/cp1/etc/kubernetes/pki/ca.key",
        "hosts/cp1/etc/ssl/etcd/ssl/ca-key.pem",
    ] {
        assert!(listed.lines().any(|line| line == entry), "{entry}: {listed}");
    }

    let before = (site.fingerprint("cp1"), api_server_process(&site, "cp1"));
    site.sh("head -c -1000 backup.age >short.age; age-keygen -o other");
    site.run_muster("restore short.age --identity key --yes")
        .exits(1)
        .prints("damaged or cut short");
    site.run_muster("restore backup.age --identity other --yes")
        .exits(1)
        .prints("not encrypted to the key");
    site.run_muster(&format!(
        "restore {INPUTS}/format-1.tar.gz.age --identity {INPUTS}/identity.txt --yes"
    ))
    .exits(2)
    .fails("cp1", &["the backup is of another cluster"]);
    site.run_muster("restore backup.age --identity key --check")
        .exits(0)
        .prints("etcd on cp1: it gets the backup's data");
    site.run_muster("restore backup.age --identity key").exits(1).prints("--yes goes ahead");
    assert_eq!((site.fingerprint("cp1"), api_server_process(&site, "cp1")), before);

    let seen = site.kubectl("get configmap late -o jsonpath={.metadata.resourceVersion}");
    let restored = site.run_muster(RESTORE).exits(0);
    assert_restored(&site, "cp1");
    let kept = restored.changes("cp1");
    let kept =
        kept.iter().find_map(|change| change.strip_prefix("earlier data is kept in ")).unwrap();
    assert!(site.succeeds_on("cp1", &format!("grep -r /configmaps/default/late '{kept}'")));
    // A watcher from before the restore must be told to list again.
    let watch =
        format!("get --raw '/api/v1/configmaps?watch=1&resourceVersion={seen}&timeoutSeconds=5'");
    assert!(site.kubectl(&watch).contains(r#""reason":"Expired""#));
    assert_eq!(pod_processes(&site, &["w1"]), pods);
    site.assert_runs_a_pod("w1");
    site.scale(&[]).exits(0).changes_nothing();
}

#[test]
fn after_the_only_host_is_lost_a_new_one_at_another_address_takes_over_its_workers() {
    let mut site = Site::with_own_cluster(&["cp1", "stacked", "network"], &["w1"]);
    site.encrypt_secrets("cp1");
    let pods = run_pods(&site, &["w1"]);
    back_up_and_change(&site, "cp1");
    site.boot_blank("w2");
    site.scale(&[]).exits(0);
    site.destroy("cp1");
    site.boot_blank("cp9");

    site.run_muster(RESTORE)
        .exits(0)
        .prints("is gone, so all nodes get")
        .prints("it joined after the backup");
    assert_restored(&site, "cp9");
    site.assert_decrypts_secrets("cp9");
    assert_eq!(
        site.nodes_seen_from("cp9"),
        ["cp9 Ready control-plane", "w1 Ready <none>", "w2 Ready <none>"]
    );
    assert_eq!(pod_processes(&site, &["w1"]), pods);
    let service_leads_to_it = format!("iptables-save | grep -F {}:6443", site.address("cp9"));
    eventually("kube-proxy follows", || site.succeeds_on("w1", &service_leads_to_it));
    site.boot_blank("w3");
    site.scale(&[]).exits(0);
}

#[test]
fn after_all_hosts_are_lost_new_ones_take_over_in_kubespray_s_layout() {
    let workers = ["w1", "w2"];
    let mut site = Site::with_own_cluster(&["cp1,cp2", "kubespray"], &workers);
    let pods = run_pods(&site, &workers);
    back_up_and_change(&site, "cp1");
    site.destroy("cp1");
    site.run(&["stop", "cp2"]);
    site.boot_blank("cp1");
    site.run_muster(&format!("{RESTORE} --boot-timeout 0"))
        .exits(4)
        .fails("cp2", &["take it out of the inventory"]);
    site.destroy("cp2");
    site.boot_blank("cp3");

    site.run_muster(RESTORE).exits(0).prints("delete the Node cp2");
    assert_restored(&site, "cp3");
    assert_eq!(
        site.nodes_seen_from("cp1"),
        [
            "cp1 Ready control-plane",
            "cp3 Ready control-plane",
            "w1 Ready <none>",
            "w2 Ready <none>"
        ]
    );
    assert_eq!(pod_processes(&site, &workers), pods);
    assert_eq!(site.proxy_servers("w2"), site.addresses(&["cp1", "cp3"]));
    assert_eq!(site.etcd_voters(), ["etcd1", "etcd2"]);
    let config = site
        .on("cp1", "kubectl -n kube-system get cm kubeadm-config -o yaml | grep -o 'https.*:2379'");
    let endpoint = |host| format!("https://{}:2379", site.address(host));
    assert_eq!(config, ["cp1", "cp3"].map(endpoint).join("\n"));
    site.scale(&[]).exits(0).changes_nothing().finds_no_drift();
}

#[test]
fn after_the_quorum_is_lost_each_run_goes_on_from_where_the_last_was_killed() {
    let site = Site::with_own_cluster(&["cp1,cp2,cp3", "stacked"], &["w1"]);
    let mut rng = Rng(setting("MUSTER_FAULT_SEED", 1));
    let pods = run_pods(&site, &["w1"]);
    site.sh("ssh-keygen -q -t ed25519 -N '' -f first");
    let killed = "backup --output backup.age --recipient first.pub";
    site.kill_at(killed, &[("write the backup", 300), ("write the backup", 600)], &mut rng);
    site.sh("test ! -e backup.age || age -d -i first backup.age | tar -tz >/dev/null");
    back_up_and_change(&site, "cp1");
    assert_eq!(site.sh("ls -A | grep backup"), "backup.age");

    let inventory = site.read("inventory.ini");
    site.list_in_inventory(&["[kube_control_plane]", "cp1", "cp2"]);
    site.run_muster(RESTORE)
        .exits(1)
        .prints(&format!("still answers at https://{}:6443", site.address("cp3")));
    site.write("inventory.ini", &inventory);

    site.run(&["reimage", "cp1"]);
    site.on("cp3", "rm /etc/kubernetes/manifests/kube-scheduler.yaml");
    site.on("cp2", "systemctl stop kubelet; pkill -KILL -x etcd; rm -r /var/lib/etcd/member");
    let moments = [
        ("issue its certificates", 1000),
        ("unpack the snapshot", 500),
        ("stop its control plane", 2000),
        ("replace etcd's data", 20),
        ("start the kubelet", 500),
        ("wait for its Node", 1000),
    ];
    site.kill_at(RESTORE, &moments, &mut rng);
    site.kubectl("create configmap meanwhile");
    site.run_muster(RESTORE).exits(0).prints("an earlier run has restored this backup");
    site.kubectl("get configmap meanwhile");
    assert_restored(&site, "cp1");
    assert_eq!(site.etcd_voters(), ["cp1", "cp2", "cp3"]);
    assert_eq!(pod_processes(&site, &["w1"]), pods);
    site.assert_runs_a_pod("w1");
}

#[test]
fn the_manual_s_steps_restore_a_backup_by_hand() {
    let site = Site::with_own_cluster(&["cp1"], &[]);
    back_up_and_change(&site, "cp1");
    let manual = include_str!("../../docs/backup.md");
    let blocks = manual.split_once("## Restore by hand").unwrap().1.split("```sh\n").skip(1);
    let [unpack, restore] =
        Vec::from_iter(blocks.map(|rest| rest.split("```").next().unwrap()))[..]
    else {
        panic!("the manual has other steps");
    };
    site.sh(&unpack.replace("KEY", "key").replace("cluster.age", "backup.age"));
    let snapshot = std::fs::File::open(site.file("backup/etcd/snapshot.db")).unwrap();
    assert!(
        site.command(&["on", "cp1", "cat >snapshot.db"])
            .stdin(snapshot)
            .status()
            .unwrap()
            .success()
    );
    let manifest: serde_json::Value =
        serde_json::from_str(&site.read("backup/manifest.json")).unwrap();
    let member = &manifest["etcd"][0]["members"][0];
    let values = format!(
        "NAME={} PEER_URL={}; MEMBERS=$NAME=$PEER_URL",
        member["name"], member["peer_urls"][0]
    );
    site.on("cp1", &format!("set -e; {values}\n{restore}"));
    eventually("the API is back", || site.succeeds_on("cp1", "kubectl get --raw /readyz"));
    assert_restored(&site, "cp1");
}

#[test]
fn a_scheduled_job_keeps_the_newest_backups_and_reports_their_age() {
    let site = Site::new(&[]);
    site.sh("age-keygen -o key; age-keygen -y key >key.pub; mkdir kept; touch kept/notes");
    site.write(
        "jobs.yml",
        "jobs:\n- name: saved\n  command: backup\n  inventory: inventory.ini\n  schedule: '*/2 * * * * *'\n  \
         backup: {folder: kept, recipients: [key.pub], keep: 2}\n",
    );
    let token =
        site.muster(&["token", "create", "ops", "--state", "state"]).output().unwrap().stdout;
    let header = format!("Authorization: Bearer {}", String::from_utf8(token).unwrap().trim());
    let mut server =
        site.muster(&["serve", "--jobs", "jobs.yml", "--state", "state"]).spawn().unwrap();
    let metric = |name: &str| {
        let curl = site
            .command(&["inside", "curl", "-s", "-H", &header, "http://127.0.0.1:8052/metrics"])
            .output();
        let metrics = String::from_utf8(curl.unwrap().stdout).unwrap();
        metrics.lines().find_map(|line| line.strip_prefix(name)?.trim().parse::<f64>().ok())
    };
    eventually("three backups", || {
        metric(r#"muster_runs{name="saved",status="successful"}"#) >= Some(3.0)
    });
    let age = metric(r#"muster_backup_age_seconds{name="saved"}"#).unwrap();
    // The server is stopped between two runs, when the folder holds no unfinished work.
    site.write("jobs.yml", &site.read("jobs.yml").replace("*/2 * * * * *", "@yearly"));
    let is_due_soon =
        || metric(r#"muster_next_run_timestamp_seconds{name="saved"}"#).unwrap() % 86400.0 != 0.0;
    let has_runs = || {
        ["pending", "running"].iter().any(|status| {
            metric(&format!(r#"muster_runs{{name="saved",status="{status}"}}"#)) > Some(0.0)
        })
    };
    eventually("the last run has ended", || !is_due_soon() && !has_runs());
    server.kill().unwrap();
    server.wait().unwrap();

    assert!(age.is_finite() && age >= 0.0, "{age}");
    let kept = site.sh("ls -A kept");
    let [first, second, "notes"] = Vec::from_iter(kept.lines())[..] else { panic!("{kept}") };
    for name in [first, second] {
        site.run_muster(&format!("restore kept/{name} --identity key --check")).exits(0);
    }
}
