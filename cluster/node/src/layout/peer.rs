//! Existing nodes of a cluster that kubespray built. Their files supply the settings that the
//! inventory leaves out.

use std::collections::HashMap;

use super::draft::PeerConfig;
use crate::host::ObservedHost;

pub struct Peer {
    pub(super) worker: ObservedHost,
    pub(super) control_plane: bool,
    /// The peer's configuration files, by path.
    pub(super) configs: HashMap<&'static str, PeerConfig>,
}
