//! Stopping a host's kubelet and its control plane's static pods.

use anyhow::Result;
use muster_runner::Host;
use muster_tasks::{Permit, Script};

/// The pods' manifests stay, so the components start again with the kubelet.
pub async fn stop_components(host: &Host, permit: Permit, components: &[&str]) -> Result<()> {
    let script = Script::new(include_str!("stop_control_plane.sh")).args(components);
    host.target.write(permit, script).await.map(drop)
}
