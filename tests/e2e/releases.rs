//! A worker's life on each release of Kubernetes that the manual calls tested.

use crate::support::{Site, WITH_CERTIFICATES};

fn join_renew_and_remove(release: &str) {
    let site = Site::with_own_cluster(&["cp1", &format!("LAB_KUBE={release}")], &["w1"]);
    site.scale(&[WITH_CERTIFICATES]).exits(0);
    assert!(site.kubelet_of("w1").starts_with(&format!("v{release}.")));
    assert!(site.etcd_accepts("w1"));
    site.assert_runs_a_pod("w1");
    site.scale(&[WITH_CERTIFICATES]).exits(0).changes_nothing().finds_no_drift();

    let certificates = || {
        let api_server = site.on("cp1", "cat /etc/kubernetes/pki/apiserver.crt");
        let kubelet =
            site.on("w1", "openssl x509 -in /var/lib/kubelet/pki/kubelet-client-current.pem");
        [api_server, kubelet]
    };
    let before = certificates();
    site.run_muster("certs renew --all").exits(0);
    assert!(before.iter().zip(certificates()).all(|(old, new)| *old != new));
    site.assert_runs_a_pod("w1");

    site.run_muster("remove w1 --yes").exits(0);
    assert!(site.node("w1").is_none());
    site.on("w1", "test ! -e /etc/kubernetes/kubelet.conf");
}

#[test]
fn a_worker_is_joined_renewed_and_removed_on_1_29() {
    join_renew_and_remove("1.29");
}

#[test]
fn a_worker_is_joined_renewed_and_removed_on_1_30() {
    join_renew_and_remove("1.30");
}

#[test]
fn a_worker_is_joined_renewed_and_removed_on_1_31() {
    join_renew_and_remove("1.31");
}

#[test]
fn a_worker_is_joined_renewed_and_removed_on_1_32() {
    join_renew_and_remove("1.32");
}

#[test]
fn a_worker_is_joined_renewed_and_removed_on_1_33() {
    join_renew_and_remove("1.33");
}

#[test]
fn a_worker_is_joined_renewed_and_removed_on_1_34() {
    join_renew_and_remove("1.34");
}
