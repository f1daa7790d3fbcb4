//! Internal to muster: connections, become, parallelism and the event stream.
