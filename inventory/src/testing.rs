//! Helpers shared by this crate's unit tests.

use muster_values::vault::{DEFAULT_VAULT_ID, Keyring, VaultKey};
use proptest::test_runner::{Config as TestConfig, RngSeed};
use secrecy::SecretString;
use tempfile::TempDir;

use crate::{Config, Inventory, Loader};

/// A proptest configuration with a fixed seed, so that every run tries the same cases.
pub(crate) fn seeded(cases: u32) -> TestConfig {
    TestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..TestConfig::default()
    }
}

/// Writes `files` (paths and contents) to a temporary folder and loads the one named `hosts` as an
/// inventory. The vault password is `secret`.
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
    let sources = [folder.path().join("hosts").display().to_string()];
    (Inventory::load(loader, &sources, None).unwrap(), folder)
}

pub(crate) fn vault_key() -> VaultKey {
    VaultKey { id: DEFAULT_VAULT_ID.into(), password: SecretString::from("secret").into() }
}
