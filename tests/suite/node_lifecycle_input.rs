//! What the node lifecycle commands refuse before they contact a host.

use std::os::unix::fs::PermissionsExt;

use crate::support::Sandbox;

const POOL: &str = "version: 1\npools:\n  - name: a\n    size: 1\n    provisioner: make\n";

fn sandbox() -> Sandbox {
    let hosts = "[kube_control_plane]\ncp1\n[kube_node]\nworker1\n[all:vars]\n\
        ansible_host=127.0.0.1\nansible_port=1\n";
    let sandbox = Sandbox::new(&[
        ("hosts", hosts),
        ("make", "#!/bin/sh\n"),
        ("ansible.cfg", "[defaults]\ninventory = hosts\n"),
    ]);
    std::fs::set_permissions(sandbox.path("make"), PermissionsExt::from_mode(0o755)).unwrap();
    sandbox
}

#[test]
fn a_bad_argument_is_named() {
    let sandbox = sandbox();
    for (line, code, message) in [
        ("remove wroker1 --yes", 1, "did you mean worker1?"),
        ("remove worker1", 1, "--yes"),
        ("remove worker1 --limit cp1", 2, "--limit"),
        ("scale --rejoin w9", 1, "no host w9"),
        ("isolate worker1", 2, "--taint"),
        ("isolate worker1 --taint a=b", 2, "key=value:Effect"),
        ("isolate worker1 --taint a=b:PreferNoSchedule", 2, "reserves nothing"),
        ("certs renew --within soon", 2, "'soon' is not a duration"),
        ("etcd add worker1", 1, "not in the group etcd"),
        ("cloud-init", 2, "--token-ttl"),
        ("cloud-init --token-ttl 0", 2, "say never"),
        ("reconcile", 1, "pools.yml"),
        ("status -e muster_host_key=secret", 1, "muster_host_key of cp1"),
    ] {
        let outcome = sandbox.run(line);
        assert!(outcome.code == Some(code) && outcome.stderr.contains(message), "{outcome:?}");
    }
}

#[test]
fn a_bad_pools_file_is_an_error_that_names_its_location() {
    let sandbox = sandbox();
    for (text, message) in [
        (POOL.replace("version: 1", "version: 2"), "version 1, not 2"),
        (POOL.replace("size: 1", "size: -1"), "line 4"),
        (POOL.replace("size: 1", "sise: 1"), "`sise`"),
        (POOL.replace("name: a", "name: A_b"), "the pool A_b"),
        (POOL.replace("make", "hosts"), "hosts, is not an executable"),
        (format!("{POOL}    grace: a while\n"), "'a while' is not a duration"),
        (format!("{POOL}    groups: [etcd]\n"), "cannot be in etcd"),
        (format!("{POOL}    groups: [gpu]\n"), "no group gpu"),
        (format!("{POOL}max_lost: 200%\n"), "max_lost"),
        (format!("{POOL}  - {{name: a, size: 2, provisioner: make}}\n"), "two pools are named a"),
    ] {
        sandbox.write("pools.yml", text.as_bytes());
        sandbox.run("reconcile").assert_fails(1, message);
    }
}

#[test]
fn the_examples_pools_are_read() {
    for example in ["lab", "terraform"] {
        let path = format!("{}/examples/pools/{example}/pools.yml", env!("CARGO_MANIFEST_DIR"));
        muster_cluster::Pools::read(path.as_ref()).unwrap();
    }
}
