//! Helpers shared by this crate's unit tests.

use proptest::test_runner::{Config as TestConfig, RngSeed};

/// A proptest configuration with a fixed seed, so that every run tries the same cases.
pub(crate) fn seeded(cases: u32) -> TestConfig {
    TestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..TestConfig::default()
    }
}
