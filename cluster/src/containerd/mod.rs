//! containerd: what the inventory asks of it, what it is running with, and its files.

mod config;
mod live;
mod settings;

pub use config::{configure, plugins_of, render, sandbox_image_in, stated_layers};
pub use live::{Cri, Live};
pub use settings::{SANDBOX_VARIABLES, Settings};

pub const CONFIG: &str = "/etc/containerd/config.toml";
pub const REGISTRIES: &str = "/etc/containerd/certs.d";
pub const SOCKET: &str = "/run/containerd/containerd.sock";
