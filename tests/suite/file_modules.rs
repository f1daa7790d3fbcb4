//! What the modules for files and commands do that no case recorded from Ansible can show.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use crate::support::Sandbox;

/// The path of each diff of content, and whether it is marked private.
fn privacy(events: &str) -> Vec<(String, bool)> {
    let events = events.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let diffs = events.flat_map(|event| event["diffs"].as_array().cloned().unwrap_or_default());
    diffs.map(|diff| (diff["path"].as_str().unwrap().into(), diff["is_private"] == true)).collect()
}

#[test]
fn a_diff_is_private_if_others_cannot_read_the_file_before_or_after() {
    let sandbox = Sandbox::with_tasks(
        r#"
    - lineinfile: {path: open, line: x}
    - lineinfile: {path: secret, line: x}
    - lineinfile: {path: closed/file, line: x}
    - copy: {dest: opened, content: x, mode: "0644"}
    - copy: {dest: new-secret, content: x, mode: o-r}
    - copy: {dest: new, content: x}"#,
    );
    for name in ["open", "secret", "closed/file", "opened"] {
        sandbox.write(name, b"old\n");
    }
    for (name, mode) in [("..", 0o755), ("secret", 0o640), ("closed", 0o750), ("opened", 0o600)] {
        fs::set_permissions(sandbox.path(name), Permissions::from_mode(mode)).unwrap();
    }
    let wanted = [
        ("open", false),
        ("secret", true),
        ("closed/file", true),
        ("opened", true),
        ("new-secret", true),
        ("new", false),
    ]
    .map(|(path, is_private)| (path.to_owned(), is_private));

    assert_eq!(privacy(&sandbox.run("play site.yml -l a --json --diff --check").success()), wanted);
    assert_eq!(privacy(&sandbox.run("play site.yml -l a --json --diff").success()), wanted);
}

#[test]
fn a_registered_diff_reaches_the_playbook_and_no_result_event() {
    let sandbox = Sandbox::with_tasks(
        r#"
    - lineinfile: {path: app.env, line: "{{ item }}"}
      loop: [x]
      register: edited
    - debug: {var: edited}
    - debug: {msg: again}
      loop: "{{ edited.results }}"
    - lineinfile: {path: app.env, line: y}
      failed_when: true
      ignore_errors: true
    - assert: {that: "edited.results[0].diff[0].before is search('^TOKEN')"}"#,
    );
    sandbox.write("app.env", b"TOKEN=swordfish\n");

    let events = sandbox.run("play site.yml -l a --json --diff -v").success();
    assert!(events.contains("swordfish"));
    for line in events.lines() {
        let mut event: Value = serde_json::from_str(line).unwrap();
        event["diffs"] = Value::Null;
        assert!(!event.to_string().contains("swordfish"), "{event}");
    }
}

#[test]
fn what_would_damage_a_file_or_cannot_be_obeyed_is_refused() {
    for (task, reason) in [
        ("lineinfile: {path: file, insertafter: ^a, line: b}", "which has no line end"),
        ("ini_file: {path: file, state: absent}", "needs a section or an option"),
        ("replace: {path: file, regexp: a, encoding: cp437}", "cp437 is not supported"),
        (
            "{copy: {dest: file, content: b}, vars: {ansible_shell_executable: /bin/bash -l}}",
            "'/bin/bash -l' is not supported",
        ),
    ] {
        let sandbox = Sandbox::with_tasks(&format!("\n    - {task}"));
        sandbox.write("file", b"a");
        let outcome = sandbox.run("play site.yml -l a");
        assert!(outcome.code == Some(2) && outcome.stdout.contains(reason), "{outcome:#?}");
        assert_eq!(sandbox.read("file"), "a");
    }
}
