//! Hosts with sudo-rs and uutils, in versions older and newer than Ubuntu 25.10's.

use crate::modules::{assert_same, muster_play, play_twice};
use crate::support::{Site, WITH_CERTIFICATES};

const HOSTS: [&str; 2] = ["older", "newer"];

fn site(usual: &[&str]) -> Site {
    let mut site = Site::new(usual);
    site.boot(&["up", "older"], &[("LAB_FAMILY", "uutils-old")]);
    site.boot(&["up", "newer"], &[("LAB_FAMILY", "uutils")]);
    for host in HOSTS {
        assert!(site.on(host, "sudo --version 2>&1").starts_with("sudo-rs"));
        assert!(site.on(host, "realpath /usr/bin/cp").ends_with("/coreutils"));
    }
    site
}

#[test]
fn sudo_rs_works_with_and_without_a_password_and_refuses_a_wrong_one() {
    let site = site(&[]);
    for host in HOSTS {
        let run_as = |user: &str, extra: &str| {
            let variables = format!("ansible_become_user={user} {extra}");
            site.shell(host, &format!("test $(id -un) = {user}"), &variables)
        };
        let guarded = "ansible_user=guarded ansible_become_password=lab-login";
        for user in ["root", "plain"] {
            run_as(user, "").exits(0);
            run_as(user, "ansible_become_password=unneeded").exits(0);
            run_as(user, guarded).exits(0);
            run_as(user, &format!("{guarded} ansible_become_flags=-in")).exits(0);
        }
        let through_su = "ansible_become_method=su ansible_become_exe='sudo su -'";
        run_as("plain", &format!("{guarded} {through_su}")).exits(0);
        for extra in ["", "ansible_become_flags=-H", "ansible_become_flags=-HS"] {
            run_as("root", &format!("ansible_user=guarded {extra}"))
                .exits(2)
                .fails(host, &["sudo wants a password"]);
        }
        run_as("root", "ansible_user=guarded ansible_become_password='touch /tmp/ran'")
            .exits(2)
            .fails(host, &["sudo refused the password"]);
        assert!(!site.succeeds_on(host, "ls /tmp/ran"));
        run_as("root", "ansible_user=plain")
            .exits(2)
            .fails(host, &["cannot become root with sudo"]);
    }
}

#[test]
fn file_and_command_modules_do_the_same_with_uutils() {
    let site = site(&["usual"]);
    let usual = play_twice(&site, &muster_play(), "usual", "files", "");
    assert!(usual.contains("failed=0"), "{usual}");
    for host in HOSTS {
        assert_same(&usual, &play_twice(&site, &muster_play(), host, "files", ""));
    }
}

#[test]
fn hosts_with_sudo_rs_and_uutils_join_and_leave() {
    let site = site(&[]);
    site.scale(&[WITH_CERTIFICATES]).exits(0);
    for host in HOSTS {
        assert!(site.is_ready(host));
    }
    site.scale(&[WITH_CERTIFICATES]).exits(0).changes_nothing();
    site.run_muster("remove older newer --yes").exits(0);
    for host in HOSTS {
        assert!(site.node(host).is_none());
        assert!(!site.succeeds_on(host, "ls /etc/kubernetes/kubelet.conf"));
    }
}

#[test]
fn new_folders_take_the_group_of_a_set_group_id_parent() {
    let site = site(&[]);
    for host in HOSTS {
        site.on(host, "mkdir /srv/shared && chgrp plain /srv/shared && chmod 2775 /srv/shared");
        crate::modules::run(&site, host, "    - file: {path: /srv/shared/a/b, state: directory}\n")
            .finish()
            .exits(0);
        let found = site.on(host, "stat -c '%a %G' /srv/shared/a /srv/shared/a/b");
        assert_eq!(found, "2755 plain\n2755 plain", "{host}");
    }
}
