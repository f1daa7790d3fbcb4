//! The changes that one worker needs.

use muster_cluster_node::direct::Setup;
use muster_cluster_node::labels_and_taints::LabelTaintDiff;
use muster_cluster_node::layout::{Blueprint, WorkerSpec};
use url::Url;

use super::fix_drift::DriftRepair;
use crate::observe::{HostChecks, Worker};
use crate::steps::{BinaryPlan, Conversion, Issuance, JoinRequest, KubeletAccess};

pub struct Plan {
    pub worker: Worker,
    pub issuance: Option<Issuance>,
    pub join: Option<Join>,
    pub repair: Option<DriftRepair>,
}

pub struct Join {
    pub spec: WorkerSpec,
    pub host_checks: HostChecks,
    /// The URL at which the worker reaches the API server to join.
    pub api_url: Url,
    pub binary_plan: BinaryPlan,
    pub blueprint: Blueprint,
    /// The labels and taints that its Node will not have when it registers.
    pub labels_and_taints: LabelTaintDiff,
    /// `Some` if it joins without kubeadm.
    pub direct: Option<Setup>,
    /// `Some` if it is to be an OpenYurt node.
    pub conversion: Option<Conversion>,
    pub kubelet_access: KubeletAccess,
}

impl Join {
    pub fn request(&self) -> JoinRequest<'_> {
        let Self { spec, blueprint, host_checks, api_url, direct, .. } = self;
        JoinRequest { spec, blueprint, host_checks, api_url, direct: direct.as_ref() }
    }
}
