//! Python plugins, with each release of ansible-core: the recorded cases, and plugins that misbehave.

use std::process::{Command, Stdio};

use crate::modules::{ansible, installed_releases};
use crate::sandbox::{Outcome, Sandbox};
use crate::served::wait_until;
use crate::support::Site;

const FILTERS: &str = r#"import ctypes, os, time

def act(how):
    if how == "raise":
        raise KeyError("lost")
    if how == "hang":
        time.sleep(1000)
    if how == "crash":
        ctypes.string_at(0)
    if how == "exit":
        os._exit(3)
    if how.startswith("print"):
        print("said", how, '{"result": "forged"}')
    return "returned"

class FilterModule:
    def filters(self):
        return {"act": act}
"#;
const ACTION: &str = r#"import os, time
from ansible.plugins.action import ActionBase

class ActionModule(ActionBase):
    def run(self, tmp=None, task_vars=None):
        if "wait" in self._task.args:
            with open("pid", "w") as file:
                file.write(f"{os.getpid()}\n")
            time.sleep(1000)
        if "send" in self._task.args:
            self._transfer_data(self._task.args["send"], "sent")
        return self._low_level_execute_command(self._task.args["line"])
"#;

fn project(tasks: &str) -> Sandbox {
    let sandbox = Sandbox::with_tasks(tasks);
    sandbox.write("filter_plugins/own.py", FILTERS.as_bytes());
    sandbox.write("action_plugins/own.py", ACTION.as_bytes());
    sandbox
}

fn play(sandbox: &Sandbox) -> Command {
    let mut command = sandbox.command();
    command.env("MUSTER_ANSIBLE_PYTHON", ansible("python")).env("LC_ALL", "C.UTF-8");
    command.args(["play", "site.yml"]);
    command
}

#[test]
fn smoke_plugins_do_what_they_did_under_each_release() {
    for (release, folder) in installed_releases() {
        let mut runner =
            Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/conformance/run"));
        runner.args(["--muster", &Site::binary(), "--release", &release.to_string(), "plugin-"]);
        runner.env("PATH", format!("{folder}:{}", std::env::var("PATH").unwrap()));
        assert!(Outcome::of(&mut runner).success().ends_with(" passed, 0 failed\n"));
    }
}

#[test]
fn smoke_a_plugin_that_fails_names_its_line_and_stops_only_its_own_host() {
    let tasks = "
    - copy: {dest: '{{ inventory_hostname }}.txt', content: '{{ how[inventory_hostname] | act }}'}
    - debug: {msg: \"{{ 'again' | act }}\"}";
    for (how, message) in [
        ("raise", "own.py:5): KeyError: 'lost'"),
        ("hang", "own.py:7) gave no answer for 5 seconds"),
        ("crash", "own.py:9) crashed its Python process"),
        ("exit", "own.py:11) crashed its Python process"),
    ] {
        let sandbox = project(tasks);
        let mut command = play(&sandbox);
        command.env("MUSTER_PLUGIN_TIMEOUT", "5").arg(format!("-e{{how: {{a: {how}, b: well}}}}"));
        let outcome = Outcome::of(&mut command);
        assert!(outcome.code == Some(2) && outcome.stdout.contains(message), "{outcome:#?}");
        assert!(outcome.stdout.contains(r#""msg": "returned""#), "{outcome:#?}");
        assert_eq!(sandbox.read("b.txt"), "returned");
        assert!(!sandbox.path("a.txt").exists());
        if how == "hang" {
            assert!(outcome.stdout.find("changed: [b]") < outcome.stdout.find("fatal: [a]"));
        }
        assert_eq!(sandbox.temporary().read_dir().unwrap().count(), 0);
    }
}

#[test]
fn smoke_a_mapped_filter_runs_for_each_item_and_fails_with_its_line() {
    let sandbox = project(
        "
    - copy: {dest: r.txt, content: \"{{ (['well'] * 1001) | map('act') | length }} items\"}
    - debug: {msg: \"{{ ['well', 'raise', 'well'] | map('act') | list }}\"}",
    );
    let outcome = Outcome::of(&mut play(&sandbox));
    assert!(outcome.stdout.contains("own.py:5): KeyError: 'lost'"), "{outcome:#?}");
    assert_eq!(sandbox.read("r.txt"), "1001 items");
}

#[test]
fn smoke_what_a_plugin_prints_is_a_warning_without_secrets() {
    let sandbox = project(
        "
    - copy: {dest: r.txt, content: \"{{ ('print ' ~ secret) | act }}\"}
    - {debug: {msg: \"{{ 'print hidden' | act }}\"}, no_log: true}
    - {debug: {}, loop: [\"{{ 'print hidden' | act }}\"], no_log: true}",
    );
    sandbox.write("password", b"pw");
    let encrypted =
        sandbox.run("vault encrypt_string --vault-password-file password -n secret sesame");
    sandbox.write("group_vars/all.yml", encrypted.success().as_bytes());
    let outcome = Outcome::of(play(&sandbox).args(["--vault-password-file", "password"]));
    let shown = format!("{}{}", outcome.stdout, outcome.stderr);
    assert!(shown.contains("own.py") && shown.contains("said print ********"), "{shown}");
    assert!(!shown.contains("sesame") && !shown.contains("hidden"), "{shown}");
    outcome.success();
    assert_eq!(sandbox.read("r.txt"), "returned");
}

#[test]
fn smoke_python_starts_only_when_a_plugin_is_used() {
    let tasks = "
    - copy: {dest: before, content: \"{{ lookup('pipe', 'ls $TMPDIR') | upper }}\"}
    - copy: {dest: after, content: \"{{ 1 | string | act }}{{ lookup('pipe', 'ls $TMPDIR') }}\"}";
    let sandbox = project(tasks);
    Outcome::of(play(&sandbox).arg("-la")).success();
    assert!(sandbox.read("before").is_empty() && sandbox.read("after").contains("muster-"));

    let plain = Sandbox::with_tasks("\n    - debug: {msg: \"{{ 'a' | upper }}\"}");
    plain.write("python", b"#!/bin/sh\ntouch started\n");
    Outcome::of(play(&plain).env("MUSTER_ANSIBLE_PYTHON", plain.path("python"))).success();
    assert!(!plain.path("started").exists());
}

#[test]
fn smoke_check_mode_skips_an_action_that_does_not_read_it() {
    let sandbox = project("\n    - own: {line: touch ran}\n    - own: {send: sent, line: 'true'}");
    let outcome = Outcome::of(play(&sandbox).arg("--check"));
    assert!(outcome.stderr.contains("is skipped in check mode"), "{outcome:#?}");
    outcome.success();
    assert!(!sandbox.path("ran").exists() && !sandbox.path("sent").exists());
    Outcome::of(&mut play(&sandbox)).success();
    assert!(sandbox.path("ran").exists() && sandbox.read("sent") == "sent");
}

#[test]
fn smoke_an_action_ends_at_its_timeout_at_an_interrupt_and_with_muster() {
    let sandbox = project("\n    - {own: {wait: true, line: touch ran}, timeout: '{{ seconds }}'}");
    let outcome = Outcome::of(play(&sandbox).args(["-la", "-eseconds=5"]));
    assert!(outcome.code == Some(2) && outcome.stdout.contains("own.py:9"), "{outcome:#?}");
    for signal in ["INT", "KILL"] {
        std::fs::remove_file(sandbox.path("pid")).unwrap();
        let mut command = play(&sandbox);
        command.args(["-la", "-eseconds=0"]).stdout(Stdio::null()).stderr(Stdio::null());
        let mut muster = command.spawn().unwrap();
        let helper = wait_until("the action runs", || {
            Some(std::fs::read_to_string(sandbox.path("pid")).ok()?.strip_suffix('\n')?.to_owned())
        });
        Command::new("kill").args(["-s", signal, &muster.id().to_string()]).status().unwrap();
        assert!(!muster.wait().unwrap().success());
        wait_until("the helper ends", || {
            let status =
                std::fs::read_to_string(format!("/proc/{helper}/stat")).unwrap_or_default();
            (status.is_empty() || status.contains(") Z ")).then_some(())
        });
    }
    assert!(!sandbox.path("ran").exists());
}
