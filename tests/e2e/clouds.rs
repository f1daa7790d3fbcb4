//! Inventories from OpenTofu, and from a stand-in for EC2 through the real `amazon.aws`.

use serde_json::{Value as Json, json};

use crate::modules::ansible;
use crate::sandbox::{Outcome, Sandbox};
use crate::stand_ins::{Service, ec2};

const EC2_SOURCE: &str = "plugin: amazon.aws.aws_ec2
regions: [eu-west-1]
hostnames: ['tag:Name']
compose: {ansible_host: private_ip_address}
keyed_groups: [{key: tags.Role, separator: ''}]
";

fn run_with_ec2(
    sandbox: &Sandbox,
    service: &Service,
    program: Option<&str>,
    line: &str,
) -> Outcome {
    let mut command = match program {
        Some(name) => sandbox.command_at(ansible(name).as_ref()),
        None => sandbox.command(),
    };
    command.env("MUSTER_ANSIBLE_PYTHON", ansible("python")).env("LC_ALL", "C.UTF-8");
    command.env("AWS_URL", &service.url).env("AWS_EC2_METADATA_DISABLED", "true");
    command.env("AWS_ACCESS_KEY_ID", "sample").env("AWS_SECRET_ACCESS_KEY", "sample");
    Outcome::of(command.args(line.split(' ')).args(["-i", "site.aws_ec2.yml"]))
}

fn parsed(outcome: Outcome) -> Json {
    serde_json::from_str(&outcome.success()).unwrap()
}

#[test]
fn smoke_aws_ec2_lists_every_page_as_under_ansible() {
    let sandbox = Sandbox::new(&[("site.aws_ec2.yml", EC2_SOURCE)]);
    let service = ec2::start(5, None);
    let ours = run_with_ec2(&sandbox, &service, None, "inventory --list").success();
    assert_eq!(service.take_requests().len(), 3);
    // Whoever may tag a machine must not get to run a template on the controller. Ansible 2.18 lets
    // them, and so lists the tag without the mark.
    let theirs = run_with_ec2(&sandbox, &service, Some("ansible-inventory"), "--list").success();
    let theirs = theirs.replace(r#""{{ 1 + 1 }}""#, r#"{"__ansible_unsafe": "{{ 1 + 1 }}"}"#);
    let [ours, theirs] = [ours, theirs].map(|text| serde_json::from_str::<Json>(&text).unwrap());
    assert_eq!(ours["kube_node"]["hosts"], json!(["node1", "node2", "node3", "node4"]));
    assert_eq!(ours, theirs);
    let note = run_with_ec2(&sandbox, &service, None, "exec node1 -m debug -a msg={{tags.Note}}");
    assert!(note.success().contains("{{ 1 + 1 }}"));
}

#[test]
fn smoke_a_page_that_fails_stops_a_cluster_command() {
    let sandbox = Sandbox::new(&[("site.aws_ec2.yml", EC2_SOURCE)]);
    let service = ec2::start(5, Some(4));
    for line in ["inventory --list", "scale --check"] {
        run_with_ec2(&sandbox, &service, None, line).assert_fails(1, "too late");
    }
}

const PROJECT: &str = r#"
resource "terraform_data" "node" {
  for_each = { n1 = "192.0.2.1", n2 = "192.0.2.2" }
  input    = { name = each.key, address = each.value }
}
"#;
const STATE_SOURCE: &str = r#"plugin: cloud.terraform.terraform_state
backend_type: local
backend_config: {path: "{{ lookup('env', 'PWD') }}/infra/terraform.tfstate"}
provider_mapping: [{provider_name: terraform.io/builtin/terraform, types: [terraform_data]}]
hostnames: [id]
compose: {ansible_host: output.value.address}
keyed_groups: [{key: output.value.name, prefix: named}]
"#;

#[test]
fn smoke_opentofu_gives_its_state() {
    let tofu = std::env::var("MUSTER_TOFU").expect("this needs OpenTofu: run scripts/test");
    let provider = "plugin: cloud.terraform.terraform_provider\nproject_path: infra\n";
    let sandbox = Sandbox::new(&[("infra/main.tf", PROJECT)]);
    for (name, text) in [("state.yml", STATE_SOURCE), ("provider.yml", provider)] {
        sandbox.write(name, format!("{text}binary_path: {tofu}\n").as_bytes());
    }
    let run_tofu = |line: &str| {
        let mut command = sandbox.command_at(tofu.as_ref());
        Outcome::of(command.arg("-chdir=infra").args(line.split(' '))).success()
    };
    let list = |source: &str| sandbox.run(&format!("inventory --list -i {source}"));
    run_tofu("init");
    list("provider.yml").assert_fails(1, "there is no state");
    run_tofu("apply -auto-approve");
    let listed = parsed(list("state.yml"));
    let hosts = &listed["_meta"]["hostvars"];
    let second = listed["named_n2"]["hosts"][0].as_str().unwrap();
    assert_eq!(hosts.as_object().unwrap().len(), 2);
    assert_eq!(hosts[second]["ansible_host"], "192.0.2.2");

    // The provider ansible/ansible cannot be downloaded in a test, so its resource is written here.
    let mut state: Json = serde_json::from_str(&run_tofu("state pull")).unwrap();
    state["resources"][0]["type"] = "ansible_host".into();
    state["resources"][0]["instances"] =
        json!([{"schema_version": 0, "attributes": {"name": "n3", "groups": ["etcd"]}}]);
    sandbox.write("infra/terraform.tfstate", state.to_string().as_bytes());
    assert_eq!(parsed(list("provider.yml"))["etcd"]["hosts"], json!(["n3"]));
    sandbox.write("infra/terraform.tfstate", b"{");
    list("provider.yml").assert_fails(1, "state` failed");
}
