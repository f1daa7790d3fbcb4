//! Slow lookups and large inventories, against real hosts and a real Lease.

use std::process::{Command, Stdio};

use crate::support::{Running, Site};

#[test]
fn hosts_beyond_the_open_files_are_reached_and_keep_what_they_left_running() {
    let site = Site::for_logins(&["far"]);
    // Each name has a port of its own, so that none can use another's connection.
    site.on(
        "far",
        "iptables -t nat -A PREROUTING -p tcp --dport 2001:2150 -j REDIRECT --to-ports 22",
    );
    site.write_ssh_config(&format!(
        "Host name*\n  HostName {}\n  StrictHostKeyChecking no",
        site.address("far")
    ));
    let names: String =
        (2001..=2150).map(|port| format!("name{port} ansible_port={port}\n")).collect();
    site.write("inventory.ini", &names);
    let append = "{shell: 'echo {{ inventory_hostname }} >>reached'}";
    let start_daemon = "{shell: 'sleep 987 >/dev/null 2>&1 &'}";
    site.write(
        "site.yml",
        &format!(
            "[{{hosts: all, gather_facts: false, tasks: [{append}, {append}, {start_daemon}]}}]"
        ),
    );

    let plain = site.muster(&["play", "-i", "inventory.ini", "site.yml", "--json"]);
    let mut limited = Command::new("prlimit");
    limited.arg("--nofile=128:128").arg(plain.get_program()).args(plain.get_args());
    limited.envs(plain.get_envs().filter_map(|(name, value)| Some((name, value?))));
    limited.current_dir(plain.get_current_dir().unwrap());
    limited.stdout(Stdio::piped()).stderr(Stdio::piped());
    Running::start(limited).finish().exits(0);

    assert_eq!(site.on("far", "sort ~ops/reached | uniq -c | grep -c ' 2 name'"), "150");
    assert_eq!(site.on("far", "sleep 2; pgrep -cfx 'sleep 987'"), "150");
}

#[test]
fn the_lease_is_renewed_through_lookups_that_outlast_it() {
    let site = Site::new(&["w1"]);
    let hook_ran = site.file("hook-ran").display().to_string();
    let task =
        format!("{{debug: {{msg: \"{{{{ lookup('pipe', 'sleep 27; touch {hook_ran}') }}}}\"}}}}");
    site.write("before.yml", &format!("[{{hosts: all, gather_facts: false, tasks: [{task}]}}]"));
    // Only the first evaluation after the hook is slow. It runs on the command's own thread, while
    // the lock is held.
    let marker = site.file("slept").display().to_string();
    let once = format!(
        "test ! -e {hook_ran} || test -e {marker} || (touch {marker}; sleep 27); echo lookup"
    );
    site.write(
        "host_vars/w1/slow.yml",
        &format!("node_labels: {{slow: \"{{{{ lookup('pipe', '{once}') }}}}\"}}"),
    );

    site.scale(&["--pre-join", "before.yml"]).exits(0);

    assert!(site.file("slept").exists() && site.is_ready("w1"));
}

#[test]
fn a_password_that_is_typed_at_a_prompt_is_not_shown_later() {
    let site = Site::for_logins(&["far"]);
    let play = "{hosts: all, gather_facts: false, vars_prompt: [{name: db_password}, {name: release}], \
                tasks: [{debug: {msg: '{{ db_password }} for {{ release }}'}}]}";
    site.write("site.yml", &format!("[{play}]"));
    let (code, shown) = site.run_on_terminal(
        "play site.yml",
        &[("db_password: ", "hush-hush"), ("release: ", "spring")],
    );
    assert!(code == 0 && shown.contains("******** for spring"), "{shown}");
}
