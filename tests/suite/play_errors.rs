//! A bad playbook's error names the cause and the place.

use crate::support::Sandbox;

#[test]
fn every_bad_task_is_quoted_with_a_suggestion_before_anything_runs() {
    let sandbox = Sandbox::with_tasks(
        "
    - command: touch ran
    - name: One
      lineinfle: {path: x}
    - debug:
      wen: true
    - community.general.nmcli: {state: up}
    - {debug: {}, with_itms: [1]}",
    );
    let outcome = sandbox.run("play site.yml");
    for words in [
        "no module 'lineinfle'; did you mean lineinfile?",
        "site.yml:6\n    6 |       lineinfle: {path: x}",
        "'wen' is not a valid attribute for a Task; did you mean when?",
        "no module 'community.general.nmcli'; to run it through the bridge, install ansible-core",
        "and its collection (muster galaxy collection install community.general)\n",
        "the lookup itms is not supported; did you mean items?",
    ] {
        outcome.assert_fails(4, words);
    }
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn a_task_that_fails_is_quoted_too() {
    let tasks = [
        (
            "{debug: {msg: '{{ servr_name }}'}, vars: {server_name: x}}",
            "'servr_name' is undefined; did you mean server_name?",
        ),
        ("file: {path: x, stat: touch}", "(file) module: stat; did you mean state?"),
        (
            "uri: {url: 'http://127.0.0.1:1', use_gssapi: true}",
            "use_gssapi of uri is not supported",
        ),
        ("{nmcli: {state: up}, when: true}", "muster has no module 'nmcli'"),
        ("debug: {msg: '{{ 1 | to_jsn }}'}", "to_jsn"),
    ];
    for (task, words) in tasks {
        let outcome = Sandbox::with_tasks(&format!("\n    - {task}")).run("play site.yml -l a");
        assert!(
            outcome.code == Some(2)
                && outcome.stdout.contains(words)
                && outcome.stderr.contains(&format!("site.yml:4\n    4 |     - {task}")),
            "{outcome:?}"
        );
    }
}

#[test]
fn a_syntax_check_warns_of_what_would_fail_only_when_reached() {
    let outcome = Sandbox::with_tasks("\n    - {nmcli: {}, when: false}\n    - file: {pth: x}")
        .run("play site.yml --syntax-check");
    assert!(
        outcome.stderr.contains("site.yml:4: muster has no module 'nmcli'")
            && outcome.stderr.contains("did you mean path?"),
        "{outcome:?}"
    );
    assert_eq!(outcome.success(), "\nplaybook: site.yml\n");
}

#[test]
fn what_includes_itself_ends_with_an_error() {
    for (task, code, words) in [
        ("import_tasks: again.yml", 1, "imports itself"),
        ("include_tasks: again.yml", 2, "without end"),
    ] {
        let sandbox = Sandbox::with_tasks(&format!("\n    - {task}"));
        sandbox.write("again.yml", format!("- {task}\n").as_bytes());
        let outcome = sandbox.run("play site.yml -l a");
        assert!(
            outcome.code == Some(code) && (outcome.stdout + &outcome.stderr).contains(words),
            "{task}"
        );
    }
    let sandbox = Sandbox::with_tasks(" []\n  roles: [own]");
    sandbox.write("roles/own/meta/main.yml", b"dependencies: [own]\n");
    sandbox.run("play site.yml").assert_fails(1, "needs itself");
}

#[test]
fn files_that_are_no_playbook_are_refused() {
    for (text, words) in [
        ("", "at least one play"),
        ("hosts: all\n", "must be a list"),
        ("- tasks: []\n", "'hosts' is required"),
        ("- hosts: all\n  tasks: [\n", "site.yml:"),
    ] {
        Sandbox::new(&[("site.yml", text)]).run("play site.yml").assert_fails(4, words);
    }
    Sandbox::new(&[]).run("play site.yml").assert_fails(1, "site.yml could not be found");
}
