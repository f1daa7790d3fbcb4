//! The inventory's settings for a worker, under kubespray's variable names.

mod defaults;
mod etcd_names;
mod host_facts;
mod known_variables;
mod labels;
mod misspellings;
mod node_settings;
mod proxy;
mod unimplemented;
mod unsupported;
mod variables;

pub use self::defaults::with_defaults;
pub use self::etcd_names::alternative_names;
pub use self::host_facts::{go_architecture, with_host_facts};
pub use self::labels::read_labels;
pub(crate) use self::labels::read_taints;
pub use self::misspellings::misspelt_variables;
pub use self::node_settings::{NodeSettings, check_node_name, flags_in, node_name};
pub use self::proxy::Proxy;
pub use self::unimplemented::unimplemented_variables;
pub(crate) use self::unsupported::refusals_of;
pub use self::unsupported::{refuse_unsupported, unused_kubelet_settings};
pub use self::variables::{Read, map_of};
