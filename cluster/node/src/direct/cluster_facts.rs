//! The facts about a cluster that matter to a machine that joins from outside its cloud.

use std::net::IpAddr;

use super::source_node::SourceNode;

pub struct ClusterFacts {
    pub source_node: Option<SourceNode>,
    /// The scheme of the other Nodes' provider ids, such as `aws`.
    pub cloud: Option<String>,
    pub dns: Option<IpAddr>,
    /// The host and port at which the network plugin's pods connect to the API server, if those are
    /// configured.
    pub plugin_api_address: Option<(String, String)>,
    pub has_static_proxies: bool,
    /// The name of the pod network, if it cannot reach outside the cloud.
    pub cloud_only_network: Option<&'static str>,
    /// The server's URL in the administrator's kubeconfig, and its TLS server name if it has one.
    pub admin_server: (String, Option<String>),
}
