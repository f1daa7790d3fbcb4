//! `muster control-plane add` and `muster control-plane remove`, and the parts of them that
//! `restore` uses too.

mod add;
mod clients;
mod endpoint;
mod new_host;
mod remove;
mod source;
mod stacked_etcd;

pub use self::add::{AddControlPlaneOptions, add_control_plane};
pub(super) use self::clients::{
    EndpointUpdate, objects_cut_off, update_config_maps, update_control_plane_host,
};
pub(super) use self::new_host::{NewHost, mark_node, server_of};
pub use self::remove::remove_control_plane;
