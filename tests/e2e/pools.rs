//! `muster reconcile`, with the example's provisioner.

use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use muster_events::{Kind, Status};
use serde_json::json;

use crate::support::{Running, Site, eventually};

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/pools/lab/provisioner");

/// Writes `pools.yml` and its provisioner. `script` is the provisioner's body, and can call the
/// example's provisioner as `provision`.
fn declare_pool(site: &Site, size: usize, script: &str) {
    let pool =
        format!("name: workers, size: {size}, provisioner: own, grace: 5s, groups: [pooled]");
    site.write("pools.yml", &format!("{{version: 1, pools: [{{{pool}}}]}}"));
    site.write(
        "own",
        &format!("#!/bin/sh\nprovision() {{ {EXAMPLE} \"$@\"; }}\necho $1 >>calls\n{script}\n"),
    );
    std::fs::set_permissions(site.file("own"), PermissionsExt::from_mode(0o755)).unwrap();
    // The host keys of these machines are not known beforehand.
    site.write(
        "group_vars/pooled.yml",
        "{node_labels: {tier: pooled}, ansible_ssh_common_args: -o UserKnownHostsFile=/dev/null}",
    );
}

fn machines(site: &Site) -> Vec<String> {
    site.run(&["hosts"])
        .lines()
        .filter(|host| host.starts_with("workers-"))
        .map(String::from)
        .collect()
}

fn nodes(site: &Site) -> Vec<String> {
    site.kubectl(
        "get nodes -l muster/pool=workers,tier=pooled -o jsonpath={.items[*].metadata.name}",
    )
    .split_whitespace()
    .map(String::from)
    .collect()
}

fn until_done(run: &mut Running, task: &str) {
    let is_done = |event: &Kind| match event {
        Kind::TaskFinished(result) => result.task == task && result.status == Status::Changed,
        _ => false,
    };
    assert!(run.until(is_done));
}

#[test]
fn smoke_a_pool_is_filled_and_emptied() {
    let site = Site::new(&[]);
    declare_pool(&site, 1, r#"provision "$@""#);
    site.run_muster("reconcile").exits(0);
    let created = machines(&site);
    assert!(created.len() == 1 && nodes(&site) == created && site.is_ready(&created[0]));
    site.run_muster("reconcile").exits(0).changes_nothing();

    declare_pool(&site, 0, r#"provision "$@""#);
    site.run_muster("reconcile").exits(0);
    assert!(machines(&site).is_empty() && nodes(&site).is_empty());
}

#[test]
fn a_killed_worker_is_replaced_and_a_partition_deletes_nothing() {
    let site = Site::new(&[]);
    declare_pool(&site, 2, r#"provision "$@""#);
    site.run_muster("reconcile --check").exits(0).prints("have the provisioner make it");
    assert!(machines(&site).is_empty());
    site.run_muster("reconcile").exits(0);
    let first = nodes(&site);
    assert!(first.len() == 2 && machines(&site).len() == 2);
    site.run_muster("reconcile").exits(0).changes_nothing();

    let mut watch = site.start("reconcile --watch");
    site.run(&["stop", &first[0]]);
    until_done(&mut watch, "enter the pool");
    let second = nodes(&site);
    assert!(
        second.len() == 2 && second.contains(&first[1]) && !machines(&site).contains(&first[0])
    );
    assert!(second.iter().all(|node| site.is_ready(node)));

    site.write("calls", "");
    let firewall = |node: &str, verb: &str| {
        site.on(node, &format!("iptables -{verb} OUTPUT -p tcp --dport 6443 -j DROP"))
    };
    second.iter().for_each(|node| drop(firewall(node, "I")));
    assert!(watch.until(
        |event| matches!(event, Kind::Error { message } if message.contains("as in a partition"))
    ));
    eventually("both are past their grace", || second.iter().all(|node| !site.is_ready(node)));
    let wait_past_grace_period = || {
        let passes = site.read("calls").lines().count();
        eventually("more passes", || site.read("calls").lines().count() > passes + 1);
    };
    wait_past_grace_period();
    // Once the first node is back, the second is the only one that looks lost, and its grace period
    // is long over.
    firewall(&second[0], "D");
    eventually("the first is back", || site.is_ready(&second[0]));
    wait_past_grace_period();
    firewall(&second[1], "D");
    eventually("the second is back", || site.is_ready(&second[1]));
    watch.signal("TERM");
    watch.finish();
    assert!(site.read("calls").lines().all(|call| call == "list"));
    assert_eq!(nodes(&site), second);
}

#[test]
fn a_crash_after_create_leaks_nothing_and_a_pool_shrinks_by_a_drain() {
    let site = Site::kubespray(&["w1"]);
    site.skip_packages("w1");
    site.scale(&[]).exits(0);
    declare_pool(&site, 1, r#"provision "$@" || exit; [ "$1" != create ] || kill -9 $PPID"#);
    assert_eq!(site.run_muster("reconcile").code, None);
    let created = machines(&site);
    site.skip_packages(&created[0]);

    declare_pool(&site, 1, r#"provision "$@" | sed "s,\"ssh-ed25519[^\"]*,\"$(cat other.pub),""#);
    site.write("other.pub", &site.on("w1", "cat /etc/ssh/ssh_host_ed25519_key.pub"));
    site.run_muster("reconcile").exits(4).fails(&created[0], &["muster_host_key"]);
    site.kubectl("-n kube-system delete configmap muster-ordered");
    declare_pool(&site, 1, r#"provision "$@""#);
    site.write("group_vars/pooled.yml", "node_labels: {tier: pooled}");
    site.run_muster("reconcile").exits(0);
    assert_eq!((nodes(&site), machines(&site)), (created.clone(), created.clone()));

    site.kubectl("cordon w1");
    site.deploy("Deployment", "web", json!({}));
    site.wait_for_pods_on("web", &[&created[0]]);
    site.kubectl("uncordon w1; kubectl create pdb keep --selector app=web --min-available 1");
    declare_pool(&site, 0, r#"echo '{"machines": []}'"#);
    site.run_muster("reconcile").exits(0).prints("does not list it").changes_nothing();
    declare_pool(&site, 0, r#"echo '{"machines": [{"name": "cp1"}]}'"#);
    site.run_muster("reconcile").exits(1).prints("workers only");
    declare_pool(&site, 0, "echo no credentials >&2; false");
    site.run_muster("reconcile").exits(1).prints("no credentials");
    declare_pool(&site, 0, r#"provision "$@""#);
    site.run_muster("reconcile --drain-timeout 2").exits(2).fails(&created[0], &["budget keep"]);
    assert_eq!(machines(&site), created);
    site.kubectl("delete pdb keep");
    site.run_muster("reconcile").exits(0);
    assert!(machines(&site).is_empty() && nodes(&site).is_empty() && site.is_ready("w1"));
    site.wait_for_pods_on("web", &["w1"]);
}

#[test]
fn a_machine_under_repair_is_kept_and_an_unhealthy_one_is_replaced_only_after_a_drain() {
    let site = Site::new(&[]);
    declare_pool(&site, 1, r#"provision "$@""#);
    site.write("group_vars/k8s-cluster/old.yml", "node_taints: ['old=name:PreferNoSchedule']");
    site.run_muster("reconcile").exits(0);
    let first = machines(&site);
    let worker = &first[0];
    site.deploy("Deployment", "web", json!({}));
    site.wait_for_pods_on("web", &[worker]);
    let assert_not_replaced = |reason: &str| {
        site.run_muster("reconcile").exits(0).changes_nothing().prints("it is kept").prints(reason);
        assert_eq!(machines(&site), first);
    };

    site.kubectl(&format!("cordon {worker}"));
    site.on(worker, "systemctl stop containerd");
    eventually("its Node is not Ready", || !site.is_ready(worker));
    std::thread::sleep(Duration::from_secs(6));
    assert_not_replaced("it is cordoned");
    site.kubectl(&format!("uncordon {worker}"));
    assert_not_replaced("its kubelet is running, and says: ");
    assert!(site.node(worker).unwrap()["spec"]["taints"].to_string().contains(r#""key":"old""#));

    // muster knows no host key of this machine, so it could not log in.
    site.on(worker, "systemctl stop kubelet");
    eventually("its kubelet counts as silent", || {
        site.run_muster("reconcile").exits(0).changes_nothing().text.contains("but SSH answers")
    });
    let refused = site.run_muster("reconcile -c openssh").exits(0).changes_nothing();
    refused.prints("SSH does not show that it is down");

    site.write(
        "pools.yml",
        &site.read("pools.yml").replace("grace:", "replace_sick: true, grace:"),
    );
    site.run_muster("reconcile --check").exits(0).prints("evict the pod default/web");
    assert!(!site.is_cordoned(worker));
    let changes = site.run_muster("reconcile").exits(0).changes(worker);
    let position = |words| changes.iter().position(|change| change.contains(words)).unwrap();
    assert!(position("evict the pod default/web") < position("have the provisioner delete it"));
    let second = machines(&site);
    assert!(second.len() == 1 && second != first && nodes(&site) == second);
    site.wait_for_pods_on("web", &[&second[0]]);
}
