//! Behaviour of the file and command modules that the cases recorded from Ansible cannot show.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use crate::support::{Sandbox, mode_of};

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
        ("synchronize: {src: '', dest: out}", "src is empty"),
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

/// The warnings of a play that must succeed.
fn warnings_of(sandbox: &Sandbox) -> String {
    let outcome = sandbox.run("play site.yml -l a");
    assert_eq!(outcome.code, Some(0), "{outcome:#?}");
    outcome.stderr
}

fn write_with_mode(sandbox: &Sandbox, name: &str, mode: u32) {
    sandbox.write(name, b"old\n");
    fs::set_permissions(sandbox.path(name), Permissions::from_mode(mode)).unwrap();
}

#[test]
fn a_wrapper_for_a_shell_gets_a_warning() {
    for (shell, is_wrapper) in [("./wrapper", true), ("/bin/sh", false)] {
        let sandbox = Sandbox::with_tasks(&format!(
            "\n    - {{stat: {{path: x}}, vars: {{ansible_shell_executable: {shell}}}}}"
        ));
        let warning = format!("'{shell}', from executable or ansible_shell_executable");
        assert_eq!(warnings_of(&sandbox).contains(&warning), is_wrapper);
    }
}

#[test]
fn null_for_a_parameter_with_a_default_gets_a_warning() {
    let sandbox = Sandbox::with_tasks(
        "\n    - lineinfile: {path: hosts, line: a, state: null, backup: null, owner: null}",
    );
    let warnings = warnings_of(&sandbox);
    let named = ["state", "backup", "owner"]
        .map(|name| warnings.contains(&format!("{name} of lineinfile is null")));
    assert_eq!(named, [true, true, false], "{warnings}");
}

#[test]
fn raw_over_ssh_warns_that_it_has_no_terminal() {
    for uses_tty in [true, false] {
        let sandbox = Sandbox::with_tasks(&format!(
            r#"
    - raw: "true"
      vars:
        ansible_connection: ssh
        ansible_ssh_executable: ./ssh
        ansible_ssh_common_args: -oProxyCommand=false
        ansible_ssh_use_tty: {uses_tty}"#
        ));
        sandbox.write("ssh", b"#!/bin/sh\nexit 255\n");
        let warnings = sandbox.run("play site.yml -l a").stderr;
        assert_eq!(warnings.contains("run without the terminal"), uses_tty, "{warnings}");
    }
}

#[test]
fn poll_0_warns_of_each_task_that_the_play_waits_for() {
    let sandbox = Sandbox::with_tasks(
        r#"
    - {stat: {path: x}, async: 20, poll: 0}
    - {stat: {path: x}, async: 20, poll: 1}
    - {command: touch hosts creates=hosts, async: 20, poll: 0}"#,
    );
    let warnings = warnings_of(&sandbox);
    assert!(warnings.contains("site.yml:4: the play waits"), "{warnings}");
    assert_eq!(warnings.matches("poll: 0").count(), 1, "{warnings}");
}

#[test]
fn a_symbolic_mode_does_not_pass_set_id_bits_to_a_new_owner() {
    let sandbox = Sandbox::with_tasks(
        r#"
    - file: {path: tree, recurse: true, owner: "4321", mode: go-w}
    - copy: {dest: replaced, content: new, owner: "4321", mode: go-w}
    - file: {path: asked, owner: "4321", mode: u+s}
    - file: {path: same-owner, mode: go-w}
  environment: {PATH: "{{ playbook_dir }}/bin:{{ lookup('env', 'PATH') }}"}"#,
    );
    // Only root may change a file's owner, so for other users this `chown` does nothing.
    sandbox.write("bin/chown", b"#!/bin/sh\n[ \"$(id -u)\" != 0 ] || exec /bin/chown \"$@\"\n");
    let wanted =
        [("tree/program", 0o755), ("replaced", 0o755), ("asked", 0o4755), ("same-owner", 0o6755)];
    for (name, _) in wanted {
        write_with_mode(&sandbox, name, 0o6755);
    }
    sandbox.run("play site.yml -l a").success();
    assert_eq!(wanted.map(|(name, _)| (name, mode_of(&sandbox.path(name)))), wanted);
}

#[test]
fn a_download_that_replaces_a_link_is_as_private_as_its_target() {
    let sandbox = Sandbox::with_tasks(
        r#"
    - get_url: {url: "file://{{ playbook_dir | urlencode }}/hosts", dest: link, force: true}"#,
    );
    write_with_mode(&sandbox, "key", 0o600);
    std::os::unix::fs::symlink("key", sandbox.path("link")).unwrap();
    sandbox.run("play site.yml -l a").success();
    assert_eq!(sandbox.read("link"), sandbox.read("hosts"));
    assert_eq!(mode_of(&sandbox.path("link")), 0o600);
}

#[test]
fn a_file_that_is_overwritten_in_place_gets_its_mode() {
    let sandbox = Sandbox::with_tasks(
        r#"
    - copy: {dest: mounted, content: secret, mode: "0600", unsafe_writes: true}
      environment: {PATH: "{{ playbook_dir }}/bin:{{ lookup('env', 'PATH') }}"}"#,
    );
    sandbox.write("bin/mv", b"#!/bin/sh\nexit 1\n");
    write_with_mode(&sandbox, "mounted", 0o644);
    sandbox.run("play site.yml -l a").success();
    assert_eq!(sandbox.read("mounted"), "secret");
    assert_eq!(mode_of(&sandbox.path("mounted")), 0o600);
}

#[test]
fn only_new_folders_get_the_mode_of_a_path_with_two_dots() {
    let sandbox = Sandbox::with_tasks(
        r#"
    - file: {path: old/a/../kept/b/c, state: directory, mode: "0700"}
    - copy: {src: hosts, dest: old/d/../e/, directory_mode: "0700"}"#,
    );
    sandbox.write("old/kept/file", b"");
    let old_modes = || ["old", "old/kept"].map(|name| mode_of(&sandbox.path(name)));
    let before = old_modes();
    sandbox.run("play site.yml -l a").success();
    assert_eq!(old_modes(), before);
    for name in ["old/a", "old/kept/b", "old/kept/b/c", "old/e"] {
        assert_eq!(mode_of(&sandbox.path(name)), 0o700, "{name}");
    }
}

#[test]
fn a_final_dot_names_the_contents_of_a_folder_where_it_does_in_ansible() {
    let sandbox = Sandbox::with_tasks(
        r#"
    - copy: {src: tree/., dest: relative}
    - copy: {src: "{{ playbook_dir }}/files/tree/.", dest: absolute}
    - synchronize: {src: ., dest: out}
    - synchronize: {src: tree/., dest: out}
    - synchronize: {src: beside/., dest: out}
  vars: {ansible_rsync_path: "{{ playbook_dir }}/rsync"}"#,
    );
    sandbox.write("files/tree/file", b"");
    sandbox.write("beside/file", b"");
    sandbox.write("rsync", b"#!/bin/sh\nshift $(($# - 2))\necho \"${1#*toire/}\" >>sources\n");
    sandbox.run("play site.yml -l a").success();
    assert!(sandbox.path("relative/file").exists() && sandbox.path("absolute/tree/file").exists());
    assert_eq!(sandbox.read("sources"), "files/.\nfiles/tree/.\nbeside\n");
}

#[test]
fn brackets_in_creates_and_removes_are_always_a_wildcard() {
    let sandbox = Sandbox::with_tasks(
        r#"
    - command: {cmd: touch first, creates: "a[1]"}
    - command: {cmd: touch second, removes: "a[1]"}
    - command: {cmd: touch third, creates: "a[[]1]"}"#,
    );
    sandbox.write("a[1]", b"");
    sandbox.run("play site.yml -l a").success();
    let ran = ["first", "second", "third"].map(|name| sandbox.path(name).exists());
    assert_eq!(ran, [true, false, false]);
}

#[test]
fn git_without_update_accepts_a_checkout_that_another_user_owns() {
    let sandbox = Sandbox::with_tasks(
        r#"
    - command: git init -q checkout
    - git: {repo: unused, dest: checkout, update: false}
      environment: {GIT_TEST_ASSUME_DIFFERENT_OWNER: "1", GIT_CONFIG_NOSYSTEM: "1"}
      register: left
      failed_when: left is failed or left is changed or left.after != ''"#,
    );
    let warnings = warnings_of(&sandbox);
    assert!(warnings.contains("dubious ownership"), "{warnings}");
}

#[test]
fn fetch_reads_all_of_a_file_in_proc() {
    let sandbox = Sandbox::with_tasks(
        "\n    - fetch: {src: /proc/crypto, dest: copy, flat: true, validate_checksum: false}",
    );
    sandbox.run("play site.yml -l a").success();
    // Compare only the number of lines, since the file's counters may change between two reads.
    let original = fs::read_to_string("/proc/crypto").unwrap();
    assert_eq!(sandbox.read("copy").lines().count(), original.lines().count());
}

#[test]
fn an_argument_spec_ties_options_to_each_other() {
    let options = "options: {x: {aliases: [ex]}, y: {}, z: {type: bool, default: true}}";
    for (rule, given, error) in [
        ("mutually_exclusive: [[x, y]]", "{ex: 1, y: 2}", Some("mutually exclusive: x|y")),
        ("mutually_exclusive: [[x, z]]", "{x: 1}", None),
        ("required_together: [[x, y]]", "{x: 1}", Some("required together: x, y")),
        ("required_together: [[x, y]]", "{}", None),
        ("required_one_of: [[x, y]]", "{}", Some("is required: x, y")),
        ("required_one_of: [[x, y]], apply_defaults: true", "null", Some("is required: x, y")),
        ("required_one_of: [[x, y]]", "null", None),
        ("required_if: [[z, true, [x, y]]]", "{x: 1}", Some("all of the following are missing: y")),
        ("required_if: [[z, true, [x, y], true]]", "{x: 1}", None),
        ("required_if: [[z, true, [x]]]", "{z: 'no'}", None),
        ("required_by: {x: y}", "{x: 1}", Some("required by 'x': y")),
    ] {
        let sandbox = Sandbox::with_tasks(&format!(
            r#"
    - validate_argument_spec:
        argument_spec: {{a: {{type: dict, {options}, {rule}}}, b: {{type: list, choices: [p, q]}}}}
        provided_arguments: {{a: {given}, b: "p,q"}}"#
        ));
        let outcome = sandbox.run("play site.yml -l a");
        match error {
            Some(error) => assert!(outcome.stdout.contains(error), "{rule}: {outcome:#?}"),
            None => assert_eq!(outcome.code, Some(0), "{rule}: {outcome:#?}"),
        }
    }
}
