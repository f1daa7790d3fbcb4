//! What recordings from Ansible cannot show: that under every callback secrets stay hidden and a
//! host's text stays text, and what depends on time or on muster's own flags.

use std::fs;

use quick_xml::events::Event;
use serde_json::Value;

use crate::support::{Outcome, Sandbox};

const STDOUT_CALLBACKS: [&str; 6] = ["default", "yaml", "minimal", "oneline", "json", "jsonl"];
const RELEASES: [&str; 2] = ["2.18", "2.22"];

/// All that a run with every callback and option writes.
struct Written {
    outcome: Outcome,
    junit: String,
    log: String,
}

fn run(tasks: &str, callback: &str, release: &str, flags: &[&str]) -> Written {
    let sandbox = Sandbox::with_tasks(tasks);
    sandbox.write("password", b"hunter2-become");
    let mut command = sandbox.command();
    command.args(["play", "site.yml", "-l", "a"]).args(flags).envs([
        ("MUSTER_ANSIBLE_VERSION", release),
        ("ANSIBLE_STDOUT_CALLBACK", callback),
        ("ANSIBLE_CALLBACKS_ENABLED", "junit,profile_tasks,timer"),
        ("ANSIBLE_DISPLAY_ARGS_TO_STDOUT", "true"),
        ("ANSIBLE_VERBOSE_TO_STDERR", "true"),
        ("ANSIBLE_LOG_PATH", "log"),
        ("JUNIT_OUTPUT_DIR", "reports"),
    ]);
    let outcome = Outcome::of(&mut command);
    assert_eq!(outcome.code, Some(0), "{outcome:?}");
    let report = sandbox.path("reports").read_dir().unwrap().next().unwrap().unwrap();
    Written { outcome, junit: fs::read_to_string(report.path()).unwrap(), log: sandbox.read("log") }
}

impl Written {
    fn texts(&self) -> [&str; 4] {
        [&self.outcome.stdout, &self.outcome.stderr, &self.junit, &self.log]
    }
}

#[test]
fn no_callback_shows_a_secret() {
    let tasks = "
    - ping:
    - {debug: {msg: 'known {{ word }}'}, name: '{{ word }}'}
    - {command: 'echo hunter2-argument', no_log: true}
    - {shell: 'echo hunter2-failure; false', no_log: '{{ true }}', ignore_errors: true}
    - {ping: {data: '{{ item }}'}, loop: [hunter2-item], no_log: true}
    - name: 'retry {{ item }}'
      ping:
      loop: [hunter2-retry]
      until: false
      retries: 1
      delay: 0
      no_log: true
      ignore_errors: true
    - {user: {name: nobody, password: hunter2 hunter2}, when: false}
    - {set_fact: {login: {api_token: hunter2-nested}}, when: false}
    - {command: 'client --password=hunter2-flag https://me:hunter2-url@localhost', when: false}";
    let flags = ["-vvv", "-e", "word=hunter2-become", "--become-password-file", "password"];
    for callback in STDOUT_CALLBACKS {
        for (release, mask) in RELEASES.into_iter().zip(["********", "$REDACTED$"]) {
            let written = run(tasks, callback, release, &flags);
            for text in written.texts() {
                assert!(!text.contains("hunter2"), "{callback} of {release}: {text}");
            }
            for text in [&written.outcome.stdout, &written.junit, &written.log] {
                assert!(text.contains(&format!("known {mask}")), "{callback} of {release}: {text}");
            }
        }
    }
}

/// A host's text with controls of each kind, markup, and a character that XML forbids.
const ODD_TASKS: &str = r#"
    - shell: printf 'a\033[2J\r\177\302\233 <b c="d">&]]>\357\277\277\nnext'
      register: odd
    - name: "{{ odd.stdout }}"
      fail: {msg: "{{ item }}"}
      loop: ["{{ odd.stdout }}"]
      ignore_errors: true
    - name: TOGGLE RESULT
      debug: {msg: "{{ odd.stdout }}"}"#;
const ODD_TEXT: &str = "a\x1b[2J\r\x7f\u{9b} <b c=\"d\">&]]>\u{ffff}\nnext";

#[test]
fn no_callback_prints_a_host_s_control_characters() {
    for callback in STDOUT_CALLBACKS {
        for release in RELEASES {
            let written = run(ODD_TASKS, callback, release, &["-v"]);
            assert!(written.outcome.stdout.contains("[2J"), "{callback} of {release}");
            for text in written.texts() {
                let is_control = |c: char| c.is_control() && !matches!(c, '\n' | '\t');
                assert!(!text.contains(is_control), "{callback} of {release}: {text:?}");
            }
        }
    }
}

#[test]
fn json_and_xml_stay_valid_whatever_a_host_prints() {
    let written = run(ODD_TASKS, "json", "2.18", &[]);
    // The lines of `profile_tasks` surround the document, as in Ansible.
    let start = written.outcome.stdout.find("\n{\n").unwrap();
    let mut documents =
        serde_json::Deserializer::from_str(&written.outcome.stdout[start..]).into_iter();
    let document: Value = documents.next().unwrap().unwrap();
    assert_eq!(document["plays"][0]["tasks"][0]["hosts"]["a"]["stdout"], ODD_TEXT);

    let mut reader = quick_xml::Reader::from_str(&written.junit);
    let mut elements = Vec::new();
    loop {
        match reader.read_event().unwrap() {
            Event::Start(element) => {
                assert!(element.attributes().all(|attribute| attribute.is_ok()));
                elements.push(element.name().0.to_owned());
            }
            Event::Eof => break,
            _ => {}
        }
    }
    assert_eq!(
        elements.join(" "),
        "testsuites testsuite testcase system-out testcase system-out testcase failure"
    );
    assert!(!written.junit.contains(['\u{ffff}', '\r']) && !written.junit.contains("]]>"));
}

#[test]
fn the_json_callback_has_standard_output_to_itself() {
    let sandbox = Sandbox::with_tasks("\n    - {shell: 'echo live; false'}");
    let mut command = sandbox.command();
    command.args(["play", "site.yml", "--follow"]);
    command.envs([("ANSIBLE_STDOUT_CALLBACK", "json"), ("ANSIBLE_RETRY_FILES_ENABLED", "true")]);
    let outcome = Outcome::of(&mut command);
    let document: Value = serde_json::from_str(&outcome.stdout).unwrap();
    assert_eq!(document["stats"]["a"]["failures"], 1);
    assert!(outcome.stderr.contains("a | live") && outcome.stderr.contains("to retry"));
}

#[test]
fn events_replace_the_stdout_callback_but_not_the_report() {
    let written = run("\n    - ping:\n    - meta: noop", "minimal", "2.18", &["--json"]);
    let event = |line| serde_json::from_str::<muster_events::Event>(line).unwrap().kind;
    let events = Vec::from_iter(written.outcome.stdout.lines().map(event));
    assert!(matches!(events.last(), Some(muster_events::Kind::RunFinished { exit_code: 0, .. })));
    assert!(written.junit.contains(r#"name="[a] all: ping""#), "{}", written.junit);
}

#[test]
fn the_version_names_the_release() {
    let sandbox = Sandbox::new(&[("ansible.cfg", "[muster]\nansible_version = 2.19\n")]);
    let full = muster_inventory::Release::V2_19.full();
    for name in ["ansible", "ansible-playbook", "ansible-inventory", "ansible-vault"] {
        let text = Outcome::of(sandbox.linked_command(name).args(["-v", "--version"])).success();
        assert!(text.starts_with(&format!("{name} [core {full}]\n")), "{text}");
    }
    assert!(sandbox.run("--version").success().ends_with(&format!(" (as ansible-core {full})\n")));
    let outcome = sandbox.run("play missing.yml");
    assert!(outcome.stderr.lines().any(|line| line.starts_with("[ERROR]: ")), "{outcome:?}");
}

#[test]
fn a_private_key_in_a_setting_is_refused_and_not_quoted() {
    let sandbox = Sandbox::with_tasks("\n    - ping:");
    let mut command = sandbox.command();
    let in_environment =
        Outcome::of(command.args(["play", "site.yml"]).env("ANSIBLE_PRIVATE_KEY", "hunter2"));
    in_environment.assert_fails(1, "ANSIBLE_PRIVATE_KEY must be unset");
    let in_variable = sandbox.run("play site.yml -e ansible_private_key=hunter2");
    assert!(in_variable.stdout.contains("ansible_private_key must be unset"), "{in_variable:?}");
    assert!(!format!("{in_environment:?}{in_variable:?}").contains("hunter2"));
}

#[test]
fn the_end_of_an_awaited_job_is_announced() {
    let sandbox = Sandbox::with_tasks(
        "
    - {command: 'true', async: 20, poll: 1}
    - {command: 'false', async: 20, poll: 1, ignore_errors: true}
    - {command: 'true', async: 20, poll: 0}",
    );
    let stdout = sandbox.run("play site.yml -l a").success();
    let lines = stdout.lines().filter(|line| line.starts_with("ASYNC"));
    let starts = Vec::from_iter(lines.filter_map(|line| Some(line.split_once(" jid=j")?.0)));
    assert_eq!(starts, ["ASYNC OK on a:", "ASYNC FAILED on a:"]);
}

#[test]
fn a_bad_option_of_a_callback_is_refused_before_anything_runs() {
    let sandbox = Sandbox::with_tasks("\n    - command: touch ran");
    for name in ["ANSIBLE_CALLBACK_RESULT_FORMAT", "PROFILE_TASKS_SORT_ORDER"] {
        let mut command = sandbox.command();
        command.args(["play", "site.yml"]).env("ANSIBLE_CALLBACKS_ENABLED", "profile_tasks");
        Outcome::of(command.env(name, "sideways")).assert_fails(5, name);
    }
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn profile_tasks_lists_the_slowest_task_first() {
    let sandbox = Sandbox::with_tasks(
        "\n    - {name: quick, debug: }\n    - {name: slow, command: sleep 1}\n    - {name: last, debug: }",
    );
    let mut command = sandbox.command();
    command.args(["play", "site.yml"]).env("ANSIBLE_CALLBACKS_ENABLED", "profile_tasks");
    let stdout = Outcome::of(&mut command).success();
    let first = stdout.split_once("=== \n").unwrap().1.lines().next().unwrap();
    let seconds: f64 = first.rsplit(' ').next().unwrap().trim_end_matches('s').parse().unwrap();
    assert!(first.starts_with("slow -") && seconds >= 1.0, "{stdout}");
}

#[test]
fn flush_cache_is_taken_by_exec_and_by_inventory_unless_facts_are_cached() {
    let sandbox = Sandbox::with_tasks("");
    sandbox.run("inventory --list --flush-cache").success();
    let cached =
        "[defaults]\ninventory = hosts\nfact_caching = jsonfile\nfact_caching_connection = facts\n";
    sandbox.write("ansible.cfg", cached.as_bytes());
    sandbox.run("inventory --list --flush-cache").assert_fails(1, "--flush-cache");
    sandbox.write("facts/a", br#"{"kept": "old fact"}"#);
    assert!(sandbox.run("exec a -m debug -a var=kept").success().contains("old fact"));
    assert!(
        !sandbox.run("exec a -m debug -a var=kept --flush-cache").success().contains("old fact")
    );
}
