//! What `backup` and `restore` make of their files and keys, with no cluster.

use std::process::Command;

use crate::served::TestServer;
use crate::support::Sandbox;

/// A backup that the first release with backups made, of a lab cluster with a stacked etcd.
const FORMAT_1: &[u8] = include_bytes!("../backups/format-1.tar.gz.age");
const IDENTITY: &str = include_str!("../backups/identity.txt");
const CHECK: &str = "restore backup.age --check --identity";

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new(&[("key", IDENTITY), ("hosts", "[kube_control_plane]\ncp1\n")]);
    sandbox.write("backup.age", FORMAT_1);
    sandbox
}

#[track_caller]
fn sh(sandbox: &Sandbox, script: &str) -> String {
    let output =
        Command::new("sh").args(["-ec", script]).current_dir(sandbox.path("")).output().unwrap();
    assert!(output.status.success(), "{script}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn a_backup_of_format_1_is_verified_and_described_with_no_inventory() {
    let sandbox = sandbox();
    let outcome = sandbox.run(&format!("{CHECK} key"));
    assert_eq!(outcome.stderr, "");
    let said = outcome.success();
    for part in [
        "the cluster kubernetes at https://10.78.1.2:6443, from 2027-01-01T",
        "Kubernetes 1.34.3, control plane on cp1",
    ] {
        assert!(said.contains(part), "{said}");
    }
    let as_saved_on_windows = format!("\u{feff}{}", IDENTITY.replace('\n', " \r\n"));
    sandbox.write("key.txt", as_saved_on_windows.as_bytes());
    assert_eq!(sandbox.run(&format!("{CHECK} key.txt")).success(), said);
    assert_eq!(
        sh(&sandbox, "ls -A . ../tmp ../home"),
        ".:\nbackup.age\nhosts\nkey\nkey.txt\n\n../home:\n\n../tmp:\n"
    );
}

#[test]
fn a_backup_that_age_has_encrypted_again_opens_with_each_kind_of_ssh_key() {
    let sandbox = sandbox();
    sh(
        &sandbox,
        "ssh-keygen -q -t ed25519 -N '' -f plain; ssh-keygen -q -t rsa -b 2048 -N '' -f rsa
        ssh-keygen -q -t ed25519 -a 1 -N 'open sesame' -f locked; ssh-keygen -q -t ecdsa -N '' -f ecdsa
        age -d -i key backup.age | age -R plain.pub -R rsa.pub -R locked.pub >new; mv new backup.age",
    );
    for key in ["plain", "rsa"] {
        assert!(sandbox.run(&format!("{CHECK} {key}")).success().contains("The backup is whole"));
    }
    // With no terminal of its own, muster reads the passphrase from its input.
    let with_passphrase = |passphrase: &str| {
        sh(
            &sandbox,
            &format!(
                "echo {passphrase} | setsid -w '{}' {CHECK} locked 2>&1 || true",
                env!("CARGO_BIN_EXE_muster")
            ),
        )
    };
    assert!(with_passphrase("open sesame").contains("The backup is whole"));
    assert!(with_passphrase("open barley").contains("--identity locked: the passphrase is wrong"));
    sandbox.run(&format!("{CHECK} ecdsa")).assert_fails(1, "age takes only ssh-ed25519");
    sandbox.run(&format!("{CHECK} plain.pub")).assert_fails(1, "it is a public key");
}

#[test]
fn bad_flags_of_a_backup_are_refused_before_any_host_is_contacted() {
    let sandbox = sandbox();
    sh(&sandbox, "age-keygen -y key >key.pub; printf '# ours\\nage1short\\n' >keys");
    for (flags, message) in [
        ("-o new.age -r key", "key:3: it is a private key"),
        ("-o new.age -r keys", "keys:2: it is neither a file nor a whole public key"),
        ("-o new.age -r key.pub -r missing.pub", "recipient 2: it is neither a file"),
        ("-o hosts -r key.pub", "hosts exists and is no backup"),
        ("-o new.age -r key.pub --keep 3", "--keep needs a folder"),
    ] {
        let outcome = sandbox.run(&format!("backup -i hosts {flags}"));
        let said = outcome.stdout + &outcome.stderr;
        assert!(outcome.code == Some(1) && said.contains(message), "{flags}: {said}");
        assert!(!said.contains("AGE-SECRET-KEY") && !said.contains("cp1"), "{said}");
    }
}

#[test]
fn a_job_that_has_made_no_backup_has_an_infinite_age() {
    let jobs = "jobs: [{name: b, command: backup, inventory: hosts, backup: {folder: kept, recipients: none}}]";
    let server = TestServer::started(jobs, " []");
    server.wait_for_end(server.launch("b", ""), "failed");
    assert!(
        server
            .request("GET /metrics", "")
            .body
            .contains("muster_backup_age_seconds{name=\"b\"} +Inf\n")
    );
}
