//! `muster vault` changes files safely.

use std::fs::{self, File, Permissions};
use std::io::Read;
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::{Outcome, Sandbox, mode_of};

const SECRET: &str = "token: hunter2\n";

/// A sandbox with `secret.yml`, encrypted with the password that `ansible.cfg` names.
fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new(&[
        ("ansible.cfg", "[defaults]\nvault_password_file = old\n"),
        ("old", "old password\n"),
        ("new", "new password\n"),
        ("secret.yml", SECRET),
    ]);
    sandbox.run("vault encrypt secret.yml").success();
    sandbox
}

/// Runs a command whose editor is this shell text, and checks that it leaves no scratch file.
fn with_editor(sandbox: &Sandbox, line: &str, editor: &str) -> Outcome {
    sandbox.write("editor", format!("#!/bin/sh\n{editor}\n").as_bytes());
    let outcome = Outcome::of(sandbox.command().args(line.split(' ')).env("EDITOR", "./editor"));
    assert_eq!(sandbox.temporary().read_dir().unwrap().count(), 0);
    outcome
}

#[test]
fn encrypting_and_decrypting_go_through_links_and_leave_no_plaintext() {
    let sandbox = sandbox();
    sandbox.write("target", SECRET.as_bytes());
    symlink("target", sandbox.path("link")).unwrap();
    let mut old_blocks = File::open(sandbox.path("target")).unwrap();
    sandbox.run("vault encrypt link").success();
    assert!(
        sandbox.path("link").is_symlink()
            && sandbox.read("target").starts_with("$ANSIBLE_VAULT;1.1;AES256\n")
    );
    let mut leftover = Vec::new();
    old_blocks.read_to_end(&mut leftover).unwrap();
    assert_eq!(leftover, [0; SECRET.len()]);

    sandbox.run("vault decrypt link").success();
    assert_eq!((sandbox.read("link").as_str(), mode_of(&sandbox.path("link"))), (SECRET, 0o600));
}

#[test]
fn another_hard_link_keeps_its_content_and_is_reported() {
    let sandbox = sandbox();
    sandbox.write("a", SECRET.as_bytes());
    fs::hard_link(sandbox.path("a"), sandbox.path("b")).unwrap();
    assert!(sandbox.run("vault encrypt a").stderr.contains("hard link"));
    assert_eq!(sandbox.read("b"), SECRET);
}

#[test]
fn one_bad_file_changes_none() {
    let sandbox = sandbox();
    sandbox.write("plain", b"text");
    let before = sandbox.read("secret.yml");
    sandbox
        .run("vault encrypt plain secret.yml")
        .assert_fails(1, "secret.yml is already encrypted");
    sandbox.run("vault decrypt secret.yml plain").assert_fails(1, "plain is not encrypted");
    sandbox.run("vault rekey --new-vault-id new secret.yml absent").assert_fails(1, "absent");
    sandbox.run("vault rekey --new-vault-id absent secret.yml").assert_fails(1, "absent");
    assert_eq!((sandbox.read("secret.yml"), sandbox.read("plain")), (before, "text".into()));
}

#[test]
fn rekey_and_edit_keep_the_mode_and_edit_keeps_the_id() {
    let sandbox = sandbox();
    fs::set_permissions(sandbox.path("secret.yml"), Permissions::from_mode(0o640)).unwrap();
    sandbox.run("vault rekey --new-vault-id prod@new secret.yml").success();
    sandbox.run("vault view secret.yml").assert_fails(1, "its vault id is prod");

    with_editor(
        &sandbox,
        "vault edit --vault-id new secret.yml",
        "echo more >> \"$1\"; cp \"$1\" \"$1~\"",
    )
    .success();
    assert_eq!(
        sandbox.run("vault view --vault-id new secret.yml").success(),
        format!("{SECRET}more\n")
    );
    assert!(sandbox.read("secret.yml").starts_with("$ANSIBLE_VAULT;1.2;AES256;prod\n"));
    assert_eq!(mode_of(&sandbox.path("secret.yml")), 0o640);
}

#[test]
fn an_edit_that_does_not_finish_changes_nothing() {
    let sandbox = sandbox();
    let before = sandbox.read("secret.yml");
    with_editor(&sandbox, "vault edit secret.yml", "true").success();
    with_editor(&sandbox, "vault edit secret.yml", "exit 1").assert_fails(1, "the editor failed");
    with_editor(&sandbox, "vault edit secret.yml", ": > \"$1\"; kill -KILL $$")
        .assert_fails(99, "unchanged");
    with_editor(&sandbox, "vault edit secret.yml", "kill -TERM $PPID; exec sleep 60")
        .assert_fails(99, "unchanged");
    assert_eq!(sandbox.read("secret.yml"), before);
}

#[test]
fn create_makes_a_private_vault_and_never_overwrites() {
    let sandbox = sandbox();
    with_editor(&sandbox, "vault create --skip-tty-check deep/made.yml", "echo a > \"$1\"")
        .success();
    assert_eq!(sandbox.run("vault view deep/made.yml").success(), "a\n");
    assert_eq!(mode_of(&sandbox.path("deep/made.yml")), 0o600);
    with_editor(&sandbox, "vault create --skip-tty-check secret.yml", "true")
        .assert_fails(1, "exists");
    with_editor(&sandbox, "vault create other.yml", "true").assert_fails(5, "no terminal");
}

#[test]
fn an_encrypted_string_is_a_variable() {
    let sandbox = sandbox();
    let input = File::open(sandbox.path("new")).unwrap();
    let value = Outcome::of(
        sandbox.command().args(["vault", "encrypt_string", "--stdin-name", "v"]).stdin(input),
    );
    sandbox.write("host_vars/a.yml", value.success().as_bytes());
    assert!(
        sandbox
            .run("inventory -i a, --playbook-dir . --graph --vars")
            .success()
            .contains("{v = new password\n}")
    );
}

#[test]
fn errors_in_an_encrypted_file_give_the_line_and_not_the_text() {
    let sandbox = sandbox();
    for (name, content) in
        [("hosts.ini", "a\n[hunter2 x]\n"), ("hosts.yml", "hunter2: 1\nhunter2: *hunter2\n")]
    {
        sandbox.write(name, content.as_bytes());
        sandbox.run(&format!("vault encrypt {name}")).success();
        let outcome = sandbox.run(&format!("inventory -i {name} --list"));
        outcome.assert_fails(1, &format!("{name}:2: "));
        assert!(!outcome.stderr.contains("hunter2"), "{}", outcome.stderr);
    }
}
