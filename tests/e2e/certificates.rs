//! etcd client certificates.

use crate::support::{Site, WITH_CERTIFICATES, wait_for_days_left_to_drop};

const FOLDER: &str = "/etc/ssl/etcd/ssl";

/// Installs on w1 a certificate and key that openssl made on cp1, as kubespray's script does.
fn install_certificate(site: &Site, signing: &str) {
    let make = format!(
        "cd $(mktemp -d) && cp {FOLDER}/ca.pem . && openssl genrsa -traditional \
             -out node-w1-key.pem 2048 &&
         openssl req -x509 -key node-w1-key.pem -subj /CN=etcd-node-w1 -out node-w1.pem \
             -addext basicConstraints=CA:FALSE {signing} &&
         tar -c . | base64 && rm -r \"$PWD\""
    );
    site.on_with_stdin("w1", &format!("base64 -d | tar -x -C {FOLDER}"), &site.on("cp1", &make));
}

#[test]
fn smoke_a_good_certificate_is_kept_and_a_bad_one_replaced() {
    let site = Site::new(&["w1"]);
    site.scale(&[]).exits(0);
    assert!(!site.succeeds_on("w1", "ls /etc/ssl/etcd"), "Calico's default needs none");
    let services = || site.invocation_ids("w1");
    let started = services();

    site.scale(&["-e", "kube_network_plugin=flannel", "-e", "muster_etcd_client_certs=never"])
        .exits(0)
        .changes_nothing();
    site.scale(&["-e", "kube_network_plugin=flannel", "-e", "certificates_duration=400"]).exits(0);
    assert!(site.etcd_accepts("w1"));
    assert_eq!(
        site.on(
            "w1",
            &format!(
                "cd {FOLDER} && stat -c '%a %n' . * && openssl x509 -noout -subject -in node-w1.pem"
            )
        ),
        "700 .\n644 ca.pem\n600 node-w1-key.pem\n644 node-w1.pem\nsubject=CN = etcd-node-w1"
    );
    let is_valid_for = |days: u32| {
        site.succeeds_on(
            "w1",
            &format!("openssl x509 -checkend {} -in {FOLDER}/node-w1.pem", days * 86_400),
        )
    };
    assert!(is_valid_for(399) && !is_valid_for(401));

    let by_ca = format!("-CA {FOLDER}/ca.pem -CAkey {FOLDER}/ca-key.pem");
    install_certificate(
        &site,
        &format!("{by_ca} -days 36500 -addext extendedKeyUsage=clientAuth,serverAuth"),
    );
    let before = site.fingerprint("w1");
    site.scale(&[WITH_CERTIFICATES]).exits(0).changes_nothing();
    assert_eq!(site.fingerprint("w1"), before);

    let assert_replaced = |reason: &str| {
        site.scale(&[WITH_CERTIFICATES]).exits(0).prints(reason);
        assert!(site.etcd_accepts("w1") && is_valid_for(3650), "{reason}");
    };
    install_certificate(&site, &format!("{by_ca} -days 29"));
    wait_for_days_left_to_drop();
    assert_replaced("28 days left");
    for (signing, reason) in [
        ("-days 999".to_owned(), "another CA signed it"),
        (
            format!("{by_ca} -days 999 -addext extendedKeyUsage=serverAuth"),
            "not for client authentication",
        ),
        (format!("{by_ca} -days 999 -sha1"), "SHA-1"),
    ] {
        install_certificate(&site, &signing);
        assert!(!site.etcd_accepts("w1"), "etcd itself accepts one where {reason}");
        assert_replaced(reason);
    }
    for (damage, reason) in [
        ("openssl genrsa -out node-w1-key.pem 2048", "does not match its key"),
        ("rm node-w1-key.pem", "its key is missing"),
        ("truncate -s 300 node-w1.pem", "damaged"),
        ("echo >ca.pem", "update /etc/ssl/etcd/ssl/ca.pem"),
    ] {
        site.on("w1", &format!("cd {FOLDER} && {damage}"));
        assert_replaced(reason);
    }

    let expiry =
        |host, file| site.on(host, &format!("openssl x509 -noout -enddate -in {FOLDER}/{file}"));
    assert_eq!(expiry("w1", "node-w1.pem"), expiry("cp1", "ca.pem"));
    assert!(!site.succeeds_on("cp1", "find /etc /tmp /root -name '*w1*' | grep ."));
    assert_eq!(services(), started);
}
