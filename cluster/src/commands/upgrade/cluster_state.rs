//! What an upgrade reads from the API.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use muster_cluster_api::{Api, Node, Version, text, yaml};
use muster_cluster_node::upgrade::Setting;
use serde_json::Value;

use super::addons::Addons;
use crate::observe::Cluster;

pub struct ClusterState {
    pub nodes: BTreeMap<String, Node>,
    /// The version of each API server that has a mirror pod, by its Node.
    pub api_servers: BTreeMap<String, Version>,
    /// kubeadm's ClusterConfiguration.
    pub config: Value,
    /// The configuration that kubeadm gives every kubelet.
    pub kubelet_config: Value,
    kube_proxy_config: Value,
    pub addons: Addons,
}

impl ClusterState {
    pub async fn read(cluster: &Cluster) -> Result<Self> {
        let api = &cluster.api;
        let (nodes, api_servers, config, kubelet_config, kube_proxy_config, addons) = tokio::try_join!(
            api.nodes(),
            api.api_server_versions(),
            read_yaml(api, "kubeadm-config", "ClusterConfiguration"),
            read_yaml(api, "kubelet-config", "kubelet"),
            read_yaml(api, "kube-proxy", "config.conf"),
            Addons::read(cluster),
        )?;
        Ok(Self { nodes, api_servers, config, kubelet_config, kube_proxy_config, addons })
    }

    /// The version that `kubeadm upgrade apply` last wrote to its ConfigMap.
    pub fn configured_version(&self) -> Option<Version> {
        Version::find(text(&self.config["kubernetesVersion"]))
    }

    /// The flags and feature gates of kubeadm, the control plane and kube-proxy.
    pub fn settings(&self) -> Vec<Setting> {
        let mut settings = Setting::of_cluster(&self.config);
        let place = "the ConfigMap kube-system/kube-proxy";
        settings.extend(Setting::of_config(&self.kube_proxy_config, place));
        settings
    }
}

/// The value is null if the ConfigMap or its key does not exist.
async fn read_yaml(api: &Api, name: &str, key: &str) -> Result<Value> {
    let text = api.config_entry("kube-system", name, key).await?.unwrap_or_default();
    yaml::read(&text).with_context(|| format!("the ConfigMap kube-system/{name} is malformed"))
}
