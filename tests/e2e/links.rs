//! Network links that fail, and hosts that freeze.

use muster_events::Status;

use crate::support::{Running, Site, eventually};

#[test]
fn a_frozen_host_or_dead_link_blocks_no_other_host_and_its_command_is_never_repeated() {
    let site = Site::for_logins(&["gate", "frozen", "cut", "well"]);
    site.write_ssh_config("ServerAliveInterval 1\nHost * !gate\n  ProxyJump gate");
    site.sh("head -c 60000000 /dev/zero >large");
    site.write(
        "site.yml",
        "
- hosts: all:!gate
  gather_facts: false
  ignore_unreachable: true
  tasks:
    - shell: \"echo ran >>/tmp/count; {{ 'iptables -A OUTPUT -p tcp --sport 22 -d ' ~ gate ~ ' \
        -j DROP; sleep 1' if inventory_hostname == 'cut' else ':' }}\"
    - copy: {src: large, dest: /tmp/large}
      when: inventory_hostname != 'cut'
",
    );
    // This wrapper for `cat` stops the host's sshd in the middle of the upload.
    site.on(
        "frozen",
        concat!(
            r"printf '%s\n' '#!/bin/sh' 'case $(readlink /proc/$$/fd/1) in */large) kill ",
            r#"-STOP $(grep -l "^sshd: ops@" /proc/[0-9]*/cmdline | cut -d/ -f3) ;; "#,
            r#"esac' 'exec /bin/cat "$@"' >/usr/local/bin/cat; chmod +x /usr/local/bin/cat"#,
        ),
    );
    for client in ["ssh", "openssh"] {
        let outcome = site
            .run_muster(&format!("play site.yml -b -c {client} -e gate={}", site.address("gate")));
        for host in ["cut", "frozen"] {
            assert!(
                outcome.messages(host, Status::Ignored).concat().contains("took effect is unknown"),
                "{client}: {}",
                outcome.text
            );
        }
        assert_eq!(outcome.recap().iter().find(|host| host.host == "well").unwrap().changed, 2);
        assert_eq!(site.on("cut", "iptables -F OUTPUT; cat /tmp/count; rm /tmp/count"), "ran");
        assert!(!site.succeeds_on("frozen", "ls /tmp/large"));
        site.on("well", "rm /tmp/large");
    }
}

#[test]
fn a_killed_run_leaves_no_process_on_the_host() {
    let site = Site::for_logins(&["w1"]);
    let is_sleeping = || site.succeeds_on("w1", "cat /proc/[0-9]*/comm | grep -x sleep");
    for (signal, client) in
        [("KILL", "ssh"), ("TERM", "ssh"), ("KILL", "openssh"), ("INT", "openssh")]
    {
        let running = Running::start(site.shell_command(
            "w1",
            "(sleep 987 &) ; (trap '' TERM HUP; sleep 989 &) ; sleep 988",
            &format!("ansible_become=true ansible_connection={client}"),
        ));
        eventually("it sleeps", is_sleeping);
        running.signal(signal);
        eventually("it is gone", || {
            !is_sleeping() && !site.succeeds_on("w1", "cat /proc/[0-9]*/comm | grep -x sudo")
        });
    }
}

#[test]
fn a_package_manager_outlives_a_killed_run() {
    let site = Site::for_logins(&["w1"]);
    site.on_with_stdin(
        "w1",
        "cat >/usr/local/sbin/apt-get; chmod +x /usr/local/sbin/apt-get",
        "#!/bin/sh\ncase $* in *--simulate*) echo Inst a; exit; esac\ntouch /run/begun; sleep 8; \
         echo done; touch /run/finished\n",
    );
    let running = Running::start(site.muster(&[
        "exec",
        "w1",
        "-i",
        "inventory.ini",
        "-b",
        "-m",
        "apt",
        "-a",
        "upgrade=dist",
    ]));
    eventually("it has begun", || site.succeeds_on("w1", "test -e /run/begun"));
    running.signal("KILL");
    eventually("it has finished", || site.succeeds_on("w1", "test -e /run/finished"));
}

#[test]
fn edits_of_one_file_by_several_modules_at_once_are_all_kept() {
    let site = Site::for_logins(&["w1"]);
    site.write("inventory.ini", "w1\nh[10:39] ansible_connection=local");
    site.write(
        "site.yml",
        "
- hosts: h*
  gather_facts: false
  strategy: free
  tasks:
    - {lineinfile: {path: /etc/fstab, line: '# {{ inventory_hostname }}'}, \
        when: inventory_hostname < 'h25', delegate_to: w1, become: true}
    - {mount: {path: '/{{ inventory_hostname }}', src: none, fstype: tmpfs, state: present}, \
        when: inventory_hostname >= 'h25', delegate_to: w1, become: true}",
    );
    site.run_muster("play site.yml -f 30").exits(0);
    assert_eq!(site.on("w1", "grep -c 'h[1-3][0-9]' /etc/fstab"), "30");
}

#[test]
fn a_task_that_changes_nothing_is_one_round_trip() {
    let site = Site::for_logins(&["w1"]);
    site.write_ssh_config(&format!(
        "ProxyCommand python3 {}/tests/bench/relay.py %h %p 25 @/turns",
        env!("CARGO_MANIFEST_DIR")
    ));
    let tasks = [
        "ping:",
        "file: {path: /srv/a, state: directory, mode: '0750', owner: ops}",
        "copy: {content: text, dest: /srv/a/b, mode: '0640', owner: ops, group: plain}",
        "template: {src: inventory.ini, dest: /srv/a/c}",
        "lineinfile: {path: /etc/hosts, line: '192.0.2.9 a'}",
        "stat: {path: /srv/a/b}",
        "command: {cmd: 'true', creates: /srv/a}",
        "{command: 'true', changed_when: false}",
        "user: {name: plain, shell: /bin/bash}",
        "group: {name: plain}",
        "service: {name: ssh, state: started, enabled: true}",
        "apt: {name: curl}",
        "user: {name: plain, group: plain, groups: [adm, mail], append: true, password: '*'}",
        "authorized_key: {user: plain, key: 'ssh-ed25519 AAAA'}",
        "hostname: {name: w1}",
        "mount: {path: /srv/m, src: none, fstype: tmpfs, state: mounted}",
        "iptables: {chain: INPUT, source: 192.0.2.9, jump: DROP}",
        "sysctl: {name: net.ipv4.ip_forward, value: '0'}",
    ];
    let round_trips = |task: &str, times: usize| {
        site.write(
            "site.yml",
            &format!(
                "- hosts: w1\n  become: true\n  tasks:\n{}",
                format!("    - {task}\n").repeat(times)
            ),
        );
        site.run_muster("play site.yml").exits(0);
        site.read("turns").len() as f64
    };
    let login = round_trips("ping:", 1) - 1.0;
    let slow: Vec<_> = tasks
        .iter()
        .map(|task| {
            // The first run makes the task's change, so that the counted run changes nothing.
            round_trips(task, 1);
            (task, round_trips(task, 20))
        })
        .map(|(task, all)| (task, ((all - login) / 20.0).round()))
        .filter(|(_, each)| *each != 1.0)
        .collect();
    assert!(slow.is_empty(), "{slow:?}");
}
