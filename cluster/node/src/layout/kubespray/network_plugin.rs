//! What each network plugin needs on the host. Its DaemonSet does the rest.

use anyhow::{Context, Result};
use muster_cluster_api::yaml;
use muster_tasks::modules::{Directory, File, Guarded};
use muster_tasks::quote;
use serde_json::json;

use super::cni_owners::CniOwners;
use crate::layout::blueprint::{Blueprint, JoinStage, Step};
use crate::layout::context::LayoutContext;
use crate::layout::peer::Peer;
use crate::layout::route::Route;
use crate::settings::Read;
use crate::urls::without_last_slash;

const CNI_CONFIG: &str = "/etc/cni/net.d";

pub(super) fn prepare_host(
    blueprint: &mut Blueprint,
    context: LayoutContext<'_>,
    route: &Route,
    peers: &[&Peer],
) -> Result<()> {
    let vars = context.vars;
    // After the join these files belong to the plugin, so they never count as drift.
    if context.is_joined() {
        return Ok(());
    }
    let plugin: String = vars.required("kube_network_plugin")?;
    let owner: String = vars.required("kube_owner")?;
    if plugin == "kube-router" {
        for variable in ["kube_router_annotations_node", "kube_router_annotations_all"] {
            for pair in vars.or_default::<Vec<String>>(variable)? {
                let parts =
                    pair.split_once('=').map(|(key, value)| (key.to_owned(), value.to_owned()));
                let parts = parts.with_context(|| {
                    format!("{}: '{pair}' is not key=value", vars.name_with_origin(variable))
                })?;
                blueprint.annotations.extend([parts]);
            }
        }
    }
    let step = blueprint.step(JoinStage::BinariesInstalled, "prepare for the network plugin");
    if ["calico", "flannel", "cilium", "kube-ovn", "kube-router"].contains(&plugin.as_str()) {
        let owner = CniOwners::choose(context, peers)?.config;
        step.add(Directory::new(CNI_CONFIG, &owner, 0o755));
    }
    match plugin.as_str() {
        "calico" => calico(step, context, &owner)?,
        "kube-router" => kube_router(step, context, route, &owner)?,
        _ => {}
    }
    if vars.has_cilium()? {
        cilium(step);
    }
    Ok(())
}

fn calico(step: &mut Step, context: LayoutContext<'_>, owner: &str) -> Result<()> {
    let vars = context.vars;
    let settings = if vars.required::<String>("calico_datastore")? == "etcd" {
        let folder = vars.absolute_path("calico_cert_dir")?;
        let etcd_addresses = context
            .view
            .etcd_hosts()
            .iter()
            .filter_map(|name| context.view.host_address(name).address);
        let urls: Vec<_> = etcd_addresses
            .map(|address| format!("https://{}", std::net::SocketAddr::new(address, 2379)))
            .collect();
        let urls = vars.filled("etcd_access_addresses")?.unwrap_or(urls.join(","));
        format!(
            "ETCD_ENDPOINTS={} ETCD_CA_CERT_FILE={folder}/ca_cert.crt \
             ETCD_CERT_FILE={folder}/cert.crt ETCD_KEY_FILE={folder}/key.pem",
            quote(&urls)
        )
    } else {
        format!("DATASTORE_TYPE=kubernetes KUBECONFIG={CNI_CONFIG}/calico-kubeconfig")
    };
    let binary = format!("{}/calicoctl", context.settings.bin_dir);
    let script =
        format!("#!/bin/sh\nexport {settings}\nexec {binary} --allow-version-mismatch \"$@\"\n");
    step.add(Directory::new("/var/lib/calico", owner, 0o755))
        .add(File::new(format!("{binary}.sh"), script).mode(0o755));
    Ok(())
}

fn cilium(step: &mut Step) {
    step.add(File::edit("/etc/fstab", |text| {
        let text = text.unwrap_or_default();
        let is_listed =
            text.lines().any(|line| line.split_whitespace().nth(1) == Some("/sys/fs/bpf"));
        Ok((!is_listed).then(|| {
            muster_tasks::modules::with_final_newline(text) + "bpffs /sys/fs/bpf bpf defaults 0 0\n"
        }))
    }))
    .add(Guarded::new(
        "mount /sys/fs/bpf".into(),
        "grep -q ' /sys/fs/bpf bpf ' /proc/mounts || field due",
        "mount -t bpf bpffs /sys/fs/bpf",
        &[],
    ));
}

fn kube_router(
    step: &mut Step,
    context: LayoutContext<'_>,
    route: &Route,
    owner: &str,
) -> Result<()> {
    const ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
    let server = route.server.as_ref().or(route.api_urls.first()).map(without_last_slash);
    let kubeconfig = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusterCIDR": context.view.spec().kubeadm.networking.pod_subnet,
        "clusters": [{
            "name": "cluster",
            "cluster": { "certificate-authority": format!("{ACCOUNT}/ca.crt"), "server": server },
        }],
        "users": [{ "name": "kube-router", "user": { "tokenFile": format!("{ACCOUNT}/token") } }],
        "contexts": [{
            "name": "kube-router-context",
            "context": { "cluster": "cluster", "user": "kube-router" },
        }],
        "current-context": "kube-router-context",
    });
    let mut bridge = json!({
        "name": "kubernetes", "type": "bridge", "bridge": "kube-bridge", "isDefaultGateway": true,
        "ipam": { "type": "host-local" },
    });
    if context.vars.or_default("kube_router_support_hairpin_mode")? {
        bridge["hairpinMode"] = true.into();
    }
    let ports = json!({ "type": "portmap", "capabilities": { "portMappings": true } });
    let network =
        json!({ "cniVersion": "0.3.0", "name": "kubernetes", "plugins": [bridge, ports] });
    step.add(Directory::new("/var/lib/kube-router", owner, 0o755))
        .add(File::new("/var/lib/kube-router/kubeconfig", yaml::write(&kubeconfig)?))
        // kube-router adds the node's subnet to this file, so an existing file is kept.
        .add(File::edit(format!("{CNI_CONFIG}/10-kuberouter.conflist"), move |present| {
            Ok(present.is_none().then(|| format!("{network:#}\n")))
        }));
    Ok(())
}
