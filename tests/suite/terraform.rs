//! Inventories from state files. `tests/e2e/clouds.rs` has the tests with OpenTofu itself.

use serde_json::{Value as Json, json};

use crate::support::Sandbox;

fn state(resources: &[(&str, Json)]) -> String {
    let resource = |(kind, attributes): &(&str, Json)| {
        let instances = [json!({"attributes": attributes})];
        json!({"mode": "managed", "type": kind, "name": "x", "instances": instances})
    };
    json!({"version": 4, "resources": Vec::from_iter(resources.iter().map(resource))}).to_string()
}

fn list(sandbox: &Sandbox, source: &str) -> Json {
    serde_json::from_str(&sandbox.run(&format!("inventory -i {source} --list")).success()).unwrap()
}

#[test]
fn declared_hosts_and_groups_are_read_from_a_state_file() {
    let declared = state(&[
        (
            "ansible_host",
            json!({"name": "n1", "groups": ["kube_node"], "variables": {"ip": "192.0.2.1"}}),
        ),
        (
            "ansible_group",
            json!({"name": "k8s", "children": ["kube_node"], "variables": {"a": "b"}}),
        ),
    ]);
    let source =
        "plugin: cloud.terraform.terraform_provider\nproject_path: infra\nstate_file: a.tfstate";
    let sandbox = Sandbox::new(&[("infra/a.tfstate", &declared), ("tf.yml", source)]);
    for source in ["infra/a.tfstate", "tf.yml"] {
        let listed = list(&sandbox, source);
        assert_eq!(listed["_meta"]["hostvars"]["n1"], json!({"a": "b", "ip": "192.0.2.1"}));
        assert_eq!(listed["k8s"]["children"], json!(["kube_node"]));
    }
}

#[test]
fn kubespray_s_machines_get_their_groups_and_floating_addresses() {
    let machine = json!({
        "name": "n1",
        "access_ip_v4": "10.0.0.5",
        "network": [{"fixed_ip_v4": "10.0.0.5", "port": "p1"}],
        "metadata": {"kubespray_groups": "kube_node,k8s_cluster,", "ssh_user": "ubuntu", "note": "{{ 1 }}"},
    });
    let floating = json!({"port_id": "p1", "floating_ip": "192.0.2.9"});
    let text = state(&[
        ("openstack_compute_instance_v2", machine),
        ("openstack_networking_floatingip_associate_v2", floating),
    ]);
    let listed = list(&Sandbox::new(&[("terraform.tfstate", &text)]), "terraform.tfstate");
    let host = &listed["_meta"]["hostvars"]["n1"];
    let seen = ["ansible_host", "ip", "ansible_user"].map(|name| &host[name]);
    assert_eq!(seen, ["192.0.2.9", "10.0.0.5", "ubuntu"]);
    assert_eq!(host["metadata"]["note"], json!({"__ansible_unsafe": "{{ 1 }}"}));
    assert_eq!(listed["kube_node"]["hosts"], json!(["n1"]));
}

#[test]
fn a_state_that_cannot_be_used_is_an_error_and_not_an_empty_inventory() {
    for (text, message) in [
        ("", "there is no state"),
        (r#"{"version": 4, "resources": ["#, "it is no Terraform state"),
        (r#"{"version": 3}"#, "the state has version 3"),
        (r#"{"encrypted_data": "AA=="}"#, "the state is encrypted"),
        (&state(&[("aws_instance", json!({}))]), "it has no resource of the types"),
    ] {
        Sandbox::new(&[("a.tfstate", text)])
            .run("inventory -i a.tfstate --list")
            .assert_fails(1, message);
    }
}
