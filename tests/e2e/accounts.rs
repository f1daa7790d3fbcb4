//! become methods, and unusual accounts and sshd settings.

use crate::support::{Running, Site, eventually};

/// Tasks that need temporary space on the host, a second session, or byte-exact transfer.
const PLAYBOOK: &str = "
- hosts: all
  tasks:
    - {shell: 'id -un; echo \"é!\" >&2; exit 3', register: ran, \
        failed_when: \"[ran.stdout, ran.stderr, ran.rc] != [who, 'é!', 3]\"}
    - copy: {src: large, dest: /srv/drop/large}
    - {shell: cksum <large && rm large, args: {chdir: /srv/drop}, register: sum, \
        failed_when: \"sum.stdout != lookup('file', 'sum')\"}
    - {script: run.sh 6, register: ran, failed_when: ran.stdout | trim != '42'}
    - {command: 'true', async: 30, poll: 1}
";

fn site() -> Site {
    let site = Site::for_logins(&["w1"]);
    site.write("site.yml", PLAYBOOK);
    site.write("run.sh", "#!/bin/bash -e\n[[ $1 ]] && echo $(($1 * 7))");
    site.sh("head -c 3000000 /dev/urandom >large; cksum <large >sum");
    site.on(
        "w1",
        "install -d -m 777 /srv/drop; printf '%s\n' root:root-secret plain:plain-secret | chpasswd",
    );
    site
}

#[track_caller]
fn assert_play_works(site: &Site, who: &str, variables: &str) {
    site.write("host_vars/w1.yml", &format!("{{who: {who}, {variables}}}"));
    assert!(!site.run_muster("play site.yml").exits(0).text.contains("-secret"));
}

/// Checks that interrupting a run also ends its command on the host.
#[track_caller]
fn assert_interrupt_ends_command(site: &Site) {
    let is_running = |names: &str| {
        site.succeeds_on("w1", &format!("cat /proc/[0-9]*/comm | grep -Ex '{names}'"))
    };
    let running = Running::start(site.shell_command("w1", "sleep 987 | cat", ""));
    eventually("it sleeps", || is_running("sleep"));
    running.signal("INT");
    running.finish().exits(99);
    eventually("it is gone", || !is_running("sleep|script|sudo|su"));
}

#[test]
fn sudo_under_requiretty_use_pty_and_logging() {
    let site = site();
    for defaults in [
        "!use_pty",
        "use_pty, log_input, log_output",
        "requiretty, !use_pty",
        "requiretty, use_pty, log_input, log_output",
    ] {
        site.on("w1", &format!("echo 'Defaults {defaults}' >/etc/sudoers.d/zz"));
        assert_play_works(&site, "root", "ansible_become: true");
        assert_play_works(
            &site,
            "plain",
            "ansible_become: true, ansible_become_user: plain, ansible_become_flags: -i, \
             ansible_user: guarded, ansible_become_password: lab-login",
        );
        assert_interrupt_ends_command(&site);
    }
    site.shell("w1", "true", "ansible_become_password='touch /srv/drop/ran'")
        .exits(2)
        .fails("w1", &["sudo refused the password"]);
    assert!(
        !site.succeeds_on(
            "w1",
            "ls /srv/drop/ran || zgrep -r lab-login /var/log/sudo-io/*/*/*/stdin"
        )
    );
    assert_play_works(
        &site,
        "nobody",
        "ansible_become: true, ansible_become_user: nobody, ansible_connection: openssh",
    );
}

#[test]
fn su_and_doas_become_root_and_others_and_never_run_a_password() {
    let site = site();
    site.on("w1", r"printf '%s\n' 'permit nopass ops' 'permit guarded' >/etc/doas.conf");
    for (who, variables) in [
        ("root", "su, ansible_become_password: root-secret"),
        ("plain", "su, ansible_su_pass: plain-secret, ansible_become_flags: -l"),
        ("plain", "su, ansible_user: root"),
        ("root", "doas"),
        (
            "root",
            "community.general.doas, ansible_user: guarded, ansible_become_password: lab-login",
        ),
        ("plain", "doas, ansible_user: guarded, ansible_become_password: lab-login"),
    ] {
        assert_play_works(
            &site,
            who,
            &format!(
                "ansible_become: true, ansible_become_user: {who}, ansible_become_method: {variables}"
            ),
        );
        assert_interrupt_ends_command(&site);
    }
    site.remove("host_vars/w1.yml");
    let attempt = |extra: &str| site.shell("w1", "true", &format!("ansible_become=true {extra}"));
    let command_as_password = "ansible_become_password='touch /srv/drop/ran'";
    for method in ["su", "doas"] {
        let guarded = format!("ansible_become_method={method} ansible_user=guarded");
        attempt(&guarded).exits(2).fails("w1", &[&format!("{method} wants a password")]);
        attempt(&format!("{guarded} {command_as_password}"))
            .exits(2)
            .fails("w1", &[&format!("{method} refused the password")]);
    }
    attempt("ansible_become_method=doas ansible_user=plain")
        .exits(2)
        .fails("w1", &["cannot become root with doas"]);
    // su does not ask root for a password, but the user's start-up file prints a password prompt.
    site.on("w1", "echo 'printf Password: >&2; sleep 1' >/home/plain/.profile");
    attempt(&format!(
        "ansible_become_method=su ansible_user=root ansible_become_user=plain \
         ansible_become_flags=-l {command_as_password}"
    ))
    .exits(0);
    assert!(!site.succeeds_on("w1", "ls /srv/drop/ran"));
}

#[test]
fn any_login_shell_works_despite_banners_and_start_up_output() {
    let site = site();
    site.on(
        "w1",
        concat!(
            "cd /home/ops; mkdir -p .config/fish; echo 'Authorised users only:' >/etc/banner",
            "\n        ",
            r#"printf '%s\n' 'echo Welcome' '/bin/sh -c "printf Password: >&2; "#,
            r#"head -c 9999 /dev/urandom"' | tee .bashrc .zshenv .cshrc .config/fish/config.fish "#,
            ".ssh/rc >/dev/null; chown -R ops .",
        ),
    );
    site.configure_sshd("w1", "Banner /etc/banner");
    for shell in ["bash", "dash", "zsh", "fish", "tcsh"] {
        site.on("w1", &format!("usermod -s /usr/bin/{shell} ops"));
        assert_play_works(&site, "ops", "");
        assert_play_works(
            &site,
            "ops",
            "ansible_user: root, ansible_become: true, ansible_become_method: su, ansible_become_user: ops",
        );
        assert_play_works(&site, "root", "ansible_become: true");
    }
    site.on("w1", "usermod -s /usr/sbin/nologin ops");
    site.shell("w1", "true", "").exits(4).fails("w1", &["gave no shell", "not available"]);
}

#[test]
fn no_sftp_a_noexec_or_full_temporary_folder_a_read_only_home_and_tight_limits() {
    let site = site();
    site.on("w1", "sed -i /^Subsystem/d /etc/ssh/sshd_config");
    site.configure_sshd(
        "w1",
        "MaxSessions 1\nMaxStartups 1\nMaxAuthTries 1\nLoginGraceTime 5\nDisableForwarding yes\n\
         PermitTTY no\nRekeyLimit 256K\nClientAliveInterval 1\nClientAliveCountMax 2",
    );
    site.on(
        "w1",
        "echo 'Defaults requiretty' >/etc/sudoers.d/zz; mount --bind -o ro /home/ops /home/ops
        for place in /tmp /var/tmp /dev/shm; do mount -t tmpfs -o noexec,size=64k none $place; \
            done; cat /dev/zero >/tmp/full; true",
    );
    assert_play_works(&site, "ops", "");
    assert_play_works(&site, "root", "ansible_become: true");
    assert_play_works(&site, "root", "ansible_become: true, ansible_connection: openssh");
    site.on("w1", "mv /tmp/full /var/tmp; cat /dev/zero >>/var/tmp/full; true");
    site.write(
        "both.yml",
        "[{hosts: w1, tasks: [{script: run.sh 1}, {command: sleep 4, become: true}, ping: ]}]",
    );
    site.remove("host_vars/w1.yml");
    site.run_muster("play both.yml").exits(0);
    assert!(!site.succeeds_on("w1", "ls -A /tmp /var/tmp /dev/shm | grep muster"));
}
