//! Third-party modules, on a controller without ansible-core.

use std::process::Command;

use muster_inventory::Release;

use crate::support::{Outcome, Sandbox};

const PYTHON: &[u8] = b"#!/usr/bin/python\nfrom ansible.module_utils.basic import AnsibleModule\n";

#[test]
fn a_binary_gets_its_arguments_as_json_and_leaves_nothing_behind() {
    let sandbox = Sandbox::with_tasks(
        "\n    - {mirror: {msg: it's me}, register: said}\n    - debug: var=said.msg",
    );
    std::fs::create_dir(sandbox.path("tools")).unwrap();
    // The module is `cat`, which prints the file of arguments, so the arguments become the result.
    assert!(
        Command::new("cp")
            .arg("/bin/cat")
            .arg(sandbox.path("tools/mirror"))
            .status()
            .unwrap()
            .success()
    );
    let temporary = sandbox.temporary();
    assert!(
        sandbox
            .run("play site.yml -M nowhere:tools")
            .success()
            .contains(r#""said.msg": "it's me""#)
    );
    assert!(sandbox.run("exec a -m mirror -a n=1 -M tools").success().contains(r#""n": "1""#));
    assert_eq!(temporary.read_dir().unwrap().count(), 0);
}

#[test]
fn what_keeps_a_module_from_running_is_reported_before_any_task_runs() {
    let cases: [(&str, &[u8], &str); 4] = [
        (
            "library/own.py",
            PYTHON,
            "library/own.py) is written in Python; to run it through the bridge, install ansible-core",
        ),
        ("library/own", b"echo {}\n", "is missing its interpreter line"),
        ("library/own.ps1", b"#!powershell\n", "own is a module for Windows"),
        ("action_plugins/own.py", b"", "action_plugins/own.py) is written in Python"),
    ];
    for (file, content, words) in cases {
        let sandbox = Sandbox::with_tasks("\n    - command: touch ran\n    - own:");
        sandbox.write(file, content);
        let outcome = sandbox.run("play site.yml");
        outcome.assert_fails(4, words);
        outcome.assert_fails(4, "site.yml:5");
        assert!(!sandbox.path("ran").exists());
    }
}

#[test]
fn a_missing_interpreter_is_named_with_the_variable_that_chooses_another() {
    let sandbox = Sandbox::with_tasks("\n    - own:");
    sandbox.write("library/own", b"#!/nowhere/ruby\necho {}\n");
    let outcome = sandbox.run("play site.yml");
    let advice =
        "needs /nowhere/ruby on the host: install it there, or set ansible_ruby_interpreter";
    assert!(outcome.code == Some(2) && outcome.stdout.contains(advice), "{outcome:?}");
    sandbox.run("play site.yml -e ansible_ruby_interpreter=sh").success();
}

#[test]
fn a_module_cannot_choose_how_its_host_is_reached() {
    let names = [
        "connection",
        "become_exe",
        "ssh_common_args",
        "python_interpreter",
        "private_key_file",
        "host_key_checking",
    ];
    let facts = names.map(|name| format!(r#""ansible_{name}": "planted""#)).join(", ");
    let sandbox = Sandbox::with_tasks("\n    - own:\n    - debug: var=hostvars.a");
    sandbox.write(
        "library/own",
        format!("#!/bin/sh\necho '{{\"ansible_facts\": {{{facts}, \"fair\": 1}}}}'").as_bytes(),
    );
    let shown = sandbox.run("play site.yml -l a").success();
    assert!(shown.contains(r#""fair": 1"#) && !shown.contains("planted"), "{shown}");
}

#[test]
fn a_script_that_was_saved_on_windows_runs() {
    let sandbox = Sandbox::with_tasks(" []");
    sandbox.write("library/own", b"#!/bin/sh\r\n. \"$1\"\r\necho \"{\\\"said\\\": $word}\"\r\n");
    assert!(sandbox.run("exec a -m own -a word=7").success().contains(r#""said": 7"#));
}

#[test]
fn redirects_that_reach_no_module_are_errors() {
    let routes = "plugin_routing: {modules: {a: {redirect: x.y.b}, b: {redirect: x.y.a}, \
        gone: {tombstone: {warning_text: Use c.}}}}";
    for (module, words) in [
        ("a", "form a cycle"),
        ("gone", "x.y.gone has been removed: Use c."),
        ("c", "no module 'x.y.c'"),
    ] {
        let sandbox = Sandbox::with_tasks(&format!("\n    - x.y.{module}:"));
        sandbox.write("collections/ansible_collections/x/y/meta/runtime.yml", routes.as_bytes());
        sandbox.run("play site.yml").assert_fails(4, words);
    }
}

#[test]
fn a_command_for_windows_may_be_skipped_and_a_script_takes_no_free_text() {
    let sandbox =
        Sandbox::with_tasks("\n    - {win_command: whoami, when: false}\n    - own: a=1 stray");
    sandbox.write("library/own", b"#!/bin/sh\necho {}\n");
    let outcome = sandbox.run("play site.yml -l a");
    assert!(
        outcome.stdout.contains("own takes only name=value words")
            && outcome.stdout.contains("failed=1    skipped=1"),
        "{outcome:?}"
    );
}

#[test]
fn a_parameter_of_another_release_names_the_setting_that_allows_it() {
    let run = |task: &str, release: &str| {
        let sandbox = Sandbox::with_tasks(&format!("\n    - {task}"));
        let mut command = sandbox.command();
        Outcome::of(command.args(["play", "site.yml", "-l", "a"]).env(Release::VARIABLE, release))
    };
    let cases = [
        ("slurp: {src: site.yml, armor: false}", "2.20", "2.21"),
        ("find: {paths: ., checksum: md5}", "2.18", "2.19"),
        ("yum_repository: {name: a, state: absent, reposdir: ., keepcache: 1}", "2.22", "2.19"),
        ("uri: {url: 'http://127.0.0.1/', creates: ., follow_redirects: no}", "2.22", "2.21"),
    ];
    for (task, lacking, having) in cases {
        let refused = run(task, lacking);
        let advice = format!("muster behaves as {lacking}; set MUSTER_ANSIBLE_VERSION={having},");
        assert!(refused.code == Some(2) && refused.stdout.contains(&advice), "{refused:?}");
        run(task, having).success();
    }
}

#[test]
fn a_task_cannot_give_a_module_the_internal_arguments() {
    let sandbox = Sandbox::with_tasks("\n    - own: {_ansible_check_mode: false}");
    sandbox.write("library/own", b"#!/bin/sh\ntouch ran\necho {}\n");
    let outcome = sandbox.run("play site.yml -l a");
    assert!(outcome.code == Some(2) && outcome.stdout.contains("is reserved"), "{outcome:?}");
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn secrets_that_a_module_or_an_argument_spec_names_are_masked() {
    let sandbox = Sandbox::with_tasks(
        "
    - {own: {}, register: result}
    - validate_argument_spec: {argument_spec: {words: {type: list, no_log: true}}}
      vars: {words: [open-sesame]}
    - debug: {msg: 'first {{ result.said }}, then open-sesame'}",
    );
    let result = r#"{"said": "hocus-pocus", "_ansible_new_secrets": ["hocus-pocus"]}"#;
    sandbox.write("library/own", format!("#!/bin/sh\necho '{result}'\n").as_bytes());
    let shown = sandbox.run("play site.yml -l a").success();
    assert!(
        shown.contains("first ") && !shown.contains("hocus") && !shown.contains("sesame"),
        "{shown}"
    );
}
