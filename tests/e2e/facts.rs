//! Every fact, against what Ansible gathers from the same host.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::modules::{ansible, playbook_command};
use crate::support::Site;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/playbooks/facts");

/// Values that differ between two logins to one host, each with the reason. Only their types are
/// compared.
const CHANGING: &[(&str, &str)] = &[
    (
        "date_time/ date day epoch epoch_int hour iso8601 iso8601_basic iso8601_basic_short iso8601_micro minute \
         month second time weekday weekday_number weeknumber year",
        "the clock runs",
    ),
    (" uptime_seconds", "the clock runs"),
    ("loadavg/ 1m 5m 15m", "the machine is at work"),
    (" memfree_mb swapfree_mb", "programs take and free memory"),
    (
        "memory_mb/ real/free real/used nocache/free nocache/used swap/free swap/used swap/cached",
        "programs take and free memory",
    ),
    (
        "mounts/*/ size_available block_available block_used inode_available inode_used",
        "programs write to the disk",
    ),
    ("env/ SSH_CLIENT SSH_CONNECTION XDG_SESSION_ID", "each login has its own port and session"),
    ("env/ SUDO_COMMAND", "each tool has sudo start its own command"),
];

/// The variable in which the login shell records the last program that it ran. It is absent if the
/// shell replaced itself.
const LAST_PROGRAM: &str = "env/_";

/// Lists with no fixed order: Ansible builds them from Python sets, or from threads as they finish.
const UNORDERED: [&str; 4] =
    ["interfaces", "virtualization_tech_guest", "virtualization_tech_host", "mounts"];

fn is_changing(path: &str) -> bool {
    let general: Vec<_> =
        path.split('/').map(|part| if part.parse::<u32>().is_ok() { "*" } else { part }).collect();
    CHANGING.iter().any(|(names, _reason)| {
        let (prefix, names) = names.split_once(' ').unwrap();
        names.split_whitespace().any(|name| format!("{prefix}{name}") == general.join("/"))
    })
}

/// Adds each scalar, empty list and empty object to `leaves`, under its path.
fn flatten(path: &str, value: &Value, leaves: &mut BTreeMap<String, String>) {
    match value {
        Value::Object(members) if !members.is_empty() => {
            for (key, member) in members {
                flatten(&format!("{path}/{key}"), member, leaves);
            }
        }
        Value::Array(items) if !items.is_empty() => {
            let mut items: Vec<_> = items.iter().collect();
            if UNORDERED.contains(&path) {
                items.sort_by_key(|item| item.get("mount").unwrap_or(item).to_string());
            }
            for (index, item) in items.into_iter().enumerate() {
                flatten(&format!("{path}/{index}"), item, leaves);
            }
        }
        Value::Number(_) if is_changing(path) => {
            drop(leaves.insert(path.into(), "a number".into()))
        }
        Value::String(_) if is_changing(path) => drop(leaves.insert(path.into(), "text".into())),
        _ => drop(leaves.insert(path.into(), value.to_string())),
    }
}

/// Gathers the facts, and returns one line for each value, such as `lo/mtu = 65536`.
fn gather(site: &Site, program: &[&str], host: &str, variables: &str) -> String {
    let program = [program, &["-e", variables]].concat();
    let mut command = playbook_command(site, &program, host, &format!("{FOLDER}/gather.yml"));
    let output = command.env_remove("ANSIBLE_PYTHON_INTERPRETER").output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let facts: BTreeMap<String, Value> = serde_json::from_str(&site.read(host)).unwrap();
    let mut leaves = BTreeMap::new();
    for (name, value) in &facts {
        flatten(name.trim_start_matches("ansible_"), value, &mut leaves);
    }
    leaves.remove(LAST_PROGRAM);
    leaves.iter().map(|(path, value)| format!("{path} = {value}\n")).collect()
}

/// Checks that Ansible and muster gather the same facts. Ansible's must contain `expected`, which
/// proves that the host is in the state under test.
#[track_caller]
fn assert_same_facts(site: &Site, host: &str, variables: &str, expected: &[&str]) {
    let theirs = gather(site, &[&ansible("ansible-playbook")], host, variables);
    let ours = gather(site, &[&Site::binary(), "play"], host, variables);
    for words in expected {
        assert!(theirs.contains(words), "Ansible's facts lack {words}:\n{theirs}");
    }
    let difference = similar::TextDiff::from_lines(&theirs, &ours);
    assert!(theirs == ours, "{variables}\n{}", difference.unified_diff().context_radius(0));
}

fn prepare(site: &Site, host: &str, script: &str, argument: &str) {
    let script = std::fs::read_to_string(format!("{FOLDER}/{script}.sh")).unwrap();
    site.on_with_stdin(host, &format!("sh -s '{argument}'"), &script);
}

const AS_ROOT: &str = "ansible_user=root ansible_become=false";
const THROUGH_SUDO: &str = "ansible_user=ops";
const AS_PLAIN_USER: &str = "ansible_user=plain ansible_become=false";

#[test]
fn all_facts_are_ansible_s_on_debian() {
    let site = Site::without_cluster("facts", &["debian"]);
    prepare(&site, "debian", "host", "");
    let expected = [
        "bridge0_1/ipv4_secondaries/0/address",
        "left/features/",
        "lsb/id = \"Debian\"",
        "fqdn = \"long.example.org\"",
        "discovered_interpreter_python = ",
    ];
    for login in [AS_ROOT, THROUGH_SUDO, AS_PLAIN_USER] {
        assert_same_facts(&site, "debian", login, &expected);
    }
    for choice in ["all,!mounts", "all,!min", "!all,!min,interfaces", "!all,!min,!hardware,devices"]
    {
        assert_same_facts(&site, "debian", &format!("subset={choice}"), &["module_setup"]);
    }
    assert_same_facts(&site, "debian", "only=distribution*,ansible_lo", &["lo/mtu"]);
    prepare(&site, "debian", "dead_mount", "");
    assert_same_facts(&site, "debian", "only=mounts", &["due to timeout", "size_total = 5242880"]);
}

#[test]
fn all_facts_are_ansible_s_on_red_hat() {
    let site = Site::without_cluster("redhat", &["redhat"]);
    for login in [AS_ROOT, THROUGH_SUDO, AS_PLAIN_USER] {
        let variables = format!("{login} python=/usr/libexec/platform-python");
        assert_same_facts(&site, "redhat", &variables, &["os_family = \"RedHat\"", "lsb = {}"]);
    }
}

#[test]
fn distributions_are_named_as_ansible_names_them() {
    const NAMES: &str = "alibaba alpine amazon arch centos cloudlinux eurolinux fedora flatcar leap manjaro mint \
        oracle parrot pop rhel sid sles stream tencent ubuntu unknown";
    let site = Site::without_cluster("facts", &["any"]);
    for name in NAMES.split(' ') {
        prepare(&site, "any", "distribution", name);
        let variables = format!("{AS_ROOT} subset=!all,!min,pkg_mgr,lsb case={name}");
        assert_same_facts(&site, "any", &variables, &["os_family"]);
    }
}

#[test]
fn hypervisors_and_disks_are_described_as_ansible_describes_them() {
    let site = Site::without_cluster("facts", &["any"]);
    let machines = [
        ("KubeVirt", "virtualization_type = \"KubeVirt\""),
        ("Nutanix", "virtualization_type = \"kvm\""),
        ("oVirt", "virtualization_type = \"oVirt\""),
        ("Scaleway", "virtualization_type = \"kvm\""),
        ("Microsoft Corporation", "virtualization_type = \"VirtualPC\""),
        ("dom0", "virtualization_role = \"host\""),
        ("domU", "processor_vcpus = 2"),
        ("lxc", "virtualization_type = \"lxc\""),
        ("openvz", "virtualization_type = \"openvz\""),
        ("vmware", "virtualization_type = \"VMware\""),
        ("metal", "uuid = \"3333-4444\""),
    ];
    for (machine, expected) in machines {
        prepare(&site, "any", "machine", machine);
        assert_same_facts(&site, "any", &format!("{AS_ROOT} subset=all,!network"), &[expected]);
    }
}
