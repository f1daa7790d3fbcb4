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
mod network_manager;
mod network_plugin;
mod pod_resolver;
mod resolv_conf;
mod runtime;
mod text;
mod unsupported;

use std::collections::HashMap;

use anyhow::{Context, Result};
use muster_inventory::HostVars;
use muster_tasks::modules::File;

pub use api_proxy::ApiProxy;
pub use defaults::defaults;
pub use dns_restore::restore_resolver;
pub(super) use endpoint::route;
pub use pod_resolver::own_resolv_conf;
pub use unsupported::refusals;

use super::document::Document;
use super::draft::{Draft, Say, Testimony};
use super::formats::Format;
use super::{Blueprint, Moment, Order, Route, Witness, kubelet_server, system};
use crate::node::{Installation, State};

pub(super) const KUBELET_FLAGS: &str = kubelet::ENVIRONMENT.path;

/// A file that the inventory and the cluster's members decide together.
struct Paper {
    path: &'static str,
    format: Format,
    mode: u32,
    draft: fn(Order<'_>) -> Result<Draft>,
}

const PAPERS: [&Paper; 5] = [
    &kubelet::CONFIG,
    &kubelet::ENVIRONMENT,
    &kubelet::UNIT,
    &containerd::CONFIG,
    &containerd::UNIT,
];

impl Paper {
    fn settle(&self, order: Order<'_>, witnesses: &[&Witness]) -> Result<Document> {
        let draft = (self.draft)(order).with_context(|| format!("for {}", self.path))?;
        let testimonies = witnesses.iter().filter_map(|witness| witness.testimonies.get(self.path));
        Ok(draft.settle(&testimonies.collect::<Vec<_>>(), self.own(order).as_ref()))
    }

    fn own(&self, order: Order<'_>) -> Option<Document> {
        self.format.read(order.own_file(self.path)?)
    }

    fn file(&self, order: Order<'_>, wanted: &Document) -> Result<Option<File<'static>>> {
        let file = self.format.file(self.path, wanted, order.own_file(self.path))?;
        Ok(file.map(|file| file.mode(self.mode)))
    }

    /// Like [`Self::file`], and notes in `blueprint` what that changes on a joined node.
    fn noted_file(
        &self,
        blueprint: &mut Blueprint,
        order: Order<'_>,
        wanted: &Document,
    ) -> Result<Option<File<'static>>> {
        if order.is_joined() {
            let changes = self.format.setting_changes(self.path, wanted, order.own_file(self.path));
            blueprint.setting_changes.extend(changes?);
        }
        self.file(order, wanted)
    }
}

pub(super) fn has_made(host: &Installation) -> bool {
    host.file(kubelet::ENVIRONMENT.path).is_some()
}

pub(super) fn testify(
    order: Order<'_>,
    control_plane: bool,
) -> Result<HashMap<&'static str, Testimony>> {
    let mut testimonies = HashMap::new();
    for paper in PAPERS {
        if let Some(actual) = order.own_file(paper.path).and_then(|text| paper.format.read(text)) {
            let mut draft = (paper.draft)(order)?;
            // Up to 2.26 a control-plane host that has these has its own.
            for (sign, path) in kubelet::CONTROL_PLANE_S_OWN.iter().filter(|_| control_plane) {
                if actual.0.keys().any(|own| own.first().is_some_and(|key| key == sign)) {
                    draft.leave_to(Say::Host, path);
                }
            }
            testimonies.insert(paper.path, Testimony { control_plane, draft, actual });
        }
    }
    Ok(testimonies)
}

pub(super) fn files_to_read(vars: &HostVars) -> Result<Vec<String>> {
    let fixed =
        PAPERS.map(|paper| paper.path).into_iter().filter(|path| *path != containerd::CONFIG.path);
    let fixed = fixed.chain(dns::FILES).chain([runtime::BASE_SPEC, hosts_file::PATH]);
    Ok(fixed.map(str::to_owned).chain(api_proxy::files(vars)?).collect())
}

pub(super) fn blueprint(
    order: Order<'_>,
    route: &Route,
    witnesses: &[Witness],
) -> Result<Blueprint> {
    let is_other = |witness: &&Witness| witness.worker.host.name != order.worker.host.name;
    let witnesses: Vec<_> = witnesses.iter().filter(is_other).collect();
    if witnesses.is_empty() && !order.is_joined() {
        let warning = "no member's files could be read, so what the inventory leaves out is kubespray 2.31's default";
        order.site.run.warn(warning);
    }
    let mut blueprint = Blueprint::default();
    system::note_what_the_host_has(&mut blueprint, order);
    let mut config = kubelet::CONFIG.settle(order, &witnesses)?;
    let pod_resolver = pod_resolver::follow_members(&mut config, order, &witnesses);
    blueprint.kubelet = serde_json::from_value(config.to_value())
        .with_context(|| format!("a setting for {} has the wrong type", kubelet::CONFIG.path))?;

    // A machine that joins by itself keeps the name and the resolver that its cloud gives it.
    let is_unseen = order.worker.is_unseen();
    if order.ground.is_some() && !is_unseen {
        host::name_host(&mut blueprint, order)?;
    }
    hosts_file::list_hosts(&mut blueprint, order, route, &witnesses)?;
    if !is_unseen {
        dns::configure_resolver(&mut blueprint, order, &config, &witnesses)?;
    }
    if let Some(ground) = order.ground {
        blueprint.faults.extend(host::faults(order, ground));
        system::install_packages(&mut blueprint, order, ground, host::needed_packages(order)?)?;
        host::install_customary_packages(&mut blueprint, order)?;
        host::make_folders(&mut blueprint, order, &witnesses)?;
    }
    system::swap_and_selinux(&mut blueprint, order)?;
    host::prepare_kernel(&mut blueprint, order)?;
    network_plugin::prepare_host(&mut blueprint, order, route, &witnesses)?;
    runtime::start_containerd(&mut blueprint, order, &witnesses)?;
    if let Some(proxy) = &route.proxy {
        proxy.install(&mut blueprint, order)?;
    }

    let environment = kubelet::ENVIRONMENT.settle(order, &witnesses)?;
    let unit = kubelet::UNIT.settle(order, &witnesses)?;
    let files = [
        kubelet::CONFIG.noted_file(&mut blueprint, order, &config)?,
        kubelet::ENVIRONMENT.noted_file(&mut blueprint, order, &environment)?,
        kubelet::UNIT.noted_file(&mut blueprint, order, &unit)?,
        pod_resolver,
    ];
    start_kubelet(&mut blueprint, order, route, files.into_iter().flatten());
    Ok(blueprint)
}

fn start_kubelet(
    blueprint: &mut Blueprint,
    order: Order<'_>,
    route: &Route,
    files: impl Iterator<Item = File<'static>>,
) {
    const UNIT: &str = "kubelet.service";
    let inputs = [kubelet::CONFIG.path, kubelet::ENVIRONMENT.path, kubelet::UNIT.path];
    let unfinished = order.worker.state == State::Unfinished;
    let step = blueprint.step(Moment::ProgramsInstalled, "configure the kubelet").add_all(files);
    // Otherwise kubeadm starts it.
    if order.is_joined() || unfinished {
        step.running(UNIT, &inputs)
    } else {
        step.enabled(UNIT)
    };

    let present = order.worker.installation.server().filter(|_| order.is_joined());
    let is_due = |server: &&url::Url| match order.is_joined() {
        true => present.as_ref() != Some(server),
        false => unfinished || !route.doors.contains(server),
    };
    if let Some(server) = route.server.as_ref().filter(is_due) {
        let step = blueprint.step(Moment::Registered, "point the kubelet at the API server");
        step.add(kubelet_server(server)).running(UNIT, &[]);
        // A run may have ended between the edit and the restart.
        if !order.is_joined() {
            step.restarted();
        }
    }
}

#[cfg(fuzzing)]
pub(super) fn fuzz(text: &str) {
    let cluster = resolv_conf::ClusterDns::default();
    resolv_conf::without_cluster(
        &resolv_conf::with_block(text, "", &cluster),
        &cluster,
        Some(text),
    );
    let own = network_manager::own_settings(text);
    network_manager::without_cluster(
        &network_manager::with_keys(text, &[], &own, &cluster),
        &cluster,
    );
}
