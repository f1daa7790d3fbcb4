//! One worker's files and credentials.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use muster_cluster_api::{Taint, yaml};
use muster_tasks::modules::File;
use serde_json::{Value, json};
use url::Url;

use super::cluster_facts::ClusterFacts;
use super::credentials::{Credential, Identity};
use super::kube_proxy;
use super::kubelet::{self, Settings};
use crate::cluster::{ClusterSpec, KubeletConfig};
use crate::containerd::SOCKET;
use crate::desired::DesiredState;
use crate::host::{ObservedHost, State};
use crate::paths::{CA_CERT, DIRECT_FLAGS, MANIFESTS};
use crate::settings::Read;
use crate::urls::without_last_slash;

/// The key of a label on each such worker. If the cluster is in a cloud, it is also the key of a
/// taint.
pub const ON_PREMISE: &str = "muster/on-premise";
const CONFIG: &str = "/var/lib/kubelet/config.yaml";
pub const KUBECONFIG: &str = "/etc/kubernetes/kubelet.conf";

pub struct Setup {
    pub kubelet: KubeletConfig,
    /// How the worker's settings differ from those of the source node.
    pub changes: Vec<String>,
    pub summaries: Vec<String>,
    pub identity: Identity,
    /// The path and the text of each file to write.
    files: Vec<(&'static str, String)>,
    hosts_lines: Vec<String>,
    pub kubeconfig: String,
    /// kube-proxy's manifest and kubeconfig.
    pub proxy: Option<[String; 2]>,
}

/// Returns a provider id that no cloud claims. The cloud controller deletes a Node that has no
/// provider id, or has one of its own cloud that it cannot find. AWS's controller looks only at the
/// last part of the id.
fn provider_id(node: &str) -> String {
    let is_like_aws = node.starts_with("i-") || node.starts_with("fargate-");
    format!("onprem://{}{node}", if is_like_aws { "host-" } else { "" })
}

fn kubeconfig(
    facts: &ClusterFacts,
    api_url: &Url,
    ca_cert: &str,
    credential: Credential,
) -> Result<String> {
    let (server, name) = &facts.admin_server;
    let name = name.as_ref().filter(|_| server.parse().ok().as_ref() == Some(api_url));
    let mut endpoint = json!({
        "server": without_last_slash(api_url),
        "certificate-authority": ca_cert,
    });
    name.into_iter().for_each(|name| endpoint["tls-server-name"] = name.as_str().into());
    yaml::write(&json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "own",
        "clusters": [{ "name": "own", "cluster": endpoint }],
        "users": [{
            "name": "own",
            "user": { "client-certificate": credential.path(), "client-key": credential.path() },
        }],
        "contexts": [{ "name": "own", "context": { "cluster": "own", "user": "own" } }],
    }))
}

impl ClusterFacts {
    /// Returns a taint that keeps pods that need the cloud's disks off the worker, unless the
    /// inventory sets `node_taints`.
    pub fn default_taint(&self, worker: &ObservedHost) -> Option<Taint> {
        let taint =
            Taint { key: ON_PREMISE.into(), value: "true".into(), effect: "NoSchedule".into() };
        (self.cloud.is_some() && !worker.vars.sets_any(&["node_taints"])).then_some(taint)
    }

    fn node_specific_settings(
        &self,
        worker: &ObservedHost,
        DesiredState { settings, containerd, .. }: &DesiredState,
    ) -> Settings {
        let mut labels = format!(
            "{ON_PREMISE}=true,node.kubernetes.io/exclude-from-external-load-balancers=true"
        );
        if self.cloud.as_deref() == Some("aws") {
            // With this label, kops's EBS and VPC DaemonSets are not scheduled on the node.
            labels += ",eks.amazonaws.com/compute-type=hybrid";
        }
        let endpoint = format!("unix://{SOCKET}");
        let flags = [
            ("config", CONFIG),
            ("kubeconfig", KUBECONFIG),
            ("hostname-override", &worker.name),
            ("container-runtime-endpoint", &endpoint),
            ("node-labels", &labels),
        ];
        let flags = flags.map(|(name, value)| (name.into(), value.into())).into_iter();
        let resolver = if worker.installation.runs_resolved() {
            "/run/systemd/resolve/resolv.conf"
        } else {
            "/etc/resolv.conf"
        };
        let config = json!({
            "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
            "providerID": provider_id(&worker.name),
            "registerWithTaints": settings.taints,
            "authentication": { "x509": { "clientCAFile": CA_CERT } },
            "tlsCertFile": Credential::Serving.path(),
            "tlsPrivateKeyFile": Credential::Serving.path(),
            "rotateCertificates": true,
            "cgroupDriver": if containerd.systemd_cgroups { "systemd" } else { "cgroupfs" },
            "staticPodPath": MANIFESTS,
            "resolvConf": resolver,
        });
        Settings { flags: flags.chain(settings.kubeadm_flags()).collect(), config }
    }

    fn settings(
        &self,
        worker: &ObservedHost,
        desired: &DesiredState,
        kubelet_help: Option<&str>,
    ) -> Result<(Settings, Vec<String>)> {
        let mut node_settings = self.node_specific_settings(worker, desired);
        let Some(source_node) = &self.source_node else {
            self.dns
                .iter()
                .for_each(|address| node_settings.config["clusterDNS"] = json!([address]));
            let domain = desired.vars.filled("dns_domain")?.unwrap_or("cluster.local".into());
            node_settings.config["clusterDomain"] = domain.into();
            return Ok((node_settings, Vec::new()));
        };
        let help = kubelet_help.unwrap_or(&source_node.help);
        ensure!(help.contains("--kubeconfig"), "`kubelet --help` does not list its flags");
        Ok(kubelet::adapt(source_node.settings.clone(), node_settings, help))
    }

    fn proxy(
        &self,
        cluster: &ClusterSpec,
        worker: &ObservedHost,
        DesiredState { vars, .. }: &DesiredState,
    ) -> Result<Option<Value>> {
        let source_manifest = self
            .source_node
            .as_ref()
            .and_then(|source_node| Some((&source_node.name, source_node.kube_proxy.as_ref()?)));
        let is_on_by_default =
            source_manifest.is_some() || self.source_node.is_none() && self.has_static_proxies;
        if !vars.get("muster_kube_proxy")?.unwrap_or(is_on_by_default) {
            return Ok(None);
        }
        let Some((source_node, manifest)) = source_manifest else {
            let image = format!(
                "{}/kube-proxy:v{}",
                vars.required::<String>("kube_image_repo")?,
                cluster.version
            );
            let pod_subnet = vars.filled("kube_pods_subnet")?;
            return Ok(Some(kube_proxy::default_manifest(&image, &worker.name, pod_subnet)));
        };
        kube_proxy::adapt(manifest, &worker.name)
            .map(Some)
            .with_context(|| format!("kube-proxy's manifest on {source_node}"))
    }

    /// `api_url` is where the host reaches the API server, and `round_trip` is how long that takes.
    /// `kubelet_help` is the output of `kubelet --help` on the host, if it has a kubelet.
    pub fn setup(
        &self,
        cluster: &ClusterSpec,
        worker: &ObservedHost,
        desired: &DesiredState,
        kubelet_help: Option<&str>,
        (api_url, round_trip): (&Url, Option<Duration>),
    ) -> Result<Setup> {
        let (settings, mut changes) = self.settings(worker, desired, kubelet_help)?;
        let flags: Vec<_> =
            settings.flags.iter().map(|(name, value)| format!("--{name}={value}")).collect();
        if let Some(flag) = flags.iter().find(|flag| flag.contains(['"', '\'', '\\', '$', '`'])) {
            anyhow::bail!("the kubelet's flag {flag} cannot be quoted for systemd");
        }
        let switch = |flag, key| settings.get(flag, key).map(|value| value == "true");
        let mut kubelet = cluster.kubelet.clone();
        kubelet.fail_swap_on = switch("fail-swap-on", "failSwapOn");
        kubelet.fail_cgroup_v1 = switch("fail-cgroupv1", "failCgroupV1");
        kubelet.protect_kernel_defaults =
            switch("protect-kernel-defaults", "protectKernelDefaults") == Some(true);
        kubelet.server_tls_bootstrap = false;
        let mut hosts_lines = Vec::new();
        if let Some((source_node, name)) = self
            .source_node
            .as_ref()
            .and_then(|source_node| Some((source_node, source_node.server.as_ref()?.host_str()?)))
        {
            hosts_lines.extend(
                source_node
                    .server_addresses
                    .iter()
                    .map(|address| format!("{address} {name} # muster")),
            );
            changes.extend(source_node.server_addresses.iter().map(|address| {
                format!(
                    "carry over {address} {name} from /etc/hosts; nothing updates it when the \
                     control plane's address changes"
                )
            }));
        }
        let proxy = self.proxy(cluster, worker, desired)?.map(|pod| {
            anyhow::Ok([
                yaml::write(&pod)?,
                kubeconfig(
                    self,
                    api_url,
                    &format!("{}/ca.crt", kube_proxy::FOLDER),
                    Credential::Proxy,
                )?,
            ])
        });
        let distance = round_trip
            .map(|time| format!(", {:.1} ms away", time.as_secs_f64() * 1000.0))
            .unwrap_or_default();
        let mut setup = Setup {
            summaries: vec![
                format!("reach the API server at {api_url}{distance}"),
                format!("register with the provider id {}", provider_id(&worker.name)),
            ],
            identity: Identity::new(&worker.name, &worker.facts, &desired.settings.addresses)?,
            files: vec![
                (CA_CERT, cluster.authorities_as_pem()),
                (CONFIG, yaml::write(&settings.config)?),
                (DIRECT_FLAGS, format!("MUSTER_KUBELET_ARGS=\"{}\"\n", flags.join(" "))),
            ],
            kubeconfig: kubeconfig(self, api_url, CA_CERT, Credential::Client)?,
            proxy: proxy.transpose()?,
            kubelet,
            changes,
            hosts_lines,
        };
        let issued: Vec<_> =
            setup.credentials().map(|credential| credential.summary(&worker.name)).collect();
        setup.summaries.extend(
            issued
                .into_iter()
                .chain(setup.proxy.is_some().then(|| "run kube-proxy as a static pod".into())),
        );
        Ok(setup)
    }
}

impl Setup {
    /// Whether the worker runs kube-proxy as a static pod.
    pub fn runs_kube_proxy(&self) -> bool {
        self.proxy.is_some()
    }

    /// Returns the files to write. There are none for an unfinished join, because a kubelet that is
    /// already registered keeps the files that it started with.
    pub fn files(&self, worker: &ObservedHost) -> Vec<File<'static>> {
        let mut files: Vec<_> =
            self.files.iter().map(|(path, text)| File::new(*path, text)).collect();
        let lines = self.hosts_lines.clone();
        files.push(File::edit("/etc/hosts", move |text| {
            let text = muster_tasks::modules::with_final_newline(text.unwrap_or_default());
            let missing: Vec<_> = lines
                .iter()
                .filter(|line| !text.lines().any(|present| present == *line))
                .map(|line| format!("{line}\n"))
                .collect();
            Ok((!missing.is_empty()).then(|| text + &missing.concat()))
        }));
        if worker.state == State::Unfinished { Vec::new() } else { files }
    }

    pub fn credentials(&self) -> impl Iterator<Item = Credential> {
        Credential::ALL
            .into_iter()
            .filter(|credential| *credential != Credential::Proxy || self.proxy.is_some())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_provider_id_never_looks_like_an_aws_instance() {
        assert_eq!(
            ["rack-1", "i-7"].map(super::provider_id),
            ["onprem://rack-1", "onprem://host-i-7"]
        );
    }
}
