//! One worker's files and credentials.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use muster_tasks::modules::File;
use muster_tasks::{Permit, Script};
use serde_json::{Value, json};
use url::Url;

use super::kubelet::{self, Settings};
use super::{AUTHORITY, Credential, FLAGS, Identity, MANIFESTS, Survey, kube_proxy};
use crate::api::Api;
use crate::cluster::{Cluster, KubeletConfig};
use crate::containerd::SOCKET;
use crate::layout::Wishes;
use crate::node::{Membership, State, Worker};
use crate::programs::{Installed, Program};
use crate::settings::{Read, Taint};
use crate::site::Site;
use crate::yaml;

/// The key of a label, and in a cloud of a taint.
pub const ON_PREMISE: &str = "muster/on-premise";
const CONFIG: &str = "/var/lib/kubelet/config.yaml";
const KUBECONFIG: &str = "/etc/kubernetes/kubelet.conf";

pub struct Setup {
    pub kubelet: KubeletConfig,
    /// How it differs from its donor.
    pub changes: Vec<String>,
    pub summaries: Vec<String>,
    identity: Identity,
    /// Each by its path.
    files: Vec<(&'static str, String)>,
    hosts_lines: Vec<String>,
    kubeconfig: String,
    /// kube-proxy's manifest and kubeconfig.
    proxy: Option<[String; 2]>,
}

/// The cloud controller deletes a Node that has no provider id, or one of its own cloud that it
/// cannot find. AWS's goes by the last part.
fn provider_id(node: &str) -> String {
    let is_like_aws = node.starts_with("i-") || node.starts_with("fargate-");
    format!("onprem://{}{node}", if is_like_aws { "host-" } else { "" })
}

fn kubeconfig(
    cluster: &Cluster,
    door: &Url,
    authority: &str,
    credential: Credential,
) -> Result<String> {
    let (server, name) = &cluster.api.server;
    let name = name.as_ref().filter(|_| server.parse().ok().as_ref() == Some(door));
    let mut place = json!({ "server": door.as_str().trim_end_matches('/'), "certificate-authority": authority });
    name.into_iter().for_each(|name| place["tls-server-name"] = name.as_str().into());
    yaml::write(&json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "own",
        "clusters": [{ "name": "own", "cluster": place }],
        "users": [{ "name": "own", "user": { "client-certificate": credential.path(), "client-key": credential.path() } }],
        "contexts": [{ "name": "own", "context": { "cluster": "own", "user": "own" } }],
    }))
}

impl Survey {
    /// Pods that need the cloud's disks must not land there, unless the inventory has its own idea.
    pub fn default_taint(&self, worker: &Worker) -> Option<Taint> {
        let taint =
            Taint { key: ON_PREMISE.into(), value: "true".into(), effect: "NoSchedule".into() };
        (self.cloud.is_some() && !worker.vars.states(&["node_taints"])).then_some(taint)
    }

    fn own_settings(
        &self,
        worker: &Worker,
        Wishes { settings, containerd, .. }: &Wishes,
    ) -> Settings {
        let mut labels = format!(
            "{ON_PREMISE}=true,node.kubernetes.io/exclude-from-external-load-balancers=true"
        );
        if self.cloud.as_deref() == Some("aws") {
            // kops's EBS and VPC DaemonSets keep off such nodes.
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
            "authentication": { "x509": { "clientCAFile": AUTHORITY } },
            "tlsCertFile": Credential::Serving.path(), "tlsPrivateKeyFile": Credential::Serving.path(),
            "rotateCertificates": true,
            "cgroupDriver": if containerd.systemd_cgroups { "systemd" } else { "cgroupfs" },
            "staticPodPath": MANIFESTS,
            "resolvConf": resolver,
        });
        Settings { flags: flags.chain(settings.kubeadm_flags()).collect(), config }
    }

    async fn settings(
        &self,
        worker: &Worker,
        wishes: &Wishes,
        installed: &Installed,
    ) -> Result<(Settings, Vec<String>)> {
        let mut own = self.own_settings(worker, wishes);
        let Some(donor) = &self.donor else {
            self.dns.iter().for_each(|address| own.config["clusterDNS"] = json!([address]));
            let domain = wishes.vars.filled("dns_domain")?.unwrap_or("cluster.local".into());
            own.config["clusterDomain"] = domain.into();
            return Ok((own, Vec::new()));
        };
        let help = match installed.path(Program::Kubelet) {
            Some(path) => worker
                .host
                .target
                .read(Script::new(r#"field help; "$1" --help 2>&1"#).args([path]))
                .await?
                .text("help"),
            None => donor.help.clone(),
        };
        ensure!(help.contains("--kubeconfig"), "`kubelet --help` does not list its flags");
        Ok(kubelet::adapt(donor.settings.clone(), own, &help))
    }

    fn proxy(
        &self,
        cluster: &Cluster,
        worker: &Worker,
        Wishes { vars, .. }: &Wishes,
    ) -> Result<Option<Value>> {
        let donated =
            self.donor.as_ref().and_then(|donor| Some((&donor.name, donor.kube_proxy.as_ref()?)));
        if !vars
            .get("muster_kube_proxy")?
            .unwrap_or(donated.is_some() || self.donor.is_none() && self.has_static_proxies)
        {
            return Ok(None);
        }
        let Some((donor, manifest)) = donated else {
            let image = format!(
                "{}/kube-proxy:v{}",
                vars.required::<String>("kube_image_repo")?,
                cluster.version
            );
            return Ok(Some(kube_proxy::plain(
                &image,
                &worker.name,
                vars.filled("kube_pods_subnet")?,
            )));
        };
        kube_proxy::adapt(manifest, &worker.name)
            .map(Some)
            .with_context(|| format!("kube-proxy's manifest on {donor}"))
    }

    /// `door` is where the host reaches the API server, in `round_trip`.
    pub async fn setup(
        &self,
        Site { cluster, .. }: &Site<'_>,
        worker: &Worker,
        (wishes, installed): (&Wishes, &Installed),
        (door, round_trip): (&Url, Option<Duration>),
    ) -> Result<Setup> {
        self.check(worker, wishes, round_trip)?;
        self.check_plugin_door(worker).await?;
        let (settings, mut changes) = self.settings(worker, wishes, installed).await?;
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
        if let Some((donor, name)) =
            self.donor.as_ref().and_then(|donor| Some((donor, donor.server.as_ref()?.host_str()?)))
        {
            hosts_lines.extend(
                donor.server_addresses.iter().map(|address| format!("{address} {name} # muster")),
            );
            changes.extend(donor.server_addresses.iter().map(|address| {
                format!("carry over {address} {name} from /etc/hosts; nothing updates it when the control plane's address changes")
            }));
        }
        let proxy = self.proxy(cluster, worker, wishes)?.map(|pod| {
            anyhow::Ok([
                yaml::write(&pod)?,
                kubeconfig(
                    cluster,
                    door,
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
                format!("reach the API server at {door}{distance}"),
                format!("register with the provider id {}", provider_id(&worker.name)),
            ],
            identity: Identity::new(&worker.name, &worker.facts, &wishes.settings.addresses)?,
            files: vec![
                (AUTHORITY, cluster.authorities_as_pem()),
                (CONFIG, yaml::write(&settings.config)?),
                (FLAGS, format!("MUSTER_KUBELET_ARGS=\"{}\"\n", flags.join(" "))),
            ],
            kubeconfig: kubeconfig(cluster, door, AUTHORITY, Credential::Client)?,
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
    /// As a static pod.
    pub fn runs_kube_proxy(&self) -> bool {
        self.proxy.is_some()
    }

    /// A kubelet that is registered keeps those that it started with.
    pub fn files(&self, worker: &Worker) -> Vec<File<'static>> {
        let mut files: Vec<_> =
            self.files.iter().map(|(path, text)| File::new(*path, text)).collect();
        let lines = self.hosts_lines.clone();
        files.push(File::edit("/etc/hosts", move |text| {
            let text = muster_tasks::modules::ended(text.unwrap_or_default());
            let missing: Vec<_> = lines
                .iter()
                .filter(|line| !text.lines().any(|own| own == *line))
                .map(|line| format!("{line}\n"))
                .collect();
            Ok((!missing.is_empty()).then(|| text + &missing.concat()))
        }));
        if worker.state == State::Unfinished { Vec::new() } else { files }
    }

    fn credentials(&self) -> impl Iterator<Item = Credential> {
        Credential::ALL.into_iter().filter(|own| *own != Credential::Proxy || self.proxy.is_some())
    }

    /// Issues its credentials and starts its kubelet.
    pub async fn start(&self, api: &Api, permit: Permit, worker: &Worker) -> Result<()> {
        const BEGIN: &str = r#"echo 1 >"$JOINING" && systemctl stop kubelet && rm -f "$KUBECONFIG" /var/lib/kubelet/pki/kubelet*"#;
        let target = &worker.host.target;
        let script = |body| Script::new(body).var("KUBECONFIG", KUBECONFIG);
        target.write(permit, script(BEGIN).var("JOINING", Membership::JOINING)).await?;
        for credential in self.credentials() {
            credential.issue(api, permit, target, &self.identity).await?;
        }
        if let Some([manifest, kubeconfig]) = &self.proxy {
            // The runtime would make a folder of a log that is not there.
            let prepare = Script::new(r#"cp "$1" "$2/ca.crt" && touch "$3""#).args([
                AUTHORITY,
                kube_proxy::FOLDER,
                kube_proxy::LOG,
            ]);
            target.write(permit, prepare).await?;
            target
                .converge(&File::new(format!("{}/kubeconfig", kube_proxy::FOLDER), kubeconfig))
                .await?;
            target
                .converge(&File::new(format!("{MANIFESTS}/kube-proxy.manifest"), manifest))
                .await?;
        }
        target.converge(&File::new(KUBECONFIG, &self.kubeconfig).secret(true)).await?;
        let start =
            r#"mkdir -p "$1"; systemctl reset-failed kubelet 2>/dev/null; systemctl start kubelet"#;
        target.write(permit, Script::new(start).args([MANIFESTS])).await.map(drop)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn aws_never_takes_a_provider_id_for_its_own() {
        assert_eq!(
            ["rack-1", "i-7"].map(super::provider_id),
            ["onprem://rack-1", "onprem://host-i-7"]
        );
    }
}
