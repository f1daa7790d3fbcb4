//! What `muster play` and `muster exec` add to Ansible's behaviour, and what they print.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use crate::support::{Outcome, Sandbox};

const NOTIFY_THEN_FAIL: &str = "
    - {copy: {dest: '{{ inventory_hostname }}.conf', content: new}, notify: restart}
    - {fail: {}, when: broken is defined and inventory_hostname == 'a'}
  handlers:
    - {name: restart, shell: 'echo ran >>{{ inventory_hostname }}.log'}";

#[test]
fn a_handler_that_a_failed_run_left_pending_is_named_and_can_be_resumed() {
    let sandbox = Sandbox::with_tasks(NOTIFY_THEN_FAIL);
    assert_eq!(sandbox.run("play site.yml -e broken=1").code, Some(2));
    assert!(!sandbox.path("a.log").exists());
    for line in ["play site.yml", "play site.yml --check --resume-handlers", "play site.yml"] {
        let again = sandbox.run(line);
        assert_eq!(
            again.stderr.contains("a: an earlier run notified 'restart'"),
            !line.contains("resume"),
            "{again:?}"
        );
        assert!(!again.stderr.contains("b: ") && !sandbox.path("a.log").exists());
    }
    sandbox.run("play site.yml --resume-handlers").success();
    assert_eq!(
        sandbox.run("play site.yml --resume-handlers").stderr
            + &sandbox.run("play site.yml").stderr,
        ""
    );
    assert_eq!([sandbox.read("a.log"), sandbox.read("b.log")], ["ran\n", "ran\n"]);
}

#[test]
fn pending_handlers_survive_a_kill_and_a_file_that_cannot_be_read_is_kept() {
    let sandbox = Sandbox::with_tasks(
        &NOTIFY_THEN_FAIL.replace("fail: {}", "shell: 'kill -KILL $(cat pid)'"),
    );
    let child = sandbox
        .command()
        .args(["play", "site.yml", "-e", "broken=1"])
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    sandbox.write("pid", child.id().to_string().as_bytes());
    assert_eq!(child.wait_with_output().unwrap().status.code(), None);
    assert!(sandbox.run("play site.yml").stderr.contains("b: an earlier run notified"));

    let stored = sandbox.home().join(".local/state/muster/owed-handlers.json");
    let newer =
        std::fs::read_to_string(&stored).unwrap().replace("\"version\": 1", "\"version\": 2");
    std::fs::write(&stored, &newer).unwrap();
    std::fs::remove_file(sandbox.path("a.conf")).unwrap();
    assert!(sandbox.run("play site.yml").stderr.contains("is from a newer muster"));
    assert_eq!(std::fs::read_to_string(stored).unwrap(), newer);
}

#[test]
fn output_is_followed_while_the_command_runs() {
    let sandbox = Sandbox::with_tasks(
        "\n    - shell: echo begun; until test -e go; do sleep 0.05; done; echo ended >&2",
    );
    let mut child = sandbox
        .command()
        .args(["play", "site.yml", "-l", "a", "--follow"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line == "a | begun"));
    sandbox.write("go", b"");
    assert_eq!(lines.next().unwrap(), "a | ended");
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_slow_task_names_the_hosts_that_it_waits_for_and_ctrl_c_ends_it() {
    let sandbox = Sandbox::with_tasks(
        "\n    - shell: test {{ inventory_hostname }} = a || { echo $$ >pid; exec sleep 600; }",
    );
    let mut child = sandbox
        .command()
        .args(["play", "site.yml"])
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.starts_with("waiting: [b] for ")));
    assert!(
        Command::new("kill").args(["-INT", &child.id().to_string()]).status().unwrap().success()
    );
    assert_eq!(child.wait().unwrap().code(), Some(99));
    let wait_for_exit = format!(
        "for _ in $(seq 600); do grep -qs 'State:.[^Z]' /proc/{}/status || exit 0; sleep 0.05; done; false",
        sandbox.read("pid").trim()
    );
    assert!(Command::new("sh").args(["-c", &wait_for_exit]).status().unwrap().success());
}

#[test]
fn throttle_keeps_hosts_apart_and_the_free_strategy_lets_one_run_ahead() {
    let throttled = "\n    - {shell: mkdir busy && sleep 0.2 && rmdir busy, throttle: 1}";
    Sandbox::with_tasks(throttled).run("play site.yml").success();
    let ahead = "
    - {wait_for: {path: passed, timeout: 30, sleep: 0}, when: inventory_hostname == 'a'}
    - file: {path: passed, state: touch}
  strategy: free";
    Sandbox::with_tasks(ahead).run("play site.yml").success();
}

#[test]
fn step_asks_before_each_task() {
    let sandbox = Sandbox::with_tasks(
        "\n    - command: touch 1\n    - command: touch 2\n    - command: touch 3\n    - command: touch 4",
    );
    let mut child = sandbox
        .command()
        .args(["play", "site.yml", "--step"])
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(b"y\nn\nc\n").unwrap();
    assert!(child.wait().unwrap().success());
    assert_eq!(
        ["1", "2", "3", "4"].map(|name| sandbox.path(name).exists()),
        [true, false, true, true]
    );
}

#[test]
fn check_mode_shows_a_diff_and_writes_nothing() {
    let sandbox = Sandbox::with_tasks(
        "\n    - lineinfile: {path: file, regexp: ^size, line: size=2}\n    - file: {path: file, mode: '0600'}",
    );
    sandbox.write("file", b"size=1\n");
    let stdout = sandbox.run("play site.yml -l a --check --diff").success();
    assert!(
        stdout.contains("-size=1\n+size=2\n\nchanged: [a]")
            && stdout.contains("-mode: 0644\n+mode: 0600\n"),
        "{stdout}"
    );
    assert_eq!(sandbox.read("file"), "size=1\n");
}

#[test]
fn exec_prints_as_ansible_does() {
    let sandbox = Sandbox::with_tasks("");
    assert_eq!(
        sandbox.run("exec a -m ping").success(),
        "a | SUCCESS => {\n    \"changed\": false,\n    \"ping\": \"pong\"\n}\n"
    );
    assert_eq!(sandbox.run("exec a -a true").success(), "a | CHANGED | rc=0 >>\n\n");
    let line = Outcome::of(sandbox.command().args([
        "exec",
        "b",
        "-o",
        "-t",
        "tree",
        "-m",
        "shell",
        "-a",
        "echo {{ inventory_hostname }}; exit 3",
    ]));
    assert_eq!((line.code, line.stdout.lines().count()), (Some(2), 1));
    assert!(line.stdout.starts_with(r#"b | FAILED! => {"changed": true,"cmd": "echo b; exit 3","#));
    assert!(sandbox.read("tree/b").contains("\"rc\": 3"));
    assert!(
        sandbox
            .run(r#"exec a -m debug -a {"msg":[1]}"#)
            .success()
            .contains("\"msg\": [\n        1\n")
    );
    sandbox.run("exec site.yml").assert_fails(5, "muster play");
}

#[test]
fn linked_under_ansible_s_names_it_is_those_commands() {
    let sandbox = Sandbox::with_tasks("\n    - debug:");
    sandbox.write("password", b"sample");
    let calls = [
        ("ansible-playbook", "site.yml", "PLAY RECAP"),
        ("ansible", "a -m ping", "pong"),
        ("ansible-inventory", "--graph", "|--a"),
        ("ansible-vault", "encrypt_string --vault-password-file password word", "$ANSIBLE_VAULT"),
        ("ansible", "--version", "ansible [core 2.18."),
    ];
    for (name, arguments, wanted) in calls {
        std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_muster"), sandbox.path(name)).ok();
        let mut command = Command::new(sandbox.path(name));
        command
            .args(arguments.split(' '))
            .current_dir(sandbox.path(""))
            .env("HOME", sandbox.home());
        assert!(Outcome::of(&mut command).success().contains(wanted), "{name}");
    }
}

#[test]
fn selinux_edits_its_file() {
    let sandbox = Sandbox::with_tasks(
        "\n    - {selinux: {state: disabled, configfile: config}, run_once: true}",
    );
    sandbox.write("config", b"# note\nSELINUX=enforcing\nSELINUXTYPE=targeted\n");
    // On a machine that enforces SELinux, the module would also turn enforcement off.
    assert!(
        !std::path::Path::new("/sys/fs/selinux/enforce").exists(),
        "this test is not for a machine with SELinux on"
    );
    assert!(sandbox.run("play site.yml").success().contains("changed=1"));
    assert!(sandbox.run("play site.yml").success().contains("changed=0"));
    assert_eq!(sandbox.read("config"), "# note\nSELINUX=disabled\nSELINUXTYPE=targeted\n");
}
