//! Whether the API server can reach a new worker's kubelet, as `kubectl logs` and `exec` need.
//!
//! A Node is Ready without that, and a firewall that closes the port usually stops the pod
//! network's traffic too.

use std::time::Duration;

use anyhow::{Result, anyhow};
use muster_cluster_node::settings::Read;
use muster_events::Status;
use muster_runner::Stopped;

use super::context::StepContext;
use crate::observe::Worker;
use crate::wait::until;

const TASK: &str = "have the API server call the kubelet";
pub const FIREWALL_REMEDY: &str = "Open port 10250 and the pod network's ports in its firewall \
                      (firewalld, ufw, a security group). If it is behind NAT, set \
                      muster_kubelet_reachable: false";

/// Whether the API server has to reach a worker's kubelet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KubeletAccess {
    Required,
    /// The default for a direct join, which is for machines outside the cluster's network. These
    /// often accept no incoming connections.
    Optional,
    NotExpected,
}

impl KubeletAccess {
    pub fn of(worker: &Worker) -> Result<Self> {
        let is_edge = worker.vars.filled("muster_node_type")?.as_deref() == Some("edge");
        Ok(match worker.vars.get("muster_kubelet_reachable")? {
            Some(true) => Self::Required,
            Some(false) => Self::NotExpected,
            None if is_edge => Self::NotExpected,
            None if worker.is_direct() => Self::Optional,
            None => Self::Required,
        })
    }
}

/// Has the API server call the kubelet, once the Node is Ready. A failure leaves the join
/// unfinished, so the next run checks again.
pub async fn confirm_kubelet_access(
    context: StepContext<'_>,
    worker: &Worker,
    access: KubeletAccess,
) -> Result<(), Stopped> {
    // A kubelet that has just started may not listen yet.
    let timeout = match access {
        _ if context.run.gate().pass().is_none() => return Ok(()),
        KubeletAccess::NotExpected => return Ok(()),
        KubeletAccess::Optional => Duration::from_secs(1),
        KubeletAccess::Required => Duration::from_secs(12),
    };
    let host = &worker.host;
    let started = host.begin(TASK);
    // Only a network failure is retried, so any other error is returned inside `Ok`.
    let call = async || match context.snapshot.cluster.api.reach_kubelet(&worker.name).await {
        Err(error) if is_network_failure(&error.to_string()) => Err(error),
        answer => Ok(answer),
    };
    let warning = match until(host, timeout, "the API server to reach port 10250", call).await {
        Ok(Ok(())) => None,
        Ok(Err(error)) => Some(format!("`kubectl logs` and `exec` may not work for it: {error:#}")),
        Err(error) => {
            let error = anyhow!(
                "the API server cannot reach its kubelet, so `kubectl logs` and `exec` will \
                 fail: {}. {FIREWALL_REMEDY}",
                error.root_cause()
            );
            if access == KubeletAccess::Required {
                return Err(host.fail(TASK, &error, started.elapsed()));
            }
            Some(error.to_string())
        }
    };
    let status = if warning.is_some() { Status::Ignored } else { Status::Ok };
    host.report(TASK, status, Vec::from_iter(warning), started.elapsed());
    Ok(())
}

/// Whether the error is a network failure, as opposed to a certificate that the API server
/// distrusts, or a caller that may not use `nodes/proxy`.
fn is_network_failure(message: &str) -> bool {
    ["dial tcp", "dialing", "i/o timeout", "no answer in"]
        .iter()
        .any(|marker| message.contains(marker))
}
