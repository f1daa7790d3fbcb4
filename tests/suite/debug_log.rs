//! `--log-file` on a playbook.

use crate::support::{Sandbox, mode_of};

#[test]
fn the_log_has_commands_and_their_output_and_no_secret() {
    let sandbox = Sandbox::with_tasks(
        "
    - shell: echo $((6 * 7))-visible; exit 3
      ignore_errors: true
    - command: echo {{ db_password }} {{ service.token }} {{ from_vault_file }}
    - {command: echo hidden-by-no-log, no_log: true}
    - copy: {content: content-of-a-copy, dest: copied}
    - lineinfile: {path: present, regexp: ^x, state: absent}
    - slurp: {src: present}
    - command: cat key.pem",
    );
    sandbox.write(
        "group_vars/all/plain.yml",
        b"db_password: hunter-two\nservice: {token: nested-value}",
    );
    sandbox.write("group_vars/all/vault.yml", b"from_vault_file: was-encrypted");
    sandbox.write("password", b"vault-pa55word");
    sandbox.write("present", b"content-of-a-file");
    let marker = |word| format!("-----{word} PRIVATE KEY-----");
    sandbox.write(
        "key.pem",
        format!("{}\nbody-of-a-key\n{}", marker("BEGIN"), marker("END")).as_bytes(),
    );
    let flags = "--vault-password-file password --log-file debug.log";
    sandbox.run(&format!("vault encrypt group_vars/all/vault.yml {flags}")).success();

    sandbox.run(&format!("play site.yml -l a {flags}")).success();

    let log = sandbox.read("debug.log");
    assert_eq!(mode_of(&sandbox.path("debug.log")), 0o600);
    for words in ["$((6 * 7))-visible", "42-visible", "a: exit code 3 after ", "no_log hides"] {
        assert!(log.contains(words), "the log lacks '{words}':\n{log}");
    }
    let secrets = "hunter-two nested-value was-encrypted vault-pa55word hidden-by-no-log content-of-a body-of-a-key";
    for secret in secrets.split(' ') {
        assert!(!log.contains(secret), "the log has '{secret}':\n{log}");
    }
}

#[test]
fn a_log_that_cannot_be_written_stops_the_command_before_it_begins() {
    let sandbox = Sandbox::with_tasks("\n    - command: touch ran");
    sandbox
        .run("play site.yml --log-file absent/debug.log")
        .assert_fails(1, "cannot write absent/debug.log");
    assert!(!sandbox.path("ran").exists());
}
