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
mod route;
mod setting_change;
mod system;
mod witness;

use anyhow::Result;
use muster_inventory::{HostVars, Map};

pub use blueprint::{Blueprint, Moment, Step};
pub use document::Document;
pub use kubespray::{own_resolv_conf, refusals, restore_resolver};
pub use route::{Route, is_local, kubelet_server};
pub use setting_change::SettingChange;
pub use system::search_path;
pub use witness::Witness;

use crate::cluster::Cluster;
use crate::containerd::{self, ConfigFiles, Live};
use crate::control_plane::ControlPlane;
use crate::direct;
use crate::node::{Installation, Worker};
use crate::programs::{Installed, Reference, with_versions};
use crate::settings::NodeSettings;
use crate::site::Site;
use crate::version::Version;

pub const UNITS: &str = "/etc/systemd/system";
/// What a host had before its join, a thing on each line. The name ends in the version of its format.
pub const BEFORE_JOIN: &str = "/var/lib/muster/before-join-1";
const PROXY_DROP_IN: &str = "/etc/systemd/system/containerd.service.d/http-proxy.conf";

/// What the inventory asks of one host.
pub struct Wishes {
    /// With every version.
    pub vars: HostVars,
    pub settings: NodeSettings,
    pub containerd: containerd::Settings,
    /// The version that is to replace a joined node's.
    pub coming_containerd: Option<Version>,
}

pub struct Design {
    pub wishes: Wishes,
    pub route: Route,
}

/// What is known of a host that is about to join.
#[derive(Clone, Copy)]
pub struct Ground<'a> {
    pub installed: &'a Installed,
    pub containerd: &'a Live,
    /// The one that is there, or the one to be installed.
    pub containerd_version: Version,
    /// The kubelet's unit and its drop-ins; empty if there is none.
    pub kubelet_unit: &'a str,
    /// Whether archives are to be unpacked there, and whether the host fetches them itself.
    pub unpacks: bool,
    pub downloads: bool,
    /// `Some` if it joins without kubeadm.
    pub direct: Option<&'a direct::Setup>,
}

/// Everything that a part of a blueprint is drawn from.
#[derive(Clone, Copy)]
struct Order<'a> {
    site: &'a Site<'a>,
    worker: &'a Worker,
    vars: &'a HostVars,
    settings: &'a NodeSettings,
    containerd: &'a containerd::Settings,
    containerd_version: Version,
    /// `None` for a joined node.
    ground: Option<Ground<'a>>,
}

impl Wishes {
    /// A joined node is its own example; a new one follows `member`.
    pub fn read(site: &Site<'_>, worker: &Worker, member: Option<&Reference>) -> Result<Self> {
        let vars = with_versions(&worker.vars, &site.cluster, member)?;
        let own_image = own_sandbox_image(site, worker);
        let known_image = match worker.is_joining() {
            true => member.and_then(|member| member.installed.sandbox_image()),
            false => own_image,
        };
        let containerd = containerd::Settings::read(&vars, &site.cluster, known_image.as_deref())?;
        containerd.secrets().for_each(|secret| site.run.keep_secret(&secret));
        Ok(Self {
            settings: NodeSettings::read(&vars, site)?,
            containerd,
            vars,
            coming_containerd: None,
        })
    }

    fn order<'a>(
        &'a self,
        site: &'a Site<'a>,
        worker: &'a Worker,
        ground: Option<Ground<'a>>,
    ) -> Order<'a> {
        let Self { vars, settings, containerd, coming_containerd } = self;
        let coming = ground.map(|ground| ground.containerd_version).or(*coming_containerd);
        let running = || worker.node(site)?.containerd;
        let containerd_version = coming.or_else(running).unwrap_or(Version(1, 7, 0));
        Order { site, worker, vars, settings, containerd, containerd_version, ground }
    }
}

/// The pause image that a host's containerd has been told to use.
fn own_sandbox_image(site: &Site<'_>, worker: &Worker) -> Option<String> {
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

impl Design {
    pub async fn read(
        site: &Site<'_>,
        worker: &Worker,
        member: Option<&Reference>,
    ) -> Result<Self> {
        let wishes = Wishes::read(site, worker, member)?;
        let route = match site.cluster.is_kubespray() {
            true => kubespray::route(wishes.order(site, worker, None), site.witnesses().await)?,
            false => Route::straight_to(site.cluster.endpoint.clone()),
        };
        Ok(Self { wishes, route })
    }

    /// Without `ground` it is a joined node's, and holds only what may count as drift.
    pub async fn blueprint(
        &self,
        site: &Site<'_>,
        worker: &Worker,
        ground: Option<Ground<'_>>,
    ) -> Result<Blueprint> {
        let order = self.wishes.order(site, worker, ground);
        match site.cluster.is_kubespray() {
            true => kubespray::blueprint(order, &self.route, site.witnesses().await),
            false => kubeadm::blueprint(order),
        }
    }
}

impl Order<'_> {
    fn is_joined(&self) -> bool {
        self.ground.is_none()
    }

    /// A joined node's file. One that is joining gets its files anew.
    fn own_file(&self, path: &str) -> Option<&str> {
        self.worker.installation.file(path).filter(|_| self.is_joined())
    }
}

/// Values for the variables that an inventory may leave out.
pub fn defaults(cluster: &Cluster, control_plane: Option<&ControlPlane>) -> Result<Map> {
    match &cluster.addons {
        Some(addons) => kubespray::defaults(cluster, addons, control_plane),
        None => Ok(Map::default()),
    }
}

/// The files that a blueprint is drawn with knowledge of.
pub fn files_to_read(vars: &HostVars, cluster: &Cluster) -> Result<Vec<String>> {
    let own = match cluster.is_kubespray() {
        true => kubespray::files_to_read(vars)?,
        false => Vec::from(kubeadm::FILES.map(str::to_owned)),
    };
    Ok([containerd::CONFIG, PROXY_DROP_IN].map(str::to_owned).into_iter().chain(own).collect())
}

/// Each `--root-dir` among the kubelet's flags, in any layout.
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
