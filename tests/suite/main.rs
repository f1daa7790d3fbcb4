//! Tests of the binary and the libraries together that need no lab.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod certificates;
mod conformance;
mod examples;
mod files;
mod inventory;
mod local;
mod scale_input;
mod shell;
mod support;
mod vault;
