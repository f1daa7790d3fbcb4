//! Settings that muster cannot obey, and plugins that need the ansible-core which these tests lack,
//! are refused by name before any host changes.

use crate::support::{Outcome, Sandbox};

const MARKER_TASK: &str = "\n    - command: touch ran";
const FILTER: &str =
    "class FilterModule:\n    def filters(self):\n        return {'to_yaml': dump}\n";
const SOPS: &str = "password: ENC[AES256_GCM,data:AA==]\nsops:\n  mac: ENC[AES256_GCM,data:BB==]\n";

fn sandbox_with(tasks: &str, files: &[(&str, &str)]) -> Sandbox {
    let sandbox = Sandbox::with_tasks(&format!("{MARKER_TASK}{tasks}"));
    files.iter().for_each(|(name, text)| sandbox.write(name, text.as_bytes()));
    sandbox
}

#[track_caller]
fn assert_refused(sandbox: &Sandbox, words: &str) {
    let outcome = sandbox.run("play site.yml");
    assert!(outcome.code != Some(0) && outcome.stderr.contains(words), "{outcome:#?}");
    assert!(!sandbox.path("ran").exists());
}

fn configured(settings: &str) -> String {
    format!("[defaults]\ninventory = hosts\n{settings}\n")
}

#[test]
fn a_vars_plugin_is_refused_wherever_ansible_would_find_it() {
    let included = "\n    - include_tasks: more.yml";
    let role = [("more.yml", "- include_role: {name: web}"), ("roles/web/tasks/main.yml", "[]")];
    for (tasks, file) in
        [("", "vars_plugins/from_db.py"), (included, "roles/web/vars_plugins/from_db.py")]
    {
        let sandbox = sandbox_with(tasks, &[&role[..], &[(file, "")]].concat());
        assert_refused(&sandbox, "the vars plugin from_db");
    }
    let config = configured("vars_plugins = own");
    let sandbox = sandbox_with("", &[("ansible.cfg", &config), ("own/from_db.py", "")]);
    assert_refused(&sandbox, "the vars plugin from_db");
    sandbox.run("inventory --list").assert_fails(1, "the vars plugin from_db");
    let config = configured("vars_plugins_enabled = host_group_vars, acme.site.from_db");
    assert_refused(&sandbox_with("", &[("ansible.cfg", &config)]), "vars plugin acme.site.from_db");
}

#[test]
fn plugins_that_would_not_affect_the_run_do_not_stop_it() {
    let config = configured("vars_plugins_enabled = host_group_vars, community.sops.sops");
    let files = [
        ("ansible.cfg", config.as_str()),
        ("vars_plugins/idle.py", "class VarsModule:\n    REQUIRES_ENABLED = True\n"),
        ("roles/unused/vars_plugins/from_db.py", ""),
        ("filter_plugins/own.py", FILTER),
        ("group_vars/all.yml", "word: \"{{ lookup('pipe', 'echo piped') }}\""),
    ];
    let sandbox = sandbox_with("\n    - debug: var=word", &files);
    assert!(sandbox.run("play site.yml").success().contains("piped"));
}

#[test]
fn sops_files_are_never_taken_for_their_values() {
    let config = configured("vars_plugins_enabled = host_group_vars, community.sops.sops");
    let beside = [("ansible.cfg", config.as_str()), ("group_vars/all.sops.yml", SOPS)];
    assert_refused(&sandbox_with("", &beside), "there is no vars plugin community.sops.sops");
    let inside = [("group_vars/all/keys.sops.yml", SOPS)];
    assert_refused(&sandbox_with("", &inside), "keys.sops.yml is encrypted with SOPS");
}

#[test]
fn a_plugin_with_a_built_in_name_is_refused_where_it_is_used() {
    let template = ("templates/a.j2", "{{ 1 | to_yaml }} {{ lookup('env', 'A') }} {{ 1 is odd }}");
    let test = "class TestModule:\n    def tests(self):\n        return dict(odd=is_odd)\n";
    for (file, text, words) in [
        ("filter_plugins/own.py", FILTER, "the filter plugin to_yaml"),
        ("test_plugins/own.py", test, "the test plugin odd"),
        ("lookup_plugins/env.py", "", "the lookup plugin env"),
        ("connection_plugins/local.py", "", "the project's connection plugin local"),
    ] {
        let sandbox = sandbox_with("\n    - template: src=a.j2 dest=a", &[template, (file, text)]);
        assert_refused(&sandbox, words);
    }
}

#[test]
fn a_role_that_only_the_run_finds_never_gets_the_built_in_filter_in_place_of_its_own() {
    let tasks = "\n    - set_fact: {chosen: web}\n    - include_role: {name: '{{ chosen }}'}";
    let files = [
        ("roles/web/tasks/main.yml", "- command: touch in-role {{ 1 | to_yaml }}"),
        ("roles/web/filter_plugins/own.py", FILTER),
    ];
    let sandbox = sandbox_with(tasks, &files);
    let outcome = sandbox.run("play site.yml");
    let is_named = outcome.stdout.contains("the filter plugin to_yaml");
    assert!(outcome.code == Some(2) && is_named, "{outcome:#?}");
    assert!(!sandbox.path("in-role").exists());
}

#[test]
fn a_setting_that_is_not_obeyed_is_refused_with_its_location() {
    for (setting, harmless) in [
        ("playbook_vars_root = all", "playbook_vars_root = top"),
        ("error_on_undefined_vars = no", "error_on_undefined_vars = True"),
        ("jinja2_extensions = jinja2.ext.do, own.Tags", "jinja2_extensions = jinja2.ext.do"),
        ("null_representation = nil", "null_representation ="),
    ] {
        let key = setting.split(' ').next().unwrap();
        let sandbox = sandbox_with("", &[("ansible.cfg", &configured(setting))]);
        assert_refused(&sandbox, &format!("ansible.cfg:3: {key} must be unset"));
        sandbox.write("ansible.cfg", configured(harmless).as_bytes());
        sandbox.run("play site.yml").success();
    }
    let sandbox = sandbox_with("", &[]);
    let mut command = sandbox.command();
    Outcome::of(command.args(["play", "site.yml"]).env("ANSIBLE_ENABLE_TASK_DEBUGGER", "1"))
        .assert_fails(5, "ANSIBLE_ENABLE_TASK_DEBUGGER must be unset or false");
    let outcome = sandbox.run("play site.yml -e ansible_facts_modules=own_facts");
    assert!(outcome.stdout.contains("ansible_facts_modules must be unset"), "{outcome:#?}");
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn callbacks_that_do_not_run_get_a_warning() {
    let config = configured("callbacks_enabled = timer, acme.tools.timer\nstdout_callback = dense");
    let sandbox = sandbox_with("", &[("ansible.cfg", &config), ("callback_plugins/own.py", "")]);
    let outcome = sandbox.run("play site.yml");
    let warnings = Vec::from_iter(outcome.stderr.lines());
    let subjects = ["no callback plugin dense", "acme.tools.timer", "callback plugin own ("];
    assert_eq!(warnings.len(), subjects.len(), "{warnings:?}");
    for (warning, subject) in warnings.iter().zip(subjects) {
        assert!(warning.contains(subject), "{warning}");
    }
    let stdout = outcome.success();
    assert!(stdout.contains("PLAY RECAP") && stdout.contains("Playbook run took"), "{stdout}");
}

#[test]
fn check_mode_skips_a_script_that_ignores_it() {
    let blind = "#!/bin/sh\n# Ignores _ansible_check_mode.\ntouch changed\necho '{}'\n";
    let aware =
        "#!/bin/sh\n. \"$1\"\necho \"{\\\"told\\\": \\\"check is $_ansible_check_mode\\\"}\"\n";
    let tasks = "\n    - blind:\n    - {aware: {}, register: said}\n    - debug: var=said.told";
    let sandbox = sandbox_with(tasks, &[("library/blind", blind), ("library/aware", aware)]);
    let outcome = sandbox.run("play site.yml --check");
    assert!(outcome.stderr.contains("the module blind is skipped in check mode"), "{outcome:#?}");
    assert!(outcome.success().contains(r#""said.told": "check is True""#));
    assert!(!sandbox.path("changed").exists());
    sandbox.run("play site.yml").success();
    assert!(sandbox.path("changed").exists());
}

#[test]
fn a_delegate_whose_address_would_be_another_machine_is_refused() {
    let hosts = "a\nb\n[all:vars]\nansible_host={{ inventory_hostname }}.localhost\n";
    let sandbox = Sandbox::with_tasks("\n    - {ping: {}, delegate_to: b}");
    sandbox.write("hosts", hosts.as_bytes());
    let output = sandbox.run("play site.yml --limit a").stdout;
    assert!(
        output.contains("would run this task at a.localhost, and not at b.localhost"),
        "{output}"
    );
}

#[test]
fn a_notified_handler_that_cannot_run_is_refused_before_the_change_that_it_follows() {
    let handlers = "\n      notify: restart\n  handlers:\n    - {name: restart, own: {}}";
    let sandbox = sandbox_with(handlers, &[("action_plugins/own.py", "")]);
    assert_refused(&sandbox, "action_plugins/own.py) is written in Python");
}

#[test]
fn a_use_of_a_replaced_filter_that_no_audit_finds_fails_its_task() {
    let tasks = "\n    - debug: {msg: \"{{ lookup('template', 'other/a.conf') }}\"}";
    let files = [("filter_plugins/own.py", FILTER), ("other/a.conf", "{{ 1 | to_yaml }}")];
    let outcome = sandbox_with(tasks, &files).run("play site.yml");
    assert!(
        outcome.code == Some(2) && outcome.stdout.contains("filter plugin to_yaml"),
        "{outcome:#?}"
    );
}
