//! The table of settings against the installed Ansible.

use std::collections::HashSet;
use std::process::{Command, Stdio};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/playbooks/spellings.py");

#[test]
fn smoke_every_setting_keyword_and_variable_of_ansible_is_in_the_table() {
    let folder = std::env::var("MUSTER_ANSIBLE").expect("this needs Ansible: run scripts/test");
    let mut python = Command::new(format!("{folder}/python"));
    let output = python.arg(SCRIPT).stdin(Stdio::null()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let listed = String::from_utf8(output.stdout).unwrap();
    let of_ansible: HashSet<_> = listed.lines().collect();
    assert!(of_ansible.contains("ansible_become_exe") && of_ansible.contains("serial:"));

    let entries = muster_inventory::support::entries().iter();
    let known: HashSet<_> =
        entries.flat_map(|entry| entry.spellings.iter().chain([&entry.name]).copied()).collect();
    let missing: Vec<_> = of_ansible.difference(&known).collect();
    assert!(missing.is_empty(), "add these to inventory/src/support/table.tsv: {missing:?}");
}
