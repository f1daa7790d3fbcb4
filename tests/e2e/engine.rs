//! Slow lookups and large inventories, against real hosts and a real Lease.

use std::process::{Command, Stdio};

use muster_events::HostRecap;

use crate::support::{Outcome, Running, Site, eventually};

/// Runs muster under a limit of 128 open files.
fn with_few_files(site: &Site, words: &str) -> Outcome {
    let words = format!("{words} -i inventory.ini --json");
    let plain = site.muster(&Vec::from_iter(words.split(' ')));
    let mut limited = Command::new("prlimit");
    limited.arg("--nofile=128:128").arg(plain.get_program()).args(plain.get_args());
    limited.envs(plain.get_envs().filter_map(|(name, value)| Some((name, value?))));
    limited.current_dir(plain.get_current_dir().unwrap());
    limited.stdout(Stdio::piped()).stderr(Stdio::piped());
    Running::start(limited).finish()
}

/// Gives every worker a label whose value comes from a `pipe` lookup of `script`. The script gets
/// the host's name as `$1`.
fn label_from_lookup(site: &Site, script: &str) {
    site.write("lookup.sh", &format!("{script}\necho r1\n"));
    let lookup = format!(
        "lookup('pipe', 'exec sh {} ' ~ inventory_hostname)",
        site.file("lookup.sh").display()
    );
    site.write(
        "group_vars/kube_node/rack.yml",
        &format!("node_labels: {{rack: \"{{{{ {lookup} }}}}\"}}"),
    );
}

/// A shell function that waits for the files in its arguments, and exits if they do not appear.
const AWAIT: &str = r#"cd "$HOME"
await() { for _ in $(seq 300); do ls "$@" >/dev/null 2>&1 && return; sleep 0.1; done; exit 1; }"#;

#[test]
fn smoke_the_workers_lookups_run_at_the_same_time() {
    let site = Site::new(&["w1", "w2"]);
    label_from_lookup(&site, &format!("{AWAIT}\ntouch began-$1; await began-w1 began-w2"));
    site.scale(&[]).exits(0);
    assert_eq!(site.node("w2").unwrap()["metadata"]["labels"]["rack"], "r1");

    // A lookup that gave up would hide this difference.
    site.kubectl("label --overwrite node w1 w2 rack=r2");
    for command in [&["scale", "-v"][..], &["scale", "-v", "--new-only"], &["status"]] {
        site.remove("began-w1");
        site.remove("began-w2");
        let output = site.muster(&[command, &["-i", "inventory.ini"]].concat()).output().unwrap();
        let text = String::from_utf8(output.stdout).unwrap();
        assert!(output.status.success(), "{command:?}: {text}");
        assert_eq!(text.matches("set the label rack=r1").count(), 2, "{command:?}: {text}");
    }
}

#[test]
fn a_signal_does_not_wait_for_a_worker_s_lookup_and_the_lock_is_released() {
    let site = Site::new(&["w1", "w2"]);
    // The lookups stall only after the hook, when the lock is held.
    let touch = format!("lookup('pipe', 'touch {}')", site.file("locked").display());
    let task = format!("{{debug: {{msg: \"{{{{ {touch} }}}}\"}}}}");
    site.write("before.yml", &format!("[{{hosts: all, gather_facts: false, tasks: [{task}]}}]"));
    let stall = "[ ! -e locked ] || \
        { exec >/dev/null 2>&1; touch stalled-$1; (await released); touch ended; }";
    label_from_lookup(&site, &format!("{AWAIT}\n{stall}"));
    let before = site.fingerprint("w1");
    let tokens = site.tokens();

    let running = site.start_scale(&["--pre-join", "before.yml"]);
    eventually("both lookups stall", || {
        site.file("stalled-w1").exists() && site.file("stalled-w2").exists()
    });
    assert_ne!(site.lock_holder(), "");
    running.signal("TERM");
    running.finish().exits(99);

    assert!(!site.file("ended").exists());
    site.write("released", "");
    assert_eq!((site.lock_holder(), site.tokens()), (String::new(), tokens));
    assert_eq!(site.fingerprint("w1"), before);
}

#[test]
fn a_cluster_command_reaches_more_hosts_than_it_may_have_files_open() {
    let site = Site::new(&["w1"]);
    site.scale(&[]).exits(0);
    let address = site.address("w1");
    let names: String =
        (1..=150).map(|number| format!("name{number} ansible_host={address}\n")).collect();
    let inventory = format!("{}\n[kube_node]\n{names}", site.read("inventory.ini"));
    site.write("inventory.ini", &inventory);
    // With drift to fix, every host is needed again after the survey.
    site.write("group_vars/kube_node/rack.yml", "node_labels: {rack: r1}");

    let outcome = with_few_files(&site, "scale --fix-drift --check").exits(0);
    assert!(outcome.drift("name150").contains("rack"));
    let outcome = with_few_files(&site, "certs renew --check").exits(0);
    let is_surveyed = |host: &&HostRecap| host.host.starts_with("name") && host.ok > 0;
    assert_eq!(outcome.recap().iter().filter(is_surveyed).count(), 150);
}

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

    with_few_files(&site, "play site.yml").exits(0);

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
    // Only the first evaluation after the hook is slow. It runs while the lock is held.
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
