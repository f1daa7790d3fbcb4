//! Which source decides a become option, and the connection options that are refused.

use crate::support::{Outcome, Sandbox};

/// A fake sudo that records its arguments and the password, and runs the command without changing
/// user.
const RECORDER: &str = r#"#!/bin/sh
printf '%s\n' "$0" "$@" >arguments
case "$*" in *-p\ muster-asks*) printf muster-asks-sudo-password: >&2; read -r line; echo "$line" >password ;; esac
while [ "$1" != /bin/sh ]; do shift; done
exec "$@"
"#;

fn sandbox(config: &str) -> Sandbox {
    let play = "[{hosts: all, gather_facts: false, become: true, tasks: [command: 'true']}]";
    Sandbox::new(&[
        ("site.yml", play),
        ("hosts", "a ansible_connection=local\n"),
        ("ansible.cfg", &format!("[defaults]\ninventory = hosts\n{config}")),
        ("recorder", RECORDER),
    ])
}

#[test]
fn a_method_s_own_settings_beat_the_common_ones_from_the_same_source() {
    let sandbox = sandbox(
        "[privilege_escalation]\nbecome_user = common\nbecome_exe = false\nbecome_flags = -E\n\
         [sudo_become_plugin]\nuser = own\nexecutable = ./recorder\nflags = -i\npassword = from-file\n",
    );
    let recorded_options = |env: &[(&str, &str)], variables: &str| {
        let mut command = sandbox.command();
        command.args(["play", "site.yml", "-e", variables]).envs(env.iter().copied());
        Outcome::of(&mut command).success();
        let arguments = sandbox.read("arguments");
        let words: Vec<_> = arguments.lines().collect();
        format!("{} {} {}", words[1], words[6], sandbox.read("password").trim())
    };
    assert_eq!(recorded_options(&[], "{}"), "-i own from-file");
    let common = [("ANSIBLE_BECOME_USER", "env"), ("ANSIBLE_BECOME_PASS", "from-env")];
    assert_eq!(recorded_options(&common, "{}"), "-i env from-env");
    let sudo_specific = [
        ("ANSIBLE_SUDO_USER", "own-env"),
        ("ANSIBLE_SUDO_PASS", "from-own-env"),
        ("ANSIBLE_SUDO_FLAGS", "-Hn"),
    ];
    assert_eq!(
        recorded_options(&[&common[..], &sudo_specific].concat(), "{}"),
        "-H own-env from-own-env"
    );
    let variables =
        "ansible_become_user=var ansible_become_pass=from-var ansible_sudo_pass=from-own-var";
    assert_eq!(recorded_options(&sudo_specific, variables), "-H var from-own-var");
}

#[test]
fn options_that_cannot_be_obeyed_are_refused_by_name() {
    let sandbox = sandbox("");
    // If an option is not refused, this proxy command fails before any connection is made.
    let ssh = "ansible_connection=ssh ansible_ssh_common_args=-oProxyCommand=false";
    for (variables, name) in [
        ("ansible_shell_type=powershell", "ansible_shell_type powershell"),
        ("ansible_network_os=ios", "ansible_network_os ios"),
        (format!("{ssh} ansible_ssh_pkcs11_provider=token.so").as_str(), "pkcs11_provider"),
        (
            format!("{ssh} ansible_password=123456 ansible_sshpass_prompt=PIN").as_str(),
            "sshpass_prompt 'PIN'",
        ),
    ] {
        let mut command = sandbox.command();
        command.args(["play", "site.yml", "-e", variables, "-e", "ansible_become=false"]);
        let outcome = Outcome::of(&mut command);
        let output = outcome.stdout + &outcome.stderr;
        assert!(
            outcome.code != Some(0) && output.contains(&format!("{name} is not supported")),
            "{output}"
        );
    }
}
