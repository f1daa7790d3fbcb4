//! Ways to log in, with muster's own client and with the system's.

use std::process::{Child, Command, Stdio};

use crate::support::{Running, Site, eventually};

struct Agent(Child);

impl Agent {
    fn start(site: &Site) -> Self {
        let agent = Self(
            Command::new("ssh-agent")
                .arg("-Da")
                .arg(site.file("agent"))
                .stdout(Stdio::null())
                .spawn()
                .unwrap(),
        );
        eventually("the agent listens", || site.file("agent").exists());
        agent
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

#[test]
fn a_certificate_of_each_kind_logs_in_from_a_file_and_from_the_agent() {
    let site = Site::for_logins(&["w1"]);
    let _agent = Agent::start(&site);
    site.sh("ssh-keygen -qN '' -t ed25519 -f ca");
    site.on_with_stdin("w1", "cat >/etc/ssh/ca.pub", &site.read("ca.pub"));
    site.configure_sshd("w1", "TrustedUserCAKeys /etc/ssh/ca.pub\nMaxAuthTries 2");
    for kind in ["rsa", "ecdsa", "ed25519"] {
        site.sh(&format!("rm -f id*; ssh-keygen -qN '' -t {kind} -f id"));
        site.write_ssh_config("IdentityFile @/id");
        site.shell("w1", "true", "").exits(4).fails("w1", &["id was refused"]);
        site.sh("ssh-keygen -q -s ca -I test -n ops id.pub");
        site.shell("w1", "true", "").exits(0);
        site.sh("export SSH_AUTH_SOCK=agent; ssh-add -qD; ssh-add -q id; mv id-cert.pub id.signed");
        site.write_ssh_config("IdentityFile @/id\nCertificateFile @/id.signed");
        site.shell("w1", "true", "").exits(0);
        site.write_ssh_config("IdentityFile none\nIdentityAgent @/agent\nForwardAgent yes");
        site.shell("w1", "ssh-add -l | grep CERT", "").exits(0);
    }
    site.write_ssh_config("IdentityFile none\nIdentityAgent @/agent");
    site.shell("w1", "test -z \"$SSH_AUTH_SOCK\"", "").exits(0);
}

#[test]
fn smoke_a_passphrase_is_asked_for_once_and_only_for_a_key_that_the_host_takes() {
    let site = Site::for_logins(&["w1", "w2"]);
    site.sh(
        "ssh-keygen -qN other -t ed25519 -f unwanted; ssh-keygen -qp -N 'open sesame' -f .ssh/lab",
    );
    site.write_ssh_config("IdentityFile @/unwanted\nIdentityFile @/.ssh/lab");
    let (code, shown) = site
        .run_on_terminal("exec all -m ping", &[("lab: ", "mistyped"), ("lab: ", "open sesame")]);
    assert!(
        code == 0 && shown.matches("Passphrase").count() == 2 && !shown.contains("sesame"),
        "{shown}"
    );
    site.shell("all", "true", "").exits(4).fails("w2", &["has a passphrase", "ssh-add"]);
    site.shell("all", "true", "ansible_private_key_passphrase='open sesame'").exits(0);

    site.sh("printf '#!/bin/sh\necho open sesame' >askpass; chmod +x askpass");
    let mut command = site.shell_command("all", "true", "");
    command.env("SSH_ASKPASS", site.file("askpass")).env("SSH_ASKPASS_REQUIRE", "force");
    Running::start(command).finish().exits(0);
}

#[test]
fn keyboard_interactive_a_second_factor_and_a_jump_host_s_own_password() {
    let site = Site::for_logins(&["gate", "w1"]);
    let login = |password: &str| format!("ansible_user=guarded ansible_password={password}");
    site.configure_sshd(
        "w1",
        "KbdInteractiveAuthentication yes\nMatch User guarded\n\
         AuthenticationMethods keyboard-interactive",
    );
    site.shell("w1", "true", &login("lab-login")).exits(0);
    site.shell("w1", "true", &login("mistaken"))
        .exits(4)
        .fails("w1", &["the password was refused"]);
    assert_eq!(site.on("w1", "journalctl --sync; journalctl | grep -c 'sshd:auth.*failure'"), "1");

    for second in ["password", "keyboard-interactive"] {
        site.configure_sshd(
            "w1",
            &format!(
                "KbdInteractiveAuthentication yes\nMatch User guarded\n\
                 AuthenticationMethods publickey,{second}"
            ),
        );
        site.shell("w1", "true", &login("lab-login")).exits(0);
        site.shell("w1", "true", "ansible_user=guarded")
            .exits(4)
            .fails("w1", &["publickey was not enough", "nobody to answer"]);
        assert_eq!(
            site.run_on_terminal("exec w1 -m ping -u guarded", &[("Password: ", "lab-login")]).0,
            0
        );
    }

    site.write_ssh_config(
        "Host w1\n  ProxyJump guarded@gate\nHost gate\n  PubkeyAuthentication no",
    );
    for client in ["ssh", "openssh"] {
        site.shell("w1", "true", &format!("{} ansible_connection={client}", login("lab-login")))
            .exits(4);
    }
    assert!(
        !site
            .succeeds_on("gate", "journalctl --sync; journalctl -u ssh | grep 'Accepted password'"),
        "the host's password went to its jump host"
    );
    assert_eq!(site.run_on_terminal("exec w1 -m ping", &[("Password: ", "lab-login")]).0, 0);
}

#[test]
fn smoke_the_system_s_ssh_carries_everything_over_one_login() {
    let site = Site::for_logins(&["w1"]);
    site.sh("head -c 3000000 /dev/urandom >large");
    site.write(
        "site.yml",
        "
- hosts: w1
  connection: openssh
  tasks:
    - copy: {src: large, dest: /root/large}
      become: true
    - wait_for: {port: 22, search_regex: OpenSSH}
    - wait_for: {port: 23, state: stopped}
    - {shell: 'echo out; echo err >&2; exit 3', register: ran, \
        failed_when: \"[ran.stdout, ran.stderr, ran.rc] != ['out', 'err', 3]\"}",
    );
    site.run_muster("play site.yml").exits(0);
    assert_eq!(site.on("w1", "cksum <large"), site.sh("cksum <large"));
    assert_eq!(
        site.on(
            "w1",
            "journalctl --sync; journalctl -u ssh | grep -c 'Accepted publickey for ops'"
        ),
        "1"
    );
    eventually("the master ends", || {
        !site.succeeds_on("w1", "grep '^sshd: ops' /proc/[0-9]*/cmdline")
    });

    let with =
        |extra: &str| site.shell("w1", "true", &format!("ansible_connection=openssh {extra}"));
    site.write_ssh_config("PubkeyAuthentication no");
    with("ansible_user=guarded ansible_password=lab-login").exits(0);
    site.write_ssh_config(
        "PubkeyAuthentication no\nHost w1\n  ProxyCommand sh -c 'env >@/seen; \
         exec ssh -Fnone -i @/.ssh/lab -oUserKnownHostsFile=@/.ssh/known_hosts -W %h:%p ops@%h'",
    );
    with("ansible_user=guarded ansible_password=lab-login").exits(0);
    assert!(site.read("seen").contains("SSH_ASKPASS") && !site.read("seen").contains("lab-login"));
    site.write_ssh_config("PubkeyAuthentication no");
    with("ansible_user=guarded ansible_password=mistaken")
        .exits(4)
        .fails("w1", &["Permission denied"]);
    site.write_ssh_config("");
    with(&format!("muster_host_key='{}'", site.on("w1", "cat /etc/ssh/ssh_host_ecdsa_key.pub")))
        .exits(0);
    with(&format!("muster_host_key='{}'", site.sh("ssh-keygen -yf .ssh/lab")))
        .exits(4)
        .fails("w1", &["SHA256:"]);

    // An option that only the system's ssh supports is obeyed, even without `-c openssh`.
    site.write("revoked", &site.on("w1", "cat /etc/ssh/ssh_host_*_key.pub"));
    site.write_ssh_config("RevokedHostKeys @/revoked");
    site.shell("w1", "true", "").exits(4).fails("w1", &["revoked"]);

    site.write_ssh_config("StrictHostKeyChecking accept-new");
    site.write(".ssh/known_hosts", "");
    site.run_muster("exec w1 -m ping -c openssh --check").exits(0);
    assert_eq!(site.read(".ssh/known_hosts"), "");
}
