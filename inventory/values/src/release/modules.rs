//! How the releases' modules differ.
