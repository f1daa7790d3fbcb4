//! containerd: what the inventory asks of it, what it is running with, and its files.

mod config;
mod files;
mod format;
mod image_request;
mod imports;
mod live;
mod restart;
mod settings;
mod toml;

pub use self::config::{configure, sandbox_image_in, stated_layers, with_defaults};
pub use self::files::{ConfigFile, ConfigFiles};
pub use self::format::{in_format_2, in_format_3, newest_format, plugins_of};
pub use self::image_request::image_request;
pub use self::imports::{Imports, patterns_in};
pub use self::live::{Cri, LiveState};
pub use self::restart::CheckedRestart;
pub use self::settings::{SANDBOX_VARIABLES, Settings};
pub use self::toml::render;

pub const CONFIG: &str = "/etc/containerd/config.toml";
/// Shell functions that query the running daemon.
pub const DAEMON_FUNCTIONS: &str = include_str!("daemon.sh");
pub const REGISTRIES: &str = "/etc/containerd/certs.d";
pub const SOCKET: &str = "/run/containerd/containerd.sock";

#[cfg(fuzzing)]
pub fn fuzz(text: &str) {
    use muster_cluster_api::Version;
    for version in [Version(1, 7, 0), Version(2, 1, 0), Version(2, 3, 0)] {
        if let Ok(mut files) = ConfigFiles::load(CONFIG, text, &Imports::default(), version) {
            configure(&mut files, &Settings::default(), false).ok();
        }
    }
}
