//! Reaching hosts. Check mode is enough to show that muster got a root shell.

use std::process::{Command, Stdio};

use crate::support::{Running, Site, eventually};

const CHECK: &str = "--check";

fn run(program: &str, args: &[&str], site: &Site) {
    let mut command = Command::new(program);
    assert!(
        command
            .args(args)
            .current_dir(site.file(""))
            .env("SSH_AUTH_SOCK", "agent")
            .status()
            .unwrap()
            .success()
    );
}

#[test]
fn smoke_an_empty_known_hosts_is_an_error_that_names_the_remedies_and_each_works() {
    let site = Site::new(&["w1"]);
    site.write("group_vars/all/zz.yml", "ansible_ssh_common_args: ''");
    site.write(".ssh/known_hosts", "");
    site.scale(&[]).exits(4).fails(
        "cp1",
        &["not in known_hosts", "SHA256:", "StrictHostKeyChecking=accept-new", "host_key_checking"],
    );

    site.write("ansible.cfg", "[defaults]\nhost_key_checking = False");
    site.scale(&[CHECK]).exits(0);
    site.remove("ansible.cfg");
    assert_eq!(site.read(".ssh/known_hosts"), "");

    site.scale(&["--ssh-extra-args", "-o StrictHostKeyChecking=accept-new"]).exits(0);
    assert!(site.is_ready("w1"));
    assert_eq!(site.read(".ssh/known_hosts").lines().count(), 2);
    run("ssh-keygen", &["-q", "-H", "-f", ".ssh/known_hosts"], &site);
    site.scale(&[]).exits(0).changes_nothing();
}

#[test]
fn a_changed_key_stops_its_host_and_a_key_of_another_type_on_record_is_accepted() {
    let site = Site::new(&["w1", "w2"]);
    let line = |host, owner, kind| {
        format!(
            "{} {}\n",
            site.address(host),
            site.on(owner, &format!("cat /etc/ssh/ssh_host_{kind}_key.pub"))
        )
    };
    site.write(
        "known",
        &[line("cp1", "cp1", "ed25519"), line("w1", "w1", "ecdsa"), line("w2", "w1", "ed25519")]
            .concat(),
    );
    site.write(
        "group_vars/all/zz.yml",
        "ansible_ssh_common_args: -o UserKnownHostsFile=known -o StrictHostKeyChecking=accept-new",
    );
    let fingerprint =
        |host| site.on(host, "ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key.pub | cut -d' ' -f2");

    site.scale(&[CHECK])
        .exits(4)
        .has_state("w1", "new")
        .fails("w2", &["has changed", "known:3", &fingerprint("w1"), &fingerprint("w2")]);

    site.write(
        "host_vars/w2.yml",
        "ansible_host_key_checking: false\nansible_user: guarded\nansible_password: lab-login\n\
         ansible_ssh_private_key_file: absent",
    );
    site.scale(&[CHECK]).exits(4).fails("w2", &["the password was withheld"]);
}

#[test]
fn smoke_passwords_work_for_login_and_sudo_and_wrong_ones_fail_plainly() {
    let site = Site::new(&["w1"]);
    let as_guarded = |extra: &str| {
        site.write(
            "host_vars/w1.yml",
            &format!(
                "ansible_user: guarded\nansible_ssh_extra_args: -o PubkeyAuthentication=no\n{extra}"
            ),
        );
        let outcome = site.scale(&[CHECK]);
        assert!(!outcome.text.contains("lab-login") && !outcome.text.contains("/tmp/ran"));
        outcome
    };
    as_guarded("ansible_password: lab-login\nansible_become_password: lab-login").exits(0);
    as_guarded("ansible_password: lab-login")
        .exits(2)
        .fails("w1", &["sudo wants a password", "-K"]);
    as_guarded("ansible_password: lab-login\nansible_become_password: touch /tmp/ran")
        .exits(2)
        .fails("w1", &["sudo refused the password"]);
    as_guarded("ansible_password: mistaken").exits(4).fails("w1", &["the password was refused"]);
    assert_eq!(site.on("w1", "journalctl -u ssh | grep -c 'Failed password'"), "1");

    // A password that sudo never asks for must not reach the shell.
    site.write("host_vars/w1.yml", "ansible_become_password: touch /tmp/ran");
    site.scale(&[CHECK]).exits(0);
    assert!(!site.succeeds_on("w1", "ls /tmp/ran"));

    site.write("host_vars/w1.yml", "ansible_user: plain");
    site.scale(&[CHECK]).exits(2).fails("w1", &["sudo"]);
    site.write("host_vars/w1.yml", "ansible_become: false");
    site.scale(&[CHECK]).exits(2).fails("w1", &["needs root"]);
    site.on("w1", "rm /usr/bin/sudo");
    site.write("host_vars/w1.yml", "ansible_user: root");
    site.scale(&[CHECK]).exits(0);
}

#[test]
fn every_key_type_works_from_a_file_and_from_the_agent() {
    let site = Site::new(&["w1"]);
    let mut agent = Command::new("ssh-agent")
        .arg("-Da")
        .arg(site.file("agent"))
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    eventually("the agent listens", || site.file("agent").exists());
    let checked = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        for (kind, format) in [("rsa", "PEM"), ("ecdsa", "PKCS8"), ("ed25519", "RFC4716")] {
            run("ssh-keygen", &["-q", "-N", "", "-t", kind, "-m", format, "-f", kind], &site);
            site.on_with_stdin(
                "w1",
                "cat >/home/ops/.ssh/authorized_keys",
                &site.read(&format!("{kind}.pub")),
            );
            site.write("host_vars/w1.yml", &format!("ansible_ssh_private_key_file: {kind}"));
            site.scale(&[CHECK]).exits(0);

            run("ssh-add", &["-q", kind], &site);
            run("ssh-keygen", &["-q", "-p", "-N", "a passphrase", "-f", kind], &site);
            site.scale(&[CHECK]).exits(4).fails("w1", &["has a passphrase", "ssh-add"]);
            let mut with_agent = site.scale_command(&[CHECK]);
            with_agent.env("LAB_KEEP_ENV", "1").env("SSH_AUTH_SOCK", site.file("agent"));
            Running::start(with_agent).finish().exits(0);
        }
    }));
    agent.kill().and_then(|()| agent.wait()).unwrap();
    checked.unwrap();
}

#[test]
fn another_port_a_proxy_command_and_a_noisy_login_all_work() {
    let site = Site::new(&["w1"]);
    let key = site.path("key");
    let known_hosts = site.path("known_hosts");
    site.on(
        "w1",
        &format!(
            "printf 'Port 22\\nPort 2222\\n' >/etc/ssh/sshd_config.d/ports.conf && \
                  systemctl restart ssh &&
              iptables -A INPUT -p tcp --dport 2222 ! -s {} -j REJECT && sed -i '1i echo Welcome; \
                  printf oops >&2' /home/ops/.bashrc",
            site.address("cp1")
        ),
    );
    let vars = format!(
        "ansible_port: 2222\nansible_ssh_extra_args: -o HostKeyAlias={}",
        site.address("w1")
    );
    site.write("host_vars/w1.yml", &vars);
    site.scale(&[CHECK, "--boot-timeout", "0"]).exits(4).fails("w1", &["port 2222"]);

    let jump = format!(
        "ssh -W %h:%p -i {} -o UserKnownHostsFile={} ops@{}",
        key.display(),
        known_hosts.display(),
        site.address("cp1")
    );
    site.write("host_vars/w1.yml", &format!("{vars} -o ProxyCommand='{jump}'"));
    site.scale(&[CHECK]).exits(0);
}

#[test]
fn a_link_that_dies_is_noticed_and_blocks_no_other_host() {
    let site = Site::new(&["w1", "w2"]);
    site.write("host_vars/w1.yml", "ansible_ssh_extra_args: -o ServerAliveInterval=1");
    site.on(
        "w1",
        "printf '#!/bin/sh\\niptables -A OUTPUT -p tcp --sport 22 -j DROP\\n' \
         >/usr/local/bin/tar; chmod +x /usr/local/bin/tar",
    );
    site.scale(&[]).exits(4).fails("w1", &["the connection was lost"]);
    assert!(site.is_ready("w2"));
}

#[test]
fn a_machine_that_is_still_booting_is_waited_for() {
    let site = Site::new(&["w1"]);
    site.run(&["stop", "w1"]);
    let mut running = site.start_scale(&[CHECK, "-T", "2"]);
    assert!(running.until(|event| matches!(event, muster_events::Kind::Waiting { .. })));
    site.run(&["start", "w1"]);
    running.finish().exits(0).has_state("w1", "new");
}

#[test]
fn a_key_that_is_installed_late_and_a_boot_that_has_not_ended_are_waited_for() {
    let site = Site::new(&["w1"]);
    let unit = concat!(
        r"[Unit]\nBefore=multi-user.target\n[Service]\nType=oneshot\nExecStart=/bin/sh -c ",
        r"'until test -e /run/done; do sleep 0.2; done'\n[Install]\nWantedBy=multi-user.target\n",
    );
    site.on(
        "w1",
        &format!(
            "printf \"{unit}\" >/etc/systemd/system/slow.service; systemctl -q enable slow; \
             mv /home/ops/.ssh /root/ops"
        ),
    );
    site.run(&["reboot", "w1"]);
    let mut running = site.start_scale(&[CHECK]);
    let mut waits_for = |words| {
        running.until(|event| match event {
            muster_events::Kind::Waiting { reason, .. } => reason.contains(words),
            _ => false,
        })
    };
    assert!(waits_for("did not let ops log in"));
    site.on("w1", "mv /root/ops /home/ops/.ssh");
    assert!(waits_for("finish booting"));
    site.on("w1", "touch /run/done");
    assert!(!running.finish().exits(0).has_state("w1", "new").text.contains("taken as it is"));
}
