//! Tests of the binary and the libraries together that need no lab.

mod conformance;
mod inventory;
mod support;
mod vault;
