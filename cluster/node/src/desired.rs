//! What the inventory asks of one host.

use anyhow::Result;
use muster_cluster_api::Version;
use muster_inventory::HostVars;

use crate::binaries::{Installed, with_versions};
use crate::containerd::{self, ConfigFiles};
use crate::host::ObservedHost;
use crate::settings::NodeSettings;
use crate::view::ClusterView;

/// What the inventory asks of one host.
pub struct DesiredState {
    /// The host's variables, with the version of every binary filled in.
    pub vars: HostVars,
    pub settings: NodeSettings,
    pub containerd: containerd::Settings,
    /// The containerd version that is about to replace the one on a joined node.
    pub upcoming_containerd: Option<Version>,
}

impl DesiredState {
    /// A joined node keeps its own pause image. A joining node gets that of `reference`, an
    /// existing node. `keep_secret` is given each password as soon as it has been read.
    pub fn read(
        view: &dyn ClusterView,
        worker: &ObservedHost,
        reference: Option<&Installed>,
        keep_secret: &dyn Fn(&str),
    ) -> Result<Self> {
        let vars = with_versions(&worker.vars, view, reference)?;
        let current_image = configured_sandbox_image(view, worker);
        let known_image = match worker.is_joining() {
            true => reference.and_then(Installed::sandbox_image),
            false => current_image,
        };
        let containerd = containerd::Settings::read(&vars, view.spec(), known_image.as_deref())?;
        containerd.secrets().for_each(|secret| keep_secret(&secret));
        Ok(Self {
            settings: NodeSettings::read(&vars, view)?,
            containerd,
            vars,
            upcoming_containerd: None,
        })
    }
}

/// Returns the pause image that a host's containerd is configured to use.
fn configured_sandbox_image(view: &dyn ClusterView, worker: &ObservedHost) -> Option<String> {
    let host = &worker.installation;
    let path = host.containerd_config();
    let text = host.file(&path)?;
    let in_effect = || {
        let version = worker.node(view)?.containerd?;
        let files = ConfigFiles::load(&path, text, &host.containerd_imports, version).ok()?;
        containerd::sandbox_image_in(&containerd::render(&files.effective().to_value()).ok()?)
    };
    in_effect().or_else(|| containerd::sandbox_image_in(text))
}
