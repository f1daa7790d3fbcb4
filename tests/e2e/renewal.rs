//! `muster certs renew`.

use serde_json::{Value, json};

use crate::support::{Site, WITH_CERTIFICATES, eventually, let_the_first_day_begin};

/// `resign CA_CERTIFICATE CA_KEY DAYS` turns the certificate on its input into one that ends then.
const RESIGN: &str = r#"resign() {
    cat >/root/old.pem; openssl x509 -in /root/old.pem -noout -pubkey >/root/old.pub
    openssl x509 -in /root/old.pem -x509toreq -copy_extensions copy -signkey "$2" |
      openssl x509 -req -copy_extensions copy -force_pubkey /root/old.pub -CA "$1" -CAkey "$2" -days "$3" -set_serial "1$(date +%N)"
    }; cd /etc/kubernetes/pki"#;

fn shorten(site: &Site, host: &str, file: &str, authority: &str, days: i32) {
    let old = site.on(host, &format!("openssl x509 -in {file}"));
    let new = site.feed(
        "cp1",
        &format!("{RESIGN}; resign {authority}.crt {authority}.key {days}"),
        &(old + "\n"),
    );
    site.feed(
        host,
        &format!("key=$(sed -n '/BEGIN.*KEY/,$p' {file}); {{ cat; echo \"$key\"; }} >{file}"),
        &(new + "\n"),
    );
}

fn least_days(site: &Site) -> i64 {
    let output = site.muster(&["status", "-i", "inventory.ini", "--json"]).output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let all = report["hosts"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|host| host["certificates"].as_array().unwrap());
    all.map(|one| one["days_left"].as_i64().unwrap()).min().unwrap()
}

const KUBELET: &str = "/var/lib/kubelet/pki/kubelet-client-current.pem";

#[test]
fn only_what_ends_soon_is_renewed_and_an_expired_cluster_is_brought_back() {
    let site = Site::with_own_cluster(&["cp1", "stacked"], &["w1", "w2"]);
    site.scale(&[]).exits(0);
    shorten(&site, "w1", KUBELET, "ca", 10);
    let_the_first_day_begin();
    assert_eq!(least_days(&site), 9);
    let untouched = ["cp1", "w2"].map(|host| site.starts(host));
    site.call("certs renew --within 5").exits(0).changes_nothing();
    site.call("certs renew --check").exits(0).says("9 days left").says("restart kubelet");
    assert_eq!(least_days(&site), 9);
    site.call("certs renew").exits(0);
    assert!(least_days(&site) > 300);
    assert_eq!(["cp1", "w2"].map(|host| site.starts(host)), untouched);

    let files = [
        ("apiserver", "ca"),
        ("apiserver-kubelet-client", "ca"),
        ("apiserver-etcd-client", "etcd/ca"),
        ("etcd/server", "etcd/ca"),
        ("etcd/peer", "etcd/ca"),
    ];
    for (stem, authority) in files {
        shorten(&site, "cp1", &format!("/etc/kubernetes/pki/{stem}.crt"), authority, -1);
    }
    for host in ["cp1", "w1"] {
        shorten(&site, host, KUBELET, "ca", -1);
    }
    site.on("cp1", &format!(r#"{RESIGN}; for file in ../admin.conf ../controller-manager.conf ../scheduler.conf /root/.kube/config; do
        new=$(sed -n 's/.*client-certificate-data: //p' $file | base64 -d | resign ca.crt ca.key -1 | base64 -w0)
        sed -i "s,\(client-certificate-data:\).*,\1 $new," $file; done"#));
    site.on("cp1", "kill -9 $(grep -lxE 'etcd|kube-(apiserver|controller|scheduler)' /proc/[0-9]*/comm | cut -d/ -f3)");
    site.on("w1", "systemctl restart kubelet");
    assert!(!site.holds("cp1", "kubectl --request-timeout 3s get nodes"));

    let mut first = site.start("certs renew");
    first.until_task("renew certificates");
    first.signal("STOP");
    site.call("certs renew --lock-timeout 1").exits(1).says("the lock on cp1 is held");
    first.signal("KILL");
    first.finish();
    site.call("certs renew").exits(0);
    assert!(least_days(&site) > 300);
    eventually("every Node is Ready", || {
        ["cp1", "w1", "w2"].iter().all(|node| site.is_ready(node))
    });
    site.assert_runs_a_pod("w1");
    site.call("certs renew").exits(0).changes_nothing();
}

/// Copies what it finds at `/mounted` when it starts, as a program that reads its certificate once.
fn reader_of(path: &str) -> Value {
    let command = ["busybox", "sh", "-c", "busybox cp -r /mounted /read; exec busybox sleep 9999"];
    let mounts = [json!({ "name": "it", "mountPath": "/mounted" })];
    json!({
        "terminationGracePeriodSeconds": 0,
        "hostNetwork": true,
        "tolerations": [{ "operator": "Exists" }],
        "containers": [{ "name": "main", "image": "registry.k8s.io/busybox:lab",
            "command": command, "volumeMounts": mounts }],
        "volumes": [{ "name": "it", "hostPath": { "path": path } }],
    })
}

#[test]
fn containers_that_have_a_renewed_file_mounted_are_restarted_and_no_others() {
    let site = Site::with_own_cluster(&["cp1"], &["w1"]);
    site.scale(&[WITH_CERTIFICATES]).exits(0);
    site.on(
        "w1",
        "mkdir -p /etc/calico/certs; ln /etc/ssl/etcd/ssl/node-w1.pem /etc/calico/certs/cert.crt",
    );
    let vip = reader_of("/etc/kubernetes/admin.conf");
    let vip = json!({ "apiVersion": "v1", "kind": "Pod", "spec": vip,
        "metadata": { "name": "vip", "labels": { "app": "vip" } } });
    site.feed("cp1", "cat >/etc/kubernetes/manifests/kube-vip.yml", &vip.to_string());
    for (kind, name, path) in [
        ("Deployment", "plugin", "/etc/calico/certs"),
        ("Deployment", "exporter", "/etc"),
        ("Pod", "backup", "/etc/calico/certs"),
    ] {
        let mut spec = reader_of(path);
        spec["nodeName"] = "w1".into();
        spec["restartPolicy"] = if kind == "Pod" { "Never" } else { "Always" }.into();
        site.deploy(kind, name, spec);
        site.await_places(name, &["w1"]);
    }
    site.await_places("vip", &["cp1"]);
    let old = site.on("cp1", "cat /etc/kubernetes/admin.conf");

    site.call("certs renew --all").exits(0);

    let new = site.on("cp1", "cat /etc/kubernetes/admin.conf");
    assert_ne!(new, old);
    assert_eq!(site.kubectl("exec vip-cp1 -- busybox cat /read"), new);
    assert_eq!(
        site.kubectl("exec deployment/plugin -- busybox cat /read/cert.crt"),
        site.on("w1", "cat /etc/ssl/etcd/ssl/node-w1.pem")
    );
    assert_eq!(
        site.kubectl("get pods -l 'app in (exporter, backup)' -o jsonpath={..restartCount}"),
        "0 0"
    );
    assert_eq!(site.places_of("backup"), ["w1"]);
    site.call("certs renew").exits(0).changes_nothing();
}
