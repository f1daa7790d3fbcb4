//! What `muster scale` refuses before it contacts a host.

use std::io::ErrorKind;
use std::net::TcpListener;
use std::process::Command;

const HOSTS: &str = "[kube_control_plane]\ncp1\n[kube_node]\nw1\n";

#[test]
fn bad_input_is_an_error_that_names_its_place_and_no_host_is_contacted() {
    let sshd = TcpListener::bind("127.0.0.1:0").unwrap();
    sshd.set_nonblocking(true).unwrap();
    let address =
        format!("ansible_host=127.0.0.1 ansible_port={}", sshd.local_addr().unwrap().port());
    type Words<'a> = &'a [&'a str];
    let cases: [(Option<&str>, &str, Words, Words); 15] = [
        (None, "", &[], &["hosts.ini"]),
        (Some(""), "", &[], &["hosts.ini"]),
        (Some("[kube_node]\nw1\n[oops\n"), "", &[], &["hosts.ini:3"]),
        (Some("[workers]\nw1\n"), "", &[], &["kube_node"]),
        (Some("[kube_nodes]\nw1\n"), "", &[], &["kube_node,", "kube_nodes, which may be misspelt"]),
        (Some(HOSTS), "", &["--limit", "w9"], &["w9"]),
        (Some(HOSTS), "", &["--limit", "cp1"], &["'cp1'", "kube_node"]),
        (Some(HOSTS), "", &["--forks", "0"], &["forks"]),
        (Some(HOSTS), "a: [", &[], &["k8s_cluster.yml"]),
        (
            Some(HOSTS),
            "\ncontainer_manager: docker",
            &[],
            &["container_manager", "k8s_cluster.yml:2", "docker"],
        ),
        (Some(HOSTS), "gvisor_enabled: yes", &[], &["gvisor_enabled"]),
        (
            Some(HOSTS),
            "muster_etcd_client_cert: always",
            &[],
            &["muster_etcd_client_cert ", "k8s_cluster.yml:1"],
        ),
        (Some(HOSTS), "ansible_connection: winrm", &[], &["winrm"]),
        (Some(HOSTS), "ansible_become_method: pbrun", &[], &["pbrun"]),
        (
            Some(HOSTS),
            "ansible_ssh_common_args: -o LocalForward=x",
            &[],
            &["LocalForward", "k8s_cluster.yml:1"],
        ),
    ];
    for (hosts, vars, args, named) in cases {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("group_vars")).unwrap();
        std::fs::write(folder.path().join("group_vars/k8s_cluster.yml"), vars).unwrap();
        hosts.inspect(|hosts| std::fs::write(folder.path().join("hosts.ini"), hosts).unwrap());
        let mut muster = Command::new(env!("CARGO_BIN_EXE_muster"));
        muster.env_clear().env("HOME", folder.path()).current_dir(folder.path());
        let output =
            muster.args(["scale", "-i", "hosts.ini", "-e", &address]).args(args).output().unwrap();

        let stderr = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(1), "{named:?}: {stderr}");
        assert!(named.iter().all(|word| stderr.contains(word)), "{named:?}: {stderr}");
        assert_eq!(sshd.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    }
}
