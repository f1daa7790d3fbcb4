//! Who owns the CNI folders of a new worker.
//!
//! Cilium's init containers run as root without `CAP_DAC_OVERRIDE`, so they can write only to
//! folders that root owns.

use anyhow::{Result, ensure};
use muster_inventory::HostVars;

use crate::layout::context::LayoutContext;
use crate::layout::peer::Peer;
use crate::paths::CNI_DIR;
use crate::settings::Read;

pub(super) struct CniOwners {
    /// The owner of `/opt/cni/bin`.
    pub binaries: String,
    /// The owner of `/etc/cni/net.d`.
    pub config: String,
}

impl CniOwners {
    pub fn choose(context: LayoutContext<'_>, peers: &[&Peer]) -> Result<Self> {
        let addons = context.view.addons();
        // Look for Cilium's DaemonSet too, because an inventory may call the plugin `custom_cni`.
        let runs_cilium = addons.is_some_and(|addons| addons.daemon_sets.contains_key("cilium"));
        let is_owned_by_root = |peer: &&Peer| peer.worker.installation.has("cni-owned-by-root");
        let root_on_peers = (!peers.is_empty()).then(|| peers.iter().all(is_owned_by_root));
        Self::decide(context.vars, runs_cilium || context.vars.has_cilium()?, root_on_peers)
    }

    /// `root_on_peers` says whether root owns the CNI binaries on all the existing nodes that were
    /// read. It is `None` if none could be read.
    fn decide(vars: &HostVars, has_cilium: bool, root_on_peers: Option<bool>) -> Result<Self> {
        let defaults_to_root = has_cilium || root_on_peers == Some(true);
        let owner = |variable, inputs: &[&str]| match defaults_to_root && !vars.sets_any(inputs) {
            true => Ok("root".to_owned()),
            false => vars.required::<String>(variable),
        };
        let binaries = owner("cni_bin_owner", &["cni_bin_owner", "kube_owner"])?;
        // If existing nodes work with another owner than root, Cilium runs privileged and can write
        // anyway.
        let is_writable = binaries == "root" || root_on_peers == Some(false);
        let variable =
            if vars.sets_any(&["cni_bin_owner"]) { "cni_bin_owner" } else { "kube_owner" };
        ensure!(
            !has_cilium || is_writable || vars.or_default("ignore_assert_errors")?,
            "{} is {binaries}, and Cilium can write to {CNI_DIR} only if root owns it; set it to \
             root",
            vars.name_with_origin(variable)
        );
        Ok(Self { binaries, config: owner("kube_owner", &["kube_owner"])? })
    }
}

#[cfg(test)]
mod tests {
    use muster_inventory::parse_yaml_map;
    use serde_json::json;

    use super::*;
    use crate::testing::vars;

    #[test]
    fn cilium_gets_root_owned_folders_or_the_join_is_refused() {
        let defaults = parse_yaml_map(include_str!("defaults.yml"), "defaults").unwrap();
        for (stated, has_cilium, root_on_peers, expected) in [
            (json!({}), false, None, "kube kube"),
            (json!({}), false, Some(false), "kube kube"),
            (json!({}), false, Some(true), "root root"),
            (json!({}), true, None, "root root"),
            (json!({}), true, Some(false), "root root"),
            (json!({"kube_owner": "kube"}), false, Some(true), "kube kube"),
            (json!({"kube_owner": "root"}), true, None, "root root"),
            (json!({"kube_owner": "kube", "cni_bin_owner": "root"}), true, None, "root kube"),
            (json!({"kube_owner": "kube"}), true, Some(false), "kube kube"),
            (json!({"kube_owner": "kube"}), true, Some(true), "kube_owner ("),
            (json!({"cni_bin_owner": "kube"}), true, None, "cni_bin_owner ("),
        ] {
            let vars = vars(stated.clone()).with_defaults(defaults.clone());
            let found = match CniOwners::decide(&vars, has_cilium, root_on_peers) {
                Ok(owners) => format!("{} {}", owners.binaries, owners.config),
                Err(error) => error.to_string(),
            };
            assert!(found.starts_with(expected), "{stated}: {found}");
        }
    }
}
