//! The package modules, compared with what Ansible's do on an identical host.
//!
//! A playbook in `tests/playbooks/packages` is a list of cases, and prints one line for each.

use std::process::{Child, Stdio};

use crate::support::{BRIDGE, Site};

const PLAYBOOKS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/playbooks/packages");

/// Starts `program` on a playbook, with `host` under the name `target`. Its output goes to the file
/// `HOST.log`.
fn start(site: &Site, program: &[&str], host: &str, playbook: &str) -> Child {
    let inventory = format!("{host}.ini");
    let line = format!("target ansible_host={} mirror=http://{BRIDGE}:8080\n", site.address(host));
    site.write(&inventory, &line);
    let log = std::fs::File::create(site.file(&format!("{host}.log"))).unwrap();
    site.command(&[&["inside"], program, &["-i", &inventory, playbook]].concat())
        .current_dir(site.file(""))
        .env("HOME", site.file(""))
        .env("LC_ALL", "C.UTF-8")
        .env("ANSIBLE_PIPELINING", "1")
        .env("ANSIBLE_PYTHON_INTERPRETER", "/usr/bin/python3")
        .env("ANSIBLE_SSH_CONTROL_PATH_DIR", site.file(""))
        .env("ANSIBLE_SSH_ARGS", "-o ControlMaster=auto -o ControlPersist=5s")
        .stdin(Stdio::null())
        .stderr(log.try_clone().unwrap())
        .stdout(log)
        .spawn()
        .unwrap()
}

fn start_muster(site: &Site, host: &str, playbook: &str) -> Child {
    start(site, &crate::modules::muster_play(), host, playbook)
}

/// Waits for the run to succeed, and returns the line that each case printed.
fn cases(site: &Site, host: &str, mut run: Child) -> String {
    let status = run.wait().unwrap();
    let log = site.read(&format!("{host}.log"));
    assert!(status.success(), "{log}");
    let lines = log.lines().filter_map(|line| line.split_once(r#""msg": "CASE "#));
    lines.map(|(_, case)| format!("{case}\n")).collect()
}

/// Runs a playbook with Ansible and with muster on identical hosts. Both must print the same lines,
/// including `wanted`. In the cases of `documented`, Ansible contradicts its own documentation, and
/// muster must print these lines instead.
#[track_caller]
fn compare(family: &str, playbook: &str, wanted: &[&str], documented: &[&str]) {
    let ansible = std::env::var("MUSTER_ANSIBLE").expect("this needs Ansible: run scripts/test");
    let playbook = format!("{PLAYBOOKS}/{playbook}");
    let mut site = Site::new(&[]);
    site.boot(&["up", "theirs", "ours"], &[("LAB_FAMILY", family)]);
    let theirs = start(&site, &[&format!("{ansible}/ansible-playbook")], "theirs", &playbook);
    let ours = start_muster(&site, "ours", &playbook);
    let theirs = cases(&site, "theirs", theirs);
    let ours = cases(&site, "ours", ours);
    for case in wanted.iter().chain(documented) {
        assert!(ours.lines().any(|line| line.starts_with(case)), "{case} is not in:\n{ours}");
    }
    let shared = |cases: &str| -> String {
        let is_exempt = |line: &str| documented.iter().any(|case| name_of(case) == name_of(line));
        cases.split_inclusive('\n').filter(|line| !is_exempt(line)).collect()
    };
    let theirs = shared(&theirs);
    let ours = shared(&ours);
    assert!(theirs == ours, "{}", similar::TextDiff::from_lines(&theirs, &ours).unified_diff());
}

fn name_of(case: &str) -> &str {
    case.split(':').next().unwrap()
}

const FILE_UPDATES: &str = "newer file for update only: changed [vouched-2.0]";

const COMMON_DNF_CASES: &[&str] = &[
    "unsigned URL: failed []",
    "dependency goes down: changed [core-1.0 core-devel-1.0]",
    "comparison absent: changed []",
    "swap: changed [fetcher-1.0]",
    "excludes off: changed [web-2.0]",
    "download: changed [web-2.0.rpm]",
];

#[test]
fn dnf_4_does_what_ansible_s_module_does() {
    let version_specific =
        ["update only: changed [logger-2.0]", "security: changed [patched-1.1 web-1.0]"];
    compare("redhat", "dnf.yml", &[COMMON_DNF_CASES, &version_specific].concat(), &[FILE_UPDATES]);
}

#[test]
fn dnf_5_does_what_ansible_s_module_does() {
    let version_specific =
        ["update only: ok [logger-1.0]", "security: changed [patched-1.2 web-1.0]"];
    let documented = [
        FILE_UPDATES,
        "same URL: ok [vouched-2.0]",
        "older file: ok [vouched-2.0]",
        "newer stays: changed [logger-2.0 web-2.0]",
        "comparison below: ok [logger-2.0]",
    ];
    compare("dnf5", "dnf.yml", &[COMMON_DNF_CASES, &version_specific].concat(), &documented);
}

#[test]
fn apt_s_modules_do_what_ansible_s_do() {
    let wanted = [
        "dead mirror: failed [s-web=1.0]",
        "autoremove with installed: ok [s-helper=1.0 s-web=1.0 auto:s-helper]",
        "minimum unmet: failed [s-web=1.0]",
        "native absent: changed [s-library:i386=1.0]",
        "deb conflict: failed [s-web=1.0]",
        "key server behind a proxy: changed",
    ];
    compare("packages", "apt.yml", &wanted, &[]);
}

#[test]
fn pip_does_what_ansible_s_module_does() {
    let wanted = [
        "interpreter: changed [/srv/env/",
        "target: changed [/srv/out/",
        "check unmet: changed",
        "check met: ok",
    ];
    compare("packages", "pip.yml", &wanted, &[]);
}

#[test]
fn a_password_in_an_rpm_s_url_stays_off_the_host() {
    let mut site = Site::new(&[]);
    site.boot(&["up", "redhat"], &[("LAB_FAMILY", "redhat")]);
    let url = format!("http://user:open-sesame@{BRIDGE}:8080/rpm-samples/loose/unvouched-1.0.rpm");
    let task = format!("dnf: {{name: '{url}', disable_gpg_check: true}}");
    site.write("own.yml", &format!("[{{hosts: target, tasks: [{{{task}}}]}}]"));
    cases(&site, "redhat", start_muster(&site, "redhat", "own.yml"));
    // dnf logs its command line, and keeps it in its history.
    site.on("redhat", "rpm -q unvouched && grep -q 'Command: dnf .*install' /var/log/dnf.log");
    let search =
        "grep -rl 'open-sesam[e]' /var/log /var/lib/dnf /var/cache/dnf /var/tmp /tmp; [ $? = 1 ]";
    assert_eq!(site.on("redhat", search), "");
}

#[test]
fn pip_imports_nothing_that_another_user_left_in_tmp() {
    let mut site = Site::new(&[]);
    site.boot(&["up", "ours"], &[("LAB_FAMILY", "packages")]);
    site.on("ours", "echo 'raise SystemExit(7)' >/tmp/pip.py");
    let task = "pip: {name: pip, break_system_packages: true, extra_args: --no-index}";
    site.write("own.yml", &format!("[{{hosts: target, tasks: [{{{task}}}]}}]"));
    cases(&site, "ours", start_muster(&site, "ours", "own.yml"));
}
