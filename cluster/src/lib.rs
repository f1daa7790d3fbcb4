//! Internal to muster: a Kubernetes node's life, as phases made of tasks.
