//! What a become user's tasks see, and the settings that choose that user.

use crate::support::Site;

/// Runs a play of `tasks` on w1, as root unless a task says otherwise.
#[track_caller]
fn play(site: &Site, tasks: &str) {
    let head = "- hosts: all\n  gather_facts: false\n  become: true\n  tasks:";
    site.write("site.yml", &format!("{head}{tasks}"));
    site.run_muster("play site.yml").exits(0);
}

#[test]
fn a_task_sees_the_groups_limits_and_variables_that_earlier_tasks_set() {
    let site = Site::for_logins(&["w1"]);
    // Make sudo use pam_env, as it does on Ubuntu.
    site.on("w1", "echo 'session required pam_env.so' >>/etc/pam.d/sudo");
    play(
        &site,
        r#"
    - {name: The session's id, command: cut -d' ' -f6 /proc/self/stat, become_user: plain, register: first}
    - group: {name: shared}
    - command: useradd somebody
    - {command: cut -d' ' -f6 /proc/self/stat, become_user: plain, register: same,
       failed_when: same.stdout != first.stdout}
    - file: {path: /srv/shared, state: directory, group: shared, mode: '0770'}
    - command: gpasswd -a plain shared
    - {copy: {dest: /srv/shared/file, content: text}, become_user: plain}
    - copy: {dest: /etc/security/limits.d/plain.conf, content: "plain soft nofile 777\n"}
    - {shell: 'test $(ulimit -n) = 777', become_user: plain}
    - lineinfile: {path: /etc/environment, line: SITE=berlin, create: true}
    - shell: test "$SITE" = berlin
    - {shell: 'test -z "$TOOL"', become_user: plain, become_flags: -i}
    - copy: {dest: /etc/profile.d/tool.sh, content: "export TOOL=there\n"}
    - {shell: 'test "$TOOL" = there', become_user: plain, become_flags: -i}
    - command: gpasswd -d plain shared
    - {shell: '! ls /srv/shared', become_user: plain}"#,
    );
}

#[test]
fn a_become_user_can_later_be_given_another_uid_and_removed() {
    let site = Site::for_logins(&["w1"]);
    play(
        &site,
        "
    - {command: id, become_user: plain}
    - user: {name: plain, uid: 4321}
    - {shell: 'test $(id -u) = 4321', become_user: plain}
    - user: {name: plain, state: absent}",
    );
    assert!(!site.succeeds_on("w1", "id plain"));
}

#[test]
fn the_login_user_gets_new_groups_only_where_ansible_would_log_in_again() {
    let site = Site::for_logins(&["w1"]);
    for (group, variables, has_it) in [
        ("kept", "{}", false),
        ("renewed", "ansible_ssh_args: -o ControlMaster=no", true),
        ("persisted", "ansible_ssh_args: -o ControlMaster=auto -o ControlPersist=5m", false),
    ] {
        site.write("host_vars/w1.yml", variables);
        let tasks = format!(
            "
    - {{command: id, become: false}}
    - shell: groupadd {group} && gpasswd -a ops {group}
    - {{command: id, become: false, register: after, failed_when: \"('{group}' in after.stdout) != {has_it}\"}}"
        );
        play(&site, &tasks);
    }
}

#[test]
fn become_exe_and_flags_are_shell_text() {
    let site = Site::for_logins(&["w1"]);
    let guarded = "ansible_user: guarded, ansible_become_password: lab-login";
    for variables in [
        "ansible_become_method: su, ansible_become_exe: sudo su -",
        &format!("ansible_become_method: su, ansible_become_exe: sudo su -, {guarded}"),
        "ansible_become_exe: LC_ALL=C /usr/bin/sudo -H",
        "ansible_become_flags: -H -n -g $(id -gn plain)",
        &format!("ansible_become_flags: -Hn, {guarded}"),
        &format!("ansible_become_flags: --non-interactive -S, {guarded}"),
    ] {
        site.write("host_vars/w1.yml", &format!("{{{variables}}}"));
        play(&site, "\n    - {shell: 'test $(id -un) = plain', become_user: plain}");
    }
    site.remove("host_vars/w1.yml");
    for flags in ["-H", "-HS"] {
        let variables =
            format!("ansible_become=true ansible_user=guarded ansible_become_flags={flags}");
        site.shell("w1", "true", &variables).exits(2).fails("w1", &["sudo wants a password"]);
    }
}

#[test]
fn become_is_skipped_only_for_the_stated_login_user() {
    let site = Site::for_logins(&["w1"]);
    let through_sudo = "\n    - {shell: 'test \"$SUDO_USER\" = ops', become_user: ops}";
    play(&site, through_sudo);
    site.write("host_vars/w1.yml", "ansible_user: ops");
    play(&site, "\n    - {shell: 'test -z \"$SUDO_USER\"', become_user: ops}");
    site.write("ansible.cfg", "[privilege_escalation]\nbecome_allow_same_user = true\n");
    play(&site, through_sudo);
}

#[test]
fn prompts_and_refusals_are_understood_on_a_german_host() {
    let site = Site::for_logins(&["w1"]);
    site.run(&["serve"]);
    // The lab's image has no translations, so reinstall them. Only a locale's name selects a
    // translation, so a copy of C.utf8 is enough.
    site.on(
        "w1",
        "apt-get update -qq && apt-get install -qq -y --reinstall sudo libpam-runtime
         cp -r /usr/lib/locale/C.utf8 /usr/lib/locale/de_DE.utf8
         echo LANG=de_DE.UTF-8 >/etc/default/locale; echo root:root-secret | chpasswd",
    );
    let guarded = |extra: &str| {
        let script = r#"test "$LANG ${LANGUAGE-unset} $(id -un)" = 'de_DE.UTF-8 unset root'"#;
        site.shell("w1", script, &format!("ansible_become=true ansible_user=guarded {extra}"))
    };
    site.shell("w1", "sudo -n true", "ansible_user=guarded").exits(2).prints("Passwort");
    for (method, password) in [("sudo", "lab-login"), ("su", "root-secret")] {
        let chosen = format!("ansible_become_method={method}");
        guarded(&chosen).exits(2).fails("w1", &[&format!("{method} wants a password")]);
        guarded(&format!("{chosen} ansible_become_password=mistaken"))
            .exits(2)
            .fails("w1", &[&format!("{method} refused the password")]);
        guarded(&format!("{chosen} ansible_become_password={password}")).exits(0);
    }
    site.on("w1", "echo 'Defaults requiretty' >/etc/sudoers.d/zz");
    guarded("ansible_become_password=lab-login").exits(0);
}
