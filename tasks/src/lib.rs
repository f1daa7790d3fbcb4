//! Internal to muster: what can be done to one host.
