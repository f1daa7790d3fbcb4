//! A worker of a cluster that kubespray built, 2.24 to 2.31.

mod api_proxy;
mod cni_owners;
mod containerd;
mod defaults;
mod dns;
mod dns_restore;
mod endpoint;
mod host;
mod hosts_file;
mod kubelet;
mod managed_file;
mod network_manager;
mod network_plugin;
mod pod_resolver;
mod proxy_servers;
mod resolv_conf;
mod runtime;
mod text;
mod unsupported;

use std::collections::HashMap;

use anyhow::{Context, Result};
use muster_inventory::HostVars;
use muster_tasks::modules::File;

pub(crate) use self::api_proxy::ApiProxy;
use self::containerd::BASE_SPEC;
pub(crate) use self::defaults::defaults;
pub use self::dns_restore::ResolverRestore;
pub(crate) use self::endpoint::route;
use self::managed_file::ManagedFile;
pub use self::pod_resolver::custom_resolv_conf;
pub use self::proxy_servers::{FileEdit, proxy_edits, proxy_servers};
pub use self::unsupported::refusals;
use super::blueprint::{Blueprint, JoinStage, Warning};
use super::context::LayoutContext;
use super::draft::{PeerConfig, SettingSource};
use super::peer::Peer;
use super::route::{Route, kubelet_server};
use super::system;
use crate::host::{Installation, State};

pub(super) const KUBELET_FLAGS: &str = kubelet::ENVIRONMENT.path;
const MANAGED_FILES: [&ManagedFile; 5] = [
    &kubelet::CONFIG,
    &kubelet::ENVIRONMENT,
    &kubelet::UNIT,
    &containerd::CONFIG,
    &containerd::UNIT,
];

pub(super) fn is_installed_on(host: &Installation) -> bool {
    host.file(kubelet::ENVIRONMENT.path).is_some()
}

pub(super) fn read_peer_configs(
    context: LayoutContext<'_>,
    control_plane: bool,
) -> Result<HashMap<&'static str, PeerConfig>> {
    let mut configs = HashMap::new();
    for file in MANAGED_FILES {
        if let Some(actual) =
            context.joined_node_file(file.path).and_then(|text| file.format.read(text))
        {
            let mut draft = (file.draft)(context)?;
            // Up to kubespray 2.26, a control-plane host has its own values for these settings, so
            // they are not copied to workers.
            for (marker, path) in kubelet::CONTROL_PLANE_SETTINGS.iter().filter(|_| control_plane) {
                if actual.0.keys().any(|setting| setting.first().is_some_and(|key| key == marker)) {
                    draft.set_source(SettingSource::Host, path);
                }
            }
            configs.insert(file.path, PeerConfig { control_plane, draft, actual });
        }
    }
    Ok(configs)
}

pub(super) fn files_to_read(vars: &HostVars) -> Result<Vec<String>> {
    let fixed = MANAGED_FILES
        .map(|file| file.path)
        .into_iter()
        .filter(|path| *path != containerd::CONFIG.path);
    let fixed = fixed.chain(dns::FILES).chain([BASE_SPEC, hosts_file::PATH]);
    Ok(fixed.map(str::to_owned).chain(api_proxy::files(vars)?).collect())
}

pub(super) fn blueprint(
    context: LayoutContext<'_>,
    route: &Route,
    proxy: Option<&ApiProxy>,
    peers: &[Peer],
    warnings: &mut Vec<Warning>,
) -> Result<Blueprint> {
    let is_other = |peer: &&Peer| peer.worker.inventory_name != context.worker.inventory_name;
    let peers: Vec<_> = peers.iter().filter(is_other).collect();
    if peers.is_empty() && !context.is_joined() {
        let warning = "no existing node's files could be read, so what the inventory leaves out is \
            kubespray 2.31's default";
        warnings.push(Warning::ForRun(warning.into()));
    }
    let mut blueprint = Blueprint::default();
    system::record_host_state(&mut blueprint, context);
    let mut config = kubelet::CONFIG.resolve(context, &peers)?;
    let pod_resolver = pod_resolver::copy_from_peers(&mut config, context, &peers);
    blueprint.kubelet = serde_json::from_value(config.to_value())
        .with_context(|| format!("a setting for {} has the wrong type", kubelet::CONFIG.path))?;

    // A machine that joins by itself from cloud-init keeps the name and the resolver that its cloud
    // gives it.
    let is_unseen = context.worker.is_placeholder();
    if context.install_state.is_some() && !is_unseen {
        host::set_hostname(&mut blueprint, context)?;
    }
    hosts_file::list_hosts(&mut blueprint, context, route, &peers)?;
    if !is_unseen {
        dns::configure_resolver(&mut blueprint, context, &config, &peers, warnings)?;
    }
    if let Some(install_state) = context.install_state {
        blueprint.errors.extend(host::preflight_errors(context, install_state));
        system::install_packages(
            &mut blueprint,
            context,
            install_state,
            host::needed_packages(context)?,
        )?;
        host::install_optional_packages(&mut blueprint, context)?;
        host::make_folders(&mut blueprint, context, &peers)?;
    }
    system::swap_and_selinux(&mut blueprint, context)?;
    host::prepare_kernel(&mut blueprint, context)?;
    network_plugin::prepare_host(&mut blueprint, context, route, &peers)?;
    runtime::start_containerd(&mut blueprint, context, &peers)?;
    if let Some(proxy) = proxy {
        proxy.install(&mut blueprint, context)?;
    }

    let environment = kubelet::ENVIRONMENT.resolve(context, &peers)?;
    let unit = kubelet::UNIT.resolve(context, &peers)?;
    let files = [
        kubelet::CONFIG.file_with_changes(&mut blueprint, context, &config)?,
        kubelet::ENVIRONMENT.file_with_changes(&mut blueprint, context, &environment)?,
        kubelet::UNIT.file_with_changes(&mut blueprint, context, &unit)?,
        pod_resolver,
    ];
    start_kubelet(&mut blueprint, context, route, files.into_iter().flatten());
    Ok(blueprint)
}

fn start_kubelet(
    blueprint: &mut Blueprint,
    context: LayoutContext<'_>,
    route: &Route,
    files: impl Iterator<Item = File<'static>>,
) {
    const UNIT: &str = "kubelet.service";
    let inputs = [kubelet::CONFIG.path, kubelet::ENVIRONMENT.path, kubelet::UNIT.path];
    let unfinished = context.worker.state == State::Unfinished;
    let step = blueprint.step(JoinStage::BinariesInstalled, "configure the kubelet").add_all(files);
    // The kubelet is started here only after an earlier join. In a new join, kubeadm starts it.
    if context.is_joined() || unfinished {
        step.running(UNIT, &inputs)
    } else {
        step.enabled(UNIT)
    };

    let present = context.worker.installation.server().filter(|_| context.is_joined());
    let needs_change = |server: &&url::Url| match context.is_joined() {
        true => present.as_ref() != Some(server),
        false => unfinished || !route.api_urls.contains(server),
    };
    if let Some(server) = route.server.as_ref().filter(needs_change) {
        let step = blueprint.step(JoinStage::Registered, "point the kubelet at the API server");
        step.add(kubelet_server(server)).running(UNIT, &[]);
        // Restart even if the file is already right, because an earlier run may have ended between
        // the edit and the restart.
        if !context.is_joined() {
            step.restarted();
        }
    }
}

#[cfg(fuzzing)]
pub(super) fn fuzz(text: &str) {
    proxy_servers::fuzz(text);
    let cluster = resolv_conf::ClusterDns::default();
    resolv_conf::without_cluster(
        &resolv_conf::with_block(text, "", &cluster),
        &cluster,
        Some(text),
    );
    let original = network_manager::original_settings(text);
    network_manager::without_cluster(
        &network_manager::with_keys(text, &[], &original, &cluster),
        &cluster,
    );
}
