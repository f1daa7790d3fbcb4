//! containerd: what the inventory asks of it, what it is running with, and its files.

mod config;
mod files;
mod format;
mod image_request;
mod image_sources;
mod imports;
mod live;
mod restart;
mod settings;
mod toml;

use muster_cluster_api::Version;

pub use self::config::sandbox_image_in;
pub(crate) use self::config::{configure, stated_layers, with_defaults};
pub(crate) use self::files::ConfigFile;
pub use self::files::ConfigFiles;
pub use self::format::plugins_of;
pub(crate) use self::format::{in_format_2, in_format_3, newest_format};
pub use self::image_request::image_request;
pub use self::image_sources::{Endpoint, ImageName, ImageSources};
pub use self::imports::{Imports, patterns_in};
pub use self::live::{Cri, LiveState};
pub use self::restart::CheckedRestart;
pub(crate) use self::settings::{SANDBOX_VARIABLES, Settings};
pub(crate) use self::toml::render;

pub const CONFIG: &str = "/etc/containerd/config.toml";
/// Shell functions that call the CRI at `SOCKET`.
pub const CRI_FUNCTIONS: &str = include_str!("cri.sh");
/// Shell functions that query the running daemon.
pub const DAEMON_FUNCTIONS: &str = include_str!("daemon.sh");
pub(crate) const REGISTRIES: &str = "/etc/containerd/certs.d";
pub const SOCKET: &str = "/run/containerd/containerd.sock";

/// The Node annotation from which kubeadm's upgrades read the runtime's socket, before 1.34.
pub fn socket_annotation(version: Version) -> Option<(String, String)> {
    let name = "kubeadm.alpha.kubernetes.io/cri-socket";
    (version < Version(1, 34, 0)).then(|| (name.into(), format!("unix://{SOCKET}")))
}

#[cfg(fuzzing)]
pub fn fuzz(text: &str) {
    use muster_cluster_api::Version;
    for version in [Version(1, 7, 0), Version(2, 1, 0), Version(2, 3, 0)] {
        if let Ok(mut files) = ConfigFiles::load(CONFIG, text, &Imports::default(), version) {
            configure(&mut files, &Settings::default(), false).ok();
        }
    }
}
