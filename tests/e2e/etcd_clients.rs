//! What `muster etcd add` and `remove` do about the etcd for events, and about etcd's clients.

use muster_events::Kind;

use crate::support::{BRIDGE, Site, eventually};

const MANIFEST: &str = "/etc/kubernetes/manifests/kube-apiserver.yaml";
const READY: &str = "curl -fsk -m 9 https://127.0.0.1:6443/readyz";
const ARGUMENTS: &str =
    "name=$(grep -lx kube-apiserver /proc/[0-9]*/comm) && tr '\\0' '\\n' <${name%comm}cmdline";
const EVENTS_ETCDCTL: &str =
    "env $(grep ^ETCDCTL /etc/etcd.env) ETCDCTL_ENDPOINTS=https://127.0.0.1:2383 etcdctl";

fn list_hosts(site: &Site, control_plane: &str, workers: &[&str]) {
    let line = |host: &&str| format!("{host} ansible_host={0} ip={0}\n", site.address(host));
    let hosts: String = ["cp1", "e2"].iter().chain(workers).map(line).collect();
    let groups = format!("[kube_control_plane]\n{control_plane}\n[etcd]\ncp1\ne2\n[kube_node]\n");
    site.write("inventory.ini", &(hosts + &groups + &workers.join("\n")));
}

/// A listing that changes with any write under /etc on cp1. `fingerprint` is not used, because it
/// would include kubectl's cache.
fn settings_of_cp1(site: &Site) -> String {
    site.on("cp1", r"find /etc -printf '%p %i %C@\n' | sort")
}

fn install_clients(site: &Site) {
    let etcd = site.address("cp1");
    let objects = include_str!("stand_in/etcd-clients.yml")
        .replace("@ETCD@", &etcd)
        .replace("@IMAGE@", &format!("{BRIDGE}:5000/busybox:lab"));
    site.on_with_stdin("cp1", "kubectl -n kube-system apply -f -", &objects);
    let wrapper = format!("#!/bin/bash\nETCD_ENDPOINTS=https://{etcd}:2379 \\\ncalicoctl \"$@\"\n");
    site.on_with_stdin("w1", "install -m 755 /dev/stdin /usr/local/bin/calicoctl.sh", &wrapper);
    for workload in ["ds/calico-node", "deploy/calico-kube-controllers", "deploy/cilium-operator"] {
        site.kubectl(&format!("-n kube-system rollout status --timeout 180s {workload}"));
    }
}

/// Checks that every list of etcd endpoints names exactly `members`. For pods, it checks the list
/// that they started with.
#[track_caller]
fn assert_lists_name(site: &Site, members: &[&str]) {
    let get = |what: &str| site.kubectl(&format!("-n kube-system {what}"));
    let data =
        |map: &str, key: &str| get(&format!("get configmap {map} -o jsonpath={{.data.{key}}}"));
    let arguments = site.on("cp1", ARGUMENTS);
    let record = data("kubeadm-config", "ClusterConfiguration");
    let file = site.on("cp1", "cat /etc/kubernetes/kubeadm-config.yaml");
    let mut lists = vec![
        ("--etcd-servers", ":2379", arguments.clone()),
        ("--etcd-servers-overrides", ":2383", arguments),
        ("kubeadm's endpoints", ":2379", record.clone()),
        ("kubeadm's overrides", ":2383", record),
        ("kubeadm-config.yaml's endpoints", ":2379", file.clone()),
        ("kubeadm-config.yaml's overrides", ":2383", file),
        ("Calico's CNI file", ":2379", data("calico-config", "cni_network_config")),
        ("calicoctl.sh", ":2379", site.on("w1", "cat /usr/local/bin/calicoctl.sh")),
        ("Calico's controllers", ":2379", get("exec deploy/calico-kube-controllers -- env")),
        ("Cilium's operator", ":2379", get("logs deploy/cilium-operator")),
        ("the metrics endpoints", "\"", get("get endpoints etcd-metrics -o json | grep '\"ip\":'")),
        ("etcd.env", ":2380", site.on(members[0], "grep CLUSTER= /etc/etcd.env")),
        (
            "etcd-events.env",
            ":2382",
            site.on(members[0], "grep -s CLUSTER= /etc/etcd-events.env || :"),
        ),
    ];
    let agents = get("get pods -l k8s-app=calico-node -o name");
    assert_eq!(agents.lines().count(), 3);
    for pod in agents.lines() {
        lists.push((pod, ":2379", get(&format!("exec {pod} -- env"))));
    }
    let hosts = ["cp1", "e2"].map(|host| (host, site.address(host)));
    let mut wrong = Vec::new();
    for (place, suffix, text) in lists {
        let named =
            hosts.iter().filter(|(_, address)| text.contains(&format!("{address}{suffix}")));
        let named: Vec<_> = named.map(|(host, _)| *host).collect();
        if named != members {
            wrong.push(format!("{place} names {named:?}"));
        }
    }
    assert!(wrong.is_empty(), "expected {members:?}, but\n{}", wrong.join("\n"));
}

#[test]
fn every_member_is_replaced_and_etcd_s_clients_follow_while_a_workload_keeps_its_budget() {
    let workers = ["w1", "w2", "w3"];
    let site = Site::with_own_cluster(&["cp1"], &["e2", "w1", "w2", "w3"]);
    site.on_with_stdin("cp1", "bash -s", include_str!("stand_in/etcd-events"));
    let uses_events = format!("{ARGUMENTS} | grep overrides && {READY}");
    eventually("the API server uses the etcd for events", || site.succeeds_on("cp1", &uses_events));
    list_hosts(&site, "cp1", &workers);
    site.scale(&[]).exits(0);
    // Like a pool's machine, w3 is a Node that the inventory does not list.
    list_hosts(&site, "cp1", &workers[..2]);
    install_clients(&site);
    site.deploy_guarded();

    let state = || {
        let versions =
            "-n kube-system get configmaps,endpoints -o custom-columns=:.metadata.resourceVersion";
        [settings_of_cp1(&site), site.fingerprint("e2"), site.kubectl(versions)]
    };
    let before = state();
    site.run_muster("etcd add e2 --check").exits(0);
    assert_eq!(state(), before);

    let mut interrupted = site.start("etcd add e2");
    let is_second_node = |event: &Kind| match event {
        Kind::TaskFinished(result) => {
            result.task == "restart the network plugin" && result.host == "w2"
        }
        _ => false,
    };
    if interrupted.until(is_second_node) {
        interrupted.signal("KILL");
    }
    interrupted.finish();
    site.run_muster("etcd add e2").exits(0);
    assert_lists_name(&site, &["cp1", "e2"]);
    assert_eq!(
        site.on(
            "e2",
            &format!("{EVENTS_ETCDCTL} member list | grep -c 'started.*-events.*false$'")
        ),
        "2"
    );
    site.run_muster("etcd add e2").exits(0).changes_nothing();
    let status =
        site.muster(&["status", "-i", "inventory.ini", "--limit", "cp1"]).output().unwrap();
    assert!(String::from_utf8_lossy(&status.stdout).contains("etcd2-events"), "{status:?}");

    site.run_muster("etcd remove cp1").exits(0);
    assert_lists_name(&site, &["e2"]);
    site.run_muster("etcd remove cp1").exits(0).changes_nothing();
    assert!(site.succeeds_on(
        "cp1",
        "! systemctl is-active etcd etcd-events && ls -d /var/lib/etcd-events/removed-*"
    ));
    site.kubectl("create deployment late --image none");
    let has_event = format!(
        "{EVENTS_ETCDCTL} get --prefix /registry/events/default/late --keys-only | grep late"
    );
    eventually("the new member stores events", || site.succeeds_on("e2", &has_event));

    assert!(site.fewest_guarded_ready() >= 2);
    site.assert_no_rollout_is_left();
    assert!(!site.kubectl("-n kube-system get configmaps -o yaml").contains("muster/restart-pods"));
}

#[test]
fn a_new_member_s_certificate_has_the_inventory_s_alternative_names() {
    let site = Site::with_own_cluster(&["cp1"], &["e2"]);
    list_hosts(&site, "cp1", &[]);
    let is_served_for = |check: &str| {
        let connect =
            format!("openssl s_client -connect {}:2379 </dev/null 2>/dev/null", site.address("e2"));
        site.on("cp1", &format!("{connect} | openssl x509 -noout {check}")).contains("does match")
    };
    site.write("group_vars/all/names.yml", "etcd_cert_alt_ips: [192.0.2.7]");
    let mut interrupted = site.start("etcd add e2");
    interrupted.until_task("update its etcd endpoints");
    assert!(
        is_served_for("-checkip 192.0.2.7")
            && is_served_for("-checkhost etcd.kube-system.svc.cluster.local")
    );

    // The rerun finds no API at first, because the only API server is restarting.
    eventually("the API server restarts", || !site.succeeds_on("cp1", READY));
    interrupted.signal("KILL");
    interrupted.finish();
    site.write("group_vars/all/names.yml", "etcd_cert_alt_names: [db.example]");
    site.run_muster("etcd add e2").exits(0).prints("add db.example to");
    assert!(is_served_for("-checkhost db.example") && is_served_for("-checkip 192.0.2.7"));
    site.run_muster("etcd add e2").exits(0).changes_nothing();
}

#[test]
fn a_member_stays_if_one_of_its_clients_cannot_do_without_it() {
    let site = Site::with_own_cluster(&["cp1"], &["e2"]);
    list_hosts(&site, "cp1", &[]);
    site.run_muster("etcd add e2").exits(0);
    let firewall = |verb: &str| {
        let rule = format!(
            "OUTPUT -p tcp -d {} --dport 2379 -j REJECT --reject-with tcp-reset",
            site.address("e2")
        );
        site.on("cp1", &format!("iptables {verb} {rule}"));
    };
    let before = settings_of_cp1(&site);

    list_hosts(&site, "", &[]);
    site.fetch_kubeconfig();
    let unlisted = ["the API server on cp1", "not in kube_control_plane"];
    site.run_muster("etcd remove cp1 --kubeconfig admin.conf").exits(2).fails("cp1", &unlisted);
    list_hosts(&site, "cp1", &[]);

    let url = format!("https://{}:2379", site.address("cp1"));
    site.kubectl(&format!("-n kube-system create configmap vault --from-literal storage={url}"));
    site.run_muster("etcd remove cp1").exits(2).fails("cp1", &["the ConfigMap kube-system/vault"]);
    site.kubectl("-n kube-system delete configmap vault");

    firewall("-A");
    site.run_muster("etcd remove cp1").exits(2).fails("cp1", &["no healthy etcd answers it"]);
    firewall("-D");
    assert_eq!(settings_of_cp1(&site), before);

    // The firewall rule is added only after the survey, so the API server fails to restart with its
    // new endpoints.
    let manifest = site.on("cp1", &format!("cat {MANIFEST}"));
    let mut removal = site.start("etcd remove cp1 --ready-timeout 100");
    removal.until_task("take a snapshot");
    firewall("-A");
    removal
        .finish()
        .exits(2)
        .fails("cp1", &["its API server to restart"])
        .prints("put back as it was");
    assert_eq!(site.on("cp1", &format!("cat {MANIFEST}")), manifest);
    assert!(site.succeeds_on("cp1", &format!("{READY} && systemctl is-active etcd")));
}
