//! What a worker is made of, in kubeadm's layout or kubespray's.
//!
//! A [`Blueprint`] is a list of modules. Converging it prepares a new worker; probing it finds a
//! joined one's drift.

mod blueprint;
mod containerd_change;
mod context;
mod draft;
mod formats;
mod kubeadm;
mod kubespray;
mod package_files;
mod peer;
mod route;
mod setting_change;
mod system;

use anyhow::Result;
use muster_cluster_api::Addons;
use muster_inventory::{HostVars, Map};
use muster_tasks::Script;

pub use self::blueprint::{Blueprint, JoinStage, Step, Warning};
pub use self::context::InstallState;
use self::context::LayoutContext;
use self::kubespray::ApiProxy;
pub use self::kubespray::{
    FileEdit, ResolverRestore, custom_resolv_conf, proxy_edits, proxy_servers, refusals,
};
pub use self::peer::Peer;
pub use self::route::{Route, direct_route, kubelet_server};
pub use self::setting_change::SettingChange;
use crate::cluster::ClusterSpec;
use crate::containerd;
use crate::desired::DesiredState;
use crate::host::{Installation, ObservedHost, State};
use crate::paths::{DIRECT_FLAGS, PROXY_DROP_IN};
use crate::settings::Read;
use crate::view::ClusterView;

pub struct WorkerSpec {
    pub desired: DesiredState,
    pub route: Route,
    /// The local API proxy, if the node has one.
    proxy: Option<ApiProxy>,
}

impl WorkerSpec {
    /// `peers` matter only in kubespray's layout.
    pub fn new(
        view: &dyn ClusterView,
        worker: &ObservedHost,
        desired: DesiredState,
        peers: &[Peer],
    ) -> Result<Self> {
        let (route, proxy) = match view.spec().is_kubespray() {
            true => kubespray::route(LayoutContext::new(&desired, view, worker, None), peers)?,
            false => (Route::for_endpoint(view.spec().endpoint.clone()), None),
        };
        Ok(Self { desired, route, proxy })
    }

    /// The same for a control-plane host, which has no local proxy and uses its own API server.
    pub fn for_control_plane(self) -> Self {
        let route = Route { api_urls: Vec::new(), server: None, has_proxy: false, ..self.route };
        Self { desired: self.desired, route, proxy: None }
    }

    /// Without `install_state`, the blueprint is for a joined node, and holds only what may count
    /// as drift. `warnings` are added to even if there is an error.
    pub fn blueprint(
        &self,
        view: &dyn ClusterView,
        worker: &ObservedHost,
        peers: &[Peer],
        install_state: Option<InstallState<'_>>,
        warnings: &mut Vec<Warning>,
    ) -> Result<Blueprint> {
        let context = LayoutContext::new(&self.desired, view, worker, install_state);
        let mut blueprint = match view.spec().is_kubespray() {
            true => {
                kubespray::blueprint(context, &self.route, self.proxy.as_ref(), peers, warnings)?
            }
            false => kubeadm::blueprint(context, warnings)?,
        };
        package_files::add_step(&mut blueprint, context)?;
        Ok(blueprint)
    }
}

/// Returns default values for the variables that an inventory may leave out.
/// `api_port` is the port of the API server in use, if its host was read.
pub fn defaults(
    cluster: &ClusterSpec,
    addons: Option<&Addons>,
    api_port: Option<u16>,
) -> Result<Map> {
    match addons {
        Some(addons) => kubespray::defaults(cluster, addons, api_port),
        None => Ok(Map::default()),
    }
}

/// Returns the script that reads from a host all that its blueprint depends on.
pub fn installation_probe(vars: &HostVars, cluster: &ClusterSpec) -> Result<Script> {
    let bin_dir = vars.absolute_path("bin_dir")?;
    let mut files = Vec::from([containerd::CONFIG, PROXY_DROP_IN].map(str::to_owned));
    match cluster.is_kubespray() {
        true => files.extend(kubespray::files_to_read(vars)?),
        false => files.extend(kubeadm::FILES.map(str::to_owned)),
    }
    Ok(Installation::probe(vars, cluster, &bin_dir, files))
}

/// Returns each `--root-dir` among the kubelet's flags, in any layout.
pub fn kubelet_root_dirs(host: &Installation) -> Vec<String> {
    let files = [kubeadm::KUBELET_FLAGS, DIRECT_FLAGS, kubespray::KUBELET_FLAGS];
    let flags = files.iter().filter_map(|path| formats::Format::Environment.read(host.file(path)?));
    let is_root = |path: &[String]| path.last().is_some_and(|flag| flag == "root-dir");
    let values = flags.flat_map(|flags| flags.0).filter(|(path, _)| is_root(path));
    values.filter_map(|(_, values)| Some(values.as_array()?.last()?.as_str()?.to_owned())).collect()
}

/// Whether other nodes can copy the host's settings: it is joined, in kubespray's layout.
pub fn can_be_peer(worker: &ObservedHost) -> bool {
    worker.state == State::Joined && kubespray::is_installed_on(&worker.installation)
}

/// Compares the files of a host that [can be a peer](can_be_peer) with what the inventory asks of it.
pub fn to_peer(
    view: &dyn ClusterView,
    worker: ObservedHost,
    desired: &DesiredState,
) -> Result<Peer> {
    let control_plane = worker.is_control_plane(view);
    let context = LayoutContext::new(desired, view, &worker, None);
    let configs = kubespray::read_peer_configs(context, control_plane)?;
    Ok(Peer { worker, control_plane, configs })
}

#[cfg(fuzzing)]
pub fn fuzz(text: &str) {
    use formats::Format::{Environment, Pod, Toml, Unit, Yaml};
    use muster_tasks::modules::{SysctlOverrides, Sysctls};
    use muster_tasks::{Fields, Module};
    kubespray::fuzz(text);
    let mut sysctls = Sysctls::default();
    sysctls.reserve_ports("a.b", "1-9");
    let found =
        Fields::from([("file /etc/sysctl.conf", text), ("file /etc/sysctl.d/z.conf", text)]);
    for overrides in SysctlOverrides::of(&sysctls, None) {
        overrides.plan(&found).ok();
    }
    for format in [Yaml, Pod, Toml, Unit, Environment] {
        format.read(text).map(|document| format.write(&document).is_ok()).unwrap_or_default();
    }
}

/// A message for each variable that a joining worker has, and that muster would otherwise pass over.
pub fn refusals_for_join(vars: &HostVars, cluster: &ClusterSpec) -> Result<Vec<String>> {
    let mut messages = crate::settings::misspelt_variables(vars)?;
    messages.extend(crate::settings::unimplemented_variables(vars, cluster.is_kubespray())?);
    if cluster.is_kubespray() {
        messages.extend(refusals(vars, true)?);
    }
    Ok(messages)
}
