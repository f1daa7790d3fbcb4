#![expect(deprecated)]

use age::secrecy::ExposeSecret;
use aws_lc_rs::digest::{SHA256, digest};
use muster_cluster_node::control_plane::{HostFile, HostFiles};
use serde_json::json;

use super::*;

const ENTRY: &str = "etcd/snapshot.db";

fn key_pair() -> (Recipients, Identities) {
    let key = age::x25519::Identity::generate();
    let identities = Identities::parse(key.to_string().expose_secret(), &|| panic!("it asked"));
    (Recipients::parse(&[key.to_public().to_string()]).unwrap(), identities.unwrap())
}

/// Bytes that do not compress, so that the file has several of age's chunks.
fn snapshot() -> Vec<u8> {
    (0..5000_u32)
        .flat_map(|number| digest(&SHA256, &number.to_be_bytes()).as_ref().to_vec())
        .collect()
}

fn manifest(format: u32) -> Manifest {
    let sha256 = hex::encode(digest(&SHA256, &snapshot()));
    serde_json::from_value(json!({
        "format": format, "created": "", "muster_version": "", "cluster_name": "lab",
        "kubernetes_version": "", "endpoint": "", "ca_pin": "", "control_plane": [],
        "etcd": [{ "name": "etcd", "revision": 1, "members": [] }],
        "large_files": { ENTRY: { "bytes": snapshot().len(), "sha256": sha256 } },
        "kubeadm": { "cluster_configuration": "", "kubelet_configuration": "", "cluster_info": "" },
    }))
    .unwrap()
}

async fn write(recipients: &Recipients, format: u32, content: &[u8]) -> anyhow::Result<Vec<u8>> {
    let manifest = manifest(format);
    let mut writer = ArchiveWriter::start(Vec::new(), recipients, &manifest, 0)?;
    let path = format!("/etc/{}/ca.key", "long".repeat(40));
    writer.add_host("cp1", &HostFiles([(path, HostFile::private("the key".into()))].into()))?;
    let chunk =
        async |at: u64| Ok(content.iter().skip(at as usize).take(70_001).copied().collect());
    writer.add_large((ENTRY, 0o600), &manifest.large_files[ENTRY], chunk).await?;
    writer.finish()
}

fn error_of(bytes: &[u8], identities: &Identities) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    format!("{:#}", Archive::open(file.path(), identities).err().unwrap())
}

#[tokio::test]
async fn what_is_written_is_read_back() {
    let (recipients, identities) = key_pair();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, write(&recipients, FORMAT, &snapshot()).await.unwrap()).unwrap();
    let archive = Archive::open(file.path(), &identities).unwrap();
    let key = &archive.hosts["cp1"].0[&format!("/etc/{}/ca.key", "long".repeat(40))];
    assert_eq!((key.content.as_slice(), key.mode), (&b"the key"[..], 0o600));
    let mut read = Vec::new();
    let take = async |chunk: &[u8]| {
        read.extend_from_slice(chunk);
        Ok(())
    };
    archive.read_large(ENTRY, take).await.unwrap();
    assert!(read == snapshot());
}

#[tokio::test]
async fn a_changed_or_missing_byte_anywhere_is_noticed() {
    let (recipients, identities) = key_pair();
    let whole = write(&recipients, FORMAT, &snapshot()).await.unwrap();
    for position in [0, 400, 70_000, whole.len() - 20, whole.len() - 1] {
        let mut changed = whole.clone();
        changed[position] ^= 1;
        for bytes in [&changed[..], &whole[..position]] {
            let error = error_of(bytes, &identities);
            assert!(error.contains("damaged"), "{position}: {error}");
        }
    }
}

#[tokio::test]
async fn another_key_a_newer_format_and_a_snapshot_that_changed_are_refused() {
    let (recipients, identities) = key_pair();
    let newer = write(&recipients, FORMAT + 1, &snapshot()).await.unwrap();
    assert!(error_of(&newer, &key_pair().1).ends_with("not encrypted to the key in --identity"));
    assert!(error_of(&newer, &identities).contains("it has format 2"));
    let changed = write(&recipients, FORMAT, &vec![0; snapshot().len()]).await;
    assert_eq!(changed.unwrap_err().to_string(), "etcd/snapshot.db was damaged on the way");
}

#[test]
fn a_key_of_the_wrong_half_is_named_and_never_quoted() {
    let key = age::x25519::Identity::generate();
    let secret = key.to_string().expose_secret().to_owned();
    let error = format!("{:#}", Recipients::parse(&[secret]).err().unwrap());
    assert_eq!(error, "recipient 1: it is a private key; give its public key");
    let error = Identities::parse(&key.to_public().to_string(), &|| panic!()).err().unwrap();
    assert_eq!(error.to_string(), "it is a public key; give its private key");
}
