//! Internal to muster: the events that a run emits.
