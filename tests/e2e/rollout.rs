//! The commands that disturb nodes in service, under a Deployment with a disruption budget.

use muster_events::{Kind, Status};
use serde_json::json;

use crate::support::{BRIDGE, Outcome, Site, eventually};

const WORKERS: [&str; 3] = ["w1", "w2", "w3"];
const MOVED_STORE: &str = "scale --fix-drift -e containerd_storage_dir=/var/lib/containerd/moved";

fn guarded_site() -> Site {
    let site = Site::new(&WORKERS);
    site.scale(&[]).exits(0);
    site.deploy_guarded();
    site
}

/// How many processes on `host` run `sleep SECONDS`.
fn count_sleeps(site: &Site, host: &str, seconds: u32) -> usize {
    let all = site.on(
        host,
        r"for file in /proc/[0-9]*/cmdline; do tr '\0' ' ' <$file; echo; done 2>/dev/null",
    );
    all.lines().filter(|line| line.trim() == format!("sleep {seconds}")).count()
}

/// The workers' fingerprints without /tmp, where containerd writes a file for each run of the
/// readiness probe.
fn fingerprints(site: &Site) -> [String; 3] {
    WORKERS.map(|host| {
        site.fingerprint(host).lines().filter(|line| !line.starts_with("/tmp")).collect()
    })
}

fn batches(outcome: &Outcome) -> Vec<&str> {
    let hosts = outcome.events.iter().filter_map(|event| match event {
        Kind::PhaseStarted { phase } if phase.contains("batch") => phase.rsplit(": ").next(),
        _ => None,
    });
    hosts.collect()
}

#[track_caller]
fn assert_within_budget(site: &Site) {
    assert_eq!(site.guarded_ready(), 3);
    // A kubelet reports its pods as not Ready only some seconds after its restart.
    std::thread::sleep(std::time::Duration::from_secs(10));
    let fewest = site.fewest_guarded_ready();
    assert!(fewest >= 2, "only {fewest} of 3 replicas were Ready");
}

fn guarded_pods(site: &Site) -> String {
    site.kubectl("get pods -l app=guarded -o jsonpath='{..uid} {..restartCount}'")
}

#[test]
fn restarts_keep_within_the_budget_and_leave_the_containers_running() {
    let site = guarded_site();
    let pods = guarded_pods(&site);

    let renewal = site.run_muster("certs renew --all -l kube_node").exits(0);
    assert_within_budget(&site);
    assert_eq!(batches(&renewal), WORKERS);

    // The disruption budget makes the batches smaller than the requested size.
    site.write(
        "group_vars/kube_node.yml",
        "{kubelet_custom_flags: --max-pods 50, containerd_extra_args: oom_score = 1}",
    );
    let fix = site
        .run_muster("scale --fix-drift --batch-size 3")
        .exits(0)
        .prints("start a new container");
    assert_within_budget(&site);
    assert_eq!(batches(&fix), WORKERS);
    assert_eq!(guarded_pods(&site), pods);
    assert!(!site.kubectl("-n kube-system get pods -o name").contains("muster"));
    site.assert_no_rollout_is_left();

    // While one replica is not Ready, only the node that runs it may be restarted.
    site.make_guarded_unready("w3");
    let starts = WORKERS.map(|host| site.invocation_ids(host));
    site.run_muster("certs renew --all -l kube_node --drain-timeout 3")
        .exits(2)
        .fails("w1", &["the disruption budget default/guarded"])
        .fails("w2", &["the disruption budget default/guarded"]);
    let restarted = [0, 1, 2].map(|index| site.invocation_ids(WORKERS[index]) != starts[index]);
    assert_eq!(restarted, [false, false, true]);
    assert_eq!(site.fewest_guarded_ready(), 2);
}

#[test]
fn a_store_is_moved_only_under_a_drain_and_a_killed_run_is_finished_by_the_next() {
    let site = guarded_site();
    site.deploy("DaemonSet", "agent", json!({}));
    site.deploy("Pod", "lone", json!({ "nodeName": "w2" }));
    site.wait_for_pods_on("agent", &WORKERS);
    site.wait_for_pods_on("lone", &["w2"]);

    let untouched = fingerprints(&site);
    site.run_muster(MOVED_STORE).exits(2).changes_nothing().fails(
        "w2",
        &["root in /etc/containerd/config.toml", "--delete-unmanaged-pods): default/lone"],
    );
    site.kubectl("delete pod lone");
    site.kubectl(r#"patch pdb guarded -p '{"spec":{"minAvailable":3}}'"#);
    site.kubectl("wait pdb/guarded --for=jsonpath={.status.desiredHealthy}=3");
    site.run_muster(MOVED_STORE)
        .exits(2)
        .changes_nothing()
        .fails("w1", &["default/guarded allows no disruption"]);
    site.kubectl(r#"patch pdb guarded -p '{"spec":{"minAvailable":2}}'"#);
    site.kubectl("wait pdb/guarded --for=jsonpath={.status.desiredHealthy}=2");
    site.run_muster(&format!("{MOVED_STORE} --check"))
        .exits(0)
        .prints("evict the pod default/guarded-");
    assert_eq!(fingerprints(&site), untouched);
    site.assert_no_rollout_is_left();

    // Kill one run after it has stopped the old containers, and another when it only has to
    // uncordon the node.
    for task in ["start containerd", "start a new container"] {
        let mut killed = site.start(MOVED_STORE);
        killed.until_task(task);
        killed.signal("KILL");
        killed.finish();
        assert!(site.is_cordoned("w1"));
    }
    assert!(site.scale(&[]).exits(0).drift("w1").contains("an earlier --fix-drift"));
    site.run_muster(MOVED_STORE).exits(0);

    assert_eq!(site.guarded_ready(), 3);
    assert_eq!(site.fewest_guarded_ready(), 2);
    for host in WORKERS {
        assert_eq!(
            [count_sleeps(&site, host, 7777), count_sleeps(&site, host, 9999)],
            [1, 1],
            "{host}"
        );
        assert!(site.succeeds_on(
            host,
            "test -s /var/lib/containerd/moved/io.containerd.metadata.v1.bolt/meta.db"
        ));
        // Exactly one address is allocated for each of the two pods.
        assert_eq!(site.on(host, "ls /var/lib/cni/networks/*/ | grep -c '^[0-9]'"), "2", "{host}");
    }
    site.assert_no_rollout_is_left();
    site.run_muster(MOVED_STORE).exits(0).changes_nothing().finds_no_drift();
}

#[test]
fn a_runtime_that_starts_no_container_is_rolled_back_and_somebody_else_s_cordon_stays() {
    let site = Site::new(&["w1", "w2"]);
    site.scale(&[]).exits(0);
    site.deploy("DaemonSet", "agent", json!({}));
    site.wait_for_pods_on("agent", &["w1", "w2"]);
    let config = site.on("w1", "cat /etc/containerd/config.toml");
    let untouched = site.fingerprint("w2");

    let timeout = || site.on("w1", "cat /proc/sys/net/ipv4/tcp_fin_timeout");
    let binaries = || site.on("w1", "cd /usr/local/bin; ls -A; sha256sum containerd");
    let before = [timeout(), binaries()];
    site.write(
        "group_vars/kube_node.yml",
        &format!(
            "pod_infra_image_tag: absent\nnode_labels: {{rack: r1}}\n\
             additional_sysctl: [{{name: net.ipv4.tcp_fin_timeout, value: 17}}]\n\
             containerd_download_url: ''\ncontainerd_archive_checksum: ''\ncontainerd_version: {}",
            site.run(&["version", "containerd2"])
        ),
    );
    let broken = "scale --fix-drift --ready-timeout 25";
    let stopped =
        site.run_muster(broken).exits(2).fails("w1", &["a new container to start", "pause:absent"]);
    assert_eq!(stopped.messages("w2", Status::Skipped).len(), 1);
    stopped.prints("it is put back as it was, and its pods are Ready");
    assert_eq!(site.on("w1", "cat /etc/containerd/config.toml"), config);
    assert!(site.node("w1").unwrap()["metadata"]["labels"]["rack"].is_null());
    assert_eq!([timeout(), binaries()], before);
    assert_eq!(site.fingerprint("w2"), untouched);
    site.assert_no_rollout_is_left();
    site.remove("group_vars/kube_node.yml");

    // An edit that containerd has not read yet takes effect with muster's restart.
    site.kubectl("cordon w1");
    site.on("w1", r#"sed -i '1i state = "/run/containerd/moved"' /etc/containerd/config.toml"#);
    site.run_muster("scale --fix-drift")
        .exits(0)
        .prints("state in /etc/containerd/config.toml is not what");
    assert_eq!(count_sleeps(&site, "w1", 9999), 1);
    assert!(site.is_cordoned("w1"));
    site.kubectl("uncordon w1");
    site.assert_no_rollout_is_left();
}

#[test]
fn pods_that_a_budget_cannot_lose_together_are_evicted_before_a_restart_or_a_taint() {
    let site = Site::new(&["w1", "w2"]);
    site.scale(&[]).exits(0);
    site.kubectl("cordon w2");
    site.deploy_guarded_anywhere();
    site.kubectl("uncordon w2");

    site.run_muster("certs renew --all -l w1").exits(0).prints("evict the pod default/guarded-");
    assert_eq!(site.nodes_running("guarded"), ["w2"; 3]);
    site.write("host_vars/w2.yml", "node_taints: ['team=db:NoExecute']");
    site.run_muster("scale --fix-drift").exits(0).prints("evict the pod default/guarded-");

    assert_eq!(site.nodes_running("guarded"), ["w1"; 3]);
    assert_eq!(site.fewest_guarded_ready(), 2);
    site.assert_no_rollout_is_left();
}

#[test]
fn a_drain_outlasts_the_deletion_of_a_pod_s_namespace() {
    let site = Site::new(&["w1"]);
    site.scale(&[]).exits(0);
    let pod = json!({ "spec": { "nodeName": "w1", "terminationGracePeriodSeconds": 0 } });
    site.kubectl(
        "create namespace leaving; kubectl -n leaving wait --for=create serviceaccount/default",
    );
    let image = format!("{BRIDGE}:5000/busybox:lab");
    site.kubectl(&format!(
        "-n leaving run last --image={image} --overrides='{pod}' --command -- sleep 99"
    ));
    // With its controller stopped, the namespace is Terminating while the pod is not.
    let signal = |name| {
        site.on(
            "cp1",
            &format!("kill -{name} $(grep -lx kube-controller /proc/[0-9]*/comm | cut -d/ -f3)"),
        )
    };
    signal("STOP");
    site.kubectl("delete namespace leaving --wait=false");

    let mut removal = site.start("remove w1 -y --delete-unmanaged-pods");
    removal.until(
        |event| matches!(event, Kind::Waiting { reason, .. } if reason.contains("leaving/last")),
    );
    signal("CONT");

    removal.finish().exits(0);
    eventually("the namespace is gone", || !site.kubectl("get namespaces").contains("leaving"));
}
