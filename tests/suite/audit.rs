//! `muster play --audit`.

use serde_json::Value;

use crate::support::Sandbox;

const SITE: &str = "- hosts: all
  strategy: debug
  roles: [web]
  tasks:
    - script_of_ours:
    - python_of_ours:
    - include_tasks: '{{ ansible_os_family }}-extra.yml'
    - include_role: {name: '{{ chosen }}'}
    - action: '{{ manager }} name=x'
    - debug:
        msg: >
          {{ 1 | string
          | our_filter }}
      when: 1 is our_test
      with_our_lookup: [1]
    - {ping: {}, connection: winrm}
    - include_tasks: \"{{ lookup('pipe', 'touch ran') }}\"
";

fn project() -> Sandbox {
    Sandbox::new(&[
        ("site.yml", SITE),
        ("hosts", "far ansible_host=127.0.0.1 ansible_port=1 port=\"{{ 1 | of_inventory }}\"\n"),
        ("library/script_of_ours", "#!/bin/sh\n"),
        ("library/python_of_ours.py", "from ansible.module_utils.basic import AnsibleModule\n"),
        ("Debian-extra.yml", "- file: {path: x}\n- include_tasks: Debian-extra.yml\n"),
        ("vars_plugins/secrets.py", ""),
        (
            "roles/web/tasks/main.yml",
            "- template: {src: own.j2, dest: x, variable_start_string: '[[', variable_end_string: ']]'}\n",
        ),
        ("roles/web/handlers/main.yml", "- {name: reload, uri: {url: x, use_gssapi: true}}\n"),
        (
            "roles/web/defaults/main.yml",
            "a: 1\nb: \"{{ [] | map('a.b.mapped') | select('odd') }}\"\n",
        ),
        ("roles/web/templates/own.j2", "{{ not | a_filter }}\n[[ query('a.b.vault') ]]\n"),
        ("roles/web/templates/broken.j2", "\n{% if %}\n"),
    ])
}

#[test]
fn everything_is_listed_with_its_file_and_line() {
    let sandbox = project();
    let outcome = sandbox.run("play -i hosts site.yml --audit --json");
    let report: Value = serde_json::from_str(&outcome.stdout).expect(&outcome.stderr);
    let line = |finding: &Value| {
        let [verdict, kind, name, file] =
            ["verdict", "kind", "name", "file"].map(|key| finding[key].as_str().unwrap());
        format!(
            "{verdict} {kind} {name} {}:{}",
            file.rsplit("répertoire/").next().unwrap(),
            finding["line"]
        )
    };
    let lines: Vec<_> = report["findings"].as_array().unwrap().iter().map(line).collect();
    let expected = [
        "native filter map roles/web/defaults/main.yml:2",
        "native filter select roles/web/defaults/main.yml:2",
        "native filter string site.yml:12",
        "native lookup pipe site.yml:17",
        "native module debug site.yml:10",
        "native module file Debian-extra.yml:1",
        "native module include_tasks Debian-extra.yml:2",
        "native module include_tasks site.yml:7",
        "native module ping site.yml:16",
        "native module template roles/web/tasks/main.yml:1",
        "native test odd roles/web/defaults/main.yml:2",
        "bridged module script_of_ours site.yml:5",
        "unknown include {{ chosen }} site.yml:8",
        "unknown include {{ lookup('pipe', 'touch ran') }} site.yml:17",
        "unknown module {{ manager }} site.yml:9",
        "cannot_run connection winrm site.yml:16",
        "cannot_run filter a.b.mapped roles/web/defaults/main.yml:2",
        "cannot_run filter of_inventory hosts:1",
        "cannot_run filter our_filter site.yml:13",
        "cannot_run lookup a.b.vault roles/web/templates/own.j2:2",
        "cannot_run lookup our_lookup site.yml:15",
        "cannot_run module python_of_ours site.yml:6",
        "cannot_run module uri roles/web/handlers/main.yml:1",
        "cannot_run strategy debug site.yml:1",
        "cannot_run template broken.j2 roles/web/templates/broken.j2:2",
        "cannot_run test our_test site.yml:14",
        "cannot_run vars plugin secrets vars_plugins/secrets.py:1",
    ];
    assert_eq!((lines, outcome.code), (expected.map(String::from).to_vec(), Some(1)));
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn the_text_begins_with_a_verdict_and_groups_what_cannot_run_by_cause() {
    let text = project().run("play site.yml --audit").stdout;
    let start = "\
This cannot run: 3 places will stop it on this inventory, and 8 more might.
To install what is missing:
  pip install ansible-core
  muster galaxy collection install a.b

Cannot run, and will stop this inventory
  ansible-core is not installed
    module python_of_ours  site.yml:6
    vars plugin secrets    vars_plugins/secrets.py:1
";
    let totals = "\nnative: 11, bridged: 1, known only at run time: 3, cannot run: 11\n";
    assert!(text.starts_with(start) && text.ends_with(totals), "{text}");
    let plain = Sandbox::with_tasks("\n    - command: touch ran");
    assert_eq!(
        plain.run("play site.yml --audit").success(),
        "This can run, and needs no Python.\n\nNative\n  module command  site.yml:4\n\n\
         native: 1, bridged: 0, cannot run: 0\n"
    );
    assert!(!plain.path("ran").exists());
}

#[test]
fn only_what_this_inventory_is_sure_to_reach_will_stop_it() {
    for (condition, verdict) in [
        ("inventory_hostname == 'b'", "stops"),
        ("'db' in group_names", "might_stop"),
        ("ansible_os_family == 'Debian'", "might_stop"),
    ] {
        let task = format!("\n    - debug: msg={{{{ 1 | a.b.c }}}}\n      when: \"{condition}\"");
        let output = Sandbox::with_tasks(&task).run("play site.yml --audit --json").stdout;
        assert_eq!(serde_json::from_str::<Value>(&output).unwrap()["verdict"], verdict, "{output}");
    }
}

#[test]
fn what_a_run_would_skip_or_reach_late_is_found_and_data_is_left_alone() {
    let tasks = "
    - include_tasks: 'setup-{{ os }}.yml'
    - {debug: {msg: '{{ 1 | to_yaml }}'}, vars: {data: {var: a | b, when: c | d}}}
    - {ping: {}, when: x ==}
    - {uri: {url: x}, module_defaults: {uri: {use_gssapi: true}}}
    - include_vars: {dir: more}
    - fail:
    - debug: {msg: '{{ [] | counter }}'}
  roles: [{role: web, with_ssl: true}]";
    let sandbox = Sandbox::with_tasks(tasks);
    let files = [
        ("setup-good.yml", "- ping:"),
        ("setup-bad.yml", "- {ping: {}, wen: 1}"),
        ("more/a.yml", "a: '{{ 1 | theirs }}'"),
        ("roles/web/tasks/main.yml", "[]"),
        ("filter_plugins/own.py", "return {'to_yaml': dump}"),
        ("action_plugins/fail.py", ""),
        ("callback_plugins/__init__.py", ""),
        ("group_vars/all.yml", "pin: 'a{{b|hushed}}'"),
        ("templates/key.j2", "{% hushed %}"),
        ("password", "sesame"),
    ];
    files.iter().for_each(|(name, text)| sandbox.write(name, text.as_bytes()));
    sandbox
        .run("vault encrypt --vault-password-file password group_vars/all.yml templates/key.j2")
        .success();
    let text = sandbox.run("play site.yml --audit --vault-password-file password").stdout;
    let (blocked, _) = text.split_once("\nNative\n").expect(&text);
    let rows =
        blocked.lines().filter(|line| line.starts_with("    ") && !line.starts_with("     "));
    let rows = rows.map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
    let mut found: Vec<_> = rows.filter(|row| !row.starts_with("-->")).collect();
    found.sort();
    let expected = [
        "filter (encrypted) group_vars/all.yml:1",
        "filter counter site.yml:10",
        "filter theirs more/a.yml:1",
        "filter to_yaml site.yml:5",
        "include setup-{{ os }}.yml site.yml:4",
        "module fail site.yml:9",
        "module uri site.yml:7",
        "template (encrypted) templates/key.j2:1",
        "template site.yml site.yml:6",
    ];
    assert!(found == expected && !text.contains("hushed") && text.contains("'wen'"), "{text}");
}
