//! YurtHub on one host: a systemd service since OpenYurt 1.7, and a static pod before.

use anyhow::{Context, Result, ensure};
use muster_cluster_api::{Version, text, yaml};
use muster_cluster_node::binaries::{Binary, Installed};
use muster_cluster_node::desired::DesiredState;
use muster_cluster_node::join_config;
use muster_cluster_node::openyurt::Role;
use muster_cluster_node::paths::UNITS;
use muster_cluster_node::settings::{Read, map_of};
use muster_cluster_node::urls::without_last_slash;
use muster_runner::Stopped;
use muster_tasks::modules::{File, Service};
use muster_tasks::{Changes, Module, Permit, Script};
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use url::Url;

use super::converter::Converter;
use crate::binaries::{self, DownloadSettings, Source, SourceInputs};
use crate::observe::References;
use crate::wait::until;

pub const SERVICE_SINCE: Version = Version(1, 7, 0);
const BOOTSTRAP: &str = "/var/lib/yurthub/bootstrap-hub.conf";

pub enum Hub {
    Service { command: String, download: Option<(Source, DownloadSettings)>, bin_dir: String },
    StaticPod { manifest: String, server: Url },
}

impl Hub {
    pub async fn plan(
        converter: &Converter<'_>,
        role: &Role,
        version: Version,
        (desired, installed): (&DesiredState, &Installed),
        server: &Url,
    ) -> Result<Self> {
        let mut flags = vec![
            format!("--node-name={}", converter.worker.name),
            format!("--server-addr={}", without_last_slash(server)),
            format!("--working-mode={}", role.mode()),
        ];
        flags.extend(role.pool.iter().map(|pool| format!("--nodepool-name={pool}")));
        if version < SERVICE_SINCE {
            ensure!(
                converter.snapshot.cluster.spec.has_kubeadm(),
                "YurtHub {version} needs a bootstrap token, and this cluster does not accept one"
            );
            flags.push(format!("--bootstrap-file={BOOTSTRAP}"));
            let pod = static_pod(converter, role, version, desired, flags).await?;
            return Ok(Self::StaticPod { manifest: yaml::write(&pod)?, server: server.clone() });
        }
        ensure!(
            role.pool.is_some(),
            "YurtHub {version} does not start without a NodePool; name one with muster_nodepool"
        );
        let bin_dir = desired.settings.bin_dir.clone();
        let binary = installed.final_path(Binary::Yurthub, &bin_dir);
        let command = format!(
            "{binary} {} --bootstrap-mode=kubeletcertificate --bind-address=127.0.0.1 \
             --namespace=kube-system --v=2",
            flags.join(" ")
        );
        if installed.path(Binary::Yurthub).is_some() {
            return Ok(Self::Service { command, download: None, bin_dir });
        }
        let vars = desired
            .vars
            .with_overrides(map_of([("muster_yurthub_version", version.to_string().into())]));
        let fetching = DownloadSettings::read(&vars, &desired.settings.proxy)?;
        let no_references = References::default();
        let can_copy = converter
            .references
            .from_node
            .as_ref()
            .is_none_or(|source_node| source_node.installed.path(Binary::Yurthub).is_some());
        let wish = SourceInputs {
            host: &converter.worker.host,
            vars: &vars,
            installed,
            references: if can_copy { converter.references } else { &no_references },
            kubernetes: converter.snapshot.cluster.spec.version,
            download_settings: &fetching,
            download_cache: converter.download_cache,
        };
        let source = Source::plan(Binary::Yurthub, &wish).await?;
        Ok(Self::Service { command, download: Some((source, fetching)), bin_dir })
    }

    /// Installs and starts YurtHub, and waits until it is healthy and ready.
    pub async fn start(&self, converter: &Converter<'_>) -> Result<(), Stopped> {
        let host = &converter.worker.host;
        let cluster = &converter.snapshot.cluster;
        if let Self::Service { download: Some((source, fetching)), bin_dir, .. } = self {
            let work = async |permit| {
                converter.step(permit, "record_installed").await?;
                binaries::install(
                    host,
                    permit,
                    std::slice::from_ref(source),
                    bin_dir,
                    (converter.download_cache, fetching),
                    cluster.spec.version,
                    binaries::Destination::InUse,
                )
                .await
            };
            host.change("install YurtHub", vec![source.summary("install")], work).await?;
        }
        let work = async {
            let changes = match self {
                Self::Service { command, .. } => start_service(converter, command).await?,
                Self::StaticPod { manifest, server } => {
                    start_pod(converter, manifest, server).await?
                }
            };
            Ok(((), changes))
        };
        host.task("start YurtHub", work).await
    }
}

/// Returns YurtHub's pod. The cluster's own template is used if there is one, so that the pod
/// matches what yurt-manager would create.
async fn static_pod(
    converter: &Converter<'_>,
    role: &Role,
    version: Version,
    desired: &DesiredState,
    flags: Vec<String>,
) -> Result<Value> {
    let name =
        if role.is_edge { "yurt-static-set-yurt-hub" } else { "yurt-static-set-yurt-hub-cloud" };
    let template =
        converter.snapshot.cluster.api.config_entry("kube-system", name, "yurthub").await?;
    let has_template = template.is_some();
    let mut pod = yaml::read(template.as_deref().unwrap_or(include_str!("yurthub.yml")))
        .with_context(|| format!("the ConfigMap kube-system/{name}"))?;
    let container =
        pod.pointer_mut("/spec/containers/0").filter(|container| container["command"].is_array());
    let container = container
        .with_context(|| format!("the pod in the ConfigMap kube-system/{name} has no command"))?;
    let default_image = (!has_template).then(|| format!("openyurt/yurthub:v{version}"));
    if let Some(image) = desired.vars.filled("muster_yurthub_image")?.or(default_image) {
        container["image"] = image.into();
    }
    let name_of = |flag: &str| flag.split('=').next().map(String::from);
    if let Value::Array(words) = &mut container["command"] {
        words.retain(|word| flags.iter().all(|flag| name_of(flag) != name_of(text(word))));
        words.extend(flags.into_iter().map(Value::from));
    }
    Ok(pod)
}

async fn start_service(converter: &Converter<'_>, command: &str) -> Result<Changes> {
    let target = &converter.worker.host.target;
    let files = [
        File::new(format!("{UNITS}/yurthub.service"), include_str!("yurthub.service")),
        File::new(
            format!("{UNITS}/yurthub.service.d/10-yurthub.conf"),
            format!("[Service]\nExecStart={}\n", command.replace('%', "%%")),
        ),
    ];
    let mut changes =
        target.converge_all(&files.each_ref().map(|file| file as &dyn Module)).await?;
    let inputs = vec![format!("{UNITS}/yurthub.service.d")];
    let inputs_changed = !changes.is_empty();
    let service = Service { unit: "yurthub.service", running: true, inputs, inputs_changed };
    changes.append(target.converge(&service).await?);
    if converter.snapshot.run.gate().pass().is_some() {
        await_health(converter).await?;
    }
    Ok(changes)
}

/// Starts YurtHub as a static pod. It gets its own certificate with a bootstrap token, which is
/// deleted as soon as the wait for YurtHub ends.
async fn start_pod(converter: &Converter<'_>, manifest: &str, server: &Url) -> Result<Changes> {
    let target = &converter.worker.host.target;
    let cluster = &converter.snapshot.cluster;
    let pod = File::new("/etc/kubernetes/manifests/yurthub.yaml", manifest);
    let Some(permit): Option<Permit> = converter.snapshot.run.gate().pass() else {
        return target.converge(&pod).await;
    };
    converter.step(permit, "record_manifests_folder").await?;
    let expires = cluster.now() + converter.ready_timeout.as_secs() as i64 + 300;
    let token =
        converter.tokens.create(&cluster.api, permit, &converter.worker.name, expires).await?;
    converter.snapshot.run.keep_secret(token.text.expose_secret());
    let started = async {
        let bootstrap = yaml::write(&join_config::discovery(
            &cluster.spec,
            server,
            token.text.expose_secret(),
        ))?;
        let mut changes = target.converge(&File::new(BOOTSTRAP, bootstrap).secret(true)).await?;
        changes.append(target.converge(&pod).await?);
        await_health(converter).await.map(|()| changes)
    }
    .await;
    converter.tokens.delete(&cluster.api, permit, &token.id).await.ok();
    started
}

async fn await_health(converter: &Converter<'_>) -> Result<()> {
    let host = &converter.worker.host;
    let is_ready =
        async || host.target.read(Script::new(include_str!("health.sh"))).await.map(drop);
    let Err(error) = until(host, converter.ready_timeout, "YurtHub to be ready", is_ready).await
    else {
        return Ok(());
    };
    const LOG: &str = "field log; { journalctl -q --no-pager -o cat -u yurthub; \
        cat /var/log/pods/kube-system_yurt-hub*/*/*.log; } | tail -n 6";
    let log = host.target.read(Script::new(LOG)).await?.filled("log");
    Err(anyhow::anyhow!(
        "{error:#}{}",
        log.map(|log| format!("\nYurtHub says:\n{log}")).unwrap_or_default()
    ))
}

/// Returns the kubeconfig with which the kubelet reaches YurtHub.
pub fn kubeconfig() -> Result<String> {
    yaml::write(&json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "default-context",
        "clusters": [{
            "name": "default-cluster",
            "cluster": { "server": "http://127.0.0.1:10261" },
        }],
        "contexts": [{
            "name": "default-context",
            "context": {
                "cluster": "default-cluster",
                "namespace": "default",
                "user": "default-auth",
            },
        }],
    }))
}
