//! How the releases differ in what they print.
