//! The kubelet's `resolvConf`: the file that pods get their name servers from.

use muster_tasks::modules::File;

use super::resolv_conf::Settings;
use super::{dns, kubelet};
use crate::layout::document::path_of;
use crate::layout::{Document, Order, Witness};
use crate::node::Installation;
use crate::settings::Read;

const SETTING: &str = "resolvConf";

/// Whether the host asks systemd-resolved's stub, which no pod can reach.
pub(super) fn names_stub(host: &Installation) -> bool {
    let servers = Settings::read(host.file(dns::RESOLV_CONF).unwrap_or_default()).servers;
    servers.iter().any(|server| ["127.0.0.53", "127.0.0.54"].contains(&server.as_str()))
}

/// A file that the operator made for a host's kubelet. Those in `/run` describe one machine.
pub fn own_resolv_conf(host: &Installation) -> Option<String> {
    let config = kubelet::CONFIG.format.read(host.file(kubelet::CONFIG.path)?)?;
    let path = config.get(SETTING)?.as_str()?;
    let is_usual = path == dns::RESOLV_CONF
        || ["/run/", "/var/run/", "/dev/"].iter().any(|folder| path.starts_with(folder));
    (path.starts_with('/') && !is_usual).then(|| path.to_owned())
}

/// Where the inventory is silent and most members have such a file, a new worker gets it too.
/// A file that the worker has at that path stays.
pub(super) fn follow_members(
    config: &mut Document,
    order: Order<'_>,
    witnesses: &[&Witness],
) -> Option<File<'static>> {
    let is_silent = |vars: &muster_inventory::HostVars| {
        let overrides = ["kubelet_config_extra_args", "kubelet_node_config_extra_args"];
        let has_setting = |name: &&str| {
            vars.or_default::<serde_json::Value>(name).is_ok_and(|map| map.get(SETTING).is_some())
        };
        !vars.states(&["kube_resolv_conf"]) && !overrides.iter().any(has_setting)
    };
    if order.is_joined() || !is_silent(order.vars) {
        return None;
    }
    let members =
        witnesses.iter().map(|witness| &witness.worker).filter(|one| is_silent(&one.vars));
    let members: Vec<_> = members.map(|one| (own_resolv_conf(&one.installation), one)).collect();
    let is_usual = |path: &Option<String>| {
        2 * members.iter().filter(|(other, _)| other == path).count() > members.len()
    };
    let (path, member) = members.iter().find(|(path, _)| is_usual(path))?;
    let path = path.as_deref()?;
    let text = member.installation.file(path)?.to_owned();
    config.insert(path_of(SETTING), path.into());
    Some(File::edit(path, move |present| Ok(present.is_none().then(|| text.clone()))).restorable())
}
