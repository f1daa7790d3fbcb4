//! Finding the joining workers whose kubelet the API server could not reach.

use std::collections::HashMap;
use std::net::IpAddr;

use muster_tasks::Script;

use crate::observe::Snapshot;
use crate::steps::FIREWALL_REMEDY;

/// Tests the kubelet's port at each address from a control-plane host, before anything changes.
/// Returns an error message for each address that is blocked. What cannot be tested from there is
/// left to the step `confirm_kubelet_access`.
pub async fn find_blocked(
    snapshot: &Snapshot<'_>,
    addresses: &[IpAddr],
) -> HashMap<IpAddr, String> {
    /// How many addresses are tested at once. Each takes a few processes on the control-plane host.
    const BATCH_SIZE: usize = 100;
    let mut blocked = HashMap::new();
    // With Konnectivity the API server does not dial kubelets itself.
    let has_tunnel =
        snapshot.cluster.spec.kubeadm.api_server_flag("egress-selector-config-file").is_some();
    let Some(control_plane) = snapshot.control_plane.as_ref().filter(|_| !has_tunnel) else {
        return blocked;
    };
    let host = &control_plane.host;
    for batch in addresses.chunks(BATCH_SIZE) {
        let probe =
            Script::new(include_str!("kubelet_port.sh")).args(batch.iter().map(IpAddr::to_string));
        let Ok(found) = host.target.read(probe).await else { break };
        let parse_line = |line: &str| {
            let (address, why) = line.split_once(' ')?;
            let message = format!(
                "{} cannot reach port 10250 at {address}: {why}. {FIREWALL_REMEDY}",
                host.name
            );
            Some((address.parse().ok()?, message))
        };
        blocked.extend(found.text("blocked").lines().filter_map(parse_line));
    }
    blocked
}
