//! The options of Ansible's `ssh` and `paramiko_ssh` plugins, on a real sshd.

use crate::support::Site;

#[test]
fn ssh_executable_retries_and_sshpass_prompt_are_obeyed() {
    let site = Site::for_logins(&["w1"]);
    site.write("wrapper", "#!/bin/sh\nexec ssh -l plain \"$@\"\n");
    site.sh("chmod +x wrapper");
    let wrapper = format!("ansible_ssh_executable={}", site.file("wrapper").display());
    site.shell("w1", "test $(id -un) = plain", &wrapper).exits(0);

    // The proxy fails the first two times.
    let forward = r#"exec ssh -F .ssh/config -oProxyCommand=none -W "$1" w1"#;
    site.write("proxy", &format!("echo >>tries; [ $(wc -l <tries) -gt 2 ] && {forward}"));
    site.write_ssh_config("ProxyCommand sh @/proxy %h:%p");
    site.shell("w1", "true", "ansible_ssh_retries=0").exits(4);
    site.remove("tries");
    site.shell("w1", "true", "ansible_ssh_retries=2").exits(0);

    site.sh("cp .ssh/lab .ssh/locked; ssh-keygen -qp -P '' -N open-sesame -f .ssh/locked");
    site.write_ssh_config("IdentityFile @/.ssh/locked");
    site.shell("w1", "true", "ansible_password=open-sesame ansible_sshpass_prompt=passphrase")
        .exits(0);
}

#[test]
fn paramiko_has_its_own_variables_and_no_ssh_config() {
    let site = Site::for_logins(&["w1"]);
    site.write_ssh_config("Port 1");
    site.remove(".ssh/known_hosts");
    let variables = format!(
        "ansible_connection=paramiko ansible_paramiko_host={} ansible_user=ops ansible_paramiko_user=plain \
         ansible_paramiko_private_key_file=.ssh/lab",
        site.address("w1")
    );
    let is_plain = || site.shell("w1", "test $(id -un) = plain", &variables);
    is_plain().exits(4);
    let trusting = "[paramiko_connection]\nhost_key_auto_add = true\n";
    site.write("ansible.cfg", &format!("{trusting}record_host_keys = false\n"));
    is_plain().exits(0);
    assert!(!site.file(".ssh/known_hosts").exists());
    site.write("ansible.cfg", trusting);
    is_plain().exits(0);
    assert!(site.read(".ssh/known_hosts").contains("ssh-ed25519"));
}
