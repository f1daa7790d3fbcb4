//! Shared by this crate's unit tests.

use proptest::test_runner::{Config as TestConfig, RngSeed};
use secrecy::SecretString;
use tempfile::TempDir;

use crate::{Config, DEFAULT_VAULT_ID, Inventory, Keyring, Loader, VaultKey};

/// The same cases on every run.
pub(crate) fn seeded(cases: u32) -> TestConfig {
    TestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..TestConfig::default()
    }
}

/// The inventory `hosts` among `files`, which are paths and contents. Its vault password is `secret`.
pub(crate) fn inventory(files: &[(&str, &str)]) -> (Inventory, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    for (name, content) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }
    let loader =
        Loader::new(&Config::default(), Keyring { keys: vec![vault_key()], match_ids: false })
            .unwrap();
    (
        Inventory::load(loader, &[folder.path().join("hosts").display().to_string()], None)
            .unwrap(),
        folder,
    )
}

pub(crate) fn vault_key() -> VaultKey {
    VaultKey { id: DEFAULT_VAULT_ID.into(), password: SecretString::from("secret").into() }
}
