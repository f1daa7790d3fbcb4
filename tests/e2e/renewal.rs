//! `muster certs renew`.

use serde_json::{Value, json};

use crate::support::{Site, WITH_CERTIFICATES, eventually, wait_for_days_left_to_drop};

/// `resign CA_CERTIFICATE CA_KEY DAYS` signs the certificate on its stdin again, so that it expires
/// in DAYS days.
const RESIGN: &str = "resign() {
    cat >/root/old.pem; openssl x509 -in /root/old.pem -noout -pubkey >/root/old.pub
    openssl x509 -in /root/old.pem -x509toreq -copy_extensions copy -signkey \"$2\" |
      openssl x509 -req -copy_extensions copy -force_pubkey /root/old.pub -CA \"$1\" \
          -CAkey \"$2\" -days \"$3\" -set_serial \"1$(date +%N)\"
    }; cd /etc/kubernetes/pki";

fn set_expiry(site: &Site, host: &str, file: &str, authority: &str, days: i32) {
    let old = site.on(host, &format!("openssl x509 -in {file}"));
    let new = site.on_with_stdin(
        "cp1",
        &format!("{RESIGN}; resign {authority}.crt {authority}.key {days}"),
        &(old + "\n"),
    );
    site.on_with_stdin(
        host,
        &format!("key=$(sed -n '/BEGIN.*KEY/,$p' {file}); {{ cat; echo \"$key\"; }} >{file}"),
        &(new + "\n"),
    );
}

fn fewest_days_left(site: &Site) -> i64 {
    let output = site.muster(&["status", "-i", "inventory.ini", "--json"]).output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let certificates = report["hosts"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|host| host["certificates"].as_array().unwrap());
    certificates.map(|certificate| certificate["days_left"].as_i64().unwrap()).min().unwrap()
}

const KUBELET_CERTIFICATE: &str = "/var/lib/kubelet/pki/kubelet-client-current.pem";

#[test]
fn only_what_expires_soon_is_renewed_and_an_expired_cluster_is_recovered() {
    let site = Site::with_own_cluster(&["cp1", "stacked"], &["w1", "w2"]);
    site.scale(&[]).exits(0);
    set_expiry(&site, "w1", KUBELET_CERTIFICATE, "ca", 10);
    wait_for_days_left_to_drop();
    assert_eq!(fewest_days_left(&site), 9);
    let untouched = ["cp1", "w2"].map(|host| site.invocation_ids(host));
    site.run_muster("certs renew --within 5").exits(0).changes_nothing();
    site.run_muster("certs renew --check").exits(0).prints("9 days left").prints("restart kubelet");
    assert_eq!(fewest_days_left(&site), 9);
    site.run_muster("certs renew").exits(0);
    assert!(fewest_days_left(&site) > 300);
    assert_eq!(["cp1", "w2"].map(|host| site.invocation_ids(host)), untouched);

    let files = [
        ("apiserver", "ca"),
        ("apiserver-kubelet-client", "ca"),
        ("apiserver-etcd-client", "etcd/ca"),
        ("etcd/server", "etcd/ca"),
        ("etcd/peer", "etcd/ca"),
    ];
    for (stem, authority) in files {
        set_expiry(&site, "cp1", &format!("/etc/kubernetes/pki/{stem}.crt"), authority, -1);
    }
    for host in ["cp1", "w1"] {
        set_expiry(&site, host, KUBELET_CERTIFICATE, "ca", -1);
    }
    site.on(
        "cp1",
        &format!(
            "{RESIGN}; for file in ../admin.conf ../controller-manager.conf ../scheduler.conf \
            /root/.kube/config; do
        new=$(sed -n 's/.*client-certificate-data: //p' $file | base64 -d | \
            resign ca.crt ca.key -1 | base64 -w0)
        sed -i \"s,\\(client-certificate-data:\\).*,\\1 $new,\" $file; done"
        ),
    );
    site.on(
        "cp1",
        "kill -9 $(grep -lxE 'etcd|kube-(apiserver|controller|scheduler)' /proc/[0-9]*/comm | \
         cut -d/ -f3)",
    );
    site.on("w1", "systemctl restart kubelet");
    assert!(!site.succeeds_on("cp1", "kubectl --request-timeout 3s get nodes"));

    let mut first = site.start("certs renew");
    first.until_task("renew certificates");
    first.signal("STOP");
    site.run_muster("certs renew --lock-timeout 1").exits(1).prints("the lock on cp1 is held");
    first.signal("KILL");
    first.finish();
    site.run_muster("certs renew").exits(0);
    assert!(fewest_days_left(&site) > 300);
    eventually("every Node is Ready", || {
        ["cp1", "w1", "w2"].iter().all(|node| site.is_ready(node))
    });
    site.assert_runs_a_pod("w1");
    site.run_muster("certs renew").exits(0).changes_nothing();
}

/// The spec of a pod that copies `/mounted` when it starts, like a program that reads its
/// certificate only once.
fn reader_pod_spec(path: &str) -> Value {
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
    let vip = reader_pod_spec("/etc/kubernetes/admin.conf");
    let vip = json!({ "apiVersion": "v1", "kind": "Pod", "spec": vip,
        "metadata": { "name": "vip", "labels": { "app": "vip" } } });
    site.on_with_stdin("cp1", "cat >/etc/kubernetes/manifests/kube-vip.yml", &vip.to_string());
    for (kind, name, path) in [
        ("Deployment", "plugin", "/etc/calico/certs"),
        ("Deployment", "exporter", "/etc"),
        ("Pod", "backup", "/etc/calico/certs"),
    ] {
        let mut spec = reader_pod_spec(path);
        spec["nodeName"] = "w1".into();
        spec["restartPolicy"] = if kind == "Pod" { "Never" } else { "Always" }.into();
        site.deploy(kind, name, spec);
        site.wait_for_pods_on(name, &["w1"]);
    }
    site.wait_for_pods_on("vip", &["cp1"]);
    let old = site.on("cp1", "cat /etc/kubernetes/admin.conf");

    site.run_muster("certs renew --all").exits(0);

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
    assert_eq!(site.nodes_running("backup"), ["w1"]);
    site.run_muster("certs renew").exits(0).changes_nothing();
}
