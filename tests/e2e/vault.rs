//! `muster vault` and `muster inventory`, on the way to a real host.

use crate::support::{Running, Site};

#[test]
fn smoke_a_host_is_reached_at_an_address_from_an_encrypted_file() {
    let site = Site::new(&["w1"]);
    let address = site.address("w1");
    site.write("inventory.ini", "hidden");
    site.write("host_vars/hidden.yml", &format!("ansible_host: {address}"));
    site.write("password", "open sesame");
    let with_password = |words: &str| {
        let words = format!("{words} --vault-password-file password");
        site.muster(&Vec::from_iter(words.split(' ')))
    };

    assert!(with_password("vault encrypt host_vars/hidden.yml").status().unwrap().success());
    assert!(site.read("host_vars/hidden.yml").starts_with("$ANSIBLE_VAULT;"));
    let shown = with_password("inventory -i inventory.ini --host hidden").output().unwrap();
    let shown: serde_json::Value = serde_json::from_slice(&shown.stdout).unwrap();
    assert_eq!(shown["ansible_host"], address);

    let make_file = "exec hidden -i inventory.ini --json -m tempfile -a prefix=reached";
    Running::start(with_password(make_file)).finish().exits(0);
    assert!(site.succeeds_on("w1", "ls /tmp/reached*"));
}
