//! `muster maintain`. The hosts really shut down and boot again.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::support::{Site, eventually};

const WORKERS: [&str; 3] = ["w1", "w2", "w3"];
/// It fails on a host that has the file `/root/break`.
const PLAYBOOK: &str = "- hosts: all
  gather_facts: false
  tasks:
    - shell: echo run >>/root/runs; test ! -e /root/break
";

/// From now on each host adds a line to `/root/boots` when it boots.
fn count_boots(site: &Site, hosts: &[&str]) {
    site.run(&["supervise"]);
    for host in hosts {
        site.on_with_stdin(
            host,
            "cat >/etc/systemd/system/count-boots.service; : >/root/boots; : >/root/runs; \
             systemctl -q enable count-boots",
            "[Service]\nType=oneshot\nExecStart=/bin/sh -c 'echo boot >>/root/boots'\n\
             [Install]\nWantedBy=multi-user.target\n",
        );
    }
}

/// For each host, how often the playbook has run and how often it has booted, as `RUNS/BOOTS`.
fn counts(site: &Site, hosts: &[&str]) -> String {
    let count = |host: &&str| site.on(host, "echo $(wc -l </root/runs)/$(wc -l </root/boots)");
    Vec::from_iter(hosts.iter().map(count)).join(" ")
}

#[track_caller]
fn assert_nothing_is_left(site: &Site) {
    site.assert_no_rollout_is_left();
    let record = site.kubectl("-n kube-system get configmap muster-maintenance --ignore-not-found");
    assert_eq!((record, site.lock_holder()), (String::new(), String::new()));
}

#[test]
fn smoke_a_failing_playbook_stops_it_after_one_node_and_reruns_reboot_each_host_once() {
    const COMMAND: &str = "maintain kube_node --playbook patch.yml --reboot always --yes";
    let site = Site::new(&WORKERS);
    site.scale(&[]).exits(0);
    site.deploy_guarded();
    count_boots(&site, &WORKERS);
    site.write("patch.yml", PLAYBOOK);
    site.run_muster(&format!("{COMMAND} --check")).exits(0).prints("run patch.yml, then reboot");
    site.run_muster(COMMAND.trim_end_matches(" --yes")).exits(1).prints("--yes goes ahead");
    assert_eq!(counts(&site, &WORKERS), "0/0 0/0 0/0");

    site.on("w1", "touch /root/break");
    site.run_muster(COMMAND)
        .exits(2)
        .prints("because w1 failed")
        .prints("`muster maintain` finishes it");
    assert_eq!(counts(&site, &WORKERS), "1/0 0/0 0/0");
    assert_eq!(WORKERS.map(|worker| site.is_cordoned(worker)), [true, false, false]);

    site.on("w1", "rm /root/break");
    let mut running = site.start(COMMAND);
    running.until_phase_ending(": w2");
    running.until_task("reboot");
    eventually("w2 goes down", || {
        !site.command(&["on", "w2", "test ! -s /root/boots"]).output().unwrap().status.success()
    });
    running.signal("KILL");
    running.finish();

    site.run_muster(COMMAND).exits(0).has_state("w1", "done");
    assert_eq!(counts(&site, &WORKERS), "2/1 1/1 1/1");
    assert_eq!((site.fewest_guarded_ready(), site.guarded_ready()), (2, 3));
    assert_nothing_is_left(&site);
}

#[test]
fn if_needed_reboots_only_the_hosts_that_need_it_and_the_next_maintenance_starts_anew() {
    let site = Site::new(&WORKERS);
    site.scale(&[]).exits(0);
    count_boots(&site, &WORKERS);
    site.write("patch.yml", PLAYBOOK);
    site.on("w1", "touch /run/reboot-required");
    site.on("w3", "touch /boot/vmlinuz-99");
    site.run_muster(
        "maintain kube_node --playbook patch.yml --reboot if-needed --batch-size 2 --yes",
    )
    .exits(0)
    .prints("batch 1: w1, w2")
    .prints("/run/reboot-required exists")
    .prints("vmlinuz-99 was installed");
    assert_eq!(counts(&site, &WORKERS), "1/1 1/0 1/1");
    assert_nothing_is_left(&site);

    // Container hosts report the machine's boot time, so to them the kernel would stay new.
    site.on("w3", "rm /boot/vmlinuz-99");
    site.kubectl("cordon w2");
    site.run_muster("maintain w1,w2 --playbook patch.yml --reboot if-needed --yes").exits(0);
    assert_eq!(counts(&site, &WORKERS), "2/1 2/0 1/1");
    assert!(site.is_cordoned("w2"));

    let idle = site.run_muster("maintain kube_node --reboot if-needed").exits(0).changes_nothing();
    idle.has_state("w1", "unchanged");

    site.write("own.yml", "[{hosts: all, gather_facts: false, tasks: [{reboot: {}}]}]");
    site.run_muster("maintain w3 --playbook own.yml --reboot always --yes").exits(0);
    assert_eq!(counts(&site, &["w3"]), "1/2");

    site.write("other.yml", &PLAYBOOK.replace("all", "w1"));
    site.run_muster("maintain kube_node --playbook other.yml --yes")
        .exits(1)
        .prints("nothing there: w2, w3");
    site.run_muster("maintain nobody --reboot always --yes").exits(1).prints("matches no host");
}

#[test]
fn control_plane_and_etcd_hosts_reboot_one_at_a_time_and_only_while_the_quorum_holds() {
    const HOSTS: [&str; 5] = ["cp1", "cp2", "etcd1", "etcd2", "etcd3"];
    let site = Site::with_own_cluster(&["cp1,cp2", "etcd=etcd1,etcd2,etcd3"], &[]);
    count_boots(&site, &HOSTS);
    site.on("etcd3", "systemctl stop etcd");
    site.run_muster("maintain etcd1 --reboot always --allow-downtime --yes")
        .exits(2)
        .fails("etcd1", &["no quorum", "etcd3"]);
    site.run_muster("upgrade --yes --to 1.34.4").exits(1).prints("etcd is not healthy");
    site.on("etcd3", "systemctl start etcd");
    site.on(
        "cp2",
        "mv /etc/kubernetes/manifests/kube-apiserver.yaml /root; pkill -9 kube-apiserver",
    );
    site.run_muster("maintain cp1 --reboot always --yes")
        .exits(2)
        .fails("cp1", &["no other API server"]);
    site.on("cp2", "mv /root/kube-apiserver.yaml /etc/kubernetes/manifests");
    eventually("cp2's API server is back", || {
        site.succeeds_on("cp2", "curl -fsk https://127.0.0.1:6443/readyz")
    });
    assert_eq!(counts(&site, &HOSTS), "0/0 0/0 0/0 0/0 0/0");

    // The rerun must finish the host whose etcd the playbook stopped, before it judges the others.
    site.write("stop.yml", &PLAYBOOK.replace("echo run >>/root/runs", "systemctl stop etcd"));
    site.on("etcd2", "touch /root/break");
    const COMMAND: &str = "maintain all --playbook stop.yml --reboot always --batch-size 5 --yes";
    site.run_muster(&format!("{COMMAND} --limit etcd2")).exits(2);
    site.write("stop.yml", &PLAYBOOK.replace("test ! -e /root/break", "true"));
    site.run_muster(COMMAND).exits(0).prints("batch 5: ");
    assert_eq!(counts(&site, &HOSTS), "1/1 1/1 1/1 1/1 1/1");
    assert_nothing_is_left(&site);
}

#[test]
fn the_only_control_plane_host_reboots_only_if_downtime_is_allowed() {
    let site = Site::with_own_cluster(&["cp1", "stacked"], &[]);
    count_boots(&site, &["cp1"]);
    site.run_muster("maintain cp1 --reboot always --yes")
        .exits(2)
        .fails("cp1", &["--allow-downtime"]);
    site.run_muster("maintain cp1 --reboot always --allow-downtime --yes").exits(0);
    assert_eq!(counts(&site, &["cp1"]), "0/1");
    assert_nothing_is_left(&site);
}

#[test]
fn both_commands_run_as_jobs_of_the_server() {
    let site = Site::new(&["w1"]);
    let mut join = site.command(&["join", "cp1", "w1"]);
    assert!(join.env("LAB_KUBE", "1.33").status().unwrap().success());
    count_boots(&site, &["w1"]);
    site.write("patch.yml", PLAYBOOK);
    site.write(
        "jobs.yml",
        "jobs:
  - {name: upgrade, command: upgrade, inventory: inventory.ini, on_success: patch}
  - {name: patch, command: maintain, inventory: inventory.ini, hosts: kube_node,
     playbook: patch.yml, args: [--reboot=always]}",
    );
    let token = site.muster(&["token", "create", "ops", "--state", "state"]).output().unwrap();
    let header =
        format!("Authorization: Bearer {}", String::from_utf8(token.stdout).unwrap().trim());
    let _server = crate::support::Running::start(site.muster(&["serve", "--state", "state"]));
    let request = |method: &str, path: &str| {
        let url = format!("http://127.0.0.1:8052/api/v2/{path}");
        let reply =
            site.command(&["inside", "curl", "-s", "-X", method, "-H", &header, &url]).output();
        serde_json::from_slice::<Value>(&reply.unwrap().stdout).unwrap_or_default()
    };
    eventually("the server listens", || request("GET", "jobs/")["count"] == 0);
    request("POST", "job_templates/upgrade/launch/");
    let statuses = || {
        let runs = request("GET", "jobs/")["results"].as_array().cloned().unwrap_or_default();
        let entry = |run: &Value| (run["name"].to_string(), run["status"].to_string());
        runs.iter().map(entry).collect::<BTreeMap<_, _>>()
    };
    eventually("both runs have succeeded", || {
        let statuses = statuses();
        assert!(!statuses.values().any(|status| status.contains("failed")), "{statuses:?}");
        statuses.values().filter(|status| status.contains("successful")).count() == 2
    });
    assert_eq!((site.kubelet_of("w1"), counts(&site, &["w1"])), ("v1.34.3".into(), "1/1".into()));
}
