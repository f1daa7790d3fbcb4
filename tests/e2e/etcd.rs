//! `muster etcd add` and `remove`.

use muster_events::Kind;

use crate::support::{Site, WITH_CERTIFICATES, eventually};

const ETCDCTL: &str = "env $(grep ^ETCDCTL /etc/etcd.env) etcdctl";

/// A script that keeps writing to etcd and the API, and records each acknowledged write.
const WRITER: &str = "n=0; while sleep 0.2; do n=$((n + 1))
    $1 put /written/$n x && echo /written/$n >>/root/by-etcd
    [ $((n % 5)) != 0 ] || { kubectl --request-timeout 3s create configmap written-$n && \
        echo configmap/written-$n >>/root/by-api; }
    done";

fn api_endpoints(site: &Site) -> usize {
    site.on(
        "cp1",
        "ps=$(grep -lx kube-apiserver /proc/[0-9]*/comm); tr '\\0' '\\n' <${ps%comm}cmdline | \
         grep etcd-servers",
    )
    .split(',')
    .count()
}

/// The serial number of each certificate that is being served.
fn serials(site: &Site) -> Vec<String> {
    let served = |(host, port)| {
        let address = site.address(host);
        site.on(
            "cp1",
            &format!(
                "openssl s_client -connect {address}:{port} </dev/null 2>/dev/null | \
                 openssl x509 -noout -serial"
            ),
        )
    };
    [("cp1", 2379), ("e2", 2379), ("e3", 2380), ("cp1", 6443), ("w1", 10250)].map(served).into()
}

#[test]
fn smoke_a_member_is_added_renewed_and_removed() {
    let site = Site::with_own_cluster(&["cp1", "kubespray"], &["e2"]);
    let hosts =
        ["cp1", "e2"].map(|host| format!("{host} ansible_host={0} ip={0}\n", site.address(host)));
    site.write(
        "inventory.ini",
        &(hosts.concat() + "[kube_control_plane]\ncp1\n[etcd]\ncp1\ne2\n[kube_node]\n"),
    );
    let members = || site.on("cp1", &format!("{ETCDCTL} member list | grep -c 'started.*false$'"));
    let serial =
        || site.on("e2", "openssl x509 -noout -serial -in /etc/ssl/etcd/ssl/member-e2.pem");

    site.run_muster("etcd add e2").exits(0);
    assert_eq!((members(), api_endpoints(&site)), ("2".into(), 2));
    let first_serial = serial();
    site.run_muster("certs renew --all -l e2").exits(0);
    assert_ne!(serial(), first_serial);
    site.run_muster("etcd remove e2").exits(0);
    assert_eq!((members(), api_endpoints(&site)), ("1".into(), 1));
}

#[test]
fn etcd_grows_is_rotated_and_shrinks_with_no_acknowledged_write_lost() {
    let site = Site::with_own_cluster(&["cp1", "kubespray"], &["e2", "e3", "w1"]);
    let hosts = ["cp1", "e2", "e3", "w1"]
        .map(|host| format!("{host} ansible_host={0} ip={0}\n", site.address(host)));
    site.write(
        "inventory.ini",
        &(hosts.concat() + "[kube_control_plane]\ncp1\n[etcd]\ne3\ne2\ncp1\n[kube_node]\nw1\n"),
    );
    site.skip_packages("w1");
    site.scale(&[WITH_CERTIFICATES]).exits(0).prints("muster etcd add e2");
    site.on_with_stdin("cp1", "cat >/root/writer", WRITER);
    site.on(
        "cp1",
        &format!("systemd-run -q -u writer -E HOME=/root sh /root/writer \"$(echo {ETCDCTL})\""),
    );
    site.run_muster("etcd remove cp1").exits(2);

    let blank = site.fingerprint("e2");
    site.run_muster("etcd add e2 --check").exits(0).prints("as the learner");
    assert_eq!(site.fingerprint("e2"), blank);
    let mut interrupted = site.start("etcd add e2");
    interrupted.until_task("join etcd");
    eventually("it is a learner", || {
        site.succeeds_on("cp1", &format!("{ETCDCTL} member list | grep {}:", site.address("e2")))
    });
    interrupted.signal("KILL");
    interrupted.finish();
    site.run_muster("etcd add e2").exits(0);
    site.run_muster("etcd add e3").exits(0).prints("take a snapshot");
    site.run_muster("etcd add e3").exits(0).changes_nothing();
    assert_eq!(site.on("e3", &format!("{ETCDCTL} member list | grep -c 'started.*false$'")), "3");
    assert_eq!(api_endpoints(&site), 3);
    let key =
        |host| site.on(host, "cd /etc/ssl/etcd/ssl; sha256sum ca-key.pem; stat -c %a ca-key.pem");
    assert_eq!(key("e3"), key("cp1"));
    assert!(!site.scale(&[]).exits(0).text.contains("etcd add"));

    let before = serials(&site);
    site.run_muster("certs renew").exits(0).changes_nothing();
    site.run_muster("certs renew --all").exits(0);
    assert!(serials(&site).iter().all(|serial| !before.contains(serial)));
    assert!(site.etcd_member_accepts("e3", "w1"));
    site.assert_runs_a_pod("w1");

    site.on("e3", "systemctl stop etcd");
    site.run_muster("etcd remove e2").exits(2).fails("e2", &["no quorum"]);
    site.on("e3", "systemctl start etcd");
    for host in ["cp1", "e3"] {
        site.on(host, "mv /etc/ssl/etcd/ssl/ca-key.pem /root");
    }
    site.run_muster("etcd remove e2").exits(2).fails("e2", &["may be the last"]);
    site.on("cp1", "mv /root/ca-key.pem /etc/ssl/etcd/ssl");
    site.run_muster("etcd remove e2").exits(0);
    site.run_muster("etcd remove e2").exits(0).changes_nothing();
    assert_eq!(api_endpoints(&site), 2);
    assert!(
        !site.succeeds_on("e2", "test -e /etc/ssl/etcd/ssl/ca-key.pem || systemctl is-active etcd")
    );

    site.on("cp1", "systemctl stop writer");
    let stored = site.on("e3", &format!("{ETCDCTL} get --prefix /written --keys-only"))
        + "\n"
        + &site.kubectl("get configmaps -o name");
    for (log, minimum) in [("by-etcd", 100), ("by-api", 10)] {
        let acknowledged = site.on("cp1", &format!("cat /root/{log}"));
        assert!(acknowledged.lines().count() > minimum);
        assert_eq!(acknowledged.lines().find(|key| !stored.lines().any(|line| line == *key)), None);
    }
}

#[test]
fn a_highly_available_cluster_is_renewed_in_turn_and_loses_a_dead_host_s_member() {
    let site = Site::with_own_cluster(&["cp1,cp3,cp2"], &[]);
    // Start another process named etcd with a lower PID, which kubespray's etcd for events may
    // have.
    site.on(
        "cp1",
        "cp /bin/sleep /root/etcd; systemd-run -q -u etcd-events /root/etcd 9999; \
         systemctl restart etcd",
    );
    site.on(
        "cp2",
        "cd /var/lib/kubelet/pki; openssl x509 -in kubelet.crt -key kubelet.key -days -1 \
         -out kubelet.crt",
    );
    let mut renewal = site.start("certs renew --all");
    let is_restart = |event: &Kind| match event {
        Kind::TaskFinished(result) => result.task == "restart what uses them",
        _ => false,
    };
    while renewal.until(is_restart) {
        let is_up =
            |host: &&str| site.succeeds_on(host, "curl -fsk -m 9 https://127.0.0.1:6443/readyz");
        assert!(["cp1", "cp2", "cp3"].into_iter().filter(is_up).count() >= 2);
    }
    renewal.finish().exits(0);

    site.run(&["stop", "cp3"]);
    // The other members may have to elect a leader, and the API servers may have to drop their dead
    // connection.
    let stays_up = "for _ in 1 2 3 4 5; do curl -fsk -m 9 https://127.0.0.1:6443/readyz || \
        exit 0; sleep 1; done";
    eventually("the API has got over it", || site.succeeds_on("cp1", stays_up));
    site.run_muster("etcd remove cp3 -T 2").exits(0).prints("remove the member etcd2");
    assert_eq!(site.on("cp1", &format!("{ETCDCTL} member list | wc -l")), "2");
    assert_eq!(api_endpoints(&site), 2);
}
