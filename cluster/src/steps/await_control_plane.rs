//! Waiting until a host's control plane is up, and will stay up.

use std::time::Duration;

use anyhow::Result;
use muster_cluster_node::upgrade::COMPONENTS;
use muster_runner::{Host, Stopped};
use muster_tasks::Script;

use crate::observe::control_plane::check_api_server;
use crate::wait::until;

/// A kubelet that has run for this long without restarting the static pods will not do so.
const QUIET_SECONDS: u32 = 15;

pub async fn await_control_plane(host: &Host, time_limit: Duration) -> Result<(), Stopped> {
    if host.run.gate().pass().is_none() {
        return Ok(());
    }
    host.read_only_task("wait for its control plane", control_plane_settles(host, time_limit)).await
}

pub async fn control_plane_settles(host: &Host, time_limit: Duration) -> Result<()> {
    let has_settled = async || {
        let script = Script::new(include_str!("await_control_plane.sh"))
            .var("QUIET_SECONDS", QUIET_SECONDS)
            .args(COMPONENTS);
        host.target.read(script).await?;
        check_api_server(host).await
    };
    until(host, time_limit, "its API server to stay up", has_settled).await
}
