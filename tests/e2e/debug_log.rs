//! `--log-file` on a real join.

use std::os::unix::fs::PermissionsExt;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::support::{BRIDGE, Site, WITH_CERTIFICATES};

/// The Base64 lines of the private keys in files on `host`, and the keys in its kubeconfigs.
fn private_keys(site: &Site, host: &str) -> Vec<String> {
    let script = "grep -rlE 'PRIVATE KEY|client-key-data' /etc/kubernetes /etc/ssl/etcd /var/lib/kubelet/pki |
        xargs sed -n '/BEGIN.*PRIVATE KEY/,/END.*PRIVATE KEY/{/^[^-]\\{40\\}/p}; s/.*client-key-data: //p'";
    let keys: Vec<_> = site.on(host, script).lines().map(str::to_owned).collect();
    assert!(keys.len() > 10, "{host}");
    keys
}

#[test]
fn smoke_the_log_of_a_join_has_its_commands_and_requests_and_none_of_its_secrets() {
    let site = Site::new(&["w1"]);
    site.write("host_vars/w1/registry.yml", &Site::private_registry(5002, Some("pull-pa55word")));
    site.write(
        "host_vars/w1/access.yml",
        &format!(
            "ansible_user: guarded\nansible_become_password: lab-login\n\
             http_proxy: http://me:proxy-pa55word@{BRIDGE}:3128\nno_proxy: {BRIDGE}"
        ),
    );
    // The token exists only while kubeadm runs, so the kubelet's unit keeps a copy for the test.
    site.on(
        "w1",
        "cd /etc/systemd/system && mkdir kubelet.service.d && printf '[Service]\\nExecStartPre=-/bin/cp \
         /etc/kubernetes/bootstrap-kubelet.conf /root/kept\\n' >kubelet.service.d/50-keep.conf",
    );
    site.write("debug.log", "");

    site.scale(&[WITH_CERTIFICATES, "--log-file", "debug.log"]).exits(0);

    let log = site.read("debug.log");
    let mode = site.file("debug.log").metadata().unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);
    for words in [
        "w1: task: join the cluster",
        "kubeadm join --config",
        "This node has joined the cluster",
        "w1: exit code 0 after ",
        "API: POST /api/v1/namespaces/kube-system/secrets",
        "201 Created after ",
    ] {
        assert!(log.contains(words), "the log lacks '{words}':\n{log}");
    }
    let token = site.on("w1", r"sed -n 's/.*token: [^.]*\.//p' /root/kept");
    assert_eq!(token.len(), 16);
    let passwords = [
        "pull-pa55word",
        "lab:pull-pa55word",
        "lab-registry-token",
        "lab-login",
        "proxy-pa55word",
        &token,
    ];
    let mut secrets: Vec<_> = passwords
        .iter()
        .flat_map(|text| [text.to_string(), BASE64_STANDARD.encode(text)])
        .collect();
    secrets.extend(private_keys(&site, "cp1"));
    secrets.extend(private_keys(&site, "w1"));
    let ssh_key = std::fs::read_to_string(site.path("key")).unwrap();
    secrets.extend(ssh_key.lines().filter(|line| line.len() > 40).map(str::to_owned));
    let leaked: Vec<_> = secrets.iter().filter(|secret| log.contains(*secret)).collect();
    assert_eq!(leaked, [""; 0]);
}
