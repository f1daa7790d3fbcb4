//! The modules for mounts, accounts, services and the kernel, on hosts that are not in their usual
//! state.

use crate::modules::{ansible, assert_same, play_twice, playbook_command};
use crate::support::Site;

#[test]
fn system_modules_handle_unusual_states_as_ansible_s_do() {
    let site = Site::without_cluster("facts", &["theirs", "ours"]);
    let theirs = play_twice(&site, &[&ansible("ansible-playbook")], "theirs", "system_edges", "");
    assert_same(
        &theirs,
        &play_twice(&site, &[&Site::binary(), "play"], "ours", "system_edges", ""),
    );
    site.on("ours", "mountpoint /mnt/unlisted && ls /mnt/bound/new /srv/edges/old/old");
}

#[test]
fn the_modules_of_hardening_roles_do_what_ansible_s_do() {
    let site = Site::without_cluster("hardening", &["theirs", "ours"]);
    let theirs = play_twice(&site, &[&ansible("ansible-playbook")], "theirs", "hardening", "");
    assert!(theirs.contains("Status: active") && theirs.contains("18080-18081"), "{theirs}");
    assert_same(&theirs, &play_twice(&site, &[&Site::binary(), "play"], "ours", "hardening", ""));
}

#[test]
fn system_modules_refuse_what_they_cannot_do_and_hide_passwords() {
    let site = Site::without_cluster("debian", &["w1"]);
    site.on("w1", "echo SELINUX=enforcing >/srv/selinux");
    let run = |task: &str| {
        site.write("own.yml", &format!("[{{hosts: all, gather_facts: false, tasks: [{task}]}}]"));
        playbook_command(&site, &[&Site::binary(), "play", "-v"], "w1", "own.yml").output().unwrap()
    };
    let refusals = [
        ("selinux: {state: disabled, conf: /srv/selinux, update_kernel_param: true}", "grubby"),
        ("iptables: {chain: FORWARD, jump: DROP, fragment: false}", "fragment cannot be false"),
        ("iptables: {chain: FORWARD, tcp_flags: {flags: ALL}}", "needs both"),
        ("service: {name: ssh, state: started, use: own.tools.runit}", "use: own.tools.runit"),
        ("reboot: {search_paths: /nowhere, reboot_timeout: 5}", "in search paths: /nowhere"),
    ];
    for (task, words) in refusals {
        let output = run(task);
        let is_named = String::from_utf8_lossy(&output.stdout).contains(words);
        assert!(output.status.code() == Some(2) && is_named, "{task}: {output:?}");
    }
    site.on("w1", "grep -x SELINUX=enforcing /srv/selinux");

    let output = run(
        "mount: {path: /mnt, src: //own/share, fstype: cifs, opts: 'password=opensesame', state: present}",
    );
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(printed.contains("password=********") && !printed.contains("opensesame"), "{printed}");
    site.on("w1", "grep password=opensesame /etc/fstab");
}
