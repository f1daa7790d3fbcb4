//! What a worker is made of, in kubeadm's layout or kubespray's.
//!
//! A [`Blueprint`] is a list of modules. Converging it prepares a new worker; probing it finds a
//! joined one's drift.

mod blueprint;
mod containerd_change;
mod document;
mod draft;
mod formats;
mod kubeadm;
mod kubespray;
mod peer;
mod route;
mod setting_change;
mod system;

use anyhow::Result;
use muster_cluster_api::Version;
use muster_inventory::{HostVars, Map};

pub use self::blueprint::{Blueprint, JoinStage, Step};
pub use self::document::Document;
pub use self::kubespray::{custom_resolv_conf, refusals, restore_resolver};
pub use self::peer::Peer;
pub use self::route::{Route, is_local, kubelet_server};
pub use self::setting_change::SettingChange;
pub use self::system::search_path;
use crate::binaries::{Installed, Reference, with_versions};
use crate::cluster::Cluster;
use crate::containerd::{self, ConfigFiles, LiveState};
use crate::control_plane::ControlPlane;
use crate::direct;
use crate::node::{Installation, Worker};
use crate::settings::NodeSettings;
use crate::site::Site;

pub const UNITS: &str = "/etc/systemd/system";
/// The file that lists what a host had before its join, one item on each line. Its name ends in the
/// version of its format.
pub const BEFORE_JOIN: &str = "/var/lib/muster/before-join-1";
const PROXY_DROP_IN: &str = "/etc/systemd/system/containerd.service.d/http-proxy.conf";

/// What the inventory asks of one host.
pub struct DesiredState {
    /// The host's variables, with the version of every binary filled in.
    pub vars: HostVars,
    pub settings: NodeSettings,
    pub containerd: containerd::Settings,
    /// The containerd version that is about to replace the one on a joined node.
    pub upcoming_containerd: Option<Version>,
}

pub struct WorkerSpec {
    pub desired: DesiredState,
    pub route: Route,
}

/// What is known of a host that is about to join.
#[derive(Clone, Copy)]
pub struct InstallState<'a> {
    pub installed: &'a Installed,
    pub containerd: &'a LiveState,
    /// The version that is on the host, or else the one that will be installed.
    pub containerd_version: Version,
    /// The kubelet's unit and its drop-ins; empty if there is none.
    pub kubelet_unit: &'a str,
    /// Whether archives will be unpacked on the host.
    pub unpacks: bool,
    /// Whether the host downloads the binaries itself.
    pub downloads: bool,
    /// `Some` if the host joins without kubeadm.
    pub direct: Option<&'a direct::Setup>,
}

/// Everything that is needed to build a part of a blueprint.
#[derive(Clone, Copy)]
struct LayoutContext<'a> {
    site: &'a Site<'a>,
    worker: &'a Worker,
    vars: &'a HostVars,
    settings: &'a NodeSettings,
    containerd: &'a containerd::Settings,
    containerd_version: Version,
    /// `None` for a joined node.
    install_state: Option<InstallState<'a>>,
}

impl DesiredState {
    /// A joined node keeps its own pause image. A joining node gets that of `reference`, an
    /// existing node.
    pub fn read(site: &Site<'_>, worker: &Worker, reference: Option<&Reference>) -> Result<Self> {
        let vars = with_versions(&worker.vars, &site.cluster, reference)?;
        let current_image = configured_sandbox_image(site, worker);
        let known_image = match worker.is_joining() {
            true => reference.and_then(|reference| reference.installed.sandbox_image()),
            false => current_image,
        };
        let containerd = containerd::Settings::read(&vars, &site.cluster, known_image.as_deref())?;
        containerd.secrets().for_each(|secret| site.run.keep_secret(&secret));
        Ok(Self {
            settings: NodeSettings::read(&vars, site)?,
            containerd,
            vars,
            upcoming_containerd: None,
        })
    }

    fn layout_context<'a>(
        &'a self,
        site: &'a Site<'a>,
        worker: &'a Worker,
        install_state: Option<InstallState<'a>>,
    ) -> LayoutContext<'a> {
        let Self { vars, settings, containerd, upcoming_containerd } = self;
        let upcoming = install_state
            .map(|install_state| install_state.containerd_version)
            .or(*upcoming_containerd);
        let running = || worker.node(site)?.containerd;
        let containerd_version = upcoming.or_else(running).unwrap_or(Version(1, 7, 0));
        LayoutContext {
            site,
            worker,
            vars,
            settings,
            containerd,
            containerd_version,
            install_state,
        }
    }
}

/// Returns the pause image that a host's containerd is configured to use.
fn configured_sandbox_image(site: &Site<'_>, worker: &Worker) -> Option<String> {
    let host = &worker.installation;
    let path = host.containerd_config();
    let text = host.file(&path)?;
    let in_effect = || {
        let version = worker.node(site)?.containerd?;
        let files = ConfigFiles::load(&path, text, &host.containerd_imports, version).ok()?;
        containerd::sandbox_image_in(&containerd::render(&files.effective().to_value()).ok()?)
    };
    in_effect().or_else(|| containerd::sandbox_image_in(text))
}

impl WorkerSpec {
    pub async fn read(
        site: &Site<'_>,
        worker: &Worker,
        reference: Option<&Reference>,
    ) -> Result<Self> {
        let desired = DesiredState::read(site, worker, reference)?;
        let route = match site.cluster.is_kubespray() {
            true => {
                kubespray::route(desired.layout_context(site, worker, None), site.peers().await)?
            }
            false => Route::for_endpoint(site.cluster.endpoint.clone()),
        };
        Ok(Self { desired, route })
    }

    /// Without `install_state`, the blueprint is for a joined node, and holds only what may count
    /// as drift.
    pub async fn blueprint(
        &self,
        site: &Site<'_>,
        worker: &Worker,
        install_state: Option<InstallState<'_>>,
    ) -> Result<Blueprint> {
        let context = self.desired.layout_context(site, worker, install_state);
        match site.cluster.is_kubespray() {
            true => kubespray::blueprint(context, &self.route, site.peers().await),
            false => kubeadm::blueprint(context),
        }
    }
}

impl LayoutContext<'_> {
    fn is_joined(&self) -> bool {
        self.install_state.is_none()
    }

    /// Returns a file's text if the node has joined. For a joining node it returns `None`, because
    /// that node's files are written from scratch.
    fn joined_node_file(&self, path: &str) -> Option<&str> {
        self.worker.installation.file(path).filter(|_| self.is_joined())
    }
}

/// Returns default values for the variables that an inventory may leave out.
pub fn defaults(cluster: &Cluster, control_plane: Option<&ControlPlane>) -> Result<Map> {
    match &cluster.addons {
        Some(addons) => kubespray::defaults(cluster, addons, control_plane),
        None => Ok(Map::default()),
    }
}

/// Returns the paths of the files that must be read from a host to build its blueprint.
pub fn files_to_read(vars: &HostVars, cluster: &Cluster) -> Result<Vec<String>> {
    let layout_files = match cluster.is_kubespray() {
        true => kubespray::files_to_read(vars)?,
        false => Vec::from(kubeadm::FILES.map(str::to_owned)),
    };
    Ok([containerd::CONFIG, PROXY_DROP_IN]
        .map(str::to_owned)
        .into_iter()
        .chain(layout_files)
        .collect())
}

/// Returns each `--root-dir` among the kubelet's flags, in any layout.
pub fn kubelet_root_dirs(host: &Installation) -> Vec<String> {
    let files = [kubeadm::KUBELET_FLAGS, direct::FLAGS, kubespray::KUBELET_FLAGS];
    let flags = files.iter().filter_map(|path| formats::Format::Environment.read(host.file(path)?));
    let is_root = |path: &[String]| path.last().is_some_and(|flag| flag == "root-dir");
    let values = flags.flat_map(|flags| flags.0).filter(|(path, _)| is_root(path));
    values.filter_map(|(_, values)| Some(values.as_array()?.last()?.as_str()?.to_owned())).collect()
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
