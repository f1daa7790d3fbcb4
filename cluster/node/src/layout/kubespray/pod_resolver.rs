//! The kubelet's `resolvConf`: the file that pods get their name servers from.

use muster_tasks::modules::File;

use super::kubelet;
use super::resolv_conf::RESOLV_CONF;
use crate::document::{Document, path_of};
use crate::host::Installation;
use crate::layout::context::LayoutContext;
use crate::layout::peer::Peer;
use crate::settings::Read;

const SETTING: &str = "resolvConf";

/// Returns the path of the resolver file that the operator made for a host's kubelet, if there is
/// one. Files in `/run` do not count, because they describe one machine.
pub fn custom_resolv_conf(host: &Installation) -> Option<String> {
    let config = kubelet::CONFIG.format.read(host.file(kubelet::CONFIG.path)?)?;
    let path = config.get(SETTING)?.as_str()?;
    let is_standard = path == RESOLV_CONF
        || ["/run/", "/var/run/", "/dev/"].iter().any(|folder| path.starts_with(folder));
    (path.starts_with('/') && !is_standard).then(|| path.to_owned())
}

/// Gives a new worker the custom resolver file that most existing nodes have, unless the inventory
/// sets `resolvConf`. If the worker already has a file at that path, it is kept.
pub(super) fn copy_from_peers(
    config: &mut Document,
    context: LayoutContext<'_>,
    peers: &[&Peer],
) -> Option<File<'static>> {
    let is_unset = |vars: &muster_inventory::HostVars| {
        let overrides = ["kubelet_config_extra_args", "kubelet_node_config_extra_args"];
        let has_setting = |name: &&str| {
            vars.or_default::<serde_json::Value>(name).is_ok_and(|map| map.get(SETTING).is_some())
        };
        !vars.sets_any(&["kube_resolv_conf"]) && !overrides.iter().any(has_setting)
    };
    if context.is_joined() || !is_unset(context.vars) {
        return None;
    }
    let workers = peers.iter().map(|peer| &peer.worker).filter(|worker| is_unset(&worker.vars));
    let workers: Vec<_> =
        workers.map(|worker| (custom_resolv_conf(&worker.installation), worker)).collect();
    let is_majority = |path: &Option<String>| {
        2 * workers.iter().filter(|(other, _)| other == path).count() > workers.len()
    };
    let (path, worker) = workers.iter().find(|(path, _)| is_majority(path))?;
    let path = path.as_deref()?;
    let text = worker.installation.file(path)?.to_owned();
    config.insert(path_of(SETTING), path.into());
    Some(File::edit(path, move |present| Ok(present.is_none().then(|| text.clone()))).restorable())
}
