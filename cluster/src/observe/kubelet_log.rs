//! Adding the kubelet's errors to the failure of a change to a node in service.

use anyhow::{Result, anyhow};
use muster_cluster_node::diagnosis::kubelet_errors;
use muster_runner::Host;
use muster_tasks::{Script, Unreachable};

/// If a wait for the kubelet failed, appends the errors from the kubelet's log to the error.
pub async fn with_kubelet_log(host: &Host, waited: Result<()>) -> Result<()> {
    const READ_LOG: &str =
        "field log; journalctl -q --no-pager -o cat -n 2000 -u kubelet --since -15min";
    let error = match waited {
        Err(error) if !error.is::<Unreachable>() => error,
        other => return other,
    };
    let found = host.target.read(Script::new(READ_LOG)).await.unwrap_or_default();
    match kubelet_errors(&found.text("log")).as_slice() {
        [] => Err(error),
        lines => Err(anyhow!(
            "{error:#}\nthe kubelet says (journalctl -u kubelet):\n  {}",
            lines.join("\n  ")
        )),
    }
}
