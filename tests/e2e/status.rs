//! `muster status`.

use serde_json::{Value, json};

use crate::support::{Site, WITH_CERTIFICATES};

#[test]
fn smoke_status_reports_each_host_s_state_and_changes_nothing() {
    let site = Site::new(&["w1", "w2", "w3"]);
    site.scale(&["-l", "w1", WITH_CERTIFICATES, "-e", "certificates_duration=90"]).exits(0);
    site.write("host_vars/w1.yml", "node_labels: {rack: r1}");
    site.write("host_vars/w3.yml", "ansible_port: 1");
    let state = || (["cp1", "w1", "w2"].map(|host| site.fingerprint(host)), site.api_writes());
    let before = state();
    let status = |flags: &[&str]| {
        let output =
            site.muster(&[&["status", "-i", "inventory.ini"], flags].concat()).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
    };

    let (code, text) = status(&["--json"]);
    let report: Value = serde_json::from_str(&text).unwrap();
    let column = |key: &str| {
        Value::from_iter(report["hosts"].as_array().unwrap().iter().map(|host| host[key].clone()))
    };
    let version = site.run(&["version", "kubernetes"]);
    assert_eq!((code, column("host")), (4, json!(["cp1", "w1", "w2", "w3"])), "{text}");
    assert_eq!(column("state"), json!(["joined", "joined", "new", "unreachable"]));
    assert_eq!(column("kubelet"), json!([version, version, null, null]));
    assert_eq!(column("drift"), json!([[], ["set the label rack=r1"], [], []]));
    let days = |host: usize, name: &str| {
        let certificates = report["hosts"][host]["certificates"].as_array().unwrap();
        certificates.iter().find(|certificate| certificate["name"] == name).unwrap()["days_left"]
            .as_i64()
            .unwrap()
    };
    assert_eq!(
        [days(1, "etcd-client"), days(1, "kubelet-client"), days(0, "apiserver")],
        [89, 364, 364]
    );
    assert_eq!(
        (&report["etcd"][0]["name"], &report["etcd"][0]["healthy"]),
        (&json!("etcd1"), &json!(true))
    );

    let (code, table) = status(&["-l", "w1"]);
    let row: Vec<_> =
        table.lines().find(|line| line.starts_with("w1 ")).unwrap().split_whitespace().collect();
    assert_eq!((code, &row[..4]), (0, &["w1", "joined", "yes", &version][..]), "{table}");
    assert!(
        ["etcd-client 89", "healthy", "rack=r1", "PLAY RECAP"]
            .iter()
            .all(|words| table.contains(words)),
        "{table}"
    );
    assert_eq!(state(), before);
}
