//! The options of `muster spread`.

use std::path::PathBuf;
use std::time::Duration;

use crate::shares::Destination;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SpreadAction {
    Apply,
    Status,
    Delete,
}

pub struct SpreadOptions {
    pub action: SpreadAction,
    pub files: Vec<PathBuf>,
    pub kubeconfig: Option<PathBuf>,
    pub destinations: Vec<Destination>,
    pub name: Option<String>,
    pub namespace: Option<String>,
    pub replicas: Option<u32>,
    /// With `--dns`, CoreDNS's ConfigMap.
    pub corefile: Option<String>,
    /// How long a pod may be unschedulable.
    pub unschedulable_timeout: Duration,
    pub timeout: Duration,
}
