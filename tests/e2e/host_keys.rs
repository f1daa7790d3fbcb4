//! known_hosts, beyond plain lines.

use crate::support::Site;

#[test]
fn authorities_revocations_wildcards_ports_and_hashes() {
    let site = Site::for_logins(&["w1"]);
    let address = site.address("w1");
    let key = site.on("w1", "cat /etc/ssh/ssh_host_ed25519_key.pub");
    let knowing = |lines: &str| {
        site.write(".ssh/known_hosts", lines);
        site.shell("w1", "true", "ansible_port=2222")
    };
    site.write("host.pub", &key);
    let certify = |flags: &str| {
        site.sh(&format!("ssh-keygen -q -s ca -I test {flags} host.pub"));
        site.feed("w1", "cat >/etc/ssh/cert.pub", &site.read("host-cert.pub"));
        site.sshd("w1", "Port 22\nPort 2222\nHostCertificate /etc/ssh/cert.pub");
    };
    site.sh("ssh-keygen -qN '' -t rsa -f ca; ssh-keygen -qN '' -t ed25519 -f other");
    let ca = site.read("ca.pub");
    let other = site.read("other.pub");
    let trusted = format!("@cert-authority [10.78.*]:2222 {ca}");

    certify(&format!("-h -n {address}"));
    knowing(&trusted).exits(0);
    knowing(&format!("@cert-authority 10.78.* {ca}")).exits(0);
    site.configure("CASignatureAlgorithms -rsa*");
    knowing(&trusted).exits(4).fails("w1", &["CASignatureAlgorithms"]);
    site.configure("HostKeyAlgorithms rsa-sha2-512\nRequiredRSASize 8192");
    let rsa = site.on("w1", "ssh-keygen -qN '' -t rsa -f /etc/ssh/rsa; cat /etc/ssh/rsa.pub");
    site.sshd("w1", "Port 22\nPort 2222\nHostKey /etc/ssh/ssh_host_ed25519_key\nHostKey /etc/ssh/rsa\nHostCertificate /etc/ssh/cert.pub");
    knowing(&format!("* {rsa}")).exits(4).fails("w1", &["RequiredRSASize is 8192"]);
    site.configure("");
    knowing(&format!("@cert-authority * {other}"))
        .exits(4)
        .fails("w1", &["not in known_hosts", "unknown authority"]);
    knowing(&format!("@cert-authority *,!*{address}* {ca}"))
        .exits(4)
        .fails("w1", &["not in known_hosts"]);
    knowing(&format!("{trusted}@revoked * {ca}"))
        .exits(4)
        .fails("w1", &["certificate authority", "revoked at", "known_hosts:2"]);
    knowing(&format!("{trusted}@revoked * {key}")).exits(4).fails("w1", &["is revoked"]);
    for (flags, fault) in
        [("-h -n elsewhere", "is for elsewhere"), ("-h -V -2d:-1d", "has expired")]
    {
        certify(flags);
        knowing(&trusted).exits(4).fails("w1", &[fault]);
    }
    knowing(&format!("{trusted}[10.78.?.*]:2222 {key}")).exits(0);

    knowing(&format!("[{address}]:2223 {key}")).exits(4).fails("w1", &["not in known_hosts"]);
    knowing(&format!("{address} {key}\n[{address}]:2222 {other}"))
        .exits(4)
        .fails("w1", &["has changed"]);
    site.write("hashed", &format!("[{address}]:2222 {key}\n"));
    site.sh("ssh-keygen -qHf hashed");
    knowing(&site.read("hashed")).exits(0);
}

#[test]
fn smoke_an_unknown_key_is_asked_about_on_a_terminal() {
    let site = Site::for_logins(&["w1"]);
    site.write(".ssh/known_hosts", "");
    let fingerprint =
        site.on("w1", "ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key.pub | cut -d' ' -f2");
    let (code, shown) = site.converse("exec w1 -m ping", &[("fingerprint) ", "no")]);
    assert!(code == 4 && shown.contains(&fingerprint) && shown.contains("accept-new"), "{shown}");
    assert_eq!(site.converse("exec w1 -m ping --ssh-extra-args=-oBatchMode=yes", &[]).0, 4);
    assert_eq!(site.converse("exec w1 -m ping --check", &[("fingerprint) ", &fingerprint)]).0, 0);
    assert_eq!(site.read(".ssh/known_hosts"), "");
    assert_eq!(site.converse("exec w1 -m ping", &[("fingerprint) ", "yes")]).0, 0);
    site.shell("w1", "true", "").exits(0);
}
