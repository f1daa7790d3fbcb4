//! `muster kubeconfig`.

use std::os::unix::fs::PermissionsExt;

use crate::support::Site;

/// Runs kubectl on cp1 with `kubeconfig` and nothing else.
fn kubectl_with(site: &Site, kubeconfig: &str, args: &str) -> String {
    site.on_with_stdin(
        "cp1",
        &format!("cat >/run/made.conf && kubectl --kubeconfig /run/made.conf {args}"),
        kubeconfig,
    )
}

#[test]
fn smoke_a_kubeconfig_makes_its_holder_an_administrator_for_a_short_time() {
    let site = Site::new(&[]);
    let writes = site.api_writes();
    site.run_muster("kubeconfig --check -o made.conf").exits(0);
    assert!(!site.file("made.conf").exists() && site.api_writes() == writes);

    let written = site.run_muster("kubeconfig -o made.conf --ttl 20m --name ada").exits(0);

    assert!(!written.text.contains("client-key-data"));
    assert_eq!(site.file("made.conf").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let made = site.read("made.conf");
    assert_eq!(kubectl_with(&site, &made, "auth can-i '*' '*'"), "yes");
    assert_eq!(
        kubectl_with(&site, &made, "auth whoami -o jsonpath={.status.userInfo.username}"),
        "ada"
    );
    let lasts = |seconds: u32| {
        let certificate =
            "sed -n 's/.*client-certificate-data: //p' /run/made.conf | tr -d '\"' | base64 -d";
        site.succeeds_on("cp1", &format!("{certificate} | openssl x509 -noout -checkend {seconds}"))
    };
    assert!(lasts(10 * 60) && !lasts(21 * 60));

    site.run_muster("kubeconfig -o made.conf").exits(0);
    assert_ne!(site.read("made.conf"), made);
    site.write("mine.conf", "my clusters");
    site.run_muster("kubeconfig -o mine.conf").exits(1).prints("is not as muster made it");
    assert_eq!(site.read("mine.conf"), "my clusters");

    let printed = site.muster(&["kubeconfig", "-i", "inventory.ini"]).output().unwrap();
    let printed = String::from_utf8(printed.stdout).unwrap();
    assert_eq!(kubectl_with(&site, &printed, "auth can-i '*' '*'"), "yes");
}

#[test]
fn a_cluster_without_kubeadm_s_group_gets_a_binding_of_muster_s() {
    let site = Site::new(&[]);
    // This is how kubeadm left a cluster before 1.29, with admin.conf allowed in by other means.
    let bind = |name: &str| {
        format!(
            "create clusterrolebinding {name} --clusterrole cluster-admin --group kubeadm:cluster-admins"
        )
    };
    site.kubectl(&bind("other"));
    site.kubectl("delete clusterrolebinding kubeadm:cluster-admins");
    let outcome = site.run_muster("kubeconfig -o made.conf");
    site.kubectl(&bind("kubeadm:cluster-admins"));
    site.kubectl("delete clusterrolebinding other");

    outcome.exits(0).prints("ClusterRoleBinding muster:cluster-admins");
    let made = site.read("made.conf");
    assert_eq!(kubectl_with(&site, &made, "auth can-i '*' '*'"), "yes");
    site.kubectl("delete clusterrolebinding muster:cluster-admins");
    crate::support::eventually("its rights end", || {
        kubectl_with(&site, &made, "auth can-i '*' '*' || true") == "no"
    });
}
