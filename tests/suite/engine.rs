//! No host waits for another's lookup, no change starts after a signal, and output keeps the hosts'
//! order.

use std::io::Read;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use muster_inventory::{Config, Map, Variables};
use muster_runner::{Capacity, ConnectionFlags, ConnectionSettings, Pool};
use muster_tasks::Gate;

use crate::support::Sandbox;

/// A script that waits for the files in its arguments, and fails if they do not appear.
const AWAIT: &[u8] =
    b"#!/bin/sh\nfor _ in $(seq 600); do ls \"$@\" >/dev/null 2>&1 && exit; sleep 0.05; done; exit 1\n";

fn with_await(tasks: &str) -> Sandbox {
    let sandbox = Sandbox::with_tasks(tasks);
    sandbox.write("await", AWAIT);
    sandbox
}

#[track_caller]
fn eventually(mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(60), "it never happened");
        std::thread::sleep(Duration::from_millis(20));
    }
}

fn start(sandbox: &Sandbox) -> Child {
    let mut command = sandbox.command();
    command.args(["play", "site.yml"]).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap()
}

/// Sends SIGTERM, and returns the exit code.
fn terminate(child: &mut Child) -> Option<i32> {
    assert!(Command::new("kill").arg(child.id().to_string()).status().unwrap().success());
    eventually(|| child.try_wait().unwrap().is_some());
    child.wait().unwrap().code()
}

#[test]
fn the_hosts_lookups_run_at_the_same_time_under_either_strategy() {
    let rendezvous = "{{ lookup('pipe', 'touch ' ~ inventory_hostname ~ '; ./await a b') }}";
    for strategy in ["linear", "free"] {
        let sandbox = with_await(&format!(
            "\n    - debug: {{msg: \"{rendezvous}\"}}\n  strategy: {strategy}"
        ));
        sandbox.run("play site.yml").success();
    }
    let sandbox = with_await(&format!(
        "\n    - {{meta: end_host, when: met == '', vars: {{met: \"{rendezvous}\"}}}}"
    ));
    sandbox.run("play site.yml").success();
}

#[test]
fn a_slow_lookup_uses_none_of_another_host_s_timeout() {
    let sandbox = with_await(
        "
    - shell: \"sleep 0.2; touch done-{{ inventory_hostname }} {{ slow if inventory_hostname == 'b' else '' }}\"
      timeout: 4
      vars: {slow: \"{{ lookup('pipe', './await done-a && sleep 4') }}\"}",
    );
    sandbox.run("play site.yml").success();
}

#[test]
fn results_are_shown_in_the_hosts_order_though_the_last_host_finishes_first() {
    let sandbox = with_await(
        "
    - debug: {msg: \"{{ lookup('pipe', './await b; sleep 0.2' if inventory_hostname == 'a' else 'touch b') }}\"}
      loop: [1, 2]",
    );
    let stdout = sandbox.run("play site.yml").success();
    let hosts: String =
        stdout.lines().filter_map(|line| line.strip_prefix("ok: [")?.get(..1)).collect();
    assert_eq!(hosts, "aabb", "{stdout}");
}

#[test]
fn a_host_s_result_is_shown_while_an_earlier_host_is_still_running() {
    let sandbox = with_await("\n    - shell: test {{ inventory_hostname }} = b || ./await shown");
    let mut child = start(&sandbox);
    let mut output = std::io::BufRead::lines(std::io::BufReader::new(child.stdout.take().unwrap()));
    assert!(output.any(|line| line.unwrap() == "changed: [b]"));
    sandbox.write("shown", b"");
    assert!(child.wait().unwrap().success());
}

/// Each task evaluates `signal` at a different point, and creates the file `after` only later.
const CANCELLED_AT: [&str; 13] = [
    "{name: '{{ signal }}', command: touch after}",
    "{command: touch after, when: signal == ''}",
    "{command: 'touch after {{ signal }}'}",
    "{command: touch after, environment: {A: '{{ signal }}'}}",
    "{command: touch after, delegate_to: 'a{{ signal }}'}",
    "{command: touch after, loop: ['{{ signal }}']}",
    "{command: 'touch {{ item }} {{ signal if item == \"after\" else \"\" }}', loop: [before, after]}",
    "{shell: 'test ! -e once || touch after; touch once', until: signal == 'never', delay: 0}",
    "{template: {src: signal.j2, dest: after}}",
    "{fetch: {src: 'site.yml{{ signal }}', dest: after, flat: true}}",
    "{include_tasks: 'after.yml{{ signal }}'}",
    "{command: 'true', changed_when: signal == '', notify: after}",
    "{block: [{fail: {msg: '{{ signal }}'}}], rescue: [{command: touch after}], always: [{command: touch after}]}",
];

#[test]
fn a_cancel_at_any_point_of_a_play_begins_no_later_change() {
    let run = |task: &str, strategy: &str, lookup: &str| {
        let sandbox = Sandbox::with_tasks(&format!(
            "
    - command: touch before
    - {task}
    - meta: flush_handlers
  strategy: {strategy}
  handlers: [{{name: after, command: touch after}}]
  vars: {{signal: \"{{{{ lookup('pipe', '{lookup}') }}}}\"}}"
        ));
        sandbox.write("signal.j2", b"{{ signal }}");
        sandbox.write("after.yml", b"- command: touch after\n");
        let outcome = sandbox.run("play site.yml -l a");
        assert!(sandbox.path("before").exists(), "{task}: {outcome:?}");
        (sandbox.path("after").exists(), outcome)
    };
    for task in CANCELLED_AT {
        let (has_changed, outcome) = run(task, "linear", "true");
        assert!(has_changed, "without a signal, {task}: {outcome:?}");
        for strategy in ["linear", "free"] {
            // The lookup ends while muster is still waiting for the play to stop.
            let (has_changed, outcome) = run(task, strategy, "kill $PPID; sleep 0.25");
            assert!(outcome.code == Some(99) && !has_changed, "{task}: {outcome:?}");
        }
    }
}

#[test]
fn a_signal_does_not_wait_for_a_lookup_and_the_recap_has_the_hosts_that_had_finished() {
    let sandbox = with_await(
        "
    - debug: {msg: \"{{ lookup('pipe', './await b; sleep 0.5; touch a; ./await never' if inventory_hostname == 'a' \
     else 'touch b') }}\"}",
    );
    let mut child = start(&sandbox);
    eventually(|| sandbox.path("a").exists());
    assert_eq!(terminate(&mut child), Some(99));
    sandbox.write("never", b"");
    let mut stdout = String::new();
    child.stdout.take().unwrap().read_to_string(&mut stdout).unwrap();
    assert!(stdout.contains("ok: [b]") && !stdout.contains("[a]"), "{stdout}");
}

#[test]
fn a_reader_that_has_stalled_blocks_neither_the_hosts_nor_a_signal() {
    let sandbox = with_await(
        "
    - debug: {msg: \"{{ 'x' * 500000 }}\"}
    - shell: touch reached; ./await never",
    );
    let mut child = start(&sandbox);
    eventually(|| sandbox.path("reached").exists());
    assert_eq!(terminate(&mut child), Some(99));
}

#[test]
fn output_that_a_signal_truncates_is_a_failure() {
    let sandbox = Sandbox::with_tasks(
        "
    - debug: {msg: \"{{ 'x' * 500000 }}\"}
    - {shell: touch reached, run_once: true}",
    );
    let mut child = start(&sandbox);
    eventually(|| sandbox.path("reached").exists());
    // Give the play time to end, so that only its output remains to be written.
    std::thread::sleep(Duration::from_millis(500));
    assert_eq!(terminate(&mut child), Some(99));
}

#[test]
fn ctrl_c_that_ends_a_lookup_does_not_let_its_task_go_on() {
    let sandbox = Sandbox::with_tasks(
        "
    - ping:
    - shell: \"touch after {{ lookup('pipe', 'touch ' ~ inventory_hostname ~ '; sleep 60', errors='ignore') }}\"",
    );
    sandbox.write("hosts", b"h[1:9] ansible_connection=local\n");
    let mut command = sandbox.command();
    command.args(["play", "site.yml"]).process_group(0).stdout(Stdio::null()).stderr(Stdio::null());
    let mut child = command.spawn().unwrap();
    eventually(|| (1..=9).all(|number| sandbox.path(format!("h{number}")).exists()));
    // Send SIGTERM, since the process that starts the tests may have set SIGINT to be ignored.
    let group = format!("kill -s TERM -- -{}", child.id());
    assert!(Command::new("sh").args(["-c", &group]).status().unwrap().success());
    assert_eq!(child.wait().unwrap().code(), Some(99));
    assert!(!sandbox.path("after").exists());
}

#[test]
fn until_runs_a_variable_s_lookup_again_for_each_attempt() {
    let sandbox = Sandbox::with_tasks(
        "
    - {ping: , until: count | int == 3, delay: 0, vars: {count: \"{{ lookup('pipe', 'echo >>n; wc -l <n') }}\"}}",
    );
    sandbox.run("play site.yml -l a").success();
}

#[test]
fn the_play_s_host_lists_follow_failures_across_batches_and_plays() {
    let sandbox = Sandbox::with_tasks(
        "
    - {fail: {}, when: inventory_hostname == 'b'}
    - shell: echo {{ ansible_play_hosts | join }}/{{ ansible_play_batch | join }} >>lists
      run_once: true
  serial: 2
- hosts: all
  gather_facts: false
  tasks:
    - {shell: 'echo {{ ansible_play_hosts | join }} >>lists', run_once: true}
    - {meta: end_host, when: inventory_hostname == 'a'}
    - {shell: 'echo {{ ansible_play_batch | join }} >>lists', run_once: true}",
    );
    sandbox.write("hosts", b"a\nb\nc\nd\n[all:vars]\nansible_connection=local\n");
    assert_eq!(sandbox.run("play site.yml").code, Some(2));
    assert_eq!(sandbox.read("lists"), "acd/a\nacd/cd\nacd\ncd\n");
}

#[test]
fn a_rescue_sees_every_item_of_a_loop_that_registers_nothing() {
    let sandbox = Sandbox::with_tasks(
        "
    - block: [{shell: 'echo {{ item }}; test {{ item }} = one', loop: [one, two]}]
      rescue: [{assert: {that: \"ansible_failed_result.results | map(attribute='stdout') == ['one', 'two']\"}}]",
    );
    sandbox.run("play site.yml").success();
}

#[tokio::test]
async fn a_full_pool_closes_an_idle_connection_and_never_one_that_is_in_use() {
    let inventory = crate::local::inventory("a,b,c,d,".as_ref());
    let variables = Variables::new(inventory, Map::default()).unwrap();
    let pool = Pool::new(Gate::Open, Capacity { forks: 2, connections: 2, connection_files: 100 });
    // A connection opens on first use, so these contact nothing.
    let lease = async |name: &str| {
        let host = variables.host(name).unwrap();
        let settings =
            ConnectionSettings::resolve(&host, &ConnectionFlags::default(), &Config::default());
        pool.lease(settings.unwrap()).await
    };
    let a = Arc::downgrade(&lease("a").await);
    let b = Arc::downgrade(&lease("b").await);
    let busy = lease("c").await;
    // The connection to `a` is kept, because the next task uses it first.
    assert_eq!((a.strong_count(), b.strong_count()), (1, 0));
    pool.begin_batch();
    let d = Arc::downgrade(&lease("d").await);
    assert_eq!((a.strong_count(), Arc::strong_count(&busy), d.strong_count()), (0, 2, 1));
}
