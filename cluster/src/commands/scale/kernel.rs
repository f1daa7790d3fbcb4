//! Checking a joining host's kernel.

use anyhow::Result;
use muster_cluster_api::Version;
use muster_cluster_node::desired::DesiredState;
use muster_cluster_node::kernel::{IPTABLES_MODULES, IPVS_MODULES, is_older, needed_modules};
use muster_cluster_node::settings::Read;
use muster_tasks::Script;

use crate::observe::{Cluster, Worker};

/// Lists why containers or Services would not work with the host's kernel. `has_static_proxy` is
/// whether the host is to run kube-proxy as a static pod.
pub async fn kernel_errors(
    worker: &Worker,
    desired: &DesiredState,
    cluster: &Cluster,
    has_static_proxy: bool,
) -> Result<Vec<String>> {
    const OLDEST_FOR_NFTABLES: Version = Version(5, 13, 0);
    if desired.vars.or_default("ignore_assert_errors")? {
        return Ok(Vec::new());
    }
    let schedulers: Vec<String> = desired.vars.or_default("kube_proxy_ipvs_modules")?;
    let mut candidates =
        [&["overlay", "br_netfilter", "nf_tables"][..], &IPTABLES_MODULES, &IPVS_MODULES].concat();
    candidates.extend(schedulers.iter().map(String::as_str));
    let probe = Script::new(include_str!("kernel.sh")).args(candidates);
    let missing = worker.host.target.read(probe).await?.words("missing");
    let is_old = is_older(&worker.facts, OLDEST_FOR_NFTABLES);
    if missing.is_empty() && !is_old {
        return Ok(Vec::new());
    }
    // The add-ons are read only now, so that a host which lacks nothing causes no API request.
    let mut addons = cluster.api.addons().await?;
    if has_static_proxy {
        addons.proxy_mode.get_or_insert("iptables".into());
    }
    let kernel = &worker.facts.kernel;
    let mut errors = Vec::new();
    if is_old && addons.proxy_mode.as_deref() == Some("nftables") {
        errors.push(format!(
            "its kernel is {kernel}, and kube-proxy's nftables mode needs {OLDEST_FOR_NFTABLES}"
        ));
    }
    let snapshotter = desired.containerd.snapshotter.as_deref();
    for (component, mut modules) in needed_modules(&addons, snapshotter, &schedulers) {
        modules.retain(|module| missing.iter().any(|name| name == module));
        if !modules.is_empty() {
            errors.push(format!(
                "its kernel, {kernel}, cannot load {}, which {component} needs. Install that \
                 kernel's modules (kernel-modules-extra, linux-modules-extra), or allow them in \
                 /etc/modprobe.d",
                modules.join(", ")
            ));
        }
    }
    Ok(errors)
}
