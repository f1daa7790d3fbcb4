//! Choosing the release of ansible-core, and what muster says when a project needs another.

use serde_json::Value;

use crate::support::{Outcome, Sandbox};

const VERSION_CHECK: &str = "
    - assert:
        that: ansible_version.full is version('2.20', '>=')";

const CHANGING_PROJECT: &str = "- hosts: all
  vars:
    packages: [vim]
    total: '{{ 1 + 2 }}'
    as_text: \"['{{ total }}']\"
    steady: '{{ packages | length > 0 }}'
  tasks:
    - {ping: {}, when: packages}
    - {ping: {}, when: steady}
    - {ping: {}, when: '{{ total }} == 3'}
    - debug: {msg: \"{{ 'a' | password_hash('sha512', 'salt') }}\"}
";

fn run_as(release: &str, sandbox: &Sandbox, line: &str) -> Outcome {
    Outcome::of(sandbox.command().args(line.split(' ')).env("MUSTER_ANSIBLE_VERSION", release))
}

#[test]
fn the_environment_wins_over_the_file_and_both_over_the_default() {
    let sandbox = Sandbox::with_tasks("\n    - debug: {msg: 'is {{ ansible_version.minor }}'}");
    assert!(sandbox.run("play site.yml").success().contains("is 18"));
    let settings = format!("{}\n[muster]\nansible_version = 2.20\n", sandbox.read("ansible.cfg"));
    sandbox.write("ansible.cfg", settings.as_bytes());
    assert!(sandbox.run("play site.yml").success().contains("is 20"));
    assert!(run_as("2.22", &sandbox, "play site.yml").success().contains("is 22"));
    assert!(run_as("2.21", &sandbox, "--version").success().contains("2.21."));
}

#[test]
fn a_failed_check_of_the_version_names_the_setting() {
    let sandbox = Sandbox::with_tasks(VERSION_CHECK);
    let outcome = sandbox.run("play site.yml");
    assert_eq!(outcome.code, Some(2));
    assert!(outcome.stdout.contains("set MUSTER_ANSIBLE_VERSION=2.20"), "{}", outcome.stdout);
    run_as("2.20", &sandbox, "play site.yml").success();
}

#[test]
fn what_only_a_newer_release_has_names_the_setting() {
    for (task, release) in [
        ("{ping: {}, register: {a: _task.result}}", "2.21"),
        ("debug: {msg: \"{{ 'a' | mask_secrets }}\"}", "2.22"),
        ("slurp: {src: site.yml, armor: false}", "2.21"),
    ] {
        let sandbox = Sandbox::with_tasks(&format!("\n    - {task}"));
        let outcome = sandbox.run("play site.yml");
        let printed = outcome.stdout + &outcome.stderr;
        assert!(printed.contains(&format!("MUSTER_ANSIBLE_VERSION={release}")), "{printed}");
        run_as(release, &sandbox, "play site.yml").success();
    }
}

#[test]
fn an_audit_lists_what_changes_up_to_the_newer_release() {
    let sandbox = Sandbox::new(&[("site.yml", CHANGING_PROJECT)]);
    let changes = |from: &str, to: &str| -> Vec<String> {
        let line = format!("play -i a, site.yml --audit --audit-release {to} --json");
        let report: Value = serde_json::from_str(&run_as(from, &sandbox, &line).success()).unwrap();
        let findings = report["findings"].as_array().unwrap().iter();
        findings
            .filter(|finding| finding["verdict"] == "changes")
            .map(|finding| format!("{} {}", finding["line"], finding["name"].as_str().unwrap()))
            .collect()
    };
    let in_2_19 = [
        "8 that may not be a boolean",
        "10 with braces in it",
        "4 that may give a number",
        "5 whose text looks like data",
    ];
    assert_eq!(changes("2.18", "2.19"), in_2_19);
    assert_eq!(changes("2.19", "2.22"), ["11 password_hash"]);
    run_as("2.20", &sandbox, "play -i a, site.yml --audit --audit-release 2.19")
        .assert_fails(1, "2.19 is not newer than 2.20");
}
