//! known_hosts, beyond plain lines.

use crate::support::Site;

#[test]
fn authorities_revocations_wildcards_ports_and_hashes() {
    let site = Site::for_logins(&["w1"]);
    let address = site.address("w1");
    let key = site.on("w1", "cat /etc/ssh/ssh_host_ed25519_key.pub");
    let connect_with_known_hosts = |lines: &str| {
        site.write(".ssh/known_hosts", lines);
        site.shell("w1", "true", "ansible_port=2222")
    };
    site.write("host.pub", &key);
    let certify = |flags: &str| {
        site.sh(&format!("ssh-keygen -q -s ca -I test {flags} host.pub"));
        site.on_with_stdin("w1", "cat >/etc/ssh/cert.pub", &site.read("host-cert.pub"));
        site.configure_sshd("w1", "Port 22\nPort 2222\nHostCertificate /etc/ssh/cert.pub");
    };
    site.sh("ssh-keygen -qN '' -t rsa -f ca; ssh-keygen -qN '' -t ed25519 -f other");
    let ca = site.read("ca.pub");
    let other = site.read("other.pub");
    let trusted = format!("@cert-authority [10.78.*]:2222 {ca}");

    certify(&format!("-h -n {address}"));
    connect_with_known_hosts(&trusted).exits(0);
    connect_with_known_hosts(&format!("@cert-authority 10.78.* {ca}")).exits(0);
    site.write_ssh_config("CASignatureAlgorithms -rsa*");
    connect_with_known_hosts(&trusted).exits(4).fails("w1", &["CASignatureAlgorithms"]);
    site.write_ssh_config("HostKeyAlgorithms rsa-sha2-512\nRequiredRSASize 8192");
    let rsa = site.on("w1", "ssh-keygen -qN '' -t rsa -f /etc/ssh/rsa; cat /etc/ssh/rsa.pub");
    site.configure_sshd(
        "w1",
        "Port 22\nPort 2222\nHostKey /etc/ssh/ssh_host_ed25519_key\nHostKey /etc/ssh/rsa\n\
         HostCertificate /etc/ssh/cert.pub",
    );
    connect_with_known_hosts(&format!("* {rsa}"))
        .exits(4)
        .fails("w1", &["RequiredRSASize is 8192"]);
    site.write_ssh_config("");
    connect_with_known_hosts(&format!("@cert-authority * {other}"))
        .exits(4)
        .fails("w1", &["not in known_hosts", "unknown authority"]);
    connect_with_known_hosts(&format!("@cert-authority *,!*{address}* {ca}"))
        .exits(4)
        .fails("w1", &["not in known_hosts"]);
    connect_with_known_hosts(&format!("{trusted}@revoked * {ca}"))
        .exits(4)
        .fails("w1", &["certificate authority", "revoked at", "known_hosts:2"]);
    connect_with_known_hosts(&format!("{trusted}@revoked * {key}"))
        .exits(4)
        .fails("w1", &["is revoked"]);
    for (flags, error) in
        [("-h -n elsewhere", "is for elsewhere"), ("-h -V -2d:-1d", "has expired")]
    {
        certify(flags);
        connect_with_known_hosts(&trusted).exits(4).fails("w1", &[error]);
    }
    connect_with_known_hosts(&format!("{trusted}[10.78.?.*]:2222 {key}")).exits(0);

    connect_with_known_hosts(&format!("[{address}]:2223 {key}"))
        .exits(4)
        .fails("w1", &["not in known_hosts"]);
    connect_with_known_hosts(&format!("{address} {key}\n[{address}]:2222 {other}"))
        .exits(4)
        .fails("w1", &["has changed"]);
    site.write("hashed", &format!("[{address}]:2222 {key}\n"));
    site.sh("ssh-keygen -qHf hashed");
    connect_with_known_hosts(&site.read("hashed")).exits(0);
}

#[test]
fn smoke_an_unknown_key_is_asked_about_on_a_terminal() {
    let site = Site::for_logins(&["w1"]);
    site.write(".ssh/known_hosts", "");
    let fingerprint =
        site.on("w1", "ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key.pub | cut -d' ' -f2");
    let (code, shown) = site.run_on_terminal("exec w1 -m ping", &[("fingerprint) ", "no")]);
    assert!(code == 4 && shown.contains(&fingerprint) && shown.contains("accept-new"), "{shown}");
    assert_eq!(site.run_on_terminal("exec w1 -m ping --ssh-extra-args=-oBatchMode=yes", &[]).0, 4);
    assert_eq!(
        site.run_on_terminal("exec w1 -m ping --check", &[("fingerprint) ", &fingerprint)]).0,
        0
    );
    assert_eq!(site.read(".ssh/known_hosts"), "");
    assert_eq!(site.run_on_terminal("exec w1 -m ping", &[("fingerprint) ", "yes")]).0, 0);
    site.shell("w1", "true", "").exits(0);
}
