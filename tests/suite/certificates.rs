//! Certificates that muster drafts, verified with OpenSSL.

use std::path::Path;
use std::process::Command;
use std::time::{SystemTime, UNIX_EPOCH};

use muster_tasks::Gate;
use muster_tasks::certs::{self, Certificate, DAY, Draft, Pair, Request, client_certificate_error};

use crate::local;

fn openssl(folder: &Path, args: &str) -> String {
    let output =
        Command::new("openssl").args(args.split(' ')).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{args}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn make_ca(folder: &Path, key: &str, days: u32) -> Certificate {
    // The subject repeats attributes, because a library that rebuilds names would lose them.
    openssl(
        folder,
        &format!(
            "req -x509 -nodes -newkey {key} -keyout ca.key -out ca.pem -days {days} -subj /DC=a/DC=b/OU=c/OU=d/CN=ca"
        ),
    );
    Certificate::all_in(&std::fs::read(folder.join("ca.pem")).unwrap()).unwrap().remove(0)
}

fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() as i64
}

#[tokio::test]
async fn rsa_and_ecdsa_authorities_issue_client_certificates_that_expire_with_them() {
    let target = local::host(Gate::Open).target;
    let permit = local::permit();
    for (key, ca_days) in [("rsa:2048", 36_000), ("ec -pkeyopt ec_paramgen_curve:P-256", 100)] {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path();
        let path = |name| folder.join(name).to_str().unwrap().to_owned();
        let ca = [make_ca(folder, key, ca_days)];
        let pair = Pair { certificate: path("ssl/w1.pem"), key: path("ssl/w1-key.pem") };

        let request = pair.request(&target, permit, 2048).await.unwrap();
        let now = now();
        let draft =
            Draft::client(&ca[0], &request.public_key, "etcd-node-w1", now, 36_500).unwrap();
        let issued = certs::sign(&target, permit, &path("ca.key"), draft).await.unwrap();
        pair.install(&target, permit, &issued.to_pem()).await.unwrap();

        openssl(folder, "verify -CAfile ca.pem -purpose sslclient ssl/w1.pem");
        let purposes = openssl(folder, "x509 -in ssl/w1.pem -noout -purpose");
        assert!(purposes.contains("SSL server : No") && purposes.contains("SSL client CA : No"));
        assert_eq!((issued.not_before, issued.not_after), (now - 300, ca[0].not_after));

        let state = pair.inspect(&target).await.unwrap();
        let chain = state.chain.unwrap().unwrap();
        let key = state.public_key;
        let error_at = |time| client_certificate_error(&chain, key.as_deref(), &ca, time);
        assert_eq!(error_at(now), None);
        assert_eq!(error_at(now - DAY), Some("it is not valid yet"));
        assert_eq!(error_at(ca[0].not_after + 1), Some("it has expired"));
    }
}

#[tokio::test]
async fn a_key_that_is_not_the_authority_s_signs_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let ca = make_ca(folder.path(), "rsa:2048", 10);
    openssl(folder.path(), "genrsa -out other.key 2048");
    let draft = Draft::client(&ca, &ca.public_key, "w1", now(), 1).unwrap();
    let other = folder.path().join("other.key");
    let signed = certs::sign(
        &local::host(Gate::Open).target,
        local::permit(),
        other.to_str().unwrap(),
        draft,
    )
    .await;
    assert!(signed.unwrap_err().to_string().contains("does not verify"));
    assert!(Draft::client(&ca, &ca.public_key, "w1", now() + 11 * DAY, 1).is_err());
}

#[test]
fn a_request_shows_every_name_that_it_asks_for() {
    let folder = tempfile::tempdir().unwrap();
    let request_for = |subject: &str, names: &str| {
        let args = format!(
            "req -new -nodes -newkey rsa:2048 -keyout key -subj {subject} -addext subjectAltName={names}"
        );
        Request::parse(openssl(folder.path(), &args).as_bytes()).unwrap()
    };
    let plain = request_for("/O=system:nodes/CN=w1", "DNS:w1,IP:192.0.2.1,IP:2001:db8::1");
    assert_eq!(
        (plain.dns_names, plain.addresses.len(), plain.other_names),
        (vec!["w1".to_owned()], 2, false)
    );
    assert!(request_for("/CN=w1", "DNS:w1,URI:spiffe://example.com").other_names);
    assert!(request_for("/CN=w1/CN=w2", "DNS:w1").other_names);
}
