//! ssh_config, and hosts behind jump hosts.

use crate::support::{BRIDGE, Site};

/// Opens port 2222 of `host` to `gate` only.
fn restrict_to_jump_host(site: &Site, host: &str, gate: &str) {
    site.configure_sshd(host, "Port 22\nPort 2222");
    site.on(
        host,
        &format!("iptables -A INPUT -p tcp --dport 2222 ! -s {} -j REJECT", site.address(gate)),
    );
}

fn logins_at(site: &Site, host: &str) -> usize {
    site.on(host, "journalctl --sync; journalctl -u ssh")
        .matches("Accepted publickey for ops")
        .count()
}

#[test]
fn smoke_ssh_config_leads_through_a_chain_of_jumps_and_names_the_one_that_fails() {
    let site = Site::for_logins(&["outer", "inner", "far"]);
    restrict_to_jump_host(&site, "inner", "outer");
    restrict_to_jump_host(&site, "far", "inner");
    site.write(
        ".ssh/more/far.conf",
        "Match originalhost far exec \"test %n = far\"\n  ProxyJump outer,plain@inner:2222\
         \n  Port 2222\n  SetEnv LC_CAME=%far",
    );
    site.write_ssh_config(
        "Include more/*.conf\nHost other\n  PKCS11Provider absent\n  ProxyCommand false",
    );
    let check_origin =
        format!(r#"test "${{SSH_CLIENT%% *}} $LC_CAME" = "{} %far""#, site.address("inner"));
    site.shell("far", &check_origin, "").exits(0);
    site.write_ssh_config("");
    site.shell("far", "true", "ansible_port=2222").exits(4).fails("far", &["port 2222"]);
    site.shell(
        "far",
        "true",
        "ansible_port=2222 ansible_ssh_common_args='-F .ssh/config -J outer,inner:2222'",
    )
    .exits(0);

    site.write_ssh_config("Host far\n  ProxyJump outer,inner:2222\n  Port 2223");
    site.shell("far", "true", "").exits(4).fails("far", &["the jump host inner does not reach"]);
    site.configure_sshd("outer", "AllowTcpForwarding no");
    site.shell("far", "true", "")
        .exits(4)
        .fails("far", &["the jump host outer does not reach", "forbids forwarding"]);
    site.on("outer", "rm /home/ops/.ssh/authorized_keys");
    site.shell("far", "true", "")
        .exits(4)
        .fails("far", &["the jump host outer", "did not let ops log in"]);
}

#[test]
fn hosts_share_a_bastion_however_it_is_spelt_and_handshakes_keep_to_sshd_s_limit() {
    let site = Site::for_logins(&["bastion", "w1"]);
    restrict_to_jump_host(&site, "w1", "bastion");
    let hosts = format!("h[01:60] ansible_host={} ansible_port=2222\n", site.address("w1"));
    site.write("inventory.ini", &hosts);
    // Give each name its own SSH options, since names for one machine would otherwise share logins.
    site.write(
        "group_vars/all/apart.yml",
        "ansible_ssh_extra_args: -o SetEnv=LC_NAME={{ inventory_hostname }}",
    );
    let checks_max_startups = std::cell::Cell::new(true);
    let bastion_logins_with = |option: &str| {
        let before = logins_at(&site, "bastion");
        site.write("group_vars/all/route.yml", &format!("ansible_ssh_common_args: {option}"));
        assert_eq!(site.shell("h*", "true", "").exits(0).recap().len(), 60);
        for host in ["bastion", "w1"].into_iter().filter(|_| checks_max_startups.get()) {
            assert_eq!(
                site.on(host, "journalctl -u ssh | grep MaxStartups || true"),
                "",
                "{option}"
            );
        }
        logins_at(&site, "bastion") - before
    };
    assert_eq!(bastion_logins_with("-J bastion"), 1);
    assert_eq!(bastion_logins_with("-o ProxyCommand='ssh -q -W %h:%p ops@bastion -i .ssh/lab'"), 1);
    assert_eq!(
        bastion_logins_with("-o ProxyCommand='env ssh -F .ssh/config -W %h:%p bastion'"),
        60
    );
    site.write("inventory.ini", &format!("bastion\n[kube_node]\n{hosts}"));
    assert_eq!(bastion_logins_with("''"), 1);

    checks_max_startups.set(false);
    site.configure_sshd("w1", "Port 22\nPort 2222\nMaxStartups 1");
    assert_eq!(bastion_logins_with("''"), 1);
}

#[test]
fn scale_goes_through_kubespray_s_bastion_with_either_client() {
    let site = Site::new(&["bastion", "w1", "w2"]);
    site.list_in_inventory(&[
        "bastion",
        "[kube_control_plane]",
        "cp1",
        "[etcd]",
        "cp1",
        "[kube_node]",
        "w1",
        "w2",
    ]);
    for host in ["w1", "w2"] {
        restrict_to_jump_host(&site, host, "bastion");
        site.write(
            &format!("host_vars/{host}.yml"),
            &format!(
                "ansible_port: 2222\nansible_ssh_extra_args: -o HostKeyAlias={}",
                site.address(host)
            ),
        );
    }
    site.scale(&["-l", "w1"]).exits(0);
    site.scale(&["-l", "w2", "-c", "openssh"]).exits(0);
    assert!(site.is_ready("w1") && site.is_ready("w2"));
    assert!(!site.on("w2", "journalctl -u ssh").contains(&format!("for ops from {BRIDGE} ")));
}

#[test]
fn ipv6_is_reached_directly_and_by_a_jump() {
    let site = Site::for_logins(&["gate", "w1"]);
    site.run(&["inside", "ip", "address", "add", "fd00::1/64", "dev", "br0", "nodad"]);
    site.on("gate", "ip address add fd00::2/64 dev eth0 nodad");
    site.on("w1", "ip address add fd00::3/64 dev eth0 nodad");
    site.write("inventory.ini", "[fd00::3]:22");
    site.write_ssh_config("StrictHostKeyChecking accept-new\nHashKnownHosts no");
    for (option, from) in [("-6", "fd00::1"), ("-J [fd00::2]:22", "fd00::2")] {
        site.shell(
            "all",
            &format!("echo $SSH_CLIENT | grep '^{from} '"),
            &format!("ansible_ssh_extra_args='{option}'"),
        )
        .exits(0);
    }
    assert!(site.read(".ssh/known_hosts").contains("\nfd00::3 ssh-ed25519 "));
}

#[test]
fn a_jump_host_uses_the_target_s_known_hosts_only_if_its_own_do_not_list_it() {
    let site = Site::for_logins(&["gate", "w1"]);
    site.write("all", &site.read(".ssh/known_hosts"));
    site.write_ssh_config("Host w1\n  ProxyJump gate\n  UserKnownHostsFile @/all");
    site.write(".ssh/known_hosts", "");
    site.shell("w1", "true", "").exits(0);
    let other = site.sh("ssh-keygen -yf .ssh/lab");
    site.write(".ssh/known_hosts", &format!("{} {other}", site.address("gate")));
    site.shell("w1", "true", "").exits(4).fails("w1", &["the jump host gate", "has changed"]);
}
