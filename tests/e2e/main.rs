//! End-to-end tests: the real binary against the lab's hosts and clusters.
//!
//! They need root. `scripts/test` runs those named `smoke_*`, and `scripts/test --full` all.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod certificates;
mod discovery;
mod downloads;
mod joining;
mod preflight;
mod recovery;
mod ssh;
mod support;
mod systems;
